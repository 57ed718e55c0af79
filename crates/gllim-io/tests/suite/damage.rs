//! No reader panics, whatever is done to its file.

use std::fs;
use std::path::Path;

use gllim_io::read_geometries;
use proptest::prelude::*;
use proptest::sample::Index;

use crate::laboratory::TWO_SAMPLES;
use crate::{Scratch, data, open, read, seeded};

#[derive(Clone, Debug)]
pub enum Damage {
    Cut(Index),
    Flip(Index, u8),
    Overwrite(Index, Vec<u8>),
    Insert(Index, String),
}

pub fn damage() -> impl Strategy<Value = Damage> {
    let extreme = prop::collection::vec(prop::sample::select(vec![0, 0x7f, 0xfd, 0xff]), 1..9);
    prop_oneof![
        any::<Index>().prop_map(Damage::Cut),
        (any::<Index>(), 0..8_u8).prop_map(|(at, bit)| Damage::Flip(at, bit)),
        (any::<Index>(), extreme).prop_map(|(at, bytes)| Damage::Overwrite(at, bytes)),
        (any::<Index>(), "9{1,20}|[,;\"\n(){}=é\\[\\]]{1,3}")
            .prop_map(|(at, text)| Damage::Insert(at, text)),
    ]
}

impl Damage {
    pub fn apply(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        let len = bytes.len();
        match self {
            Self::Cut(at) => bytes.truncate(at.index(len)),
            Self::Flip(at, bit) => bytes[at.index(len)] ^= 1 << bit,
            Self::Overwrite(at, new) => bytes[at.index(len)..]
                .iter_mut()
                .zip(new)
                .for_each(|(old, new)| *old = *new),
            Self::Insert(at, text) => {
                drop(bytes.splice(at.index(len)..at.index(len), text.bytes()))
            }
        }
        bytes
    }
}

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
    fn arrays(damage in damage(), name in prop::sample::select(vec!["fortran.npy", "compressed.npz", "testmodel_obs.npz", "hapke_geometries.npz"])) {
        check(&Scratch::new(name, damage.apply(fs::read(data(name)).unwrap())).path);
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
