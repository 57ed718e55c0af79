//! Fitting.

use std::path::PathBuf;

use gllim::gllim_core::{EmSettings, Fit, Start, VarianceFloor};
use gllim::{FitSettings, Trained, Training};
use gllim_io::CheckpointFile;
use pyo3::prelude::*;

use crate::arrays::{Rows, columns};
use crate::data::Data;
use crate::failure::{Failure, Outcome};
use crate::forward::{Forward, Simulating};
use crate::model::Model;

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
}

/// The type of a floor, and its value.
#[derive(FromPyObject)]
struct Floor(String, f64);

#[derive(FromPyObject)]
enum Starting<'py> {
    Named(String),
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
            Self::Named(name) => {
                return Err(Failure::value(format!(
                    "start must be kmeans or gmm, but is {name:?}"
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
            sigma: self.sigma.parse()?,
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
        let default = Training::default();
        Ok(Training {
            n_samples: self.n_samples.unwrap_or(default.n_samples),
            simulation: self.simulation.build()?,
            fit: self.fit.over(default.fit)?,
        })
    }
}

#[pyfunction]
fn check_settings(settings: Settings<'_>) -> Outcome<()> {
    settings.build().map(drop)
}

#[pyfunction]
fn fit(
    py: Python<'_>,
    data: Data<'_>,
    settings: Settings<'_>,
    checkpoint: Option<PathBuf>,
) -> Outcome<Model> {
    let settings = settings.build()?;
    let fit = data.run(py, |data, caller| {
        let Some(path) = checkpoint else {
            return Ok(settings.fit_data(data, caller)?);
        };
        let (mut file, from) = CheckpointFile::open(&path)?;
        let fit =
            settings.fit_with_checkpoints(data, from, &mut |it| Ok(file.offer(it)?), caller)?;
        file.remove()?;
        Ok(fit)
    })?;
    Ok(Trained::from(fit).into())
}

#[pyfunction]
fn resume(py: Python<'_>, model: &Model, data: Data<'_>, settings: Settings<'_>) -> Outcome<Model> {
    let em = settings.build()?.em;
    let Fit {
        model: resumed,
        mut report,
    } = data.run(py, |data, caller| {
        Ok(model.gllim().resume_data(data, &em, caller)?)
    })?;
    if let Some(mut earlier) = model.trained.report().cloned() {
        earlier.extend(report);
        report = earlier;
    }
    Ok(model
        .lend_names(Trained::from(Fit {
            model: resumed,
            report,
        }))?
        .into())
}

/// Simulates, fits and calibrates.
#[pyfunction]
fn train(py: Python<'_>, forward: Forward, training: Simulated<'_>) -> Outcome<Model> {
    let training = training.build()?;
    let trained = forward.run(py, usize::MAX, |model, caller| {
        if let Forward::BuiltIn(model) = &forward {
            return Ok(Trained::simulated(
                model.get().0.clone(),
                &training,
                caller,
            )?);
        }
        let trained = Trained::from(training.fit(model, caller)?);
        let calibration = training.calibrate(trained.model(), model, caller)?;
        let bands = trained.band_names().to_vec();
        let named = trained.with_names(model.parameter_names(), bands)?;
        Ok(named.with_calibration(Some(calibration))?)
    })?;
    Ok(trained.into())
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(check_settings, module)?)?;
    module.add_function(wrap_pyfunction!(fit, module)?)?;
    module.add_function(wrap_pyfunction!(resume, module)?)?;
    module.add_function(wrap_pyfunction!(train, module)?)
}
