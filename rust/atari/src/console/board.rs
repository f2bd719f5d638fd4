//! A machine wired to its ROM and to somewhere to draw: the bus, and the loop that runs a step.

use std::sync::Arc;

use super::Program;
use super::cartridge::SELECT;
use super::machine::Machine;
use super::riot::Timer;
use super::tia::registers::{VBLANK, VSYNC, WSYNC};
use super::tia::{Canvas, Drawing, LINE_CYCLES, Recording};

/// A step ends after this many instructions even if its frame has not.
pub const STEP_INSTRUCTIONS: u32 = 25_000;

const RIOT_SELECT: u16 = 0x80;
const PORTS_SELECT: u16 = 0x200;

/// Each is compiled for its register alone.
static PICTURE_WRITERS: [fn(&mut Board, u8, u32); 64] =
    seq_macro::seq!(N in 0..64 { [#(Board::write_picture::<N>,)*] });

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Device {
    Cartridge,
    Tia,
    Ram,
    Ports,
}

impl Device {
    #[inline(always)]
    pub fn at(address: u16) -> Self {
        if address & SELECT != 0 {
            Self::Cartridge
        } else if address & RIOT_SELECT == 0 {
            Self::Tia
        } else if address & PORTS_SELECT == 0 {
            Self::Ram
        } else {
            Self::Ports
        }
    }
}

/// Where a write stands in its instruction. JSR and BRK make several at the same time.
#[derive(Clone, Copy, PartialEq)]
pub enum Store {
    Only,
    FirstOfSeveral,
    AfterAnother,
}

pub struct Board {
    pub machine: Machine,
    pub canvas: Canvas,
    pub program: Arc<Program>,
    /// The cycle from which TIA writes are not lazy, because they may end the frame or because
    /// drawing is exact.
    pub lazy_until: u64,
    pub jit: super::jit::Context,
}

impl Board {
    pub fn new(machine: Machine, program: Arc<Program>) -> Self {
        Self { machine, canvas: Canvas::new(), program, lazy_until: 0, jit: Default::default() }
    }

    /// What the last step has recorded.
    pub fn recording(&self) -> Recording<'_> {
        self.canvas.recording(self.machine.tia.window_start())
    }

    /// Starts a frame unless one is open, and runs until it ends or the instructions run out.
    pub fn run_step(&mut self) {
        if !self.machine.frame_open {
            self.machine.start_frame();
        }
        let is_lazy = self.canvas.drawing == Drawing::Lazy;
        self.lazy_until = if is_lazy { self.overrun_cycle() } else { 0 };
        if is_lazy && self.canvas.spans.is_none() {
            self.machine.tia.shown_colour_bits = 0;
        }
        if !(is_lazy && self.try_translated()) {
            self.canvas.begin(&self.machine.tia);
            self.run_interpreted(STEP_INSTRUCTIONS);
        }
        self.machine.tia.show_colours();
        if !self.machine.frame_open {
            self.machine.odd_lines = self.machine.line() % 2 == 1;
        }
        // ALE reads all of RAM over the bus between steps.
        self.machine.bus = self.machine.ram[127];
    }

    /// Runs until the frame ends or the `budget` of instructions runs out.
    pub fn run_interpreted(&mut self, mut budget: u32) {
        loop {
            if self.program.lookahead.is_some() {
                budget = self.run_ahead(budget, true);
            }
            if !self.is_running(budget) {
                return;
            }
            self.interpret();
            budget -= 1;
        }
    }

    #[inline(always)]
    pub fn is_running(&self, budget: u32) -> bool {
        budget > 0 && self.machine.frame_open && !self.machine.cpu.halted
    }

    #[inline(always)]
    pub fn read(&mut self, address: u16) -> u8 {
        let machine = &mut self.machine;
        self.machine.bus = match Device::at(address) {
            Device::Cartridge => machine.cartridge.read(&self.program.rom, address, machine.cycle),
            Device::Ram => machine.ram[usize::from(address & 0x7f)],
            Device::Tia => self.read_tia_apart(address),
            Device::Ports => self.read_ports(address),
        };
        self.machine.bus
    }

    #[inline(always)]
    pub fn write(&mut self, address: u16, value: u8, store: Store) {
        let machine = &mut self.machine;
        machine.bus = value;
        match Device::at(address) {
            Device::Ram => machine.ram[usize::from(address & 0x7f)] = value,
            Device::Tia => {
                // Lazy writes rely on the next TIA access coming at least three cycles later, which
                // it may not if the next instruction is fetched from the TIA.
                let fetches_tia =
                    |byte| Device::at(machine.cpu.pc.wrapping_add(byte)) == Device::Tia;
                let lazy = store == Store::Only && !fetches_tia(0) && !fetches_tia(2);
                let (register, cycle) = (address as u8 & 0x3f, machine.cycle);
                if lazy && register > WSYNC && cycle < self.lazy_until {
                    PICTURE_WRITERS[usize::from(register)](self, value, cycle as u32);
                } else {
                    self.write_tia(register, value, store, lazy);
                }
            }
            Device::Cartridge => machine.cartridge.write(self.program.rom.banking, address, value),
            Device::Ports if address & 0x14 == 0x14 => {
                machine.timer = Timer::start(value, address, machine.cycle);
            }
            Device::Ports if address & 7 == 1 => machine.swacnt = value,
            Device::Ports => {}
        }
    }

    #[inline(never)]
    pub fn read_ports(&mut self, address: u16) -> u8 {
        let machine = &mut self.machine;
        match address & 7 {
            0 => machine.inputs.swcha,
            1 => machine.swacnt,
            2 => machine.inputs.swchb,
            3 => 0,
            4 | 6 => machine.timer.read_count(machine.cycle),
            _ => machine.timer.read_flag(machine.cycle),
        }
    }

    /// Keeps a copy of `read_tia` out of each of the interpreter's instructions.
    #[inline(never)]
    fn read_tia_apart(&mut self, address: u16) -> u8 {
        self.read_tia(address)
    }

    #[inline(always)]
    pub fn read_tia(&mut self, address: u16) -> u8 {
        let (machine, register) = (&mut self.machine, usize::from(address & 15));
        let clock = Self::clock(machine.cycle);
        if register >= 8 && self.canvas.drawing == Drawing::Exact {
            machine.tia.draw_to(clock, &mut self.canvas);
        }
        let driven = match register {
            0..8 => machine.tia.read_collisions(register, clock, &mut self.canvas),
            8..12 => u8::from(machine.pot_is_high(register - 8)) << 7,
            12 | 13 => u8::from(!machine.inputs.fire[register - 12]) << 7,
            _ => 0,
        };
        driven | machine.bus & 0x3f
    }

    /// The colour clock of a cycle. Far below the window, only its place in the line is kept.
    #[inline]
    fn clock(cycle: u64) -> u32 {
        const FAR: u64 = 1024 * LINE_CYCLES as u64;
        3 * if cycle < FAR { cycle } else { FAR + cycle % u64::from(LINE_CYCLES) } as u32
    }

    /// Any TIA write from this cycle on ends the frame.
    #[inline]
    pub fn overrun_cycle(&self) -> u64 {
        u64::from(LINE_CYCLES) * if self.machine.tia.format.pal { 343 } else { 291 }
    }

    /// A write that concerns the picture alone, before [`Self::lazy_until`].
    #[inline(always)]
    pub fn write_picture<const REGISTER: u8>(&mut self, value: u8, cycle: u32) {
        // After this check, the compiler drops all other tests of `drawing`.
        assert!(self.canvas.drawing == Drawing::Lazy);
        self.machine.tia.write(REGISTER, value, cycle, 3 * cycle, true, &mut self.canvas);
    }

    #[inline(never)]
    pub fn write_tia(&mut self, register: u8, value: u8, store: Store, lazy: bool) {
        let overrun = self.machine.cycle >= self.overrun_cycle();
        let lazy = lazy && !overrun && self.canvas.drawing != Drawing::Exact;
        let (cycle, machine) = (self.machine.cycle, &mut self.machine);
        let was_grounding = machine.tia.grounds_pots();
        machine.tia.write(
            register,
            value,
            cycle as u32,
            Self::clock(cycle),
            lazy,
            &mut self.canvas,
        );
        match register {
            VSYNC if value & 2 != 0 => {
                machine.vsync_deadline = cycle as i64 + i64::from(LINE_CYCLES)
            }
            VSYNC if cycle as i64 >= machine.vsync_deadline => {
                machine.clear_vsync_deadline();
                machine.frame_open = false;
            }
            VBLANK if was_grounding && !machine.tia.grounds_pots() => {
                machine.pots_released = cycle as u32;
            }
            // The CPU halts only on a read cycle.
            WSYNC if store != Store::AfterAnother => {
                machine.cycle = cycle.next_multiple_of(LINE_CYCLES.into());
            }
            _ => {}
        }
        machine.frame_open &= !overrun;
    }
}
