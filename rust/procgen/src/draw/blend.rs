//! Putting premultiplied pixels on a frame: one at a time, and in blocks of four by two.

use std::ops::Range;

use paceline_simd::{BYTES, Simd, Vector, ZERO};

use super::{FRAME_BYTES, Frame, ROW_BYTES, SIDE};

/// `a * b / 255`, with the official engine's rounding.
#[inline(always)]
pub fn scale_channel(a: u8, b: u8) -> u8 {
    let product = u32::from(a) * u32::from(b);
    (product + (product >> 8) + 128 >> 8) as u8
}

#[inline(always)]
pub fn put(target: &mut [u8; 3], source: u32, opacity: Option<u8>) {
    let mut source = source.to_le_bytes();
    if let Some(opacity) = opacity {
        source = source.map(|channel| scale_channel(channel, opacity));
    }
    for (channel, own) in target.iter_mut().zip(source) {
        *channel = own + scale_channel(*channel, 255 - source[3]);
    }
}

/// A mask in which a range of bytes is set. The range lies within the vector.
#[inline(always)]
pub fn bytes_mask<S: Simd>(simd: S, bytes: Range<usize>) -> S::Vector {
    #[repr(align(64))]
    struct Edge([[u8; BYTES]; 2]);
    static EDGE: Edge = Edge([[0; BYTES], [255; BYTES]]);
    let edge = EDGE.0.as_flattened();
    simd.load(&edge[BYTES - bytes.start..]).xor(simd.load(&edge[BYTES - bytes.end..]))
}

/// [`put`] for bytes that are laid out as a frame's. Each has 255 less its alpha in `transparency`.
#[inline(always)]
pub fn blend_bytes<S: Simd>(
    simd: S,
    old: S::Vector,
    new: S::Vector,
    transparency: S::Vector,
) -> S::Vector {
    let even = transparency.and(simd.vector([0x00ff_u16; 16]));
    new.add_u16(scale(simd, old, [even, transparency.shift_right_8_u16()]))
}

/// A mask for a block, in which the pixels of some columns and rows are set. It looks at the low
/// four bits of `columns`, and the low two of `rows`.
#[inline(always)]
pub fn block_mask<S: Simd>(simd: S, columns: u64, rows: u64) -> S::Vector {
    #[repr(align(32))]
    struct Masks([[u32; 8]; 64]);
    static MASKS: Masks = {
        let (mut masks, mut at) = ([[0; 8]; 64], 0);
        while at < 64 * 8 {
            let (set, lane) = (at / 8, at % 8);
            masks[set][lane] = u32::MAX * (set >> (lane % 4) & set >> (4 + lane / 4) & 1) as u32;
            at += 1;
        }
        Masks(masks)
    };
    simd.load(&MASKS.0[(columns % 16 + rows % 4 * 16) as usize])
}

/// Puts a block of pixels on a frame: four in row `y` from the first of `columns` on, and four in the
/// next row from the second. A pixel that is 0 changes nothing, and any beyond the frame must be 0.
#[inline(always)]
pub fn put_block<S: Simd>(
    simd: S,
    frame: &mut Frame,
    (columns, y): ([usize; 2], usize),
    pixels: S::Vector,
    opacity: Option<u8>,
) {
    // Each row's 12 bytes are loaded as 16, for which the frame's last corner has no room.
    let (upper, lower) = (y * ROW_BYTES + 3 * columns[0], (y + 1) * ROW_BYTES + 3 * columns[1]);
    if !S::SHUFFLES || upper.max(lower) > FRAME_BYTES - 16 {
        return put_block_plainly(frame, (columns, y), pixels.cast(), opacity);
    }
    let bytes = frame.as_flattened_mut();
    let new = blend(simd, simd.load_halves(&bytes[upper..], &bytes[lower..]), pixels, opacity);
    store_four(new, 0, &mut bytes[upper..]);
    store_four(new, 1, &mut bytes[lower..]);
}

/// Stores the first 12 bytes of a half. To store all 16 would hold up the load of the next pixels.
#[inline(always)]
fn store_four(pixels: impl Vector, half: usize, target: &mut [u8]) {
    let (long, short): ([u64; 4], [u32; 8]) = (pixels.cast(), pixels.cast());
    target[8..12].copy_from_slice(&short[4 * half + 2].to_ne_bytes());
    target[..8].copy_from_slice(&long[2 * half].to_ne_bytes());
}

#[inline(never)]
fn put_block_plainly(
    frame: &mut Frame,
    (columns, y): ([usize; 2], usize),
    pixels: [[u32; 4]; 2],
    opacity: Option<u8>,
) {
    for row in 0..2 {
        for (x, pixel) in (columns[row]..SIDE).zip(pixels[row]).filter(|&(_, pixel)| pixel != 0) {
            put(&mut frame[y + row].as_chunks_mut().0[x], pixel, opacity);
        }
    }
}

/// For each byte of four pixels in a frame, where its channel is among four of a sprite's.
const CHANNELS: [u8; 16] = [0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, ZERO, ZERO, ZERO, ZERO];
/// Where the alphas of the even and of the odd ones of those bytes are.
const ALPHAS: [[u8; 8]; 2] = [[3, 3, 7, 11, 11, 15, ZERO, ZERO], [3, 7, 7, 11, 15, 15, ZERO, ZERO]];

/// A shuffle that puts these bytes of each half in 16-bit lanes.
const fn widening(bytes: [u8; 8]) -> [u8; BYTES] {
    let (mut shuffle, mut lane) = ([ZERO; BYTES], 0);
    while lane < 16 {
        shuffle[2 * lane] = bytes[lane % 8];
        lane += 1;
    }
    shuffle
}

/// [`put`] for the first 12 bytes of each half of `old`.
#[inline(always)]
fn blend<S: Simd>(
    simd: S,
    old: S::Vector,
    mut pixels: S::Vector,
    opacity: Option<u8>,
) -> S::Vector {
    if let Some(opacity) = opacity {
        pixels = scale(simd, pixels, [simd.splat_i32(0x1_0001 * i32::from(opacity)); 2]);
    }
    let full = simd.vector([255_u16; 16]);
    let even = pixels.shuffle(simd.vector(const { widening(ALPHAS[0]) })).xor(full);
    let odd = pixels.shuffle(simd.vector(const { widening(ALPHAS[1]) })).xor(full);
    // No byte overflows, because no channel of a premultiplied pixel exceeds its alpha.
    pixels.shuffle(simd.vector([CHANNELS; 2])).add_u16(scale(simd, old, [even, odd]))
}

/// [`scale_channel`] for each byte. The even bytes and the odd ones have 16-bit factors each.
#[inline(always)]
fn scale<S: Simd>(simd: S, bytes: S::Vector, [even, odd]: [S::Vector; 2]) -> S::Vector {
    let even = bytes.and(simd.vector([0x00ff_u16; 16])).mul_u16(even);
    let odd = bytes.shift_right_8_u16().mul_u16(odd);
    let half = simd.vector([128_u16; 16]);
    let even = even.add_u16(even.shift_right_8_u16()).add_u16(half);
    let odd = odd.add_u16(odd.shift_right_8_u16()).add_u16(half);
    even.shift_right_8_u16().or(odd.and(simd.vector([0xff00_u16; 16])))
}

#[cfg(test)]
mod tests {
    use paceline_simd::{Portable, dispatch};
    use proptest::prelude::*;

    use super::*;

    fn blended(
        simd: impl Simd,
        old: [u8; BYTES],
        new: [u32; 8],
        opacity: Option<u8>,
    ) -> [u8; BYTES] {
        blend(simd, simd.vector(old), simd.vector(new), opacity).cast()
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn blending_with_vectors_equals_putting_each_pixel(
            old: [u8; BYTES],
            pixels: [[u8; 4]; 8],
            opacity: Option<u8>,
        ) {
            let new = pixels.map(|[r, g, b, a]| {
                u32::from_le_bytes([r, g, b, 255].map(|channel| scale_channel(channel, a)))
            });
            let mut plain = old;
            for (lane, pixel) in new.into_iter().enumerate() {
                put(&mut plain[lane / 4 * 16..].as_chunks_mut().0[lane % 4], pixel, opacity);
            }
            prop_assert_eq!(blended(Portable, old, new, opacity), plain);
            prop_assert_eq!(dispatch!(|simd| blended(simd, old, new, opacity)), plain);
        }
    }
}
