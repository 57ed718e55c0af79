//! Tests of the readers and writers.

mod arrays;
mod cubes;
mod damage;
mod laboratory;
mod programs;
mod support;
mod text;
mod writing;

use std::path::{Path, PathBuf};

use tables::{ReadOptions, Result, Rows, Table, Wanted};

use support::{Scratch, assert_refused, counting, damage, data, names, seeded};

/// A file that xllim wrote. The Python package's tests keep them.
fn from_xllim(name: &str) -> PathBuf {
    data("../../../gllim-py/tests/data/xllim").join(name)
}

fn open(path: &Path) -> Result<Table> {
    Table::open(path, &Wanted::default(), &ReadOptions::default())
}

/// Every column of values, in blocks of five rows.
fn read(table: Table) -> Result<Rows> {
    let selection = table.selection(table.value_columns(), true);
    let mut reader = table.read(selection)?;
    let mut all = reader.next_block(5)?.unwrap_or_default();
    while let Some(rows) = reader.next_block(5)? {
        all.len += rows.len;
        all.values.extend(rows.values);
        all.labels.extend(rows.labels);
        all.sd = all
            .sd
            .zip(rows.sd)
            .map(|(above, below)| [above, below].concat());
    }
    Ok(all)
}

/// Equality under which NaN is NaN.
#[track_caller]
fn assert_same(found: &[f64], expected: &[f64]) {
    assert_eq!(format!("{found:?}"), format!("{expected:?}"));
}
