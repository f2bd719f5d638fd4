//! Which frames of a batch of stacks a device already has.
//!
//! The device keeps a table of frames: `depth` slots for each env, and a last one of zeros. This is
//! the host's copy of that table. It compares bytes, so it is right for any data.

use paceline_core::{Error, Result};

use crate::split;
use crate::stack::pick;

pub struct FrameCache {
    envs: Vec<Slots>,
    depth: usize,
    zeros: Box<[u8]>,
}

#[derive(Clone)]
struct Slots {
    frames: Box<[u8]>,
    /// The slot of each frame of the latest stack that was not all zeros.
    latest: Vec<Option<usize>>,
}

impl FrameCache {
    /// The deepest stack, for which the slots in use fit the bits of a word.
    pub const MAX_DEPTH: usize = 64;

    /// The table begins as zeros.
    pub fn new(envs: usize, depth: usize, frame_bytes: usize) -> Result<Self> {
        if !(1..=Self::MAX_DEPTH).contains(&depth) || frame_bytes == 0 {
            return Err(Error::Invalid(format!("cannot cache {depth} x {frame_bytes} bytes")));
        }
        let slots =
            Slots { frames: vec![0; depth * frame_bytes].into(), latest: vec![None; depth] };
        Ok(Self { envs: vec![slots; envs], depth, zeros: vec![0; frame_bytes].into() })
    }

    /// Gives each frame of `stacks` its place in the table, and marks those that are `new` there.
    pub fn place(
        &mut self,
        env_ids: &[usize],
        stacks: &[u8],
        places: &mut [i64],
        new: &mut [bool],
    ) -> Result<()> {
        let (depth, zeros, frames) = (self.depth, &*self.zeros, env_ids.len() * self.depth);
        if (stacks.len(), places.len(), new.len()) != (frames * zeros.len(), frames, frames) {
            return Err(Error::Invalid(format!("expected {} stacks", env_ids.len())));
        }
        let place_of_zeros = self.envs.len() * depth;
        let inputs = env_ids.iter().zip(stacks.chunks_exact(depth * zeros.len()));
        let outputs = places.chunks_exact_mut(depth).zip(new.chunks_exact_mut(depth));
        let jobs = pick(&mut self.envs, env_ids)?.into_iter().zip(inputs).zip(outputs);
        split::for_each(jobs, 2 * stacks.len(), |((slots, (env, stack)), (places, new))| {
            for (place, slot) in places.iter_mut().zip(slots.hold(stack, zeros, new)) {
                *place = slot.map_or(place_of_zeros, |slot| env * depth + slot) as i64;
            }
        });
        Ok(())
    }
}

impl Slots {
    /// Stores the frames that are missing, and returns each frame's slot, or `None` for zeros.
    fn hold(&mut self, stack: &[u8], zeros: &[u8], new: &mut [bool]) -> Vec<Option<usize>> {
        let (depth, bytes) = (new.len(), zeros.len());
        let frame = |at: usize| &stack[at * bytes..][..bytes];
        let (mut slots, mut in_use) = (vec![None; depth], 0u64);
        for at in 0..depth {
            let blank = frame(at) == zeros;
            // A step moves each frame one place back. An env that was left alone moves none.
            let mut candidates = self.latest[at..depth.min(at + 2)].iter().rev().flatten().copied();
            let holds = |&slot: &usize| &self.frames[slot * bytes..][..bytes] == frame(at);
            slots[at] = if blank { None } else { candidates.find(holds) };
            new[at] = !blank && slots[at].is_none();
            in_use |= slots[at].map_or(0, |slot| 1 << slot);
        }
        let mut stored: Option<usize> = None;
        for at in 0..depth {
            if !new[at] {
                continue;
            }
            // A reset repeats its first frame.
            if let Some(same) = stored.filter(|&earlier| frame(earlier) == frame(at)) {
                (slots[at], new[at]) = (slots[same], false);
                continue;
            }
            let free = in_use.trailing_ones() as usize;
            self.frames[free * bytes..][..bytes].copy_from_slice(frame(at));
            (slots[at], stored, in_use) = (Some(free), Some(at), in_use | 1 << free);
        }
        // A dense batch of final observations has zeros for the envs that go on.
        if in_use != 0 {
            self.latest.clone_from(&slots);
        }
        slots
    }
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
        fn a_table_that_gets_only_the_new_frames_gives_every_stack(
            script in prop::collection::vec((0..2usize, prop::array::uniform3(0..6u8)), 0..40),
        ) {
            let (mut cache, mut table) = (FrameCache::new(2, 3, 1).unwrap(), [0; 7]);
            for (env, stack) in script {
                let (mut places, mut new) = ([0; 3], [false; 3]);
                cache.place(&[env], &stack, &mut places, &mut new).unwrap();
                for at in (0..3).filter(|&at| new[at]) {
                    prop_assert!(stack[at] > 0);
                    table[places[at] as usize] = stack[at];
                }
                prop_assert_eq!(places.map(|place| table[place as usize]), stack);
            }
        }
    }

    #[test]
    fn a_reset_and_a_step_each_send_one_frame() {
        let mut cache = FrameCache::new(1, 3, 1).unwrap();
        for stack in [[1, 1, 1], [1, 1, 2], [1, 2, 3], [2, 3, 4], [0, 0, 5], [0, 5, 6]] {
            let mut new = [false; 3];
            cache.place(&[0], &stack, &mut [0; 3], &mut new).unwrap();
            assert_eq!(new.iter().filter(|&&new| new).count(), 1);
        }
    }
}
