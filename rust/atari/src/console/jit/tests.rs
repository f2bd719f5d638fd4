//! What can be checked of both targets on any processor. `console/tests.rs` runs the code.

use super::aarch64::Aarch64;
use super::x64::X64;
use super::*;
use crate::console::Banking;
use crate::console::cpu::opcodes::{Mode, decode};
use crate::mt19937::Mt19937;

fn both_targets_translate(file: &[u8], banking: Banking) -> bool {
    let rom = Rom::new(file, banking).unwrap();
    translate::<X64>(&rom).is_some() && translate::<Aarch64>(&rom).is_some()
}

#[test]
fn every_operand_fits_and_every_jump_reaches_in_the_largest_images() {
    let mut random = Mt19937::new(1);
    for (banking, size) in [(Banking::F6Sc, 16384), (Banking::E0, 8192)] {
        let file: Vec<u8> = (0..size).map(|_| random.next() as u8).collect();
        assert!(both_targets_translate(&file, banking), "{banking:?}");
    }
}

#[test]
fn jumps_reach_across_a_bank_of_the_longest_instructions() {
    // These are also their own operands, as pointers in RAM.
    for opcode in (0x80..=0xff).filter(|&opcode| decode(opcode).mode == Mode::Izy) {
        assert!(both_targets_translate(&[opcode; 8192], Banking::Fe), "{opcode:#x}");
    }
}

/// Otherwise the comparisons with the interpreter would compare it with itself.
#[test]
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn this_system_runs_translated_code() {
    assert!(Translation::new(&Rom::new(&[0xea; 4096], Banking::Fixed).unwrap()).is_some());
}
