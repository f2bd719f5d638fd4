//! The fast paths against the plain interpreter, on random programs under every banking scheme.

use paceline_core::snapshot::{Reader, Writer};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::cpu::opcodes::{Instruction, Mode, Op, decode};
use super::*;
use crate::video::{Colour, View};

const SCHEMES: [(Banking, usize); 8] = [
    (Banking::Fixed, 4096),
    (Banking::F8, 8192),
    (Banking::F6, 16384),
    (Banking::F8Sc, 8192),
    (Banking::F6Sc, 16384),
    (Banking::E0, 8192),
    (Banking::Fe, 8192),
    (Banking::Dpc, 10240),
];

/// A kilobyte that has a loop of random instructions at `$100`, and ends with vectors to it. Most
/// operands name the TIA or RAM, so that the picture and the collisions keep changing.
fn kilobyte(random: &mut Mt19937, wild: u32) -> Vec<u8> {
    let mut below = |count: u32| random.next() % count;
    let mut code: Vec<u8> = (0..0x100).map(|_| below(256) as u8).collect();
    while code.len() < 0x140 + below(0x260) as usize {
        let (byte, timer) = (below(256) as u8, 0x84 + below(2) as u8);
        let [next, next_page] = (0xfc00 + code.len() as u16 + 3).to_le_bytes();
        match below(29) {
            0..8 => code.extend([0x84 + below(3) as u8, 1 + below(0x2c) as u8]),
            8 => code.extend([0x85, 0x02]),
            9 => code.extend([0xa5, below(16) as u8, 0x45, 0x80 | byte, 0x85, 0x80 | byte]),
            10 if below(4) == 0 => {
                code.extend([0xa9, byte % 16, 0x8d, 0x94 + below(3) as u8, 0x02]);
                match below(3) {
                    0 => code.extend([0xad, 0x84, 0x02, 0xc9, byte % 8, 0x10, 0xf9]),
                    1 => code.extend([0x2c, timer, 0x02, 0x10, 0xfb]),
                    _ => code.extend([0xac, 0x84, 0x02, 0x10, 0xfb]),
                }
            }
            11 => code.extend([0x10 | byte & 0xe0, 1, 0xe8]),
            12 if below(4) == 0 => {
                code.extend([0x20, next + 3 * u8::from(next < 250), next_page, 0x18, 0x90, 1, 0x60])
            }
            // An HMOVE at the start of a line.
            13 => code.extend([0x85, 0x02, 0x85, 0x2a]),
            // A push and a pull with the stack on the missiles' and the ball's enable registers.
            14 => {
                code.extend([0xa2, 0x1c + byte % 4, 0x9a, 0x25, 0x80, 0x08, 0x68, 0xa2, 0xff, 0x9a])
            }
            // A read through a pointer to ROM, which may cross a page or reach a hotspot.
            15 => code.extend([0x85, 0xe0, 0xa9, 0xf0 | byte, 0x85, 0xe1, 0xb1, 0xe0]),
            // A subroutine in RAM, which may lie at its very end. It has a random instruction, writes
            // to the TIA, and returns or jumps back.
            16 if below(2) == 0 => {
                let opcode =
                    [below(256) as u8, 0xad, 0x8d, 0xe9][below(8).saturating_sub(4) as usize];
                let Instruction { op, mode, .. } = decode(opcode);
                let page = [0x00, 0x02, 0xfd, 0xff][below(4) as usize];
                let mut routine = vec![opcode, below(256) as u8, page];
                let leaves = op == Op::Jam || (Op::Bra as u8..=Op::Rts as u8).contains(&(op as u8));
                routine.truncate(if leaves { 0 } else { mode.length() });
                routine.extend([0x86, 1 + byte % 0x2c]);
                let (start, returns) =
                    [(0xe4, true), (0xe4, false), (0xf8, false)][below(3) as usize];
                let back = 0xfc00 + code.len() + 4 * (routine.len() + 3) + 3;
                routine.extend([if returns { 0x60 } else { 0x4c }, back as u8, (back >> 8) as u8]);
                for (value, address) in routine.into_iter().zip(start..=0xff) {
                    code.extend([0xa9, value, 0x85, address]);
                }
                code.extend([if returns { 0x20 } else { 0x4c }, start, 0x00]);
            }
            // An indexed write, as to either player's register.
            17 => code.extend([0xa2, below(3) as u8, 0x95, 1 + byte % 0x2c]),
            // A read or a write of a hotspot, and a use of the flags.
            18 if below(4) == 0 => {
                let opcode = [0xad, 0xae, 0x2c, 0xcd, 0x8d][below(5) as usize];
                code.extend([opcode, 0xf6 + byte % 4, 0xff, 0x08, 0x68]);
            }
            _ => {
                let instruction = decode(byte);
                let jumps = [Op::Bra, Op::Brk, Op::Jmp, Op::Jsr, Op::Rti, Op::Rts];
                if instruction.op == Op::Jam
                    || (jumps.contains(&instruction.op) && below(8) >= wild)
                {
                    continue;
                }
                code.push(byte);
                let page = [0x00, 0x00, 0x01, 0x02, 0xf0, 0xff, 0xdf, 0xfd][below(8) as usize];
                match instruction.mode {
                    Mode::Imp => {}
                    Mode::Abs | Mode::Abx | Mode::Aby | Mode::Ind => {
                        code.extend([below(256) as u8, page])
                    }
                    _ => code.push(below(256) as u8),
                }
            }
        }
    }
    code.extend([0x4c, 0x00, 0xf1 + 4 * below(4) as u8]);
    code.resize(0x3fc, 0xea);
    code.extend([0x00, 0xfd, 0x00, 0xf1]);
    code
}

fn console(seed: u32, scheme: usize, wild: u32, emulation: Emulation) -> Console {
    let (banking, size) = SCHEMES[scheme];
    let mut random = Mt19937::new(seed);
    let rom: Vec<u8> = (0..size / 1024).flat_map(|_| kilobyte(&mut random, wild)).collect();
    let format =
        Format { pal: seed & 3 == 0, ystart: 34, height: 210, hmove_blank: seed & 12 != 0 };
    Console::load(Program::new(&rom, banking, emulation).unwrap(), format, Inputs::IDLE)
}

fn inputs(step: u32) -> Inputs {
    let pots = [Pot::Charging(step * 997), Pot::Shorted, Pot::Open, Pot::Charging(50)];
    Inputs { swcha: (step * 37) as u8, swchb: step as u8, fire: [step & 2 == 0, true], pots }
}

fn screen(console: &Console, view: &mut View) -> Vec<u8> {
    view.render(console, [Some(console.frame()), None, None]).to_vec()
}

fn view(console: &Console) -> View {
    View::new(console.format(), Colour::Rgb, None)
}

/// N and Z have more than one lazy form, and only one scheme has a music clock.
fn state(console: &Console) -> Machine {
    let mut machine = console.whole_machine();
    machine.cpu.set_status(machine.cpu.status());
    machine.cartridge.dpc.music_cycle *=
        u32::from(console.board.program.rom.banking == Banking::Dpc);
    machine
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: std::env::var("PROPTEST_CASES").map_or(96, |cases| cases.parse().unwrap()),
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..ProptestConfig::default()
    })]

    #[test]
    fn fast_paths_equal_the_plain_interpreter(seed: u32, scheme in 0..8usize, wild in 0..2u32) {
        let mut plain = console(seed, scheme, wild, Emulation::Plain);
        let mut others = [Emulation::Fast, Emulation::Interpreted].map(|emulation| {
            let console = console(seed, scheme, wild, emulation);
            let view = view(&console);
            (console, view)
        });
        for step in 0..24 {
            plain.step(inputs(step));
            for (other, kept) in &mut others {
                if step % 3 == 0 {
                    other.step_seen(inputs(step), |frame, picture| kept.prepare(0, frame, picture));
                } else {
                    other.step(inputs(step));
                }
                prop_assert_eq!(state(other), state(&plain), "step {}", step);
                if step % 3 != 1 {
                    let same = screen(other, kept) == screen(&plain, &mut view(&plain));
                    prop_assert!(same, "the screens differ at step {}", step);
                }
            }
            if step == 15 {
                plain.power_reset();
                others.iter_mut().for_each(|(other, _)| other.power_reset());
            }
        }
    }

    #[test]
    fn a_restored_console_continues_alike(seed: u32, scheme in 0..8usize, steps in 0..9u32) {
        let mut original = console(seed, scheme, 0, Emulation::Fast);
        let mut copy = original.clone();
        (0..steps).for_each(|step| original.step(inputs(step)));
        copy.restore(&mut Reader::open(&saved(&original)).unwrap()).unwrap();
        for step in 0..4 {
            prop_assert_eq!(state(&copy), state(&original));
            prop_assert!(screen(&copy, &mut view(&copy)) == screen(&original, &mut view(&original)));
            original.step(inputs(step));
            copy.step(inputs(step));
        }
    }
}

/// A console whose ROM starts with `code`.
fn console_running(code: &[u8], emulation: Emulation) -> Console {
    let mut rom = code.to_vec();
    rom.resize(4092, 0);
    rom.extend([0x00, 0xf0, 0x00, 0xf0]);
    let format = Format { pal: false, ystart: 34, height: 210, hmove_blank: true };
    Console::load(Program::new(&rom, Banking::Fixed, emulation).unwrap(), format, Inputs::IDLE)
}

fn saved(console: &Console) -> Vec<u8> {
    let mut out = Writer::new("", 0);
    console.save(&mut out);
    out.finish()
}

#[test]
fn bits_that_no_register_holds_are_dropped_from_a_snapshot() {
    // It only ends lines.
    let code = [0x85, 0x02, 0x4c, 0x00, 0xf0];
    let [mut clean, mut altered] = [(); 2].map(|()| console_running(&code, Emulation::Fast));
    altered.board.machine.tia.registers[usize::from(tia::registers::VDELBL)] |= 2;
    altered.board.machine.tia.delayed[2] |= 1;
    altered.restore(&mut Reader::open(&saved(&altered)).unwrap()).unwrap();
    clean.restore(&mut Reader::open(&saved(&clean)).unwrap()).unwrap();
    assert_eq!(state(&altered), state(&clean));
}

#[test]
fn ignored_latches_are_right_when_a_game_changes_its_ways() {
    const KEEP: u8 = 1;
    const READ: u8 = 2;
    const HIDE: u8 = 4;
    // In each frame, the joystick says whether to read the players' latch, to clear the latches,
    // and to show the second player on top of the first.
    let code = [
        &[0xad, 0x80, 0x02, 0x49, 0xff, 0xa8][..],
        &[0x29, READ, 0xf0, 4, 0xa5, 0x07, 0x85, 0x80],
        &[0x98, 0x29, KEEP, 0xd0, 2, 0x85, 0x2c],
        &[0x98, 0x29, HIDE, 0x49, HIDE, 0x85, 0x1c, 0xa9, 0xff, 0x85, 0x1b],
        &[0xa2, 250, 0x85, 0x02, 0xca, 0xd0, 0xfb],
        &[0xa9, 2, 0x85, 0x00, 0x85, 0x02, 0x85, 0x02, 0x86, 0x00, 0x4c, 0x00, 0xf0],
    ]
    .concat();
    for (usual, surprise) in [(0, KEEP | HIDE), (HIDE, KEEP), (0, READ), (HIDE, READ)] {
        let [mut plain, mut fast, mut forgetful] =
            [Emulation::Plain, Emulation::Fast, Emulation::Fast].map(|e| console_running(&code, e));
        // This one has to learn the game's ways anew.
        forgetful.latch_history = LatchHistory::default();
        for step in 0..8 {
            let swcha = !if step == 5 { surprise } else { usual };
            assert!(step != 5 || fast.board.machine.tia.ignored_latches & 0x8000 != 0);
            for console in [&mut plain, &mut fast, &mut forgetful] {
                console.step(Inputs { swcha, ..Inputs::IDLE });
            }
            assert_eq!(state(&fast), state(&plain), "step {step}");
            assert!(saved(&fast) == saved(&forgetful), "step {step}");
        }
    }
}

#[test]
fn code_that_runs_over_the_last_line_without_a_jump_ends_the_frame_there() {
    // Each write ends a line and changes a colour.
    let code = [[0x85, 0x02, 0xe8, 0x86, 0x09].repeat(700), vec![0x4c, 0x00, 0xf0]].concat();
    let [mut plain, mut fast] =
        [Emulation::Plain, Emulation::Fast].map(|emulation| console_running(&code, emulation));
    for _ in 0..6 {
        plain.step(Inputs::IDLE);
        fast.step(Inputs::IDLE);
        assert_eq!(state(&fast), state(&plain));
        assert!(screen(&fast, &mut view(&fast)) == screen(&plain, &mut view(&plain)));
    }
}

#[test]
fn a_panic_under_translated_code_unwinds() {
    // Show both players, and then change one of them on every line for ever.
    let code = [0xa9, 0xff, 0x85, 0x1c, 0x85, 0x1b, 0x85, 0x02, 0x49, 0x01, 0x4c, 0x04, 0xf0];
    let mut console = console_running(&code, Emulation::Fast);
    // No position is this large, so looking for the players' collision fails a bounds check.
    console.board.machine.tia.positions[1] = 1000;
    let step = std::panic::AssertUnwindSafe(|| console.step(Inputs::IDLE));
    let panic = std::panic::catch_unwind(step).unwrap_err();
    assert!(panic.downcast_ref::<String>().unwrap().contains("out of bounds"));
    console.power_reset();
    console.step(Inputs::IDLE);
    assert_eq!(console.board.machine.tia.collisions.latched, 0x8000);
}
