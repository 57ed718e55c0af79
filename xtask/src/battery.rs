//! `cargo xtask battery`.

use crate::python::Environment;
use crate::shell::{Outcome, run};

pub fn calibration(arguments: &[&str]) -> Outcome {
    crate::test::build()?;
    let mut python = Environment::for_development()?.python_with_gllim("-m benches.battery")?;
    run(python.args(arguments))
}
