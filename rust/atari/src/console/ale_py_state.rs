//! The console in one of ale-py's states. Sound is written as silence, and skipped when read.

use paceline_core::Result;

use super::Console;
use super::cartridge::{BANK, Banking, Cartridge, Rom};
use super::cpu::Cpu;
use super::machine::Machine;
use super::riot::Timer;
use super::tia::draw_state::{BL, M0, M1, P0, P1, PF};
use super::tia::registers::{
    COLUP0, CTRLPF, ENAM0, GRP0, HMP0, NUSIZ0, PF0, REFP0, RESMP0, VBLANK, VDELP0,
};
use super::tia::{BLANK_END, LINE_CLOCKS, Tia};
use crate::ale_py_format::{Transcript, unreadable};

/// Multiplying by this undoes a wrapping multiplication by 3.
const THIRD: u32 = 0xaaaa_aaab;
/// For each of ALE's collision bits, the bit of `Collisions::latched`.
const COLLISION_BITS: [u32; 15] = [1, 0, 3, 2, 5, 4, 7, 6, 9, 8, 11, 10, 13, 15, 14];

/// ALE counts cycles from the start of the frame, and [`Machine`] from the start of that line.
#[derive(Clone, Copy)]
struct FrameStart(u32);

impl FrameStart {
    fn cycle(self, io: &mut Transcript<'_>, cycle: u32) -> Result<u32> {
        Ok(io.word(cycle.wrapping_sub(self.0))?.wrapping_add(self.0))
    }

    fn clock(self, io: &mut Transcript<'_>, clock: u32) -> Result<u32> {
        Self(3 * self.0).cycle(io, clock)
    }
}

impl Console {
    /// A console that has read a state is not yet checked or refreshed, and may only be saved.
    pub fn transcribe(&mut self, io: &mut Transcript<'_>) -> Result<()> {
        self.complete_latches();
        let (machine, rom) = (&mut self.board.machine, &self.board.program.rom);
        let old = FrameStart(machine.frame_start.into());
        io.name("System")?;
        let cycle = old.cycle(io, machine.cycle as u32)?;
        io.generator(&mut self.generator)?;
        transcribe_cpu(&mut machine.cpu, io)?;
        io.name("M6532")?;
        io.bytes(&mut machine.ram)?;
        transcribe_timer(&mut machine.timer, old, io)?;
        io.byte(&mut machine.swacnt)?;
        io.word(0)?;
        io.name("TIA")?;
        // Only here does a state say where its frame began, so earlier times are moved to it.
        machine.frame_start = (io.word((3 * old.0).wrapping_neg())?.wrapping_neg() / 3) as u8;
        let start = FrameStart(machine.frame_start.into());
        let moved = |time: u32| time.wrapping_sub(old.0).wrapping_add(start.0);
        (machine.cycle, machine.timer.started) =
            (moved(cycle).into(), moved(machine.timer.started));
        transcribe_beam(machine, start, io)?;
        transcribe_registers(&mut machine.tia, io)?;
        transcribe_objects(&mut machine.tia, start, io)?;
        io.flag(machine.tia.grounds_pots())?;
        machine.pots_released = start.cycle(io, machine.pots_released)?;
        io.name("TIASound")?;
        (0..7).try_for_each(|_| io.word(0).map(drop))?;
        transcribe_cartridge(&mut machine.cartridge, rom, start, io)
    }
}

fn transcribe_cpu(cpu: &mut Cpu, io: &mut Transcript<'_>) -> Result<()> {
    const ZERO_FLAG: u8 = 2;
    io.name("M6502Low")?;
    // The fifth is the last opcode, which has no effect.
    for register in [&mut cpu.a, &mut cpu.x, &mut cpu.y, &mut cpu.s, &mut 0] {
        io.byte(register)?;
    }
    cpu.pc = io.word(cpu.pc.into())? as u16;
    let (flags, mut status) = (cpu.status() ^ ZERO_FLAG, ZERO_FLAG);
    for bit in [7, 6, 4, 3, 2, 1, 0] {
        status ^= u8::from(io.flag(flags >> bit & 1 != 0)?) << bit;
    }
    cpu.set_status(status);
    cpu.halted = io.word(1 | u32::from(cpu.halted) << 1)? & 2 != 0;
    Ok(())
}

fn transcribe_timer(timer: &mut Timer, start: FrameStart, io: &mut Transcript<'_>) -> Result<()> {
    io.byte(&mut timer.value)?;
    io.byte(&mut timer.shift)?;
    Timer::SHIFTS.contains(&timer.shift).then_some(()).ok_or_else(unreadable)?;
    timer.started = start.cycle(io, timer.started)?;
    let expiry = timer.started.wrapping_add(timer.duration());
    let read_at = start.cycle(io, expiry.wrapping_add(timer.noticed))?;
    timer.noticed = if io.flag(timer.noticed != 0)? { read_at.wrapping_sub(expiry) } else { 0 };
    Ok(())
}

fn transcribe_beam(
    machine: &mut Machine,
    start: FrameStart,
    io: &mut Transcript<'_>,
) -> Result<()> {
    let (line, tia) = (machine.line() as u32, &mut machine.tia);
    tia.top = start.clock(io, tia.top)?;
    start.clock(io, tia.window_end)?;
    tia.cursor = start.clock(io, tia.cursor)?;
    let line_end = tia.cursor.max(tia.top.saturating_add(1)).checked_next_multiple_of(LINE_CLOCKS);
    io.word(line_end.ok_or_else(unreadable)? - tia.cursor)?;
    machine.odd_lines = io.word(line & !1 | u32::from(machine.odd_lines))? & 1 != 0;
    io.word(line)?;
    let deadline = (machine.vsync_deadline - i64::from(start.0)).saturating_mul(3);
    let deadline = io.signed(deadline.clamp(i32::MIN.into(), i32::MAX.into()) as i32)?;
    machine.vsync_deadline = (i64::from(deadline) + 2).div_euclid(3) + i64::from(start.0);
    Ok(())
}

fn transcribe_registers(tia: &mut Tia, io: &mut Transcript<'_>) -> Result<()> {
    let live = u32::from(tia.state.live());
    let enabled = [PF, BL, M1, P1, M0, P0].iter().fold(0, |bits, at| bits << 1 | live >> at & 1);
    let Tia { registers, delayed, colour_loss, .. } = tia;
    let from = |first: u8, count: usize| usize::from(first)..usize::from(first) + count;
    io.word(enabled)?;
    io.word(0)?;
    for (register, bits) in [(VBLANK, 0x82), (NUSIZ0, 0x37), (NUSIZ0 + 1, 0x37)] {
        registers[usize::from(register)] =
            io.word(registers[usize::from(register)].into())? as u8 & bits;
    }
    for colour in &mut registers[from(COLUP0, 4)] {
        let value = io.word(u32::from_le_bytes([*colour | *colour_loss; 4]))? as u8;
        (*colour, *colour_loss) = (value & 0xfe, value & 1);
    }
    let control = io.word(registers[usize::from(CTRLPF)].into())? & 0x37;
    (registers[usize::from(CTRLPF)], tia.state.mirror) = (control as u8, control as u8 & 1);
    io.word((control & 6) << 5)?;
    registers[from(REFP0, 2)].iter_mut().try_for_each(|register| io.bit(register, 8))?;
    let field = &mut registers[from(PF0, 3)];
    let bits = io.word(u32::from_le_bytes([field[0], field[1], field[2], 0]) >> 4)?;
    field.copy_from_slice(&(bits << 4).to_le_bytes()[..3]);
    let (players, ball) = delayed.split_at_mut(2);
    registers[from(GRP0, 2)].iter_mut().chain(players).try_for_each(|byte| io.byte(byte))?;
    registers[from(ENAM0, 3)].iter_mut().chain(ball).try_for_each(|byte| io.bit(byte, 2))?;
    for motion in &mut registers[from(HMP0, 5)] {
        *motion = (io.word(u32::from(*motion >> 4))? << 4) as u8;
    }
    registers[from(VDELP0, 3)].iter_mut().try_for_each(|register| io.bit(register, 1))?;
    registers[from(RESMP0, 2)].iter_mut().try_for_each(|register| io.bit(register, 2))
}

fn transcribe_objects(tia: &mut Tia, start: FrameStart, io: &mut Transcript<'_>) -> Result<()> {
    let latches = COLLISION_BITS.into_iter().zip(0..);
    let latched = u32::from(tia.collisions.latched);
    let bits = io.word(latches.clone().map(|(own, ales)| (latched >> own & 1) << ales).sum())?;
    tia.collisions.latched =
        latches.map(|(own, ales)| (bits >> ales & 1) << own).sum::<u32>() as u16;
    for position in &mut tia.positions[..PF] {
        *position = io.signed((*position).into())? as i16;
    }
    for player in [P0, P1] {
        let graphics = tia.state.graphics[player];
        let reflected = tia.registers[usize::from(REFP0) + player] != 0;
        io.word(if reflected { graphics.reverse_bits() } else { graphics }.into())?;
    }
    tia.last_hmove = start.clock(io, tia.last_hmove.wrapping_mul(3))?.wrapping_mul(THIRD);
    let next_blank_end =
        tia.cursor.saturating_add(LINE_CLOCKS - BLANK_END) / LINE_CLOCKS * LINE_CLOCKS;
    let pending = io.flag(tia.blank_is_pending())?;
    tia.blank_until = if pending { next_blank_end.saturating_add(BLANK_END) } else { 0 };
    tia.starfield.running = io.flag(tia.starfield.running)?;
    io.byte(&mut tia.starfield.phase)?;
    (tia.skip_first, tia.starfield.altered) = ([false; 2], false);
    Ok(())
}

fn transcribe_cartridge(
    cartridge: &mut Cartridge,
    rom: &Rom,
    start: FrameStart,
    io: &mut Transcript<'_>,
) -> Result<()> {
    let name = match rom.banking {
        Banking::Fixed if rom.image[..BANK / 2] == rom.image[BANK / 2..] => "2K".into(),
        Banking::Fixed => "4K".into(),
        banking => format!("{banking:?}").to_uppercase(),
    };
    io.name(&format!("Cartridge{name}"))?;
    let mut banks = cartridge.banks();
    match rom.banking {
        Banking::Fixed | Banking::Fe => return Ok(()),
        Banking::E0 => io.bytes(&mut banks)?,
        _ => banks = [io.word(banks[0].into())? as u8; 4],
    }
    banks.iter().all(|&bank| bank < rom.banks()).then_some(()).ok_or_else(unreadable)?;
    cartridge.map(rom.banking, banks);
    if rom.banking.has_ram() {
        io.bytes(&mut cartridge.ram)?;
    } else if rom.banking == Banking::Dpc {
        let dpc = &mut cartridge.dpc;
        for field in 0..4 {
            io.word(8)?;
            for fetcher in &mut dpc.fetchers {
                match field {
                    0 => io.byte(&mut fetcher.top)?,
                    1 => io.byte(&mut fetcher.bottom)?,
                    2 => fetcher.counter = io.word(fetcher.counter.into())? as u16,
                    _ => fetcher.flag = io.word(0xff * u32::from(fetcher.flag))? != 0,
                }
            }
        }
        io.word(3)?;
        for voice in &mut dpc.fetchers[5..] {
            voice.music = io.flag(voice.music)?;
        }
        io.byte(&mut dpc.random)?;
        dpc.music_cycle = start.cycle(io, dpc.music_cycle)?;
        dpc.music_fraction = f64::from(io.signed((dpc.music_fraction * 1e8) as i32)?) / 1e8;
    }
    Ok(())
}
