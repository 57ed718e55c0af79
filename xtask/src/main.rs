//! The workspace's chores: `cargo xtask` lists them.

mod battery;
mod compare;
mod install_check;
mod lint;
mod python;
mod regress;
mod shell;
mod test;

use std::process::ExitCode;

use shell::{Outcome, cargo, run};

const USAGE: &str = "\
usage: cargo xtask TASK

  test                  every Rust and Python test, and each benchmark once
  lint                  rustfmt, clippy, ruff and mypy
  compare [WORD...]     time the peers beside gllim; words pick cases by name
  compare-regression FILE.npz...
                        time GPyTorch, GPy and egobox beside SparseGP
  battery [WORD...]     check the calibration of `ok` results on varied models
  battery-emulated      hold `budget=` to the exact posterior on those with rival optima
  regress BASE [REV]    fail if REV (default: the working tree) is slower than BASE
  install-check         install the last commit as users do, outside the checkout
  gallery               draw the pictures of docs/inducing-points.md";

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let outcome: Outcome = match arguments[..] {
        ["test"] => test::everything(),
        ["lint"] => lint::everything(),
        ["compare", ref words @ ..] => compare::with_peers(words),
        ["compare-regression", ref arguments @ ..] => compare::regression(arguments),
        ["battery", ref arguments @ ..] => battery::run_module("battery", arguments),
        ["battery-emulated", ref arguments @ ..] => {
            battery::run_module("battery.emulated", arguments)
        }
        ["regress", base] => regress::check(base, None),
        ["regress", base, revision] => regress::check(base, Some(revision)),
        ["install-check"] => install_check::everything(),
        ["gallery"] => run(&mut cargo("run --release -p xtask --example gallery")),
        _ => Err(USAGE.into()),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
