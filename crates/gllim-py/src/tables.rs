//! Data files.

use std::path::PathBuf;

use gllim_io::{Angles, ReadOptions, Role, Table, Wanted};
use pyo3::prelude::*;
use run_control::Observer;

use crate::arrays::array;
use crate::failure::Outcome;
use crate::run;

const BLOCK_ROWS: usize = 4096;

/// Values, standard deviations, band names, labels (name, numeric, texts), geometries and notes.
#[pyfunction]
fn read_table(py: Python<'_>, path: PathBuf, sample: Option<String>) -> Outcome<Bound<'_, PyAny>> {
    let options = ReadOptions {
        sample,
        ..ReadOptions::default()
    };
    let table = py.detach(|| Table::open(&path, &Wanted::default(), &options))?;
    let values = table.columns.iter().enumerate();
    let values = values.filter(|(_, column)| column.role == Role::Value);
    let (values, names): (Vec<_>, Vec<_>) = values.map(|(i, it)| (i, it.name.clone())).unzip();
    let (selection, has_sd) = (table.selection(values, true), table.has_sd());
    let mut reader = table.read(selection)?;
    let columns = reader.labels();
    let (mut count, mut y, mut sd) = (0, Vec::new(), Vec::new());
    let mut texts = vec![Vec::new(); columns.len()];
    run::long(py, |caller| {
        while let Some(rows) = reader.next_block(BLOCK_ROWS)? {
            caller.check()?;
            count += rows.len;
            y.extend(rows.values);
            sd.extend(rows.sd.unwrap_or_default());
            for (i, text) in rows.labels.into_iter().enumerate() {
                texts[i % columns.len()].push(text);
            }
        }
        Ok(())
    })?;
    let shape = [count, names.len()];
    let sd = has_sd.then(|| array(py, sd, &shape)).transpose()?;
    let labels = columns.iter().zip(texts);
    let labels: Vec<_> = labels
        .map(|(it, texts)| (&it.name, it.is_numeric(), texts))
        .collect();
    let table = reader.table();
    let parts = (
        array(py, y, &shape)?,
        sd,
        names,
        labels,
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
