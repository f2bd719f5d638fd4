//! Images of any layout as resized, channel-first RGB.

use paceline_core::{Error, Result};

use crate::split;

#[derive(Clone, Copy, Debug)]
pub struct ImageLayout {
    pub height: usize,
    pub width: usize,
    /// 1 for gray, 3 for RGB and 4 for RGBA.
    pub channels: usize,
    pub channels_first: bool,
    /// The values that stand for black and for white.
    pub range: (f32, f32),
}

/// The two source offsets that an output row or column lies between, and the second's weight.
struct Tap {
    near: usize,
    far: usize,
    weight: f32,
}

/// Pixel centres lie at half-integers, as in OpenCV's `INTER_LINEAR`.
fn taps(source: usize, target: usize, stride: usize) -> Vec<Tap> {
    let tap = |index| {
        let centre = ((index as f64 + 0.5) * source as f64 / target as f64 - 0.5).max(0.0);
        let near = (centre as usize).min(source - 1);
        let far = (near + 1).min(source - 1);
        Tap { near: near * stride, far: far * stride, weight: centre.fract() as f32 }
    };
    (0..target).map(tap).collect()
}

/// Bilinear resizing from one layout to one size.
pub struct Resizer {
    layout: ImageLayout,
    rows: Vec<Tap>,
    columns: Vec<Tap>,
}

impl Resizer {
    pub fn new(layout: ImageLayout, height: usize, width: usize) -> Result<Self> {
        if [layout.height, layout.width, height, width].contains(&0)
            || ![1, 3, 4].contains(&layout.channels)
        {
            return Err(Error::Invalid(format!("cannot resize {layout:?} to {height}x{width}")));
        }
        let pixel = if layout.channels_first { 1 } else { layout.channels };
        let rows = taps(layout.height, height, layout.width * pixel);
        Ok(Self { layout, rows, columns: taps(layout.width, width, pixel) })
    }

    pub fn run<T: Copy + Into<f32> + Sync>(&self, images: &[T], out: &mut [u8]) -> Result<()> {
        let ImageLayout { height, width, channels, channels_first, .. } = self.layout;
        let (size, plane) = (height * width * channels, self.rows.len() * self.columns.len());
        if !images.len().is_multiple_of(size) || images.len() / size * 3 * plane != out.len() {
            return Err(Error::Invalid(format!("expected images of {size} numbers each")));
        }
        let channel_stride = if channels_first { height * width } else { 1 };
        // Interpolating a pixel takes about as long as copying sixteen bytes.
        let cost = 16 * out.len();
        let jobs = images.chunks_exact(size).zip(out.chunks_exact_mut(3 * plane));
        split::for_each(jobs, cost, |(image, out)| {
            for channel in 0..3 {
                if channel < channels {
                    let source = &image[channel * channel_stride..];
                    self.resize_plane(source, &mut out[channel * plane..][..plane]);
                } else {
                    out.copy_within(..plane, channel * plane);
                }
            }
        });
        Ok(())
    }

    fn resize_plane<T: Copy + Into<f32>>(&self, source: &[T], out: &mut [u8]) {
        let (black, white) = self.layout.range;
        let scale = 255.0 / (white - black);
        let mix = |near: f32, far: f32, weight: f32| near + (far - near) * weight;
        for (row, out) in self.rows.iter().zip(out.chunks_exact_mut(self.columns.len())) {
            let (upper, lower) = (&source[row.near..], &source[row.far..]);
            for (&Tap { near, far, weight }, out) in self.columns.iter().zip(out) {
                let along = |line: &[T]| mix(line[near].into(), line[far].into(), weight);
                // The cast saturates, which clips values outside the range.
                *out = ((mix(along(upper), along(lower), row.weight) - black) * scale + 0.5) as u8;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gray_ramp_is_interpolated_into_all_three_channels() {
        let layout = ImageLayout {
            height: 1,
            width: 2,
            channels: 1,
            channels_first: false,
            range: (-1.0, 1.0),
        };
        let mut out = [0; 12];
        Resizer::new(layout, 1, 4).unwrap().run(&[-1.0f32, 1.0], &mut out).unwrap();
        assert_eq!(out.to_vec(), [0, 64, 191, 255].repeat(3));
    }
}
