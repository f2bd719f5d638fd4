//! BipedalWalker's ground: rolling grass, and in Hardcore also stumps, stairs and pits.

use paceline_core::random::Pcg64;

use crate::env::Ids;
use crate::physics::{Fixture, Ground, Polygon, Shape, point};
use crate::{SCALE, VIEW_HEIGHT};

/// The distance between two points of the surface. The other lengths count these.
pub const SPACING: f64 = 14.0 / SCALE;
pub const LENGTH: usize = 200;
pub const START_PAD: u32 = 20;
pub const MAX_GRASS: u32 = 10;
const STAIR_WIDTH: u32 = 4;
const PIT_DEPTH: f64 = 4.0 * SPACING;
pub const HEIGHT: f64 = VIEW_HEIGHT / 4.0;
const FRICTION: f32 = 2.5;

#[derive(Clone, Copy)]
enum Stretch {
    Grass,
    Stump,
    Stairs { base: f64, rise: f64, length: u32 },
    Pit { rim: f64 },
}

/// Like numpy's, and unlike `f64::signum`, it is zero at zero.
pub fn sign(x: f64) -> f64 {
    if x == 0.0 { 0.0 } else { x.signum() }
}

fn block([left, right]: [f64; 2], [a, b]: [f64; 2]) -> Shape {
    let corners = [point(left, a), point(right, a), point(right, b), point(left, b)];
    Shape::Polygon(Box::new(Polygon::new(corners)))
}

/// Adds the blocks of an obstacle that begins at `(x, y)`. Returns it, with its length.
fn obstacle(kind: u32, x: f64, y: f64, shapes: &mut Vec<Shape>, rng: &mut Pcg64) -> (Stretch, u32) {
    match kind {
        1 => {
            let size = rng.integers(1, 3);
            let side = f64::from(size) * SPACING;
            shapes.push(block([x, x + side], [y, y + side]));
            (Stretch::Stump, size)
        }
        2 => {
            let rise = if rng.uniform(0.0, 1.0) > 0.5 { 1.0 } else { -1.0 };
            let steps = rng.integers(3, 5);
            for step in 0..steps {
                let sides =
                    [step, step + 1].map(|edge| x + f64::from(edge * STAIR_WIDTH) * SPACING);
                let level = f64::from(step) * rise;
                shapes.push(block(sides, [y + level * SPACING, y + (level - 1.0) * SPACING]));
            }
            (Stretch::Stairs { base: y, rise, length: steps * STAIR_WIDTH }, steps * STAIR_WIDTH)
        }
        _ => {
            let width = rng.integers(3, 5);
            for shift in [0.0, SPACING * f64::from(width)] {
                shapes.push(block([x + shift, x + SPACING + shift], [y, y - PIT_DEPTH]));
            }
            (Stretch::Pit { rim: y }, width + 2)
        }
    }
}

pub fn generate(hardcore: bool, ids: &Ids, rng: &mut Pcg64) -> Ground {
    let (mut shapes, mut surface) = (Vec::new(), Vec::with_capacity(LENGTH));
    let (mut stretch, mut points_left) = (Stretch::Grass, START_PAD);
    // The kind of the stretch that begins at the next point, with 0 for grass.
    let mut beginning = None;
    let (mut y, mut slope) = (HEIGHT, 0.0);
    for index in 0..LENGTH as u32 {
        let x = f64::from(index) * SPACING;
        match (beginning.take(), stretch) {
            (Some(0), _) => stretch = Stretch::Grass,
            (Some(kind), _) => (stretch, points_left) = obstacle(kind, x, y, &mut shapes, rng),
            (None, Stretch::Grass) => {
                slope = 0.8 * slope + 0.01 * sign(HEIGHT - y);
                if index > START_PAD {
                    slope += rng.uniform(-1.0, 1.0) / SCALE;
                }
                y += slope;
            }
            (None, Stretch::Stump) => {}
            (None, Stretch::Stairs { base, rise, length }) => {
                let climbed = (f64::from(length - points_left) - rise) / f64::from(STAIR_WIDTH);
                y = base + (climbed * rise) * SPACING;
            }
            (None, Stretch::Pit { rim }) => y = if points_left > 1 { rim - PIT_DEPTH } else { rim },
        }
        surface.push(point(x, y));
        points_left -= 1;
        if points_left == 0 {
            points_left = rng.integers(MAX_GRASS / 2, MAX_GRASS);
            let obstacle_is_due = hardcore && matches!(stretch, Stretch::Grass);
            beginning = Some(if obstacle_is_due { rng.integers(1, 4) } else { 0 });
        }
    }
    let chain_start = shapes.len();
    let edges = surface.windows(2).map(|ends| Shape::edge(ends[0], ends[1]));
    let fixtures = shapes.into_iter().chain(edges).zip(ids);
    let fixtures = fixtures.map(|(shape, &id)| Fixture::new(shape, FRICTION, id)).collect();
    Ground { fixtures, chain_start }
}
