//! The engine's C interface: version 1 of gym3's "libenv", with Procgen's call to load a state.

use std::ffi::{c_int, c_void};
use std::ptr::{NonNull, null_mut};
use std::sync::OnceLock;

use paceline_core::memory::check_room;
use paceline_core::{Error, Result};

use super::{PICTURE_SIDE, huge_pages};
use crate::config::{ACTIONS, Config, OfficialFiles};
use crate::draw::FRAME_BYTES;
use crate::images::with_room;

/// More than the engine takes for its code and all its images, and more than one game takes.
/// It ends the process when an allocation fails, so the memory is tried for beforehand.
const LIBRARY_BYTES: usize = 640 << 20;
const GAME_BYTES: usize = 24 << 20;

enum Setting<'a> {
    Flag(bool),
    Int(i32),
    Text(&'a str),
}

fn settings<'a>(config: &'a Config, images: &'a str, seed: i32) -> [(&'a str, Setting<'a>); 17] {
    let (options, flags) = (&config.options, config.options.flags);
    [
        ("env_name", Setting::Text(&options.game)),
        ("resource_root", Setting::Text(images)),
        ("num_actions", Setting::Int(ACTIONS as i32)),
        ("num_threads", Setting::Int(0)),
        ("rand_seed", Setting::Int(seed)),
        ("num_levels", Setting::Int(options.num_levels)),
        ("start_level", Setting::Int(options.start_level)),
        ("distribution_mode", Setting::Int(options.mode as i32)),
        ("debug_mode", Setting::Int(options.debug_mode)),
        ("render_human", Setting::Flag(config.large_picture)),
        ("center_agent", Setting::Flag(flags.center_agent)),
        ("paint_vel_info", Setting::Flag(flags.paint_vel_info)),
        ("restrict_themes", Setting::Flag(flags.restrict_themes)),
        ("use_backgrounds", Setting::Flag(flags.use_backgrounds)),
        ("use_generated_assets", Setting::Flag(flags.use_generated_assets)),
        ("use_monochrome_assets", Setting::Flag(flags.use_monochrome_assets)),
        ("use_sequential_levels", Setting::Flag(flags.use_sequential_levels)),
    ]
}

#[repr(C)]
struct RawOption {
    name: [u8; 128],
    dtype: c_int,
    count: c_int,
    data: *const c_void,
}

impl RawOption {
    fn new(key: &str, setting: &Setting<'_>) -> Self {
        const UINT8: c_int = 1;
        const INT32: c_int = 2;
        let (dtype, count, data) = match setting {
            Setting::Flag(flag) => (UINT8, 1, std::ptr::from_ref(flag).cast()),
            Setting::Int(number) => (INT32, 1, std::ptr::from_ref(number).cast()),
            Setting::Text(text) => (UINT8, text.len() as c_int, text.as_ptr().cast()),
        };
        let mut name = [0; 128];
        name[..key.len()].copy_from_slice(key.as_bytes());
        Self { name, dtype, count, data }
    }
}

#[repr(C)]
struct RawOptions {
    items: *const RawOption,
    count: c_int,
}

#[repr(C)]
struct RawBuffers {
    observations: *const *mut c_void,
    reward: *mut f32,
    first: *mut u8,
    infos: *const *mut c_void,
    actions: *const *mut c_void,
}

/// The loaded engine. There is one for a process, because it reads its images only once.
pub struct Library {
    make: unsafe extern "C" fn(c_int, RawOptions) -> *mut c_void,
    set_buffers: unsafe extern "C" fn(*mut c_void, *const RawBuffers),
    act: unsafe extern "C" fn(*mut c_void),
    observe: unsafe extern "C" fn(*mut c_void),
    close: unsafe extern "C" fn(*mut c_void),
    set_state: unsafe extern "C" fn(*mut c_void, c_int, *const u8, c_int),
    images: String,
    _code: libloading::Library,
}

impl Library {
    pub fn load(config: &Config) -> Result<&'static Self> {
        static LOADED: OnceLock<Library> = OnceLock::new();
        let missing = || Error::Invalid("the official Procgen engine was not named".into());
        let files = config.official.as_ref().ok_or_else(missing)?;
        let mut first = false;
        if LOADED.get().is_none() {
            #[cfg(target_arch = "x86_64")]
            if !is_x86_feature_detected!("avx") {
                return Err(Error::Failed(
                    "the official Procgen engine needs a CPU with AVX".into(),
                ));
            }
            check_room(1, LIBRARY_BYTES)?;
            let library = Self::open(files).map_err(|error| {
                Error::Failed(format!(
                    "cannot load the Procgen engine {}: {error}. It needs the system's glib 2 \
                     and zlib (on Debian, libglib2.0-0 and zlib1g).",
                    files.library
                ))
            })?;
            first = LOADED.set(library).is_ok();
        }
        let library = LOADED.get().expect("it has been set");
        if library.images != files.images && !config.options.flags.use_generated_assets {
            return Err(Error::Invalid(format!(
                "Procgen reads its images once in a process, and has read {}; it cannot use {}",
                library.images, files.images
            )));
        }
        if first {
            // The first handle reads the images. That takes seconds, which no reset should.
            huge_pages::under(|| Handle::new(library, config, 0))?;
        }
        Ok(library)
    }

    fn open(files: &OfficialFiles) -> Result<Self, Box<dyn std::error::Error>> {
        // SAFETY: the user has named this file as the engine, and the types are those of libenv.h
        // for the version that is checked. The functions are kept with the code that they are in.
        unsafe {
            let code = libloading::Library::new(&files.library)?;
            let version = code.get::<unsafe extern "C" fn() -> c_int>(b"libenv_version")?();
            if version != 1 {
                return Err(format!("its interface has version {version}, not 1").into());
            }
            Ok(Self {
                make: *code.get(b"libenv_make")?,
                set_buffers: *code.get(b"libenv_set_buffers")?,
                act: *code.get(b"libenv_act")?,
                observe: *code.get(b"libenv_observe")?,
                close: *code.get(b"libenv_close")?,
                set_state: *code.get(b"set_state")?,
                images: files.images.clone(),
                _code: code,
            })
        }
    }
}

/// What the engine writes after each step. When a level ends, the next has already begun.
#[repr(C, align(64))]
pub struct Outputs {
    pub frame: [u8; FRAME_BYTES],
    pub reward: f32,
    pub first: u8,
    pub prev_level_seed: i32,
    pub prev_level_complete: u8,
    pub level_seed: i32,
    action: i32,
}

/// One game. The engine keeps pointers to the two buffers, so they are never moved.
pub struct Handle {
    library: &'static Library,
    raw: *mut c_void,
    outputs: NonNull<Outputs>,
    picture: Vec<u8>,
}

// SAFETY: a handle with no threads of its own works on whichever thread calls it.
unsafe impl Send for Handle {}

impl Handle {
    /// Starts the first level. The config must have been checked.
    pub fn new(library: &'static Library, config: &Config, seed: i32) -> Result<Self> {
        check_room(1, GAME_BYTES)?;
        let settings = settings(config, &library.images, seed);
        let items: Vec<_> =
            settings.iter().map(|(key, value)| RawOption::new(key, value)).collect();
        let options = RawOptions { items: items.as_ptr(), count: items.len() as c_int };
        let mut picture = vec![0u8; usize::from(config.large_picture) * PICTURE_SIDE.pow(2) * 3];
        // SAFETY: zero is a valid `Outputs`. The engine copies the options and the pointer lists
        // during the calls. Each buffer has the size that the engine declares for it, and lives
        // until the handle is closed; the fourth info is read only with `render_human`.
        unsafe {
            let outputs = NonNull::from(Box::leak(Box::new(std::mem::zeroed::<Outputs>())));
            let out = outputs.as_ptr();
            let raw = (library.make)(1, options);
            let observations = [(&raw mut (*out).frame).cast()];
            let actions = [(&raw mut (*out).action).cast()];
            let infos = [
                (&raw mut (*out).prev_level_seed).cast(),
                (&raw mut (*out).prev_level_complete).cast(),
                (&raw mut (*out).level_seed).cast(),
                if config.large_picture { picture.as_mut_ptr().cast() } else { null_mut() },
            ];
            let buffers = RawBuffers {
                observations: observations.as_ptr(),
                reward: &raw mut (*out).reward,
                first: &raw mut (*out).first,
                infos: infos.as_ptr(),
                actions: actions.as_ptr(),
            };
            (library.set_buffers)(raw, &buffers);
            Ok(Self { library, raw, outputs, picture })
        }
    }

    pub fn outputs(&self) -> &Outputs {
        // SAFETY: the engine writes there only during calls that borrow the handle mutably.
        unsafe { self.outputs.as_ref() }
    }

    /// Steps and draws. `None` abandons the level for the next.
    pub fn act(&mut self, action: Option<u32>) {
        // SAFETY: the handle is open, and nothing else refers to its buffers.
        unsafe {
            (*self.outputs.as_ptr()).action = action.map_or(-1, |action| action as i32);
            (self.library.act)(self.raw);
        }
    }

    /// Draws the large picture, which is empty unless the config asks for one.
    pub fn picture(&mut self) -> Result<Vec<u8>> {
        check_room(1, GAME_BYTES)?;
        // SAFETY: as in `act`.
        unsafe { (self.library.observe)(self.raw) };
        let mut picture = with_room(self.picture.len())?;
        picture.extend_from_slice(&self.picture);
        Ok(picture)
    }

    /// Loads a state of this game that has passed our reader's checks, and draws it. The images
    /// must not be generated ones.
    pub fn set_state(&mut self, bytes: &[u8]) {
        // SAFETY: the handle is open, and the engine only reads the bytes.
        unsafe { (self.library.set_state)(self.raw, 0, bytes.as_ptr(), bytes.len() as c_int) };
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: the handle is open, and once it is closed nothing refers to the leaked box.
        unsafe {
            (self.library.close)(self.raw);
            drop(Box::from_raw(self.outputs.as_ptr()));
        }
    }
}
