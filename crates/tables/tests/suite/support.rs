//! Scratch files and damage to them. The tests of `gllim-io` use these too.

use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};
use tempfile::TempDir;

pub fn data(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/data")
        .join(name)
}

/// A file in a folder that is removed with it.
pub struct Scratch {
    pub path: PathBuf,
    _folder: TempDir,
}

impl Scratch {
    pub fn absent(name: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self {
            path: folder.path().join(name),
            _folder: folder,
        }
    }

    pub fn new(name: &str, content: impl AsRef<[u8]>) -> Self {
        let scratch = Self::absent(name);
        std::fs::write(&scratch.path, content).unwrap();
        scratch
    }
}

pub fn names(names: &[&str]) -> Vec<String> {
    names.iter().map(|&name| name.to_owned()).collect()
}

pub fn counting(len: u32) -> Vec<f64> {
    (0..len).map(f64::from).collect()
}

#[track_caller]
pub fn assert_refused<T>(result: Result<T, impl ToString>, parts: &[&str]) {
    let message = result.err().expect("an error").to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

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
