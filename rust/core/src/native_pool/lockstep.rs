//! One thread's work on a chunk of envs.

use arrayvec::ArrayVec;

use super::{Actions, Berth, idle};
use crate::output::{Row, Rows};
use crate::slot::{Detail, Slot};
use crate::{Action, Env, Error, MAX_TOGETHER, Result, Transition};

/// Calls `work` on each env, with its index, and then writes its row in the detail returned.
#[inline]
pub(super) fn each<'a, E: Env>(
    slots: &mut [Berth<E>],
    rows: impl Iterator<Item = Row<'a>>,
    mut work: impl FnMut(usize, &mut Slot<E>) -> Result<Detail>,
) -> Result<()> {
    each_with_row(slots, rows, |slot, row| {
        work(row.index(), slot).map(|detail| slot.write_row(row, detail))
    })
}

#[inline]
fn each_with_row<'a, E: Env>(
    slots: &mut [Berth<E>],
    rows: impl Iterator<Item = Row<'a>>,
    mut work: impl FnMut(&mut Slot<E>, Row<'a>) -> Result<()>,
) -> Result<()> {
    let mut env = 0;
    let result = Error::catching(|| {
        for (slot, row) in slots.iter_mut().zip(rows) {
            env = row.index();
            work(idle(slot), row)?;
        }
        Ok(())
    });
    result.map_err(|error| error.in_env(env))
}

pub(super) fn step<E: Env>(
    slots: &mut [Berth<E>],
    rows: Rows<'_>,
    actions: Actions<'_>,
    width: usize,
) -> Result<()> {
    match actions {
        _ if !E::STEPS_TOGETHER => each_with_row(slots, rows, |slot, row| {
            slot.step_into(actions.get(row.index(), width), row)
        }),
        Actions::Discrete(all) => together(slots, rows, |env| Action::Discrete(all[env] as u32)),
        _ => together(slots, rows, |env| actions.get(env, width)),
    }
}

fn together<'a, E: Env>(
    slots: &mut [Berth<E>],
    mut rows: Rows<'_>,
    action: impl Fn(usize) -> Action<'a>,
) -> Result<()> {
    let mut results = [Transition::default(); MAX_TOGETHER];
    for group in slots.chunks_mut(MAX_TOGETHER) {
        let mut running = ArrayVec::<_, MAX_TOGETHER>::new();
        for (env, slot) in (rows.start()..).zip(&mut *group) {
            if let Some(runner) = slot.as_deref_mut().and_then(Slot::running) {
                running.push((runner, action(env)));
            }
        }
        let results = &mut results[..running.len()];
        E::step_together(&mut running, results)?;
        drop(running);
        let mut results = results.iter();
        each(group, &mut rows, |env, slot| {
            match slot.running().and_then(|_| results.next()) {
                Some(&transition) => slot.conclude(transition)?,
                None => slot.step(action(env))?,
            }
            Ok(Detail::Full)
        })?;
    }
    Ok(())
}
