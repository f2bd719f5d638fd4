//! One frame's picture, kept so that the next can be compared with it and only rows that differ
//! are made again.

use std::sync::Arc;

use crate::console::{BLANK_WIDTH, Line, Look, Picture, Recording, Rows, WIDTH, paint};
use crate::simd::Bytes;

#[derive(Default)]
pub struct Layer {
    /// The frame shown, if any.
    pub serial: Option<u64>,
    recording: Recording,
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
                } else if !mark_changes(&self.recording, new, dirty) {
                    return;
                }
                let pieces = &mut self.recording.pieces;
                pieces.clear();
                if pieces.capacity() < new.pieces.len() {
                    pieces.reserve_exact(new.pieces.len() + 32);
                }
                pieces.extend_from_slice(&new.pieces);
                self.recording.blanked = new.blanked;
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

    /// Paints a row. `next` is where to look for its pieces: 0 at first, and kept between calls
    /// with rising rows.
    #[inline(always)]
    pub fn paint<V: Bytes, const PLANES: usize>(
        &self,
        proof: V::Proof,
        row: usize,
        next: &mut usize,
        palette: &[[u8; PLANES]; 256],
        planes: &mut [Line; PLANES],
    ) {
        let (start, shade) = (row * WIDTH, |value: u8| palette[usize::from(value)]);
        if let Some(pixels) = &self.pixels {
            for (x, &value) in pixels[start..][..WIDTH].iter().enumerate() {
                planes.iter_mut().zip(shade(value)).for_each(|(plane, byte)| plane[x] = byte);
            }
            return;
        }
        let pieces = &self.recording.pieces;
        let before = |piece: &Look| usize::from(piece.end) <= start;
        if pieces.get(*next + 1).is_some_and(before) {
            *next += pieces[*next..].partition_point(before);
        }
        let mut x = 0;
        while let Some(piece) = pieces.get(*next) {
            let end = usize::from(piece.end).saturating_sub(start);
            if end > x {
                paint::<V, PLANES>(proof, piece, x, end, shade, planes);
            }
            if end >= WIDTH {
                break;
            }
            (x, *next) = (end, *next + 1);
        }
        if self.recording.blanked.contains(row) {
            planes.iter_mut().zip(shade(0)).for_each(|(plane, b)| plane[..BLANK_WIDTH].fill(b));
        }
    }
}

/// Marks the rows in which two recordings of whole windows paint differently, and says whether
/// there are any.
fn mark_changes(old: &Recording, new: &Recording, dirty: &mut Rows) -> bool {
    let mut changed = Rows(std::array::from_fn(|i| old.blanked.0[i] ^ new.blanked.0[i]));
    let (mut i, mut j, mut from) = (0, 0, 0);
    while let (Some(a), Some(b)) = (old.pieces.get(i), new.pieces.get(j)) {
        if a.same_paint(b) && a.end == b.end {
            (i, j, from) = (i + 1, j + 1, usize::from(a.end));
            continue;
        }
        let to = usize::from(a.end.min(b.end));
        if !a.same_paint(b) {
            (from / WIDTH..to.div_ceil(WIDTH)).for_each(|row| changed.insert(row));
        }
        (i, j, from) = (i + usize::from(a.end <= b.end), j + usize::from(b.end <= a.end), to);
    }
    dirty.0.iter_mut().zip(changed.0).for_each(|(dirty, changed)| *dirty |= changed);
    changed != Rows::default()
}
