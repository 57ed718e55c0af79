//! Data files.

use std::path::PathBuf;

use gllim_io::{Angles, ReadOptions, Rows, Table, Wanted};
use pyo3::prelude::*;
use run_control::Observer;

use crate::arrays::array;
use crate::failure::Outcome;
use crate::run;

/// Values, standard deviations, band names, labels (name, numeric, texts), geometries and notes.
#[pyfunction]
fn read_table<'py>(
    py: Python<'py>,
    path: PathBuf,
    sample: Option<String>,
    labels: Vec<String>,
    header: Option<&str>,
    decimal: Option<&str>,
) -> Outcome<Bound<'py, PyAny>> {
    let options = ReadOptions {
        sample,
        labels,
        header: header.map(str::parse).transpose()?.unwrap_or_default(),
        decimal: decimal.map(str::parse).transpose()?,
        by_position: false,
    };
    let table = py.detach(|| Table::open(&path, &Wanted::default(), &options))?;
    let [bands, sd_columns] = table
        .bands_with_sd()
        .unwrap_or_else(|| [table.value_columns(), Vec::new()]);
    let names = Vec::from_iter(bands.iter().map(|&at| table.columns[at].name.clone()));
    let selection = table.selection([&bands[..], &sd_columns].concat(), true);
    let (mut reader, mut rows) = (table.read(selection)?, Rows::default());
    run::long(py, |caller| {
        while reader.read_more(&mut rows)? {
            caller.check()?;
        }
        Ok(())
    })?;
    if !sd_columns.is_empty() {
        let halves = rows.values.chunks(bands.len());
        let half = |at| {
            halves
                .clone()
                .skip(at)
                .step_by(2)
                .flatten()
                .copied()
                .collect()
        };
        (rows.values, rows.sd) = (half(0), Some(half(1)));
    }
    let (shape, columns, table) = ([rows.len, bands.len()], reader.labels(), reader.table());
    let label = |at: usize| {
        let texts = rows.labels.iter().skip(at).step_by(columns.len());
        (
            &columns[at].name,
            columns[at].is_numeric(),
            Vec::from_iter(texts),
        )
    };
    let parts = (
        array(py, rows.values, &shape)?,
        rows.sd.map(|sd| array(py, sd, &shape)).transpose()?,
        names,
        Vec::from_iter((0..columns.len()).map(label)),
        &table.geometries,
        &table.notes,
    );
    Ok(parts.into_pyobject(py)?.into_any())
}

#[pyfunction]
fn read_geometries(path: PathBuf) -> Outcome<Vec<Angles>> {
    Ok(gllim_io::read_geometries(&path)?)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(read_table, module)?)?;
    module.add_function(wrap_pyfunction!(read_geometries, module)?)
}
