//! The static shapes, and the search for those near a place.

use super::SKIN;
use super::lanes::Lanes;
use super::math::{Bounds, Vec2};
use super::shape::Shape;

pub struct Fixture {
    pub shape: Shape,
    pub friction: f32,
    /// Its rank among Box2D's ids, which decides the order of contacts.
    pub id: u8,
    pub bounds: Bounds,
}

impl Fixture {
    pub fn new(shape: Shape, friction: f32, id: u8) -> Self {
        let bounds = Bounds::of(shape.vertices().iter().copied()).grown(SKIN).loosened();
        Self { shape, friction, id, bounds }
    }
}

#[derive(Default)]
pub struct Ground {
    pub fixtures: Vec<Fixture>,
    /// The fixtures from this index on are a chain of edges from left to right.
    pub chain_start: usize,
}

impl Ground {
    /// The fixtures whose bounds overlap `bounds`, with their indices.
    pub fn near(&self, bounds: Bounds) -> impl Iterator<Item = (usize, &Fixture)> {
        let chain = &self.fixtures[self.chain_start..];
        let first = chain.partition_point(|edge| edge.bounds.high.x < bounds.low.x);
        let stretch = (self.chain_start + first..).zip(&chain[first..]);
        let stretch = stretch.take_while(move |(_, edge)| edge.bounds.low.x <= bounds.high.x);
        let others = self.fixtures[..self.chain_start].iter().enumerate();
        others.chain(stretch).filter(move |(_, fixture)| fixture.bounds.overlaps(bounds))
    }

    /// For each ray, the fraction of its length at which it first hits, or 1.
    pub fn cast_rays<const N: usize>(&self, from: Vec2, ends: [Vec2; N]) -> [f32; N] {
        let mut fractions = [1.0; N];
        let reaches = ends.map(|end| Bounds::of([from, end]));
        self.near(Bounds::of(ends.into_iter().chain([from]))).for_each(|(_, fixture)| {
            for ray in (0..N).filter(|&ray| reaches[ray].overlaps(fixture.bounds)) {
                if let Some(hit) = fixture.shape.cast_ray(from, ends[ray] - from) {
                    fractions[ray] = hit.lesser(fractions[ray]);
                }
            }
        });
        fractions
    }
}
