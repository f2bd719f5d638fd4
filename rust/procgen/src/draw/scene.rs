//! What a frame shows. A scene holds nothing of the world, so it outlives the step that follows.

use std::ops::Range;
use std::sync::Arc;

use paceline_core::Result;

use super::fast::mask_of;
use super::{Background, Camera, Rect, SIDE, Sampling, Scaled};
use crate::game::{Game, camera};
use crate::images::{Images, SpriteId};
use crate::world::World;
use crate::world::entity::{Entity, Kind, PELLET};
use crate::world::grid::{ColumnSlots, SLOTS, column_of, mixed, slot_in};
use crate::world::math::wide;

pub(super) const PELLET_COLOUR: u32 = u32::from_le_bytes([0, 255, 0, 255]);

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Look {
    #[default]
    Nothing,
    Sprite(SpriteId),
    /// A premultiplied colour.
    Fill(u32),
    Pellet,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Draw {
    pub rect: Rect,
    pub look: Look,
    pub mirrored: bool,
    pub rotation: f32,
    pub alpha: f32,
    /// The ratio for [`Rect::tiles`].
    pub tiling: f32,
}

impl Draw {
    pub fn upright(rect: Rect, look: Look) -> Self {
        Self { rect, look, alpha: 1.0, ..Self::default() }
    }

    /// The factor on a translucent draw's channels, out of 255.
    #[inline(always)]
    pub fn opacity(&self) -> Option<u8> {
        (self.alpha < 1.0).then(|| ((256.0 * self.alpha) as u8).saturating_sub(1))
    }
}

/// The grid, as far as drawing needs it.
#[derive(Default)]
pub(super) struct Cells {
    slots: Vec<ColumnSlots>,
    height: i32,
    outside_slot: usize,
    pub looks: [Look; SLOTS],
    /// The looks in the form that the fast painter reads.
    pub scaled: [Option<Arc<Scaled>>; SLOTS],
    /// The slots that have a look.
    pub drawn: u64,
    /// The cells that are drawn, some of which may lie beyond the grid.
    pub columns: Range<i32>,
    pub rows: Range<i32>,
    /// How far to shift a column, left and then right, to begin at the first drawn row.
    shifts: (u32, u32),
    /// The drawn rows that lie inside the grid.
    inside: u64,
}

impl Cells {
    pub fn look(&self, i: i32, j: i32) -> Look {
        let column = self.slots.get(i as usize).filter(|_| (0..self.height).contains(&j));
        self.looks[column.map_or(self.outside_slot, |&column| slot_in(column, j as usize))]
    }

    /// The drawn column with this number, with the first drawn row in the lowest bit.
    #[inline(always)]
    pub fn column(&self, number: usize) -> ColumnSlots {
        let (outside, (left, right)) = (column_of(self.outside_slot), self.shifts);
        match self.slots.get((self.columns.start + number as i32) as usize) {
            Some(own) => mixed(outside, own.map(|rows| rows << left >> right), self.inside),
            None => outside,
        }
    }

    fn set_view(&mut self, columns: Range<i32>, rows: Range<i32>) {
        let position = |j: i32| (j - rows.start).clamp(0, rows.len() as i32) as usize;
        self.shifts = ((-rows.start).clamp(0, 63) as u32, rows.start.clamp(0, 63) as u32);
        self.inside = mask_of(position(0)..position(self.height));
        (self.columns, self.rows) = (columns, rows);
    }
}

/// From the bottom up: black, the background, `under`, the cells and `over`.
pub struct Scene {
    pub camera: Camera,
    pub(super) images: Arc<Images>,
    /// The number of the background, if backgrounds are drawn.
    pub(super) background: Option<(usize, Arc<Background>)>,
    pub(super) background_box: (Rect, f32),
    pub(super) under: Vec<Draw>,
    pub(super) cells: Cells,
    pub(super) over: Vec<Draw>,
    /// The first draws of `over`, if they seldom change. The fast painter keeps them in its backdrop.
    pub(super) scenery: Vec<Draw>,
    /// The camera or the background has moved since the painter looked.
    pub(super) moved: bool,
    /// The rows of cells that have changed since the painter looked; all if anything else has
    /// that lies below `over` or is scenery.
    pub(super) changed: u64,
}

impl Scene {
    pub fn new(images: Arc<Images>) -> Self {
        Self {
            camera: Camera::default(),
            images,
            background: None,
            background_box: Default::default(),
            under: Vec::new(),
            cells: Cells::default(),
            over: Vec::new(),
            scenery: Vec::new(),
            moved: false,
            changed: u64::MAX,
        }
    }

    /// Takes in the world as it is now. This fails if a new background cannot be read.
    pub fn compose<G: Game>(&mut self, game: &G, w: &mut World) -> Result<()> {
        let before = (self.camera.centre, self.background_box);
        self.camera = camera::<G>(w);
        if w.options.flags.use_backgrounds {
            self.compose_background::<G>(w)?;
        }
        self.moved |= before != (self.camera.centre, self.background_box);
        self.compose_cells(game, w)?;
        // The layers are gathered in one list, with the few of layer -1 moved out of it first.
        let layers = w.entities.iter().fold(0, |layers, entity| layers | 1 << (entity.layer + 1));
        self.over.clear();
        let mut scenery = 0;
        for layer in -1..=1 {
            if layers & 1 << (layer + 1) != 0 {
                for entity in w.entities.iter().filter(|entity| entity.layer == layer) {
                    let leads =
                        layer == 0 && !w.settings.center_agent && self.over.len() == scenery;
                    self.add_entity(game, w, entity);
                    if leads && G::SCENERY.contains(&entity.kind) {
                        scenery = self.over.len();
                    }
                }
            }
            if layer == -1 {
                if self.under != self.over {
                    self.under.clone_from(&self.over);
                    self.changed = u64::MAX;
                }
                self.over.clear();
            }
        }
        if self.scenery != self.over[..scenery] {
            self.over[..scenery].clone_into(&mut self.scenery);
            self.changed = u64::MAX;
        }
        if w.options.flags.paint_vel_info && w.settings.shows_velocity {
            self.add_velocity_patch(0, w.agent().vx, w.settings.max_speed);
            self.add_velocity_patch(13, w.agent().vy, w.settings.max_jump);
        }
        game.overlay(w, self);
        Ok(())
    }

    fn compose_background<G: Game>(&mut self, w: &World) -> Result<()> {
        let ((width, height), index) = (w.size(), w.background as usize);
        let world = self.camera.world_box(0.0, height, width, height, 0.0);
        let (rect, tiling) = G::background(w).unwrap_or((world, w.settings.background_tiling));
        let sampling =
            Sampling { rect, tiling, world_aspect: width / height, phases: G::BACKGROUND_PHASES };
        let background = match &mut self.background {
            Some(known) if known.0 == index => &known.1,
            other => {
                let key = sampling.key(w.settings.center_agent);
                &other.insert((index, self.images.background(index, key)?)).1
            }
        };
        self.background_box = (sampling.place(background.aspect(), w.background_shift), tiling);
        Ok(())
    }

    fn compose_cells<G: Game>(&mut self, game: &G, w: &mut World) -> Result<()> {
        let (changed, cells) = (w.grid.changed, &mut self.cells);
        if changed == u64::MAX {
            (cells.height, cells.outside_slot) = (w.grid.height, w.grid.slot(w.grid.outside));
            let side = self.camera.cell_box(0, 0).width;
            for (slot, &cell) in G::CELLS.iter().enumerate() {
                let look = game.cell_sprite(cell).map_or(Look::Nothing, |(p, t)| look(w, p, t));
                if look != cells.looks[slot] {
                    cells.scaled[slot] = self.images.scaled(look, side)?;
                    cells.looks[slot] = look;
                    cells.drawn =
                        cells.drawn & !(1 << slot) | u64::from(look != Look::Nothing) << slot;
                }
            }
        }
        if changed != 0 {
            w.grid.columns().clone_into(&mut cells.slots);
            self.changed |= std::mem::take(&mut w.grid.changed);
        }
        if w.settings.center_agent {
            // A saved state can put the camera anywhere. Far from the grid, all looks the same.
            let reach = w.settings.visibility / 2.0 + 1.0;
            let limit = |edge: f32| (edge as i32).clamp(-1 << 20, 1 << 20);
            let around = |centre: f32| limit(centre - reach)..limit(centre + reach) + 1;
            let (x, y) = self.camera.centre;
            cells.set_view(around(x), around(y));
        } else {
            cells.set_view(0..w.grid.width, 0..w.grid.height);
        }
        Ok(())
    }

    /// The box of a cell, counted from the first drawn column and row.
    #[inline(always)]
    pub(super) fn cell_box(&self, column: i32, row: i32) -> Rect {
        self.camera.cell_box(self.cells.columns.start + column, self.cells.rows.start + row)
    }

    #[inline(always)]
    fn add_entity<G: Game>(&mut self, game: &G, w: &World, entity: &Entity) {
        if !self.camera.may_show(entity) {
            return;
        }
        let rect = self.camera.entity_box(entity);
        let Some(sprite) = game.sprite(w, entity) else { return };
        let look = look(w, sprite, entity.theme);
        let rect = if matches!(look, Look::Sprite(_)) { G::sprite_box(sprite, rect) } else { rect };
        let Entity { mirrored, rotation, alpha, .. } = *entity;
        self.over.push(Draw { rect, look, mirrored, rotation, alpha, tiling: G::tiling(entity) });
    }

    fn add_velocity_patch(&mut self, left: i32, velocity: f32, greatest: f32) {
        let grey = ((0.5 * wide(velocity) / wide(greatest) + 0.5) as f32 * 255.0) as u8;
        self.fill(Rect::pixels(left, 0, 13, 13), [grey, grey, grey, 255]);
    }

    /// Adds a box in a premultiplied colour.
    pub fn fill(&mut self, rect: Rect, colour: [u8; 4]) {
        self.over.push(Draw::upright(rect, Look::Fill(u32::from_le_bytes(colour))));
    }

    /// Adds a line one pixel wide.
    pub fn line(&mut self, from: (i32, i32), to: (i32, i32), colour: [u8; 4]) {
        let limit = |(x, y): (i32, i32)| (x.clamp(0, SIDE as i32), y.clamp(0, SIDE as i32));
        let (from, to) = (limit(from), limit(to));
        let is_steep = (to.1 - from.1).abs() > (to.0 - from.0).abs();
        let long_first = |(x, y)| if is_steep { (y, x) } else { (x, y) };
        let (from, to) = (long_first(from), long_first(to));
        let (from, to) = (from.min(to), from.max(to));
        let slope = 65536 * (to.1 - from.1) / (to.0 - from.0).max(1);
        let bias = (slope.max(0) + 1) / 2;
        for i in 0..=to.0 - from.0 {
            let (x, y) = long_first((from.0 + i, from.1 + (slope * i + bias >> 16)));
            self.fill(Rect::pixels(x, y, 1, 1), colour);
        }
    }
}

#[inline(always)]
fn look(w: &World, sprite: Kind, theme: u8) -> Look {
    let theme = w.shown_theme(sprite, theme);
    if sprite == PELLET {
        Look::Pellet
    } else if w.options.flags.use_monochrome_assets {
        let number = (29 * (u32::from(sprite) + 1) + 19 * u32::from(theme)) % 64;
        let [r, g, b] =
            [number / 16, number / 4 % 4, number % 4].map(|level| 64 * level as u8 + 63);
        Look::Fill(u32::from_le_bytes([r, g, b, 255]))
    } else {
        w.images.find(sprite, theme).map_or(Look::Nothing, Look::Sprite)
    }
}
