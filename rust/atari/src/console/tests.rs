//! The fast paths against the plain interpreter, on random programs under every banking scheme.

use paceline_core::snapshot::{Reader, Writer};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::cpu::opcodes::{Mode, Op, decode};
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
            // A subroutine in RAM that writes to the TIA.
            16 if below(4) == 0 => {
                for (value, address) in [0x86, 1 + byte % 0x2c, 0x60].into_iter().zip(0xe4..) {
                    code.extend([0xa9, value, 0x85, address]);
                }
                code.extend([0x20, 0xe4, 0x00]);
            }
            // An indexed write, as to either player's register.
            17 => code.extend([0xa2, below(3) as u8, 0x95, 1 + byte % 0x2c]),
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
    let mut machine = console.board.machine;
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
        let mut out = Writer::new("", 0);
        original.save(&mut out);
        copy.restore(&mut Reader::open(&out.finish()).unwrap()).unwrap();
        for step in 0..4 {
            prop_assert_eq!(state(&copy), state(&original));
            prop_assert!(screen(&copy, &mut view(&copy)) == screen(&original, &mut view(&original)));
            original.step(inputs(step));
            copy.step(inputs(step));
        }
    }
}

#[test]
fn a_panic_under_translated_code_unwinds() {
    // Show both players, and then change one of them on every line for ever.
    let mut rom =
        vec![0xa9, 0xff, 0x85, 0x1c, 0x85, 0x1b, 0x85, 0x02, 0x49, 0x01, 0x4c, 0x04, 0xf0];
    rom.resize(4094, 0);
    rom.splice(4092.., [0x00, 0xf0, 0x00, 0xf0]);
    let format = Format { pal: false, ystart: 34, height: 210, hmove_blank: true };
    let program = Program::new(&rom, Banking::Fixed, Emulation::Fast).unwrap();
    let mut console = Console::load(program, format, Inputs::IDLE);
    // No position is this large, so looking for the players' collision fails a bounds check.
    console.board.machine.tia.positions[1] = 1000;
    let step = std::panic::AssertUnwindSafe(|| console.step(Inputs::IDLE));
    let panic = std::panic::catch_unwind(step).unwrap_err();
    assert!(panic.downcast_ref::<String>().unwrap().contains("out of bounds"));
    console.power_reset();
    console.step(Inputs::IDLE);
    assert_eq!(console.board.machine.tia.collisions.latched, 0x8000);
}
