//! From frames to an observation: palette, max-pooling, resizing and gray, in any order that a
//! pipeline asks for. Only the rows that differ from the last observation are made.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod colours;
pub mod image;
mod layer;
mod palette;
mod resize;
mod screen;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use layer::Layer;
pub use palette::Palette;
use palette::{gymnasium_gray, opencv_gray};
pub use resize::Resize;
use resize::{LANES, Lanes};
use screen::Screen;
use serde::Deserialize;

use crate::console::{Console, Format, Frame, Line, Picture, Rows, WIDTH};
#[cfg(target_arch = "x86_64")]
use crate::simd::{Avx2, HasAvx2};
use crate::simd::{Baseline, Bytes};

/// The most frames that an observation is the maximum of.
pub const LAYERS: usize = 3;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Colour {
    /// ALE's gray screen.
    Gray,
    Rgb,
    /// The pixel values themselves, with no palette.
    Index,
    /// Pool in RGB, take OpenCV's gray, then resize.
    GrayBeforeResize,
    /// Pool and resize in RGB, then take gymnasium's gray.
    GrayAfterResize,
    /// The last two, each with the other's formula.
    GymnasiumGrayBeforeResize,
    OpenCvGrayAfterResize,
}

impl Colour {
    pub fn channels(self) -> usize {
        if self == Self::Rgb { 3 } else { 1 }
    }

    fn is_gray_before_resize(self) -> bool {
        matches!(self, Self::GrayBeforeResize | Self::GymnasiumGrayBeforeResize)
    }
}

pub struct View {
    colour: Colour,
    palette: &'static Palette,
    resize: Option<Arc<Resize>>,
    layers: [Layer; LAYERS],
    /// The layers that `image` was made from.
    pooled: [bool; LAYERS],
    /// The rows of the screen that `image` is not up to date with.
    dirty: Rows,
    image: Vec<u8>,
    /// For each plane: a source row shrunk across, the totals of an output row, and its bytes.
    sums: Vec<Lanes>,
    totals: Vec<Lanes>,
    bytes: Vec<[u8; LANES]>,
}

impl View {
    pub fn new(format: Format, colour: Colour, resize: Option<Arc<Resize>>) -> Self {
        let source_height = usize::from(format.height);
        let pixels = resize.as_ref().map_or(source_height * WIDTH, |r| r.rows.len() * r.width);
        let groups = 3 * resize.as_ref().map_or(0, |resize| resize.groups());
        Self {
            colour,
            palette: Palette::of(format.pal),
            resize,
            layers: Default::default(),
            pooled: [false; LAYERS],
            dirty: Rows::ALL,
            image: vec![0; pixels * colour.channels()],
            sums: vec![[0.0; LANES]; groups],
            totals: vec![[0.0; LANES]; groups],
            bytes: vec![[0; LANES]; groups],
        }
    }

    /// Takes a frame's picture while it is at hand. This only saves time.
    pub fn prepare(&mut self, layer: usize, frame: &Frame, picture: Picture<'_>) {
        self.layers[layer].show(frame.serial, picture, &mut self.dirty);
    }

    /// The maximum of some frames of `console`, or black if there are none.
    pub fn render(&mut self, console: &Console, frames: [Option<&Frame>; LAYERS]) -> &[u8] {
        for (index, frame) in frames.into_iter().enumerate() {
            if std::mem::replace(&mut self.pooled[index], frame.is_some()) != frame.is_some() {
                self.dirty = Rows::ALL;
                if index == LAYERS - 1 && frame.is_none() {
                    // The last layer is seldom used, so its memory is given back.
                    self.layers[index] = Layer::default();
                }
            }
            if let Some(frame) = frame.filter(|f| self.layers[index].serial != Some(f.serial)) {
                console.develop(frame, |picture| self.prepare(index, frame, picture));
            }
        }
        if self.dirty != Rows::default() {
            self.update();
            self.dirty = Rows::default();
        }
        &self.image
    }

    fn update(&mut self) {
        #[cfg(target_arch = "x86_64")]
        if let Some(proof) = HasAvx2::detect() {
            return self.update_with::<Avx2>(proof);
        }
        self.update_with::<Baseline>(());
    }

    fn update_with<V: Bytes>(&mut self, proof: V::Proof) {
        let palette = self.palette;
        if let Colour::Gray | Colour::Index = self.colour {
            let palette = if self.colour == Colour::Gray { &palette.gray } else { &palette.index };
            V::compiled(
                proof,
                #[inline(always)]
                || self.update_planes::<V, 1>(proof, palette),
            );
        } else {
            V::compiled(
                proof,
                #[inline(always)]
                || self.update_planes::<V, 3>(proof, &palette.rgb),
            );
        }
    }

    #[inline(always)]
    fn update_planes<V: Bytes, const PLANES: usize>(
        &mut self,
        proof: V::Proof,
        palette: &[[u8; PLANES]; 256],
    ) {
        let Self { colour, layers, pooled, dirty, image, sums, totals, bytes, .. } = self;
        let mut screen = Screen::new(layers, *pooled, palette);
        let Some(resize) = &self.resize else {
            for (row, out) in image.chunks_exact_mut(WIDTH * colour.channels()).enumerate() {
                if dirty.contains(row) {
                    screen.move_to::<V>(proof, row);
                    merge_planes::<PLANES>(
                        *colour,
                        std::array::from_fn(|plane| &screen.planes[plane][..]),
                        out,
                    );
                }
            }
            return;
        };
        let groups = resize.groups();
        let grayed = PLANES == 3 && colour.is_gray_before_resize();
        let used = groups * if grayed { 1 } else { PLANES };
        let (sums, totals, bytes) = (&mut sums[..used], &mut totals[..used], &mut bytes[..]);
        let (resize, dirty, mut gray): (&Resize, Rows, Line) = (resize, *dirty, [0; _]);
        let outputs = image.chunks_exact_mut(resize.width * colour.channels());
        for ((taps, sources), out) in resize.rows.iter().zip(&resize.sources).zip(outputs) {
            if !dirty.meets(sources) {
                continue;
            }
            for (tap, &weight) in taps.weights.iter().enumerate() {
                if screen.move_to::<V>(proof, resize.source_row(taps, tap)) {
                    if grayed {
                        let planes = std::array::from_fn(|plane| &screen.planes[plane][..]);
                        merge_planes::<PLANES>(*colour, planes, &mut gray[..WIDTH]);
                        resize.across(&gray, &mut sums[..groups]);
                    } else {
                        for plane in 0..PLANES {
                            resize.across(
                                &screen.planes[plane],
                                &mut sums[plane * groups..][..groups],
                            );
                        }
                    }
                }
                resize.down(sums, weight, tap == 0, totals);
            }
            resize.finish(totals, bytes);
            let plane = |plane: usize| bytes[plane * groups..].as_flattened();
            if grayed {
                out.copy_from_slice(&plane(0)[..out.len()]);
            } else {
                merge_planes::<PLANES>(*colour, std::array::from_fn(plane), out);
            }
        }
    }
}

/// Fills `out` with a row in its final colours.
#[inline(always)]
fn merge_planes<const PLANES: usize>(colour: Colour, planes: [&[u8]; PLANES], out: &mut [u8]) {
    let [r, g, b] = planes[..] else { return out.copy_from_slice(&planes[0][..out.len()]) };
    if colour == Colour::Rgb {
        let pixels = out.as_chunks_mut::<3>().0;
        let (r, g, b) = (&r[..pixels.len()], &g[..pixels.len()], &b[..pixels.len()]);
        for x in 0..pixels.len() {
            pixels[x] = [r[x], g[x], b[x]];
        }
        return;
    }
    let (r, g, b) = (&r[..out.len()], &g[..out.len()], &b[..out.len()]);
    if let Colour::GrayBeforeResize | Colour::OpenCvGrayAfterResize = colour {
        for x in 0..out.len() {
            out[x] = opencv_gray(r[x], g[x], b[x]);
        }
    } else {
        for x in 0..out.len() {
            out[x] = gymnasium_gray(r[x], g[x], b[x]);
        }
    }
}
