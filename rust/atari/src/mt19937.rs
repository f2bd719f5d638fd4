//! The 32-bit Mersenne Twister. Snapshots need its raw state, which the crates for it keep private.

use paceline_core::Result;
use paceline_core::memory::prefetch;
use paceline_core::snapshot::{Field, Reader, Writer, damaged};

const WORDS: usize = 624;

#[derive(Clone, PartialEq)]
pub struct Mt19937 {
    /// They are boxed, so that the fields around a generator share few cache lines.
    words: Box<[u32; WORDS]>,
    next: u32,
}

impl Mt19937 {
    pub fn new(seed: u32) -> Self {
        let mut words = Box::new([seed; WORDS]);
        for i in 1..WORDS {
            let before = words[i - 1] ^ words[i - 1] >> 30;
            words[i] = before.wrapping_mul(1_812_433_253).wrapping_add(i as u32);
        }
        Self { words, next: WORDS as u32 }
    }

    #[inline]
    pub fn next(&mut self) -> u32 {
        if self.next as usize >= WORDS {
            self.twist();
        }
        let mut word = self.words[self.next as usize];
        self.next += 1;
        word ^= word >> 11;
        word ^= word << 7 & 0x9d2c_5680;
        word ^= word << 15 & 0xefc6_0000;
        word ^ word >> 18
    }

    /// Starts to load the next few numbers into the cache.
    #[inline]
    pub fn prefetch(&self) {
        prefetch(self.words.as_ptr().wrapping_add(self.next as usize), 32);
    }

    #[cold]
    fn twist(&mut self) {
        for i in 0..WORDS {
            let joined = self.words[i] & 0x8000_0000 | self.words[(i + 1) % WORDS] & 0x7fff_ffff;
            self.words[i] =
                self.words[(i + 397) % WORDS] ^ joined >> 1 ^ (joined & 1) * 0x9908_b0df;
        }
        self.next = 0;
    }

    /// The text that C++ streams make of a generator: its words, and then its position.
    pub fn to_text(&self) -> String {
        let mut text = String::with_capacity(11 * WORDS);
        for word in *self.words {
            text.push_str(itoa::Buffer::new().format(word));
            text.push(' ');
        }
        text + &self.next.to_string()
    }

    pub fn from_text(text: &str) -> Option<Self> {
        let numbers: Vec<u32> = text.split(' ').map(|n| n.parse().ok()).collect::<Option<_>>()?;
        let (&words, rest) = numbers.split_first_chunk()?;
        Some(Self { words: words.into(), next: rest.first().copied().unwrap_or(WORDS as u32) })
    }

    pub fn save(&self, out: &mut Writer) {
        out.raw(bytemuck::cast_slice(&self.words.map(u32::to_le))).put(self.next);
    }

    pub fn load(input: &mut Reader<'_>) -> Result<Self> {
        let mut words = [0u32; WORDS];
        input.fill(bytemuck::cast_slice_mut(&mut words))?;
        // Such a state gives only zeros, on which a rejection sampler never returns.
        if words[1..].iter().all(|&word| word == 0) {
            return Err(damaged("a generator's state is zero"));
        }
        Ok(Self { words: words.map(u32::from_le).into(), next: Field::read(input)? })
    }
}
