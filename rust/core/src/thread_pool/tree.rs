//! The threads of a loop are the nodes of a tree, with the caller at the root, as node 0.
//!
//! A thread deals only with its parent and its children. So no memory is written by more than a few
//! threads, and news reaches 256 of them in four hops.

use std::ops::Range;

/// How many threads each one wakes. Waking one is quick, beside the time until it runs. Loom can
/// model only a few threads, and gets a tree of two levels with them.
pub(super) const FAN_OUT: usize = if cfg!(loom) { 2 } else { 4 };

pub(super) fn parent(node: usize) -> Option<usize> {
    Some(node.checked_sub(1)? / FAN_OUT)
}

/// The children of `node` in a tree of `count` nodes.
pub(super) fn children(node: usize, count: usize) -> Range<usize> {
    let first = count.min(node * FAN_OUT + 1);
    first..count.min(first + FAN_OUT)
}
