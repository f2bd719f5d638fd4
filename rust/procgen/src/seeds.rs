//! From the seed that a pool gives one env to the seed of that env's choice of levels.

use paceline_core::Seed;

use crate::world::random::Random;

/// Python's `drawn_seeds` writes a pool's seed above these two words, and an env's index below.
const MARK: [u32; 2] = [u32::from_le_bytes(*b"draw"), u32::from_le_bytes(*b" no.")];

/// One env of a pool with this seed. A plain seed stands for a pool of one.
pub struct EnvSeed {
    pool_seed: u32,
    index: u32,
    /// The pool's seed is the first level picker's own, and not the official `rand_seed`.
    is_direct: bool,
}

impl EnvSeed {
    pub fn new(seed: &Seed, is_direct: bool) -> Self {
        let (index, words) = match seed.words() {
            [index, a, b, rest @ ..] if [*a, *b] == MARK => (*index, rest),
            all => (0, all),
        };
        let bytes: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        let seed = Seed::from_le_bytes(&bytes);
        let small = seed.small().filter(|&seed| is_direct || seed < 1 << 31);
        Self { pool_seed: small.unwrap_or_else(|| seed.expand::<1>()[0] >> 1), index, is_direct }
    }

    /// The official package seeds env `i`'s level picker with the `i`-th draw from `rand_seed`.
    pub fn of_level_picker(&self) -> u32 {
        if self.is_direct {
            return self.pool_seed.wrapping_add(self.index);
        }
        let mut random = Random::new(self.pool_seed);
        (0..self.index).for_each(|_| _ = random.raw());
        random.raw()
    }

    /// For an official handle with one game, which cannot be given any draw but the first.
    pub fn rand_seed(&self) -> i32 {
        (if self.index == 0 { self.pool_seed } else { self.of_level_picker() >> 1 }) as i32
    }
}
