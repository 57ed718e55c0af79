//! One module for each subcommand.

mod demo;
mod inspect;
mod invert;
mod predict;
mod regress;
mod select;
mod simulate;
mod train;

use std::path::Path;

use clap::Subcommand;
use gllim_io::{RowReader, Rows, would_overwrite};

use crate::console::Console;
use crate::options::Forward;
use crate::text::abridged;
use crate::{Context, Outcome, block_rows};

#[derive(Subcommand)]
pub enum Command {
    Demo(demo::Demo),
    Invert(Box<invert::Invert>),
    Simulate(simulate::Simulate),
    Train(Box<train::Train>),
    Predict(predict::Predict),
    Select(Box<select::Select>),
    Regress(Box<regress::Regress>),
    Inspect(inspect::Inspect),
}

impl Command {
    /// The choice of a forward model, if the command can call a Python one.
    pub fn forward(&self) -> Option<&Forward> {
        match self {
            Self::Invert(command) => Some(&command.forward),
            Self::Simulate(command) => Some(&command.forward),
            _ => None,
        }
    }

    pub fn run(self, context: &Context) -> Outcome {
        match self {
            Self::Demo(command) => command.run(context),
            Self::Invert(command) => command.run(context),
            Self::Simulate(command) => command.run(context),
            Self::Train(command) => command.run(context),
            Self::Predict(command) => command.run(context),
            Self::Select(command) => command.run(context),
            Self::Regress(command) => command.run(context),
            Self::Inspect(command) => command.run(context),
        }
    }
}

/// Refuses an output that would replace an input, or another output.
fn check_paths(outputs: &[Option<&Path>], inputs: &[Option<&Path>]) -> Outcome {
    for (at, output) in outputs.iter().enumerate() {
        for other in inputs.iter().chain(&outputs[..at]).flatten() {
            if let Some(output) = output
                && would_overwrite(output, other)
            {
                return Err(format!(
                    "writing {} would replace {}: choose another name",
                    output.display(),
                    other.display()
                )
                .into());
            }
        }
    }
    Ok(())
}

/// Every row, with a progress bar and an ear for Ctrl-C.
fn read_all(reader: &mut RowReader, console: &Console) -> Outcome<Rows> {
    let mut rows = Rows::default();
    while reader.read_more(&mut rows)? {
        console.show_fraction("reading", reader.fraction_read())?;
    }
    Ok(rows)
}

/// Whether `path` names an NPZ file, which holds x and y apart, and x in the unit cube.
fn is_npz(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("npz"))
}

/// Names the label columns, lest one that was meant as numbers is left out unseen.
fn say_left_out(readers: &[RowReader], console: &Console) {
    let labels = readers.iter().flat_map(RowReader::labels);
    let mut names = Vec::from_iter(labels.map(|label| label.name));
    names.dedup();
    if !names.is_empty() {
        console.say(format_args!(
            "Labels, not used as numbers: {}",
            abridged(&names)
        ));
    }
}
