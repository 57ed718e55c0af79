//! The `gllim` command: options and files on one side, the `gllim` crate's workflow on the other.

mod commands;
mod console;
mod job;
mod observations;
mod options;
mod pipes;
mod report;
mod resuming;
mod statuses;
mod text;

use std::ffi::OsString;
use std::io;
use std::sync::Arc;

use clap::Parser;
use gllim::inverse_problem::{ForwardModel, Likelihood, Priors};

use commands::Command;
use console::Console;

const NO_PYTHON: &str = "this gllim cannot run Python: use the one that the Python package installs, or python -m gllim";

/// Why a command failed.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;
type Outcome<T = ()> = Result<T, Failure>;

/// Bayesian inversion with GLLiM, and the choice of inducing points.
#[derive(Parser)]
#[command(name = "gllim", bin_name = "gllim", version, after_help = EXAMPLES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Fixes every random choice, on any number of threads
    #[arg(long, global = true, default_value_t = 0, help_heading = "General")]
    seed: u64,
    /// The number of threads [default: one per core]
    #[arg(long, global = true, value_parser = clap::value_parser!(u16).range(1..=1024), help_heading = "General")]
    threads: Option<u16>,
    /// Show no progress and no summary
    #[arg(short, long, global = true, help_heading = "General")]
    quiet: bool,
}

const EXAMPLES: &str = "Examples:
  gllim demo
  gllim invert measurements.json --model hapke -o result.csv --report result.html
  gllim train table.csv --params a,b -o model.gllim
  gllim invert obs.csv --trained model.gllim -o result.csv
  gllim select points.csv --algorithm kmeans -m 100 -o z.csv

Each command has more: gllim invert --help";

/// What every subcommand is given.
struct Context<'a> {
    seed: u64,
    console: &'a Console,
    /// What `--model FILE.py:NAME` names, if Python has loaded it.
    python_model: Option<&'a dyn ForwardModel>,
    /// Likewise for `--likelihood`.
    python_likelihood: Option<Arc<dyn Likelihood>>,
    python_calls: Option<PythonCalls<'a>>,
}

/// How to call a Python model point by point, and how many calls loading it took.
pub type PythonCalls<'a> = (&'a gllim::emulation::Function<'a>, usize);

/// A command line that has been understood.
pub struct Invocation(Arguments);

impl Invocation {
    /// Reads the program's name and its arguments. If they ask for help or are wrong, it prints the
    /// answer and gives the exit code.
    pub fn parse(arguments: impl IntoIterator<Item = OsString>) -> Result<Self, u8> {
        Arguments::try_parse_from(arguments)
            .map(Self)
            .map_err(|answer| {
                let _ = answer.print();
                answer.exit_code() as u8
            })
    }

    /// The number of threads asked for.
    pub fn threads(&self) -> Option<usize> {
        self.0.threads.map(usize::from)
    }

    /// The `FILE.py:NAME` of `--model`, and the changes that `--prior` makes to that model.
    pub fn python_model(&self) -> Outcome<Option<(&str, Priors)>> {
        let Some(options) = self.0.command.forward() else {
            return Ok(None);
        };
        options
            .python_model()
            .map(|name| Ok((name, options.prior_changes()?)))
            .transpose()
    }

    /// The `FILE.py:NAME` of `--likelihood`.
    pub fn python_likelihood(&self) -> Option<&str> {
        match &self.0.command {
            Command::Invert(command) => command.errors.python_likelihood(),
            _ => None,
        }
    }

    /// The file of `--store`.
    pub fn store(&self) -> Option<&std::path::Path> {
        match &self.0.command {
            Command::Invert(command) => command.budgeting.store.as_deref(),
            _ => None,
        }
    }

    /// Runs on the current thread pool. The caller has loaded any
    /// [`python_model`](Self::python_model), with its changes, and any likelihood.
    ///
    /// A signal that stops the work ends the process.
    pub fn run(
        self,
        python_model: Option<&dyn ForwardModel>,
        python_likelihood: Option<Arc<dyn Likelihood>>,
        python_calls: Option<PythonCalls>,
    ) -> Outcome {
        let console = Console::new(self.0.quiet);
        console.catch_signals()?;
        gllim::vecmath::keep_freed_memory();
        let outcome = self.0.command.run(&Context {
            seed: self.0.seed,
            console: &console,
            python_model,
            python_likelihood,
            python_calls,
        });
        console.clear();
        match outcome {
            Err(failure) if !is_closed_pipe(&failure) => {
                console.end_if_signalled();
                Err(failure)
            }
            _ => Ok(()),
        }
    }
}

/// Prints any failure, and gives the exit code.
pub fn conclude(outcome: Outcome) -> u8 {
    let Err(failure) = outcome else {
        return 0;
    };
    Console::new(true).warn(format_args!("error: {failure}"));
    1
}

/// The rows in a block of a streamed table that has `width` values in a row.
fn block_rows(width: usize) -> usize {
    ((1 << 19) / width.max(1)).clamp(64, 1 << 14)
}

/// A reader that has had enough, as `head` does, is no failure.
fn is_closed_pipe(failure: &Failure) -> bool {
    failure
        .downcast_ref()
        .is_some_and(gllim_io::Error::is_closed_pipe)
        || failure
            .downcast_ref()
            .is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe)
}
