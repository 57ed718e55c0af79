//! The `gllim` command: options and files on one side, the `gllim` crate's workflow on the other.

mod commands;
mod console;
mod job;
mod observations;
mod options;
mod report;
mod statuses;
mod text;

use std::io;
use std::process::ExitCode;

use clap::Parser;

use commands::{Command, Context};
use console::Console;

type Failure = Box<dyn std::error::Error + Send + Sync>;
type Outcome<T = ()> = Result<T, Failure>;

/// Bayesian inversion with GLLiM, and the choice of inducing points.
#[derive(Parser)]
#[command(name = "gllim", version, after_help = EXAMPLES)]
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

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let console = Console::new(arguments.quiet);
    let outcome = run(arguments, &console);
    console.clear();
    match outcome {
        Err(failure) if !is_closed_pipe(&failure) => {
            console.end_if_signalled();
            console.warn(format_args!("error: {failure}"));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

fn run(arguments: Arguments, console: &Console) -> Outcome {
    console.catch_signals()?;
    keep_freed_blocks();
    let threads = arguments.threads.map_or(0, usize::from);
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .use_current_thread()
        .build()?;
    pool.install(|| {
        arguments.command.run(&Context {
            seed: arguments.seed,
            console,
        })
    })
}

/// Once glibc has seen a large buffer freed, it keeps smaller ones for reuse. Otherwise it returns
/// them to the system, and each block of a streamed table pays for fresh pages.
fn keep_freed_blocks() {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(16 << 20)));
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
