//! Inducing point selectors, and the quality of their points.

use faer::{Mat, MatRef};
use gllim::inducing_offline::{Greedy, Problem, Quality};
use gllim::kernels::AnyKernel;
use gllim::select::{Algorithm, AnySelector, FittedTargets, Scaling, Settings};
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arrays::{Array, Rows, columns, rows_of};
use crate::failure::Outcome;
use crate::kernels::Kernel;
use crate::run;
use crate::states::{State, update_cost};

/// Roughly the operations that a selector spends on each coordinate of the data.
const COORDINATE_COST: usize = 1000;

/// The arguments of one selection, as `gllim.inducing` gathers them.
#[derive(FromPyObject)]
struct Data<'py>(
    Rows<'py>,
    Option<Bound<'py, Kernel>>,
    Option<PyReadonlyArray1<'py, f64>>,
    Option<(PyReadonlyArray1<'py, f64>, Option<f64>)>,
);

impl Data<'_> {
    /// Runs `work` on the problem, with the GIL released. Targets with no noise variance get a fitted
    /// one, and a fitted kernel for `m` points unless there is a kernel.
    fn solve<T: Send>(
        &self,
        (seed, m): (u64, Option<usize>),
        scaling: Option<&Scaling>,
        work: impl FnOnce(&Problem<'_>) -> Outcome<T> + Send,
    ) -> Outcome<T> {
        let Self(x, kernel, weights, targets) = self;
        let kernel = kernel.as_ref().map(|kernel| &kernel.get().0);
        let mut problem = Problem::new(columns(x)?).seed(seed);
        if let Some(kernel) = kernel {
            problem = problem.kernel(kernel);
        }
        if let Some(weights) = weights {
            problem = problem.weights(weights.as_slice()?);
        }
        let mut unfitted = None;
        match targets {
            Some((y, Some(variance))) => problem = problem.targets(y.as_slice()?, *variance),
            Some((y, None)) => unfitted = Some(y.as_slice()?),
            None => {}
        }
        let cost =
            (problem.points.nrows() * problem.points.ncols()).saturating_mul(COORDINATE_COST);
        run::sized(x.py(), cost, |caller| {
            let problem = problem.observer(caller);
            let Some(y) = unfitted else {
                return work(&problem);
            };
            let (scaled, mut seen) = (
                scaling.map(|scaling| scaling.apply(problem.points)),
                problem,
            );
            seen.points = scaled.as_ref().map_or(problem.points, Mat::as_ref);
            let kernel = (kernel.cloned().unwrap_or_default(), kernel.is_none());
            work(&FittedTargets::new(&seen, y, kernel, m)?.pose(problem))
        })
    }
}

/// Any algorithm with its settings.
#[pyclass(frozen, module = "gllim._native")]
pub struct Selector(pub AnySelector);

/// Converts [`Settings`] from and to a dictionary of those that are set.
macro_rules! settings_by_name {
    ($($name:ident),*) => {
        fn read_settings(given: &Bound<'_, PyDict>) -> PyResult<Settings> {
            Ok(Settings {
                $($name: given.get_item(stringify!($name))?.map(|value| value.extract()).transpose()?.flatten(),)*
            })
        }

        fn write_settings<'py>(py: Python<'py>, settings: &Settings) -> PyResult<Bound<'py, PyDict>> {
            let written = PyDict::new(py);
            $(written.set_item(stringify!($name), settings.$name)?;)*
            Ok(written)
        }
    };
}
settings_by_name!(
    m, s, max_iter, tol, eps, lloyd, voronoi, rho, kmin, kmax, eta
);

#[pymethods]
impl Selector {
    #[new]
    fn new(algorithm: &str, settings: &Bound<'_, PyDict>) -> Outcome<Self> {
        Ok(Self(AnySelector::new(
            algorithm.parse()?,
            read_settings(settings)?,
        )?))
    }

    fn settings<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        write_settings(py, self.0.settings())
    }

    fn select<'py>(
        &self,
        py: Python<'py>,
        data: Data<'py>,
        scale: bool,
        seed: u64,
    ) -> Outcome<(Array<'py>, Option<Vec<usize>>, bool)> {
        let scaling = scale.then_some(columns(&data.0)?).map(Scaling::of);
        let chosen =
            data.solve(
                (seed, self.0.settings().m),
                scaling.as_ref(),
                |problem| match &scaling {
                    Some(scaling) => Ok(self.0.select_scaled(problem, scaling)?),
                    None => Ok(self.0.select(problem)?),
                },
            )?;
        Ok((
            rows_of(py, chosen.points.as_ref())?,
            chosen.indices,
            chosen.approximate,
        ))
    }

    fn greedy_steps(&self, data: Data<'_>, seed: u64) -> Outcome<Vec<(usize, f64)>> {
        let Settings { m, s, .. } = *self.0.settings();
        let greedy = Greedy::new(m.unwrap_or_default(), s.unwrap_or_default())?;
        let steps = data.solve((seed, m), None, |problem| {
            let default = self.0.default_kernel(problem)?;
            Ok(greedy.steps(
                &default
                    .as_ref()
                    .map_or(*problem, |kernel| problem.kernel(kernel)),
            )?)
        })?;
        Ok(steps.iter().map(|step| (step.index, step.gain)).collect())
    }

    fn start(
        &self,
        py: Python<'_>,
        x: Rows<'_>,
        kernel: Option<&Kernel>,
        scale: bool,
        seed: u64,
    ) -> Outcome<State> {
        let (batch, kernel) = batch_and_kernel(&x, kernel)?;
        let cost = update_cost(self.0.algorithm(), batch);
        run::sized(py, cost, |caller| {
            // A grid is the same in any units.
            if !scale || self.0.algorithm() == Algorithm::UniGrid {
                return Ok(State(self.0.start(batch, kernel, seed, caller)?, None));
            }
            let scaling = Scaling::of(batch);
            let state = self
                .0
                .start(scaling.apply(batch).as_ref(), kernel, seed, caller)?;
            Ok(State(state.scaled(scaling), None))
        })
    }

    fn start_from(
        &self,
        py: Python<'_>,
        points: Rows<'_>,
        kernel: Option<&Kernel>,
        seed: u64,
    ) -> Outcome<State> {
        let (points, kernel) = batch_and_kernel(&points, kernel)?;
        run::sized(py, 0, |_| {
            Ok(State(self.0.start_from(points, kernel, seed)?, None))
        })
    }
}

fn batch_and_kernel<'a>(
    x: &'a Rows<'_>,
    kernel: Option<&Kernel>,
) -> Outcome<(MatRef<'a, f64>, Option<AnyKernel>)> {
    Ok((columns(x)?, kernel.map(|kernel| kernel.0.clone())))
}

/// The measures in the order of the fields of `gllim.inducing.Quality`.
#[pyfunction]
fn inducing_quality(data: Data<'_>, points: Rows<'_>) -> Outcome<[Option<f64>; 6]> {
    let points = columns(&points)?;
    let quality = data.solve((0, Some(points.ncols())), None, |problem| {
        Ok(Quality::measure(problem, points)?)
    })?;
    let residual = quality.residual_variance;
    Ok([
        Some(quality.mean_squared_distance),
        Some(quality.covering_radius),
        Some(quality.separation),
        residual.map(|left| left.mean),
        residual.map(|left| left.largest),
        quality.elbo,
    ])
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Selector>()?;
    module.add_function(wrap_pyfunction!(inducing_quality, module)?)
}
