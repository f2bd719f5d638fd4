//! One frame's picture, kept so that the next can be compared with it and only rows that differ
//! are made again.

use std::ops::Range;
use std::sync::Arc;

use paceline_simd::{Simd, dispatch};

use crate::console::{
    HBLANK, LINE_CLOCKS, Line, Picture, Recording, Rows, TiaDrawState, WIDTH, paint,
};

#[derive(Default)]
pub struct Layer {
    /// The frame shown, if any.
    pub serial: Option<u64>,
    // A copy of its `Recording`.
    spans: Vec<TiaDrawState>,
    top: u32,
    blanked: Rows,
    /// If present, the picture, and the recording means nothing.
    pixels: Option<Arc<Vec<u8>>>,
}

impl Layer {
    /// Takes a new picture, and adds the rows that may have changed to `dirty`.
    pub fn show(&mut self, serial: u64, picture: Picture<'_>, dirty: &mut Rows) {
        let first = self.serial.replace(serial).is_none();
        match (picture, self.pixels.take()) {
            (Picture::Recorded(new), old) => {
                if first || old.is_some() {
                    *dirty = Rows::ALL;
                } else if !dispatch!(|simd| self.mark_changes(simd, new, dirty)) {
                    return;
                }
                self.spans.clear();
                if self.spans.capacity() < new.spans.len() {
                    self.spans.reserve_exact(new.spans.len() + 32);
                }
                self.spans.extend_from_slice(new.spans);
                (self.top, self.blanked) = (new.top, new.blanked);
            }
            (Picture::Pixels(new), old) => {
                match old {
                    Some(old) => {
                        let rows = old.chunks_exact(WIDTH).zip(new.chunks_exact(WIDTH)).enumerate();
                        rows.filter(|(_, (a, b))| a != b).for_each(|(row, _)| dirty.insert(row));
                    }
                    None => *dirty = Rows::ALL,
                }
                self.pixels = Some(new.clone());
            }
        }
    }

    /// Marks the rows that a new recording paints differently, and says whether there are any.
    #[inline(always)]
    fn mark_changes<S: Simd>(&self, simd: S, new: Recording<'_>, dirty: &mut Rows) -> bool {
        let all: TiaDrawState = bytemuck::cast([0xff_u8; 32]);
        let mut except_end = all;
        except_end.end = 0;
        let mut changed = Rows(std::array::from_fn(|i| self.blanked.0[i] ^ new.blanked.0[i]));
        let mut mark = |clocks: &Range<u32>| {
            // Clocks in a row's horizontal blank do not count for that row.
            let end = (clocks.end - new.top + WIDTH as u32 - 1) / LINE_CLOCKS;
            ((clocks.start - new.top) / LINE_CLOCKS..end).for_each(|r| changed.insert(r as usize));
        };
        let (mut olds, mut news, mut from) = (&self.spans[..], new.spans, new.top);
        // The latest run of clocks in which the two differ.
        let mut run = from..from;
        while let ([a, ..], [b, ..]) = (olds, news) {
            let to = a.end.min(b.end);
            if !a.agrees(simd, b, &except_end) {
                if from != run.end {
                    mark(&run);
                    run.start = from;
                }
                run.end = to;
            } else if a.end == b.end {
                let (mut same, limit) = (1, olds.len().min(news.len()));
                while same < limit && olds[same].agrees(simd, &news[same], &all) {
                    same += 1;
                }
                (from, olds, news) = (olds[same - 1].end, &olds[same..], &news[same..]);
                continue;
            }
            (from, olds, news) =
                (to, &olds[usize::from(a.end == to)..], &news[usize::from(b.end == to)..]);
        }
        mark(&run);
        dirty.add(&changed);
        changed != Rows::default()
    }

    /// Whether an HMOVE has blanked the first pixels of a row. [`Painter`] leaves that undone.
    #[inline(always)]
    pub fn is_blanked(&self, row: usize) -> bool {
        self.pixels.is_none() && self.blanked.contains(row)
    }
}

/// Paints rows of one layer, from the top down.
#[repr(C, align(32))]
pub struct Painter<'a, const PLANES: usize> {
    /// The row painted last.
    pub planes: [Line; PLANES],
    pub layer: &'a Layer,
    /// The index of the span with which that row ended, and the pixel from which `planes` holds it.
    /// A span often lasts for several rows, and is then painted only once.
    span: usize,
    held_from: usize,
}

impl<'a, const PLANES: usize> Painter<'a, PLANES> {
    #[inline(always)]
    pub fn new(layer: &'a Layer) -> Self {
        Self { layer, planes: [[0; _]; PLANES], span: 0, held_from: WIDTH }
    }

    /// Returns false if `planes` is sure to hold the row already.
    #[inline(always)]
    pub fn paint<S: Simd>(&mut self, simd: S, row: usize, palette: &[[u8; PLANES]; 256]) -> bool {
        /// The spans to pass at once, on the way over rows that are not painted.
        const STRIDE: usize = 8;
        let shade = |value: u8| palette[usize::from(value)];
        if let Some(pixels) = &self.layer.pixels {
            for (x, &value) in pixels[row * WIDTH..][..WIDTH].iter().enumerate() {
                self.planes.iter_mut().zip(shade(value)).for_each(|(plane, byte)| plane[x] = byte);
            }
            return true;
        }
        let (spans, start) =
            (&self.layer.spans, self.layer.top + row as u32 * LINE_CLOCKS + HBLANK);
        let (mut index, mut held_from) = (self.span, self.held_from);
        if spans[index].end <= start {
            index += 1;
            while spans.get(index + STRIDE).is_some_and(|span| span.end <= start) {
                index += STRIDE;
            }
            while spans[index].end <= start {
                index += 1;
            }
            held_from = WIDTH;
        }
        let (first, mut x) = (index, 0);
        loop {
            let end = (spans[index].end - start) as usize;
            if held_from != 0 {
                paint::<S, PLANES>(
                    simd,
                    &spans[index],
                    x,
                    end.min(held_from),
                    shade,
                    &mut self.planes,
                );
            }
            if end >= WIDTH {
                (self.span, self.held_from) = (index, if index == first { 0 } else { x });
                return held_from != 0;
            }
            (x, index, held_from) = (end, index + 1, WIDTH);
        }
    }
}
