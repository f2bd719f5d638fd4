//! numpy's seeding and default generator, so that a seed gives the episode that gymnasium gives.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::snapshot::{Field, Reader, Writer};
use crate::{Error, Result};

/// A non-negative integer of any size, as 32-bit words with the lowest first.
#[derive(Clone, Debug, PartialEq)]
pub struct Seed(Vec<u32>);

impl From<u32> for Seed {
    fn from(value: u32) -> Self {
        Self(vec![value])
    }
}

impl Seed {
    pub fn from_le_bytes(bytes: &[u8]) -> Self {
        let word = |chunk: &[u8]| chunk.iter().rev().fold(0, |sum, &b| sum << 8 | u32::from(b));
        let mut words: Vec<u32> = bytes.chunks(4).map(word).collect();
        words.resize(words.iter().rposition(|&word| word != 0).map_or(1, |last| last + 1), 0);
        Self(words)
    }

    /// 128 bits from the operating system.
    pub fn from_entropy() -> Result<Self> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes)
            .map_err(|error| Error::Failed(format!("cannot draw a seed: {error}")))?;
        Ok(Self::from_le_bytes(&bytes))
    }

    /// The seed's 32-bit words, the lowest first, with no zeros at the end unless it is 0.
    pub fn words(&self) -> &[u32] {
        &self.0
    }

    /// The seed, if it fits in 32 bits.
    pub fn small(&self) -> Option<u32> {
        if let [word] = self.0[..] { Some(word) } else { None }
    }

    /// numpy's `SeedSequence(seed).generate_state(N)`.
    pub fn expand<const N: usize>(&self) -> [u32; N] {
        fn hasher(mut constant: u32, multiplier: u32) -> impl FnMut(u32) -> u32 {
            move |word| {
                let word = word ^ constant;
                constant = constant.wrapping_mul(multiplier);
                let word = word.wrapping_mul(constant);
                word ^ word >> 16
            }
        }
        fn mix(into: &mut u32, word: u32) {
            let mixed = into.wrapping_mul(0xca01_f9dd).wrapping_sub(word.wrapping_mul(0x4973_f715));
            *into = mixed ^ mixed >> 16;
        }
        let mut hash = hasher(0x43b0_d7e5, 0x931e_8875);
        let mut pool: [u32; 4] = std::array::from_fn(|i| hash(self.0.get(i).copied().unwrap_or(0)));
        for from in 0..4 {
            for to in (0..4).filter(|&to| to != from) {
                let word = hash(pool[from]);
                mix(&mut pool[to], word);
            }
        }
        for &word in self.0.iter().skip(4) {
            pool.iter_mut().for_each(|into| mix(into, hash(word)));
        }
        let mut output = hasher(0x8b51_f9dd, 0x58f3_8ded);
        std::array::from_fn(|i| output(pool[i % 4]))
    }
}

static FUSED_UNIFORM: AtomicBool = AtomicBool::new(false);

/// Makes [`Pcg64::uniform`] round as the installed numpy does. `draws` are the values of its
/// `default_rng(0).uniform(low, high)`. Compilers for ARM fuse the multiply and add in that function.
pub fn follow_uniform(low: f64, high: f64, draws: &[f64]) {
    FUSED_UNIFORM.store(are_fused(low, high, draws), Ordering::Relaxed);
}

fn are_fused(low: f64, high: f64, draws: &[f64]) -> bool {
    let mut generator = Pcg64::new(&0.into());
    draws.iter().all(|&draw| draw == scale(generator.unit(), low, high, true))
}

#[inline]
fn scale(unit: f64, low: f64, high: f64, fused: bool) -> f64 {
    if fused { (high - low).mul_add(unit, low) } else { low + (high - low) * unit }
}

/// `numpy.random.Generator(PCG64)`. Its sampling methods and its half-used word decide the data
/// and belong in snapshots, which is why this is not a general-purpose crate's generator.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pcg64 {
    state: u128,
    increment: u128,
    spare: Option<u32>,
}

impl Pcg64 {
    /// `numpy.random.default_rng(seed)`.
    pub fn new(seed: &Seed) -> Self {
        let words = seed.expand::<8>().map(u128::from);
        let wide = |w: &[u128]| w[1] << 96 | w[0] << 64 | w[3] << 32 | w[2];
        let increment = wide(&words[4..]) << 1 | 1;
        let state = increment.wrapping_add(wide(&words[..4]));
        let mut generator = Self { state, increment, spare: None };
        generator.next_u64();
        generator
    }

    /// A generator that depends on `seed` alone, but is unrelated to `new(seed)`. It draws an
    /// env's start states.
    pub fn beside(seed: &Seed) -> Self {
        Self::new(&Seed(seed.expand::<12>()[8..].to_vec()))
    }

    /// numpy's `state`, `inc`, and `uinteger` if `has_uint32`.
    pub fn parts(self) -> (u128, u128, Option<u32>) {
        (self.state, self.increment, self.spare)
    }

    /// The inverse of [`Self::parts`].
    pub fn from_parts(state: u128, increment: u128, spare: Option<u32>) -> Self {
        // An even increment could give a constant stream, on which `below` never returns.
        Self { state, increment: increment | 1, spare }
    }

    #[inline]
    pub fn next_u64(&mut self) -> u64 {
        const MULTIPLIER: u128 = 0x2360_ed05_1fc6_5da4_4385_df64_9fcc_f645;
        self.state = self.state.wrapping_mul(MULTIPLIER).wrapping_add(self.increment);
        ((self.state >> 64) as u64 ^ self.state as u64).rotate_right((self.state >> 122) as u32)
    }

    fn next_u32(&mut self) -> u32 {
        self.spare.take().unwrap_or_else(|| {
            let word = self.next_u64();
            self.spare = Some((word >> 32) as u32);
            word as u32
        })
    }

    /// `Generator.random()`.
    #[inline]
    fn unit(&mut self) -> f64 {
        (self.next_u64() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// `Generator.uniform(low, high)`.
    #[inline]
    pub fn uniform(&mut self, low: f64, high: f64) -> f64 {
        scale(self.unit(), low, high, FUSED_UNIFORM.load(Ordering::Relaxed))
    }

    /// `Generator.integers(low, high)`. A range of one value draws nothing.
    pub fn integers(&mut self, low: u32, high: u32) -> u32 {
        if high - low == 1 { low } else { low + below(high - low, || self.next_u32()) }
    }
}

/// Lemire's unbiased draw from `0..count`, as numpy and libstdc++ both make it.
pub fn below(count: u32, mut next: impl FnMut() -> u32) -> u32 {
    let threshold = count.wrapping_neg() % count;
    loop {
        let product = u64::from(next()) * u64::from(count);
        if product as u32 >= threshold {
            return (product >> 32) as u32;
        }
    }
}

impl Field for Pcg64 {
    fn write(self, out: &mut Writer) {
        out.put(self.state).put(self.increment);
        out.put(self.spare.is_some()).put(self.spare.unwrap_or(0));
    }

    fn read(input: &mut Reader<'_>) -> Result<Self> {
        let (state, increment) = (input.get()?, input.get()?);
        let (has_spare, spare): (bool, u32) = (input.get()?, input.get()?);
        Ok(Self::from_parts(state, increment, has_spare.then_some(spare)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_numpy_that_fuses_is_told_from_one_that_does_not() {
        let draws = |draw: fn(f64) -> f64| {
            let mut generator = Pcg64::new(&0.into());
            [(); 32].map(|()| draw(generator.unit()))
        };
        assert!(are_fused(-0.1, 0.1, &draws(|unit| unit.mul_add(0.2, -0.1))));
        assert!(!are_fused(-0.1, 0.1, &draws(|unit| unit * 0.2 - 0.1)));
    }
}
