//! `cargo xtask test`.

use std::path::Path;

use serde_json::Value;

use crate::python::Environment;
use crate::shell::{Outcome, cargo, command, output, run};

/// Every step names the same packages and features, so that each crate is compiled once.
const SCOPE: &str = "--release --workspace --all-features";

/// These have no vector code of their own, so one instruction set tests them.
const WITHOUT_VECTOR_CODE: [&str; 4] = ["benches", "gllim", "gllim-cli", "gllim-io"];

pub fn build() -> Outcome {
    run(&mut cargo(&format!("build {SCOPE} --all-targets")))
}

pub fn everything() -> Outcome {
    build()?;
    // This also runs each benchmark once.
    run(&mut cargo(&format!("test {SCOPE} --all-targets --quiet")))?;
    run(&mut cargo(&format!("test {SCOPE} --doc --quiet")))?;
    with_narrower_vectors()?;
    let environment = Environment::for_development()?;
    run(&mut environment.python_with_gllim("-m pytest --quiet -rfEs crates/gllim-py/tests")?)?;
    on_laboratory_data()
}

/// Runs the test programs themselves, as cargo would compile a choice of packages anew.
fn with_narrower_vectors() -> Outcome {
    let listing = format!("test {SCOPE} --all-targets --no-run --quiet --message-format=json");
    for line in output(&mut cargo(&listing))?.lines() {
        let built: Value = serde_json::from_str(line)?;
        let (Some(program), Some(manifest), Some(true)) = (
            built["executable"].as_str(),
            built["manifest_path"].as_str(),
            built["profile"]["test"].as_bool(),
        ) else {
            continue;
        };
        let folder = Path::new(manifest)
            .parent()
            .ok_or("a manifest has a folder")?;
        if WITHOUT_VECTOR_CODE
            .iter()
            .any(|name| folder.ends_with(name))
        {
            continue;
        }
        for simd in ["avx2", "portable"] {
            eprintln!("With GLLIM_SIMD={simd}, in {}:", folder.display());
            run(command(program, "--quiet")
                .current_dir(folder)
                .env("GLLIM_SIMD", simd))?;
        }
    }
    Ok(())
}

/// The tests on data that are not ours to distribute are ignored, and have `jsc1` in their names.
fn on_laboratory_data() -> Outcome {
    if std::env::var_os("GLLIM_DATA_DIR").is_none_or(|folder| folder.is_empty()) {
        eprintln!("SKIPPED: the jsc1 tests, as GLLIM_DATA_DIR names no folder with JSC1_BRDF.json");
        return Ok(());
    }
    run(&mut cargo(&format!(
        "test {SCOPE} --tests --quiet -- --ignored jsc1"
    )))
}
