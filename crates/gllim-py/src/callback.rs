//! Python functions that the compiled half calls.

use std::sync::Arc;

use forward_models::ModelError;
use numpy::PyReadonlyArrayDyn;
use pyo3::prelude::*;

use crate::arrays::array;
use crate::run::Caller;

/// A Python function from one or two matrices to a C-ordered float64 array.
#[derive(Clone)]
pub struct Callback(Arc<Py<PyAny>>);

impl FromPyObject<'_, '_> for Callback {
    type Error = PyErr;

    fn extract(function: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Ok(Self(Arc::new(function.to_owned().unbind())))
    }
}

impl Callback {
    /// Each matrix is its number of rows and its values, which NumPy takes over without a copy.
    /// The second is left out if it is empty.
    pub fn call(
        &self,
        caller: &Caller,
        first: (usize, Vec<f64>),
        second: (usize, Vec<f64>),
    ) -> Result<Vec<f64>, ModelError> {
        let function = self.0.clone();
        Ok(caller.ask(move |py| {
            let matrix = |(rows, values): (usize, Vec<f64>)| {
                let shape = [rows, values.len() / rows.max(1)];
                array(py, values, &shape)
            };
            let values = match second.1.is_empty() {
                true => function.bind(py).call1((matrix(first)?,))?,
                false => function.bind(py).call1((matrix(first)?, matrix(second)?))?,
            };
            Ok(values
                .extract::<PyReadonlyArrayDyn<f64>>()?
                .as_slice()?
                .to_vec())
        })?)
    }

    /// [`call`](Self::call) with one row in the second matrix, and a result of known size.
    pub fn call_into(
        &self,
        caller: &Caller,
        first: (usize, Vec<f64>),
        second: Vec<f64>,
        out: &mut [f64],
    ) -> Result<(), ModelError> {
        let values = self.call(caller, first, (1, second))?;
        if values.len() != out.len() {
            return Err("it returned an array of the wrong size".into());
        }
        out.copy_from_slice(&values);
        Ok(())
    }
}
