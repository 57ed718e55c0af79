//! `cargo xtask compare`.

use crate::python::Environment;
use crate::shell::{Outcome, run, target};

pub fn with_peers(words: &[&str]) -> Outcome {
    crate::test::build()?;
    let environment = Environment::cached("venv-peers", "benches/compare/requirements.txt")?;
    let mut python = environment.python_with_gllim("-m benches.compare")?;
    run(python
        .args(words)
        .env("GLLIM_COMMAND", target().join("release/gllim")))
}

/// Its peers are large, so they have an environment of their own.
pub fn regression(arguments: &[&str]) -> Outcome {
    crate::test::build()?;
    let requirements = "benches/compare/requirements-regression.txt";
    let environment = Environment::cached("venv-regression", requirements)?;
    let mut python = environment.python_with_gllim("-m benches.compare.regression")?;
    run(python.args(arguments))
}
