//! The RIOT's timer. As in ALE, an expired timer keeps its interval instead of counting cycles.

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Timer {
    pub value: u8,
    /// The interval is `1 << shift` cycles.
    pub shift: u8,
    /// The cycle of the write that started it. Times here are 32 bits and wrap.
    pub started: u32,
    /// One more than how late the first INTIM read after the expiry was; 0 until there is one.
    pub noticed: u32,
}

impl Timer {
    pub const SHIFTS: [u8; 4] = [0, 3, 6, 10];

    /// `interval` is the low two bits of the address written.
    pub fn start(value: u8, interval: u16, cycle: u64) -> Self {
        let shift = Self::SHIFTS[usize::from(interval & 3)];
        Self { value, shift, started: cycle as u32, noticed: 0 }
    }

    #[inline]
    pub fn elapsed(&self, cycle: u64) -> u32 {
        (cycle as u32).wrapping_sub(self.started).wrapping_sub(1)
    }

    #[inline]
    pub fn duration(&self) -> u32 {
        u32::from(self.value) << self.shift
    }

    #[inline]
    pub fn read_count(&mut self, cycle: u64) -> u8 {
        let elapsed = self.elapsed(cycle);
        let count = self.value.wrapping_sub((elapsed >> self.shift) as u8);
        if elapsed <= self.duration() {
            return count.wrapping_sub(1);
        }
        if self.noticed == 0 {
            self.noticed = (elapsed - self.duration()).saturating_add(1);
        }
        count.wrapping_sub(self.noticed as u8)
    }

    pub fn read_flag(&self, cycle: u64) -> u8 {
        if self.elapsed(cycle) >= self.duration() && self.noticed == 0 { 0x80 } else { 0 }
    }
}
