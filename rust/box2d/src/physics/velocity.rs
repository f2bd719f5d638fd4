//! The velocity rounds, which are most of a step's arithmetic.
//!
//! Each operation depends on the one before, so one env leaves the processor mostly idle. Several
//! envs therefore go through the rounds side by side, each in a lane of its own. Their joints are
//! the same. Their contacts are not, but a row of zeros stands for a missing one: it changes nothing.

use arrayvec::ArrayVec;
use bytemuck::{Pod, Zeroable};

use super::lanes::{self, Job, Lanes};
use super::math::{Vec2, vec2};
use super::{MAX_MOVERS, VELOCITY_ROUNDS};

/// The most envs that go through the rounds at once.
pub const LANES: usize = 16;

#[derive(Clone, Copy)]
pub struct Inertia<T = f32> {
    pub inverse_mass: T,
    pub inverse_moment: T,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub struct Motion<T = f32> {
    pub linear: Vec2<T>,
    pub angular: T,
}

impl<T: Lanes> Motion<T> {
    #[inline(always)]
    pub(super) fn push(&mut self, inertia: Inertia<T>, arm: Vec2<T>, impulse: Vec2<T>) {
        self.add(inertia, impulse, arm.cross(impulse));
    }

    #[inline(always)]
    fn add(&mut self, inertia: Inertia<T>, impulse: Vec2<T>, angular: T) {
        self.linear += impulse * inertia.inverse_mass;
        self.angular = self.angular + inertia.inverse_moment * angular;
    }

    #[inline(always)]
    fn subtract(&mut self, inertia: Inertia<T>, impulse: Vec2<T>, angular: T) {
        self.linear -= impulse * inertia.inverse_mass;
        self.angular = self.angular - inertia.inverse_moment * angular;
    }

    /// The velocity of the point at `arm` from the centre.
    #[inline(always)]
    fn at(self, arm: Vec2<T>) -> Vec2<T> {
        vec2(self.linear.x - self.angular * arm.y, self.linear.y + self.angular * arm.x)
    }
}

/// A symmetric 2 x 2 matrix: its diagonal, and then its other entry.
type Symmetric<T> = [T; 3];

#[inline(always)]
fn times<T: Lanes>([xx, yy, xy]: Symmetric<T>, v: Vec2<T>) -> Vec2<T> {
    vec2(xx * v.x + xy * v.y, xy * v.x + yy * v.y)
}

/// `scale` is one over the matrix's determinant.
#[inline(always)]
pub fn solve2<T: Lanes>([xx, yy, xy]: Symmetric<T>, scale: T, v: Vec2<T>) -> Vec2<T> {
    vec2(yy * v.x - xy * v.y, xx * v.y - xy * v.x) * scale
}

#[inline(always)]
pub fn cross3<T: Lanes>(a: [T; 3], b: [T; 3]) -> [T; 3] {
    [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
}

#[inline(always)]
pub fn dot3<T: Lanes>(a: [T; 3], b: [T; 3]) -> T {
    (a[0] * b[0] + a[1] * b[1]) + a[2] * b[2]
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub struct JointRow<T = f32> {
    pub arms: [Vec2<T>; 2],
    /// The part of the joint's 3 x 3 matrix that holds the anchors together.
    pub planar: Symmetric<T>,
    /// One over its determinant.
    pub planar_scale: T,
    /// The matrix's last column, and the cross product of its last two.
    pub angular: [T; 3],
    pub cofactors: [T; 3],
    /// Minus one over the whole matrix's determinant.
    pub full_scale: T,
    pub motor_mass: T,
    pub motor_speed: T,
    pub max_motor_impulse: T,
    /// The sign that the limit's impulse may have, or zero if no limit is reached.
    pub limit_sign: T,
    pub impulse: Vec2<T>,
    pub limit_impulse: T,
    pub motor_impulse: T,
}

impl JointRow {
    pub fn warm_start(&self, [a, b]: [&mut Motion; 2], [inertia_a, inertia_b]: [Inertia; 2]) {
        let turn = |arm: Vec2| (arm.cross(self.impulse) + self.motor_impulse) + self.limit_impulse;
        a.subtract(inertia_a, self.impulse, turn(self.arms[0]));
        b.add(inertia_b, self.impulse, turn(self.arms[1]));
    }
}

impl<T: Lanes> JointRow<T> {
    #[inline(always)]
    fn solve(&mut self, a: &mut Motion<T>, b: &mut Motion<T>, ia: Inertia<T>, ib: Inertia<T>) {
        let (zero, [ra, rb]) = (T::splat(0.0), self.arms);
        let wanted = self.motor_mass * ((b.angular - a.angular) - self.motor_speed);
        let motor =
            (self.motor_impulse - wanted).clamped(-self.max_motor_impulse, self.max_motor_impulse);
        a.angular = a.angular - ia.inverse_moment * (motor - self.motor_impulse);
        b.angular = b.angular + ib.inverse_moment * (motor - self.motor_impulse);
        self.motor_impulse = motor;

        let drift = b.at(rb) - a.linear;
        let drift = vec2(drift.x + a.angular * ra.y, drift.y - a.angular * ra.x);
        let ([xx, yy, xy], z) = (self.planar, self.angular);
        let limited = zero.below(self.limit_sign * self.limit_sign);
        let (mut impulse, mut turn, mut holds) = (vec2(zero, zero), zero, limited);
        if T::any(limited) {
            // Cramer's rule, for the anchors and the angle together.
            let (x, y, all) =
                ([xx, xy, z[0]], [xy, yy, z[1]], [drift.x, drift.y, b.angular - a.angular]);
            impulse = vec2(dot3(all, self.cofactors), dot3(x, cross3(all, z))) * self.full_scale;
            turn = dot3(x, cross3(y, all)) * self.full_scale;
            holds = limited & ((self.limit_impulse + turn) * self.limit_sign).at_least(zero);
        }
        if !T::all(holds) {
            // A limit that would have to pull gives its impulse back. A free joint has none.
            let rest = vec2(z[0], z[1]) * self.limit_impulse - drift;
            let planar = solve2(self.planar, self.planar_scale, rest);
            impulse = select2(holds, impulse, planar);
            turn = T::select(holds, turn, -self.limit_impulse);
        }
        self.impulse += impulse;
        self.limit_impulse = self.limit_impulse + turn;
        a.subtract(ia, impulse, ra.cross(impulse) + turn);
        b.add(ib, impulse, rb.cross(impulse) + turn);
    }
}

#[inline(always)]
fn select2<T: Lanes>(mask: T::Mask, yes: Vec2<T>, no: Vec2<T>) -> Vec2<T> {
    vec2(T::select(mask, yes.x, no.x), T::select(mask, yes.y, no.y))
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub struct PointRow<T = f32> {
    pub arm: Vec2<T>,
    pub normal_mass: T,
    pub friction_mass: T,
    pub normal_impulse: T,
    pub friction_impulse: T,
}

/// With one point, the second and the matrices are zeros.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub struct ContactRow<T = f32> {
    pub normal: Vec2<T>,
    pub friction: T,
    pub points: [PointRow<T>; 2],
    /// How each point's impulse changes the speed of each.
    pub matrix: Symmetric<T>,
    pub inverse: Symmetric<T>,
}

impl ContactRow {
    pub fn point_count(&self) -> usize {
        1 + usize::from(self.has_two_points())
    }

    pub fn warm_start(&self, motion: &mut Motion, inertia: Inertia) {
        for point in &self.points[..self.point_count()] {
            let friction = self.normal.right() * point.friction_impulse;
            motion.push(inertia, point.arm, self.normal * point.normal_impulse + friction);
        }
    }
}

impl<T: Lanes> ContactRow<T> {
    #[inline(always)]
    fn has_two_points(&self) -> T::Mask {
        T::splat(0.0).below(self.matrix[0])
    }

    #[inline(always)]
    pub fn solve(&mut self, motion: &mut Motion<T>, inertia: Inertia<T>) {
        let (zero, normal, two) = (T::splat(0.0), self.normal, self.has_two_points());
        for point in &mut self.points[..1 + usize::from(T::any(two))] {
            let (tangent, most) = (normal.right(), self.friction * point.normal_impulse);
            let wanted = point.friction_mass * motion.at(point.arm).dot(tangent);
            let impulse = (point.friction_impulse - wanted).clamped(-most, most);
            motion.push(inertia, point.arm, tangent * (impulse - point.friction_impulse));
            point.friction_impulse = impulse;
        }

        let [first, second] = self.points;
        let speed = motion.at(first.arm).dot(normal);
        let alone = (first.normal_impulse - first.normal_mass * speed).greater(zero);
        if !T::any(two) {
            motion.push(inertia, first.arm, normal * (alone - first.normal_impulse));
            self.points[0].normal_impulse = alone;
            return;
        }

        // Both points push, or the first, the second or neither does. The first consistent case is
        // the answer, so they are laid over each other from the last.
        let old = vec2(first.normal_impulse, second.normal_impulse);
        let free = vec2(speed, motion.at(second.arm).dot(normal)) - times(self.matrix, old);
        let both = -times(self.inverse, free);
        let only = -vec2(first.normal_mass * free.x, second.normal_mass * free.y);
        let coupling = self.matrix[2];
        let mut new = old;
        for (case, a, b) in [
            (vec2(zero, zero), free.x, free.y),
            (vec2(zero, only.y), only.y, coupling * only.y + free.x),
            (vec2(only.x, zero), only.x, coupling * only.x + free.y),
            (both, both.x, both.y),
        ] {
            new = select2(a.at_least(zero) & b.at_least(zero), case, new);
        }
        let new = select2(two, new, vec2(alone, zero));
        let (a, b) = (normal * (new.x - old.x), normal * (new.y - old.y));
        motion.add(inertia, a + b, first.arm.cross(a) + second.arm.cross(b));
        (self.points[0].normal_impulse, self.points[1].normal_impulse) = (new.x, new.y);
    }
}

macro_rules! plain_data {
    ($($row:ident),*) => {$(
        // SAFETY: it is `repr(C)` and made of nothing but `T`s, so it has no padding, and any bits
        // that are valid for those are valid for it.
        unsafe impl<T: Pod> Pod for $row<T> {}
        // SAFETY: as above.
        unsafe impl<T: Pod> Zeroable for $row<T> {}
    )*};
}
plain_data!(Motion, JointRow, ContactRow);

/// What one env brings to the rounds, warm-started.
#[derive(Clone, Default)]
pub struct Island {
    pub(super) inertias: ArrayVec<Inertia, MAX_MOVERS>,
    pub(super) motions: ArrayVec<Motion, MAX_MOVERS>,
    /// Each with its movers, in the order of solving.
    pub(super) joints: ArrayVec<([usize; 2], JointRow), MAX_MOVERS>,
    /// Each with its mover and its place among that mover's.
    pub(super) contacts: Vec<(usize, usize, ContactRow)>,
}

impl Island {
    /// Does the rounds for islands that have the same movers and joints.
    pub fn solve(islands: &mut [Self]) {
        lanes::run_widest(islands.len(), islands);
    }
}

impl Job for &mut [Island] {
    #[inline(always)]
    fn run<L: Lanes>(self) {
        for group in self.chunks_mut(L::COUNT) {
            solve_group::<L>(group);
        }
    }
}

#[inline(always)]
fn numbers(row: &mut impl Pod) -> &mut [f32] {
    bytemuck::cast_slice_mut(std::slice::from_mut(row))
}

/// Swaps one env's row with one lane of a wide one.
#[inline(always)]
fn exchange<L: Lanes>(own: &mut impl Pod, wide: &mut impl Pod, lane: usize) {
    let wide = numbers(wide);
    for (index, own) in numbers(own).iter_mut().enumerate() {
        std::mem::swap(own, &mut wide[index * L::COUNT + lane]);
    }
}

/// The rows of several islands.
struct Wide<L> {
    motions: [Motion<L>; MAX_MOVERS],
    joints: [JointRow<L>; MAX_MOVERS],
    /// Each with its place and its mover, in that order.
    contacts: Vec<((usize, usize), ContactRow<L>)>,
}

impl<L: Lanes> Wide<L> {
    /// Moves the islands' rows into the lanes, or back.
    #[inline(always)]
    fn exchange(&mut self, islands: &mut [Island]) {
        for (lane, island) in islands.iter_mut().enumerate() {
            for (own, wide) in island.motions.iter_mut().zip(&mut self.motions) {
                exchange::<L>(own, wide, lane);
            }
            for ((_, own), wide) in island.joints.iter_mut().zip(&mut self.joints) {
                exchange::<L>(own, wide, lane);
            }
            for (mover, place, own) in &mut island.contacts {
                let key = (*place, *mover);
                let index =
                    self.contacts.binary_search_by_key(&key, |row| row.0).unwrap_or_else(|at| {
                        self.contacts.insert(at, (key, Zeroable::zeroed()));
                        at
                    });
                exchange::<L>(own, &mut self.contacts[index].1, lane);
            }
        }
    }
}

#[inline(always)]
fn solve_group<L: Lanes>(islands: &mut [Island]) {
    let ends: ArrayVec<_, MAX_MOVERS> = islands[0].joints.iter().map(|joint| joint.0).collect();
    let mut inertias =
        [Inertia { inverse_mass: L::zeroed(), inverse_moment: L::zeroed() }; MAX_MOVERS];
    for (wide, own) in inertias.iter_mut().zip(&islands[0].inertias) {
        wide.inverse_mass = L::splat(own.inverse_mass);
        wide.inverse_moment = L::splat(own.inverse_moment);
    }
    let (motions, joints) = (Zeroable::zeroed(), Zeroable::zeroed());
    let mut wide = Wide::<L> { motions, joints, contacts: Vec::new() };
    wide.exchange(islands);
    let Wide { motions, joints, contacts } = &mut wide;
    for _ in 0..VELOCITY_ROUNDS {
        for (&[a, b], joint) in ends.iter().zip(&mut *joints) {
            let (mut motion_a, mut motion_b) = (motions[a], motions[b]);
            joint.solve(&mut motion_a, &mut motion_b, inertias[a], inertias[b]);
            (motions[a], motions[b]) = (motion_a, motion_b);
        }
        // Only the order among one mover's contacts matters.
        for ((_, mover), contact) in &mut *contacts {
            contact.solve(&mut motions[*mover], inertias[*mover]);
        }
    }
    wide.exchange(islands);
}
