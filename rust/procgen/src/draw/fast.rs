//! The fast painter. It draws straight into the observation, and keeps the backdrop (all that lies
//! below the entities) from frame to frame in games whose camera stands still.

use std::cell::RefCell;
use std::ops::Range;

use super::blend::{Blender, Portable};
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
        #[cfg(target_arch = "x86_64")]
        if let Some(avx2) = super::blend::Avx2::detect() {
            // SAFETY: the processor has these instructions.
            return SCRATCH.with_borrow_mut(|scratch| unsafe {
                self.paint_avx2(avx2, scene, frame, scratch)
            });
        }
        self.paint_portably(scene, frame);
    }

    pub fn paint_portably(&mut self, scene: &mut Scene, frame: &mut Frame) {
        SCRATCH.with_borrow_mut(|scratch| self.paint_with(Portable, scene, frame, scratch));
    }

    /// Everything that this calls is inlined, and so compiled for these instructions.
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2,bmi1,bmi2")]
    fn paint_avx2(
        &mut self,
        avx2: super::blend::Avx2,
        scene: &mut Scene,
        frame: &mut Frame,
        scratch: &mut Scratch,
    ) {
        self.paint_with(avx2, scene, frame, scratch);
    }

    #[inline(always)]
    fn paint_with<B: Blender>(
        &mut self,
        blender: B,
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
                Some(backdrop) if is_backdrop => Canvas { blender, frame: backdrop, rows },
                Some(backdrop) => {
                    *frame = **backdrop;
                    Canvas { blender, frame: &mut *frame, rows: u64::MAX }
                }
                None => Canvas { blender, frame: &mut *frame, rows },
            };
            if is_backdrop {
                scratch.cells.plan(blender, scene, rows);
                match &scene.background {
                    Some((_, image)) => image.paint(
                        blender,
                        scene.background_box,
                        canvas.frame,
                        rows,
                        &scratch.cells.hidden,
                    ),
                    None => bits(rows).for_each(|y| canvas.frame[y] = [0; ROW_BYTES]),
                }
            }
            for draw in draws {
                canvas.draw(draw, &scene.images, &mut scratch.sprites);
            }
            if is_backdrop {
                scratch.cells.paint(scene, &mut canvas);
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
