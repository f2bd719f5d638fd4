//! From a look to pixels, a chunk at a time. The loops are written for the compiler to vectorise.

use super::look::{
    BL, BLANKING, CHUNK, Chunk, Look, M0, M1, OBJECTS, P0, P1, PF, PRIORITY, SCORE, WIDTH, chunk,
    lanes,
};

/// A row of pixels, with room for a chunk that starts at its last.
pub type Line = [u8; WIDTH + CHUNK];

/// The pixels that an HMOVE blanks.
pub const BLANK_WIDTH: usize = 8;

static LEFT_HALF: [u8; 256 + CHUNK] = {
    let mut table = [0; 256 + CHUNK];
    let mut x = 0;
    while x < WIDTH / 2 {
        table[x] = 0xff;
        x += 1;
    }
    table
};

#[inline(always)]
fn either(a: Chunk, b: Chunk) -> Chunk {
    lanes(|i| a[i] | b[i])
}

#[inline(always)]
fn over(below: Chunk, lit: &Chunk, colour: u8) -> Chunk {
    lanes(|i| if lit[i] == 0 { below[i] } else { colour })
}

/// Paints pixels `from..to` of each plane, and up to a chunk beyond. `shade` gives a pixel value's
/// byte in each plane, so the palette costs four look-ups a piece rather than one a pixel.
#[inline(always)]
pub fn paint<const PLANES: usize>(
    look: &Look,
    from: usize,
    to: usize,
    shade: impl Fn(u8) -> [u8; PLANES],
    planes: &mut [Line; PLANES],
) {
    let mut put = |plane: usize, x: usize, pixels: Chunk| {
        planes[plane][x..x + CHUNK].copy_from_slice(&pixels);
    };
    let to = to.min(WIDTH);
    let mut x = from;
    if look.live & OBJECTS == 0 || look.live & BLANKING != 0 {
        let flat = shade(if look.live & BLANKING == 0 { look.colours[3] } else { 0 });
        while x < to {
            (0..PLANES).for_each(|plane| put(plane, x, [flat[plane]; CHUNK]));
            x += CHUNK;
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
        let mut zero = either(look.object(P0, x), look.object(M0, x));
        let mut one = either(look.object(P1, x), look.object(M1, x));
        let field = look.field(x);
        if score {
            let left = chunk(&LEFT_HALF, x & 0xff);
            zero = either(zero, lanes(|i| field[i] & left[i]));
            one = either(one, field);
        }
        let field = either(field, look.object(BL, x));
        for plane in 0..PLANES {
            let pixels = over([background[plane]; CHUNK], &field, third[plane]);
            let pixels = over(over(pixels, &one, second[plane]), &zero, first[plane]);
            put(plane, x, if priority { over(pixels, &field, third[plane]) } else { pixels });
        }
        x += CHUNK;
    }
}
