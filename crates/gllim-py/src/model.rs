//! A fitted GLLiM.

use std::path::PathBuf;
use std::sync::OnceLock;

use gllim::gllim_core::{AnyCovariance, Component, Dimensions, Expectation, Parameters, Predictor};
use gllim::{ClosedForm, Gllim, Trained};
use numpy::PyReadonlyArrayDyn;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};
use vecmath::packed_columns;

use crate::arrays::{Array, Rows, Sds, array, columns};
use crate::conditional::{Posterior, Prediction};
use crate::failure::Outcome;
use crate::forward::{BuiltInModel, Forward};
use crate::priors::Priors;
use crate::problem::Measured;
use crate::refinement::Mixtures;
use crate::run;
use crate::stored::Reduced;

#[pyclass(frozen, module = "gllim._native")]
pub struct Model {
    pub trained: Trained,
    closed_form: OnceLock<ClosedForm>,
    predictor: OnceLock<Predictor>,
    expectation: OnceLock<Expectation>,
}

impl From<Trained> for Model {
    fn from(trained: Trained) -> Self {
        Self {
            trained,
            closed_form: OnceLock::new(),
            predictor: OnceLock::new(),
            expectation: OnceLock::new(),
        }
    }
}

impl Model {
    pub fn gllim(&self) -> &Gllim {
        self.trained.model()
    }

    fn closed_form(&self) -> &ClosedForm {
        self.closed_form.get_or_init(|| self.trained.closed_form())
    }

    /// Roughly the operations in a pass over this many samples.
    pub fn cost(&self, samples: usize) -> usize {
        let size = self.gllim().dimensions();
        samples.saturating_mul(size.components * (size.bands + 16) * (size.latent() + 1))
    }

    /// Gives this model's names, prior and forward model to a later state of it.
    pub fn lend_names(&self, later: Trained) -> Outcome<Trained> {
        Ok(later.described_as(&self.trained)?)
    }

    /// The factors for a pass over pairs, which are kept: they cost far more than one pair does.
    pub fn expectation(&self) -> Outcome<&Expectation> {
        if let Some(known) = self.expectation.get() {
            return Ok(known);
        }
        let new = Expectation::new(self.gllim())?;
        Ok(self.expectation.get_or_init(|| new))
    }
}

#[pymethods]
impl Model {
    #[new]
    fn from_bytes(bytes: &[u8]) -> Outcome<Self> {
        Ok(gllim_io::model_from_bytes(bytes)?.into())
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> Outcome<Reduced<'py>> {
        let bytes = gllim_io::model_to_bytes(&this.get().trained)?;
        Ok((this.get_type(), (PyBytes::new(this.py(), &bytes),)))
    }

    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> Outcome<Self> {
        Ok(py.detach(|| gllim_io::load_model(&path))?.into())
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> Outcome<()> {
        Ok(py.detach(|| gllim_io::save_model(&path, &self.trained))?)
    }

    /// From Pi, A, B, C, Gamma and Sigma, with the sizes K, L_t, L_w and D.
    #[staticmethod]
    fn from_parameters(
        arrays: [PyReadonlyArrayDyn<'_, f64>; 6],
        sizes: [usize; 4],
        gamma: &str,
        sigma: &str,
    ) -> Outcome<Self> {
        let [components, observed, hidden, bands] = sizes;
        let values = |i: usize| arrays[i].as_slice().map(<[f64]>::to_vec);
        let model = Gllim::from_parameters(&Parameters {
            dimensions: Dimensions {
                components,
                observed,
                hidden,
                bands,
            },
            gamma_kind: gamma.parse()?,
            sigma_kind: sigma.parse()?,
            pi: values(0)?,
            a: values(1)?,
            b: values(2)?,
            c: values(3)?,
            gamma: values(4)?,
            sigma: values(5)?,
        })?;
        Ok(Trained::new(model).into())
    }

    /// Pi, A, B, C, Gamma and Sigma, with a row for each component.
    fn parameters<'py>(&self, py: Python<'py>) -> Outcome<Vec<Array<'py>>> {
        let Parameters {
            pi,
            a,
            b,
            c,
            gamma,
            sigma,
            ..
        } = self.gllim().parameters();
        self.by_component(py, [pi, a, b, c, gamma, sigma])
    }

    /// As `parameters`, for the model turned round.
    fn inverse_parameters<'py>(&self, py: Python<'py>) -> Outcome<Vec<Array<'py>>> {
        let mut all: [Vec<f64>; 6] = Default::default();
        for inverse in py.detach(|| self.gllim().inverse_parameters()) {
            all[0].push(inverse.weight);
            all[1].extend(&*packed_columns(inverse.a.transpose()));
            all[2].extend(inverse.b);
            all[3].extend(inverse.c);
            all[4].extend(&*packed_columns(inverse.gamma.as_ref()));
            all[5].extend(&*packed_columns(inverse.sigma.as_ref()));
        }
        self.by_component(py, all)
    }

    /// The weights, means and covariances of the joint mixture, with a row for each component.
    fn to_joint<'py>(&self, py: Python<'py>) -> Outcome<Vec<Array<'py>>> {
        let joint = self.gllim().to_joint()?.to_components();
        let parts = [joint.weights(), joint.means(), joint.covariances()];
        self.by_component(py, parts.map(<[f64]>::to_vec))
    }

    #[staticmethod]
    fn from_joint(joint: Mixtures<'_>, n_observed: usize) -> Outcome<Self> {
        let joint = joint.view()?.mixture(0)?;
        Ok(Trained::new(Gllim::from_joint(&joint, n_observed)?).into())
    }

    /// K, L_t, L_w and D.
    #[getter]
    fn sizes(&self) -> (usize, usize, usize, usize) {
        let size = self.gllim().dimensions();
        (size.components, size.observed, size.hidden, size.bands)
    }

    /// The types of Gamma and Sigma.
    #[getter]
    fn kinds(&self) -> (&'static str, &'static str) {
        let model = self.gllim();
        (
            model.gamma_structure().name(),
            model.sigma_structure().name(),
        )
    }

    /// The tails, what is tied, and the number of models unless the fit chose it.
    #[getter]
    fn family(&self) -> (String, String, Option<usize>) {
        let model = self.gllim();
        (
            model.tails().to_string(),
            model.tied().to_string(),
            (!model.is_chosen_ensemble()).then(|| model.n_models()),
        )
    }

    #[getter]
    fn member_sizes(&self) -> Vec<usize> {
        self.gllim().member_sizes()
    }

    fn with_member_sizes(&self, sizes: Vec<usize>) -> Outcome<Self> {
        Ok(Trained::new(self.gllim().with_member_sizes(sizes)?).into())
    }

    #[getter]
    fn degrees_of_freedom(&self) -> Option<&[f64]> {
        self.gllim().degrees_of_freedom()
    }

    fn with_degrees_of_freedom(&self, degrees: Vec<f64>) -> Outcome<Self> {
        Ok(Trained::new(self.gllim().clone().with_degrees_of_freedom(degrees)?).into())
    }

    /// For each component, each band's block.
    #[getter]
    fn blocks(&self) -> Option<Vec<Vec<usize>>> {
        let labels = |component: &Component| match &component.sigma {
            AnyCovariance::Blocks(blocks) => Some(blocks.partition().labels()),
            _ => None,
        };
        self.gllim().components().iter().map(labels).collect()
    }

    fn members(&self) -> Outcome<Vec<Self>> {
        let described = |member| Ok(Trained::new(member).described_as(&self.trained)?.into());
        self.gllim().members().into_iter().map(described).collect()
    }

    /// It takes the first one's names and prior.
    #[staticmethod]
    fn ensemble(models: Vec<PyRef<'_, Self>>) -> Outcome<Self> {
        let members = Vec::from_iter(models.iter().map(|model| model.gllim().clone()));
        let ensemble = Trained::new(Gllim::ensemble(&members)?);
        Ok(ensemble.described_as(&models[0].trained)?.into())
    }

    /// The names of the columns of x, and of y.
    #[getter]
    fn names(&self) -> (&[String], &[String]) {
        (self.trained.parameter_names(), self.trained.band_names())
    }

    fn with_names(&self, parameters: Vec<String>, bands: Vec<String>) -> Outcome<Self> {
        Ok(self.trained.clone().with_names(parameters, bands)?.into())
    }

    #[getter]
    fn forward_model(&self) -> Option<BuiltInModel> {
        self.trained.forward().cloned().map(BuiltInModel)
    }

    #[getter]
    fn priors(&self) -> Option<Priors> {
        self.trained.priors().cloned().map(Priors)
    }

    /// Keeps a built-in model, and the prior of any.
    fn with_forward_model(&self, py: Python<'_>, forward: Forward) -> Outcome<Self> {
        let trained = self.trained.clone();
        if let Forward::BuiltIn(model) = &forward {
            return Ok(trained.with_forward(model.get().0.clone())?.into());
        }
        forward.run(py, 0, |model, _| {
            let priors = Trained::new(self.gllim().clone()).check_prior_of(model)?;
            Ok(trained.with_priors(priors)?.into())
        })
    }

    /// The type and value of the fit's floor, unless that was the default.
    #[getter]
    fn floor(&self) -> Option<(&'static str, f64)> {
        use gllim::gllim_core::VarianceFloor;
        match self.trained.report()?.floor {
            floor if floor == VarianceFloor::default() => None,
            VarianceFloor::Absolute(value) => Some(("absolute", value)),
            VarianceFloor::Relative(value) => Some(("relative", value)),
            VarianceFloor::Added(value) => Some(("added", value)),
        }
    }

    /// The fields of `gllim.FitReport`.
    fn report<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
        let Some(report) = self.trained.report() else {
            return Ok(None);
        };
        let repairs = report.repairs.iter();
        let repairs = repairs.map(|it| (it.iteration, it.component, it.kind.to_string()));
        let fields = PyDict::new(py);
        fields.set_item("n_samples", report.n_samples)?;
        fields.set_item("initial_log_likelihood", report.initial_log_likelihood)?;
        fields.set_item("history", &report.history)?;
        let converged = report.stop == gllim::gllim_core::Stop::Converged;
        fields.set_item("converged", converged)?;
        fields.set_item("repairs", repairs.collect::<Vec<_>>())?;
        fields.set_item("outliers", &report.outliers)?;
        fields.set_item("starts", &report.starts)?;
        Ok(Some(fields))
    }

    fn summary(&self) -> String {
        self.trained.to_string()
    }

    fn log_likelihood<'py>(
        &self,
        py: Python<'py>,
        x: Rows<'py>,
        y: Rows<'py>,
    ) -> Outcome<Array<'py>> {
        let (x, y) = (columns(&x)?, columns(&y)?);
        let values = run::sized(py, self.cost(x.ncols()), |caller| {
            Ok(self.expectation()?.log_likelihood(x, y, caller)?)
        })?;
        array(py, values, &[x.ncols()])
    }

    fn bic(&self, py: Python<'_>, x: Rows<'_>, y: Rows<'_>) -> Outcome<f64> {
        let (x, y) = (columns(&x)?, columns(&y)?);
        run::sized(py, self.cost(x.ncols()), |_| Ok(self.gllim().bic(x, y)?))
    }

    fn invert(&self, py: Python<'_>, y: Rows<'_>, noise: Sds<'_>) -> Outcome<Posterior> {
        let (y, noise) = (columns(&y)?, noise.noise()?);
        run::sized(py, self.cost(y.ncols()), |caller| {
            Ok(Posterior(
                self.closed_form().posterior(0, y, noise, caller)?,
            ))
        })
    }

    /// The posterior under the Gaussian noise that is nearest to the observations' own.
    fn guide(&self, py: Python<'_>, measured: Measured<'_>) -> Outcome<Posterior> {
        let measured = measured.lend()?;
        run::sized(py, self.cost(measured.values.ncols()), |caller| {
            measured.observations(caller, 0, |observations| {
                Ok(Posterior(
                    self.closed_form()
                        .approximate_posterior(observations, caller)?,
                ))
            })
        })
    }

    fn forward(&self, py: Python<'_>, x: Rows<'_>, noise: Sds<'_>) -> Outcome<Prediction> {
        let (x, noise) = (columns(&x)?, noise.noise()?);
        run::sized(py, self.cost(x.ncols()), |_| {
            let predictor = self.predictor.get_or_init(|| self.gllim().predictor());
            Ok(Prediction {
                prediction: predictor.forward(x, noise)?,
                shared_noise: noise.per_observation().is_none(),
            })
        })
    }
}

impl Model {
    fn by_component<'py>(
        &self,
        py: Python<'py>,
        arrays: impl IntoIterator<Item = Vec<f64>>,
    ) -> Outcome<Vec<Array<'py>>> {
        let components = self.gllim().n_components();
        let rows = |values: Vec<f64>| {
            let shape = [components, values.len() / components];
            array(py, values, &shape)
        };
        arrays.into_iter().map(rows).collect()
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Model>()
}
