//! Forward models: the built-in ones, and Python functions.

use forward_models::inverse_problem::{no_given, priors_of};
use forward_models::{
    AnyLikelihood, BuiltIn, ForwardModel, FunctionModel, Geometry, Hapke, HapkeSettings, Shkuratov,
    ShkuratovSettings, SimulationNoise, SimulationSettings, TestModel,
};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arrays::{Array, Rows, array, columns};
use crate::callback::Callback;
use crate::failure::{Failure, Outcome};
use crate::priors::Priors;
use crate::problem::Law;
use crate::run::{self, Caller};

/// A built-in model.
#[pyclass(frozen, module = "gllim._native")]
pub struct BuiltInModel(pub BuiltIn);

#[pymethods]
impl BuiltInModel {
    #[staticmethod]
    fn test() -> Self {
        Self(TestModel.into())
    }

    #[staticmethod]
    fn hapke(
        geometries: Geometries,
        parameters: usize,
        h_function: &str,
        max_roughness: f64,
        b0: f64,
        h: f64,
    ) -> Outcome<Self> {
        let settings = HapkeSettings {
            parameters,
            h_function: h_function.parse()?,
            max_roughness,
            b0,
            h,
        };
        let model = match geometries {
            Geometries::Shared(rows) => Hapke::new(angles(rows), settings),
            Geometries::Own(n_bands) => Hapke::per_observation(n_bands, settings),
        };
        Ok(Self(model?.into()))
    }

    #[staticmethod]
    fn shkuratov(
        geometries: Geometries,
        scale: Option<Vec<f64>>,
        offset: Option<Vec<f64>>,
        exponent: &str,
    ) -> Outcome<Self> {
        let mut default = ShkuratovSettings::default();
        if let Some(given) = scale.as_ref().or(offset.as_ref()) {
            default.scale.truncate(given.len());
            default.offset.truncate(given.len());
        }
        let settings = ShkuratovSettings {
            scale: scale.unwrap_or(default.scale),
            offset: offset.unwrap_or(default.offset),
            exponent: exponent.parse()?,
        };
        let model = match geometries {
            Geometries::Shared(rows) => Shkuratov::new(angles(rows), settings),
            Geometries::Own(n_bands) => Shkuratov::per_observation(n_bands, settings),
        };
        Ok(Self(model?.into()))
    }

    fn with_prior(&self, changes: &Priors) -> Outcome<Self> {
        Ok(Self(self.0.with_prior(&changes.0)?))
    }

    /// Whether its prior is not the model's own.
    #[getter]
    fn is_changed(&self) -> bool {
        matches!(self.0, BuiltIn::WithPrior(_))
    }

    #[getter]
    fn name(&self) -> &'static str {
        self.0.name()
    }

    /// The arguments of the Python class that makes this model.
    fn settings<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let dict = PyDict::new(py);
        if let Some(geometries) = self.0.geometries() {
            let rows = geometries.iter();
            let rows = rows.map(|row| [row.incidence, row.emergence, row.azimuth]);
            dict.set_item("geometries", rows.collect::<Vec<_>>())?;
        } else if self.0.n_given() > 0 {
            dict.set_item("geometries", self.0.n_bands())?;
        }
        match self.0.base() {
            BuiltIn::Test(_) | BuiltIn::WithPrior(_) => {}
            BuiltIn::Hapke(model) => {
                let settings = model.settings();
                dict.set_item("parameters", settings.parameters)?;
                dict.set_item("h_function", settings.h_function.name())?;
                dict.set_item("max_roughness", settings.max_roughness)?;
                dict.set_item("b0", settings.b0)?;
                dict.set_item("h", settings.h)?;
            }
            BuiltIn::Shkuratov(model) => {
                let settings = model.settings();
                dict.set_item("scale", &settings.scale)?;
                dict.set_item("offset", &settings.offset)?;
                dict.set_item("exponent", settings.exponent.name())?;
            }
        }
        Ok(dict)
    }
}

#[derive(FromPyObject)]
enum Geometries {
    Shared(Vec<[f64; 3]>),
    /// How many each observation brings.
    Own(usize),
}

fn angles(geometries: Vec<[f64; 3]>) -> Vec<Geometry> {
    geometries.into_iter().map(Geometry::from).collect()
}

/// An argument that is a forward model.
#[derive(FromPyObject)]
pub enum Forward {
    BuiltIn(Py<BuiltInModel>),
    /// A `gllim.FunctionModel`.
    Function {
        #[pyo3(attribute("_first_prior"))]
        prior: Py<Priors>,
        #[pyo3(attribute("_changed_prior"))]
        changes: Option<Py<Priors>>,
        given: Vec<String>,
        n_bands: usize,
        #[pyo3(attribute("_band_names"))]
        band_names: Option<Vec<String>>,
        #[pyo3(attribute("_values"))]
        values: Callback,
        #[pyo3(attribute("_slopes"))]
        slopes: Option<Callback>,
    },
}

impl Forward {
    /// Lends the model to `work`, which runs as in [`run::sized`].
    pub fn run<T: Send>(
        &self,
        py: Python<'_>,
        cost: usize,
        work: impl FnOnce(&dyn ForwardModel, &Caller) -> Outcome<T> + Send,
    ) -> Outcome<T> {
        run::sized(py, cost, |caller| match self {
            Self::BuiltIn(model) => work(&model.get().0, caller),
            Self::Function {
                prior,
                changes,
                given,
                n_bands,
                band_names,
                values,
                slopes,
            } => {
                let prior = prior.get().0.clone();
                let (width, values, own) = (prior.n_columns(), values.clone(), caller.clone());
                let function = move |x: Vec<f64>, given| {
                    let count = x.len() / width;
                    values.call(&own, (count, x), (count, given))
                };
                let mut model =
                    FunctionModel::from_batches(prior, given.clone(), *n_bands, function)?;
                if let Some(names) = band_names {
                    model = model.with_band_names(names.clone())?;
                }
                if let Some(changes) = changes {
                    model = model.with_prior(&changes.get().0)?;
                }
                if let Some(slopes) = slopes.clone() {
                    let own = caller.clone();
                    model = model.with_given_jacobian(move |x, given, out| {
                        slopes.call_into(&own, (1, x.to_vec()), given.to_vec(), out)
                    });
                }
                work(&model.with_large_batches(), caller)
            }
        })
    }
}

/// The prior, the number of bands, and the names of the given inputs.
#[pyfunction]
fn describe(py: Python<'_>, model: Forward) -> Outcome<(Priors, usize, Vec<String>)> {
    model.run(py, 0, |model, _| {
        Ok((
            Priors(priors_of(model)?),
            model.n_bands(),
            model.given_names().to_vec(),
        ))
    })
}

/// Roughly the operations in one evaluation of a model.
const POINT_COST: usize = 500;

#[pyfunction]
fn evaluate<'py>(
    py: Python<'py>,
    model: Forward,
    x: Rows<'py>,
    given: Option<Rows<'py>>,
) -> Outcome<Array<'py>> {
    let x = columns(&x)?;
    let given = given.as_ref().map_or(Ok(no_given(x.ncols())), columns)?;
    let (y, bands) = model.run(py, x.ncols() * POINT_COST, |model, _| {
        Ok((
            forward_models::evaluate_given(model, x, given)?,
            model.n_bands(),
        ))
    })?;
    array(py, y, &[x.ncols(), bands])
}

#[derive(FromPyObject)]
enum Levels {
    PerBand(Vec<f64>),
    One(f64),
}

/// What `gllim._settings.simulation_settings` makes.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Simulating {
    noise: Levels,
    law: Law,
    relative: bool,
    design: String,
    seed: u64,
}

impl Simulating {
    pub fn build(self) -> Outcome<SimulationSettings> {
        let Law::BuiltIn(likelihood) = self.law else {
            return Err(Failure::value("a Custom likelihood cannot simulate noise"));
        };
        let gaussian = likelihood == AnyLikelihood::Gaussian;
        let noise = match (self.noise, gaussian, self.relative) {
            (Levels::One(sd), true, false) => SimulationNoise::Absolute(sd),
            (Levels::One(fraction), true, true) => SimulationNoise::Relative(fraction),
            (Levels::PerBand(sds), true, false) => SimulationNoise::PerBand(sds),
            (_, _, true) => return Err(Failure::value("relative noise must be one number")),
            (Levels::One(level), ..) => SimulationNoise::Likelihood(likelihood, vec![level]),
            (Levels::PerBand(levels), ..) => SimulationNoise::Likelihood(likelihood, levels),
        };
        Ok(SimulationSettings {
            design: self.design.parse()?,
            noise,
            seed: self.seed,
        })
    }
}

/// The points, their values, and the row of the given inputs that each took.
#[pyfunction]
fn simulate<'py>(
    py: Python<'py>,
    model: Forward,
    count: usize,
    settings: Simulating,
    given: Option<Rows<'py>>,
) -> Outcome<(Array<'py>, Array<'py>, Vec<usize>)> {
    let settings = settings.build()?;
    let given = given.as_ref().map_or(Ok(no_given(1)), columns)?;
    let simulation = model.run(py, count.saturating_mul(POINT_COST), |model, caller| {
        Ok(forward_models::simulate_given(
            model, count, given, &settings, caller,
        )?)
    })?;
    let ((parameters, kept), bands) = (simulation.x().shape(), simulation.y().nrows());
    let given_rows = simulation.given_columns().to_vec();
    let (x, y) = simulation.into_parts();
    Ok((
        array(py, x, &[kept, parameters])?,
        array(py, y, &[kept, bands])?,
        given_rows,
    ))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<BuiltInModel>()?;
    module.add_function(wrap_pyfunction!(describe, module)?)?;
    module.add_function(wrap_pyfunction!(evaluate, module)?)?;
    module.add_function(wrap_pyfunction!(simulate, module)?)
}
