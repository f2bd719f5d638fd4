//! The fast painter. It draws straight into the observation, and keeps the backdrop (all that lies
//! below the entities) from frame to frame in games whose camera stands still.

use std::cell::RefCell;
use std::ops::Range;

use paceline_simd::{Simd, apart, dispatch};

use super::background::Tile;
use super::cells::CellScratch;
use super::raster::span;
use super::sprites::{Canvas, SpriteScratch};
use super::{Frame, ROW_BYTES, Row, SIDE, Scene};
use crate::world::grid::bits;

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

/// Turns each bit of a mask into the three bytes of a pixel.
#[inline(always)]
pub fn spread(mask: u64) -> Row {
    static BYTES: [[u8; 24]; 256] = {
        let (mut table, mut at) = ([[0; 24]; 256], 0);
        while at < 256 * 24 {
            table[at / 24][at % 24] = 255 * (at / 24 >> at % 24 / 3 & 1) as u8;
            at += 1;
        }
        table
    };
    let mut row = [0; ROW_BYTES];
    for (part, eight) in row.as_chunks_mut().0.iter_mut().zip(mask.to_le_bytes()) {
        *part = BYTES[usize::from(eight)];
    }
    row
}

/// Working memory. It belongs to the thread, so that it stays in the cache from env to env.
#[derive(Default)]
struct Scratch {
    tiles: Vec<Tile>,
    cells: CellScratch,
    sprites: SpriteScratch,
}

thread_local!(static SCRATCH: RefCell<Box<Scratch>> = RefCell::default());

#[repr(align(64))]
struct Backdrop(Frame);

#[derive(Default)]
pub struct Painter {
    backdrop: Option<Box<Backdrop>>,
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
        let (changed, scene) = (std::mem::take(&mut scene.changed), &*scene);
        let is_new = scene.is_still && self.backdrop.is_none();
        if is_new {
            self.backdrop = Some(Box::new(Backdrop([[0; ROW_BYTES]; SIDE])));
        }
        let is_kept = scene.is_still && !is_new && changed != u64::MAX;
        let rows = if is_kept { rows_of(scene, changed) } else { u64::MAX };
        let mut kept = self.backdrop.as_mut().map(|backdrop| &mut backdrop.0);
        // The backdrop, and then what lies over it. One loop serves both, to halve the code.
        for (is_backdrop, draws) in [(true, &scene.under), (false, &scene.over)] {
            let mut canvas = match &mut kept {
                _ if is_backdrop && rows == 0 => continue,
                Some(backdrop) if is_backdrop => Canvas { simd, frame: backdrop, rows },
                Some(backdrop) => {
                    *frame = **backdrop;
                    Canvas { simd, frame: &mut *frame, rows: u64::MAX }
                }
                None => Canvas { simd, frame: &mut *frame, rows },
            };
            if is_backdrop {
                let Scratch { cells, tiles, .. } = scratch;
                let image = scene.background.as_ref().map(|(_, image)| &**image);
                if let Some(image) = image {
                    image.place(scene.background_box, rows, tiles);
                }
                // The background arrives from memory while the cells are worked out.
                cells.plan(
                    simd,
                    scene,
                    rows,
                    #[inline(always)]
                    |rows, hidden| {
                        if let Some(image) = image {
                            image.prefetch(simd, tiles, rows, hidden);
                        }
                    },
                );
                match image {
                    Some(image) => {
                        apart!(simd, image.paint(simd, tiles, canvas.frame, rows, &cells.hidden))
                    }
                    None => bits(rows).for_each(|y| canvas.frame[y] = [0; ROW_BYTES]),
                }
            }
            apart!(simd, canvas.draw_all(draws, &scene.images, &mut scratch.sprites));
            if is_backdrop {
                apart!(simd, scratch.cells.paint(scene, &mut canvas));
            }
        }
    }
}

/// The rows of pixels that some rows of cells cover.
#[inline(always)]
fn rows_of(scene: &Scene, cell_rows: u64) -> u64 {
    let boxes = bits(cell_rows).map(|j| scene.camera.cell_box(0, j as i32));
    boxes.fold(0, |rows, rect| rows | mask_of(span(rect.top, rect.height, SIDE)))
}
