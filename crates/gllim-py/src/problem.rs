//! Observations with their noise model and known inputs, as `gllim._problem` hands them over.

use faer::MatRef;
use forward_models::inverse_problem::{
    AnyLikelihood, CustomLikelihood, Likelihood, Noise, Observations,
};
use pyo3::prelude::*;

use crate::arrays::{Rows, Sds, columns};
use crate::callback::Callback;
use crate::failure::Outcome;
use crate::run::Caller;

/// A likelihood, without its levels.
#[derive(Clone)]
pub enum Law {
    BuiltIn(AnyLikelihood),
    Custom(Callback),
}

/// From a kind and its numbers, or a function.
impl FromPyObject<'_, '_> for Law {
    type Error = PyErr;

    fn extract(law: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if law.is_callable() {
            return law.extract().map(Self::Custom);
        }
        let (kind, numbers): (String, Vec<f64>) = law.extract()?;
        let likelihood = AnyLikelihood::from_numbers(&kind, &numbers);
        Ok(Self::BuiltIn(
            likelihood.map_err(crate::failure::Failure::from)?,
        ))
    }
}

impl Law {
    /// The likelihood. A Python function in it runs on the thread of `caller`.
    pub fn bind(&self, caller: &Caller) -> Box<dyn Likelihood> {
        match self.clone() {
            Self::BuiltIn(likelihood) => Box::new(likelihood),
            Self::Custom(function) => {
                let caller = caller.clone();
                Box::new(CustomLikelihood::new(move |predicted, observed, out| {
                    let rows = vecmath::packed_columns(predicted.transpose()).into_owned();
                    function.call_into(&caller, (out.len(), rows), observed.to_vec(), out)
                }))
            }
        }
    }
}

/// An argument of values (n, D), their levels, their law, and any known inputs (n, G).
#[derive(FromPyObject)]
pub struct Measured<'py>(Rows<'py>, Sds<'py>, Law, Option<Rows<'py>>);

/// The same, for use without the GIL.
pub struct Lent<'a> {
    pub values: MatRef<'a, f64>,
    pub noise: Noise<'a>,
    pub law: &'a Law,
    pub given: Option<MatRef<'a, f64>>,
}

impl Measured<'_> {
    pub fn lend(&self) -> Outcome<Lent<'_>> {
        Ok(Lent {
            values: columns(&self.0)?,
            noise: self.1.noise()?,
            law: &self.2,
            given: self.3.as_ref().map(columns).transpose()?,
        })
    }
}

impl Lent<'_> {
    /// Checks the observations, and lends them to `work`.
    pub fn observations<T>(
        &self,
        caller: &Caller,
        first_row: u64,
        work: impl FnOnce(&Observations) -> Outcome<T>,
    ) -> Outcome<T> {
        let likelihood = self.law.bind(caller);
        work(&Observations::new(
            self.values,
            self.noise,
            &*likelihood,
            self.given,
            first_row,
        )?)
    }
}

/// Refuses a likelihood whose numbers are out of range.
#[pyfunction]
fn check_likelihood(kind: &str, numbers: Vec<f64>) -> Outcome<()> {
    Ok(AnyLikelihood::from_numbers(kind, &numbers).map(drop)?)
}

/// The log-likelihoods (m) of one observation at predictions (m, D).
#[pyfunction]
fn log_likelihood(
    py: Python<'_>,
    measured: Measured<'_>,
    predicted: Rows<'_>,
) -> Outcome<Vec<f64>> {
    let (measured, predicted) = (measured.lend()?, columns(&predicted)?);
    let mut out = vec![0.0; predicted.ncols()];
    crate::run::sized(py, 0, |caller| {
        measured.observations(caller, 0, |observations| {
            let likelihood = observations
                .likelihood()
                .condition(&observations.row(0), 0.0)?;
            Ok(likelihood.log_likelihood(predicted.transpose(), &mut out)?)
        })
    })?;
    Ok(out)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(check_likelihood, module)?)?;
    module.add_function(wrap_pyfunction!(log_likelihood, module)?)
}
