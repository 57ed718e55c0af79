//! Sparse Gaussian process regression.

use std::path::PathBuf;

use gllim::gp::{self, PointSource, Score};
use gllim::sparse_gp::{self, InMemory, Sample};
use pyo3::prelude::*;

use crate::arrays::{Array, Rows, array, columns, rows_of};
use crate::failure::Outcome;
use crate::kernels::Kernel;
use crate::run;
use crate::selectors::Selector;
use crate::states::State;
use crate::stored::{self, Reduced};

#[derive(FromPyObject)]
enum Source<'py> {
    Selector(PyRef<'py, Selector>),
    State(PyRef<'py, State>),
    Given(Rows<'py>),
}

#[pyclass(frozen, module = "gllim._native")]
struct RegressionSettings(gp::RegressionSettings);

#[pymethods]
impl RegressionSettings {
    #[new]
    fn new(
        m: usize,
        source: Option<Source<'_>>,
        kernel: (Option<PyRef<'_, Kernel>>, bool),
        noise: Option<f64>,
        score: bool,
        seed: u64,
    ) -> Outcome<Self> {
        let points = match source {
            None => PointSource::Optimised,
            Some(Source::Selector(selector)) => PointSource::Selector(selector.0),
            Some(Source::State(state)) => PointSource::State(Box::new(state.0.clone())),
            Some(Source::Given(points)) => PointSource::Given(columns(&points)?.to_owned()),
        };
        let (kernel, fit_kernel) = kernel;
        let kernel = kernel.map(|kernel| kernel.0.clone()).unwrap_or_default();
        let settings = gp::RegressionSettings {
            m,
            points,
            kernel,
            fit_kernel,
            noise,
            score,
            seed,
        };
        settings.check()?;
        Ok(Self(settings))
    }

    fn fit(&self, py: Python<'_>, x: Rows<'_>, y: Rows<'_>) -> Outcome<Regression> {
        let mut data = InMemory(columns(&x)?, columns(&y)?);
        run::long(py, |caller| Ok(Regression(self.0.fit(&mut data, caller)?)))
    }

    fn fit_files(&self, py: Python<'_>, x: PathBuf, y: PathBuf) -> Outcome<Regression> {
        let mut data = gllim_io::PairsOnDisk::open(&x, &y)?;
        run::long(py, move |caller| {
            Ok(Regression(self.0.fit(&mut data, caller)?))
        })
    }

    fn sample_rows(&self, py: Python<'_>, total: u64, width: usize) -> Vec<u64> {
        py.detach(|| Sample::row_numbers(total, width, self.0.seed))
    }

    /// `numbers` are the rows' places in the whole data, for errors to name.
    fn design(
        &self,
        py: Python<'_>,
        x: Rows<'_>,
        y: Rows<'_>,
        numbers: Vec<u64>,
    ) -> Outcome<Regression> {
        let (x, y) = (columns(&x)?, columns(&y)?);
        for (at, &number) in numbers.iter().enumerate().take(x.ncols().min(y.ncols())) {
            sparse_gp::check_rows(x.subcols(at, 1), y.subcols(at, 1), number)?;
        }
        run::long(py, |caller| {
            Ok(Regression(self.0.design(&Sample::of(x, y), caller)?))
        })
    }

    fn finish(
        &self,
        py: Python<'_>,
        designed: &Regression,
        sums: &RegressionSums,
    ) -> Outcome<Regression> {
        run::long(py, |_| {
            let mut regression = designed.0.clone();
            regression.add(&sums.0)?;
            self.0.finish(&mut regression)?;
            Ok(Regression(regression))
        })
    }
}

/// It never changes, so threads can share it: an update gives a new one.
#[pyclass(frozen, module = "gllim._native")]
pub struct Regression(pub gp::Regression);

type Names = Option<Vec<String>>;
type Scores = Vec<(f64, f64)>;

#[pymethods]
impl Regression {
    #[new]
    fn from_bytes(bytes: &[u8]) -> Outcome<Self> {
        stored::parse("regression", bytes).map(Self)
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> Outcome<Reduced<'py>> {
        stored::reduce(this, "regression", &this.get().0)
    }

    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> Outcome<Self> {
        Ok(Self(py.detach(|| gllim_io::load_regression(&path))?))
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> Outcome<()> {
        Ok(py.detach(|| gllim_io::save_regression(&path, &self.0))?)
    }

    fn named(&self, inputs: Names, outputs: Names, is_vector: bool) -> Outcome<Self> {
        let mut regression = self.0.clone();
        regression.set_names(inputs, outputs)?;
        regression.is_vector = is_vector;
        Ok(Self(regression))
    }

    fn names(&self) -> (Names, Names) {
        (
            self.0.input_names().map(<[_]>::to_vec),
            self.0.output_names().map(<[_]>::to_vec),
        )
    }

    /// The rows taken in, the inputs, the outputs, and whether the one output is a vector.
    fn shape(&self) -> (u64, usize, usize, bool) {
        let model = self.0.model();
        (
            model.n_rows(),
            model.n_inputs(),
            model.n_outputs(),
            self.0.is_vector,
        )
    }

    fn points<'py>(&self, py: Python<'py>) -> Outcome<Array<'py>> {
        rows_of(py, self.0.model().points())
    }

    fn kernels(&self) -> Outcome<Vec<Kernel>> {
        (0..self.0.model().n_outputs())
            .map(|output| Ok(Kernel(self.0.kernel(output)?)))
            .collect()
    }

    fn noise(&self) -> Vec<f64> {
        self.0.model().noise()
    }

    fn prior_means(&self) -> Vec<f64> {
        self.0.model().prior_means()
    }

    fn elbo(&self, py: Python<'_>) -> Outcome<f64> {
        Ok(py.detach(|| self.0.model().elbo())?)
    }

    fn held_out(&self) -> Option<(usize, Scores, Scores)> {
        let pairs = |scores: &[Score]| {
            scores
                .iter()
                .map(|score| (score.rmse, score.coverage))
                .collect()
        };
        (self.0.held_out()).map(|held| (held.rows, pairs(&held.chosen), pairs(&held.random)))
    }

    fn predict<'py>(
        &self,
        py: Python<'py>,
        x: Rows<'py>,
        with_noise: Option<bool>,
    ) -> Outcome<(Array<'py>, Array<'py>)> {
        let (x, model) = (columns(&x)?, self.0.model());
        let (means, sds) = run::sized(py, self.cost(x.ncols()), |caller| {
            Ok(model.predict_observed(x, with_noise, caller)?)
        })?;
        let rows = |values: Vec<f64>| {
            let shape = [values.len() / model.n_outputs(), model.n_outputs()];
            array(py, values, &shape)
        };
        Ok((rows(means)?, rows(sds)?))
    }

    fn updated(&self, py: Python<'_>, x: Rows<'_>, y: Rows<'_>) -> Outcome<Self> {
        let (x, y) = (columns(&x)?, columns(&y)?);
        run::sized(py, self.cost(x.ncols()), |caller| {
            let mut regression = self.0.clone();
            regression.update(x, y, caller)?;
            Ok(Self(regression))
        })
    }

    fn sums(
        &self,
        py: Python<'_>,
        x: Rows<'_>,
        y: Rows<'_>,
        first_row: u64,
    ) -> Outcome<RegressionSums> {
        let (x, y) = (columns(&x)?, columns(&y)?);
        run::long(py, |caller| {
            Ok(RegressionSums(
                self.0.model().sums(x, y, first_row, caller)?,
            ))
        })
    }
}

impl Regression {
    fn cost(&self, rows: usize) -> usize {
        rows.saturating_mul(self.0.model().points().ncols().pow(2))
    }
}

/// What a regression keeps of a chunk.
#[pyclass(frozen, module = "gllim._native")]
struct RegressionSums(sparse_gp::Sums);

#[pymethods]
impl RegressionSums {
    #[new]
    fn from_bytes(bytes: &[u8]) -> Outcome<Self> {
        stored::parse("regression sums", bytes).map(Self)
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> Outcome<Reduced<'py>> {
        stored::reduce(this, "regression sums", &this.get().0)
    }

    fn __add__(&self, other: &Self) -> Outcome<Self> {
        Ok(Self(self.0.clone().merged(&other.0)?))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("GP_POINTS", gp::RegressionSettings::POINTS)?;
    module.add_class::<RegressionSettings>()?;
    module.add_class::<Regression>()?;
    module.add_class::<RegressionSums>()
}
