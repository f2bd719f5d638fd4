//! The plain painter: every rule of drawing, one pixel at a time. It draws the large picture where
//! the official engine is not at hand, and the tests hold the fast painter to it.

use paceline_core::Result;

use super::blend::put;
use super::raster::{Scale, span};
use super::scene::{Draw, Look, PELLET_COLOUR};
use super::turned::{Turned, as_upright, is_upright, turn};
use super::{Rect, SIDE, Scene};
use crate::images::{Sprite, with_room};

struct Canvas {
    side: usize,
    pixels: Vec<[u8; 3]>,
}

/// The scene in a square of `side` pixels.
pub fn paint(scene: &Scene, side: usize) -> Result<Vec<u8>> {
    let mut canvas = Canvas { side, pixels: with_room(side * side)? };
    canvas.pixels.resize(side * side, [0; 3]);
    if let Some((index, _)) = scene.background {
        let (background, (rect, tiling)) =
            (scene.images.whole_background(index)?, scene.background_box);
        for tile in canvas.zoomed(rect).tiles(tiling) {
            canvas.upright(&background, tile, &Draw::upright(tile, Look::Nothing), true);
        }
    }
    scene.under.iter().for_each(|draw| canvas.draw(scene, draw));
    for i in scene.cells.columns.clone() {
        for j in scene.cells.rows.clone() {
            canvas.draw(scene, &Draw::upright(scene.camera.cell_box(i, j), scene.cells.look(i, j)));
        }
    }
    scene.over.iter().for_each(|draw| canvas.draw(scene, draw));
    Ok(canvas.pixels.into_flattened())
}

impl Canvas {
    fn zoomed(&self, Rect { left, top, width, height }: Rect) -> Rect {
        let zoom = (self.side / SIDE) as f64;
        Rect { left: left * zoom, top: top * zoom, width: width * zoom, height: height * zoom }
    }

    fn draw(&mut self, scene: &Scene, draw: &Draw) {
        let rect = self.zoomed(draw.rect);
        let sprite = match draw.look {
            Look::Nothing => return,
            Look::Fill(colour) => return self.fill(rect, colour),
            Look::Pellet => return self.fill(rect.pellet(), PELLET_COLOUR),
            Look::Sprite(id) => scene.images.sprite(id),
        };
        let (blended, (sin, cos)) = (draw.opacity().is_some(), turn(draw.rotation));
        if draw.rotation == 0.0 {
            rect.tiles(draw.tiling).for_each(|tile| self.upright(sprite, tile, draw, blended));
        } else if is_upright(sin) {
            self.upright(sprite, as_upright(rect, cos), draw, blended);
        } else {
            let Sprite { width, height, .. } = *sprite;
            let turned = Turned::new(rect, (sin, cos), (width as f64, height as f64), self.side);
            turned.for_each_row(self.side, |y, columns| {
                for x in columns {
                    let source = (turned.u.source((x, y), width), turned.v.source((x, y), height));
                    self.put((x, y), sprite, source, draw);
                }
            });
        }
    }

    fn fill(&mut self, rect: Rect, colour: u32) {
        for y in span(rect.top, rect.height, self.side) {
            for x in span(rect.left, rect.width, self.side) {
                put(&mut self.pixels[y * self.side + x], colour, None);
            }
        }
    }

    fn upright(&mut self, sprite: &Sprite, rect: Rect, draw: &Draw, blended: bool) {
        let across = Scale::new(rect.width, sprite.width, blended).run(rect.left, self.side);
        let down = Scale::new(rect.height, sprite.height, blended).run(rect.top, self.side);
        for row in 0..down.count {
            for column in 0..across.count {
                let place = (across.first + column, down.first + row);
                self.put(place, sprite, (across.source(column), down.source(row)), draw);
            }
        }
    }

    fn put(
        &mut self,
        (x, y): (usize, usize),
        sprite: &Sprite,
        (u, v): (usize, usize),
        draw: &Draw,
    ) {
        let u = if draw.mirrored { sprite.width - 1 - u } else { u };
        put(
            &mut self.pixels[y * self.side + x],
            sprite.pixels[v * sprite.width + u],
            draw.opacity(),
        );
    }
}
