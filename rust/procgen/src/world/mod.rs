//! What all 16 games share: entities on a grid, random draws, and the choice of levels.

pub mod cave;
pub mod entity;
pub mod grid;
pub mod math;
pub mod maze;
pub mod movement;
pub mod random;

use std::sync::Arc;

use entity::{Entity, Kind, NONE, PLAYER, SPACE};
use grid::Grid;
use math::wide;
use random::Random;

use crate::config::{Mode, Options};
use crate::images::Images;

/// The `movement` of an action that presses no direction.
pub const STAND_STILL: i32 = 4;

/// What a game and its mode fix for the life of an env.
#[derive(Clone, Copy)]
pub struct Settings {
    pub width: i32,
    pub height: i32,
    pub time_limit: i32,
    /// What cells beyond the grid read as.
    pub outside: Kind,
    /// The agent moves by whole cells.
    pub grid_moves: bool,
    /// A reset draws a position for the agent, even if the game then puts it elsewhere.
    pub random_start: bool,
    /// How far steering moves the velocity towards its target.
    pub mix: f32,
    pub max_speed: f32,
    pub max_jump: f32,
    /// The camera follows the agent. Many games overrule the `center_agent` option.
    pub center_agent: bool,
    /// The cells across the frame.
    pub visibility: f32,
    /// Whether `paint_vel_info` applies.
    pub shows_velocity: bool,
    /// If negative, the background is repeated down the world.
    pub background_tiling: f32,
    /// The kinds that `restrict_themes` spares.
    pub keeps_themes: &'static [Kind],
}

impl Settings {
    /// The defaults, for a square world that is shown whole.
    pub fn square(side: i32) -> Self {
        Self {
            width: side,
            height: side,
            time_limit: 1000,
            outside: NONE,
            grid_moves: false,
            random_start: true,
            mix: 0.5,
            max_speed: 0.5,
            max_jump: 0.5,
            center_agent: false,
            visibility: 16.0,
            shows_velocity: true,
            background_tiling: 0.0,
            keeps_themes: &[],
        }
    }
}

/// The latest action, decoded. A reset leaves it as it is.
#[derive(Clone, Copy, Default)]
pub struct Input {
    pub action: i32,
    /// One of nine directions: three times the column, plus the row.
    pub movement: i32,
    /// The latest `movement` other than standing still.
    pub last_movement: i32,
    /// 0, or one of six buttons.
    pub special: i32,
    /// Rightwards, upwards and clockwise.
    pub ax: f32,
    pub ay: f32,
    pub turn: f32,
}

impl Input {
    pub fn presses_up(&self) -> bool {
        self.movement % 3 == 2
    }
}

/// What the latest step reported.
#[derive(Clone, Copy, Default)]
pub struct Outcome {
    pub reward: f32,
    pub done: bool,
    pub complete: bool,
}

pub struct World {
    /// The agent comes first, and is never removed.
    pub entities: Vec<Entity>,
    pub grid: Grid,
    pub settings: Settings,
    pub options: Options,
    pub input: Input,
    pub outcome: Outcome,
    /// The steps taken in this level.
    pub time: i32,
    /// A number drawn at each step.
    pub step_noise: i32,
    pub level_seed: i32,
    pub prev_level_seed: i32,
    pub background: i32,
    pub background_shift: f32,
    /// No rule reads these two, but the official state holds them.
    pub has_stepped: bool,
    pub last_reward: Option<f32>,
    pub images: Arc<Images>,
    /// Seeded by the level's number. It serves both the building of the level and play.
    pub random: Random,
    /// Chooses the levels.
    pub level_picker: Random,
}

impl World {
    /// A world that still needs its first level.
    pub fn new(
        options: Options,
        mut settings: Settings,
        cells: &[Kind],
        images: Arc<Images>,
        level_picker: Random,
    ) -> Self {
        if !settings.center_agent {
            settings.visibility = settings.width.max(settings.height) as f32;
        }
        Self {
            entities: Vec::new(),
            grid: Grid::new(settings.width, settings.height, settings.outside, cells),
            settings,
            options,
            input: Input { last_movement: 7, ..Input::default() },
            outcome: Outcome { done: true, ..Outcome::default() },
            time: 0,
            step_noise: 0,
            level_seed: 0,
            prev_level_seed: 0,
            background: 0,
            background_shift: 0.0,
            has_stepped: false,
            last_reward: None,
            images,
            random: level_picker.clone(),
            level_picker,
        }
    }

    pub fn choose_level(&mut self) -> i32 {
        if self.options.flags.use_sequential_levels && self.outcome.complete {
            return self.level_seed.wrapping_add(997);
        }
        let levels = self.options.levels();
        self.level_picker.between(levels.start, levels.end)
    }

    /// Chooses a level's background, and leaves an empty grid with the agent in it.
    pub fn begin_level(&mut self, level: i32) {
        self.level_seed = level;
        self.random = Random::new(self.level_seed as u32);
        self.background_shift = self.random.unit();
        self.background = self.random.index(self.images.background_count()) as i32;
        self.entities.clear();
        let agent = Entity { solid: true, layer: 1, ..Entity::new(PLAYER, 0.4, 0.4, 0.4) };
        self.entities.push(agent);
        if self.settings.random_start {
            self.move_agent_at_random();
        }
        self.grid.clear(SPACE);
        (self.time, self.input.action) = (0, STAND_STILL);
    }

    pub fn mode(&self) -> Mode {
        self.options.mode
    }

    pub fn size(&self) -> (f32, f32) {
        (self.settings.width as f32, self.settings.height as f32)
    }

    #[inline(always)]
    pub fn agent(&self) -> &Entity {
        &self.entities[0]
    }

    #[inline(always)]
    pub fn agent_mut(&mut self) -> &mut Entity {
        &mut self.entities[0]
    }

    /// Appends an entity, and returns its position in the list.
    pub fn add(&mut self, entity: Entity) -> usize {
        self.entities.push(entity);
        self.entities.len() - 1
    }

    pub fn add_unless_crowded(&mut self, entity: Entity) {
        if !self.is_crowded(&entity) {
            self.add(entity);
        }
    }

    fn is_crowded(&self, entity: &Entity) -> bool {
        self.entities.iter().any(|other| entity.overlaps(other, 0.0) & !other.ghost)
    }

    /// Adds an entity at a random free place in an area: left, bottom, width and height.
    pub fn spawn(&mut self, kind: Kind, (rx, ry): (f32, f32), [x, y, w, h]: [f32; 4]) -> usize {
        let mut entity = Entity { ry, ..Entity::new(kind, 0.0, 0.0, rx) };
        for _ in 0..101 {
            entity.x = self.random.coordinate(rx, x, x + w);
            entity.y = self.random.coordinate(ry, y, y + h);
            if !entity.touches(self.agent()) && !self.is_crowded(&entity) {
                break;
            }
        }
        self.add(entity)
    }

    fn move_agent_at_random(&mut self) {
        let ((width, height), agent) = (self.size(), &mut self.entities[0]);
        agent.x = self.random.unit() * (width - 2.0 * agent.rx) + agent.rx;
        agent.y = self.random.unit() * (height - 2.0 * agent.ry) + agent.ry;
    }

    /// Moves the agent to a random place where nothing touches it.
    pub fn place_agent(&mut self) {
        for _ in 0..100 {
            self.move_agent_at_random();
            if !self.entities.iter().any(|entity| entity.touches(self.agent())) {
                break;
            }
        }
    }

    /// It uses a draw even if there is one theme.
    pub fn random_theme(&mut self, image: Kind) -> u8 {
        self.random.index(self.images.theme_count(image)) as u8
    }

    /// The theme that is drawn, and whose proportions count.
    #[inline]
    pub fn shown_theme(&self, image: Kind, theme: u8) -> u8 {
        let restricted = self.options.flags.restrict_themes;
        if restricted && !self.settings.keeps_themes.contains(&image) { 0 } else { theme }
    }

    /// The width of an entity's sprite over its height.
    pub fn aspect(&self, entity: &Entity) -> f32 {
        let theme = self.shown_theme(entity.image, entity.theme);
        self.images.find(entity.image, theme).map_or(1.0, |id| {
            let sprite = self.images.sprite(id);
            sprite.width as f32 / sprite.height as f32
        })
    }

    /// The entity with the height that its sprite's proportions give its width.
    pub fn fitted(&self, entity: Entity) -> Entity {
        Entity { ry: entity.rx / self.aspect(&entity), ..entity }
    }

    pub fn fit_height(&mut self, index: usize) {
        self.entities[index] = self.fitted(self.entities[index]);
    }

    /// Ends the episode as a completed level.
    pub fn win(&mut self) {
        self.outcome.reward += 10.0;
        (self.outcome.done, self.outcome.complete) = (true, true);
    }

    pub fn lose(&mut self) {
        self.outcome.done = true;
    }

    /// Mirrors the agent while it heads left.
    pub fn mirror_agent(&mut self) {
        if self.input.ax != 0.0 {
            self.entities[0].mirrored = self.input.ax < 0.0;
        }
    }

    pub fn damp_agent(&mut self) {
        let agent = self.agent_mut();
        agent.vx = (0.9 * wide(agent.vx)) as f32;
        agent.vy = (0.9 * wide(agent.vy)) as f32;
    }

    /// A velocity moved by the share `mix` towards full speed in `direction`.
    pub fn steered(&self, velocity: f32, mix: f32, direction: f32) -> f32 {
        (1.0 - mix) * velocity + mix * self.settings.max_speed * direction
    }

    /// Removes doomed entities and those that have left the world, but none of the first `kept`.
    pub fn sweep(&mut self, kept: usize) {
        let (width, height) = self.size();
        let mut position = 0;
        self.entities.retain(|entity| {
            position += 1;
            (position <= kept)
                | !(entity.doomed | entity.auto_remove & entity.is_outside(width, height))
        });
    }
}
