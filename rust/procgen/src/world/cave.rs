//! The caves of caveflyer and jumper, built on sets of open cells with one bit for each.

use super::entity::{Kind, SPACE};
use super::grid::{Grid, bits, sides};

type Place = (i32, i32);

/// A set of cells in a square of fewer than 63 a side. Row `j` is `rows[j + 1]`, so the rows
/// beyond both ends can be read, and are empty.
#[derive(Clone, PartialEq)]
pub struct Cave {
    side: usize,
    rows: [u64; 64],
}

impl Cave {
    /// Asks about each cell, row by row from the bottom.
    pub fn from_fn(side: i32, mut is_open: impl FnMut(i32, i32) -> bool) -> Self {
        let mut cave = Self::of(side as usize, &[]);
        for j in 0..side {
            cave.rows[j as usize + 1] = (0..side).map(|i| u64::from(is_open(i, j)) << i).sum();
        }
        cave
    }

    fn of(side: usize, places: &[Place]) -> Self {
        let mut cave = Self { side, rows: [0; 64] };
        cave.open(places);
        cave
    }

    pub fn open(&mut self, places: &[Place]) {
        places.iter().for_each(|&(i, j)| self.rows[j as usize + 1] |= 1 << i);
    }

    pub fn close(&mut self, places: &[Place]) {
        places.iter().for_each(|&(i, j)| self.rows[j as usize + 1] &= !(1 << i));
    }

    pub fn close_edges(&mut self) {
        let inside = !(1 | 1 << (self.side - 1));
        self.rows = self.rows.map(|row| row & inside);
        (self.rows[1], self.rows[self.side]) = (0, 0);
    }

    pub fn is_open(&self, (i, j): Place) -> bool {
        i >= 0 && self.rows[(j + 1) as usize] >> i & 1 == 1
    }

    /// The open cells, row by row from the bottom.
    pub fn places(&self) -> Vec<Place> {
        let mut places = Vec::with_capacity(self.count() as usize);
        for j in 0..self.side {
            places.extend(bits(self.rows[j + 1]).map(|i| (i as i32, j as i32)));
        }
        places
    }

    fn count(&self) -> u32 {
        self.rows.iter().map(|row| row.count_ones()).sum()
    }

    /// Each row from itself and the two beside it.
    fn map_rows(&self, rule: impl Fn(usize, [u64; 3]) -> u64) -> Self {
        let mut next = Self::of(self.side, &[]);
        for j in 1..=self.side {
            next.rows[j] = rule(j, [self.rows[j - 1], self.rows[j], self.rows[j + 1]]);
        }
        next
    }

    /// Leaves a cell open if at least five of the nine around it are.
    pub fn smooth(&mut self) {
        // Adds three masks bit by bit, and gives the ones and the twos of each sum.
        let add = |[a, b, c]: [u64; 3]| (a ^ b ^ c, a & b | c & (a ^ b));
        let across = |mask: u64| add([mask << 1, mask, mask >> 1]);
        *self = self.map_rows(|_, rows| {
            let (ones, twos) = add(rows);
            let ((one, two), (other_two, four)) = (across(ones), across(twos));
            four & (one | two | other_two) | one & two & other_two
        });
    }

    /// The largest connected part, or of several the one whose first cell comes first.
    pub fn largest_room(&self) -> Self {
        let (mut rest, mut largest) = (self.clone(), Self::of(self.side, &[]));
        while let Some(j) = rest.rows.iter().position(|&row| row != 0) {
            let mut room = Self::of(self.side, &[]);
            room.rows[j] = 1 << rest.rows[j].trailing_zeros();
            let mut grew = true;
            while std::mem::take(&mut grew) {
                for j in (j..=self.side).chain((j..=self.side).rev()) {
                    let row = room.rows[j];
                    let near = room.rows[j - 1] | room.rows[j + 1] | row << 1 | row >> 1;
                    room.rows[j] |= near & rest.rows[j];
                    grew |= room.rows[j] != row;
                }
            }
            rest = rest.map_rows(|j, [_, row, _]| row & !room.rows[j]);
            if room.count() > largest.count() {
                largest = room;
            }
        }
        largest
    }

    /// The way between two connected cells that a breadth-first search finds, with both ends.
    pub fn path(&self, from: Place, to: Place) -> Vec<Place> {
        let mut unseen = self.clone();
        unseen.close(&[from]);
        // Each cell, with the position of the one from which it was reached.
        let mut queue = Vec::with_capacity(self.count() as usize);
        queue.push((from, 0));
        let mut at = 0;
        while queue[at].0 != to {
            for next in sides(queue[at].0) {
                if unseen.is_open(next) {
                    unseen.close(&[next]);
                    queue.push((next, at));
                }
            }
            at += 1;
        }
        let chain = std::iter::successors(Some(at), |&at| (at > 0).then(|| queue[at].1));
        chain.map(|at| queue[at].0).collect()
    }

    /// Closes all that is more than four moves of a chess king from a route.
    pub fn trim_to(&mut self, route: &[Place]) {
        let mut kept = Self::of(self.side, route);
        for _ in 0..4 {
            kept = kept.map_rows(|j, [below, row, above]| {
                let near = below | row | above;
                (near << 1 | near | near >> 1) & self.rows[j]
            });
        }
        *self = kept;
    }

    pub fn copy_to(&self, grid: &mut Grid, rock: Kind) {
        grid.clear(rock);
        self.places().into_iter().for_each(|(i, j)| grid.set(i, j, SPACE));
    }
}

#[cfg(test)]
proptest::proptest! {
    #[test]
    fn smoothing_follows_the_majority(seed: u32, side in 3..61) {
        let mut random = super::random::Random::new(seed);
        let old = Cave::from_fn(side, |_, _| random.unit() < 0.5);
        let mut new = old.clone();
        new.smooth();
        let around = |i, j| (0..9).filter(|k| old.is_open((i + k % 3 - 1, j + k / 3 - 1))).count();
        assert!(new == Cave::from_fn(side, |i, j| around(i, j) >= 5));
    }
}
