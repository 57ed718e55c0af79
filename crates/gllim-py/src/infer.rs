//! Inference for a simulator written in Python.

use std::path::PathBuf;
use std::sync::Arc;

use gllim::calls::{CallStore, Done};
use gllim::inverse_problem::ModelError;
use gllim::{Batch, BatchSimulator, InferSettings};
use gllim_io::CallFile;
use numpy::PyReadonlyArrayDyn;
use pyo3::prelude::*;
use pyo3::types::PyIterator;

use crate::arrays::{Rows, array, columns};
use crate::failure::Outcome;
use crate::priors::Priors;
use crate::refined::Refined;
use crate::run::{self, Caller};

struct Simulator<'a> {
    /// Takes a list of points and seeds, and yields each one's place and outputs as it ends.
    function: Arc<Py<PyAny>>,
    n_inputs: usize,
    n_batches: usize,
    caller: &'a Caller,
}

impl BatchSimulator for Simulator<'_> {
    fn n_batches(&self) -> usize {
        self.n_batches
    }

    fn run(&self, batches: Vec<Batch>, done: &Done) -> Result<(), ModelError> {
        let (function, width) = (self.function.clone(), self.n_inputs);
        let results = Arc::new(self.caller.ask(move |py| {
            let job = |Batch { points, seed }| {
                let shape = [points.len() / width, width];
                Ok((array(py, points, &shape)?, seed))
            };
            let jobs: PyResult<Vec<_>> = batches.into_iter().map(job).collect();
            Ok(function.bind(py).call1((jobs?,))?.try_iter()?.unbind())
        })?);
        loop {
            let results: Arc<Py<PyIterator>> = results.clone();
            let next = self.caller.ask(move |py| {
                let Some(result) = results.bind(py).clone().next() else {
                    return Ok(None);
                };
                let (place, outputs): (usize, PyReadonlyArrayDyn<f64>) = result?.extract()?;
                Ok(Some((place, outputs.as_slice()?.to_vec())))
            })?;
            let Some((place, outputs)) = next else {
                return Ok(());
            };
            done(place, &outputs)?;
        }
    }
}

/// The posteriors, and for each why its status is not "ok". `store` is a path and the
/// simulator's name.
#[pyfunction]
fn infer(
    py: Python<'_>,
    function: Py<PyAny>,
    n_batches: usize,
    prior: &Priors,
    y: Rows<'_>,
    settings: (usize, u64),
    store: Option<(PathBuf, String)>,
) -> Outcome<(Refined, Vec<Option<String>>)> {
    let (budget, seed) = settings;
    let (prior, y, settings) = (&prior.0, columns(&y)?, InferSettings { budget, seed });
    let inferred = run::long(py, |caller| {
        let simulator = Simulator {
            function: Arc::new(function),
            n_inputs: prior.all_names().len(),
            n_batches,
            caller,
        };
        let file = store
            .map(|(path, name)| CallFile::open(&path, &name))
            .transpose()?;
        let store = file.as_ref().map(|file| file as &dyn CallStore);
        let inferred = gllim::infer_in_batches(&simulator, prior, y, settings, store, caller)?;
        file.map(CallFile::finish).transpose()?;
        Ok(inferred)
    })?;
    let doubts = inferred
        .doubts
        .iter()
        .map(|doubt| doubt.map(|doubt| doubt.to_string()));
    Ok((
        Refined::new(inferred.posteriors, prior.n_parameters()),
        doubts.collect(),
    ))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(infer, module)?)
}
