//! The result table.

use gllim::{ColumnKind, Overview, Status, Summaries};
use numpy::PyArray1;
use pyo3::prelude::*;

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
