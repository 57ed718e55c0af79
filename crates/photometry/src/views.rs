//! Geometries that all observations share, or that each brings as its given inputs.

use std::sync::{Arc, Mutex};

use faer::{MatMut, MatRef};
use inverse_problem::Error;
use inverse_problem::checks::require;
use inverse_problem::lanes::{LaneKernel, evaluate_by_lanes};
use serde::{Deserialize, Serialize};

use crate::geometry::{Geometry, check_geometries};

const ANGLES: [&str; 3] = ["incidence", "emergence", "azimuth"];
/// The most geometries that an observation may bring.
const MAX_OWN: usize = 100_000;
/// The kernels that are kept, since a sampler calls the model many times for one observation.
const REMEMBERED: usize = 64;

/// Given inputs and their kernel.
type Remembered<K> = Mutex<Option<(Vec<f64>, Arc<K>)>>;

/// A model's geometries, and its kernel `K`: all that is worked out from them in advance.
#[derive(Clone, Debug)]
pub(crate) enum Views<K> {
    Shared(Vec<Geometry>, K),
    Own {
        given_names: Vec<String>,
        recent: Arc<[Remembered<K>]>,
    },
}

/// A model as a file keeps it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Stored<S> {
    pub geometries: Vec<Geometry>,
    pub settings: S,
    /// D, if each observation brings its own geometries.
    #[serde(default)]
    pub per_observation: Option<usize>,
}

/// What Hapke's and Shkuratov's models have in common. `$model` has the fields `views`, `settings`
/// and `prior`, and the functions `prior_of(&settings)`, which checks them, and `physical_range`.
macro_rules! photometric_model {
    ($model:ident, $settings:ty, $kernel:ty) => {
        impl $model {
            /// The model at these geometries.
            pub fn new(geometries: Vec<Geometry>, settings: $settings) -> Result<Self, Error> {
                Ok(Self {
                    prior: Self::prior_of(&settings)?,
                    views: Views::shared(geometries, |angles| <$kernel>::new(angles, &settings))?,
                    settings,
                })
            }

            /// The model for observations that each have their own `n_bands` geometries. Their
            /// given inputs are the incidence, emergence and azimuth of one band after another.
            pub fn per_observation(n_bands: usize, settings: $settings) -> Result<Self, Error> {
                Ok(Self {
                    prior: Self::prior_of(&settings)?,
                    views: Views::own(n_bands)?,
                    settings,
                })
            }

            /// One for each band; none if each observation has its own.
            pub fn geometries(&self) -> &[Geometry] {
                self.views.geometries()
            }

            /// The settings it was made with.
            pub fn settings(&self) -> &$settings {
                &self.settings
            }
        }

        impl PartialEq for $model {
            fn eq(&self, other: &Self) -> bool {
                (self.geometries(), self.n_bands(), &self.settings)
                    == (other.geometries(), other.n_bands(), &other.settings)
            }
        }

        impl From<$model> for Stored<$settings> {
            fn from(model: $model) -> Self {
                Self {
                    geometries: model.geometries().to_vec(),
                    per_observation: model.views.n_own(),
                    settings: model.settings,
                }
            }
        }

        impl TryFrom<Stored<$settings>> for $model {
            type Error = Error;

            fn try_from(stored: Stored<$settings>) -> Result<Self, Error> {
                match stored.per_observation {
                    Some(n_bands) => Self::per_observation(n_bands, stored.settings),
                    None => Self::new(stored.geometries, stored.settings),
                }
            }
        }

        impl ForwardModel for $model {
            fn n_parameters(&self) -> usize {
                self.prior.n_parameters()
            }

            fn n_bands(&self) -> usize {
                self.views.n_bands()
            }

            fn prior(&self) -> Option<&Priors> {
                Some(&self.prior)
            }

            fn given_names(&self) -> &[String] {
                self.views.given_names()
            }

            fn band_positions(&self) -> Option<faer::Mat<f64>> {
                (self.n_given() == 0).then(|| crate::geometry::positions(self.geometries()))
            }

            fn check_given(&self, given: &[f64]) -> Result<(), Error> {
                crate::geometry::check_geometries(crate::views::geometries_in(given))
            }

            fn evaluate_into(&self, x: MatRef<f64>, y: MatMut<f64>) -> Result<(), ModelError> {
                self.evaluate_given_into(x, inverse_problem::no_given(x.ncols()), y)
            }

            fn evaluate_given_into(
                &self,
                x: MatRef<f64>,
                given: MatRef<f64>,
                y: MatMut<f64>,
            ) -> Result<(), ModelError> {
                inverse_problem::check_call(self, x, given, y.as_ref())?;
                (self.views).evaluate(x, given, y, |angles| <$kernel>::new(angles, &self.settings));
                Ok(())
            }

            fn evaluate_physical_into(
                &self,
                x: MatRef<f64>,
                given: MatRef<f64>,
                y: MatMut<f64>,
            ) -> Result<(), ModelError> {
                inverse_problem::check_call(self, x, given, y.as_ref())?;
                let mut unit = x.transpose().to_owned();
                for parameter in 0..x.nrows() {
                    // Another prior may reach values that no surface has.
                    let range = Self::physical_range(parameter);
                    for value in unit.col_as_slice_mut(parameter) {
                        *value = if range.contains(value) {
                            *value
                        } else {
                            f64::NAN
                        };
                    }
                }
                self.prior.to_unit(unit.as_mut().transpose_mut());
                self.evaluate_given_into(unit.transpose(), given, y)
            }
        }
    };
}
pub(crate) use photometric_model;

impl<K: LaneKernel> Views<K> {
    pub fn shared(
        geometries: Vec<Geometry>,
        kernel: impl Fn(&[Geometry]) -> K,
    ) -> Result<Self, Error> {
        check_geometries(geometries.iter().copied())?;
        let kernel = kernel(&geometries);
        Ok(Self::Shared(geometries, kernel))
    }

    pub fn own(n_bands: usize) -> Result<Self, Error> {
        let valid = (1..=MAX_OWN).contains(&n_bands);
        require(
            valid,
            "the number of geometries",
            "from 1 to 100,000",
            n_bands,
        )?;
        let names = |band| ANGLES.map(|angle| format!("{angle}_{band}"));
        Ok(Self::Own {
            given_names: (1..=n_bands).flat_map(names).collect(),
            recent: (0..REMEMBERED).map(|_| Mutex::new(None)).collect(),
        })
    }

    pub fn geometries(&self) -> &[Geometry] {
        match self {
            Self::Shared(geometries, _) => geometries,
            Self::Own { .. } => &[],
        }
    }

    pub fn given_names(&self) -> &[String] {
        match self {
            Self::Shared(..) => &[],
            Self::Own { given_names, .. } => given_names,
        }
    }

    /// D, if each observation brings its own.
    pub fn n_own(&self) -> Option<usize> {
        Some(self.given_names().len() / ANGLES.len()).filter(|&count| count > 0)
    }

    pub fn n_bands(&self) -> usize {
        self.n_own().unwrap_or(self.geometries().len())
    }

    /// Fills `y` from points of the cube, a run of equal given inputs at a time.
    pub fn evaluate(
        &self,
        x: MatRef<f64>,
        given: MatRef<f64>,
        mut y: MatMut<f64>,
        kernel: impl Fn(&[Geometry]) -> K,
    ) {
        let recent = match self {
            Self::Shared(_, kernel) => return evaluate_by_lanes(kernel, x, y),
            Self::Own { recent, .. } => recent,
        };
        let mut start = 0;
        while start < x.ncols() {
            let angles: Vec<f64> = given.col(start).iter().copied().collect();
            let same = |&point: &usize| given.col(point).iter().eq(&angles);
            let count = match given.col_stride() {
                0 => x.ncols(),
                _ => 1 + (start + 1..x.ncols()).take_while(same).count(),
            };
            let mut values = y.as_mut().subcols_mut(start, count);
            match recall(recent, angles, &kernel) {
                Some(kernel) => evaluate_by_lanes(&*kernel, x.subcols(start, count), values),
                None => values.fill(f64::NAN),
            }
            start += count;
        }
    }
}

/// The geometries in one observation's given inputs.
pub(crate) fn geometries_in(given: &[f64]) -> impl ExactSizeIterator<Item = Geometry> {
    given
        .as_chunks()
        .0
        .iter()
        .map(|&angles| Geometry::from(angles))
}

/// The kernel for these angles, unless they are out of range.
fn recall<K>(
    recent: &[Remembered<K>],
    angles: Vec<f64>,
    kernel: impl Fn(&[Geometry]) -> K,
) -> Option<Arc<K>> {
    let mix = |hash: u64, angle: &f64| {
        (hash.rotate_left(26) ^ angle.to_bits()).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    };
    let slot = &recent[(angles.iter().fold(0, mix) >> 48) as usize % recent.len()];
    if let Ok(slot) = slot.lock()
        && let Some((known, kernel)) = &*slot
        && *known == angles
    {
        return Some(kernel.clone());
    }
    check_geometries(geometries_in(&angles)).ok()?;
    let kernel = Arc::new(kernel(&geometries_in(&angles).collect::<Vec<_>>()));
    if let Ok(mut slot) = slot.lock() {
        *slot = Some((angles, kernel.clone()));
    }
    Some(kernel)
}
