//! Fitting.

use std::path::PathBuf;

use gllim::Trained;
use gllim::gllim_core::{self, Fit};
use gllim_io::CheckpointFile;
use pyo3::prelude::*;

use crate::arrays::{Rows, columns};
use crate::data::Data;
use crate::failure::Outcome;
use crate::forward::Forward;
use crate::model::Model;
use crate::run;
use crate::settings::{Settings, Simulated};
use crate::stored::{self, Reduced};

#[pyfunction]
fn check_settings(settings: Settings<'_>) -> Outcome<()> {
    settings.build().map(drop)
}

#[pyfunction]
fn fit(
    py: Python<'_>,
    data: Data<'_>,
    settings: Settings<'_>,
    checkpoint: Option<PathBuf>,
) -> Outcome<Model> {
    let settings = settings.build()?;
    let fit = data.run(py, |data, caller| {
        let Some(path) = checkpoint else {
            return Ok(settings.fit_data(data, caller)?);
        };
        let (mut file, from) = CheckpointFile::open(&path)?;
        let fit =
            settings.fit_with_checkpoints(data, from, &mut |it| Ok(file.offer(it)?), caller)?;
        file.remove()?;
        Ok(fit)
    })?;
    Ok(Trained::from(fit).into())
}

#[pyfunction]
fn resume(py: Python<'_>, model: &Model, data: Data<'_>, settings: Settings<'_>) -> Outcome<Model> {
    let settings = settings.build()?;
    // Rows that an earlier fit left out must not come back with plain EM.
    let had_outliers = model
        .trained
        .report()
        .is_some_and(|it| !it.outliers.is_empty());
    let keeps = settings.keep_outliers || settings.em.is_plain() && !had_outliers;
    let Fit {
        model: resumed,
        mut report,
    } = data.run(py, |data, caller| {
        Ok(model
            .gllim()
            .resume_keeping(data, &settings.em, keeps, caller)?)
    })?;
    if let Some(mut earlier) = model.trained.report().cloned() {
        earlier.extend(report);
        report = earlier;
    }
    Ok(model
        .lend_names(Trained::from(Fit {
            model: resumed,
            report,
        }))?
        .into())
}

/// Simulates, fits and calibrates.
#[pyfunction]
fn train(py: Python<'_>, forward: Forward, training: Simulated<'_>) -> Outcome<Model> {
    let training = training.build()?;
    let trained = forward.run(py, usize::MAX, |model, caller| {
        if let Forward::BuiltIn(model) = &forward {
            return Ok(Trained::simulated(
                model.get().0.clone(),
                &training,
                caller,
            )?);
        }
        Ok(Trained::of_function(model, &training, caller)?)
    })?;
    Ok(trained.into())
}

/// K, L_w and the score.
type Candidate = (usize, usize, f64);

#[pyfunction]
fn search(
    py: Python<'_>,
    x: Rows<'_>,
    y: Rows<'_>,
    settings: Settings<'_>,
    components: Vec<usize>,
    hidden: Vec<usize>,
    criterion: &str,
) -> Outcome<(Model, Vec<Candidate>)> {
    let (x, y, settings) = (columns(&x)?, columns(&y)?, settings.build()?);
    let criterion = criterion.parse()?;
    let found = run::long(py, |caller| {
        Ok(settings.search(x, y, &components, &hidden, criterion, caller)?)
    })?;
    let tried = found.candidates.iter();
    let tried = tried
        .map(|it| (it.n_components, it.n_hidden, it.score))
        .collect();
    Ok((Trained::from(found.best).into(), tried))
}

/// The state of stepwise EM.
#[pyclass(frozen, module = "gllim._native")]
struct OnlineFit(gllim_core::OnlineFit);

#[pymethods]
impl OnlineFit {
    #[new]
    fn from_bytes(bytes: &[u8]) -> Outcome<Self> {
        stored::parse("online fit", bytes).map(Self)
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> Outcome<Reduced<'py>> {
        stored::reduce(this, "online fit", &this.get().0)
    }

    #[staticmethod]
    fn from_model(model: &Model, n_samples: usize, settings: Settings<'_>) -> Outcome<Self> {
        let (model, settings) = (model.gllim().clone(), settings.build()?);
        let online = gllim_core::OnlineFit::from_model(model, n_samples, settings.em.floor)?;
        Ok(Self(online.keep_outliers(
            settings.keep_outliers || settings.em.is_plain(),
        )))
    }

    /// The rows of the last batch that were left out.
    fn outliers(&self) -> &[usize] {
        self.0.outliers()
    }

    /// The state after one more batch, and its model, under the names of `earlier`.
    fn updated(
        &self,
        py: Python<'_>,
        x: Rows<'_>,
        y: Rows<'_>,
        earlier: &Model,
    ) -> Outcome<(Self, Model)> {
        let (x, y, mut state) = (columns(&x)?, columns(&y)?, self.0.clone());
        run::sized(py, earlier.cost(x.ncols()), |caller| {
            Ok(state.partial_fit(x, y, caller)?)
        })?;
        let model = earlier.lend_names(Trained::new(state.model().clone()))?;
        Ok((Self(state), model.into()))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(check_settings, module)?)?;
    module.add_class::<OnlineFit>()?;
    module.add_function(wrap_pyfunction!(fit, module)?)?;
    module.add_function(wrap_pyfunction!(search, module)?)?;
    module.add_function(wrap_pyfunction!(resume, module)?)?;
    module.add_function(wrap_pyfunction!(train, module)?)
}
