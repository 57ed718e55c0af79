//! The states of online selectors, and the lazy grid.

use std::path::PathBuf;

use faer::MatRef;
use gllim::inducing_online::{OnlineState, UniformGrid};
use gllim::select::{Algorithm, AnyState};
use gllim_io::{AtomicFile, NamedState};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::arrays::{Array, Rows, array, columns, rows_of};
use crate::failure::Outcome;
use crate::kernels::{Kernel, filled_matrix};
use crate::run;

/// The state of any online algorithm, and the names of its coordinates.
#[pyclass(module = "gllim._native")]
pub struct State(pub AnyState, pub Option<Vec<String>>);

impl From<NamedState> for State {
    fn from(NamedState { state, names }: NamedState) -> Self {
        Self(state, names)
    }
}

impl State {
    fn file_bytes(&self) -> gllim_io::Result<Vec<u8>> {
        let Self(state, names) = self.copy();
        NamedState { state, names }.to_bytes()
    }
}

/// Roughly the operations of an update that threads could share.
pub fn update_cost(algorithm: Algorithm, batch: MatRef<'_, f64>) -> usize {
    match algorithm {
        Algorithm::SeqDpp => batch.ncols().saturating_pow(3) / 4,
        _ => 0,
    }
}

#[pymethods]
impl State {
    #[staticmethod]
    fn from_bytes(py: Python<'_>, bytes: &[u8]) -> Outcome<Self> {
        Ok(py.detach(|| NamedState::from_bytes(bytes))?.into())
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &self.file_bytes()?))
    }

    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> Outcome<Self> {
        Ok(py.detach(|| NamedState::load(&path))?.into())
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> Outcome<()> {
        Ok(py.detach(|| AtomicFile::create(&path)?.finish(&self.file_bytes()?))?)
    }

    fn copy(&self) -> Self {
        Self(self.0.clone(), self.1.clone())
    }

    #[getter]
    fn names(&self) -> Option<Vec<String>> {
        self.1.clone()
    }

    #[setter]
    fn set_names(&mut self, names: Option<Vec<String>>) {
        self.1 = names;
    }

    fn update(&mut self, py: Python<'_>, x: Rows<'_>) -> Outcome<()> {
        let batch = columns(&x)?;
        let cost = update_cost(self.0.algorithm(), batch);
        run::sized(py, cost, |caller| {
            Ok(self.0.update_observed(batch, caller)?)
        })
    }

    fn points<'py>(&self, py: Python<'py>) -> Outcome<Array<'py>> {
        rows_of(py, py.detach(|| self.0.points())?.as_ref())
    }

    /// The algorithm's class name and the dimension.
    fn describe(&self) -> (String, usize) {
        (format!("{:?}", self.0.algorithm()), self.0.dimension())
    }

    fn seen(&self) -> u64 {
        self.0.seen()
    }

    fn is_approximate(&self) -> bool {
        self.0.is_approximate()
    }

    fn kernel(&self) -> Option<Kernel> {
        self.0.kernel().cloned().map(Kernel)
    }

    fn rho(&self) -> Option<f64> {
        match self.0.unscaled() {
            AnyState::Oips(state) => Some(state.rho()),
            _ => None,
        }
    }

    fn grid(&self) -> Option<Grid> {
        match &self.0 {
            AnyState::UniGrid(state) => state.grid().map(Grid),
            _ => None,
        }
    }
}

/// A regular grid that stores only its bounds.
#[pyclass(frozen, module = "gllim._native")]
struct Grid(UniformGrid);

#[pymethods]
impl Grid {
    #[new]
    fn new(lower: Vec<f64>, upper: Vec<f64>, m: usize) -> Outcome<Self> {
        Ok(Self(UniformGrid::new(&lower, &upper, m)?))
    }

    /// The lower bounds, the upper bounds and the shape.
    fn describe(&self) -> (Vec<f64>, Vec<f64>, Vec<usize>) {
        (
            self.0.lower().to_vec(),
            self.0.upper().to_vec(),
            self.0.shape().to_vec(),
        )
    }

    fn point_at(&self, steps: Vec<usize>) -> Option<Vec<f64>> {
        self.0.point_at(&steps)
    }

    fn axes<'py>(&self, py: Python<'py>) -> Outcome<Vec<Array<'py>>> {
        let as_array = |values: Vec<f64>| {
            let shape = [values.len()];
            array(py, values, &shape)
        };
        self.0.axes()?.into_iter().map(as_array).collect()
    }

    fn points<'py>(&self, py: Python<'py>) -> Outcome<Array<'py>> {
        rows_of(py, py.detach(|| self.0.points())?.as_ref())
    }

    fn kronecker_factors<'py>(&self, py: Python<'py>, kernel: &Kernel) -> Outcome<Vec<Array<'py>>> {
        let factors = run::sized(py, 0, |_| Ok(self.0.kronecker_factors(&kernel.0)?))?;
        factors
            .iter()
            .map(|factor| rows_of(py, factor.as_ref()))
            .collect()
    }

    fn kernel_matrix<'py>(&self, py: Python<'py>, kernel: &Kernel) -> Outcome<Array<'py>> {
        let count = self.0.listable_count()?;
        filled_matrix(py, [count; 2], self.0.shape().len(), |out, caller| {
            Ok(self.0.fill_kernel_matrix(&kernel.0, out, caller)?)
        })
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<State>()?;
    module.add_class::<Grid>()
}
