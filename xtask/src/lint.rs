//! `cargo xtask lint`.

use crate::python::Environment;
use crate::shell::{Outcome, cargo, run};

pub fn everything() -> Outcome {
    run(&mut cargo("fmt --all --check"))?;
    run(&mut cargo(
        "clippy --release --workspace --all-features --all-targets -- -D warnings",
    ))?;
    let environment = Environment::for_development()?;
    run(&mut environment.python("-m ruff check"))?;
    run(&mut environment.python("-m ruff format --check"))?;
    run(&mut environment.python("-m mypy"))
}
