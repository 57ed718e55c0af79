//! Error and interval coverage on held-out pairs. Each call gives the model with its new figures.

use gllim::Calibration;
use gllim::gllim_core::Fit;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arrays::{Rows, Sds, columns};
use crate::data::Data;
use crate::failure::{Failure, Outcome};
use crate::model::Model;
use crate::run;
use crate::settings::Settings;

fn with(model: &Model, calibration: Calibration) -> Outcome<Model> {
    Ok(model
        .trained
        .clone()
        .with_calibration(Some(calibration))?
        .into())
}

#[pyfunction]
fn calibrate(
    py: Python<'_>,
    model: &Model,
    x: Rows<'_>,
    y: Rows<'_>,
    noise: Sds<'_>,
) -> Outcome<Model> {
    let (x, y, noise) = (columns(&x)?, columns(&y)?, noise.noise()?);
    run::long(py, |caller| {
        let found = model.trained.measure_calibration(x, y, noise, caller)?;
        with(model, found)
    })
}

#[pyfunction]
fn cross_validate(
    py: Python<'_>,
    model: &Model,
    data: Data<'_>,
    settings: Settings<'_>,
) -> Outcome<Model> {
    let settings = settings.build()?;
    let report = model.trained.report().cloned();
    let mut fit = Fit {
        model: model.gllim().clone(),
        report: report.ok_or(Failure::value(
            "only a model that was fitted can be cross-validated",
        ))?,
    };
    data.run(py, |data, caller| {
        fit.report.n_samples = data.summary(caller)?.n_samples();
        let found = model
            .trained
            .cross_validate(&fit, &settings, data, caller)?;
        with(
            model,
            found.ok_or(Failure::value("there are too few samples to hold any out"))?,
        )
    })
}

/// The fields of `gllim.Calibration`.
#[pyfunction]
fn calibration<'py>(py: Python<'py>, model: &Model) -> PyResult<Option<Bound<'py, PyDict>>> {
    let Some(found) = model.trained.calibration() else {
        return Ok(None);
    };
    let each = found.parameters.iter();
    let fields = PyDict::new(py);
    fields.set_item("n_pairs", found.n_pairs)?;
    fields.set_item("mean_log_posterior", found.mean_log_posterior)?;
    fields.set_item("outside", found.outside)?;
    fields.set_item("rmse", each.clone().map(|it| it.rmse).collect::<Vec<_>>())?;
    fields.set_item(
        "spread",
        each.clone().map(|it| it.spread).collect::<Vec<_>>(),
    )?;
    fields.set_item("levels", Calibration::LEVELS)?;
    fields.set_item("coverage", each.map(|it| it.coverage).collect::<Vec<_>>())?;
    fields.set_item("table", found.table(model.trained.parameter_names()))?;
    Ok(Some(fields))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(calibrate, module)?)?;
    module.add_function(wrap_pyfunction!(cross_validate, module)?)?;
    module.add_function(wrap_pyfunction!(calibration, module)?)
}
