//! Moving the state of a chain's layers from the Python wrappers and back.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use paceline_core::{Env, Error, Result, Value};

use super::ChainEnv;
use super::layers::Layer;
use crate::console::{Frame, WIDTH};
use crate::pipeline::ale_env::{AleEnv, EARLIER, EXTRA};
use crate::video::{Colour, LAYERS, Palette, View};

/// The state of one layer, frames aside. Python gives each number the name of an attribute.
type Numbers = [f64; 6];

impl Layer {
    fn numbers(&self) -> Numbers {
        let padded = |some: &[f64]| std::array::from_fn(|at| some.get(at).copied().unwrap_or(0.0));
        match self {
            Self::TimeLimit { steps, .. } => padded(&[*steps as f64]),
            Self::IdleRecorder { step_id, flags, episode_id } => {
                padded(&[*step_id as f64, flags[0].into(), flags[1].into(), *episode_id as f64])
            }
            Self::Statistics(own) => [
                own.score as f64,
                own.length as f64,
                own.total_steps as f64,
                own.since.elapsed().as_secs_f64(),
                own.ended.into(),
                own.restarted.into(),
            ],
            Self::StickyAction { action, .. } => padded(&[(*action).into()]),
            Self::EpisodicLife { lives, game_open } => {
                padded(&[(*lives).into(), (!game_open).into()])
            }
            Self::AtariPreprocessing(own) => padded(&[own.lives.into(), own.game_over.into()]),
            _ => padded(&[]),
        }
    }

    fn set_numbers(&mut self, [first, second, third, fourth, ..]: Numbers, actions: usize) {
        match self {
            Self::TimeLimit { steps, .. } => *steps = first as u64,
            Self::IdleRecorder { step_id, flags, episode_id } => {
                (*step_id, *episode_id) = (first as i64, fourth as i64);
                *flags = [second != 0.0, third != 0.0];
            }
            Self::Statistics(own) => {
                (own.score, own.length) = (first as i64, second as u64);
                own.total_steps = third as u64;
                let elapsed = Duration::try_from_secs_f64(fourth).unwrap_or_default();
                own.since = Instant::now().checked_sub(elapsed).unwrap_or_else(Instant::now);
                (own.ended, own.restarted) = (false, false);
                own.rewards.clear();
            }
            Self::StickyAction { action, .. } => *action = (first as usize).min(actions - 1) as u8,
            Self::EpisodicLife { lives, game_open } => {
                (*lives, *game_open) = (first as i32, second == 0.0);
            }
            Self::AtariPreprocessing(own) => {
                (own.lives, own.game_over) = (first as i32, second != 0.0)
            }
            _ => {}
        }
    }
}

impl ChainEnv {
    pub(super) fn hand_back(&mut self, name: &str) -> Result<Value> {
        let numbers = match name {
            "layers" => self.layers.iter().flat_map(Layer::numbers).collect(),
            "rewards" => (self.statistics())
                .flat_map(|own| {
                    own.rewards.iter().map(|&(at, r)| [own.id.into(), at as f64, r as f64])
                })
                .flatten()
                .collect(),
            // Reading empties the log.
            "finished" => (self.base.finished.drain(..))
                .flat_map(|(id, e)| [id.into(), e.score as f64, e.length as f64, e.seconds])
                .collect(),
            "buffers" => return Ok(self.buffers().into()),
            "first_observation" => return Ok(self.first_observation().into()),
            _ => return self.base.env.get(name),
        };
        Ok(Value::Floats(numbers))
    }

    pub(super) fn take_over(&mut self, name: &str, value: &Value) -> Result<()> {
        match name {
            "layers" => {
                let (numbers, actions) = (value.to_floats(), self.ale().shared.actions.len());
                let pairs = self.layers.iter_mut().zip(numbers.as_chunks().0);
                pairs.for_each(|(layer, &numbers)| layer.set_numbers(numbers, actions));
                self.first_frames = None;
                Ok(())
            }
            "buffers" => self.set_buffers(value.bytes()?),
            _ => Err(Error::NoAttribute(format!("{name:?} cannot be set"))),
        }
    }

    /// The two screens of the layer that pools frames, in the order of its Python class.
    fn buffers(&mut self) -> Vec<u8> {
        let ale = &*self.base.env.inner;
        let mut view = View::new(ale.game.console.format(), screen_colour(ale), None);
        let mut screens = |pooled: [[Option<&Frame>; LAYERS]; 2]| {
            pooled.map(|frames| view.render(&ale.game.console, frames).to_vec()).concat()
        };
        let pooled = self.layers.iter().find_map(|layer| match layer {
            Layer::MaxAndSkip { frames, .. } => {
                Some(screens(frames.each_ref().map(|frame| [frame.as_ref(), None, None])))
            }
            // That wrapper pools into its first buffer.
            Layer::AtariPreprocessing(own) => {
                let frames = own.frames.each_ref().map(Option::as_ref);
                Some(screens([frames, [frames[EXTRA].or(frames[EARLIER]), None, None]]))
            }
            _ => None,
        });
        pooled.unwrap_or_default()
    }

    fn set_buffers(&mut self, screens: &[u8]) -> Result<()> {
        let ale = &mut *self.base.env.inner;
        let (first, second) = screens.split_at(screens.len() / 2);
        let black = vec![0; first.len()];
        for layer in &mut self.layers {
            if let Layer::MaxAndSkip { frames, .. } = layer {
                **frames = [frame_from(ale, first, &black)?, frame_from(ale, second, &black)?];
            } else if let Layer::AtariPreprocessing(own) = layer {
                let earlier = frame_from(ale, second, &black)?;
                *own.frames = [earlier, frame_from(ale, first, second)?, None];
            }
        }
        Ok(())
    }

    /// Empty unless the env has been reset since it was handed its state.
    fn first_observation(&mut self) -> Vec<u8> {
        let Some(frames) = self.first_frames.as_deref() else { return Vec::new() };
        let present = std::mem::replace(&mut self.base.ale().frames, frames.clone());
        let image = self.ale().image().to_vec();
        self.ale().frames = present;
        image
    }
}

fn screen_colour(ale: &AleEnv) -> Colour {
    if ale.shared.options.colour == Some(Colour::Gray) { Colour::Gray } else { Colour::Rgb }
}

/// A frame whose maximum with the screen `under` is `screen`.
fn frame_from(ale: &mut AleEnv, screen: &[u8], under: &[u8]) -> Result<Option<Frame>> {
    let format = ale.game.console.format();
    let palette = Palette::of(format.pal);
    let pixels = match screen_colour(ale) {
        Colour::Gray => pixel_values(&palette.gray, screen, under),
        _ => pixel_values(&palette.rgb, screen, under),
    };
    let pixels = pixels.filter(|pixels| pixels.len() == usize::from(format.height) * WIDTH);
    let pixels = pixels.ok_or_else(|| Error::Invalid("the console cannot show a buffer".into()))?;
    Ok(Some(ale.game.console.frame_of(pixels)))
}

fn pixel_values<const N: usize>(
    palette: &[[u8; N]; 256],
    screen: &[u8],
    under: &[u8],
) -> Option<Vec<u8>> {
    let (mut found, mut latest) = (HashMap::new(), (([0; N], [0; N]), 0));
    let pairs = screen.as_chunks::<N>().0.iter().zip(under.as_chunks::<N>().0);
    let value = |(&wanted, &under): (&[u8; N], &[u8; N])| {
        if latest.0 != (wanted, under) {
            let fits = |colour: &[u8; N]| (0..N).all(|at| colour[at].max(under[at]) == wanted[at]);
            let search = || palette.iter().position(fits);
            latest = ((wanted, under), (*found.entry((wanted, under)).or_insert_with(search))?);
        }
        Some(latest.1 as u8)
    };
    pairs.map(value).collect()
}
