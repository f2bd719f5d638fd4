//! The infos of all tasks, and the columns that a pool reports them in.

use paceline_core::{Column, Dtype, Error, InfoRow, Layout, Result};

use crate::physics::{Array, Physics};

macro_rules! keys {
    ($($key:ident = $name:literal,)*) => {
        /// A scalar info. The order is part of the snapshot format.
        #[derive(Clone, Copy)]
        pub enum Key { $($key),* }

        const NAMES: &[&str] = &[$($name),*];
    };
}

keys! {
    XPosition = "x_position",
    YPosition = "y_position",
    DistanceFromOrigin = "distance_from_origin",
    ZDistanceFromOrigin = "z_distance_from_origin",
    XVelocity = "x_velocity",
    YVelocity = "y_velocity",
    RewardForward = "reward_forward",
    RewardCtrl = "reward_ctrl",
    RewardContact = "reward_contact",
    RewardSurvive = "reward_survive",
    RewardLinup = "reward_linup",
    RewardQuadctrl = "reward_quadctrl",
    RewardImpact = "reward_impact",
    RewardDist = "reward_dist",
    RewardNear = "reward_near",
    DistancePenalty = "distance_penalty",
    VelocityPenalty = "velocity_penalty",
    ForwardReward = "forward_reward",
    RewardRun = "reward_run",
    RewardFwd = "reward_fwd",
    RewardLinvel = "reward_linvel",
    RewardAlive = "reward_alive",
}

/// What the latest step or reset reports.
#[derive(Clone, Copy, Default)]
pub struct Infos {
    pub values: [f64; NAMES.len()],
    /// A bit for each key that is reported.
    pub present: u32,
    /// A bit for each key that gymnasium reports in its [`other_dtype`].
    pub in_other_dtype: u32,
    pub tendons: bool,
}

impl Infos {
    pub fn put(&mut self, key: Key, value: f64) -> &mut Self {
        self.put_typed(key, value, false)
    }

    pub fn put_typed(&mut self, key: Key, value: f64, in_other_dtype: bool) -> &mut Self {
        self.values[key as usize] = value;
        self.present |= 1 << key as u32;
        self.in_other_dtype &= !(1 << key as u32);
        self.in_other_dtype |= u32::from(in_other_dtype) << key as u32;
        self
    }

    pub fn keep_only(&mut self, keys: &[Key]) {
        self.present &= keys.iter().map(|&key| 1 << key as u32).sum::<u32>();
    }
}

/// The dtype that an info can have instead of `float64`, after a `float32` action or with an
/// integer among the keywords.
fn other_dtype(name: &str) -> Option<Dtype> {
    match name {
        "reward_ctrl" => Some(Dtype::F32),
        "reward_survive" => Some(Dtype::I64),
        _ => None,
    }
}

enum Source {
    Scalar { key: usize, in_other_dtype: bool },
    Tendons(Array),
}

/// The columns of a pool, which may hold more infos than one of its tasks has.
pub struct InfoColumns {
    pub layout: Layout,
    /// The columns of one task alone.
    pub own: Layout,
    sources: Vec<Source>,
}

impl InfoColumns {
    pub fn new(own: &[String], pool: &[String], tendons: usize) -> Result<Self> {
        let (layout, sources) = Self::lay_out(pool, tendons)?;
        Ok(Self { layout, own: Self::lay_out(own, tendons)?.0, sources })
    }

    fn lay_out(names: &[String], tendons: usize) -> Result<(Layout, Vec<Source>)> {
        let (mut columns, mut sources) = (Vec::new(), Vec::new());
        for name in names {
            if let Some(key) = NAMES.iter().position(|known| known == name) {
                for dtype in [Some(Dtype::F64), other_dtype(name)].into_iter().flatten() {
                    columns.push(Column::scalar(name, dtype));
                    sources.push(Source::Scalar { key, in_other_dtype: dtype != Dtype::F64 });
                }
                continue;
            }
            sources.push(Source::Tendons(match name.as_str() {
                "tendon_length" => Array::TenLength,
                "tendon_velocity" => Array::TenVelocity,
                _ => return Err(Error::Invalid(format!("no MuJoCo task has the info {name:?}"))),
            }));
            columns.push(Column::array(name, Dtype::F64, &[tendons]));
        }
        Ok((Layout::new(columns), sources))
    }

    pub fn write(&self, infos: &Infos, physics: &Physics, row: &mut InfoRow<'_>) {
        for (column, source) in self.sources.iter().enumerate() {
            match *source {
                Source::Scalar { key, in_other_dtype } => {
                    let has = |bits: u32| bits >> key & 1 == 1;
                    if has(infos.present) && has(infos.in_other_dtype) == in_other_dtype {
                        row.set(column, infos.values[key]);
                    }
                }
                Source::Tendons(array) if infos.tendons => {
                    row.set_array(column, physics.get(array))
                }
                Source::Tendons(_) => {}
            }
        }
    }
}
