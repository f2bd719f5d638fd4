//! From a look to pixels, a vector at a time.

use super::look::{
    BL, BLANKING, Look, M0, M1, OBJECTS, P0, P1, PADDED, PF, PRIORITY, SCORE, WIDTH,
};
use crate::simd::Bytes;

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

/// Paints pixels `from..to` of each plane, and up to a vector beyond. `shade` gives a pixel value's
/// byte in each plane, so the palette costs four look-ups a piece rather than one a pixel.
#[inline(always)]
pub fn paint<V: Bytes, const PLANES: usize>(
    proof: V::Proof,
    look: &Look,
    from: usize,
    to: usize,
    shade: impl Fn(u8) -> [u8; PLANES],
    planes: &mut [Line; PLANES],
) {
    let (mut x, to) = (from, to.min(WIDTH));
    if look.live & OBJECTS == 0 || look.live & BLANKING != 0 {
        let flat = shade(if look.live & BLANKING == 0 { look.colours[3] } else { 0 });
        while x < to {
            let at = usize::from(x as u8);
            for plane in 0..PLANES {
                V::splat(proof, flat[plane]).store(&mut planes[plane][at..]);
            }
            x += V::LANES;
        }
        return;
    }
    let [first, second, third, background] = look.colours;
    let (first, second, third, background) =
        (shade(first), shade(second), shade(third), shade(background));
    // With both bits set, priority wins unless the playfield is the only live object.
    let score =
        look.live & SCORE != 0 && (look.control & PRIORITY == 0 || look.live & OBJECTS == 1 << PF);
    let priority = look.control & PRIORITY != 0 && !score;
    while x < to {
        let (pixel, at) = (x as u8, usize::from(x as u8));
        let mut zero = look.object::<V>(proof, P0, pixel).or(look.object(proof, M0, pixel));
        let mut one = look.object::<V>(proof, P1, pixel).or(look.object(proof, M1, pixel));
        let field = look.field::<V>(proof, pixel);
        if score {
            (zero, one) = (zero.or(field.and(V::load(proof, &LEFT_HALF[at..]))), one.or(field));
        }
        let no_field = field.or(look.object(proof, BL, pixel)).is_zero();
        let (mut no_zero, mut no_one) = (zero.is_zero(), one.is_zero());
        if priority {
            (no_zero, no_one) = (no_zero.or(no_field.is_zero()), no_one.or(no_field.is_zero()));
        }
        for plane in 0..PLANES {
            let mut pixels = V::splat(proof, background[plane]);
            pixels = no_field.select(pixels, V::splat(proof, third[plane]));
            pixels = no_one.select(pixels, V::splat(proof, second[plane]));
            pixels = no_zero.select(pixels, V::splat(proof, first[plane]));
            pixels.store(&mut planes[plane][at..]);
        }
        x += V::LANES;
    }
}
