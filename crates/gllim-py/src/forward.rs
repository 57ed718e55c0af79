//! Forward models: the built-in ones, and Python functions.

use std::sync::Arc;

use forward_models::{
    BuiltIn, ForwardModel, FunctionModel, Geometry, Hapke, HapkeSettings, ModelError, Shkuratov,
    ShkuratovSettings, SimulationNoise, SimulationSettings, TestModel,
};
use numpy::PyReadonlyArrayDyn;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arrays::{Array, Rows, array, columns, zeros};
use crate::failure::{Failure, Outcome};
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
        geometries: Vec<[f64; 3]>,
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
        Ok(Self(Hapke::new(angles(geometries), settings)?.into()))
    }

    #[staticmethod]
    fn shkuratov(
        geometries: Vec<[f64; 3]>,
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
        Ok(Self(Shkuratov::new(angles(geometries), settings)?.into()))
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

fn angles(geometries: Vec<[f64; 3]>) -> Vec<Geometry> {
    geometries.into_iter().map(Geometry::from).collect()
}

/// An argument that is a forward model.
#[derive(FromPyObject)]
pub enum Forward {
    BuiltIn(Py<BuiltInModel>),
    /// A `gllim.FunctionModel`.
    Function {
        #[pyo3(attribute("_bounds"))]
        bounds: Vec<[f64; 2]>,
        #[pyo3(attribute("_names"))]
        names: Option<Vec<String>>,
        #[pyo3(attribute("_n_bands"))]
        n_bands: usize,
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
                bounds,
                names,
                n_bands,
                values,
                slopes,
            } => {
                let values = values.bind(caller, bounds.len());
                let mut model = FunctionModel::batched(bounds.clone(), *n_bands, values)?;
                if let Some(names) = names {
                    model = model.with_names(names)?;
                }
                if let Some(slopes) = slopes {
                    model = model.with_jacobian(slopes.bind(caller, bounds.len()));
                }
                work(&model, caller)
            }
        })
    }
}

/// A Python function from an array of points to a C-ordered float64 array.
pub struct Callback(Arc<Py<PyAny>>);

impl FromPyObject<'_, '_> for Callback {
    type Error = PyErr;

    fn extract(function: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Ok(Self(Arc::new(function.to_owned().unbind())))
    }
}

impl Callback {
    fn bind(
        &self,
        caller: &Caller,
        width: usize,
    ) -> impl Fn(&[f64], &mut [f64]) -> Result<(), ModelError> + Send + Sync + 'static {
        let (function, caller) = (self.0.clone(), caller.clone());
        move |points, out| {
            let (function, points) = (function.clone(), points.to_vec());
            let values = caller.ask(move |py| {
                let shape = [points.len() / width, width];
                let values = function.bind(py).call1((array(py, points, &shape)?,))?;
                Ok(values
                    .extract::<PyReadonlyArrayDyn<f64>>()?
                    .as_slice()?
                    .to_vec())
            })?;
            if values.len() != out.len() {
                return Err("it returned an array of the wrong size".into());
            }
            out.copy_from_slice(&values);
            Ok(())
        }
    }
}

/// The parameters' names, and the number of bands.
#[pyfunction]
fn describe(py: Python<'_>, model: Forward) -> Outcome<(Vec<String>, usize)> {
    model.run(py, 0, |model, _| {
        Ok((model.parameter_names(), model.n_bands()))
    })
}

/// Roughly the operations in one evaluation of a model.
const POINT_COST: usize = 500;

#[pyfunction]
fn evaluate<'py>(py: Python<'py>, model: Forward, x: Rows<'py>) -> Outcome<Array<'py>> {
    let x = columns(&x)?;
    let (y, bands) = model.run(py, x.ncols() * POINT_COST, |model, _| {
        Ok((forward_models::evaluate(model, x)?, model.n_bands()))
    })?;
    array(py, y, &[x.ncols(), bands])
}

/// Cube coordinates to physical units, or back.
#[pyfunction]
fn convert<'py>(
    py: Python<'py>,
    model: Forward,
    x: Rows<'py>,
    to_physical: bool,
) -> Outcome<Array<'py>> {
    let x = columns(&x)?;
    let converted = model.run(py, 0, |model, _| {
        if x.nrows() != model.n_parameters() {
            return Err(Failure::value("x needs one column for each parameter"));
        }
        let mut values = zeros(&[x.ncols(), x.nrows()])?;
        for (out, point) in values.chunks_exact_mut(x.nrows()).zip(x.col_iter()) {
            for (parameter, (out, &value)) in out.iter_mut().zip(point.iter()).enumerate() {
                *out = match to_physical {
                    true => model.to_physical(parameter, value),
                    false => model.to_unit(parameter, value),
                };
            }
        }
        Ok(values)
    })?;
    array(py, converted, &[x.ncols(), x.nrows()])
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
    relative: bool,
    design: String,
    seed: u64,
}

impl Simulating {
    pub fn build(self) -> Outcome<SimulationSettings> {
        let noise = match (self.noise, self.relative) {
            (Levels::One(sd), false) => SimulationNoise::Absolute(sd),
            (Levels::One(fraction), true) => SimulationNoise::Relative(fraction),
            (Levels::PerBand(sds), false) => SimulationNoise::PerBand(sds),
            (Levels::PerBand(_), true) => {
                return Err(Failure::value("relative noise must be one number"));
            }
        };
        Ok(SimulationSettings {
            design: self.design.parse()?,
            noise,
            seed: self.seed,
        })
    }
}

#[pyfunction]
fn simulate<'py>(
    py: Python<'py>,
    model: Forward,
    count: usize,
    settings: Simulating,
) -> Outcome<(Array<'py>, Array<'py>)> {
    let settings = settings.build()?;
    let simulation = model.run(py, count.saturating_mul(POINT_COST), |model, caller| {
        Ok(forward_models::simulate(model, count, &settings, caller)?)
    })?;
    let ((parameters, kept), bands) = (simulation.x().shape(), simulation.y().nrows());
    let (x, y) = simulation.into_parts();
    Ok((
        array(py, x, &[kept, parameters])?,
        array(py, y, &[kept, bands])?,
    ))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<BuiltInModel>()?;
    module.add_function(wrap_pyfunction!(describe, module)?)?;
    module.add_function(wrap_pyfunction!(evaluate, module)?)?;
    module.add_function(wrap_pyfunction!(convert, module)?)?;
    module.add_function(wrap_pyfunction!(simulate, module)?)
}
