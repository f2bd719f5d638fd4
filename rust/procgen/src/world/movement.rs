//! How entities move, and how solid ones are stopped and bounced by cells and by other entities.

use super::World;
use super::entity::{Entity, SPACE};
use super::grid::coordinate;
use super::math::{sign, wide};
use crate::game::Game;

/// A push out of one entity can lead into another. This many in a row are followed.
const MAX_PUSHES: u32 = 5;
/// An entity meets cells at this share of the way to its corners.
const CORNER: f32 = 0.98;

/// Moves and ages every entity, the agent last.
#[inline]
pub fn advance_all<G: Game>(game: &mut G, w: &mut World) {
    for index in (0..w.entities.len()).rev() {
        let entity = &mut w.entities[index];
        if !entity.solid {
            entity.x += entity.vx;
            entity.y += entity.vy;
            entity.grow_older();
            continue;
        }
        if !entity.doomed {
            slide(game, w, index);
        }
        w.entities[index].grow_older();
    }
}

/// Moves a solid entity in several rounds, one axis at a time. It loses speed as it is blocked.
#[inline(never)]
fn slide<G: Game>(game: &mut G, w: &mut World, index: usize) {
    let entity = &w.entities[index];
    let (vx, vy) = (entity.vx, entity.vy);
    let rounds = match vx * vx + vy * vy {
        _ if w.settings.grid_moves => 1,
        ..1.5 => 4,
        square => ((4.0 * wide(square).sqrt()) as i32).max(4),
    };
    let share = 1.0 / rounds as f32;
    let mut near = G::OBSTACLE.is_some() && is_near_obstacle::<G>(w, index);
    if !near && has_clear_path::<G>(w, entity) {
        let entity = &mut w.entities[index];
        for _ in 0..rounds {
            entity.x += vx * share;
            entity.y += vy * share;
        }
        return;
    }
    let x_leads = if index == 0 && (w.input.ay != 0.0 || w.input.ax != 0.0) {
        w.input.ay == 0.0
    } else if vx.abs() != vy.abs() {
        vx.abs() > vy.abs()
    } else {
        w.step_noise % 2 == 0
    };
    let (mut free_x, mut free_y) = (0, 0);
    for _ in 0..rounds {
        let before = free_x + free_y;
        for along_x in [x_leads, !x_leads] {
            let entity = &w.entities[index];
            let (dx, dy) =
                if along_x { (entity.vx * share, 0.0) } else { (0.0, entity.vy * share) };
            let Nudge { mut blocked, displaced } = nudge::<G>(w, index, dx, dy);
            near |= G::OBSTACLE.is_some() && displaced && is_near_obstacle::<G>(w, index);
            if near {
                blocked |= meet_obstacles(game, w, index, dx, dy, 0);
            }
            free_x += i32::from(!blocked & along_x);
            free_y += i32::from(!blocked & !along_x);
        }
        if free_x + free_y == before {
            break;
        }
    }
    let entity = &mut w.entities[index];
    entity.vx *= free_x as f32 / rounds as f32;
    entity.vy *= free_y as f32 / rounds as f32;
}

/// Whether no cell can block or bounce an entity in this step.
#[inline(always)]
fn has_clear_path<G: Game>(w: &World, entity: &Entity) -> bool {
    // The margin is for the rounding of the rounds' sums.
    let swept = |position: f32, radius: f32, velocity: f32| {
        let (middle, reach) =
            (position + velocity / 2.0, (radius * CORNER).abs() + velocity.abs() / 2.0 + 0.002);
        (middle - reach, middle + reach)
    };
    let space_stops =
        w.grid.outside == SPACE || G::blocks(entity.kind, SPACE) || G::bounces(entity.kind, SPACE);
    !space_stops
        && w.grid
            .is_clear(swept(entity.x, entity.rx, entity.vx), swept(entity.y, entity.ry, entity.vy))
}

/// Whether an entity's velocity could take it to an obstacle. If not, its nudges need not look
/// for any, unless a cell has displaced it.
fn is_near_obstacle<G: Game>(w: &World, index: usize) -> bool {
    let entity = &w.entities[index];
    let reach = entity.vx.abs() + entity.vy.abs() + 0.01;
    let is_near = |o: &Entity| (Some(o.kind) == G::OBSTACLE) & entity.overlaps(o, reach);
    w.entities.iter().any(is_near)
}

struct Nudge {
    blocked: bool,
    /// A cell has put the entity somewhere other than where it was heading.
    displaced: bool,
}

/// Moves an entity along one axis. Only the cells under its corners can block it.
/// A nudge with `dx` zero is vertical, even if `dy` is zero too.
#[inline(always)]
fn nudge<G: Game>(w: &mut World, index: usize, dx: f32, dy: f32) -> Nudge {
    let (entity, grid) = (&mut w.entities[index], &w.grid);
    let (x, y) = (entity.x + dx, entity.y + dy);
    let (reach_x, reach_y) = (entity.rx * CORNER, entity.ry * CORNER);
    let (left, right) = (coordinate(x - reach_x), coordinate(x + reach_x));
    let (bottom, top) = (coordinate(y - reach_y), coordinate(y + reach_y));
    let (mut blocked, mut bounces) = (false, false);
    for (i, j) in [(left, bottom), (left, top), (right, bottom), (right, top)] {
        let cell = grid.get(i, j);
        blocked |= cell == grid.outside || G::blocks(entity.kind, cell);
        bounces |= G::bounces(entity.kind, cell);
    }
    let (old_x, old_y) = (entity.x, entity.y);
    (entity.x, entity.y) = (x, y);
    if !(blocked | bounces) {
        return Nudge { blocked, displaced: false };
    }
    if blocked {
        G::on_blocked(entity);
    }
    let (position, velocity, radius, distance, old) = if dx != 0.0 {
        (&mut entity.x, &mut entity.vx, entity.rx, dx, old_x)
    } else {
        (&mut entity.y, &mut entity.vy, entity.ry, dy, old_y)
    };
    let (low, high) = (*position - radius, *position + radius);
    if bounces {
        *position += 2.0 * if distance < 0.0 { low.ceil() - low } else { high.floor() - high };
        *velocity = -*velocity;
    } else if w.settings.grid_moves {
        *position = old;
    } else {
        *position = if distance > 0.0 { high.floor() - radius } else { low.ceil() + radius };
    }
    Nudge { blocked, displaced: true }
}

/// Follows a nudge: pushes the entity out of those that block it, and bounces it off others.
fn meet_obstacles<G: Game>(
    game: &mut G,
    w: &mut World,
    index: usize,
    dx: f32,
    dy: f32,
    pushes: u32,
) -> bool {
    let horizontal = dx != 0.0;
    let mut blocked = false;
    for other in (0..w.entities.len()).rev() {
        let (entity, obstacle) = (&w.entities[index], &w.entities[other]);
        let is_obstacle = (Some(obstacle.kind) == G::OBSTACLE) & !obstacle.doomed;
        if !(is_obstacle & entity.overlaps(obstacle, -0.001)) || other == index {
            continue;
        }
        let (own, theirs, reach, distance) = if horizontal {
            (entity.x, obstacle.x, obstacle.rx + entity.rx, dx)
        } else {
            (entity.y, obstacle.y, obstacle.ry + entity.ry, dy)
        };
        if game.obstacle_blocks(w, obstacle, horizontal) {
            blocked = true;
            let push = (wide(theirs) + wide(sign(own - theirs)) * wide(reach) - wide(own)) as f32;
            if pushes < MAX_PUSHES {
                let (dx, dy) = if horizontal { (push, 0.0) } else { (0.0, push) };
                nudge::<G>(w, index, dx, dy);
                meet_obstacles(game, w, index, dx, dy, pushes + 1);
            }
            let entity = &mut w.entities[index];
            *if horizontal { &mut entity.vx } else { &mut entity.vy } = 0.0;
        } else if G::bounces(entity.kind, obstacle.kind) {
            let gap = theirs - own;
            let shift = if distance > 0.0 { -2.0 * (reach - gap) } else { 2.0 * (reach + gap) };
            let entity = &mut w.entities[index];
            if horizontal {
                (entity.x, entity.vx) = (own + shift, -entity.vx);
            } else {
                (entity.y, entity.vy) = (own + shift, -entity.vy);
            }
        }
    }
    blocked
}
