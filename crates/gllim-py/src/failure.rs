//! Rust errors as Python exceptions.

use std::error::Error;
use std::io;

use gllim::gllim_core;
use pyo3::PyErr;
use pyo3::exceptions::PyValueError;

pyo3::import_exception!(gllim._control, TooLargeError);

/// An exception that `?` makes from any error.
pub struct Failure(PyErr);

pub type Outcome<T> = Result<T, Failure>;

impl Failure {
    /// The exception for an error whose type is hidden.
    pub fn boxed(error: Box<dyn Error + Send + Sync>) -> Self {
        classify(error)
    }

    /// A `ValueError`, which is a `MemoryError` too if it says that memory is lacking.
    pub fn value(message: impl Into<String>) -> Self {
        let message = message.into();
        Self(match message.contains("not fit in memory") {
            true => TooLargeError::new_err(message),
            false => PyValueError::new_err(message),
        })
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
