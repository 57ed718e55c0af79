//! `gllim._native`, the compiled half of the Python package.
//!
//! The Python half converts arguments and holds the documentation. This half takes C-ordered
//! float64 arrays with one sample per row, and calls the other crates.

mod arrays;
mod calibration;
mod callback;
mod command;
mod conditional;
mod data;
mod emulation;
mod failure;
mod forward;
mod gp;
mod infer;
mod kernels;
mod model;
mod priors;
mod problem;
mod refined;
mod refinement;
mod result_table;
mod results;
mod run;
mod selectors;
mod settings;
mod states;
mod stored;
mod tables;
mod threads;
mod training;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    threads::register(module)?;
    forward::register(module)?;
    priors::register(module)?;
    problem::register(module)?;
    model::register(module)?;
    conditional::register(module)?;
    data::register(module)?;
    training::register(module)?;
    calibration::register(module)?;
    refinement::register(module)?;
    results::register(module)?;
    command::register(module)?;
    infer::register(module)?;
    tables::register(module)?;
    emulation::register(module)?;
    gp::register(module)?;
    kernels::register(module)?;
    selectors::register(module)?;
    states::register(module)?;
    Ok(())
}
