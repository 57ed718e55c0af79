//! Reading and writing tables, and model files.

use std::path::Path;

use gllim_io::gllim::forward_models::TestModel;
use gllim_io::gllim::{Trained, Training};
use gllim_io::{
    Field, ReadOptions, Rows, Table, TableLayout, TableWriter, Wanted, model_from_bytes,
    model_to_bytes,
};
use rand::RngExt;
use run_control::{Silent, stream};

use crate::timer::Timer;

const ROWS: usize = 4000;
const BANDS: usize = 71;

fn write(path: &Path, rows: &Rows) -> TableWriter {
    let names: Vec<_> = (1..=BANDS).map(|band| format!("y{band}")).collect();
    let layout = TableLayout {
        values: Field::matrix("y", &names),
        ..TableLayout::default()
    };
    let mut writer = TableWriter::create(path, layout).unwrap();
    writer.write(rows).unwrap();
    writer
}

fn read(path: &Path) -> Rows {
    let table = Table::open(path, &Wanted::default(), &ReadOptions::default()).unwrap();
    let selection = table.selection(table.value_columns(), true);
    table.read(selection).unwrap().read_all().unwrap()
}

pub fn benches(timer: &mut Timer) {
    let (folder, mut rng) = (tempfile::tempdir().unwrap(), stream(0, 0));
    let rows = Rows {
        len: ROWS,
        values: (0..ROWS * BANDS).map(|_| rng.random()).collect(),
        ..Rows::default()
    };
    for format in ["csv", "npy", "npz"] {
        let path = folder.path().join("table").with_extension(format);
        // An unfinished table is never flushed, so the disk's speed stays out of the figure.
        timer.time(format!("write {format}"), || write(&path, &rows));
        write(&path, &rows).finish().unwrap();
        timer.time(format!("read {format}"), || read(&path));
    }
    let mut training = Training {
        n_samples: 2000,
        ..Training::default()
    };
    (training.fit.n_hidden, training.fit.em.max_iter) = (Some(2), 1);
    let trained = Trained::from(training.fit(&TestModel, &Silent).unwrap());
    timer.time("save and load a model", || {
        model_from_bytes(&model_to_bytes(&trained).unwrap()).unwrap()
    });
}
