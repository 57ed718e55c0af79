//! `cargo xtask test`.

use crate::python::Environment;
use crate::shell::{Outcome, cargo, run};

/// Every step names the same packages and features, so that each crate is compiled once.
const SCOPE: &str = "--release --workspace --all-features";

pub fn build() -> Outcome {
    run(&mut cargo(&format!("build {SCOPE} --all-targets")))
}

pub fn everything() -> Outcome {
    build()?;
    // This also runs each benchmark once.
    run(&mut cargo(&format!("test {SCOPE} --all-targets --quiet")))?;
    run(&mut cargo(&format!("test {SCOPE} --doc --quiet")))?;
    let environment = Environment::for_development()?;
    run(&mut environment.python_with_gllim("-m pytest --quiet crates/gllim-py/tests")?)
}
