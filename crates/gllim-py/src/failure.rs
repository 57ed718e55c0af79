//! Rust errors as Python exceptions.

use std::error::Error;
use std::io;

use gllim::gllim_core;
use pyo3::PyErr;
use pyo3::exceptions::PyValueError;

/// An exception that `?` makes from any error.
pub struct Failure(PyErr);

pub type Outcome<T> = Result<T, Failure>;

impl Failure {
    /// A `ValueError`.
    pub fn value(message: impl Into<String>) -> Self {
        Self(PyValueError::new_err(message.into()))
    }
}

impl<E: Error + Send + Sync + 'static> From<E> for Failure {
    fn from(error: E) -> Self {
        classify(Box::new(error))
    }
}

/// A Python exception stays itself, what the system refused is an `OSError`, and the rest is bad
/// input.
fn classify(error: Box<dyn Error + Send + Sync>) -> Failure {
    let error = match error.downcast::<PyErr>() {
        Ok(exception) => return Failure(*exception),
        Err(error) => error,
    };
    let inner = match error.downcast_ref() {
        Some(gllim_core::Error::Source(source)) => source,
        _ => &error,
    };
    match inner
        .downcast_ref::<gllim_io::Error>()
        .map(|error| &error.kind)
    {
        Some(gllim_io::ErrorKind::Io(cause)) if cause.raw_os_error().is_some() => {
            Failure(io::Error::new(cause.kind(), error.to_string()).into())
        }
        _ => Failure::value(error.to_string()),
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        failure.0
    }
}
