//! What a frame shows. A scene holds nothing of the world, so it outlives the step that follows.

use std::ops::Range;
use std::sync::Arc;

use paceline_core::Result;

use super::fast::mask_of;
use super::{Background, Camera, Rect, SIDE, Sampling};
use crate::game::{Game, camera};
use crate::images::{Images, SpriteId};
use crate::world::World;
use crate::world::entity::{Entity, Kind, PELLET};
use crate::world::grid::{RowMasks, SLOTS, bits};
use crate::world::math::wide;

pub(super) const PELLET_COLOUR: u32 = u32::from_le_bytes([0, 255, 0, 255]);

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Look {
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
    pub masks: Vec<RowMasks>,
    /// How far to shift a row's mask, left and then right, to begin at the first drawn column.
    shifts: (u32, u32),
    /// The drawn columns, and those of them that lie inside the grid.
    drawn: u64,
    inside: u64,
    pub looks: [Look; SLOTS],
    pub outside_slot: usize,
    /// The cells that are drawn, some of which may lie beyond the grid.
    pub columns: Range<i32>,
    pub rows: Range<i32>,
}

impl Cells {
    /// The cells of row `j` that are in `slot`, with the first drawn column in the lowest bit.
    #[inline(always)]
    pub fn row(&self, j: i32, slot: usize) -> u64 {
        let (own, inside) = match self.masks.get(j as usize) {
            Some(masks) => (masks[slot] << self.shifts.0 >> self.shifts.1, self.inside),
            None => (0, 0),
        };
        own & inside | if slot == self.outside_slot { self.drawn & !inside } else { 0 }
    }

    fn set_view(&mut self, columns: Range<i32>, rows: Range<i32>, width: i32) {
        let position = |i: i32| (i - columns.start).clamp(0, columns.len() as i32) as usize;
        self.shifts = ((-columns.start).clamp(0, 63) as u32, columns.start.clamp(0, 63) as u32);
        (self.drawn, self.inside) =
            (mask_of(0..columns.len()), mask_of(position(0)..position(width)));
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
    /// Neither the camera nor the background moves.
    pub(super) is_still: bool,
    /// The rows of cells that have changed since the painter looked; all if anything else has
    /// that lies below `over`.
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
            is_still: false,
            changed: u64::MAX,
        }
    }

    /// Takes in the world as it is now. This fails if a new background cannot be read.
    pub fn compose<G: Game>(&mut self, game: &G, w: &mut World) -> Result<()> {
        self.camera = camera::<G>(w);
        if w.options.flags.use_backgrounds {
            self.compose_background(w, G::background(w))?;
        }
        self.is_still = !w.settings.center_agent && G::background(w).is_none();
        self.compose_cells(game, w);
        // The layers are gathered in one list, with the few of layer -1 moved out of it first.
        let layers = w.entities.iter().fold(0, |layers, entity| layers | 1 << (entity.layer + 1));
        self.over.clear();
        for layer in -1..=1 {
            if layers & 1 << (layer + 1) != 0 {
                for entity in w.entities.iter().filter(|entity| entity.layer == layer) {
                    self.add_entity(game, w, entity);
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
        if w.options.flags.paint_vel_info && w.settings.shows_velocity {
            self.add_velocity_patch(0, w.agent().vx, w.settings.max_speed);
            self.add_velocity_patch(13, w.agent().vy, w.settings.max_jump);
        }
        game.overlay(w, self);
        Ok(())
    }

    fn compose_background(&mut self, w: &World, own_box: Option<(Rect, f32)>) -> Result<()> {
        let ((width, height), index) = (w.size(), w.background as usize);
        let world = self.camera.world_box(0.0, height, width, height, 0.0);
        let (rect, tiling) = own_box.unwrap_or((world, w.settings.background_tiling));
        let sampling = Sampling { rect, tiling, world_aspect: width / height };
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

    fn compose_cells<G: Game>(&mut self, game: &G, w: &mut World) {
        let (changed, cells) = (std::mem::take(&mut w.grid.changed), &mut self.cells);
        self.changed |= changed;
        if changed == u64::MAX {
            cells.masks = w.grid.rows().to_vec();
            cells.outside_slot = w.grid.slot(w.grid.outside);
            for (slot, &cell) in cells.looks.iter_mut().zip(G::CELLS) {
                *slot = game.cell_sprite(cell).map_or(Look::Nothing, |(p, t)| look(w, p, t));
            }
        } else {
            bits(changed).for_each(|j| cells.masks[j] = w.grid.rows()[j]);
        }
        if w.settings.center_agent {
            // A saved state can put the camera anywhere. Far from the grid, all looks the same.
            let reach = w.settings.visibility / 2.0 + 1.0;
            let limit = |edge: f32| (edge as i32).clamp(-1 << 20, 1 << 20);
            let around = |centre: f32| limit(centre - reach)..limit(centre + reach) + 1;
            let (x, y) = self.camera.centre;
            cells.set_view(around(x), around(y), w.grid.width);
        } else {
            cells.set_view(0..w.grid.width, 0..w.grid.height, w.grid.width);
        }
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
