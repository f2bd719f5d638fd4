//! The fast painter. It draws straight into the observation, and keeps the backdrop (all that lies
//! below the entities that move) from frame to frame while the camera stands still.

use std::cell::RefCell;
use std::ops::Range;

use paceline_simd::{BYTES, Simd, apart, dispatch};

use super::cells::CellScratch;
use super::raster::span;
use super::sprites::{Canvas, SpriteScratch};
use super::{Frame, ROW_BYTES, SIDE, Scene};
use crate::world::grid::bits;

/// The vectors in a frame's row.
pub const PARTS: usize = ROW_BYTES / BYTES;

/// The bits in a range within `0..=64`, which may be reversed and then has none.
#[inline(always)]
pub fn mask_of(pixels: Range<usize>) -> u64 {
    static FROM: [u64; 128] = {
        let (mut masks, mut first) = ([0; 128], 0);
        while first < 64 {
            masks[first] = u64::MAX << first;
            first += 1;
        }
        masks
    };
    FROM[pixels.start % 128] & !FROM[pixels.end % 128]
}

/// Working memory. It belongs to the thread, so that it stays in the cache from env to env.
#[derive(Default)]
struct Scratch {
    cells: CellScratch,
    sprites: SpriteScratch,
}

thread_local!(static SCRATCH: RefCell<Box<Scratch>> = RefCell::default());

#[repr(align(64))]
struct Backdrop(Frame);

#[derive(Default)]
pub struct Painter {
    backdrop: Option<Box<Backdrop>>,
    /// The backdrop is that of the latest frame.
    is_kept: bool,
}

impl Painter {
    /// Paints the whole frame. A painter must always be given the same scene.
    pub fn paint(&mut self, scene: &mut Scene, frame: &mut Frame) {
        SCRATCH.with_borrow_mut(|scratch| {
            dispatch!(|simd| self.paint_with(simd, scene, frame, scratch));
        });
    }

    #[cfg(test)]
    pub fn paint_portably(&mut self, scene: &mut Scene, frame: &mut Frame) {
        self.paint_with(paceline_simd::Portable, scene, frame, &mut Scratch::default());
    }

    #[inline(always)]
    fn paint_with<S: Simd>(
        &mut self,
        simd: S,
        scene: &mut Scene,
        frame: &mut Frame,
        scratch: &mut Scratch,
    ) {
        let moved = std::mem::take(&mut scene.moved);
        let (changed, scene) = (std::mem::take(&mut scene.changed), &*scene);
        if moved {
            self.is_kept = false;
            paint_backdrop(simd, scene, frame, u64::MAX, scratch);
        } else {
            let was_kept = std::mem::replace(&mut self.is_kept, true);
            let rows =
                if was_kept && changed != u64::MAX { rows_of(scene, changed) } else { u64::MAX };
            let backdrop =
                self.backdrop.get_or_insert_with(|| Box::new(Backdrop([[0; ROW_BYTES]; SIDE])));
            if rows != 0 {
                paint_backdrop(simd, scene, &mut backdrop.0, rows, scratch);
            }
            *frame = backdrop.0;
        }
        let (mut canvas, moving) =
            (Canvas { simd, frame, rows: u64::MAX }, &scene.over[scene.scenery.len()..]);
        canvas.draw_all(moving, &scene.images, &mut scratch.sprites);
    }
}

/// Paints the `rows` of a backdrop.
fn paint_backdrop(
    simd: impl Simd,
    scene: &Scene,
    frame: &mut Frame,
    rows: u64,
    scratch: &mut Scratch,
) {
    let hidden = apart!(simd, scratch.cells.plan(scene, rows));
    let open = rows & !hidden.iter().fold(u64::MAX, |all, hidden| all & hidden);
    match &scene.background {
        Some((_, image)) => {
            apart!(simd, image.paint(simd, scene.background_box, frame, open, &hidden))
        }
        None => bits(open).for_each(|y| frame[y] = [0; ROW_BYTES]),
    }
    Canvas { simd, frame, rows }.draw_all(&scene.under, &scene.images, &mut scratch.sprites);
    apart!(simd, scratch.cells.paint(simd, scene, frame));
    Canvas { simd, frame, rows }.draw_all(&scene.scenery, &scene.images, &mut scratch.sprites);
}

/// The rows of pixels that some rows of cells cover, and any one row of cells between two of them.
#[inline(always)]
fn rows_of(scene: &Scene, cell_rows: u64) -> u64 {
    let boxes = bits(cell_rows | cell_rows << 1 & cell_rows >> 1)
        .map(|j| scene.camera.cell_box(0, j as i32));
    boxes.fold(0, |rows, rect| rows | mask_of(span(rect.top, rect.height, SIDE)))
}
