//! Pickles. They hold the versioned, checksummed bytes of `gllim-io`, which are validated on load.

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyType};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::failure::Outcome;

/// What `__reduce__` returns: a class whose constructor takes these bytes.
pub type Reduced<'py> = (Bound<'py, PyType>, (Bound<'py, PyBytes>,));

pub fn reduce<'py, C>(
    this: &Bound<'py, C>,
    kind: &str,
    value: &impl Serialize,
) -> Outcome<Reduced<'py>> {
    let bytes = PyBytes::new(this.py(), &gllim_io::to_bytes(kind, value)?);
    Ok((this.as_any().get_type(), (bytes,)))
}

pub fn parse<T: DeserializeOwned>(kind: &str, bytes: &[u8]) -> Outcome<T> {
    Ok(gllim_io::from_bytes(kind, bytes)?)
}
