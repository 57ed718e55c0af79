//! No reader panics, whatever is done to its file.

use std::fs;
use std::path::Path;

use proptest::prelude::*;
use tables::read_geometries;

use crate::laboratory::TWO_SAMPLES;
use crate::{Scratch, damage, data, from_xllim, open, read, seeded};

/// A file is either refused by name, or read as whole rows.
fn check(path: &Path) {
    let outcome = open(path).and_then(|table| Ok((table.value_columns().len(), read(table)?)));
    match outcome {
        Ok((width, rows)) => assert_eq!(rows.values.len(), rows.len * width),
        Err(error) => assert!(error.path.is_some(), "{error}"),
    }
    if let Ok(geometries) = read_geometries(path) {
        assert!(geometries.concat().iter().all(|angle| angle.is_finite()));
    }
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn text(text in "([0-9]{1,3}|[0-9][.,][0-9]|[a-c]|NA|sza|[,,;\t \"#é]|\n|\r\n|\r){0,40}") {
        check(&Scratch::new("any.csv", text).path);
    }

    #[test]
    fn arrays(damage in damage(), path in prop::sample::select(vec![data("fortran.npy"), data("compressed.npz"), from_xllim("testmodel_obs.npz"), from_xllim("hapke_geometries.npz")])) {
        let name = path.file_name().unwrap().to_str().unwrap();
        check(&Scratch::new(name, damage.apply(fs::read(&path).unwrap())).path);
    }

    #[test]
    fn json(damage in damage()) {
        check(&Scratch::new("lab.json", damage.apply(TWO_SAMPLES.into())).path);
    }

    #[test]
    fn cubes(damage in damage()) {
        let header = Scratch::new("cube.hdr", damage.apply(fs::read(data("bil.hdr")).unwrap()));
        fs::copy(data("bil.img"), header.path.with_extension("img")).unwrap();
        check(&header.path);
    }
}
