//! Keeps MuJoCo's profiler from reading the clock in a pool's envs.
//!
//! The `mujoco` package installs a clock in the global `mjcb_time`, and a step reads it around
//! every stage. That is a quarter of a small model's time, and only fills `mjData.timer`.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde::Deserialize;

use crate::library::is_calling;

type Clock = unsafe extern "C" fn() -> f64;

/// The clock that was installed before ours.
static REPLACED: AtomicUsize = AtomicUsize::new(0);

/// Stands still during our own calls, and is the replaced clock for all other users of MuJoCo.
unsafe extern "C" fn read() -> f64 {
    if is_calling() {
        return 0.0;
    }
    // SAFETY: this function is installed only after `REPLACED` has been given a clock.
    unsafe { std::mem::transmute::<usize, Clock>(REPLACED.load(Ordering::Acquire))() }
}

/// The address of `mjcb_time`.
#[derive(Deserialize)]
pub struct ClockSlot(usize);

impl ClockSlot {
    pub fn install(&self) {
        // SAFETY: it is an aligned global of a pointer's size, in a library that stays loaded.
        let slot = unsafe { AtomicUsize::from_ptr(self.0 as *mut usize) };
        let (present, ours) = (slot.load(Ordering::Acquire), read as Clock as usize);
        if present != 0 && present != ours {
            REPLACED.store(present, Ordering::Release);
            slot.store(ours, Ordering::Release);
        }
    }
}
