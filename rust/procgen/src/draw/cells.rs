//! The fast painter's grid.
//!
//! All cells of a column sample their sprites at the same columns, so that is worked out once for
//! each size of sprite. A row of cells of one kind is then one draw under a mask. An opaque one is
//! copied from a strip, which is one row of the sprite as it would look all across the frame.
//!
//! The official order is column by column. Where two columns share a pixel, the left one is
//! therefore under the right one whatever their rows, and those pixels are drawn in a first pass.

use std::ops::Range;

use paceline_simd::Simd;

use super::blend::{copy_eight, merge};
use super::fast::{mask_of, spread};
use super::raster::{Run, Runs, Scale, span};
use super::scene::{Look, PELLET_COLOUR};
use super::sprites::{Canvas, Samples};
use super::{ROW_BYTES, Row, SIDE, Scene};
use crate::images::{Sprite, SpriteId};
use crate::world::grid::{SLOTS, bits};

const STRIPS: usize = 64;

/// How the cells sample sprites of one size.
#[derive(Default)]
struct Sampler {
    /// The sprites' width and height. No entry of `top.sources` is beyond the width.
    size: (usize, usize),
    top: Samples,
    /// For pixels that two columns share, the samples of the left one.
    under: Samples,
    rows: Runs,
}

/// The cells of one kind in one row.
struct Band {
    slot: usize,
    down: Run,
    /// The pixels across in which these cells are on top, and those in which they are under others.
    top: u64,
    under: u64,
}

#[repr(align(32))]
struct Strip(Row);

pub struct CellScratch {
    /// The first pixel of each column, and the end of the last.
    edges: [u8; SIDE + 1],
    /// The pixels that any column covers, and those that two do.
    covered: u64,
    shared: u64,
    pellets: u64,
    /// The boxes of the rows, and those of the columns.
    rows: Runs,
    columns: Runs,
    samplers: [Sampler; SLOTS],
    /// For each slot, the one of `samplers` that serves it.
    sampler_of: [usize; SLOTS],
    bands: Vec<Band>,
    /// For each row of the frame, the pixels that opaque cells cover.
    pub hidden: [u64; SIDE],
    strips: [Strip; STRIPS],
    /// The sprite and row of each strip, and the pixels of it that have been filled in.
    strip_keys: [(u32, u64); STRIPS],
}

impl Default for CellScratch {
    fn default() -> Self {
        Self {
            edges: [0; SIDE + 1],
            covered: 0,
            shared: 0,
            pellets: 0,
            rows: Runs::default(),
            columns: Runs::default(),
            samplers: Default::default(),
            sampler_of: [0; SLOTS],
            bands: Vec::new(),
            hidden: [0; SIDE],
            strips: [const { Strip([0; ROW_BYTES]) }; STRIPS],
            strip_keys: [(0, 0); STRIPS],
        }
    }
}

impl CellScratch {
    /// Finds what is to be drawn in the `rows` of the frame, and what that hides. It hands each row
    /// to `planned` once, as early as it can, with the pixels that it knows to be hidden there.
    #[inline(always)]
    pub fn plan(
        &mut self,
        simd: impl Simd,
        scene: &Scene,
        rows: u64,
        mut planned: impl FnMut(u64, u64),
    ) {
        let cells = &scene.cells;
        self.bands.clear();
        self.hidden = [0; SIDE];
        let mut slots = 0;
        for slot in 0..SLOTS {
            slots |= u64::from(cells.looks[slot] != Look::Nothing) << slot;
        }
        let count = if slots == 0 { 0 } else { cells.rows.len().min(SIDE) };
        measure_rows(&mut self.rows, scene, count, 1);
        let (mut measured, mut pending, mut fetched) = (0, rows, [0; SLOTS]);
        for number in 0..count {
            let (j, pixels) = (cells.rows.start + number as i32, mask_of(self.rows.span(number)));
            if pixels & rows == 0 {
                continue;
            }
            let mut hidden = 0;
            for slot in bits(slots) {
                let present = cells.row(j, slot);
                if present == 0 {
                    continue;
                }
                if measured >> slot & 1 == 0 {
                    self.measure(scene, slot, measured);
                    measured |= 1 << slot;
                }
                let band = self.band(scene, slot, number, present);
                let drawn = rows & mask_of(band.down.first..band.down.first + band.down.count);
                if let Look::Sprite(id) = cells.looks[slot]
                    && let sprite @ Sprite { opaque: true, .. } = scene.images.sprite(id)
                {
                    hidden |= band.top;
                    for y in bits(drawn) {
                        self.hidden[y] |= band.top;
                        let v = band.down.source(y - band.down.first);
                        prefetch_line(simd, sprite, v, &mut fetched[slot]);
                    }
                }
                self.bands.push(band);
            }
            planned(pixels & pending, hidden);
            pending &= !pixels;
        }
        planned(pending, 0);
    }

    /// The cells of a slot that are `present` in the drawn row with this number.
    #[inline(always)]
    fn band(&self, scene: &Scene, slot: usize, number: usize, present: u64) -> Band {
        let unsampled = |pixels: Range<usize>| Run {
            first: pixels.start,
            count: pixels.len(),
            start: 0,
            step: 0,
        };
        let (down, top, under) = match scene.cells.looks[slot] {
            Look::Sprite(_) => {
                let Sampler { rows, top, under, .. } = &self.samplers[self.sampler_of[slot]];
                (rows.get(number), top.mask, under.mask)
            }
            Look::Pellet => {
                let rect =
                    scene.camera.cell_box(0, scene.cells.rows.start + number as i32).pellet();
                (unsampled(span(rect.top, rect.height, SIDE)), self.pellets, 0)
            }
            _ => (unsampled(self.rows.span(number)), self.covered, self.shared),
        };
        let under = if under == 0 { 0 } else { under & self.pixels_of(present << 1) };
        Band { slot, down, top: top & self.pixels_of(present), under }
    }

    /// Works out how a slot is drawn, given the slots for which that has been done in this frame.
    #[inline(always)]
    fn measure(&mut self, scene: &Scene, slot: usize, measured: u64) {
        let (Scene { camera, cells, .. }, count) = (scene, scene.cells.columns.len().min(SIDE));
        let size_of = |slot: usize| match cells.looks[slot] {
            Look::Sprite(id) => {
                Some((scene.images.sprite(id).width, scene.images.sprite(id).height))
            }
            _ => None,
        };
        let size = size_of(slot);
        if let Some(alike) = bits(measured).find(|&other| size.is_some() && size_of(other) == size)
        {
            self.sampler_of[slot] = self.sampler_of[alike];
            return;
        }
        let (width, height) = size.unwrap_or((1, 1));
        let scale = Scale::new(camera.cell_box(0, 0).width, width, false);
        self.columns.measure(scale, count, |i| camera.cell_box(cells.columns.start + i, 0).left);
        if measured == 0 {
            (self.covered, self.shared, self.edges) = (0, 0, [SIDE as u8; SIDE + 1]);
            for i in 0..count {
                let pixels = self.columns.span(i);
                self.edges[i] = pixels.start as u8;
                self.shared |= self.covered & mask_of(pixels.clone());
                self.covered |= mask_of(pixels);
            }
        }
        if cells.looks[slot] == Look::Pellet {
            self.pellets = 0;
            for i in cells.columns.clone() {
                let rect = camera.cell_box(i, 0).pellet();
                self.pellets |= mask_of(span(rect.left, rect.width, SIDE));
            }
        }
        if size.is_none() {
            return;
        }
        self.sampler_of[slot] = slot;
        let Sampler { size, top, under, rows } = &mut self.samplers[slot];
        measure_rows(rows, scene, cells.rows.len(), height);
        (top.mask, under.mask) = (0, 0);
        for i in 0..count {
            let run = self.columns.get(i);
            let taken = top.mask & mask_of(run.first..SIDE);
            bits(taken).for_each(|x| under.sources[x] = top.sources[x]);
            (under.mask, top.mask) = (under.mask | taken, top.mask ^ taken);
            top.add(run);
        }
        top.sources.iter_mut().for_each(|u| *u = (*u).min((width - 1) as u16));
        *size = (width, height);
    }

    /// The pixels from the edge of each of these columns to the edge of the next.
    #[inline(always)]
    fn pixels_of(&self, columns: u64) -> u64 {
        let from_edge = |column: usize| mask_of(self.edges[column].into()..SIDE);
        bits(columns ^ columns << 1).fold(0, |pixels, column| pixels ^ from_edge(column))
    }

    /// Draws what [`Self::plan`] found.
    #[inline(always)]
    pub fn paint<S: Simd>(&mut self, scene: &Scene, canvas: &mut Canvas<'_, S>) {
        if self.bands.is_empty() {
            return;
        }
        self.strip_keys = [(0, 0); STRIPS];
        for on_top in [false, true].into_iter().skip(usize::from(self.shared == 0)) {
            for number in 0..self.bands.len() {
                let Band { slot, down, top, under, .. } = self.bands[number];
                let rows = canvas.rows & mask_of(down.first..down.first + down.count);
                let across = if on_top {
                    top
                } else {
                    bits(rows).fold(0, |seen, y| seen | under & !self.hidden[y])
                };
                let colour = match scene.cells.looks[slot] {
                    _ if across == 0 => continue,
                    Look::Nothing => continue,
                    Look::Fill(colour) => colour,
                    Look::Pellet => PELLET_COLOUR,
                    Look::Sprite(id) => {
                        let (sprite, entry) = (scene.images.sprite(id), self.sampler_of[slot]);
                        if on_top && sprite.opaque {
                            let mask = spread(across);
                            for y in bits(rows) {
                                let strip = self.strip(
                                    canvas.simd,
                                    (id, sprite),
                                    entry,
                                    down.source(y - down.first),
                                    across,
                                );
                                merge(canvas.simd, &mut canvas.frame[y], strip, &mask);
                            }
                        } else {
                            let Sampler { top, under, .. } = &self.samplers[entry];
                            canvas.stamp(
                                sprite,
                                (if on_top { top } else { under }, across),
                                down,
                                false,
                                None,
                            );
                        }
                        continue;
                    }
                };
                canvas.fill(across, rows, colour);
            }
        }
    }

    /// Row `v` of a sprite as the columns sample it, filled in at least at the pixels `wanted`.
    /// Where a cell is a whole number of pixels high, a frame needs only a few different rows.
    #[inline(always)]
    fn strip(
        &mut self,
        simd: impl Simd,
        (id, sprite): (SpriteId, &Sprite),
        entry: usize,
        v: usize,
        wanted: u64,
    ) -> &Row {
        let (key, place) = (u32::from(id) << 16 | v as u32, (v + 7 * usize::from(id)) % STRIPS);
        let (known, filled) = &mut self.strip_keys[place];
        *filled = if *known == key { *filled } else { 0 };
        *known = key;
        let (strip, Sampler { size, top, .. }) = (&mut self.strips[place].0, &self.samplers[entry]);
        let line = &sprite.pixels[v * size.0..][..size.0.max(1)];
        let mut missing = wanted & !*filled;
        while missing != 0 {
            let group = missing.trailing_zeros() as usize / 8;
            let columns: &[u16; 8] = &top.sources.as_chunks().0[group];
            // SAFETY: no entry of a sampler is beyond its width, which is the length of the line.
            let at = |lane: usize| unsafe { *line.get_unchecked(usize::from(columns[lane])) };
            let pixels = [at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7)];
            copy_eight(simd, &mut strip.as_chunks_mut().0[group], pixels);
            *filled |= 255 << (8 * group);
            missing &= !*filled;
        }
        strip
    }
}

/// Measures the first `count` drawn rows of cells, for a sprite of this height.
#[inline(always)]
fn measure_rows(runs: &mut Runs, Scene { camera, cells, .. }: &Scene, count: usize, height: usize) {
    let scale = Scale::new(camera.cell_box(0, 0).height, height, false);
    runs.measure(scale, count, |j| camera.cell_box(0, cells.rows.start + j).top);
}

/// Starts to fetch a line that a strip will need, unless `fetched` says that this has been done.
#[inline(always)]
fn prefetch_line(simd: impl Simd, sprite: &Sprite, v: usize, fetched: &mut u64) {
    if *fetched >> (v / 2 % 64) & 1 == 0 {
        *fetched |= 1 << (v / 2 % 64);
        let line = sprite.pixels.as_ptr().wrapping_add(v * sprite.width);
        for part in 0..sprite.width / 16 + 1 {
            simd.prefetch(line.wrapping_add(16 * part));
        }
    }
}
