//! Writing result files, and reading any saved file.

use std::borrow::Cow;
use std::path::PathBuf;

use gllim_io::{Posteriors, Saved, SavedResults};
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::conditional::Posterior;
use crate::failure::{Failure, Outcome};
use crate::model::Model;
use crate::priors::Priors;
use crate::refined::Refined;
use crate::result_table::ResultTable;

#[derive(FromPyObject)]
enum Held {
    Refined(Py<Refined>),
    /// With its prior and the names of its bands.
    Mixtures(Py<Posterior>, Option<Py<Priors>>, Vec<String>),
}

#[pyfunction]
fn save_results(
    py: Python<'_>,
    path: PathBuf,
    held: Held,
    physical: bool,
    names: Vec<String>,
    shape: Vec<usize>,
    mask: Option<PyReadonlyArray1<'_, bool>>,
) -> Outcome<()> {
    let results = SavedResults {
        names,
        physical,
        shape,
        mask: mask.map(|mask| mask.as_array().to_vec()),
        posteriors: match &held {
            Held::Refined(rows) => rows.get().stored(),
            Held::Mixtures(posterior, priors, band_names) => Posteriors::Mixtures {
                posterior: Cow::Borrowed(&posterior.get().0),
                priors: priors.as_ref().map(|priors| priors.get().0.clone()),
                band_names: band_names.clone(),
            },
        },
    };
    Ok(py.detach(|| results.save(&path))?)
}

/// What a file holds: a compiled object, or for results the arguments of [`save_results`].
#[pyfunction]
fn load(py: Python<'_>, path: PathBuf) -> Outcome<Py<PyAny>> {
    Ok(match py.detach(|| Saved::load(&path))? {
        Saved::Model(trained) => Model::from(*trained).into_py_any(py)?,
        Saved::Regression(fitted) => crate::gp::Regression(*fitted).into_py_any(py)?,
        Saved::Results(results) => {
            let SavedResults {
                names,
                physical,
                shape,
                mask,
                posteriors,
            } = *results;
            let held = match posteriors {
                Posteriors::Refined(rows) => {
                    Refined::new(rows.into_owned(), names.len()).into_py_any(py)?
                }
                Posteriors::Packed(rows) => Refined::from(rows.into_owned()).into_py_any(py)?,
                Posteriors::Mixtures {
                    posterior,
                    priors,
                    band_names,
                } => (
                    Posterior(posterior.into_owned()),
                    priors.map(Priors),
                    band_names,
                )
                    .into_py_any(py)?,
            };
            let mask = mask.map(|mask| PyArray1::from_vec(py, mask));
            (held, physical, names, shape, mask).into_py_any(py)?
        }
        Saved::State(_) => {
            let path = path.display();
            return Err(Failure::value(format!(
                "{path}: the file holds a state, which gllim.inducing.load reads"
            )));
        }
        Saved::Checkpoint(_) => {
            let path = path.display();
            return Err(Failure::value(format!(
                "{path}: the file holds a checkpoint, which fit(checkpoint=) goes on from"
            )));
        }
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<ResultTable>()?;
    module.add_function(wrap_pyfunction!(save_results, module)?)?;
    module.add_function(wrap_pyfunction!(load, module)?)
}
