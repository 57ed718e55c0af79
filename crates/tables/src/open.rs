//! Chooses the reader for a path.

use std::path::{Path, PathBuf};

use crate::envi::{self, files_read, files_written};
use crate::error::{Result, about};
use crate::format::{Format, is_standard_stream};
use crate::options::{ReadOptions, Wanted};
use crate::rows::Role;
use crate::table::{Source, Table};
use crate::{laboratory, numpy, text};

impl Table {
    /// Opens CSV, TSV, NPY, NPZ, laboratory JSON or ENVI, by its extension. `-` is standard input.
    pub fn open(path: &Path, wanted: &Wanted, options: &ReadOptions) -> Result<Self> {
        about(path, || {
            let format =
                Format::of(path)?.or_else(|| envi::find_header(path).map(|_| Format::Envi));
            let mut table = match format {
                Some(Format::Csv | Format::Tsv) | None => open_text(path, options, wanted),
                Some(Format::Json) => laboratory::open(path, options.sample.as_deref()),
                Some(Format::Npy) => numpy::open_npy(path, wanted),
                Some(Format::Npz) => numpy::open_npz(path, wanted),
                Some(Format::Envi) => envi::open(path, wanted.names),
            }?;
            table.by_position = options.by_position;
            for at in table.by_name_or_number(&options.labels)? {
                let numeric = table.columns[at].is_numeric();
                table.columns[at].role = Role::Label { numeric };
            }
            Ok(table)
        })
    }
}

fn open_text(path: &Path, options: &ReadOptions, wanted: &Wanted) -> Result<Table> {
    let (reader, layout) = text::open(path, options, wanted)?;
    let mut table = Table::new(path, layout.columns, Source::Text(reader));
    table.named = layout.has_header;
    table.notes = layout.notes;
    Ok(table)
}

/// Whether writing `output` would replace `input`, or either file of a cube.
pub fn would_overwrite(output: &Path, input: &Path) -> bool {
    let cube = match Format::of(input) {
        Ok(Some(Format::Envi) | None) => files_read(input).ok(),
        _ => None,
    };
    let outputs = match Format::for_output(output, cube.is_some()) {
        Ok(Format::Envi) => {
            let (headers, data) = files_written(output);
            [headers, vec![data]].concat()
        }
        _ => vec![output.to_owned()],
    };
    let inputs = cube.map_or_else(|| vec![input.to_owned()], Vec::from);
    let real = |path: &PathBuf| {
        path.canonicalize()
            .or_else(|_| std::path::absolute(path))
            .ok()
    };
    let is_input = |output| inputs.iter().filter_map(real).any(|input| input == output);
    !is_standard_stream(output) && outputs.iter().filter_map(real).any(is_input)
}
