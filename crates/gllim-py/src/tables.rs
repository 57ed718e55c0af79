//! Data files.

use std::path::PathBuf;

use gllim_io::tables::{is_identifier_name, is_index_name};
use gllim_io::{Angles, ReadOptions, Rows, Table, Wanted, open_table};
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
    let table = py.detach(|| open_table(&path, &Wanted::default(), &options))?;
    let bands = (table.bands_with_sd()).map_or_else(|| table.value_columns(), |[bands, _]| bands);
    let names = Vec::from_iter(bands.iter().map(|&at| table.columns[at].name.clone()));
    let (mut reader, mut rows) = (table.read_bands(bands, &[])?, Rows::default());
    run::long(py, |caller| {
        while reader.read_more(&mut rows)? {
            caller.check()?;
        }
        Ok(())
    })?;
    let (shape, columns, table) = ([rows.len, names.len()], reader.labels(), reader.table());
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

/// The places of some bands, those of any `NAME_sd` columns, and a note on what was assumed.
type Matched = (Vec<usize>, Option<Vec<usize>>, Option<String>);

/// Finds a model's `names` among a frame's `columns`.
#[pyfunction]
fn match_columns(columns: Vec<String>, names: Vec<String>, with_sd: bool) -> Outcome<Matched> {
    let table = Table::of_names(columns);
    let bands = table.match_columns(&names)?;
    let sds = with_sd.then(|| table.sd_columns(&bands)).transpose()?;
    let note = table.note_on_order(&bands, &names);
    Ok((bands, sds.flatten(), note))
}

/// The places of the `columns` called `names`, if all are there.
#[pyfunction]
fn find_columns(columns: Vec<String>, names: Vec<String>) -> Option<Vec<usize>> {
    Table::of_names(columns).by_name(&names).ok()
}

/// Whether whole numbers under `name`, in the column at `place`, only tell rows apart.
#[pyfunction]
fn identifies_rows(name: &str, place: usize) -> bool {
    is_identifier_name(name) || place == 0 && is_index_name(name)
}

/// The places of a model's parameters among a frame's `columns`.
#[pyfunction]
fn match_parameters(columns: Vec<String>, names: Vec<String>) -> Outcome<Vec<usize>> {
    Ok(Table::of_names(columns).match_parameters(&names)?)
}

/// The places of incidence, emergence and azimuth among a frame's `columns`.
#[pyfunction]
fn match_angles(columns: Vec<String>) -> Outcome<Vec<usize>> {
    Ok(Table::of_names(columns).match_angles()?)
}

/// Each band's place among the `columns` of its noise. See [`Table::match_noise`].
#[pyfunction]
fn match_noise(
    columns: Vec<String>,
    spellings: Vec<Vec<String>>,
    places: Vec<usize>,
) -> Outcome<Vec<usize>> {
    let spellings = Vec::from_iter(spellings.iter().map(Vec::as_slice));
    Ok(Table::of_names(columns).match_noise(&spellings, &places)?)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(match_columns, module)?)?;
    module.add_function(wrap_pyfunction!(find_columns, module)?)?;
    module.add_function(wrap_pyfunction!(identifies_rows, module)?)?;
    module.add_function(wrap_pyfunction!(match_parameters, module)?)?;
    module.add_function(wrap_pyfunction!(match_angles, module)?)?;
    module.add_function(wrap_pyfunction!(match_noise, module)?)?;
    module.add_function(wrap_pyfunction!(read_table, module)?)?;
    module.add_function(wrap_pyfunction!(read_geometries, module)?)
}
