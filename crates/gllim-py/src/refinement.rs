//! Importance sampling, and the whole job.

use std::sync::Arc;

use faer::MatRef;
use forward_models::{AnySampler, Imis, Plain, RefineSettings, Refiner};
use gllim::gmm::{Components, GmmError, Mixture};
use gllim::{Inversion, amortise};
use numpy::{PyReadonlyArray3, PyReadonlyArray4, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::arrays::{Rows, columns};
use crate::conditional::Posterior;
use crate::failure::{Failure, Outcome};
use crate::forward::Forward;
use crate::problem::{Law, Measured};
use crate::refined::Refined;
use crate::settings::Simulated;
use crate::stored::{self, Reduced};

/// What `gllim._refined.refine_settings` makes.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Settings {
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
    pub fn build(self) -> Outcome<RefineSettings> {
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

/// What a first pass over some observations learns.
#[pyclass(frozen, module = "gllim._native")]
struct Pilot(gllim::Pilot);

#[pymethods]
impl Pilot {
    #[new]
    fn from_bytes(bytes: &[u8]) -> Outcome<Self> {
        stored::parse("pilot", bytes).map(Self)
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> Outcome<Reduced<'py>> {
        stored::reduce(this, "pilot", &this.get().0)
    }

    /// Also checks the observations.
    #[staticmethod]
    fn of(py: Python<'_>, model: Forward, measured: Measured<'_>, first_row: u64) -> Outcome<Self> {
        let measured = measured.lend()?;
        model.run(py, 0, |model, caller| {
            measured.observations(caller, first_row, |observations| {
                gllim::check_observations(model, observations)?;
                Ok(Self(gllim::Pilot::of(observations)))
            })
        })
    }

    fn __add__(&self, other: &Self) -> Self {
        Self(self.0.merged(&other.0))
    }

    #[getter]
    fn n_rows(&self) -> usize {
        self.0.n_rows()
    }

    /// The `kept_draws` for this many rows.
    #[staticmethod]
    fn kept_draws(n_rows: usize, settings: Settings) -> Outcome<Option<usize>> {
        Ok(gllim::Pilot::sparing_memory(n_rows, settings.build()?).kept_draws)
    }

    /// Trains as asked, or else as much as the rows repay.
    fn proposal(
        &self,
        py: Python<'_>,
        model: Forward,
        law: Law,
        training: Option<Simulated<'_>>,
        settings: Settings,
    ) -> Outcome<Option<Proposal>> {
        let (training, settings) = (
            training.map(Simulated::build).transpose()?,
            settings.build()?,
        );
        model.run(py, usize::MAX, |model, caller| {
            let (likelihood, training) = (law.bind(caller), training.as_ref());
            let inversion =
                Inversion::automatic(model, &self.0, &*likelihood, settings, training, caller)?;
            Ok(inversion.proposal().cloned().map(Proposal))
        })
    }
}

/// What guides the sampler for every row of a job.
#[pyclass(frozen, module = "gllim._native")]
struct Proposal(Arc<amortise::Proposal>);

#[pymethods]
impl Proposal {
    #[new]
    fn from_bytes(bytes: &[u8]) -> Outcome<Self> {
        stored::parse("proposal", bytes).map(Self)
    }

    #[getter]
    fn shared_misfit(&self) -> bool {
        self.0.shared_misfit()
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> Outcome<Reduced<'py>> {
        stored::reduce(this, "proposal", &this.get().0)
    }
}

#[derive(FromPyObject)]
enum Guide<'py> {
    Proposal(Bound<'py, Proposal>),
    Posterior(Bound<'py, Posterior>),
    Arrays(Mixtures<'py>),
}

#[pyfunction]
fn refine(
    py: Python<'_>,
    model: Forward,
    guide: Option<Guide<'_>>,
    measured: Measured<'_>,
    settings: Settings,
    first_row: u64,
) -> Outcome<Refined> {
    let (measured, settings) = (measured.lend()?, settings.build()?);
    let (mut proposal, mut posterior, mut mixtures) = (None, None, None);
    match &guide {
        Some(Guide::Proposal(given)) => proposal = Some(given.get().0.clone()),
        Some(Guide::Posterior(given)) => posterior = Some(&given.get().0),
        Some(Guide::Arrays(given)) => mixtures = Some(given.view()?),
        None => {}
    }
    let count = measured.values.ncols();
    if mixtures
        .as_ref()
        .is_some_and(|given| given.weights.ncols() != count)
    {
        return Err(Failure::value(
            "there must be one mixture for each observation",
        ));
    }
    model.run(py, count.saturating_sub(1) << 20, |model, caller| {
        measured.observations(caller, first_row, |observations| {
            let (dim, keeps_draws) = (model.n_parameters(), settings.kept_draws != Some(0));
            let inversion = Inversion::sampling(model, proposal, settings)?;
            let rows = match (posterior, mixtures) {
                (Some(posterior), _) => {
                    gllim::refine_observations(model, posterior, observations, settings, caller)?
                }
                (_, Some(mixtures)) => Refiner::new(model, settings)?
                    .observer(caller)
                    .refine_observations(observations, &|row| Ok(Some(mixtures.mixture(row)?)))?,
                _ if keeps_draws => inversion.posteriors(observations, caller)?,
                _ => return Ok(inversion.packed_posteriors(observations, caller)?.into()),
            };
            match keeps_draws {
                true => Ok(Refined::new(rows, dim)),
                false => Refined::packed(rows, dim),
            }
        })
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Refined>()?;
    module.add_class::<Pilot>()?;
    module.add_class::<Proposal>()?;
    module.add_function(wrap_pyfunction!(refine, module)?)
}
