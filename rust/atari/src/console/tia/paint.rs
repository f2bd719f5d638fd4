//! From a draw state to pixels, a vector at a time.

use paceline_simd::{BYTES, Simd, Vector};

use super::draw_state::parts::{EXTRAS, FIELD, ONE, ZERO};
use super::draw_state::{BL, M0, M1, P0, P1, PADDED, PF, TiaDrawState, WIDTH};

/// A row of pixels, with room for a vector that starts at its last.
pub type Line = [u8; PADDED];

/// The pixels that an HMOVE blanks.
pub const BLANK_WIDTH: usize = 8;

static LEFT_HALF: Line = {
    let mut table = [0; _];
    let mut x = 0;
    while x < WIDTH / 2 {
        table[x] = 0xff;
        x += 1;
    }
    table
};

/// Paints pixels `from..to` of each plane from a recorded state, and up to a vector beyond. `shade`
/// gives a pixel value's byte in each plane, so the palette costs four look-ups a span rather than
/// one a pixel.
#[inline(always)]
pub fn paint<S: Simd, const PLANES: usize>(
    simd: S,
    state: &TiaDrawState,
    from: usize,
    to: usize,
    shade: impl Fn(u8) -> [u8; PLANES],
    planes: &mut [Line; PLANES],
) {
    let parts = state.parts | state.priority * EXTRAS;
    let background = shade(state.colours[3]);
    // Each combination of parts has its own loop.
    seq_macro::seq!(N in 0..16 {
        match parts % 16 {
            #(N => paint_parts::<S, PLANES, N>(simd, state, from, to, background, shade, planes),)*
            _ => unreachable!(),
        }
    });
}

#[inline(always)]
fn paint_parts<S: Simd, const PLANES: usize, const NEEDED: u8>(
    simd: S,
    state: &TiaDrawState,
    from: usize,
    to: usize,
    background: [u8; PLANES],
    shade: impl Fn(u8) -> [u8; PLANES],
    planes: &mut [Line; PLANES],
) {
    let extras = NEEDED & EXTRAS != 0;
    let [first, second, third, _] = state.colours;
    let (first, second, third) = (shade(first), shade(second), shade(third));
    // With both modes set, priority wins unless the playfield is the only live object.
    let score = NEEDED == ZERO | ONE | FIELD | EXTRAS
        && state.score != 0
        && (state.priority == 0 || state.live() == 1 << PF);
    let priority = extras && state.priority != 0 && !score;
    let (mut x, to) = (from, to.min(WIDTH));
    loop {
        let (pixel, at) = (x as u8, usize::from(x as u8));
        let mut zero = state.object(simd, P0, pixel);
        let mut one = state.object(simd, P1, pixel);
        let mut field = state.field(simd, pixel);
        if score {
            (zero, one) = (zero.or(field.and(simd.load(&LEFT_HALF[at..]))), one.or(field));
        }
        if extras {
            zero = zero.or(state.object(simd, M0, pixel));
            one = one.or(state.object(simd, M1, pixel));
            field = field.or(state.object(simd, BL, pixel));
        }
        if priority && NEEDED & FIELD != 0 {
            (zero, one) = (zero.and(field.is_zero()), one.and(field.is_zero()));
        }
        for plane in 0..PLANES {
            let mut pixels = simd.splat(background[plane]);
            if NEEDED & FIELD != 0 {
                pixels = field.is_zero().select(pixels, simd.splat(third[plane]));
            }
            if NEEDED & ONE != 0 {
                pixels = one.is_zero().select(pixels, simd.splat(second[plane]));
            }
            if NEEDED & ZERO != 0 {
                pixels = zero.is_zero().select(pixels, simd.splat(first[plane]));
            }
            pixels.store(&mut planes[plane][at..]);
        }
        x += BYTES;
        if x >= to {
            return;
        }
    }
}
