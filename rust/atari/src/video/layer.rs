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
    pub fn memory(&self) -> &[u8] {
        bytemuck::cast_slice(&self.spans)
    }

    /// Takes a new picture, and adds the rows that may have changed to `dirty`.
    pub fn show(&mut self, serial: u64, picture: Picture<'_>, dirty: &mut Rows) {
        let first = self.serial.replace(serial).is_none();
        match (picture, self.pixels.take()) {
            (Picture::Recorded(new), old) => {
                // The spans at the start that need not be copied.
                let mut same = 0;
                if first || old.is_some() {
                    *dirty = Rows::ALL;
                } else if !dispatch!(|simd| self.mark_changes(simd, new, dirty, &mut same)) {
                    return;
                }
                self.spans.truncate(same);
                if self.spans.capacity() < new.spans.len() {
                    self.spans.reserve_exact(new.spans.len() + 32 - same);
                }
                self.spans.extend_from_slice(&new.spans[same..]);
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
    /// `same` becomes the number of equal spans with which the two begin.
    #[inline(always)]
    fn mark_changes<S: Simd>(
        &self,
        simd: S,
        new: Recording<'_>,
        dirty: &mut Rows,
        same: &mut usize,
    ) -> bool {
        let mut changed = Rows(std::array::from_fn(|i| self.blanked.0[i] ^ new.blanked.0[i]));
        let mut mark = |clocks: &Range<u32>| {
            // Clocks in a row's horizontal blank do not count for that row.
            let end = (clocks.end - new.top + WIDTH as u32 - 1) / LINE_CLOCKS;
            changed.insert_all(((clocks.start - new.top) / LINE_CLOCKS) as usize..end as usize);
        };
        *same = equal_spans(simd, &self.spans, new.spans);
        let (mut olds, mut news) = (&self.spans[*same..], &new.spans[*same..]);
        let mut from = new.spans[..*same].last().map_or(new.top, |span| span.end);
        // The latest run of clocks in which the two differ, with gaps too short to hold a row.
        let mut run = new.top..new.top;
        while let ([a, older @ ..], [b, newer @ ..]) = (olds, news) {
            let to = a.end.min(b.end);
            if !a.looks_like(simd, b) {
                if from >= run.end + WIDTH as u32 {
                    mark(&run);
                    run.start = from;
                }
                run.end = to;
            } else if a.end == b.end {
                let equal = equal_spans(simd, older, newer);
                (from, olds, news) = (olds[equal].end, &older[equal..], &newer[equal..]);
                continue;
            }
            from = to;
            if a.end == b.end {
                (olds, news) = (older, newer);
            } else if a.end < b.end {
                olds = older;
            } else {
                news = newer;
            }
        }
        mark(&run);
        dirty.add(&changed);
        changed != Rows::default()
    }

    /// A bit for each row of a run from `row`, set if an HMOVE has blanked its first pixels.
    /// [`Painter`] leaves that undone.
    #[inline(always)]
    pub fn blanked_from(&self, row: usize) -> u64 {
        if self.pixels.is_none() { self.blanked.bits_from(row) } else { 0 }
    }
}

/// The number of equal spans with which two lists begin.
#[inline(always)]
fn equal_spans(simd: impl Simd, olds: &[TiaDrawState], news: &[TiaDrawState]) -> usize {
    let (mut equal, limit) = (0, olds.len().min(news.len()));
    while equal < limit && olds[equal].equals(simd, &news[equal]) {
        equal += 1;
    }
    equal
}

/// Paints runs of rows of one layer, from the top down.
pub struct Painter<'a> {
    pub layer: &'a Layer,
    /// The spans from the last that was painted on.
    spans: &'a [TiaDrawState],
}

impl<'a> Painter<'a> {
    #[inline(always)]
    pub fn new(layer: &'a Layer) -> Self {
        Self { layer, spans: &layer.spans }
    }

    #[inline(always)]
    fn first_pixel(&self, row: usize) -> u32 {
        self.layer.top + row as u32 * LINE_CLOCKS + HBLANK
    }

    /// Moves down to a row.
    #[inline(always)]
    pub fn seek(&mut self, row: usize) {
        let start = self.first_pixel(row);
        let is_above = |span: &TiaDrawState| span.end <= start;
        // A run often begins where the last one ended.
        let near = self.spans.get(..4).filter(|near| !is_above(&near[3]));
        self.spans = &self.spans[near.unwrap_or(self.spans).partition_point(is_above)..];
    }

    /// Whether two painters that are at the first of some rows are sure to paint them alike.
    #[inline(always)]
    pub fn agrees(&self, simd: impl Simd, other: &Self, rows: &Range<usize>) -> bool {
        let (own, theirs) = (self.layer, other.layer);
        let end = self.first_pixel(rows.end - 1) + WIDTH as u32;
        if own.pixels.is_some() || theirs.pixels.is_some() || own.top != theirs.top {
            return false;
        }
        for (a, b) in self.spans.iter().zip(other.spans) {
            if a.end.min(end) != b.end.min(end) || !a.looks_like(simd, b) {
                return false;
            } else if a.end >= end {
                break;
            }
        }
        (own.blanked_from(rows.start) ^ theirs.blanked_from(rows.start)) << (64 - rows.len()) == 0
    }

    /// Paints the rows from `first` on, after a [`Self::seek`] to there, and returns a bit for each
    /// row written. A span often lasts for several rows, and a row that equals the one above is
    /// then skipped.
    #[inline(always)]
    pub fn paint<S: Simd, const PLANES: usize>(
        &mut self,
        simd: S,
        first: usize,
        rows: &mut [[Line; PLANES]],
        palette: &[[u8; PLANES]; 256],
    ) -> u64 {
        let shade = |value: u8| palette[usize::from(value)];
        if let Some(pixels) = &self.layer.pixels {
            for (planes, pixels) in rows.iter_mut().zip(pixels[first * WIDTH..].chunks(WIDTH)) {
                for (x, &value) in pixels.iter().enumerate() {
                    planes.iter_mut().zip(shade(value)).for_each(|(plane, byte)| plane[x] = byte);
                }
            }
            return u64::MAX;
        }
        let (mut start, mut spans) = (self.first_pixel(first), self.spans);
        // The end of the span that filled the row above, if one did.
        let (mut written, mut bit, mut filled_until) = (0, 1, 0);
        for planes in rows {
            if filled_until < start + WIDTH as u32 {
                while spans[0].end <= start {
                    spans = &spans[1..];
                }
                let mut x = 0;
                loop {
                    let end = (spans[0].end - start) as usize;
                    paint::<S, PLANES>(simd, &spans[0], x, end, shade, planes);
                    if end >= WIDTH {
                        break;
                    }
                    (x, spans) = (end, &spans[1..]);
                }
                written |= bit;
                filled_until = if x == 0 { spans[0].end } else { 0 };
            }
            (start, bit) = (start + LINE_CLOCKS, bit << 1);
        }
        self.spans = spans;
        written
    }
}
