//! The console in a snapshot. Only the state of the emulated hardware is stored, never a cache,
//! and every value that could index a table is checked on the way in.

use std::sync::Arc;

use paceline_core::Result;
use paceline_core::snapshot::{Field, Reader, Writer, damaged};

use super::cartridge::{Banking, Cartridge, Rom};
use super::cpu::Cpu;
use super::dpc::Fetcher;
use super::machine::{Inputs, Machine, Pot};
use super::riot::Timer;
use super::tia::draw_state::{PF, WIDTH};
use super::tia::registers::{ENABL, held_bits};
use super::tia::{Format, LINE_CLOCKS, LINE_CYCLES, Starfield, Tia};
use super::{Console, Frame, Source};
use crate::mt19937::Mt19937;

impl Console {
    pub fn save(&self, out: &mut Writer) {
        save_machine(&self.whole_machine(), &self.board.program.rom, out);
        self.generator.save(out);
        self.save_frame(&self.buffers[self.front], out);
        self.save_frame(&self.buffers[1 - self.front], out);
    }

    pub fn restore(&mut self, input: &mut Reader<'_>) -> Result<()> {
        self.board.machine = load_machine(self.format(), &self.board.program.rom, input)?;
        self.generator = Mt19937::load(input)?;
        self.buffers = [self.load_frame(input)?, self.load_frame(input)?];
        (self.front, self.irregular) = (0, 0);
        Ok(())
    }

    pub fn save_frame(&self, frame: &Frame, out: &mut Writer) {
        match &frame.source {
            Source::Cleared => _ = out.put(0u8),
            Source::Replay(machine) => save_machine(machine, &self.board.program.rom, out.put(1u8)),
            Source::Pixels(pixels) => _ = out.put(2u8).raw(pixels),
        }
    }

    pub fn load_frame(&mut self, input: &mut Reader<'_>) -> Result<Frame> {
        let format = self.format();
        let source = match input.within("kind of frame", 0..=2u8)? {
            0 => Source::Cleared,
            1 => match load_machine(format, &self.board.program.rom, input)? {
                Machine { frame_open: true, .. } => return Err(damaged("a frame has no start")),
                machine => Source::Replay(Arc::new(machine)),
            },
            _ => Source::Pixels(Arc::new(input.raw(usize::from(format.height) * WIDTH)?.into())),
        };
        Ok(self.number(source))
    }
}

pub(super) fn save_machine(machine: &Machine, rom: &Rom, out: &mut Writer) {
    let Machine { cpu, timer, inputs, .. } = machine;
    out.put([cpu.a, cpu.x, cpu.y, cpu.s, cpu.status()]).put(cpu.pc).put(cpu.halted);
    out.put(machine.bus).raw(&machine.ram).put(machine.cycle);
    out.put(timer.value).put(timer.shift).put(timer.started).put(timer.noticed).put(machine.swacnt);
    out.put(inputs.swcha).put(inputs.swchb).put(inputs.fire);
    inputs.pots.into_iter().for_each(|pot| pot.write(out));
    out.put(machine.frame_start).put([machine.frame_open, machine.greyed, machine.odd_lines]);
    out.put(machine.vsync_deadline).put(machine.pots_released);
    save_tia(&machine.tia, out);
    save_cartridge(&machine.cartridge, rom.banking, out);
}

pub(super) fn load_machine(format: Format, rom: &Rom, input: &mut Reader<'_>) -> Result<Machine> {
    let [a, x, y, s, status] = input.get()?;
    let mut cpu = Cpu { a, x, y, s, pc: input.get()?, halted: input.get()?, ..Cpu::POWER_ON };
    cpu.set_status(status);
    let (bus, mut ram) = (input.get()?, [0; 128]);
    input.fill(&mut ram)?;
    Ok(Machine {
        cpu,
        bus,
        ram,
        cycle: input.within("the cycle", ..1u64 << 46)?,
        timer: Timer {
            value: input.get()?,
            shift: input.within("the timer's interval", ..=10)?,
            started: input.get()?,
            noticed: input.get()?,
        },
        swacnt: input.get()?,
        inputs: Inputs {
            swcha: input.get()?,
            swchb: input.get()?,
            fire: input.get()?,
            pots: [input.get()?, input.get()?, input.get()?, input.get()?],
        },
        frame_start: input.within("the frame's start", ..LINE_CYCLES as u8)?,
        frame_open: input.get()?,
        greyed: input.get()?,
        odd_lines: input.get()?,
        vsync_deadline: input.get()?,
        pots_released: input.get()?,
        tia: load_tia(format, input)?,
        cartridge: load_cartridge(rom, input)?,
    })
}

impl Field for Pot {
    fn write(self, out: &mut Writer) {
        match self {
            Self::Open => out.put(0u8),
            Self::Shorted => out.put(1u8),
            Self::Charging(cycles) => out.put(2u8).put(cycles),
        };
    }

    fn read(input: &mut Reader<'_>) -> Result<Self> {
        Ok(match input.within("kind of paddle input", 0..=2u8)? {
            0 => Self::Open,
            1 => Self::Shorted,
            _ => Self::Charging(input.get()?),
        })
    }
}

fn save_tia(tia: &Tia, out: &mut Writer) {
    let Starfield { running, phase, altered } = tia.starfield;
    let positions: [u8; PF] = std::array::from_fn(|object| tia.positions[object] as u8);
    out.raw(&tia.registers).put(tia.delayed).put(positions).put(tia.skip_first);
    out.put(tia.state.mirror != 0).put(running).put(phase).put(altered);
    out.put(tia.collisions.latched).put(tia.last_hmove).put(tia.colour_loss != 0);
    out.put(tia.top == 0).put(tia.cursor).put(tia.blank_until);
}

fn load_tia(format: Format, input: &mut Reader<'_>) -> Result<Tia> {
    let mut tia = Tia::new(format);
    input.fill(&mut tia.registers)?;
    tia.delayed = input.get()?;
    // Translated code relies on these holding only the bits that matter.
    tia.delayed[2] &= held_bits(ENABL).unwrap_or(0xff);
    for (register, value) in (0..).zip(&mut tia.registers) {
        *value &= held_bits(register).unwrap_or(0xff);
    }
    for position in &mut tia.positions[..PF] {
        *position = input.within("an object's position", ..WIDTH as u8)?.into();
    }
    tia.skip_first = input.get()?;
    tia.state.mirror = input.get::<bool>()?.into();
    let (running, phase) = (input.get()?, input.within("the starfield's phase", ..4)?);
    tia.starfield = Starfield { running, phase, altered: input.get()? };
    (tia.collisions.latched, tia.last_hmove) = (input.get()?, input.get()?);
    tia.colour_loss = input.get::<bool>()?.into();
    tia.top = if input.get()? { 0 } else { tia.window_start() };
    tia.cursor = input.within("the cursor", tia.top..=tia.window_end)?;
    tia.blank_until = input.within("the blank's end", ..tia.window_end + LINE_CLOCKS)?;
    tia.refresh();
    Ok(tia)
}

fn save_cartridge(cartridge: &Cartridge, banking: Banking, out: &mut Writer) {
    out.put(cartridge.banks());
    if banking.has_ram() {
        out.raw(&cartridge.ram);
    } else if banking == Banking::Dpc {
        let dpc = &cartridge.dpc;
        for Fetcher { top, bottom, counter, flag, music } in dpc.fetchers {
            out.put(top).put(bottom).put(counter).put(flag).put(music);
        }
        out.put(dpc.random).put(dpc.music_cycle).put(dpc.music_fraction);
    }
}

fn load_cartridge(rom: &Rom, input: &mut Reader<'_>) -> Result<Cartridge> {
    let (mut cartridge, banks) = (Cartridge::new(), input.get::<[u8; 4]>()?);
    let divided = rom.banking != Banking::E0 && banks != [banks[0]; 4];
    if divided || banks.iter().any(|&bank| bank >= rom.banks()) {
        return Err(damaged(format!("the cartridge has no banks {banks:?}")));
    }
    cartridge.map(rom.banking, banks);
    if rom.banking.has_ram() {
        input.fill(&mut cartridge.ram)?;
    } else if rom.banking == Banking::Dpc {
        let dpc = &mut cartridge.dpc;
        for fetcher in &mut dpc.fetchers {
            *fetcher = Fetcher {
                top: input.get()?,
                bottom: input.get()?,
                counter: input.within("a fetcher's counter", ..0x800)?,
                flag: input.get()?,
                music: input.get()?,
            };
        }
        (dpc.random, dpc.music_cycle) = (input.get()?, input.get()?);
        dpc.music_fraction = input.within("the music's fraction", -1.0..1.0)?;
    }
    Ok(cartridge)
}
