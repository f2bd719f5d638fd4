//! Frame stacks in few bytes. Both ends keep each env's latest stack, so of one that has moved on
//! by a frame, only the words of the new frame that differ from the frame before have to travel.
//!
//! A packet has a record for each row: its length as a `u64`, then a tag. After [`WHOLE`] comes
//! the stack. After [`SHIFTED`] comes a mask with a bit for each block of the frame, and for each
//! block that changed, a mask with a bit for each of its words, and the words that changed.

use paceline_core::ring::FrameRing;
use paceline_core::{Error, Result};

use crate::split;
use crate::stack::pick;

const WHOLE: u8 = 0;
const SHIFTED: u8 = 1;
const WORD: usize = 8;
const BLOCK: usize = 8 * WORD;

pub struct Wire {
    rings: Vec<FrameRing>,
    depth: usize,
    frame_bytes: usize,
}

impl Wire {
    pub fn new(envs: usize, depth: usize, frame_bytes: usize) -> Result<Self> {
        if depth == 0 || frame_bytes == 0 {
            return Err(Error::Invalid("a stack needs a depth, and frames with bytes".into()));
        }
        Ok(Self { rings: FrameRing::for_envs(envs, depth, frame_bytes)?, depth, frame_bytes })
    }

    /// `known` marks the rows whose previous stack the receiver is sure to have.
    pub fn encode(&mut self, env_ids: &[usize], known: &[bool], stacks: &[u8]) -> Result<Vec<u8>> {
        let (frame_bytes, stack_bytes) = (self.frame_bytes, self.check(env_ids, stacks)?);
        if known.len() != env_ids.len() {
            return Err(Error::Invalid("expected a flag for each stack".into()));
        }
        let mut records = vec![Vec::new(); env_ids.len()];
        let rows = stacks.chunks_exact(stack_bytes).zip(known).zip(&mut records);
        let jobs = pick(&mut self.rings, env_ids)?.into_iter().zip(rows);
        split::for_each(jobs, stacks.len(), |(ring, ((stack, &known), record))| {
            let (older, newest) = stack.split_at(stack_bytes - frame_bytes);
            let mut ages = older.chunks_exact(frame_bytes).rev().enumerate();
            record.reserve(frame_bytes / 8);
            record.extend([0; 8]);
            if known && ages.all(|(age, frame)| frame == ring.frame(age)) {
                record.push(SHIFTED);
                write_changes(ring.frame(0), newest, record);
                ring.push().copy_from_slice(newest);
            } else {
                record.push(WHOLE);
                record.extend_from_slice(stack);
                refill(ring, stack, frame_bytes);
            }
            let length = record.len() as u64 - 8;
            record[..8].copy_from_slice(&length.to_le_bytes());
        });
        Ok(records.concat())
    }

    pub fn decode(&mut self, env_ids: &[usize], mut packet: &[u8]) -> Result<()> {
        let (frame_bytes, stack_bytes) = (self.frame_bytes, self.depth * self.frame_bytes);
        let mut read = |ring: &mut FrameRing| {
            let length = u64::from_le_bytes(packet.split_off(..8)?.try_into().ok()?);
            match packet.split_off(..usize::try_from(length).ok()?)?.split_first()? {
                (&SHIFTED, changes) => apply_changes(changes, ring.repeat()),
                (&WHOLE, stack) if stack.len() == stack_bytes => {
                    refill(ring, stack, frame_bytes);
                    Some(())
                }
                _ => None,
            }
        };
        let complete = pick(&mut self.rings, env_ids)?.into_iter().try_for_each(&mut read);
        let damaged = || Error::Invalid("a packet of observations is damaged".into());
        complete.filter(|()| packet.is_empty()).ok_or_else(damaged)
    }

    /// Writes the latest stacks of some envs.
    pub fn gather(&mut self, env_ids: &[usize], out: &mut [u8]) -> Result<()> {
        let (stack_bytes, bytes) = (self.check(env_ids, out)?, out.len());
        let jobs = pick(&mut self.rings, env_ids)?.into_iter().zip(out.chunks_mut(stack_bytes));
        split::for_each(jobs, bytes, |(ring, stack)| ring.gather(stack));
        Ok(())
    }

    /// The size of a stack, if `stacks` has one for each env.
    fn check(&self, env_ids: &[usize], stacks: &[u8]) -> Result<usize> {
        let (rows, bytes) = (env_ids.len(), self.depth * self.frame_bytes);
        let wrong = || Error::Invalid(format!("expected {rows} stacks of {bytes} bytes"));
        (stacks.len() == rows * bytes).then_some(bytes).ok_or_else(wrong)
    }
}

fn refill(ring: &mut FrameRing, stack: &[u8], frame_bytes: usize) {
    stack.chunks_exact(frame_bytes).for_each(|frame| ring.push().copy_from_slice(frame));
}

/// The last block of a frame, filled up with zeros.
fn padded(rest: &[u8]) -> [u8; BLOCK] {
    std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0))
}

fn write_changes(old: &[u8], new: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + new.len().div_ceil(BLOCK).div_ceil(8), 0);
    let ((old, old_rest), (new, new_rest)) = (old.as_chunks(), new.as_chunks());
    let last = (&padded(old_rest), &padded(new_rest));
    for (block, (old, new)) in old.iter().zip(new).chain([last]).enumerate() {
        let [old, new]: [[u64; 8]; 2] = [bytemuck::cast(*old), bytemuck::cast(*new)];
        if (0..8).fold(0, |any, word| any | old[word] ^ new[word]) == 0 {
            continue;
        }
        out[start + block / 8] |= 1 << block % 8;
        let mask = (0..8).fold(0, |mask, word| mask | u8::from(old[word] != new[word]) << word);
        out.push(mask);
        ones(mask).for_each(|word| out.extend(new[word].to_ne_bytes()));
    }
}

fn apply_changes(mut changes: &[u8], frame: &mut [u8]) -> Option<()> {
    let masks = changes.split_off(..frame.len().div_ceil(BLOCK).div_ceil(8))?;
    let blocks = masks.iter().enumerate().flat_map(|(at, &m)| ones(m).map(move |b| 8 * at + b));
    for block in blocks {
        for word in ones(*changes.split_off_first()?) {
            let new: [u8; WORD] = changes.split_off(..WORD)?.try_into().ok()?;
            let rest = frame.get_mut(block * BLOCK + word * WORD..)?;
            match rest.first_chunk_mut() {
                Some(whole) => *whole = new,
                None => rest.copy_from_slice(&new[..rest.len()]),
            }
        }
    }
    changes.is_empty().then_some(())
}

/// The positions of the bits that are set.
fn ones(mut mask: u8) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let position = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        position
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_changed_byte_costs_one_word_and_a_cut_packet_is_refused() {
        let (mut sender, mut receiver) =
            (Wire::new(1, 2, 70).unwrap(), Wire::new(1, 2, 70).unwrap());
        let mut stack = [7; 140];
        receiver.decode(&[0], &sender.encode(&[0], &[false], &stack).unwrap()).unwrap();
        stack[139] = 9;
        let packet = sender.encode(&[0], &[true], &stack).unwrap();
        assert_eq!(packet.len(), 8 + 1 + 1 + 1 + WORD);
        receiver.decode(&[0], &packet).unwrap();
        let mut out = [0; 140];
        receiver.gather(&[0], &mut out).unwrap();
        assert_eq!(out, stack);
        assert!((0..packet.len()).all(|end| receiver.decode(&[0], &packet[..end]).is_err()));
    }
}
