//! The pipelines' resizing and gray, for an image that is already in memory.

use super::palette;
use super::resize::{LANES, OVERREAD};
pub use super::resize::{Resize, Shape};
#[cfg(target_arch = "x86_64")]
use crate::simd::{Avx2, Bytes, HasAvx2};

/// Runs `work`, which must be `#[inline(always)]`, compiled for the widest vectors at hand.
#[inline(always)]
fn vectorised(work: impl FnOnce()) {
    #[cfg(target_arch = "x86_64")]
    if let Some(proof) = HasAvx2::detect() {
        return Avx2::compiled(proof, work);
    }
    work();
}

/// Fills `out` with the resized `image`, which has the shape `resize.source`.
pub fn resize(resize: &Resize, image: &[u8], out: &mut [u8]) {
    let (stride, groups) = (resize.source.width * resize.source.channels, resize.groups());
    let mut floats = vec![[0.0; LANES]; 2 * groups];
    let (sums, totals) = floats.split_at_mut(groups);
    let mut bytes = vec![[0; LANES]; groups];
    // The row that `sums` was made from. Most games draw each line twice or more.
    let mut summed: &[u8] = &[];
    vectorised(
        #[inline(always)]
        || {
            for (taps, out) in resize.rows.iter().zip(out.chunks_exact_mut(resize.width)) {
                for (tap, &weight) in taps.weights.iter().enumerate() {
                    let line = &image[resize.source_row(taps, tap) * stride..];
                    if line[..stride] != *summed {
                        summed = &line[..stride];
                        if line.len() < stride + OVERREAD {
                            resize.across(&[line, &[0; OVERREAD]].concat(), sums);
                        } else {
                            resize.across(line, sums);
                        }
                    }
                    resize.down(sums, weight, tap == 0, totals);
                }
                resize.finish(totals, &mut bytes);
                out.copy_from_slice(&bytes.as_flattened()[..out.len()]);
            }
        },
    );
}

/// Fills `out` with gymnasium's gray of an RGB image whose rows have `width` pixels.
pub fn gymnasium_gray(image: &[u8], width: usize, out: &mut [u8]) {
    let mut above: &[[u8; 3]] = &[];
    vectorised(
        #[inline(always)]
        || {
            for (y, row) in image.as_chunks().0.chunks_exact(width).enumerate() {
                if row == above {
                    out.copy_within((y - 1) * width..y * width, y * width);
                    continue;
                }
                for (out, &[r, g, b]) in out[y * width..][..width].iter_mut().zip(row) {
                    *out = palette::gymnasium_gray(r, g, b);
                }
                above = row;
            }
        },
    );
}
