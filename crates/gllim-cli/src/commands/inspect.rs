//! `gllim inspect`

use std::io::{self, Write};
use std::path::PathBuf;

use clap::Args;
use gllim::Trained;
use gllim::inducing_online::OnlineState;
use gllim::inverse_problem::numbered;
use gllim_io::{NamedState, Role, Saved, Wanted};

use super::regress::describe_regression;
use super::{Context, block_rows};
use crate::Outcome;
use crate::console::printable;
use crate::options::{Reading, describe_forward, describe_prior};
use crate::text::{abridged, count, grouped};

const EXAMPLES: &str = "Examples:
  gllim inspect model.gllim
  gllim inspect obs.csv";

/// Show what a model, checkpoint or state file holds, or how a data file is understood
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Inspect {
    /// The file
    file: PathBuf,
    #[command(flatten)]
    reading: Reading,
}

impl Inspect {
    pub fn run(self, context: &Context) -> Outcome {
        let is_model = self
            .file
            .extension()
            .is_some_and(|extension| extension == "gllim");
        let lines = match is_model || Saved::is_at(&self.file) {
            true => describe_saved(Saved::load(&self.file)?)?,
            false => self.describe_table(context)?,
        };
        context.console.clear();
        Ok(writeln!(io::stdout(), "{}", printable(&lines.join("\n")))?)
    }

    fn describe_table(&self, context: &Context) -> Outcome<Vec<String>> {
        let table = self
            .reading
            .open(&self.file, &Wanted::default(), context.console)?;
        let labels = table
            .columns
            .iter()
            .filter(|column| matches!(column.role, Role::Label { .. }));
        let labels: Vec<_> = labels.map(|column| column.name.clone()).collect();
        let selection = table.selection(table.value_columns(), true);
        let mut reader = table.read(selection)?;
        let (mut rows, mut missing) = (0, 0);
        while let Some(block) = reader.next_block(block_rows(reader.width()))? {
            context
                .console
                .show_fraction("reading", reader.fraction_read())?;
            rows += block.len;
            missing += block.values.iter().filter(|value| value.is_nan()).count();
        }
        let table = reader.table();
        let lines = [
            Some(format!(
                "{} of {}, {} missing",
                count(rows, "row"),
                count(reader.width(), "value"),
                grouped(missing)
            )),
            reader
                .value_names()
                .map(|names| format!("Values: {}", abridged(&names))),
            (!labels.is_empty()).then(|| format!("Labels: {}", abridged(&labels))),
            table
                .has_sd()
                .then(|| "With standard deviations".to_owned()),
            table
                .geometries
                .as_ref()
                .map(|_| "With geometries".to_owned()),
            table.grid.as_ref().map(|grid| {
                format!(
                    "An image of {} by {}",
                    count(grid.lines, "line"),
                    count(grid.samples, "sample")
                )
            }),
            gllim_io::forward_of(table)?
                .as_ref()
                .map(|forward| format!("Simulated by {}", describe_forward(forward))),
        ];
        Ok(lines.into_iter().flatten().collect())
    }
}

fn describe_saved(saved: Saved) -> Outcome<Vec<String>> {
    Ok(match saved {
        Saved::Regression(regression) => describe_regression(&regression)?,
        Saved::Model(trained) => vec![
            "A trained model".to_owned(),
            format!("Parameters: {}", abridged(trained.parameter_names())),
            format!("Measurements: {}", abridged(trained.band_names())),
            format!(
                "Forward model: {}",
                match (trained.forward(), trained.priors()) {
                    (Some(forward), _) => describe_forward(forward),
                    (None, Some(priors)) => format!("a function; {}", describe_prior(priors)),
                    (None, None) => "none".to_owned(),
                }
            ),
            format!(
                "Training pairs: {}",
                trained
                    .report()
                    .map_or("not known".to_owned(), |report| grouped(report.n_samples))
            ),
            trained.to_string(),
        ],
        Saved::Results(results) => vec![
            format!(
                "The posteriors of {}, in the shape {:?}",
                count(results.n_rows(), "observation"),
                results.shape
            ),
            format!("Parameters: {}", abridged(&results.names)),
        ],
        Saved::State(saved) => {
            let NamedState { state, names } = *saved;
            let names = names.unwrap_or_else(|| numbered('x', state.dimension()));
            let points = state
                .points()
                .map_or_else(|error| error.to_string(), |points| grouped(points.ncols()));
            vec![
                format!(
                    "The state of {}, after {}",
                    state.algorithm(),
                    count(state.seen() as usize, "row")
                ),
                format!("Coordinates: {}", abridged(&names)),
                format!("Inducing points: {points}"),
            ]
        }
        Saved::Checkpoint(checkpoint) => {
            let fit = checkpoint.current();
            vec![
                format!(
                    "An unfinished fit, after {} on {}",
                    count(fit.report.iterations(), "iteration"),
                    count(fit.report.n_samples, "pair")
                ),
                Trained::new(fit.model.clone()).to_string(),
            ]
        }
    })
}
