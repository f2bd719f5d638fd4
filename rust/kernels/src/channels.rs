//! Frame stacks in Stable-Baselines3's layout, where each pixel holds its own history.

use paceline_core::{Error, Result};

use crate::split;

/// The sizes, in bytes, of one env's stack and of its parts.
#[derive(Clone, Copy, Debug)]
pub struct ChannelLayout {
    pub stack: usize,
    /// A pixel of one frame. For a stack along the first axis, this is the whole frame.
    pub pixel: usize,
    pub depth: usize,
}

/// Writes `old` to `out`, with each pixel's oldest value dropped and that of `frames` appended.
pub fn shift_channels(
    layout: ChannelLayout,
    old: &[u8],
    frames: &[u8],
    out: &mut [u8],
) -> Result<()> {
    let ChannelLayout { stack, pixel, depth } = layout;
    let whole = pixel * depth > 0 && stack > 0 && stack.is_multiple_of(pixel * depth);
    if !whole
        || !old.len().is_multiple_of(stack)
        || [out.len(), frames.len() * depth] != [old.len(); 2]
    {
        return Err(Error::Invalid(format!("the arrays do not fit {layout:?}")));
    }
    let inputs = old.chunks_exact(stack).zip(frames.chunks_exact(stack / depth));
    split::for_each(inputs.zip(out.chunks_exact_mut(stack)), old.len(), |((old, frame), out)| {
        match (pixel, depth) {
            (1, 4) => shift_four_grays(old, frame, out),
            (1, _) => shift(1, depth, old, frame, out), // A constant size saves a call per pixel.
            (3, _) => shift(3, depth, old, frame, out),
            _ => shift(pixel, depth, old, frame, out),
        }
    });
    Ok(())
}

#[inline(always)]
fn shift(pixel: usize, depth: usize, old: &[u8], frame: &[u8], out: &mut [u8]) {
    // This also puts each pixel's oldest value into the place of its neighbour's newest.
    out[..old.len() - pixel].copy_from_slice(&old[pixel..]);
    for (history, newest) in out.chunks_exact_mut(pixel * depth).zip(frame.chunks_exact(pixel)) {
        history[pixel * (depth - 1)..].copy_from_slice(newest);
    }
}

/// Atari's usual stack. A pixel's history is one word, so the loop runs in vector lanes.
fn shift_four_grays(old: &[u8], frame: &[u8], out: &mut [u8]) {
    let histories = out.as_chunks_mut().0.iter_mut().zip(old.as_chunks().0);
    for ((out, &old), &newest) in histories.zip(frame) {
        *out = (u32::from_le_bytes(old) >> 8 | u32::from(newest) << 24).to_le_bytes();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_pixel_drops_its_oldest_value_and_gains_the_newest() {
        for (pixel, depth) in (1..5).flat_map(|pixel| (1..6).map(move |depth| (pixel, depth))) {
            let layout = ChannelLayout { stack: 3 * pixel * depth, pixel, depth };
            let old: Vec<u8> = (0..2 * layout.stack as u8).collect();
            let frames: Vec<u8> = (200..200 + 6 * pixel as u8).collect();
            let pixels = old.chunks(pixel * depth).zip(frames.chunks(pixel));
            let expected = pixels.flat_map(|(history, new)| [&history[pixel..], new].concat());
            let mut out = vec![0; old.len()];
            shift_channels(layout, &old, &frames, &mut out).unwrap();
            assert_eq!(out, expected.collect::<Vec<_>>());
            assert!(shift_channels(layout, &old, &frames[1..], &mut out).is_err());
        }
    }
}
