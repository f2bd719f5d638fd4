//! From frames to an observation: palette, max-pooling, resizing and gray, in any order that a
//! pipeline asks for. Only the rows that differ from the last observation are made.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod colours;
mod layer;
mod palette;
mod resize;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use layer::Layer;
pub use palette::Palette;
use palette::{gymnasium_gray, opencv_gray};
pub use resize::Resize;
use resize::{LANES, Lanes};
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
}

impl Colour {
    pub fn channels(self) -> usize {
        if self == Self::Rgb { 3 } else { 1 }
    }
}

pub struct View {
    colour: Colour,
    palette: &'static Palette,
    source_height: usize,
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
            source_height,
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
            #[target_feature(enable = "avx2")]
            fn with_avx2(view: &mut View, proof: HasAvx2) {
                view.update_with::<Avx2>(proof);
            }
            // SAFETY: the processor has AVX2.
            return unsafe { with_avx2(self, proof) };
        }
        self.update_with::<Baseline>(());
    }

    /// Everything below is inlined here, and so is compiled for the caller's vector instructions.
    #[inline(always)]
    fn update_with<V: Bytes>(&mut self, proof: V::Proof) {
        match self.colour {
            Colour::Gray => self.update_planes::<V, 1>(proof, &self.palette.gray),
            Colour::Index => self.update_planes::<V, 1>(proof, &self.palette.index),
            _ => self.update_planes::<V, 3>(proof, &self.palette.rgb),
        }
    }

    #[inline(always)]
    fn update_planes<V: Bytes, const PLANES: usize>(
        &mut self,
        proof: V::Proof,
        palette: &[[u8; PLANES]; 256],
    ) {
        let Self { colour, layers, pooled, dirty, image, sums, totals, bytes, .. } = self;
        let mut screen = Screen {
            layers,
            pooled: *pooled,
            palette,
            grayed: *colour == Colour::GrayBeforeResize,
            next: [0; LAYERS],
            lines: [[0; _]; PLANES],
            other: [[0; _]; PLANES],
        };
        let Some(resize) = &self.resize else {
            for (row, out) in image.chunks_exact_mut(WIDTH * colour.channels()).enumerate() {
                if dirty.contains(row) {
                    let lines = screen.row::<V>(proof, row);
                    emit::<PLANES>(*colour, std::array::from_fn(|plane| &lines[plane][..]), out);
                }
            }
            return;
        };
        let groups = resize.groups();
        let planes = if screen.grayed { 1 } else { PLANES };
        let (mut shrunk, bottom) = (usize::MAX, self.source_height - 1);
        let mut known = [[0; WIDTH]; PLANES];
        let outputs = image.chunks_exact_mut(resize.width * colour.channels());
        for (taps, out) in resize.rows.iter().zip(outputs) {
            let sources = (taps.first..taps.first + taps.weights.len())
                .map(|row| row.saturating_sub(resize.margin).min(bottom));
            if !sources.clone().any(|row| dirty.contains(row)) {
                continue;
            }
            for (tap, (row, &weight)) in sources.zip(&taps.weights).enumerate() {
                let previous = std::mem::replace(&mut shrunk, row);
                if previous != row {
                    // When interpolating, a row can be wanted again after the one below it.
                    if row < previous {
                        screen.next = [0; LAYERS];
                    }
                    let lines = screen.row::<V>(proof, row);
                    for plane in 0..planes {
                        // Most games draw each line of their picture twice or more.
                        if previous == usize::MAX || lines[plane][..WIDTH] != known[plane] {
                            known[plane].copy_from_slice(&lines[plane][..WIDTH]);
                            resize.across(&lines[plane], &mut sums[plane * groups..][..groups]);
                        }
                    }
                }
                resize.down(&sums[..planes * groups], weight, tap == 0, totals);
            }
            resize.finish(&totals[..planes * groups], bytes);
            let plane = |plane: usize| bytes[plane * groups..].as_flattened();
            emit::<PLANES>(*colour, std::array::from_fn(plane), out);
        }
    }
}

/// The pooled screen, made a row at a time from the top.
struct Screen<'a, const PLANES: usize> {
    layers: &'a [Layer; LAYERS],
    pooled: [bool; LAYERS],
    palette: &'a [[u8; PLANES]; 256],
    /// Leave OpenCV's gray in the first plane.
    grayed: bool,
    next: [usize; LAYERS],
    lines: [Line; PLANES],
    other: [Line; PLANES],
}

impl<const PLANES: usize> Screen<'_, PLANES> {
    #[inline(always)]
    fn row<V: Bytes>(&mut self, proof: V::Proof, row: usize) -> &[Line; PLANES] {
        let mut first = true;
        for layer in 0..LAYERS {
            if !self.pooled[layer] {
                continue;
            }
            let planes = if first { &mut self.lines } else { &mut self.other };
            self.layers[layer].paint::<V, PLANES>(
                proof,
                row,
                &mut self.next[layer],
                self.palette,
                planes,
            );
            if !std::mem::take(&mut first) {
                for (line, other) in self.lines.iter_mut().zip(&self.other) {
                    for x in (0..WIDTH).step_by(V::LANES) {
                        V::load(proof, &line[x..])
                            .max(V::load(proof, &other[x..]))
                            .store(&mut line[x..]);
                    }
                }
            }
        }
        if let (true, [r, g, b]) = (self.grayed, &mut self.lines[..]) {
            (0..WIDTH).for_each(|x| r[x] = opencv_gray(r[x], g[x], b[x]));
        }
        &self.lines
    }
}

/// Writes a finished row of the image from its planes.
#[inline(always)]
fn emit<const PLANES: usize>(colour: Colour, planes: [&[u8]; PLANES], out: &mut [u8]) {
    match (colour, &planes[..]) {
        (Colour::Rgb, [r, g, b]) => {
            let pixels = out.as_chunks_mut::<3>().0;
            let (r, g, b) = (&r[..pixels.len()], &g[..pixels.len()], &b[..pixels.len()]);
            pixels.iter_mut().enumerate().for_each(|(x, pixel)| *pixel = [r[x], g[x], b[x]]);
        }
        (Colour::GrayAfterResize, [r, g, b]) => {
            let (r, g, b) = (&r[..out.len()], &g[..out.len()], &b[..out.len()]);
            out.iter_mut().enumerate().for_each(|(x, out)| *out = gymnasium_gray(r[x], g[x], b[x]));
        }
        _ => out.copy_from_slice(&planes[0][..out.len()]),
    }
}
