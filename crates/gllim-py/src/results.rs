//! The result table, and result files.

use std::borrow::Cow;
use std::path::PathBuf;

use gllim::{ColumnKind, Overview, Status, Summaries};
use gllim_io::{Posteriors, Saved, SavedResults};
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::conditional::Posterior;
use crate::failure::{Failure, Outcome};
use crate::model::Model;
use crate::priors::Priors;
use crate::refined::Refined;

#[pyclass(frozen, module = "gllim._native")]
pub struct ResultTable {
    pub table: Summaries,
    pub names: Vec<String>,
    pub refined: bool,
}

/// A name, an array, and the strings that its values stand for, if they do.
type Column<'py> = (String, Bound<'py, PyAny>, Vec<&'static str>);

#[pymethods]
impl ResultTable {
    fn columns<'py>(&self, py: Python<'py>) -> Vec<Column<'py>> {
        let columns = Summaries::columns(&self.names, self.refined);
        let width = columns.len();
        let column = |(at, column): (usize, gllim::ResultColumn)| {
            let values = self.table.values().iter().skip(at).step_by(width).copied();
            let values = match column.kind {
                ColumnKind::Flag => PyArray1::from_iter(py, values.map(|it| it == 1.0)).into_any(),
                _ => PyArray1::from_iter(py, values).into_any(),
            };
            let statuses = Status::ALL
                .iter()
                .filter(|_| column.kind == ColumnKind::Status);
            (
                column.name,
                values,
                statuses.map(|it| it.as_str()).collect(),
            )
        };
        columns.into_iter().enumerate().map(column).collect()
    }

    fn overview(&self) -> String {
        let mut overview = Overview::new(&self.names, self.refined);
        overview.add(&self.table);
        overview.to_string()
    }
}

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
