//! A game's images. Each is decoded when it is first needed, and shared by all envs of the game.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::BufReader;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

use paceline_core::arena::{Arena, Block};
use paceline_core::memory::check_reserve;
use paceline_core::{Error, Result};
use serde::Deserialize;

use crate::draw::{Background, Look, Sampling, Scaled, scale_channel};
use crate::world::entity::Kind;

/// The files of each game, and a checksum of each official file.
pub const CATALOGUE: &str = include_str!("../data/images.json");

/// Positions in an image are 16.16 fixed-point numbers.
const MAX_SIDE: u32 = 16_384;

#[derive(Deserialize)]
struct Catalogue {
    background_sets: HashMap<String, Vec<String>>,
    background_set_of_game: HashMap<String, String>,
    /// By game and kind, the file of each theme.
    sprites: HashMap<String, BTreeMap<Kind, Vec<String>>>,
    shared_sprites: BTreeMap<Kind, Vec<String>>,
}

/// An image as its file has it: rows of red, green, blue and perhaps alpha, and a spare byte.
pub struct Decoded {
    pub width: usize,
    pub height: usize,
    pub channels: usize,
    pub bytes: Vec<u8>,
}

/// Premultiplied pixels: red in the lowest byte, and alpha in the highest.
pub struct Sprite {
    pub width: usize,
    pub height: usize,
    pub opaque: bool,
    pub pixels: Block<u32>,
}

impl Sprite {
    /// Without `alpha`, the image's own is ignored, as it is for backgrounds.
    fn new(image: &Decoded, alpha: bool, arena: &Arena) -> Result<Self> {
        let mut pixels = arena.zeros(image.width * image.height)?;
        for (target, pixel) in pixels.iter_mut().zip(image.bytes.chunks_exact(image.channels)) {
            let a = pixel.get(3).copied().filter(|_| alpha).unwrap_or(255);
            let [r, g, b] = [0, 1, 2].map(|channel| scale_channel(pixel[channel], a));
            *target = u32::from_le_bytes([r, g, b, a]);
        }
        let opaque = pixels.iter().all(|pixel| pixel >> 24 == 255);
        Ok(Self { width: image.width, height: image.height, opaque, pixels })
    }
}

pub type SpriteId = u16;
type Decoder = Box<dyn Fn(&str) -> Result<Decoded> + Send + Sync>;

#[derive(Default)]
struct BackgroundForms {
    sampled: Vec<(Sampling, Arc<Background>)>,
    whole: Option<Arc<Sprite>>,
}

pub struct Images {
    sprites: Vec<Sprite>,
    /// For each kind, the sprites of its themes.
    themes: Vec<Range<SpriteId>>,
    /// The looks that cells have had, with the side of those cells.
    scaled: Mutex<Vec<(Look, f64, Arc<Scaled>)>>,
    backgrounds: Vec<(String, Mutex<BackgroundForms>)>,
    decode: Decoder,
    arena: Arena,
}

/// The images that one process has loaded.
#[derive(Default)]
struct Loaded {
    /// By folder, checksum and game. They are freed with the last env that uses them.
    in_use: BTreeMap<(PathBuf, u32, String), Weak<Images>>,
    /// Kept for a program that makes one short-lived pool after another.
    latest: Option<Arc<Images>>,
}

impl Loaded {
    /// A forked child starts afresh: a lock that one of its parent's threads held at the fork
    /// would never be released.
    fn of_this_process() -> &'static Mutex<Self> {
        struct Process {
            id: u32,
            loaded: Mutex<Loaded>,
            child: OnceLock<Box<Process>>,
        }
        static FIRST: OnceLock<Box<Process>> = OnceLock::new();
        let id = std::process::id();
        let new = || Box::new(Process { id, loaded: Mutex::default(), child: OnceLock::new() });
        let mut process = FIRST.get_or_init(new);
        while process.id != id {
            process = process.child.get_or_init(new);
        }
        &process.loaded
    }
}

impl Images {
    /// The images of a game in a folder. `checksum` tells apart the contents that it has had.
    pub fn shared(folder: &Path, checksum: u32, game: &str) -> Result<Arc<Self>> {
        let mut loaded = lock(Loaded::of_this_process());
        let key = (folder.to_owned(), checksum, game.to_owned());
        if let Some(images) = loaded.in_use.get(&key).and_then(Weak::upgrade) {
            return Ok(images);
        }
        let folder = folder.to_owned();
        let images = Arc::new(Self::new(game, Box::new(move |name| decode(&folder.join(name))))?);
        loaded.latest = Some(images.clone());
        loaded.in_use.retain(|_, images| images.strong_count() > 0);
        loaded.in_use.insert(key, Arc::downgrade(&images));
        Ok(images)
    }

    /// Decodes the sprites, which are small and whose proportions affect play.
    pub fn new(game: &str, decode: Decoder) -> Result<Self> {
        let files: Catalogue = serde_json::from_str(CATALOGUE).expect("the catalogue is valid");
        let (mut sprites, mut themes, arena) = (Vec::new(), vec![0..0; 256], Arena::default());
        for (&kind, names) in files.sprites[game].iter().chain(&files.shared_sprites) {
            let first = sprites.len() as SpriteId;
            for name in names {
                sprites.push(Sprite::new(&decode(name)?, true, &arena)?);
            }
            themes[usize::from(kind)] = first..sprites.len() as SpriteId;
        }
        let names = &files.background_sets[&files.background_set_of_game[game]];
        let backgrounds = names.iter().map(|name| (name.clone(), Mutex::default())).collect();
        Ok(Self { sprites, themes, scaled: Mutex::default(), backgrounds, decode, arena })
    }

    pub fn theme_count(&self, kind: Kind) -> usize {
        self.themes[usize::from(kind)].len()
    }

    #[inline]
    pub fn find(&self, kind: Kind, theme: u8) -> Option<SpriteId> {
        let themes = &self.themes[usize::from(kind)];
        Some(themes.start + SpriteId::from(theme)).filter(|&id| id < themes.end)
    }

    #[inline]
    pub fn sprite(&self, id: SpriteId) -> &Sprite {
        &self.sprites[usize::from(id)]
    }

    /// A cell's look in the form that the fast painter reads, for cells with sides of this length.
    pub fn scaled(&self, look: Look, side: f64) -> Result<Option<Arc<Scaled>>> {
        let mut all = lock(&self.scaled);
        if let Some((.., known)) = all.iter().find(|known| (known.0, known.1) == (look, side)) {
            return Ok(Some(known.clone()));
        }
        let scaled = Arc::new(match look {
            Look::Nothing => return Ok(None),
            Look::Sprite(id) => Scaled::new(self.sprite(id), side, &self.arena)?,
            Look::Fill(colour) => Scaled::filled(colour, side, &self.arena)?,
            Look::Pellet => Scaled::pellet(side, &self.arena)?,
        });
        all.push((look, side, scaled.clone()));
        Ok(Some(scaled))
    }

    pub fn background_count(&self) -> usize {
        self.backgrounds.len()
    }

    /// A background in the form that the fast painter reads.
    pub fn background(&self, index: usize, sampling: Sampling) -> Result<Arc<Background>> {
        let (name, forms) = &self.backgrounds[index];
        let sampled = &mut lock(forms).sampled;
        if let Some((_, known)) = sampled.iter().find(|known| known.0 == sampling) {
            return Ok(known.clone());
        }
        let background = Arc::new(Background::new(&(self.decode)(name)?, &sampling, &self.arena)?);
        sampled.push((sampling, background.clone()));
        Ok(background)
    }

    /// A background in the form that the plain painter reads.
    pub fn whole_background(&self, index: usize) -> Result<Arc<Sprite>> {
        let (name, forms) = &self.backgrounds[index];
        match &mut lock(forms).whole {
            Some(known) => Ok(known.clone()),
            unknown => Ok(unknown
                .insert(Arc::new(Sprite::new(&(self.decode)(name)?, false, &self.arena)?))
                .clone()),
        }
    }
}

/// The caches only ever gain whole entries, so a panic cannot leave one half changed.
fn lock<T>(cache: &Mutex<T>) -> MutexGuard<'_, T> {
    cache.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Images are large, so a lack of memory is an error and not the end of the process.
pub fn with_room<T>(count: usize) -> Result<Vec<T>> {
    check_reserve()?;
    let mut items = Vec::new();
    items.try_reserve_exact(count).map_err(|_| Error::OutOfMemory(count * size_of::<T>()))?;
    Ok(items)
}

/// Reads a PNG file, with no colour management.
fn decode(path: &Path) -> Result<Decoded> {
    let unusable = |fault: &dyn std::fmt::Display| {
        Error::Failed(format!("cannot read the Procgen image {}: {fault}", path.display()))
    };
    let file =
        BufReader::with_capacity(1 << 16, File::open(path).map_err(|fault| unusable(&fault))?);
    let mut decoder = png::Decoder::new(file);
    decoder.set_transformations(png::Transformations::normalize_to_color8());
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let mut reader = decoder.read_info().map_err(|fault| unusable(&fault))?;
    let (width, height) = reader.info().size();
    if width.max(height) > MAX_SIDE {
        return Err(unusable(&format!("a side is longer than {MAX_SIDE} pixels")));
    }
    let (width, height) = (width as usize, height as usize);
    let mut channels = reader.output_color_type().0.samples();
    let mut bytes = with_room(width * height * channels + 1)?;
    bytes.resize(width * height * channels + 1, 0);
    reader.next_frame(&mut bytes).map_err(|fault| unusable(&fault))?;
    if channels < 3 {
        let greys = bytes.chunks_exact(channels).take(width * height);
        let colours =
            greys.flat_map(|grey| [grey[0], grey[0], grey[0], *grey.get(1).unwrap_or(&255)]);
        (bytes, channels) = (colours.chain([0]).collect(), 4);
    }
    Ok(Decoded { width, height, channels, bytes })
}
