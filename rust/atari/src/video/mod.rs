//! From frames to an observation: palette, max-pooling, resizing and gray, in any order that a
//! pipeline asks for. Only the rows that differ from the last observation are made.

mod colours;
pub mod image;
mod integers;
mod layer;
mod palette;
mod resize;
mod resized_rows;
mod screen;
mod shuffles;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::sync::Arc;

use layer::Layer;
use paceline_simd::{Simd, apart, dispatch};
pub use palette::Palette;
use palette::{gymnasium_gray, opencv_gray};
pub use resize::Resize;
use resized_rows::{RowUpdate, Scratch};
use screen::Screen;
use serde::Deserialize;

use crate::console::{Console, Format, Frame, Picture, Rows, WIDTH};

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
}

thread_local! {
    /// It belongs to the thread, so that it stays in the cache from env to env.
    static SCREEN: RefCell<Box<Screen>> = RefCell::new(bytemuck::zeroed_box());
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
    /// The rows of the screen that are observed.
    height: usize,
    scratch: Scratch,
}

impl View {
    pub fn new(format: Format, colour: Colour, resize: Option<Arc<Resize>>) -> Self {
        let source_height = usize::from(format.height);
        let pixels = resize.as_ref().map_or(source_height * WIDTH, |r| r.rows.len() * r.width);
        Self {
            colour,
            palette: Palette::of(format.pal),
            resize,
            layers: Default::default(),
            pooled: [false; LAYERS],
            dirty: Rows::ALL,
            height: source_height,
            image: vec![0; pixels * colour.channels()],
            scratch: Scratch::default(),
        }
    }

    /// What a layer's next picture will be compared with, and the image that it will change.
    pub fn memory(&self, layer: usize) -> [&[u8]; 2] {
        [self.layers[layer].memory(), &self.image]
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
            SCREEN.with_borrow_mut(|screen| dispatch!(|simd| self.update(simd, screen)));
            self.dirty = Rows::default();
        }
        &self.image
    }

    #[inline(always)]
    fn update(&mut self, simd: impl Simd, screen: &mut Screen) {
        let palette = self.palette;
        if let Colour::Gray | Colour::Index = self.colour {
            let palette = if self.colour == Colour::Gray { &palette.gray } else { &palette.index };
            apart!(simd, self.update_planes(simd, screen, palette));
        } else {
            apart!(simd, self.update_planes(simd, screen, &palette.rgb));
        }
    }

    #[inline(always)]
    fn update_planes<S: Simd, const PLANES: usize>(
        &mut self,
        simd: S,
        screen: &mut Screen,
        palette: &[[u8; PLANES]; 256],
    ) {
        let (dirty, mut wanted) = (self.dirty, Rows::default());
        match &self.resize {
            Some(resize) => resize
                .sources
                .iter()
                .filter(|rows| dirty.meets(rows))
                .for_each(|rows| wanted.add(rows)),
            None => {
                wanted.insert_all(0..self.height);
                wanted = Rows(std::array::from_fn(|word| wanted.0[word] & dirty.0[word]));
            }
        }
        apart!(simd, screen.make(simd, (&self.layers, self.pooled), palette, wanted));
        if let Some(resize) = &self.resize {
            let (colour, image, scratch) = (self.colour, &mut self.image[..], &mut self.scratch);
            let update = RowUpdate { resize, colour, dirty, image };
            match colour {
                Colour::GrayBeforeResize if PLANES == 3 => screen.make_gray(simd, opencv_gray),
                Colour::GymnasiumGrayBeforeResize if PLANES == 3 => {
                    screen.make_gray(simd, gymnasium_gray)
                }
                _ => return update.run::<S, PLANES>(simd, screen, scratch),
            }
            return update.run::<S, 1>(simd, screen, scratch);
        }
        let row_bytes = WIDTH * self.colour.channels();
        for row in wanted.runs(32).flatten() {
            let planes = screen.planes::<PLANES>(screen.line_of(row));
            let out = &mut self.image[row * row_bytes..][..row_bytes];
            merge_planes::<PLANES>(
                self.colour,
                std::array::from_fn(|plane| &planes[plane][..]),
                out,
            );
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
