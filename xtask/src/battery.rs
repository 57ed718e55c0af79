//! `cargo xtask battery` and `battery-emulated`.

use crate::python::Environment;
use crate::shell::{Outcome, run};

/// Runs this module of `benches` on a fresh build.
pub fn run_module(name: &str, arguments: &[&str]) -> Outcome {
    crate::test::build()?;
    let words = format!("-m benches.{name}");
    let mut python = Environment::for_development()?.python_with_gllim(&words)?;
    run(python.args(arguments))
}
