use tables::{Field, Rows, TableLayout, TableWriter};

use crate::{Scratch, assert_refused, assert_same, counting, data, open, read};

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
        ("byte order = 1", "", "no entry for \"byte order\""),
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
