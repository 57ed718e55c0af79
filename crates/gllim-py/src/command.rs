//! The `gllim` command.

use std::ffi::OsString;
use std::path::PathBuf;

use gllim::calls::Done;
use gllim_cli::{Invocation, conclude};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::emulation::Calling;
use crate::failure::{Failure, Outcome};
use crate::forward::Forward;
use crate::priors::Priors;
use crate::problem::Law;
use crate::run::{self, Caller};

/// A command line that has been understood, and has not yet run.
#[pyclass(module = "gllim._native")]
struct Command {
    invocation: Option<Invocation>,
    #[pyo3(get)]
    threads: Option<usize>,
    /// `FILE.py:NAME`, and the changes to its prior.
    #[pyo3(get)]
    python_model: Option<(String, Py<Priors>)>,
    #[pyo3(get)]
    python_likelihood: Option<String>,
    #[pyo3(get)]
    store: Option<PathBuf>,
}

#[pymethods]
impl Command {
    /// A command, or the exit code after printing help or a mistake.
    #[staticmethod]
    fn parse(py: Python<'_>, arguments: Vec<OsString>) -> PyResult<Py<PyAny>> {
        let invocation = match Invocation::parse(arguments) {
            Ok(invocation) => invocation,
            Err(code) => return code.into_py_any(py),
        };
        let python_model = match invocation.python_model() {
            Ok(Some((name, changes))) => Some((name.to_owned(), Py::new(py, Priors(changes))?)),
            Ok(None) => None,
            Err(failure) => return conclude(Err(failure)).into_py_any(py),
        };
        let command = Self {
            threads: invocation.threads(),
            python_likelihood: invocation.python_likelihood().map(str::to_owned),
            store: invocation.store().map(PathBuf::from),
            invocation: Some(invocation),
            python_model,
        };
        command.into_py_any(py)
    }

    /// Gives the exit code, or raises what the model raised.
    fn run(
        &mut self,
        py: Python<'_>,
        model: Option<Bound<'_, PyAny>>,
        law: Option<Law>,
    ) -> Outcome<u8> {
        let calling = model.as_ref().map(Calling::of).transpose()?.flatten();
        let model = model.map(|model| model.extract::<Forward>()).transpose()?;
        let invocation = self
            .invocation
            .take()
            .ok_or(Failure::value("the command has run"))?;
        let likelihood = |caller: &Caller| law.map(|law| law.bind(caller).into());
        Ok(conclude(match model {
            Some(model) => model.run(py, usize::MAX, |model, caller| {
                let Some(calling) = &calling else {
                    return Ok(invocation.run(Some(model), likelihood(caller), None));
                };
                let function =
                    |points: &[&[f64]], done: &Done| calling.call(caller, model, points, done);
                Ok(invocation.run(
                    Some(model),
                    likelihood(caller),
                    Some((&function, calling.spent)),
                ))
            })?,
            None => run::long(py, |caller| {
                Ok(invocation.run(None, likelihood(caller), None))
            })?,
        }))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Command>()
}
