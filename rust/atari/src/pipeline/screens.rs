//! The screens that `ALEInterface` returns.

use std::sync::LazyLock;

use super::interface::ScreenKind;
use crate::console::{Console, Format, Frame, Picture};
use crate::video::{Colour, Palette, View};

/// Callers look at the screen in a rhythm, such as after the last two of every four acts. This
/// many acts are a whole number of beats in all the usual rhythms.
const PERIOD: u32 = 12;

pub struct Screens {
    /// One for each `ScreenKind`.
    views: [View; 3],
    /// The kind that was asked for last.
    latest: ScreenKind,
    /// A bit for each recent act, the latest lowest, set if the screen was asked for after it.
    asked: u16,
}

impl Screens {
    pub fn new(format: Format) -> Self {
        let views = [Colour::Index, Colour::Gray, Colour::Rgb].map(|c| View::new(format, c, None));
        Self { views, latest: ScreenKind::Rgb, asked: 0 }
    }

    /// Counts an act, and guesses whether its screen will be asked for. Recording a frame as it
    /// runs is cheaper than running it again, and nothing but speed depends on the guess.
    pub fn expects_request(&mut self) -> bool {
        self.asked <<= 1;
        self.asked >> PERIOD & 1 == 1
    }

    pub fn prepare(&mut self, frame: &Frame, picture: Picture<'_>) {
        self.views[self.latest as usize].prepare(0, frame, picture);
    }

    pub fn write(&mut self, console: &Console, kind: ScreenKind, out: &mut [u8]) {
        out.copy_from_slice(self.render(console, console.frame(), kind));
    }

    /// The screen under `color_averaging`, which blends it with the frame before.
    pub fn write_averaged(&mut self, console: &Console, kind: ScreenKind, out: &mut [u8]) {
        static BLENDS: [LazyLock<Vec<u8>>; 2] =
            [LazyLock::new(|| blends(false)), LazyLock::new(|| blends(true))];
        let pal = console.format().pal;
        let (blends, palette) = (&*BLENDS[usize::from(pal)], Palette::of(pal));
        let previous = self.render(console, console.previous_frame(), ScreenKind::Index).to_vec();
        let present = self.render(console, console.frame(), ScreenKind::Index);
        let pixels = out.chunks_exact_mut(kind.channels());
        for ((pixel, &a), b) in pixels.zip(present).zip(previous) {
            let value = usize::from(blends[usize::from(a) << 8 | usize::from(b)]);
            pixel.copy_from_slice(match kind {
                ScreenKind::Index => &palette.index[value],
                ScreenKind::Gray => &palette.gray[value],
                ScreenKind::Rgb => &palette.rgb[value],
            });
        }
    }

    fn render(&mut self, console: &Console, frame: &Frame, kind: ScreenKind) -> &[u8] {
        (self.latest, self.asked) = (kind, self.asked | 1);
        self.views[kind as usize].render(console, [Some(frame), None, None])
    }
}

/// For each pair of pixel values, the value whose colour is nearest to their blend. A channel of
/// the blend lies 77% of the way to the brighter of the two, and loses its lowest two bits.
fn blends(pal: bool) -> Vec<u8> {
    let colours = Palette::of(pal).rgb.map(|colour| colour.map(u32::from));
    let blend = |a: usize, b: usize| {
        let mixed = [0, 1, 2].map(|channel| {
            let (a, b) = (colours[a][channel], colours[b][channel]);
            (a.min(b) + a.abs_diff(b) * 77 / 100) & !3
        });
        let distance = |&value: &usize| -> u32 {
            colours[value].iter().zip(mixed).map(|(own, mixed)| own.abs_diff(mixed)).sum()
        };
        (0..256).step_by(2).min_by_key(distance).unwrap_or(0) as u8
    };
    (0..1 << 16).map(|pair| blend(pair >> 8, pair & 0xff)).collect()
}
