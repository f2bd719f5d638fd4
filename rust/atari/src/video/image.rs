//! The pipelines' resizing and gray, for an image that is already in memory.

use paceline_simd::{BYTES, dispatch};

use super::palette;
pub use super::resize::Shape;
use super::resize::{Block, OVERREAD, Resize};

/// OpenCV's `INTER_AREA` from one shape to one size. From one screen to the next most rows stay
/// the same, so it keeps the last image and its result, and makes only the rows that changed.
pub struct Resizer {
    resize: Resize,
    image: Vec<u8>,
    result: Vec<u8>,
    changed: Vec<bool>,
}

impl Resizer {
    pub fn new(source: Shape, height: usize, width: usize) -> Self {
        // A black image has a black result.
        Self {
            resize: Resize::area(source, height, width),
            image: vec![0; source.height * source.width * source.channels + OVERREAD],
            result: vec![0; height * width * source.channels],
            changed: vec![false; source.height],
        }
    }

    pub fn run(&mut self, new: &[u8]) -> &[u8] {
        let Self { resize, image, result, changed } = self;
        let (stride, blocks) = (resize.source.width * resize.source.channels, resize.blocks());
        let rows = image.chunks_exact_mut(stride).zip(new.chunks_exact(stride));
        for ((old, new), changed) in rows.zip(&mut *changed) {
            *changed = old != new;
            if *changed {
                old.copy_from_slice(new);
            }
        }
        let (mut floats, mut bytes) =
            (vec![Block::default(); 2 * blocks], vec![[0; BYTES]; blocks]);
        let (sums, totals) = floats.split_at_mut(blocks);
        // The row that `sums` was made from. Most games draw each line twice or more.
        let mut summed: &[u8] = &[];
        dispatch!(|simd| {
            for (taps, out) in resize.rows.iter().zip(result.chunks_exact_mut(resize.width)) {
                if !taps.iter().any(|&(row, _)| changed[row]) {
                    continue;
                }
                totals.fill(Block::default());
                for &(row, weight) in taps {
                    let line = &image[row * stride..];
                    if line[..stride] != *summed {
                        summed = &line[..stride];
                        resize.across(simd, line, sums);
                    }
                    resize.down(simd, sums, weight, totals);
                }
                resize.finish(simd, totals, &mut bytes);
                out.copy_from_slice(&bytes.as_flattened()[..out.len()]);
            }
        });
        &self.result
    }
}

/// Fills `out` with gymnasium's gray of an RGB image whose rows have `width` pixels.
pub fn gymnasium_gray(image: &[u8], width: usize, out: &mut [u8]) {
    gray(image, width, out, palette::gymnasium_gray);
}

/// The same for OpenCV's gray.
pub fn opencv_gray(image: &[u8], width: usize, out: &mut [u8]) {
    gray(image, width, out, palette::opencv_gray);
}

fn gray(image: &[u8], width: usize, out: &mut [u8], formula: impl Fn(u8, u8, u8) -> u8) {
    let mut above: &[[u8; 3]] = &[];
    dispatch!(|_simd| {
        for (y, row) in image.as_chunks().0.chunks_exact(width).enumerate() {
            if row == above {
                out.copy_within((y - 1) * width..y * width, y * width);
                continue;
            }
            for (out, &[r, g, b]) in out[y * width..][..width].iter_mut().zip(row) {
                *out = formula(r, g, b);
            }
            above = row;
        }
    });
}
