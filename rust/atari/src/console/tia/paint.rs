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
    // Each combination of parts has its own loop.
    seq_macro::seq!(N in 0..16 {
        match parts % 16 {
            #(N => paint_parts::<S, PLANES, N>(simd, state, from, to, shade, planes),)*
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
    shade: impl Fn(u8) -> [u8; PLANES],
    planes: &mut [Line; PLANES],
) {
    // With both modes set, priority wins unless the playfield is the only live object.
    let score = NEEDED == ZERO | ONE | FIELD | EXTRAS
        && state.score != 0
        && (state.priority == 0 || state.live() == 1 << PF);
    let priority = NEEDED & (EXTRAS | FIELD) == EXTRAS | FIELD && state.priority != 0;
    let [first, second, third, background] = state.colours;
    let colours = [shade(first), shade(second), shade(third), shade(background)];
    if score {
        paint_in_mode::<S, PLANES, NEEDED>(simd, state, from, to, colours, planes, Mode::Score);
    } else if priority {
        paint_in_mode::<S, PLANES, NEEDED>(simd, state, from, to, colours, planes, Mode::Priority);
    } else {
        paint_in_mode::<S, PLANES, NEEDED>(simd, state, from, to, colours, planes, Mode::Plain);
    }
}

/// How the playfield is coloured and stacked.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Plain,
    Score,
    Priority,
}

#[inline(always)]
fn paint_in_mode<S: Simd, const PLANES: usize, const NEEDED: u8>(
    simd: S,
    state: &TiaDrawState,
    from: usize,
    to: usize,
    [first, second, third, background]: [[u8; PLANES]; 4],
    planes: &mut [Line; PLANES],
    mode: Mode,
) {
    let (mut x, to) = (from, to.min(WIDTH));
    loop {
        let (pixel, at) = (x as u8, usize::from(x as u8));
        let mut zero = state.object(simd, P0, pixel);
        let mut one = state.object(simd, P1, pixel);
        let mut field = state.field(simd, pixel);
        if mode == Mode::Score {
            (zero, one) = (zero.or(field.and(simd.load(&LEFT_HALF[at..]))), one.or(field));
        }
        if NEEDED & EXTRAS != 0 {
            zero = zero.or(state.object(simd, M0, pixel));
            one = one.or(state.object(simd, M1, pixel));
            field = field.or(state.object(simd, BL, pixel));
        }
        if mode == Mode::Priority {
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
