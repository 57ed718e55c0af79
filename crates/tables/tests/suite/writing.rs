use std::fs;
use std::path::Path;

use serde_json::json;
use tables::{AtomicFile, Column, Field, Role, Rows, TableLayout, TableWriter};

use crate::{Scratch, assert_refused, assert_same, names, open, read};

fn start(path: &Path, labels: [&str; 2]) -> TableWriter {
    let layout = TableLayout {
        labels: vec![
            Column::new("status", Role::Label { numeric: false }),
            Column::new("nm", Role::Label { numeric: true }),
        ],
        values: [
            Field::matrix("y", &names(&["a", "b"])),
            vec![Field {
                categories: vec!["ok", "misfit"],
                ..Field::new("status")
            }],
        ]
        .concat(),
        ..TableLayout::default()
    };
    let mut writer = TableWriter::create(path, layout).unwrap();
    for (label, nm, values) in [
        (labels[0], "-400", [0.1, 2.0, 0.0]),
        (labels[1], "0.5", [f64::NAN, 1e-30, 1.0]),
    ] {
        writer
            .write(&Rows {
                len: 1,
                values: values.to_vec(),
                sd: None,
                labels: names(&[label, nm]),
            })
            .unwrap();
    }
    writer
}

fn written(name: &str, labels: [&str; 2]) -> Scratch {
    let file = Scratch::absent(name);
    start(&file.path, labels).finish().unwrap();
    file
}

#[test]
fn labels_stay_text_in_a_spreadsheet() {
    let text = fs::read_to_string(&written("out.csv", ["=1+1", "@a;\"b\""]).path).unwrap();
    assert_eq!(
        text,
        "input_status,nm,a,b,status\n'=1+1,-400,0.1,2,ok\n\"'@a;\"\"b\"\"\",0.5,NaN,1e-30,misfit\n"
    );
}

#[test]
fn json_has_one_object_per_row() {
    let bytes = fs::read(&written("out.json", ["=\"x\"", "7"]).path).unwrap();
    let expected = json!([
        {"input_status": "=\"x\"", "nm": -400, "a": 0.1, "b": 2, "status": "ok"},
        {"input_status": "7", "nm": 0.5, "a": null, "b": 1e-30, "status": "misfit"},
    ]);
    assert_eq!(
        serde_json::from_slice::<serde_json::Value>(&bytes).unwrap(),
        expected
    );
}

#[test]
fn arrays_read_back() {
    let table = open(&written("out.npz", ["é", "longer"]).path).unwrap();
    let found: Vec<_> = table
        .columns
        .iter()
        .map(|column| column.name.as_str())
        .collect();
    assert_eq!(found, ["input_status", "nm", "status", "a", "b"]);
    let rows = read(table).unwrap();
    assert_eq!(rows.labels, ["é", "-400", "ok", "longer", "0.5", "misfit"]);
    assert_same(&rows.values, &[0.1, 2.0, f64::NAN, 1e-30]);
    let rows = read(open(&written("out.npy", ["a", "b"]).path).unwrap()).unwrap();
    assert_same(&rows.values, &[0.1, 2.0, 0.0, f64::NAN, 1e-30, 1.0]);
}

#[test]
fn an_unfinished_table_leaves_the_old_file_alone() {
    for name in ["out.csv", "out.json", "out.npy", "out.npz"] {
        let file = Scratch::new(name, "old");
        let writer = start(&file.path, ["a", "b"]);
        assert_eq!(fs::read(&file.path).unwrap(), b"old");
        drop(writer);
        assert_eq!(fs::read(&file.path).unwrap(), b"old");
        assert_eq!(
            fs::read_dir(file.path.parent().unwrap()).unwrap().count(),
            1
        );
    }
}

#[cfg(unix)]
#[test]
fn links_and_permissions_survive() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let file = Scratch::new("real.csv", "old");
    fs::set_permissions(&file.path, fs::Permissions::from_mode(0o640)).unwrap();
    let link = file.path.with_file_name("link.csv");
    symlink(&file.path, &link).unwrap();
    AtomicFile::create(&link).unwrap().finish(b"new").unwrap();
    assert!(link.is_symlink());
    assert_eq!(fs::read(&file.path).unwrap(), b"new");
    assert_eq!(
        file.path.metadata().unwrap().permissions().mode() & 0o777,
        0o640
    );
}

#[cfg(unix)]
#[test]
fn a_dangling_link_is_written_through() {
    let link = Scratch::absent("link.csv");
    std::os::unix::fs::symlink("real.csv", &link.path).unwrap();
    AtomicFile::create(&link.path)
        .unwrap()
        .finish(b"new")
        .unwrap();
    assert!(link.path.is_symlink());
    assert_eq!(
        fs::read(link.path.with_file_name("real.csv")).unwrap(),
        b"new"
    );
}

#[test]
fn text_reads_back_compressed_and_with_labels_like_comments() {
    for name in ["out.csv", "out.tsv.gz"] {
        let rows = read(open(&written(name, ["# a", "b"]).path).unwrap()).unwrap();
        assert_eq!(rows.labels, ["# a", "ok", "b", "misfit"]);
        assert_same(&rows.values, &[-400.0, 0.1, 2.0, 0.5, f64::NAN, 1e-30]);
    }
    let whole = fs::read(&written("out.csv.gz", ["a", "b"]).path).unwrap();
    let cut = Scratch::new("cut.csv.gz", &whole[..whole.len() - 12]);
    assert_refused(open(&cut.path).and_then(read), &["cut.csv.gz"]);
}
