//! Mazes, which four games copy into their grids.

use super::grid::sides;
use super::random::Random;

type Place = (i32, i32);

#[derive(Clone, Copy, PartialEq)]
pub enum Tile {
    Wall,
    Open,
    Start,
    Exit,
    /// A door that has no number yet.
    NewDoor,
    Door(u8),
    Key(u8),
}

pub struct Maze {
    side: i32,
    tiles: Vec<Tile>,
    /// The open places, in the order in which they were opened.
    opened: Vec<Place>,
}

impl Maze {
    /// A maze with one way between any two places, by Kruskal's method. The places whose
    /// coordinates are both even are its rooms.
    pub fn perfect(side: i32, random: &mut Random) -> Self {
        let count = (side * side) as usize;
        let mut maze = Self { side, tiles: vec![Tile::Wall; count], opened: Vec::new() };
        let mut gaps = Vec::with_capacity(count / 2);
        for (di, dj) in [(1, 0), (0, 1)] {
            for i in (di..side - di).step_by(2) {
                gaps.extend((dj..side - dj).step_by(2).map(|j| [i as u8, j as u8]));
            }
        }
        let mut groups: Vec<usize> = (0..count).collect();
        while !gaps.is_empty() {
            let [i, j] = gaps.remove(random.index(gaps.len())).map(i32::from);
            let places = [(i - i % 2, j - j % 2), (i, j), (i + i % 2, j + j % 2)];
            let [lower, upper] = [0, 2].map(|end| root(&mut groups, maze.index(places[end])));
            if lower == upper {
                continue;
            }
            groups[lower] = upper;
            for place in places {
                if maze.get(place) == Tile::Wall {
                    maze.set(place, Tile::Open);
                    maze.opened.push(place);
                }
            }
        }
        maze
    }

    /// A maze whose dead ends have been opened.
    pub fn braided(side: i32, random: &mut Random) -> Self {
        let mut maze = Self::perfect(side, random);
        for place in maze.places() {
            if maze.get(place) == Tile::Open && maze.beside(place, Tile::Open).count() == 1 {
                let walls: Vec<_> = maze.beside(place, Tile::Wall).collect();
                if !walls.is_empty() {
                    maze.set(random.pick(&walls), Tile::Open);
                }
            }
        }
        maze
    }

    /// A maze with a start, an exit, and up to `doors` doors whose keys can be reached in order.
    pub fn locked(side: i32, doors: usize, random: &mut Random) -> Self {
        let mut maze = Self::perfect(side, random);
        let mut forks = maze.open_places();
        forks.retain(|&place| maze.beside(place, Tile::Open).count() >= 3);
        let doors = random.take(forks, doors);
        for &door in &doors {
            maze.set(door, Tile::NewDoor);
        }
        let open = maze.open_places();
        let mut start = random.pick(&open);
        while maze.beside(start, Tile::NewDoor).next().is_some() {
            start = random.pick(&open);
        }
        maze.set(start, Tile::Start);
        let mut known = vec![false; maze.tiles.len()];
        known[maze.index(start)] = true;
        for number in 0..doors.len() as u8 {
            let mut fresh = Vec::new();
            let door = maze.flood(&mut known, &mut fresh, true).expect("every door can be reached");
            maze.set(door, Tile::Door(number));
            maze.flood(&mut known, &mut fresh, false);
            maze.set(random.pick(&fresh), Tile::Key(number));
            known[maze.index(door)] = true;
        }
        let mut fresh = Vec::new();
        maze.flood(&mut known, &mut fresh, false);
        maze.set(random.pick(&fresh), Tile::Exit);
        maze
    }

    /// Puts the exit anywhere but in the first corner.
    pub fn add_exit(&mut self, random: &mut Random) {
        let mut place = (0, 0);
        while place == (0, 0) {
            place = random.pick(&self.opened);
        }
        self.set(place, Tile::Exit);
    }

    /// Beyond the edge there is wall.
    pub fn get(&self, place: Place) -> Tile {
        if self.contains(place) { self.tiles[self.index(place)] } else { Tile::Wall }
    }

    /// Every place, row by row.
    pub fn places(&self) -> impl Iterator<Item = Place> + use<> {
        let side = self.side;
        (0..side).flat_map(move |j| (0..side).map(move |i| (i, j)))
    }

    /// Spreads from the `known` places over open ones in waves, adding them to `known` and to
    /// `fresh`, which is left sorted by rows. With `to_door` it stops beside the first new door.
    fn flood(&self, known: &mut [bool], fresh: &mut Vec<Place>, to_door: bool) -> Option<Place> {
        let mut wave: Vec<_> = self.places().filter(|&place| known[self.index(place)]).collect();
        while !wave.is_empty() {
            let before = fresh.len();
            for &place in &wave {
                for next in self.beside(place, Tile::Open) {
                    if !std::mem::replace(&mut known[self.index(next)], true) {
                        fresh.push(next);
                    }
                }
                if let Some(door) = self.beside(place, Tile::NewDoor).next().filter(|_| to_door) {
                    return Some(door);
                }
            }
            wave = fresh[before..].to_vec();
            wave.sort_by_key(|&place| self.index(place));
        }
        fresh.sort_by_key(|&place| self.index(place));
        None
    }

    fn open_places(&self) -> Vec<Place> {
        self.places().filter(|&place| self.get(place) == Tile::Open).collect()
    }

    fn beside(&self, place: Place, tile: Tile) -> impl Iterator<Item = Place> {
        sides(place).into_iter().filter(move |&next| self.contains(next) && self.get(next) == tile)
    }

    fn contains(&self, (i, j): Place) -> bool {
        (0..self.side).contains(&i) && (0..self.side).contains(&j)
    }

    fn index(&self, (i, j): Place) -> usize {
        (j * self.side + i) as usize
    }

    fn set(&mut self, place: Place, tile: Tile) {
        let index = self.index(place);
        self.tiles[index] = tile;
    }
}

/// The representative of a set in a union-find forest.
fn root(parents: &mut [usize], mut member: usize) -> usize {
    while parents[member] != member {
        parents[member] = parents[parents[member]];
        member = parents[member];
    }
    member
}
