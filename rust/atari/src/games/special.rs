//! The scoring that does not fit the table. Each rule runs after the table's, and amends the
//! result.

use std::ops::RangeInclusive;

use super::scoring::ScoreState;
use crate::console::{Console, from_bcd};

pub type SpecialRule = fn(&mut RuleContext<'_>);

/// What a rule sees: the score after the table's rules and one frame earlier, and the console.
pub struct RuleContext<'a> {
    pub now: &'a mut ScoreState,
    pub before: ScoreState,
    pub console: &'a Console,
    pub mode: u32,
}

impl RuleContext<'_> {
    fn byte(&self, address: u16) -> i32 {
        self.console.peek(address).into()
    }

    fn signed(&self, address: u16) -> i32 {
        signed(self.byte(address))
    }

    fn bcd(&self, address: u16) -> i32 {
        from_bcd(self.console.peek(address))
    }

    fn bytes(&self, addresses: RangeInclusive<u16>) -> impl Iterator<Item = i32> + Clone {
        addresses.map(|address| self.byte(address))
    }

    fn set_score(&mut self, score: i32) {
        (self.now.score, self.now.reward) = (score, score - self.before.score);
    }

    /// Stores a value, and returns the one of the previous run.
    fn remember(&mut self, variable: usize, value: i32) -> i32 {
        std::mem::replace(&mut self.now.memory[variable], value)
    }

    /// A verdict is a reward that ends the game for good. Without one, the reward is `otherwise`.
    fn set_verdict(&mut self, verdict: Option<i32>, otherwise: i32) {
        self.now.reward = verdict.unwrap_or(otherwise);
        self.now.over = self.before.over || verdict.is_some();
    }

    /// Whether a timer byte has just gone from `$FF` to 0.
    fn timed_out(&mut self, address: u16) -> bool {
        let timer = self.byte(address);
        self.remember(0, timer) == 0xff && timer == 0
    }
}

fn signed(value: i32) -> i32 {
    (value as i8).into()
}

pub fn find(game: &str) -> Option<SpecialRule> {
    Some(match game {
        "adventure" => |r| r.now.reward = if r.byte(0xb9) == 0x12 { 1 } else { r.before.reward },
        "alien" => |r| {
            let digit = |address| if r.byte(address) == 0x80 { 0 } else { r.byte(address) / 8 };
            r.set_score((0x83..=0x8b).step_by(2).fold(0, |sum, at| 10 * (sum + digit(at))));
        },
        "backgammon" => backgammon,
        "beam_rider" => |r| {
            let lives = r.byte(0x85) + 1;
            if lives != r.before.lives - 1 || r.byte(0x8c) == 1 {
                r.now.lives = lives;
            }
        },
        "boxing" => |r| {
            let points = |address| if r.byte(address) == 0xc0 { 100 } else { r.bcd(address) };
            r.set_score(points(0x92) - points(0x93));
        },
        "casino" => casino,
        "darkchambers" => |r| {
            let (level, highest) = (r.byte(0xd5), r.before.memory[0]);
            r.remember(0, level.max(highest));
            r.set_verdict(
                (level < highest || r.now.score < r.before.score).then_some(0),
                r.now.reward,
            );
            r.now.over |= r.byte(0xca) % 32 == 0;
        },
        "enduro" => |r| {
            let (day, cars) = (r.byte(0xad), r.bcd(0xab) + 100 * r.bcd(0xac));
            r.set_score(if day == 0 { 0 } else { 300 * day - 100 - cars });
        },
        "et" => |r| r.now.lives = signed(r.byte(0xe5) + 1),
        "gravitar" => |r| r.now.lives = if r.byte(0x81) == 0 { 6 } else { r.byte(0x84) + 1 },
        "hangman" => |r| r.now.over = r.timed_out(0xf1) || r.now.reward != 0,
        "haunted_house" => |r| {
            let matches = r.bcd(0x82);
            let struck = r.remember(0, matches) != matches;
            r.now.reward = 100 * i32::from(r.byte(0x99) == 0x44) - i32::from(struck);
        },
        "journey_escape" => |r| r.now.reward *= i32::from(r.now.reward != 50_000),
        "klax" => |r| {
            let full = !r.bytes(0xb3..=0xcb).any(|tile| matches!(tile, 0 | 2 | 6 | 10 | 14));
            r.now.over = (r.byte(0x10e9) != 0 && r.byte(0x10e9) == r.byte(0x10ee))
                || r.byte(0x109d) == 0x99
                || (r.byte(0xa8) == 4 && full);
        },
        "miniature_golf" => miniature_golf,
        "othello" => |r| {
            let idle = if r.byte(0xc0) == 0 { (r.before.memory[0] + 1).min(51) } else { 0 };
            (r.now.memory[0], r.now.over) = (idle, idle > 50);
        },
        "pitfall" => |r| {
            r.now.lives = match r.byte(0x80) / 16 {
                10 => 3,
                8 => 2,
                _ => 1,
            };
        },
        "qbert" => |r| {
            // The byte counts down from 2, so it is kept less 2.
            let byte = r.signed(0x88);
            let previous = r.remember(0, byte - 2) + 2;
            r.now.over = byte == -2 || (byte == 2 && previous == -1);
            r.now.lives -= i32::from(byte == previous - 1);
        },
        "riverraid" => riverraid,
        "star_gunner" => |r| {
            r.now.memory[0] |= i32::from(r.byte(0x87) == 5);
            r.now.lives = if r.now.memory[0] == 0 { 5 } else { r.byte(0x87) % 16 };
        },
        "superman" => |r| {
            r.now.reward = i32::from(r.now.over) * (5999 - 60 * r.bcd(0xe3) - r.bcd(0xe2));
        },
        "tennis" => |r| {
            let (own, other, points) = (r.byte(0xc7), r.byte(0xc8), r.byte(0xc5) - r.byte(0xc6));
            let games = own - other - r.remember(0, own - other);
            let points = points - r.remember(1, points);
            r.now.reward = if games != 0 { games } else { points };
            r.now.over =
                own == 7 || other == 7 || (own.max(other) >= 6 && (own - other).abs() >= 2);
        },
        "tic_tac_toe_3d" => |r| {
            let won = r.byte(0xfe) == 0x10 && r.byte(0xff) == 0xf3;
            r.set_verdict(won.then(|| if r.byte(0xe1) == 8 { 1 } else { -1 }), 0);
            let full = r.bytes(0x9a..=0xd9).all(|square| square != 0);
            r.now.over |= full;
        },
        "video_checkers" => video_checkers,
        "video_chess" => |r| {
            let mated = r.byte(0xe1) == 0x82 && r.byte(0xee) <= 1;
            r.set_verdict(mated.then(|| 1 - 2 * r.byte(0xee)), 0);
        },
        "video_cube" => |r| {
            let solved = |&face: &u16| r.bytes(face..=face + 8).all(|tile| tile == r.byte(face));
            r.set_score((0xa0..).step_by(9).take(6).filter(solved).count() as i32);
            r.now.over = r.now.score == 6;
            if r.timed_out(0xdb) {
                (r.now.reward, r.now.over) = (-1, true);
            }
        },
        "wizard_of_wor" => |r| {
            let points = r.bcd(0x86) + 100 * r.bcd(0x88);
            r.set_score(100 * if points >= 8000 { points - 8000 } else { points });
        },
        "word_zapper" => |r| {
            if r.byte(0xcf) == 0 {
                *r.now = r.before;
            } else {
                r.set_score(2 - r.signed(0xdc));
                r.now.over = r.now.score == 3 || r.byte(0xde) == 0;
            }
        },
        _ => return None,
    })
}

fn backgammon(r: &mut RuleContext<'_>) {
    let board = r.bytes(0x81..=0x8d).chain(r.bytes(0x8f..=0x9b)).map(signed);
    let theirs = signed(board.clone().filter(|&count| count > 0).sum());
    let mine = signed(-board.filter(|&count| count < 0).sum::<i32>());
    let (mine_off, theirs_off) = (signed(-r.signed(0x80)), r.signed(0x8e));
    let complete = mine + mine_off == 15 && theirs + theirs_off == 15;
    let verdict = (mine_off == 15).then_some(1).or((theirs_off == 15).then_some(-1));
    r.set_verdict(verdict.filter(|_| complete), r.before.reward);
}

fn casino(r: &mut RuleContext<'_>) {
    const POKER_SOLITAIRE: i32 = 3;
    if r.byte(0xd4) == POKER_SOLITAIRE {
        r.now.over = r.now.score > 0 && r.byte(0x9e) == 0xaa;
        return;
    }
    let locked = r.byte(0xd3) >= 0x80;
    if locked {
        r.now.reward = r.before.reward;
    }
    r.now.over = r.now.score == 0 || (locked && r.byte(0x9e) != 0);
}

fn miniature_golf(r: &mut RuleContext<'_>) {
    let [mut hole, mut par, mut shown, mut carry, mut base] = r.before.memory;
    r.set_verdict(None, 0);
    if r.bcd(0xaf) != hole {
        // The counts are huge after one of ALE's states has been restored.
        let strokes = shown.wrapping_add(carry).wrapping_sub(base);
        r.now.reward = if strokes > 0 { par.wrapping_sub(strokes) } else { 0 };
        (hole, carry, base) = (r.bcd(0xaf), 0, shown);
        r.now.over |= hole == 0;
    }
    if r.byte(0x88) != 0 {
        par = r.bcd(0x88);
    } else {
        carry += if r.bcd(0x87) < shown { shown } else { 0 };
        shown = r.bcd(0x87);
    }
    r.now.memory = [hole, par, shown, carry, base];
}

fn riverraid(r: &mut RuleContext<'_>) {
    let digit = |byte: i32| if byte % 8 == 0 && byte <= 72 { byte / 8 } else { 0 };
    r.set_score((0xcd..=0xd7).step_by(2).fold(0, |sum, at| 10 * sum + digit(r.byte(at))));
    let byte = r.byte(0xc0);
    r.now.over = r.remember(0, byte) == 0x59 && byte == 0x58;
    r.now.lives = match byte {
        0x58 => 4,
        0x59 => 1,
        _ => byte / 8 + 1,
    };
}

fn video_checkers(r: &mut RuleContext<'_>) {
    // Every ninth byte is not a square.
    let squares = (0x80..=0xa2).filter(|at| (at - 0x80) % 9 != 8).map(|at| r.byte(at));
    let lacks = |pieces: [i32; 2]| !squares.clone().any(|square| pieces.contains(&square));
    let verdict = lacks([0x10, 0x20]).then_some(-1).or(lacks([0x90, 0xa0]).then_some(1));
    let sign = if (11..=19).contains(&r.mode) { -1 } else { 1 };
    r.set_verdict(verdict.map(|reward| sign * reward), r.before.reward);
}
