//! Someone who picks one crate compiles only the crates that it may know.

use std::collections::BTreeSet;
use std::path::Path;

/// Each crate may use these, and whatever they may use.
const LAYERS: &[(&str, &[&str])] = &[
    ("vecmath", &[]),
    ("run-control", &[]),
    ("covariance", &["vecmath"]),
    ("kmeans", &["vecmath", "run-control"]),
    ("gmm", &["covariance", "kmeans"]),
    ("inverse-problem", &["vecmath", "run-control"]),
    ("photometry", &["inverse-problem"]),
    ("gllim-core", &["gmm", "inverse-problem"]),
    ("forward-models", &["gmm", "photometry"]),
    ("kernels", &["vecmath", "run-control"]),
    ("dpp", &["kernels"]),
    ("inducing-offline", &["dpp", "kmeans"]),
    ("inducing-online", &["dpp", "kmeans"]),
    ("sparse-gp", &["inducing-offline", "inducing-online"]),
    ("emulation", &["forward-models", "sparse-gp"]),
    ("likelihood-free", &["gllim-core"]),
    ("gllim", &["likelihood-free", "emulation"]),
    ("tables", &["vecmath", "run-control"]),
    ("gllim-io", &["gllim", "tables"]),
    ("gllim-cli", &["gllim-io"]),
    ("gllim-py", &["gllim-cli"]),
];

fn allowed(name: &str) -> BTreeSet<&'static str> {
    let (_, direct) = LAYERS.iter().find(|(layer, _)| *layer == name).unwrap();
    direct
        .iter()
        .flat_map(|used| allowed(used).into_iter().chain([*used]))
        .collect()
}

#[test]
fn no_crate_depends_on_one_above_or_beside_it() {
    let crates = Path::new(env!("CARGO_MANIFEST_DIR")).join("../crates");
    for &(name, _) in LAYERS {
        let manifest = std::fs::read_to_string(crates.join(name).join("Cargo.toml")).unwrap();
        let mut sections = manifest.split("\n[");
        let section = sections.find(|section| section.starts_with("dependencies]"));
        let keys = section
            .unwrap()
            .lines()
            .filter_map(|line| line.split(['.', ' ']).next());
        for used in keys.filter(|key| *key != name && LAYERS.iter().any(|(layer, _)| layer == key))
        {
            assert!(allowed(name).contains(used), "{name} uses {used}");
        }
    }
}

#[test]
fn every_crate_has_a_layer() {
    let crates = Path::new(env!("CARGO_MANIFEST_DIR")).join("../crates");
    for folder in crates.read_dir().unwrap() {
        let name = folder.unwrap().file_name();
        assert!(LAYERS.iter().any(|(layer, _)| name == *layer), "{name:?}");
    }
}

#[test]
fn photometry_and_tables_compile_no_mixture_and_no_selector() {
    let cases = [
        (
            "photometry",
            "inverse-problem photometry run-control vecmath",
        ),
        ("tables", "run-control tables vecmath"),
    ];
    for (name, expected) in cases {
        let tree = std::process::Command::new(env!("CARGO"))
            .args("tree --offline --edges normal,build --prefix none --package".split(' '))
            .arg(name)
            .output()
            .unwrap();
        let tree = String::from_utf8(tree.stdout).unwrap();
        let compiled = tree.lines().filter_map(|line| line.split(' ').next());
        let ours = compiled.filter(|used| LAYERS.iter().any(|(layer, _)| layer == used));
        assert_eq!(
            BTreeSet::from_iter(ours),
            BTreeSet::from_iter(expected.split(' '))
        );
    }
}
