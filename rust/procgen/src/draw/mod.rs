//! From a game's state to its frame, pixel for pixel as the official engine draws it.
//!
//! A [`Scene`] lists what lies where. `raster` and `turned` find a box's source pixels. The plain
//! painter follows those rules one pixel at a time, at any size; the fast [`Painter`] gives the same
//! frame.

mod background;
mod blend;
mod cells;
mod fast;
pub mod plain;
mod raster;
mod scaled;
mod scene;
mod sprites;
mod turned;

pub use background::{Background, Sampling};
pub use blend::scale_channel;
pub use fast::Painter;
pub use scaled::Scaled;
pub use scene::{Look, Scene};

use crate::world::entity::Entity;
use crate::world::math::wide;

pub const SIDE: usize = 64;
const ROW_BYTES: usize = 3 * SIDE;
pub const FRAME_BYTES: usize = SIDE * ROW_BYTES;

type Row = [u8; ROW_BYTES];
pub type Frame = [Row; SIDE];

/// Views the bytes of an observation as a frame.
pub fn as_frame(bytes: &mut [u8]) -> &mut Frame {
    bytes.as_chunks_mut().0.try_into().expect("an observation has the size of a frame")
}

/// A box on the screen, in pixels, with `y` growing downwards.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rect {
    pub left: f64,
    pub top: f64,
    pub width: f64,
    pub height: f64,
}

impl Rect {
    #[inline(always)]
    pub fn new(left: f32, top: f32, width: f32, height: f32) -> Self {
        Self { left: wide(left), top: wide(top), width: wide(width), height: wide(height) }
    }

    pub fn pixels(left: i32, top: i32, width: i32, height: i32) -> Self {
        Self { left: left.into(), top: top.into(), width: width.into(), height: height.into() }
    }

    /// Moves the top by `shift` heights, and multiplies the height by `factor`.
    pub fn stretched(self, shift: f64, factor: f64) -> Self {
        Self { top: self.top + self.height * shift, height: self.height * factor, ..self }
    }

    /// The middle of a cell's box, where chaser draws a pellet.
    fn pellet(self) -> Self {
        let (share, rest) = (wide(0.3), wide(1.0 - 0.3));
        let (left, top) =
            (self.left + self.width * rest / 2.0, self.top + self.height * rest / 2.0);
        Self { left, top, width: self.width * share, height: self.height * share }
    }

    /// Covers the box with tiles that are about `ratio` times as wide as high, side by side. With
    /// a negative ratio they are stacked instead, and with zero the box is its own one tile.
    #[inline(always)]
    fn tiles(self, ratio: f32) -> impl Iterator<Item = Self> {
        let (count, tile) = self.tiling(ratio);
        (0..count).map(tile)
    }

    /// The number of [`Self::tiles`], and a function that gives each.
    #[inline(always)]
    fn tiling(self, ratio: f32) -> (i32, impl Fn(i32) -> Self) {
        // No game has more than 50, but a saved state could hold any box.
        const MAX_TILES: i32 = 1024;
        let (length, breadth) =
            if ratio > 0.0 { (self.width, self.height) } else { (self.height, self.width) };
        let (count, side) = if ratio == 0.0 {
            (1, 0.0)
        } else {
            let count = ((length / (breadth * wide(ratio.abs()))) as i32).clamp(1, MAX_TILES);
            (count, (length / f64::from(count)) as f32)
        };
        let breadth = wide(breadth as f32);
        (count, move |i| match wide(side * i as f32) {
            _ if ratio == 0.0 => self,
            at if ratio > 0.0 => {
                Self { left: self.left + at, width: wide(side), height: breadth, ..self }
            }
            at => Self { top: self.top + at, width: breadth, height: wide(side), ..self },
        })
    }
}

#[derive(Clone, Copy, Default)]
pub struct Camera {
    pub centre: (f32, f32),
    /// Pixels in a cell.
    pub unit: f32,
    /// Cells across the frame.
    pub span: f32,
    pub offset: (f32, f32),
}

impl Camera {
    pub fn new(centre: (f32, f32), visibility: f32) -> Self {
        let unit = SIDE as f32 / visibility;
        let span = SIDE as f32 / unit;
        let offset = (unit * (centre.0 - span / 2.0), unit * (centre.1 - span / 2.0));
        Self { centre, unit, span, offset }
    }

    /// The box of a part of the world with its top left corner at `(x, y)`, enlarged by `margin`.
    #[inline(always)]
    fn world_box(&self, x: f32, y: f32, width: f32, height: f32, margin: f32) -> Rect {
        Rect::new(
            (x - margin) * self.unit - self.offset.0,
            (self.span - y - margin) * self.unit + self.offset.1,
            (width + 2.0 * margin) * self.unit,
            (height + 2.0 * margin) * self.unit,
        )
    }

    /// A box measured in cells from the frame's top left corner.
    pub fn fixed_box(&self, x: f32, y: f32, width: f32, height: f32) -> Rect {
        Rect::new(x * self.unit, y * self.unit, width * self.unit, height * self.unit)
    }

    /// Cells are enlarged a little, so neighbours now and then share a row or column of pixels.
    #[inline(always)]
    fn cell_box(&self, i: i32, j: i32) -> Rect {
        self.world_box(i as f32, (j + 1) as f32, 1.0, 1.0, 0.02)
    }

    /// False only if the entity's sprite is sure to lie outside the frame.
    #[inline(always)]
    fn may_show(&self, entity: &Entity) -> bool {
        // Neither turning nor `Game::sprite_box` takes a sprite further than this from its box.
        let reach = 2.0 * if entity.rotation == 0.0 { entity.ry } else { entity.rx + entity.ry };
        let is_near =
            |distance: f32, radius: f32| distance.abs() <= self.span / 2.0 + radius + reach;
        let (x, y) = (entity.x - self.centre.0, entity.y - self.centre.1);
        is_near(x, entity.rx) & is_near(y, entity.ry) | entity.on_screen
    }

    #[inline(always)]
    pub fn entity_box(&self, entity: &Entity) -> Rect {
        let (Entity { rx, ry, .. }, span) = (*entity, self.span);
        let (x, y) = (entity.x - rx, entity.y + ry);
        if entity.on_screen {
            return self.fixed_box(span * x, span * y, 2.0 * span * rx, 2.0 * span * ry);
        }
        self.world_box(x, y, 2.0 * rx, 2.0 * ry, 0.0)
    }
}
