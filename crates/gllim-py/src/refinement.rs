//! Importance sampling, and the whole job.

use faer::MatRef;
use forward_models::{AnySampler, Imis, Plain, RefineSettings, Refiner};
use gllim::gmm::{Components, GmmError, Mixture};
use numpy::{PyReadonlyArray3, PyReadonlyArray4, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::arrays::{Rows, Sds, columns};
use crate::conditional::Posterior;
use crate::failure::{Failure, Outcome};
use crate::forward::Forward;
use crate::refined::Refined;
use crate::settings::Simulated;

/// What `gllim._refined.refine_settings` makes.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Settings {
    sampler: Sampler,
    model_error: Option<f64>,
    target_ess: f64,
    max_evaluations: Option<usize>,
    kept_draws: Option<usize>,
    seed: u64,
}

#[derive(FromPyObject)]
enum Sampler {
    Named(String),
    #[pyo3(from_item_all)]
    Plain {
        draws: usize,
        component: Option<usize>,
    },
    #[pyo3(from_item_all)]
    Imis {
        initial_draws: usize,
        step_draws: usize,
        steps: usize,
        component: Option<usize>,
    },
}

impl Settings {
    fn build(self) -> Outcome<RefineSettings> {
        let sampler = match self.sampler {
            Sampler::Named(name) => name.parse()?,
            Sampler::Plain { draws, component } => AnySampler::Plain(Plain { draws, component }),
            Sampler::Imis {
                initial_draws,
                step_draws,
                steps,
                component,
            } => AnySampler::Imis(Imis {
                initial_draws,
                step_draws,
                steps,
                component,
            }),
        };
        let default = RefineSettings::default();
        Ok(RefineSettings {
            sampler,
            model_error: self.model_error,
            target_ess: self.target_ess,
            max_evaluations: self.max_evaluations.unwrap_or(default.max_evaluations),
            kept_draws: self.kept_draws,
            seed: self.seed,
        })
    }
}

/// Weights (n, K), means (n, K, L) and covariances (n or 1, K, L, L).
#[derive(FromPyObject)]
pub struct Mixtures<'py>(
    Rows<'py>,
    PyReadonlyArray3<'py, f64>,
    PyReadonlyArray4<'py, f64>,
);

pub struct MixturesView<'a> {
    weights: MatRef<'a, f64>,
    dim: usize,
    means: &'a [f64],
    covariances: &'a [f64],
}

impl Mixtures<'_> {
    pub fn view(&self) -> Outcome<MixturesView<'_>> {
        let Self(weights, means, covariances) = self;
        let [rows, count, dim] = [0, 1, 2].map(|axis| means.shape()[axis]);
        let shapes = [1, rows].map(|rows| [rows, count, dim, dim]);
        if weights.shape() != [rows, count]
            || !shapes.iter().any(|shape| shape == covariances.shape())
            || count * dim == 0
        {
            return Err(Failure::value(format!(
                "weights {:?}, means {:?} and covariances {:?} do not make mixtures",
                weights.shape(),
                means.shape(),
                covariances.shape()
            )));
        }
        Ok(MixturesView {
            weights: columns(weights)?,
            dim,
            means: means.as_slice()?,
            covariances: covariances.as_slice()?,
        })
    }
}

impl MixturesView<'_> {
    /// One row's components, apart from those of no weight.
    pub fn mixture(&self, row: usize) -> Result<Mixture, GmmError> {
        let (dim, mut components) = (self.dim, Components::new(self.dim));
        for (k, &weight) in self.weights.col(row).iter().enumerate() {
            if weight != 0.0 {
                let start = (row * self.weights.nrows() + k) * dim;
                let (mean, covariance) = components.push(weight);
                mean.copy_from_slice(&self.means[start..][..dim]);
                let start = start * dim % self.covariances.len();
                covariance.copy_from_slice(&self.covariances[start..][..dim * dim]);
            }
        }
        components.to_mixture()
    }
}

#[derive(FromPyObject)]
enum Proposals<'py> {
    Posterior(Bound<'py, Posterior>),
    Arrays(Mixtures<'py>),
}

#[pyfunction]
fn refine(
    py: Python<'_>,
    model: Forward,
    proposals: Option<Proposals<'_>>,
    y: Rows<'_>,
    noise: Sds<'_>,
    settings: Settings,
    first_row: usize,
) -> Outcome<Refined> {
    let (y, noise, settings) = (columns(&y)?, noise.noise()?, settings.build()?);
    let (posterior, given) = match &proposals {
        Some(Proposals::Posterior(posterior)) => (Some(&posterior.get().0), None),
        Some(Proposals::Arrays(mixtures)) => (None, Some(mixtures.view()?)),
        None => (None, None),
    };
    if given
        .as_ref()
        .is_some_and(|given| given.weights.ncols() != y.ncols())
    {
        return Err(Failure::value(
            "there must be one mixture for each observation",
        ));
    }
    model.run(py, y.ncols().saturating_sub(1) << 20, |model, caller| {
        let rows = match posterior {
            Some(posterior) => {
                gllim::refine(model, posterior, y, noise, settings, first_row, caller)?
            }
            None => Refiner::new(model, settings)?
                .observer(caller)
                .first_row(first_row as u64)
                .refine(y, gllim::whole_error(noise), &|row| {
                    Ok(given.as_ref().map(|given| given.mixture(row)).transpose()?)
                })?,
        };
        Ok(Refined::new(rows, model.n_parameters()))
    })
}

#[pyfunction]
fn invert(
    py: Python<'_>,
    model: Forward,
    y: Rows<'_>,
    noise: Sds<'_>,
    training: Simulated<'_>,
    settings: Settings,
) -> Outcome<Refined> {
    let (y, noise) = (columns(&y)?, noise.noise()?);
    let (training, settings) = (training.build()?, settings.build()?);
    model.run(py, usize::MAX, |model, caller| {
        let rows = gllim::invert(model, y, noise, &training, settings, caller)?;
        Ok(Refined::new(rows, model.n_parameters()))
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Refined>()?;
    module.add_function(wrap_pyfunction!(refine, module)?)?;
    module.add_function(wrap_pyfunction!(invert, module)?)
}
