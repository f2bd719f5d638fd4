//! The 32-bit Mersenne Twister, and the kinds of draw that the games make. None corrects its bias.

pub const WORDS: usize = 624;

#[derive(Clone)]
pub struct Random {
    /// The position of the next word to use.
    pub position: usize,
    pub words: [u32; WORDS],
}

impl Random {
    pub fn new(seed: u32) -> Self {
        let mut word = seed;
        let words = std::array::from_fn(|i| {
            let this = word;
            word = (word ^ word >> 30).wrapping_mul(1_812_433_253).wrapping_add(i as u32 + 1);
            this
        });
        Self { position: WORDS, words }
    }

    #[inline]
    pub fn raw(&mut self) -> u32 {
        if self.position >= WORDS {
            self.renew();
        }
        let a = self.words[self.position];
        self.position += 1;
        let b = a ^ a >> 11;
        let c = b ^ b << 7 & 0x9d2c_5680;
        let d = c ^ c << 15 & 0xefc6_0000;
        d ^ d >> 18
    }

    /// The loops are split where an index wraps, so that they can be vectorised.
    #[cold]
    fn renew(&mut self) {
        const FAR: usize = 397;
        let mix = |this: u32, next: u32| {
            (this & 0x8000_0000 | next & 0x7fff_ffff) >> 1 ^ (next & 1).wrapping_neg() & 0x9908_b0df
        };
        let words = &mut self.words;
        for i in 0..WORDS - FAR {
            words[i] = words[i + FAR] ^ mix(words[i], words[i + 1]);
        }
        for i in WORDS - FAR..WORDS - 1 {
            words[i] = words[i + FAR - WORDS] ^ mix(words[i], words[i + 1]);
        }
        words[WORDS - 1] = words[FAR - 1] ^ mix(words[WORDS - 1], words[0]);
        self.position = 0;
    }

    /// One of `0..n`. It uses an output even if `n` is 1.
    #[inline]
    pub fn below(&mut self, n: i32) -> i32 {
        (self.raw() % n as u32) as i32
    }

    pub fn between(&mut self, low: i32, high: i32) -> i32 {
        low + self.below(high - low)
    }

    /// A position in a list.
    pub fn index(&mut self, length: usize) -> usize {
        self.below(length as i32) as usize
    }

    /// From 0 to 1, both included.
    #[inline]
    pub fn unit(&mut self) -> f32 {
        self.raw() as f32 / 4_294_967_296.0
    }

    /// -1 or 1.
    pub fn direction(&mut self) -> i32 {
        2 * self.below(2) - 1
    }

    pub fn uniform(&mut self, low: f32, high: f32) -> f32 {
        self.unit() * (high - low) + low
    }

    /// The centre of something with this radius that lies between `low` and `high`.
    pub fn coordinate(&mut self, radius: f32, low: f32, high: f32) -> f32 {
        if high - low <= 2.0 * radius {
            return (high + low) / 2.0;
        }
        ((high - low) - 2.0 * radius) * self.unit() + radius + low
    }

    pub fn pick<T: Copy>(&mut self, list: &[T]) -> T {
        list[self.index(list.len())]
    }

    /// `count` of the items in random order, or the list as it is if it has fewer.
    pub fn take<T>(&mut self, mut list: Vec<T>, count: usize) -> Vec<T> {
        if count > list.len() {
            return list;
        }
        (0..count).map(|_| list.remove(self.index(list.len()))).collect()
    }

    /// `count` different numbers below `n`.
    pub fn distinct(&mut self, n: usize, count: usize) -> Vec<usize> {
        assert!(count <= n, "a level has fewer places than things to put there");
        let (mut seen, mut numbers) = (vec![false; n], Vec::with_capacity(count));
        while numbers.len() < count {
            let number = self.index(n);
            if !std::mem::replace(&mut seen[number], true) {
                numbers.push(number);
            }
        }
        numbers
    }
}

#[test]
fn the_ten_thousandth_output_is_the_standards() {
    let mut random = Random::new(5489);
    assert_eq!((0..10_000).map(|_| random.raw()).last(), Some(4_123_659_995));
}
