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
    (
        "gllim",
        &[
            "gllim-core",
            "forward-models",
            "inducing-offline",
            "inducing-online",
        ],
    ),
    ("tables", &["vecmath", "run-control"]),
    ("gllim-io", &["gllim", "tables"]),
    ("gllim-cli", &["gllim-io"]),
    ("gllim-py", &["gllim-io"]),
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
