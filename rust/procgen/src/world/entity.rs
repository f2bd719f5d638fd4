//! The things that move, and the type numbers that all games share.

use super::math::atan2f;

/// The type of an entity or a cell. It also names a set of sprites, one for each theme.
pub type Kind = u8;

pub const PLAYER: Kind = 0;
pub const WALL: Kind = 51;
pub const EXPLOSION: Kind = 54;
pub const LAST_EXPLOSION_IMAGE: Kind = 58;
pub const TRAIL: Kind = 59;
pub const SPACE: Kind = 100;
/// Chaser's cells of food, which have no sprite. The official engine numbers them 1002.
pub const PELLET: Kind = 102;
/// What lies beyond the grid in games that draw nothing there. The official engine has -1.
pub const NONE: Kind = 255;

/// Lengths are in cells, and `y` grows upwards.
#[derive(Clone, Copy, Debug, Default)]
pub struct Entity {
    pub x: f32,
    pub y: f32,
    pub vx: f32,
    pub vy: f32,
    /// Half the width.
    pub rx: f32,
    /// Half the height.
    pub ry: f32,
    pub kind: Kind,
    /// The kind whose sprites it shows.
    pub image: Kind,
    pub theme: u8,
    /// -1 is under the grid, 0 above it, and 1 on top.
    pub layer: i8,
    /// The next sweep removes it.
    pub doomed: bool,
    /// Whether the game is told when it overlaps another entity.
    pub hits_entities: bool,
    pub mirrored: bool,
    /// Its coordinates are fractions of the screen.
    pub on_screen: bool,
    /// It moves in small steps and can be blocked.
    pub solid: bool,
    /// Other entities may be placed over it.
    pub ghost: bool,
    /// The sweep removes it once it has left the world.
    pub auto_remove: bool,
    /// Added to its reach in contact tests.
    pub margin: f32,
    pub rotation: f32,
    pub spin: f32,
    pub alpha: f32,
    /// The factors on its velocity, size and alpha in each step.
    pub friction: f32,
    pub growth: f32,
    pub fade: f32,
    pub age: i32,
    /// The age that it may reach, if this is positive.
    pub lifespan: i32,
    // Each game has its own use for the rest.
    pub fire_time: i32,
    pub spawn_time: i32,
    pub health: f32,
    pub home_x: f32,
}

impl Entity {
    /// A square entity at rest.
    pub fn new(kind: Kind, x: f32, y: f32, radius: f32) -> Self {
        let (lifespan, growth, fade) = match kind {
            EXPLOSION => (4, 1.4, 1.0),
            TRAIL => (-1, 1.05, 0.8),
            _ => (-1, 1.0, 1.0),
        };
        Self {
            x,
            y,
            rx: radius,
            ry: radius,
            kind,
            image: kind,
            auto_remove: true,
            alpha: 1.0,
            friction: 1.0,
            growth,
            fade,
            lifespan,
            fire_time: -1,
            spawn_time: -1,
            health: 1.0,
            ..Self::default()
        }
    }

    pub fn in_cell(kind: Kind, (i, j): (i32, i32), radius: f32) -> Self {
        Self::new(kind, i as f32 + 0.5, j as f32 + 0.5, radius)
    }

    /// An explosion at rest in this one's place, half as wide.
    pub fn explosion(&self) -> Self {
        Self::new(EXPLOSION, self.x, self.y, 0.5 * self.rx)
    }

    pub fn moving(self, vx: f32, vy: f32) -> Self {
        Self { vx, vy, ..self }
    }

    pub fn set_radius(&mut self, radius: f32) {
        (self.rx, self.ry) = (radius, radius);
    }

    pub fn move_to_cell(&mut self, (i, j): (i32, i32)) {
        (self.x, self.y) = (i as f32 + 0.5, j as f32 + 0.5);
    }

    pub fn cell(&self) -> (i32, i32) {
        (self.x as i32, self.y as i32)
    }

    /// Both axes are always tested, because a branch between them is hard to predict.
    #[inline(always)]
    pub fn overlaps(&self, other: &Self, margin: f32) -> bool {
        ((self.x - other.x).abs() < (self.rx + other.rx) + margin)
            & ((self.y - other.y).abs() < (self.ry + other.ry) + margin)
    }

    #[inline(always)]
    pub fn touches(&self, agent: &Self) -> bool {
        (self.kind != PLAYER) & self.overlaps(agent, self.margin)
    }

    #[inline(always)]
    pub fn is_outside(&self, width: f32, height: f32) -> bool {
        (self.x + self.rx < 0.0)
            | (self.y + self.ry < 0.0)
            | (self.x - self.rx > width)
            | (self.y - self.ry > height)
    }

    /// Turns it towards a direction, unless that is zero.
    pub fn face(&mut self, dx: f32, dy: f32, offset: f32) {
        if dx != 0.0 || dy != 0.0 {
            self.rotation = offset - atan2f(dy, dx);
        }
    }

    /// All that a step does to it besides moving it.
    #[inline(always)]
    pub fn grow_older(&mut self) {
        self.rotation += self.spin;
        self.vx *= self.friction;
        self.vy *= self.friction;
        self.age += 1;
        self.doomed |= (self.lifespan > 0) & (self.age > self.lifespan);
        self.image += u8::from((self.kind == EXPLOSION) & (self.image < LAST_EXPLOSION_IMAGE));
        self.rx *= self.growth;
        self.ry *= self.growth;
        self.alpha *= self.fade;
    }
}
