//! A game's saved state. One description of the fields serves to read and to write it, both in
//! the official engine's form and in ours.
//!
//! Every number is four little-endian bytes, and a list or a text follows its length. The official
//! form writes a generator as decimal text. Ours writes its words, gives a cell one byte, and
//! leaves out the fields that only the official drawing code uses.
//!
//! Reading checks every field that could make a rule loop, overflow or index out of range.

use std::fmt::Debug;
use std::ops::RangeInclusive;

use paceline_core::snapshot::damaged;
use paceline_core::{Error, Result};

use crate::game::{Game, camera};
use crate::world::entity::{Entity, Kind, NONE, PELLET, PLAYER, SPACE};
use crate::world::random::{Random, WORDS};
use crate::world::{STAND_STILL, World};

/// Counters and times lie in this range, so that their sums and differences cannot overflow.
const COUNT: RangeInclusive<i32> = -(1 << 29)..=1 << 29;
const ANY: RangeInclusive<i32> = i32::MIN..=i32::MAX;
const REAL: RangeInclusive<f32> = -1e6..=1e6;
const MAX_LIST: usize = 4096;
const END_MARK: i32 = i32::from_le_bytes([0xFE, 0xCA, 0xFE, 0xCA]);

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Official,
    Compact,
}

enum Stream<'a> {
    Read(&'a [u8]),
    Write(&'a mut Vec<u8>),
}

pub struct Codec<'a> {
    stream: Stream<'a>,
    form: Form,
}

/// A value that is stored as four bytes.
pub trait Word: Copy + PartialOrd + Debug {
    fn to_word(self) -> u32;
    fn from_word(word: u32) -> Option<Self>;
}

macro_rules! integer_words {
    ($($integer:ty),*) => {$(
        impl Word for $integer {
            fn to_word(self) -> u32 {
                self as u32
            }

            fn from_word(word: u32) -> Option<Self> {
                (word as i32).try_into().ok()
            }
        }
    )*};
}
integer_words!(i8, u8, i32, usize);

impl Word for bool {
    fn to_word(self) -> u32 {
        self.into()
    }

    fn from_word(word: u32) -> Option<Self> {
        (word < 2).then_some(word == 1)
    }
}

impl Word for f32 {
    fn to_word(self) -> u32 {
        self.to_bits()
    }

    fn from_word(word: u32) -> Option<Self> {
        Some(Self::from_bits(word))
    }
}

impl<'a> Codec<'a> {
    pub fn reader(bytes: &'a [u8], form: Form) -> Self {
        Self { stream: Stream::Read(bytes), form }
    }

    pub fn writer(bytes: &'a mut Vec<u8>, form: Form) -> Self {
        Self { stream: Stream::Write(bytes), form }
    }

    fn is_reading(&self) -> bool {
        matches!(self.stream, Stream::Read(_))
    }

    /// Writes `own`, or reads `length` bytes.
    fn bytes<'b>(&mut self, own: &'b [u8], length: usize) -> Result<&'b [u8]>
    where
        'a: 'b,
    {
        match &mut self.stream {
            Stream::Read(rest) => {
                rest.split_off(..length).ok_or_else(|| damaged("it is cut short"))
            }
            Stream::Write(out) => {
                out.extend_from_slice(own);
                Ok(own)
            }
        }
    }

    /// Writes `own`, or reads a word.
    fn word(&mut self, own: u32) -> Result<u32> {
        let own = own.to_le_bytes();
        Ok(u32::from_le_bytes(self.bytes(&own, 4)?.try_into().expect("four bytes")))
    }

    fn text(&mut self, own: &str) -> Result<String> {
        let length = self.word(own.len() as u32)? as usize;
        Ok(String::from_utf8_lossy(self.bytes(own.as_bytes(), length)?).into_owned())
    }

    pub fn within<T: Word>(
        &mut self,
        name: &str,
        value: &mut T,
        range: RangeInclusive<T>,
    ) -> Result<()> {
        let word = self.word(value.to_word())?;
        match T::from_word(word) {
            _ if !self.is_reading() => {}
            Some(stored) if range.contains(&stored) => *value = stored,
            Some(stored) => return Err(damaged(format!("{name} is {stored:?}, not in {range:?}"))),
            None => return Err(damaged(format!("{name} is {}, not in {range:?}", word as i32))),
        }
        Ok(())
    }

    /// Values that the game and its options decide.
    pub fn fixed<T: Word>(&mut self, name: &str, values: &[T]) -> Result<()> {
        values.iter().try_for_each(|&value| self.within(name, &mut { value }, value..=value))
    }

    /// An option. An official state with another value is sound, but belongs to another env. A
    /// snapshot names its options beforehand, so there another value is damage.
    fn option<T: Word>(&mut self, name: &str, own: T) -> Result<()> {
        if self.form == Form::Compact {
            return self.fixed(name, &[own]);
        }
        match T::from_word(self.word(own.to_word())?) {
            Some(stored) if stored == own => Ok(()),
            Some(stored) => Err(Error::Invalid(format!(
                "the state was saved with {name} {stored:?}, but this env has {own:?}"
            ))),
            None => Err(damaged(format!("{name} is not True or False"))),
        }
    }

    /// Values that are written for the official engine's sake, and that no rule reads.
    fn unread<T: Word>(&mut self, values: &[T]) -> Result<()> {
        values.iter().try_for_each(|value| self.word(value.to_word()).map(drop))
    }

    pub fn flags<const N: usize>(&mut self, values: [&mut bool; N]) -> Result<()> {
        values.into_iter().try_for_each(|value| self.within("a flag", value, false..=true))
    }

    pub fn counts<const N: usize>(&mut self, values: [&mut i32; N]) -> Result<()> {
        values.into_iter().try_for_each(|value| self.within("a counter", value, COUNT))
    }

    pub fn reals<const N: usize>(&mut self, values: [&mut f32; N]) -> Result<()> {
        values.into_iter().try_for_each(|value| self.within("a number", value, REAL))
    }

    pub fn list<T: Word + Default>(
        &mut self,
        name: &str,
        items: &mut Vec<T>,
        lengths: RangeInclusive<usize>,
        range: RangeInclusive<T>,
    ) -> Result<()> {
        let mut length = items.len();
        self.within("the length of a list", &mut length, lengths)?;
        items.resize(length, T::default());
        items.iter_mut().try_for_each(|item| self.within(name, item, range.clone()))
    }

    pub fn entities(&mut self, w: &World, entities: &mut Vec<Entity>) -> Result<()> {
        let mut length = entities.len();
        self.within("the number of entities", &mut length, 0..=MAX_LIST)?;
        entities.resize(length, Entity::default());
        for entity in entities {
            self.entity(entity)?;
            if self.is_reading() {
                check_entity(w, entity)?;
            }
        }
        Ok(())
    }

    fn entity(&mut self, e: &mut Entity) -> Result<()> {
        self.reals([&mut e.x, &mut e.y, &mut e.vx, &mut e.vy, &mut e.rx, &mut e.ry])?;
        self.within("an entity's type", &mut e.kind, 0..=SPACE - 1)?;
        self.within("an entity's image", &mut e.image, 0..=SPACE - 1)?;
        self.within("an entity's theme", &mut e.theme, 0..=u8::MAX)?;
        self.within("an entity's layer", &mut e.layer, -1..=1)?;
        self.flags([&mut e.doomed, &mut e.hits_entities])?;
        self.reals([&mut e.margin, &mut e.rotation, &mut e.spin])?;
        self.flags([&mut e.mirrored])?;
        self.counts([&mut e.fire_time, &mut e.spawn_time, &mut e.age, &mut e.lifespan])?;
        self.flags([&mut e.on_screen])?;
        self.within("an entity's friction", &mut e.friction, 0.0..=1.0)?;
        self.flags([&mut e.solid, &mut e.ghost, &mut e.auto_remove])?;
        self.within("an entity's alpha", &mut e.alpha, 0.0..=1.0)?;
        self.reals([&mut e.health])?;
        self.unread(&[-100f32])?;
        self.within("an entity's growth", &mut e.growth, 0.0..=2.0)?;
        self.within("an entity's fade", &mut e.fade, 0.0..=1.0)?;
        self.reals([&mut e.home_x])
    }

    fn generator(&mut self, random: &mut Random) -> Result<()> {
        if self.form == Form::Compact {
            for word in &mut random.words {
                *word = self.word(*word)?;
            }
            self.within("a generator's position", &mut random.position, 0..=WORDS)?;
        } else {
            self.unread(&[true])?;
            let text = self.text(&if self.is_reading() { String::new() } else { spell(random) })?;
            if self.is_reading() {
                *random = parse(&text).ok_or_else(|| damaged("a generator is not 625 numbers"))?;
            }
        }
        // Such a generator gives only zeros, on which a rule that draws again would never end.
        if random.words[1..].iter().all(|&word| word == 0) {
            return Err(damaged("a generator has only zeros"));
        }
        Ok(())
    }
}

fn spell(random: &Random) -> String {
    let numbers = random.words.into_iter().chain([random.position as u32]);
    numbers.map(|number| number.to_string()).collect::<Vec<_>>().join(" ")
}

fn parse(text: &str) -> Option<Random> {
    let mut words: Vec<u32> =
        text.split(' ').map(|word| word.parse().ok()).collect::<Option<_>>()?;
    let position = words.pop().filter(|&position| position as usize <= WORDS)? as usize;
    Some(Random { position, words: words.try_into().ok()? })
}

fn check_entity(w: &World, entity: &Entity) -> Result<()> {
    let Entity { image, theme, vx, vy, rx, ry, .. } = *entity;
    if w.images.find(image, theme).is_none() {
        return Err(damaged(format!("an entity has image {image} and theme {theme}")));
    }
    // The work of moving a solid entity grows with its speed and its size.
    let is_modest =
        [vx, vy, rx, ry].iter().all(|value| value.abs() <= 64.0) && entity.growth <= 1.0;
    if rx < 0.0 || ry < 0.0 || entity.solid && !is_modest {
        return Err(damaged(format!("an entity has radii {rx}, {ry} and velocity {vx}, {vy}")));
    }
    Ok(())
}

/// The number that the official engine has for a kind of cell.
fn official_number(cell: Kind) -> i32 {
    match cell {
        NONE => -1,
        PELLET => 1002,
        _ => cell.into(),
    }
}

/// Reads or writes a whole state. A world that is read into must be new, and of the same options.
pub fn transfer<G: Game>(game: &mut G, w: &mut World, c: &mut Codec<'_>) -> Result<()> {
    transfer_options(w, c)?;
    transfer_progress(w, c)?;
    let mut entities = std::mem::take(&mut w.entities);
    let result = c.entities(w, &mut entities);
    w.entities = entities;
    result?;
    let kinds = w.entities.iter().map(|entity| &entity.kind).take(1 + G::FIXED.len());
    if !kinds.eq([PLAYER].iter().chain(G::FIXED)) {
        return Err(damaged("it lacks the agent, or another entity that every level has"));
    }
    transfer_controls::<G>(w, c)?;
    transfer_grid(w, G::CELLS, c)?;
    game.transfer(w, c)?;
    c.fixed("the end mark", &[END_MARK])?;
    match c.stream {
        Stream::Read([_, ..]) => Err(damaged("its game has bytes left over")),
        _ => Ok(()),
    }
}

fn transfer_options(w: &World, c: &mut Codec<'_>) -> Result<()> {
    let (options, flags, levels) = (&w.options, w.options.flags, w.options.levels());
    c.fixed("the version", &[0])?;
    let game = c.text(&options.game)?;
    if game != options.game {
        let own = &options.game;
        if c.form == Form::Compact {
            return Err(damaged(format!("it holds no state of {own}")));
        }
        return Err(Error::Invalid(format!(
            "the state is of \"{game:.20}\", but this env is {own}"
        )));
    }
    c.option("paint_vel_info", flags.paint_vel_info)?;
    c.fixed("use_generated_assets", &[false])?;
    c.option("use_monochrome_assets", flags.use_monochrome_assets)?;
    c.option("restrict_themes", flags.restrict_themes)?;
    c.option("use_backgrounds", flags.use_backgrounds)?;
    c.option("center_agent", w.settings.center_agent)?;
    c.option("debug_mode", options.debug_mode)?;
    c.option("distribution_mode", options.mode as i32)?;
    c.option("use_sequential_levels", flags.use_sequential_levels)?;
    c.unread(&[0; 3])?;
    c.fixed("the way of moving", &[w.settings.grid_moves])?;
    c.option("start_level", levels.start)?;
    c.option("start_level + num_levels", levels.end)?;
    c.unread(&[0; 2])
}

fn transfer_progress(w: &mut World, c: &mut Codec<'_>) -> Result<()> {
    c.generator(&mut w.level_picker)?;
    c.generator(&mut w.random)?;
    c.reals([&mut w.outcome.reward])?;
    c.flags([&mut w.outcome.done, &mut w.outcome.complete])?;
    c.counts([&mut w.input.action])?;
    c.within("the time limit", &mut w.settings.time_limit, 1..=i32::MAX)?;
    c.within("the level", &mut w.level_seed, ANY)?;
    c.within("the level before", &mut w.prev_level_seed, ANY)?;
    c.unread(&[0])?;
    let mut stepped_and_done = w.has_stepped && w.outcome.done;
    c.flags([&mut stepped_and_done])?;
    w.has_stepped = stepped_and_done || !w.outcome.done;
    let (mut mark, mut reward) = w.last_reward.map_or((0, -1.0), |reward| (10, reward));
    c.counts([&mut mark])?;
    c.reals([&mut reward])?;
    w.last_reward = (mark != 0).then_some(reward);
    let fnv1a = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(16_777_619);
    c.unread(&[STAND_STILL, w.options.game.bytes().fold(2_166_136_261, fnv1a) as i32])?;
    c.within("the time", &mut w.time, 0..=*COUNT.end())?;
    c.unread(&[0, w.grid.width * w.grid.height])
}

fn transfer_controls<G: Game>(w: &mut World, c: &mut Codec<'_>) -> Result<()> {
    let (settings, camera) = (w.settings, camera::<G>(w));
    c.unread(&[false])?;
    c.within("the background", &mut w.background, 0..=w.images.background_count() as i32 - 1)?;
    c.fixed("the background's tiling", &[settings.background_tiling])?;
    c.within("the background's shift", &mut w.background_shift, 0.0..=1.0)?;
    c.unread(&[5f32])?;
    c.within("the last move", &mut w.input.last_movement, 0..=8)?;
    c.within("the move", &mut w.input.movement, 0..=8)?;
    c.counts([&mut w.input.special])?;
    c.fixed("a constant of steering", &[settings.mix, settings.max_speed, settings.max_jump])?;
    c.reals([&mut w.input.ax, &mut w.input.ay, &mut w.input.turn])?;
    c.unread(&[camera.centre.0, camera.centre.1])?;
    c.unread(&[settings.random_start, settings.shows_velocity])?;
    c.within("the step's noise", &mut w.step_noise, 0..=*COUNT.end())?;
    if c.form == Form::Official {
        c.unread(&[false])?;
        c.text(&if c.is_reading() { String::new() } else { spell(&Random::new(5489)) })?;
    }
    c.fixed("a side of the world", &[settings.width, settings.height])?;
    c.fixed("the cell beyond the grid", &[official_number(settings.outside)])?;
    c.unread(&[camera.unit, camera.span, camera.offset.0, camera.offset.1])?;
    c.unread(&[settings.visibility, 0.0])
}

fn transfer_grid(w: &mut World, kinds: &[Kind], c: &mut Codec<'_>) -> Result<()> {
    let grid = &mut w.grid;
    c.fixed("the grid's size", &[grid.width, grid.height, grid.width * grid.height])?;
    for (i, j) in grid.places() {
        let own = [grid.get(i, j)];
        let number = match c.form {
            Form::Official => c.word(official_number(own[0]) as u32)? as i32,
            Form::Compact => official_number(c.bytes(&own, 1)?[0]),
        };
        if number != official_number(own[0]) {
            let kind = kinds.iter().find(|&&kind| official_number(kind) == number);
            grid.set(i, j, *kind.ok_or_else(|| damaged(format!("a cell has type {number}")))?);
        }
    }
    Ok(())
}
