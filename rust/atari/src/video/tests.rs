//! The vector code against the plain code. OpenCV itself is the reference in the Python tests.

use paceline_simd::Portable;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::resize::Block;
use super::*;
use crate::console::{LINE_CLOCKS, Line, Recording, TiaDrawState};
use crate::mt19937::Mt19937;

/// Spans of any state and length that fill the window, from a few states so that rows repeat.
fn spans(states: &[[u8; 32]], lengths: &[u32], height: u8) -> Vec<TiaDrawState> {
    let (mut spans, mut end) = (Vec::new(), 0);
    for (index, length) in lengths.iter().cycle().enumerate() {
        let mut state: TiaDrawState = bytemuck::cast(states[index % states.len()]);
        // Half of the objects are absent, and few spans are blanked.
        state.graphics = state.graphics.map(|byte| byte * (byte & 1));
        (state.score, state.priority) = (state.score & 1, state.priority & 1);
        (state.blanking, state.parts) = (u8::from(state.blanking < 32), 0xff);
        end = (end + length).min(u32::from(height) * LINE_CLOCKS);
        spans.push(state.recorded_until(end));
        if end == u32::from(height) * LINE_CLOCKS {
            break;
        }
    }
    spans
}

fn picture(spans: &[TiaDrawState]) -> Picture<'_> {
    let mut blanked = Rows::default();
    blanked.insert(spans[0].end as usize % 200);
    Picture::Recorded(Recording { spans, top: 0, blanked })
}

/// About one pixel in 200 of a noisy screen is a tie.
#[test]
fn averaging_in_integers_equals_averaging_in_floats() {
    let (mut random, mut sizes) = (Mt19937::new(1), Vec::new());
    for source in [210, 250] {
        let format = Format { pal: false, ystart: 34, height: source as u8, hmove_blank: true };
        for (height, width) in (70..=source).flat_map(|height| (60..100).map(move |w| (height, w)))
        {
            let resize = Resize::new(source, height, width);
            if resize.integers.is_none() {
                continue;
            }
            sizes.push((source, height, width));
            let mut view = View::new(format, Colour::Index, Some(Arc::new(resize)));
            let shape = image::Shape { height: source, width: WIDTH, channels: 1 };
            let mut floats = image::Resizer::new(shape, height, width);
            // The last screens are nearly white, where the sums are largest.
            for (serial, bright) in [0, 0, 0, 0xf0, 0xfe, 0xff].into_iter().enumerate() {
                let pixels = (0..source * WIDTH).map(|_| random.next() as u8 | bright);
                let pixels = Arc::new(pixels.collect::<Vec<_>>());
                view.pooled[0] = true;
                view.layers[0].show(serial as u64, Picture::Pixels(&pixels), &mut view.dirty);
                SCREEN.with_borrow_mut(|screen| dispatch!(|simd| view.update(simd, screen)));
                assert!(view.image == floats.run(&pixels), "{source} rows to {height} by {width}");
            }
        }
    }
    assert!(sizes.contains(&(210, 84, 84)));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn shrinking_with_vectors_equals_the_plain_one(
        pixels in prop::collection::vec(any::<u8>(), WIDTH),
        width in 1..400usize,
    ) {
        let resize = Resize::new(210, 84, width);
        let mut line: Line = [0; _];
        line[..WIDTH].copy_from_slice(&pixels);
        let [mut plain, mut chosen, mut portable] = [(); 3].map(|()| vec![Block::default(); resize.blocks()]);
        resize.across_plainly(&line, &mut plain);
        dispatch!(|simd| resize.across(simd, &line, &mut chosen));
        prop_assert_eq!(&chosen, &plain);
        // Only a very narrow result has no shuffles.
        if width >= 48 {
            resize.shuffles.as_ref().unwrap().across(Portable, &line, &mut portable);
            prop_assert_eq!(&portable, &plain);
        }
    }

    #[test]
    fn updating_changed_rows_equals_making_all_with_portable_vectors(
        states in prop::collection::vec(any::<[u8; 32]>(), 1..6),
        lengths in prop::collection::vec(1..700u32, 1..9),
        changed in any::<prop::sample::Index>(),
        colour in prop::sample::select(&[
            Colour::Gray, Colour::Rgb, Colour::GrayBeforeResize, Colour::GrayAfterResize,
        ][..]),
        size in prop::option::weighted(0.8, prop_oneof![Just((84, 84)), (1..300usize, 1..200usize)]),
    ) {
        let format = Format { pal: false, ystart: 34, height: 210, hmove_blank: true };
        let resize = size.map(|(height, width)| Arc::new(Resize::new(210, height, width)));
        let old = spans(&states, &lengths, format.height);
        let (mut new, mut screen): (_, Box<Screen>) = (old.clone(), bytemuck::zeroed_box());
        changed.get_mut(&mut new).colours = [0x0e, 0x44, 0x86, 0xc8];
        let [mut kept, mut fresh] = [(); 2].map(|()| View::new(format, colour, resize.clone()));
        for view in [&mut kept, &mut fresh] {
            view.pooled = [true, true, false];
            (0..2).for_each(|l| view.layers[l].show(1, picture(&old), &mut view.dirty));
        }
        dispatch!(|simd| kept.update(simd, &mut screen));
        kept.dirty = Rows::default();
        for view in [&mut kept, &mut fresh] {
            view.layers[1].show(2, picture(&new), &mut view.dirty);
        }
        dispatch!(|simd| kept.update(simd, &mut screen));
        fresh.update(Portable, &mut screen);
        prop_assert!(kept.image == fresh.image);
        if let (Some((height, width)), Colour::Gray | Colour::Rgb) = (size, colour) {
            let mut whole = View { layers: fresh.layers, pooled: fresh.pooled, ..View::new(format, colour, None) };
            whole.update(Portable, &mut screen);
            let shape = image::Shape { height: 210, width: WIDTH, channels: colour.channels() };
            prop_assert!(kept.image == image::Resizer::new(shape, height, width).run(&whole.image));
        }
    }
}
