//! Pitfall II's display processor: eight data fetchers, a random register and three music voices.

pub const GRAPHICS_BYTES: usize = 2048;
const FIRST_VOICE: usize = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Fetcher {
    pub top: u8,
    pub bottom: u8,
    /// 11 bits.
    pub counter: u16,
    pub flag: bool,
    pub music: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dpc {
    pub fetchers: [Fetcher; 8],
    pub random: u8,
    /// The cycle at which the music clock last advanced. It wraps.
    pub music_cycle: u32,
    pub music_fraction: f64,
}

impl Default for Dpc {
    fn default() -> Self {
        Self { fetchers: Default::default(), random: 1, music_cycle: 0, music_fraction: 0.0 }
    }
}

impl Fetcher {
    fn set_low(&mut self, low: u8) {
        self.counter = self.counter & 0x700 | u16::from(low);
    }
}

impl Dpc {
    pub fn advance_random(&mut self) {
        let parity = (self.random & 0b1011_1000).count_ones() as u8;
        self.random = self.random << 1 | !parity & 1;
    }

    /// Reads an offset below `$40`.
    pub fn read(&mut self, offset: u16, graphics: &[u8], cycle: u64) -> u8 {
        let index = usize::from(offset & 7);
        let fetcher = &mut self.fetchers[index];
        let low = fetcher.counter as u8;
        fetcher.flag = low == fetcher.top || (fetcher.flag && low != fetcher.bottom);
        let flag = 0xff * u8::from(fetcher.flag);
        let byte = graphics[usize::from(!fetcher.counter) % GRAPHICS_BYTES];
        let value = match offset {
            0x00..=0x03 => self.random,
            0x04..=0x07 => self.music_level(cycle),
            0x08..=0x0f => byte,
            0x10..=0x17 => byte & flag,
            0x38.. => flag,
            _ => 0,
        };
        let fetcher = &mut self.fetchers[index];
        if !fetcher.music {
            fetcher.counter = fetcher.counter.wrapping_sub(1) & 0x7ff;
        }
        value
    }

    pub fn write(&mut self, offset: u16, value: u8) {
        let index = usize::from(offset & 7);
        let fetcher = &mut self.fetchers[index];
        match offset {
            0x40..=0x47 => (fetcher.top, fetcher.flag) = (value, false),
            0x48..=0x4f => fetcher.bottom = value,
            0x50..=0x57 => fetcher.set_low(if fetcher.music { fetcher.top } else { value }),
            0x58..=0x5f => {
                fetcher.counter = u16::from(value & 7) << 8 | fetcher.counter & 0xff;
                fetcher.music = index >= FIRST_VOICE && value & 0x10 != 0;
            }
            0x70..=0x77 => self.random = 1,
            _ => {}
        }
    }

    fn music_level(&mut self, cycle: u64) -> u8 {
        let cycles = (cycle as u32).wrapping_sub(self.music_cycle) as i32;
        let clocks = 15750.0 * f64::from(cycles) / 1_193_191.666_666_67 + self.music_fraction;
        let whole = clocks as i32;
        (self.music_cycle, self.music_fraction) = (cycle as u32, clocks - f64::from(whole));
        let mut level = 0;
        for (voice, volume) in self.fetchers[FIRST_VOICE..].iter_mut().zip(4..) {
            if voice.music && whole > 0 {
                let period = i32::from(voice.top) + 1;
                let low = i32::from(voice.counter as u8) - whole % period;
                let low = if voice.top == 0 { 0 } else { low + period * i32::from(low < 0) } as u8;
                voice.set_low(low);
                voice.flag = low > voice.bottom && (low <= voice.top || voice.flag);
            }
            level += volume * u8::from(voice.music && voice.flag);
        }
        level
    }
}
