//! `gllim predict`

use std::path::PathBuf;

use clap::Args;
use gllim::faer::{Mat, MatRef};
use gllim::to_physical;
use gllim::vecmath::first_non_finite_entry;
use gllim_io::{Field, Rows, Saved, Side, TableLayout, TableWriter, Wanted, load_model};

use super::regress::predict_table;
use super::{Context, block_rows, check_paths};
use crate::Outcome;
use crate::options::Reading;
use crate::text::{count, destination};

const EXAMPLES: &str = "Examples:
  gllim predict params.csv --trained model.gllim -o y.csv
  The measurements at the means that `gllim invert` found:
    gllim predict result.csv --trained model.gllim -o fitted.csv";

/// Predict measurements from parameters: by the forward model if there is one, or else by GLLiM.
/// A model from `gllim regress` gives means and standard deviations
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Predict {
    /// The parameters, in physical units
    file: PathBuf,
    /// A model file from `gllim train`, `gllim regress` or Python
    #[arg(long, value_name = "FILE")]
    trained: PathBuf,
    /// The predictions: .csv, .tsv, .json, .npz, .npy, or .hdr for a cube; - is standard output
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
    #[command(flatten)]
    reading: Reading,
}

impl Predict {
    pub fn run(self, context: &Context) -> Outcome {
        check_paths(
            &[Some(&self.output)],
            &[Some(&self.file), Some(&self.trained)],
        )?;
        let trained = match Saved::load(&self.trained)? {
            Saved::Model(trained) => *trained,
            Saved::Regression(regression) => {
                return predict_table(
                    &regression,
                    [&self.file, &self.output],
                    &self.reading,
                    context,
                );
            }
            _ => load_model(&self.trained)?,
        };
        let names = trained.parameter_names();
        let wanted = Wanted {
            side: Side::X,
            names,
            width: Some(names.len()),
        };
        let table = self.reading.open(&self.file, &wanted, context.console)?;
        let means: Vec<_> = names.iter().map(|name| format!("{name}_mean")).collect();
        let mut selection = table.selection(table.match_parameters(names)?, true);
        // A result table's other statistics are no labels.
        if let Some(&first) = selection
            .values
            .iter()
            .min()
            .filter(|&&at| means.contains(&table.columns[at].name))
        {
            selection.labels.retain(|&at| at < first);
        }
        let (grid, simulated_by) = (table.grid.clone(), gllim_io::forward_of(&table)?);
        let mut reader = table.read(selection)?;
        let bands = trained.band_names();
        let layout = TableLayout {
            labels: reader.labels(),
            values: Field::matrix("y", bands),
            grid,
            forward: None,
        };
        let mut writer = TableWriter::create(&self.output, layout)?;

        let (mut done, mut read) = (0, Some(0.0));
        while let Some(rows) = reader.next_block(block_rows(bands.len()))? {
            let before = std::mem::replace(&mut read, reader.fraction_read());
            let physical = simulated_by
                .as_ref()
                .map(|forward| to_physical(forward, rows.matrix()))
                .transpose()?;
            let values = predict_whole_rows(
                &trained,
                done,
                physical.as_ref().map_or(rows.matrix(), Mat::as_ref),
                &context.console.part("predicting", before.zip(read)),
            )?;
            writer.write(&Rows { values, ..rows })?;
            done += rows.len;
        }
        writer.finish()?;
        context.console.say(format_args!(
            "Wrote {} to {}",
            count(done, "prediction"),
            destination(&self.output)
        ));
        Ok(())
    }
}

/// A row with a missing parameter, such as a `no_data` result, predicts NaN.
fn predict_whole_rows(
    trained: &gllim::Trained,
    first_row: usize,
    x: MatRef<f64>,
    observer: &dyn gllim::run_control::Observer,
) -> Outcome<Vec<f64>> {
    observer.check()?;
    if first_non_finite_entry(x).is_none() {
        return Ok(trained.predict(first_row, x, observer)?);
    }
    let is_whole: Vec<_> = x.col_iter().map(|row| row.is_all_finite()).collect();
    let (mut values, mut at) = (Vec::new(), 0);
    for run in is_whole.chunk_by(|a, b| a == b) {
        match run[0] {
            true => values.extend(trained.predict(
                first_row + at,
                x.subcols(at, run.len()),
                observer,
            )?),
            false => values.resize((at + run.len()) * trained.model().n_bands(), f64::NAN),
        }
        at += run.len();
    }
    Ok(values)
}
