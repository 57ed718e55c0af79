use std::fs;
use std::path::Path;

use tables::{Field, Grid, ReadOptions, Rows, Table, TableLayout, TableWriter, Wanted};

use crate::{Scratch, assert_refused, assert_same, counting, data, names, open, read};

/// The BIL cube, with `old` replaced in its header.
fn edited(old: &str, new: &str) -> Scratch {
    let header = std::fs::read_to_string(data("bil.hdr")).unwrap();
    assert!(header.contains(old));
    let file = Scratch::new("cube.hdr", header.replace(old, new));
    std::fs::copy(data("bil.img"), file.path.with_extension("img")).unwrap();
    file
}

#[test]
fn cubes_written_by_spectral_are_read() {
    let mut expected = counting(24);
    expected[5] = f64::NAN;
    for name in ["bsq.hdr", "bil.hdr", "bip.img"] {
        let table = open(&data(name)).unwrap();
        let grid = table.grid.clone().unwrap();
        assert_eq!((grid.samples, grid.lines), (3, 2));
        assert_same(&read(table).unwrap().values, &expected);
    }
}

#[test]
fn scales_and_bad_bands_apply() {
    let file = edited(
        "ENVI\n",
        "ENVI\r\n; note\nReflectance  Scale Factor = 10\nbbl = {1, 0,\n 1, 1}\n",
    );
    assert_same(
        &read(open(&file.path).unwrap()).unwrap().values[..4],
        &[0.0, f64::NAN, 0.2, 0.3],
    );
}

#[test]
fn wrong_headers_are_refused() {
    let cases = [
        (
            "lines = 2",
            "lines = 18446744073709551615",
            "but the image has 48",
        ),
        ("lines = 2", "lines = 1", "take 24 bytes"),
        ("lines = 2", "lines = -2", "whole number above 0"),
        ("bands = 4", "bands = 4000000000", "over the limit"),
        ("data type = 2", "data type = 6", "a real type"),
        ("byte order = 1", "byte order = 2", "0 or 1"),
        ("value = 5", "value 5", "needs ="),
        (
            "ENVI\n",
            "ENVI\ndata gain values = {2, 2, 2, 2}\ndata reflectance gain values = {3, 3, 3, 3}\n",
            "both",
        ),
        ("= bil", "= bal", "bsq, bil or bip"),
        ("}", "", "never closed"),
    ];
    for (old, new, cause) in cases {
        assert_refused(open(&edited(old, new).path), &["cube.hdr", cause]);
    }
}

#[test]
fn a_written_cube_keeps_its_names_and_its_map() {
    let grid = open(&data("bsq.hdr")).unwrap().grid;
    let file = Scratch::absent("result.hdr");
    let layout = TableLayout {
        values: vec![Field::new("a_mean"), Field::new("b,}")],
        grid: grid.clone(),
        ..TableLayout::default()
    };
    let mut writer = TableWriter::create(&file.path, layout).unwrap();
    for block in counting(12).chunks(8) {
        writer
            .write(&Rows {
                len: block.len() / 2,
                values: block.to_vec(),
                ..Rows::default()
            })
            .unwrap();
    }
    writer.finish().unwrap();
    let table = open(&file.path).unwrap();
    assert!(grid.as_ref().unwrap().map_entries[0].1.contains("4100000"));
    assert_eq!(table.grid, grid);
    assert_eq!(
        [&table.columns[0].name, &table.columns[1].name],
        ["a_mean", "b__"]
    );
    assert_eq!(read(table).unwrap().values, counting(12));
}

#[test]
fn large_cubes_are_read_alike_in_every_interleave() {
    let (lines, samples, bands) = (21, 203, 75);
    let pixels = lines * samples;
    for (interleave, run) in [("bip", 1), ("bil", samples), ("bsq", pixels)] {
        let mut stored = vec![[0; 4]; pixels * bands];
        for (pixel, band) in (0..pixels * bands).map(|at| (at / bands, at % bands)) {
            let place = (pixel / run * bands + band) * run + pixel % run;
            stored[place] = ((pixel * bands + band) as f32).to_le_bytes();
        }
        let header = format!(
            "ENVI\nsamples = {samples}\nlines = {lines}\nbands = {bands}\ndata type = 4\n\
             byte order = 0\ninterleave = {interleave}\n"
        );
        let file = Scratch::new("cube.hdr", header);
        std::fs::write(file.path.with_extension("img"), stored.as_flattened()).unwrap();
        let table = open(&file.path).unwrap();
        let selection = table.selection(table.value_columns(), true);
        let found = table.read(selection).unwrap().read_all().unwrap().values;
        assert!(found == counting((pixels * bands) as u32), "{interleave}");
    }
}

/// Two pixels of two bands in single precision, with more `entries`.
fn small_cube(entries: &str, values: [f32; 4]) -> Scratch {
    let sizes = "samples = 2\nlines = 1\nbands = 2\ndata type = 4\ninterleave = bip";
    let file = Scratch::new("cube.hdr", format!("ENVI\n{sizes}\n{entries}\n"));
    let bytes = values.map(f32::to_le_bytes);
    fs::write(file.path.with_extension("img"), bytes.as_flattened()).unwrap();
    file
}

#[test]
fn no_entry_of_an_untidy_header_is_lost() {
    let cases = [
        (
            "map info = {UTM, 1};\ndata ignore value = -9999\nfwhm = {1, 2}",
            -9999.0,
        ),
        (
            "description = {a {b}\nc}\nfrom the archive\ndata ignore value = 7",
            7.0,
        ),
        ("data ignore value = -3.402823e+38", f32::MIN),
        ("data ignore value = 1.17549e-38", f32::MIN_POSITIVE),
    ];
    for (entries, fill) in cases {
        let rows = read(open(&small_cube(entries, [0.0, fill, 2.0, -1e30]).path).unwrap());
        assert_same(
            &rows.unwrap().values,
            &[0.0, f64::NAN, 2.0, f64::from(-1e30_f32)],
        );
    }
    let scaled = "data reflectance gain values = {2, 4}\ndata reflectance offset values = {0, 1}";
    let rows = read(open(&small_cube(scaled, [1.0; 4]).path).unwrap()).unwrap();
    assert_eq!(rows.values, [2.0, 5.0, 2.0, 5.0]);
}

#[test]
fn bands_are_found_by_wavelength() {
    let worded = "band names = {Wavelength 500 nm, Wavelength 426.82 nm}";
    let cases = [
        (
            "wavelength = {500.000000, 426.820007}",
            ["426.82", "500"],
            [1, 0],
        ),
        (worded, ["426.82", "500"], [1, 0]),
        (worded, ["y1", "y2"], [0, 1]),
    ];
    for (entries, bands, places) in cases {
        let (file, bands) = (small_cube(entries, [0.0; 4]), names(&bands));
        let wanted = Wanted {
            names: &bands,
            ..Wanted::default()
        };
        let table = Table::open(&file.path, &wanted, &ReadOptions::default()).unwrap();
        assert_eq!(table.match_columns(&bands).unwrap(), places, "{entries}");
    }
}

fn write_pixel(path: &Path, values: &[f64]) {
    let layout = TableLayout {
        values: vec![Field::new("a"); values.len()],
        grid: Some(Grid {
            samples: 1,
            lines: 1,
            map_entries: Vec::new(),
        }),
        ..TableLayout::default()
    };
    let mut writer = TableWriter::create(path, layout).unwrap();
    writer
        .write(&Rows {
            len: 1,
            values: values.to_vec(),
            ..Rows::default()
        })
        .unwrap();
    writer.finish().unwrap();
}

#[test]
fn no_header_is_left_stale_or_taken_from_another_cube() {
    let file = Scratch::absent("old.img");
    let beside = |name: &str| file.path.with_file_name(name);
    let values = |name: &str| read(open(&beside(name)).unwrap()).unwrap().values;
    write_pixel(&file.path, &[1.0]);
    fs::copy(beside("old.hdr"), beside("old.img.hdr")).unwrap();
    for (name, new) in [("old.img", counting(2)), ("old.hdr", counting(3))] {
        write_pixel(&beside(name), &new);
        assert_eq!(
            ["old.img", "old.hdr", "old.img.hdr"].map(values),
            [&new[..]; 3]
        );
    }
    write_pixel(&beside("old.dat"), &[7.0]);
    assert_eq!(
        (values("old.dat"), values("old.hdr")),
        (vec![7.0], counting(3))
    );
    assert_eq!(fs::read(beside("old.dat")).unwrap(), 7.0_f64.to_le_bytes());
}
