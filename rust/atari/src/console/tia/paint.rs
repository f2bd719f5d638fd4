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
    let to = to.min(WIDTH);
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
    if score {
        paint_in_mode::<S, PLANES, NEEDED>(simd, state, from, to, shade, planes, Mode::Score);
    } else if priority {
        paint_in_mode::<S, PLANES, NEEDED>(simd, state, from, to, shade, planes, Mode::Priority);
    } else {
        paint_in_mode::<S, PLANES, NEEDED>(simd, state, from, to, shade, planes, Mode::Plain);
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
    shade: impl Fn(u8) -> [u8; PLANES],
    planes: &mut [Line; PLANES],
    mode: Mode,
) {
    // All is read from the state first. The compiler cannot tell that painting leaves it alone.
    let mut colours = [[simd.splat(0); 4]; PLANES];
    for (index, &colour) in state.colours.iter().enumerate() {
        for (colours, byte) in colours.iter_mut().zip(shade(colour)) {
            colours[index] = simd.splat(byte);
        }
    }
    let players = [state.object(simd, P0), state.object(simd, P1)];
    let missiles = [state.object(simd, M0), state.object(simd, M1)];
    let (ball, playfield) = (state.object(simd, BL), state.field(simd));
    let mut x = from;
    loop {
        let (pixel, at) = (x as u8, usize::from(x as u8));
        let mut zero = players[0].lit(simd, pixel);
        let mut one = players[1].lit(simd, pixel);
        let mut field = playfield.lit(simd, pixel);
        if mode == Mode::Score {
            (zero, one) = (zero.or(field.and(simd.load(&LEFT_HALF[at..]))), one.or(field));
        }
        if NEEDED & EXTRAS != 0 {
            zero = zero.or(missiles[0].lit(simd, pixel));
            one = one.or(missiles[1].lit(simd, pixel));
            field = field.or(ball.lit(simd, pixel));
        }
        if mode == Mode::Priority {
            (zero, one) = (zero.and(field.is_zero()), one.and(field.is_zero()));
        }
        for (plane, &[first, second, third, background]) in colours.iter().enumerate() {
            let mut pixels = background;
            if NEEDED & FIELD != 0 {
                pixels = field.is_zero().select(pixels, third);
            }
            if NEEDED & ONE != 0 {
                pixels = one.is_zero().select(pixels, second);
            }
            if NEEDED & ZERO != 0 {
                pixels = zero.is_zero().select(pixels, first);
            }
            pixels.store(&mut planes[plane][at..]);
        }
        x += BYTES;
        if x >= to {
            return;
        }
    }
}
