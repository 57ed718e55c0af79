//! Tests of the readers and writers.

mod arrays;
mod cubes;
mod damage;
mod laboratory;
mod stored;
mod text;
mod writing;

use std::path::{Path, PathBuf};

use gllim_io::{ReadOptions, Result, Rows, Table, Wanted};
use proptest::test_runner::{Config, RngSeed};
use tempfile::TempDir;

fn data(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/data")
        .join(name)
}

/// A file in a folder that is removed with it.
struct Scratch {
    path: PathBuf,
    _folder: TempDir,
}

impl Scratch {
    fn absent(name: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self {
            path: folder.path().join(name),
            _folder: folder,
        }
    }

    fn new(name: &str, content: impl AsRef<[u8]>) -> Self {
        let scratch = Self::absent(name);
        std::fs::write(&scratch.path, content).unwrap();
        scratch
    }
}

fn names(names: &[&str]) -> Vec<String> {
    names.iter().map(|&name| name.to_owned()).collect()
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

fn counting(len: u32) -> Vec<f64> {
    (0..len).map(f64::from).collect()
}

/// Equality under which NaN is NaN.
#[track_caller]
fn assert_same(found: &[f64], expected: &[f64]) {
    assert_eq!(format!("{found:?}"), format!("{expected:?}"));
}

#[track_caller]
fn assert_refused<T>(result: Result<T, impl ToString>, parts: &[&str]) {
    let message = result.err().expect("an error").to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
