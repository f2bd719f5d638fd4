//! From a pixel value to its colour, and the formulas that make gray of a colour.

use std::sync::LazyLock;

use super::colours;

pub struct Palette {
    pub rgb: [[u8; 3]; 256],
    pub gray: [[u8; 1]; 256],
    pub index: [[u8; 1]; 256],
}

impl Palette {
    pub fn of(pal: bool) -> &'static Self {
        static BOTH: LazyLock<[Palette; 2]> =
            LazyLock::new(|| [&colours::NTSC, &colours::PAL].map(Palette::new));
        &BOTH[usize::from(pal)]
    }

    /// Odd values come from PAL's colour loss and from unfinished frames. ALE shows them as gray
    /// in RGB, but its gray screen has the blue of the next colour.
    fn new(colours: &[u32; 128]) -> Self {
        let colour = |index: usize| {
            let [_, r, g, b] = colours.get(index).unwrap_or(&0).to_be_bytes();
            [r, g, b]
        };
        let gray = |index: usize| {
            let [r, g, b] = colour(index).map(f64::from);
            (0.2989 * r + 0.5870 * g + 0.1140 * b).round() as u8
        };
        Self {
            rgb: std::array::from_fn(|v| if v % 2 == 0 { colour(v / 2) } else { [gray(v / 2); 3] }),
            index: std::array::from_fn(|v| [v as u8]),
            gray: std::array::from_fn(|v| {
                [if v % 2 == 0 { gray(v / 2) } else { colour(v / 2 + 1)[2] }]
            }),
        }
    }
}

/// OpenCV's `COLOR_RGB2GRAY`.
#[inline(always)]
pub fn opencv_gray(r: u8, g: u8, b: u8) -> u8 {
    ((9798 * u32::from(r) + 19235 * u32::from(g) + 3735 * u32::from(b) + 16384) >> 15) as u8
}

/// Gymnasium's `GrayscaleObservation`.
#[inline(always)]
pub fn gymnasium_gray(r: u8, g: u8, b: u8) -> u8 {
    let gray = 0.2125 * f64::from(r) + 0.7154 * f64::from(g) + 0.0721 * f64::from(b);
    // SAFETY: the weights are positive and sum to 1, so the value is from 0 to 255. A checked
    // conversion would keep the loop around this from being vectorised.
    unsafe { gray.to_int_unchecked::<i32>() as u8 }
}
