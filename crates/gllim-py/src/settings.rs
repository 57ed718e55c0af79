//! The settings of a fit, from the dictionaries that the Python half makes.

use gllim::gllim_core::{EmSettings, Start, VarianceFloor};
use gllim::{FitSettings, Training};
use pyo3::prelude::*;

use crate::arrays::{Rows, columns};
use crate::failure::{Failure, Outcome};
use crate::forward::Simulating;

/// Of k-means, and then of the mixture's EM, when the start is only named.
const GMM_ITERATIONS: usize = 10;

/// What `gllim._settings.fit_settings` makes.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Settings<'py> {
    n_components: Option<usize>,
    gamma: String,
    sigma: String,
    n_hidden: Option<usize>,
    seed: u64,
    max_iter: Option<usize>,
    tol: Option<f64>,
    n_init: usize,
    floor: Option<Floor>,
    start: Starting<'py>,
    tails: String,
    tied: String,
    n_models: Option<usize>,
    keep_outliers: bool,
}

/// The type of a floor, and its value.
#[derive(FromPyObject)]
struct Floor(String, f64);

#[derive(FromPyObject)]
enum Starting<'py> {
    Named(String),
    #[pyo3(from_item_all)]
    Gmm {
        kmeans_iterations: usize,
        em_iterations: usize,
        floor: Floor,
    },
    #[pyo3(from_item_all)]
    Centres {
        centres: Rows<'py>,
    },
    #[pyo3(from_item_all)]
    Responsibilities {
        responsibilities: Rows<'py>,
    },
}

impl Floor {
    fn build(self) -> Outcome<VarianceFloor> {
        match self.0.as_str() {
            "absolute" => Ok(VarianceFloor::Absolute(self.1)),
            "relative" => Ok(VarianceFloor::Relative(self.1)),
            "added" => Ok(VarianceFloor::Added(self.1)),
            other => Err(Failure::value(format!(
                "floor_type must be absolute, relative or added, but is {other:?}"
            ))),
        }
    }
}

impl Starting<'_> {
    fn build(self) -> Outcome<Start> {
        Ok(match self {
            Self::Named(name) if name == "kmeans" => Start::default(),
            Self::Named(name) if name == "joint" => Start::joint(),
            Self::Named(name) if name == "gmm" => Start::Gmm {
                kmeans_iterations: GMM_ITERATIONS,
                em_iterations: GMM_ITERATIONS,
                floor: VarianceFloor::default(),
            },
            Self::Gmm {
                kmeans_iterations,
                em_iterations,
                floor,
            } => Start::Gmm {
                kmeans_iterations,
                em_iterations,
                floor: floor.build()?,
            },
            Self::Named(name) => {
                return Err(Failure::value(format!(
                    "start must be kmeans, joint or gmm, but is {name:?}"
                )));
            }
            Self::Centres { centres } => Start::Centres(columns(&centres)?.to_owned()),
            Self::Responsibilities { responsibilities } => {
                Start::Responsibilities(columns(&responsibilities)?.to_owned())
            }
        })
    }
}

impl Settings<'_> {
    pub fn build(self) -> Outcome<FitSettings> {
        self.over(FitSettings::default())
    }

    /// These settings, with `default`'s in the place of those that were not given.
    fn over(self, default: FitSettings) -> Outcome<FitSettings> {
        let settings = FitSettings {
            n_components: self.n_components.or(default.n_components),
            n_hidden: self.n_hidden.or(default.n_hidden),
            gamma: self.gamma.parse()?,
            sigma: if self.sigma == "auto" {
                default.sigma
            } else {
                self.sigma.parse()?
            },
            choose_sigma: self.sigma == "auto",
            tails: self.tails.parse()?,
            tied: self.tied.parse()?,
            n_models: self.n_models.unwrap_or(1),
            choose_models: default.choose_models && self.n_models.is_none(),
            keep_outliers: self.keep_outliers,
            start: self.start.build()?,
            n_init: self.n_init,
            seed: self.seed,
            em: EmSettings {
                max_iter: self.max_iter.unwrap_or(default.em.max_iter),
                tol: self.tol.unwrap_or(default.em.tol),
                floor: self.floor.map_or(Ok(default.em.floor), Floor::build)?,
            },
        };
        settings.check()?;
        Ok(settings)
    }
}

/// What `gllim._settings.simulated_training` makes.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Simulated<'py> {
    n_samples: Option<usize>,
    simulation: Simulating,
    fit: Settings<'py>,
}

impl Simulated<'_> {
    pub fn build(self) -> Outcome<Training> {
        let default = self
            .n_samples
            .map_or_else(Training::default, Training::with_samples);
        Ok(Training {
            n_samples: default.n_samples,
            simulation: self.simulation.build()?,
            fit: self.fit.over(default.fit)?,
        })
    }
}
