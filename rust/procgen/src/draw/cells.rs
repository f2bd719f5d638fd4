//! The fast painter's grid.
//!
//! All cells of a column sample their sprites at the same columns, so that is worked out once for
//! each size of sprite. A row of cells of one kind is then one draw under a mask. An opaque one is
//! copied from a strip, which is one row of the sprite as it would look all across the frame.
//!
//! The official order is column by column. Where two columns share a pixel, the left one is
//! therefore under the right one whatever their rows, and those pixels are drawn in a first pass.

use super::blend::Blender;
use super::fast::{mask_of, spread};
use super::raster::{Run, Scale, span};
use super::scene::{Look, PELLET_COLOUR};
use super::sprites::{Canvas, Samples};
use super::{ROW_BYTES, Row, SIDE, Scene};
use crate::images::{Sprite, SpriteId};
use crate::world::grid::{SLOTS, bits};

const STRIPS: usize = 64;

/// How the columns of cells sample sprites of one width.
#[derive(Default)]
struct Columns {
    top: Samples,
    /// For pixels that two columns share, the samples of the left one.
    under: Samples,
}

/// The cells of one kind in one row.
struct Band {
    slot: usize,
    row: i32,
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
    columns: [Columns; SLOTS],
    /// For each slot, the entry of `columns` that serves it.
    columns_of: [usize; SLOTS],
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
            columns: Default::default(),
            columns_of: [0; SLOTS],
            bands: Vec::new(),
            hidden: [0; SIDE],
            strips: [const { Strip([0; ROW_BYTES]) }; STRIPS],
            strip_keys: [(0, 0); STRIPS],
        }
    }
}

impl CellScratch {
    /// Finds what is to be drawn in the `rows` of the frame, and what that hides.
    #[inline(always)]
    pub fn plan(&mut self, blender: impl Blender, scene: &Scene, rows: u64) {
        let (cells, size) = (&scene.cells, scene.camera.cell_box(0, 0).height);
        self.bands.clear();
        self.hidden = [0; SIDE];
        let mut widths = [0; SLOTS];
        for slot in (0..SLOTS).filter(|&slot| cells.looks[slot] != Look::Nothing) {
            let sprite = match cells.looks[slot] {
                Look::Sprite(id) => Some(scene.images.sprite(id)),
                _ => None,
            };
            let scale = Scale::new(size, sprite.map_or(1, |sprite| sprite.height), false);
            let (mut is_measured, mut fetched) = (false, 0u64);
            for j in cells.rows.clone() {
                let present = cells.row(j, slot);
                if present == 0 {
                    continue;
                }
                let rect = scene.camera.cell_box(0, j);
                let down = if sprite.is_some() {
                    scale.run(rect.top, SIDE)
                } else {
                    let rect = if cells.looks[slot] == Look::Pellet { rect.pellet() } else { rect };
                    let pixels = span(rect.top, rect.height, SIDE);
                    Run { first: pixels.start, count: pixels.len(), start: 0, step: 0 }
                };
                let drawn = rows & mask_of(down.first..down.first + down.count);
                if drawn == 0 {
                    continue;
                }
                if self.bands.is_empty() {
                    self.measure_columns(scene);
                }
                if !std::mem::replace(&mut is_measured, true) {
                    self.measure_slot(scene, slot, sprite, &mut widths);
                }
                let (top, under) = match cells.looks[slot] {
                    Look::Pellet => (self.pellets, 0),
                    Look::Sprite(_) => {
                        let columns = &self.columns[self.columns_of[slot]];
                        (columns.top.mask, columns.under.mask)
                    }
                    _ => (self.covered, self.shared),
                };
                let top = top & self.pixels_of(present);
                let under = if under == 0 { 0 } else { under & self.pixels_of(present << 1) };
                if let Some(sprite) = sprite.filter(|sprite| sprite.opaque) {
                    for y in bits(drawn) {
                        self.hidden[y] |= top;
                        // The lines that the strips will need arrive while the background is drawn.
                        let v = down.source(y - down.first);
                        if fetched >> (v / 2 % 64) & 1 == 0 {
                            fetched |= 1 << (v / 2 % 64);
                            let line = sprite.pixels.as_ptr().wrapping_add(v * sprite.width);
                            (0..=sprite.width / 16)
                                .for_each(|part| blender.prefetch(line.wrapping_add(16 * part)));
                        }
                    }
                }
                self.bands.push(Band { slot, row: j, down, top, under });
            }
        }
        // Cells of one row never share a pixel within a pass, so their order does not matter.
        self.bands.sort_unstable_by_key(|band| band.row);
    }

    #[inline(always)]
    fn measure_columns(&mut self, scene: &Scene) {
        (self.covered, self.shared) = (0, 0);
        self.edges = [SIDE as u8; SIDE + 1];
        for (edge, i) in self.edges.iter_mut().zip(scene.cells.columns.clone()) {
            let rect = scene.camera.cell_box(i, 0);
            let pixels = span(rect.left, rect.width, SIDE);
            *edge = pixels.start as u8;
            let pixels = mask_of(pixels);
            self.shared |= self.covered & pixels;
            self.covered |= pixels;
        }
    }

    /// Works out the samples across for a slot, unless an earlier one has the same width.
    #[inline(always)]
    fn measure_slot(
        &mut self,
        scene: &Scene,
        slot: usize,
        sprite: Option<&Sprite>,
        widths: &mut [usize; SLOTS],
    ) {
        let boxes = scene.cells.columns.clone().map(|i| scene.camera.cell_box(i, 0));
        let Some(sprite) = sprite else {
            let pellets = boxes.map(|rect| rect.pellet());
            self.pellets =
                pellets.fold(0, |all, rect| all | mask_of(span(rect.left, rect.width, SIDE)));
            return;
        };
        self.columns_of[slot] =
            widths.iter().position(|&width| width == sprite.width).unwrap_or(slot);
        if self.columns_of[slot] != slot {
            return;
        }
        widths[slot] = sprite.width;
        let Columns { top, under } = &mut self.columns[slot];
        (top.mask, under.mask) = (0, 0);
        let scale = Scale::new(scene.camera.cell_box(0, 0).width, sprite.width, false);
        for rect in boxes {
            let run = scale.run(rect.left, SIDE);
            let taken = top.mask & mask_of(run.first..SIDE);
            bits(taken).for_each(|x| under.sources[x] = top.sources[x]);
            (under.mask, top.mask) = (under.mask | taken, top.mask ^ taken);
            top.add(run);
        }
    }

    /// The pixels from the edge of each of these columns to the edge of the next.
    #[inline(always)]
    fn pixels_of(&self, columns: u64) -> u64 {
        let from_edge = |column: usize| mask_of(self.edges[column].into()..SIDE);
        bits(columns ^ columns << 1).fold(0, |pixels, column| pixels ^ from_edge(column))
    }

    /// Draws what [`Self::plan`] found.
    #[inline(always)]
    pub fn paint<B: Blender>(&mut self, scene: &Scene, canvas: &mut Canvas<'_, B>) {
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
                        let (sprite, entry) = (scene.images.sprite(id), self.columns_of[slot]);
                        if on_top && sprite.opaque {
                            let mask = spread(across);
                            for y in bits(rows) {
                                let strip = self.strip(
                                    canvas.blender,
                                    (id, sprite),
                                    entry,
                                    down.source(y - down.first),
                                    across,
                                );
                                canvas.blender.merge(&mut canvas.frame[y], strip, &mask);
                            }
                        } else {
                            let Columns { top, under } = &self.columns[entry];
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
        blender: impl Blender,
        (id, sprite): (SpriteId, &Sprite),
        entry: usize,
        v: usize,
        wanted: u64,
    ) -> &Row {
        let (key, place) = (u32::from(id) << 16 | v as u32, (v + 7 * usize::from(id)) % STRIPS);
        let (known, filled) = &mut self.strip_keys[place];
        *filled = if *known == key { *filled } else { 0 };
        *known = key;
        let (strip, samples) = (&mut self.strips[place].0, &self.columns[entry].top);
        let line = &sprite.pixels[v * sprite.width..][..sprite.width];
        let mut missing = wanted & !*filled;
        while missing != 0 {
            let group = missing.trailing_zeros() as usize / 8;
            let columns = &samples.sources.as_chunks().0[group];
            blender.sample_eight(&mut strip.as_chunks_mut().0[group], line, columns);
            *filled |= 255 << (8 * group);
            missing &= !*filled;
        }
        strip
    }
}
