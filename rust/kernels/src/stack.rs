//! A frame ring for each env of a batch.

use paceline_core::ring::{FrameRing, Padding};
use paceline_core::{Error, Result};

use crate::split;

/// What stands for the frames before an episode's first.
pub enum Fill {
    First,
    Frame(Box<[u8]>),
}

/// What a row's frame does to its env's stack.
#[derive(Clone, Copy, Debug)]
pub enum Move {
    Keep,
    Push,
    Restart,
}

pub struct Stacks {
    rings: Vec<FrameRing>,
    depth: usize,
    frame_bytes: usize,
    fill: Fill,
}

impl Stacks {
    pub fn new(envs: usize, depth: usize, frame_bytes: usize, fill: Fill) -> Result<Self> {
        if depth == 0 || matches!(&fill, Fill::Frame(frame) if frame.len() != frame_bytes) {
            return Err(Error::Invalid("a stack needs a depth, and a whole frame to pad".into()));
        }
        Ok(Self { rings: FrameRing::for_envs(envs, depth, frame_bytes)?, depth, frame_bytes, fill })
    }

    /// Applies each row's move to the env that `env_ids` names, and writes its stack to `out`.
    pub fn advance(
        &mut self,
        env_ids: &[usize],
        moves: &[Move],
        frames: &[u8],
        out: &mut [u8],
    ) -> Result<()> {
        let Self { rings, depth, frame_bytes, fill } = self;
        let (rows, bytes) = (env_ids.len(), out.len());
        if (moves.len(), frames.len(), bytes) != (rows, rows * *frame_bytes, frames.len() * *depth)
        {
            return Err(Error::Invalid(format!("expected {rows} frames of {frame_bytes} bytes")));
        }
        if bytes == 0 {
            return Ok(());
        }
        let stacks = out.chunks_exact_mut(*depth * *frame_bytes);
        let inputs = moves.iter().zip(frames.chunks_exact(*frame_bytes));
        let jobs = pick(rings, env_ids)?.into_iter().zip(inputs).zip(stacks);
        split::for_each(jobs, bytes, |((ring, (step, frame)), stack)| {
            match (step, &*fill) {
                (Move::Keep, _) => {}
                (Move::Push, _) => ring.push().copy_from_slice(frame),
                (Move::Restart, Fill::First) => {
                    ring.restart(Padding::Repeat, |first| first.copy_from_slice(frame));
                }
                (Move::Restart, Fill::Frame(padding)) => {
                    (1..*depth).for_each(|_| ring.push().copy_from_slice(padding));
                    ring.push().copy_from_slice(frame);
                }
            }
            ring.gather(stack);
        });
        Ok(())
    }
}

/// The frames of distinct envs, in the order given.
pub(crate) fn pick<'a, T>(rings: &'a mut [T], env_ids: &[usize]) -> Result<Vec<&'a mut T>> {
    let mut free: Vec<_> = rings.iter_mut().map(Some).collect();
    let take = |&env: &usize| {
        let ring = free.get_mut(env).and_then(Option::take);
        ring.ok_or_else(|| Error::Invalid(format!("env id {env} is out of range or given twice")))
    };
    env_ids.iter().map(take).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(0),
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_stack_is_the_tail_of_the_padded_episode(
            depth in 1..5usize,
            padding: Option<[u8; 2]>,
            script in prop::collection::vec((0..3usize, 0..3usize, any::<[u8; 2]>()), 0..40),
        ) {
            let fill = padding.map_or(Fill::First, |frame| Fill::Frame(frame.into()));
            let mut stacks = Stacks::new(3, depth, 2, fill).unwrap();
            let mut episodes = vec![vec![[0; 2]; depth]; 3];
            for (env, choice, frame) in script {
                let (step, episode) = ([Move::Keep, Move::Push, Move::Restart][choice], &mut episodes[env]);
                match step {
                    Move::Keep => {}
                    Move::Push => episode.push(frame),
                    Move::Restart => *episode = [vec![padding.unwrap_or(frame); depth], vec![frame]].concat(),
                }
                let mut out = vec![0; 2 * depth];
                stacks.advance(&[env], &[step], &frame, &mut out).unwrap();
                prop_assert_eq!(out, episode[episode.len() - depth..].concat());
            }
        }
    }

    #[test]
    fn bad_ids_and_sizes_are_refused() {
        let mut stacks = Stacks::new(2, 1, 1, Fill::First).unwrap();
        let mut push = |ids: &[usize]| stacks.advance(ids, &[Move::Push; 2], &[1, 2], &mut [0; 2]);
        assert!(push(&[1, 0]).is_ok());
        assert!(push(&[1, 1]).is_err() && push(&[0, 2]).is_err() && push(&[0]).is_err());
    }
}
