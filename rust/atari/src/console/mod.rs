//! The console: power it on, set its inputs, run a step, and ask for a frame.
//!
//! No pixel is made until somebody wants it. A frame that covers the whole window is remembered
//! as the machine that began it, and can be run again for its picture.

mod ale_py_state;
mod ale_state;
mod board;
mod cartridge;
mod cpu;
mod dpc;
mod jit;
mod latches;
mod machine;
mod riot;
mod shortcut;
mod stored;
#[cfg(test)]
mod tests;
mod tia;

use std::cell::Cell;
use std::sync::{Arc, Mutex, Weak};

use board::Board;
pub use cartridge::Banking;
use cartridge::Rom;
pub use cpu::from_bcd;
use latches::LatchHistory;
use machine::Machine;
pub use machine::{Inputs, Pot};
use paceline_core::Result;
use paceline_core::memory::prefetch;
use riot::Timer;
use serde::Deserialize;
pub use shortcut::{Arrival, Departure};
pub use tia::draw_state::{TiaDrawState, WIDTH};
pub use tia::paint::{BLANK_WIDTH, Line, paint};
use tia::{Drawing, SpanBuffer, Tia};
pub use tia::{Format, HBLANK, LINE_CLOCKS, Recording, Rows};

use crate::mt19937::Mt19937;

/// ALE's `system_random_seed`. The user's seed never reaches the machine.
const MACHINE_SEED: u32 = 4_753_849;
const RESET_VECTOR: u16 = 0xfffc;

/// How a ROM is run. All three give the same results.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Emulation {
    /// Translated code where the platform allows it, and otherwise as `Interpreted`.
    Fast,
    Interpreted,
    /// The interpreter, drawing every pixel of every frame.
    Plain,
}

/// A ROM, ready to run. Any number of consoles share one.
pub struct Program {
    rom: Rom,
    /// Each of these spares fetching most instructions over the bus.
    lookahead: Option<cpu::Lookahead>,
    translation: Option<jit::Translation>,
}

impl Program {
    pub fn new(file: &[u8], banking: Banking, emulation: Emulation) -> Result<Self> {
        let rom = Rom::new(file, banking)?;
        let lookahead = (emulation != Emulation::Plain).then(|| cpu::Lookahead::new(&rom));
        let translation = (emulation == Emulation::Fast).then(|| jit::Translation::new(&rom));
        Ok(Self { rom, lookahead, translation: translation.flatten() })
    }

    /// As [`Self::new`], but a ROM is translated only once while any console runs it.
    pub fn shared(file: &[u8], banking: Banking, emulation: Emulation) -> Result<Arc<Self>> {
        type Entry = (Vec<u8>, Emulation, Weak<Program>);
        static IN_USE: Mutex<Vec<Entry>> = Mutex::new(Vec::new());
        // A forked child may have inherited the lock in its held state, so nobody waits for it.
        let Ok(mut in_use) = IN_USE.try_lock() else {
            return Self::new(file, banking, emulation).map(Arc::new);
        };
        in_use.retain(|(.., program)| program.strong_count() > 0);
        let known = in_use.iter().find(|(rom, way, _)| rom == file && *way == emulation);
        if let Some(program) = known.and_then(|(.., program)| program.upgrade()) {
            return Ok(program);
        }
        let program = Arc::new(Self::new(file, banking, emulation)?);
        in_use.push((file.to_vec(), emulation, Arc::downgrade(&program)));
        Ok(program)
    }
}

/// The contents of the screen after some step. Copies are cheap.
#[derive(Clone)]
pub struct Frame {
    /// Frames of one console that have the same serial number are the same picture.
    pub serial: u64,
    source: Source,
}

#[derive(Clone)]
enum Source {
    /// Every pixel is 0.
    Cleared,
    /// Running a step of this machine draws all of it.
    Replay(Arc<Machine>),
    Pixels(Arc<Vec<u8>>),
}

/// A frame's picture.
pub enum Picture<'a> {
    Recorded(Recording<'a>),
    Pixels(&'a Arc<Vec<u8>>),
}

thread_local! {
    /// Recordings are made here, where they stay in the cache, and copied only if they differ.
    static SPANS: Cell<Option<SpanBuffer>> = const { Cell::new(None) };
}

fn take_span_buffer() -> SpanBuffer {
    SPANS.take().unwrap_or_else(bytemuck::zeroed_box)
}

pub struct Console {
    board: Board,
    generator: Mt19937,
    /// ALE's two frame buffers. It swaps them without clearing, so what a frame leaves undrawn
    /// shows the frame two before it.
    buffers: [Frame; 2],
    front: usize,
    /// A bit for each of the last steps, set if it did not draw exactly one whole window.
    irregular: u8,
    latch_history: LatchHistory,
    serials: u64,
}

impl Clone for Console {
    fn clone(&self) -> Self {
        let board = Board::new(self.board.machine, self.board.program.clone());
        Self { board, generator: self.generator.clone(), buffers: self.buffers.clone(), ..*self }
    }
}

impl Console {
    /// A console as ALE's `loadROM` leaves it before the first episode's reset. ALE runs 60 NTSC
    /// steps under `probe` to tell the video format. We know the format, but what those steps
    /// leave in RAM can matter.
    pub fn load(program: impl Into<Arc<Program>>, format: Format, probe: Inputs) -> Self {
        let height = if format.pal { 210 } else { format.height };
        let machine = Machine::new(Tia::new(Format { pal: false, height, ..format }));
        let cleared = Frame { serial: 0, source: Source::Cleared };
        let mut console = Self {
            board: Board::new(machine, program.into()),
            generator: Mt19937::new(MACHINE_SEED),
            buffers: [cleared.clone(), cleared],
            front: 0,
            irregular: 0,
            latch_history: LatchHistory::default(),
            serials: 0,
        };
        console.board.machine.ram.fill_with(|| console.generator.next() as u8);
        console.generator.next();
        console.power_reset();
        (0..60).for_each(|_| console.step(probe));
        console.board.machine.tia.format = format;
        console.power_reset();
        console
    }

    /// Becomes a copy of `other`, without giving any serial number a second meaning.
    pub fn assign(&mut self, other: &Self) {
        let serials = self.serials;
        *self = Self { serials, ..other.clone() };
        self.buffers = self.buffers.clone().map(|frame| self.number(frame.source));
    }

    fn number(&mut self, source: Source) -> Frame {
        self.serials += 1;
        Frame { serial: self.serials, source }
    }

    /// A frame that shows these pixel values, which fill the screen.
    pub fn frame_of(&mut self, pixels: Vec<u8>) -> Frame {
        self.number(Source::Pixels(Arc::new(pixels)))
    }

    /// RAM survives, and so does an open frame, so an episode can depend on the one before.
    pub fn power_reset(&mut self) {
        let Machine { ram, cartridge, frame_open, greyed, tia, .. } = self.board.machine;
        let timer = Timer::start(25 + (self.generator.next() % 75) as u8, 2, 0);
        let fresh = Machine::new(Tia::new(tia.format));
        let (machine, banking) = (&mut self.board.machine, self.board.program.rom.banking);
        *machine = Machine { ram, cartridge, frame_open, greyed, timer, ..fresh };
        machine.cartridge.power_reset(banking);
        if banking.has_ram() {
            machine.cartridge.ram.fill_with(|| self.generator.next() as u8);
        }
        self.board.machine.cpu.pc = self.board.read_word(RESET_VECTOR);
        self.buffers = [Source::Cleared, Source::Cleared].map(|source| self.number(source));
    }

    pub fn format(&self) -> Format {
        self.board.machine.tia.format
    }

    pub fn ram(&self) -> &[u8; 128] {
        &self.board.machine.ram
    }

    pub fn ram_mut(&mut self) -> &mut [u8; 128] {
        &mut self.board.machine.ram
    }

    /// A byte of RAM, or of cartridge RAM at its read address, without touching the bus.
    #[inline]
    pub fn peek(&self, address: u16) -> u8 {
        let Machine { ram, cartridge, .. } = &self.board.machine;
        (if address & cartridge::SELECT == 0 { ram } else { &cartridge.ram })
            [usize::from(address & 0x7f)]
    }

    /// What the next steps bring into the cache as they run.
    pub fn prefetch_while_running(&mut self) -> &mut jit::Prefetch {
        &mut self.board.jit.prefetch
    }

    /// Starts to load the frames that the next steps replace, and whose memory they use again.
    #[inline]
    pub fn prefetch_frames(&self) {
        for frame in &self.buffers {
            if let Source::Replay(machine) = &frame.source {
                // The reference counts lie just before the machine.
                prefetch(Arc::as_ptr(machine).wrapping_byte_sub(16), 16 + size_of::<Machine>());
            }
        }
    }

    /// What the screen shows now.
    pub fn frame(&self) -> &Frame {
        &self.buffers[self.front]
    }

    /// Runs what ALE calls a frame.
    pub fn step(&mut self, inputs: Inputs) {
        self.run(inputs);
    }

    /// As [`Self::step`], and hands over the new frame's picture, which spares running it again.
    pub fn step_seen(&mut self, inputs: Inputs, see: impl FnOnce(&Frame, Picture<'_>)) {
        self.board.canvas.spans = Some(take_span_buffer());
        self.run(inputs);
        match &self.frame().source {
            Source::Pixels(pixels) => see(self.frame(), Picture::Pixels(pixels)),
            _ => see(self.frame(), Picture::Recorded(self.board.recording())),
        }
        SPANS.set(self.board.canvas.spans.take());
    }

    /// Hands over the picture of any frame of this console.
    pub fn develop<T>(&self, frame: &Frame, see: impl FnOnce(Picture<'_>) -> T) -> T {
        let tia = &self.board.machine.tia;
        let black = TiaDrawState::black_until(tia.window_end);
        match &frame.source {
            Source::Pixels(pixels) => see(Picture::Pixels(pixels)),
            Source::Cleared => {
                let (top, blanked) = (tia.window_start(), Rows::default());
                see(Picture::Recorded(Recording { spans: &[black], top, blanked }))
            }
            Source::Replay(machine) => {
                let mut board = Board::new(**machine, self.board.program.clone());
                board.canvas.spans = Some(take_span_buffer());
                board.run_step();
                // Only a frame from a damaged snapshot stops short.
                if board.recording().spans.last().is_none_or(|span| span.end < black.end) {
                    board.canvas.record(&black, black.end);
                }
                let result = see(Picture::Recorded(board.recording()));
                SPANS.set(board.canvas.spans);
                result
            }
        }
    }

    fn run(&mut self, inputs: Inputs) {
        self.board.machine.inputs = inputs;
        let continued = self.board.machine.frame_open;
        // Try the quick way unless recent steps suggest that it would have to be done over.
        let plain = self.board.program.lookahead.is_none();
        if !(continued || self.irregular & 3 != 0 || plain) && self.run_lazily() {
            return;
        }
        self.complete_latches();
        self.front ^= usize::from(!continued);
        self.board.canvas.pixels = self.take_pixels();
        self.board.canvas.drawing = Drawing::Exact;
        let spans = self.board.canvas.spans.take();
        self.board.run_step();
        self.board.canvas.spans = spans;
        let mut pixels = std::mem::take(&mut self.board.canvas.pixels);
        let machine = &mut self.board.machine;
        if machine.frame_open && !std::mem::replace(&mut machine.greyed, true) {
            let row = machine.line().saturating_sub(machine.tia.format.ystart.into());
            let unfinished = pixels.iter_mut().skip((row as usize).saturating_mul(WIDTH));
            unfinished.for_each(|pixel| *pixel = *pixel % 16 / 2);
        }
        self.irregular = self.irregular << 1 | u8::from(continued || !machine.drew_whole_window());
        self.buffers[self.front] = self.number(Source::Pixels(Arc::new(pixels)));
    }

    /// Runs a frame without pixels. If that does not draw one whole window, it is undone, and the
    /// result is false.
    fn run_lazily(&mut self) -> bool {
        self.board.canvas.drawing = Drawing::Lazy;
        loop {
            let ignored = self.latch_history.unneeded();
            if self.board.machine.tia.ignored_latches & !ignored != 0 {
                self.complete_latches();
            }
            let mut start = Arc::new(self.board.machine);
            self.board.machine.tia.ignore_latches(ignored);
            self.board.run_step();
            let used = self.board.canvas.latch_use;
            self.latch_history.add(used);
            let guessed_right = ignored & !self.latch_history.unneeded() == 0;
            if guessed_right && self.board.machine.drew_whole_window() {
                // What it did not read has no effect on the frame, and may not be known.
                Arc::make_mut(&mut start).tia.keep_only_latches(used.read);
                (self.front, self.irregular) = (1 - self.front, self.irregular << 1);
                self.buffers[self.front] = self.number(Source::Replay(start));
                return true;
            }
            self.board.machine = *start;
            if guessed_right {
                return false;
            }
        }
    }

    /// The front buffer as pixels, to be drawn over.
    fn take_pixels(&mut self) -> Vec<u8> {
        let cleared = Frame { serial: 0, source: Source::Cleared };
        let frame = std::mem::replace(&mut self.buffers[self.front], cleared);
        let blank = || vec![0; usize::from(self.format().height) * WIDTH];
        match frame.source {
            Source::Cleared => blank(),
            Source::Pixels(pixels) => Arc::unwrap_or_clone(pixels),
            Source::Replay(machine) => {
                let mut board = Board::new(*machine, self.board.program.clone());
                (board.canvas.drawing, board.canvas.pixels) = (Drawing::Exact, blank());
                board.run_step();
                board.canvas.pixels
            }
        }
    }
}
