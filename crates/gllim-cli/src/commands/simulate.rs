//! `gllim simulate`

use std::path::PathBuf;

use clap::Args;
use gllim::faer::Mat;
use gllim::forward_models::{Design, SimulationNoise, SimulationSettings, simulate};
use gllim::run_control::Stage;
use gllim::vecmath::packed_columns;
use gllim::{Training, to_physical};
use gllim_io::{Field, Rows, TableLayout, TableWriter};

use super::{Context, block_rows, check_paths, is_npz};
use crate::Outcome;
use crate::options::Forward;
use crate::text::{count, destination};

const EXAMPLES: &str = "Examples:
  gllim simulate --model hapke --geometries g.csv -n 50000 --noise 1e-3 -o train.npz
  gllim simulate --model test -n 100 --design random --seed 1 -o pairs.csv

A built-in model's NPZ file has X in the unit cube, Y, and the model, which `gllim train` then keeps.
Everywhere else the parameters are in physical units.";

/// Make pairs of parameters and measurements from a forward model
#[derive(Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true, mut_arg("model", |model| model.required(true)))]
pub struct Simulate {
    /// The pairs: .npz, .csv, .tsv, .json or .npy; - is standard output
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
    /// The number of pairs
    #[arg(short = 'n', long, value_name = "N", default_value_t = Training::default().n_samples)]
    samples: usize,
    /// Add Gaussian noise of this standard deviation
    #[arg(long, value_name = "SD")]
    noise: Option<f64>,
    /// Add Gaussian noise of this fraction of each value: 0.01 is one percent
    #[arg(long, value_name = "FRACTION", conflicts_with = "noise")]
    relative_noise: Option<f64>,
    /// How the parameters are spread: sobol, latin or random
    #[arg(long, value_name = "NAME", default_value = Design::default().name())]
    design: Design,
    #[command(flatten)]
    pub forward: Forward,
}

impl Simulate {
    pub fn run(self, context: &Context) -> Outcome {
        check_paths(
            &[Some(&self.output)],
            &[
                self.forward.geometries.as_deref(),
                self.forward.python_file(),
            ],
        )?;
        let chosen = self
            .forward
            .choose(None, None, context)?
            .ok_or("give --model")?;
        let model = chosen.as_dyn();
        let values = [
            Field::matrix("X", &model.parameter_names()),
            Field::matrix("Y", &model.band_names()),
        ]
        .concat();
        let step = block_rows(values.len());
        let layout = TableLayout {
            values,
            forward: chosen.built_in().map(serde_json::to_string).transpose()?,
            ..TableLayout::default()
        };
        let mut writer = TableWriter::create(&self.output, layout)?;

        let noise = self
            .noise
            .map(SimulationNoise::Absolute)
            .or(self.relative_noise.map(SimulationNoise::Relative));
        let settings = SimulationSettings {
            design: self.design,
            noise: noise.unwrap_or_default(),
            seed: context.seed,
        };
        let pairs = simulate(model, self.samples, &settings, context.console)?;

        let keeps_cube = is_npz(&self.output) && chosen.built_in().is_some();
        let total = pairs.x().ncols();
        let stage = Stage::begin(context.console, "writing", total)?;
        let mut rows = Rows::default();
        for first in (0..total).step_by(step) {
            let len = step.min(total - first);
            let (x, y) = (pairs.x().subcols(first, len), pairs.y().subcols(first, len));
            let physical = (!keeps_cube).then(|| to_physical(model, x)).transpose()?;
            let [x, y] = [physical.as_ref().map_or(x, Mat::as_ref), y].map(packed_columns);
            rows.len = len;
            rows.values.clear();
            for (x, y) in x
                .chunks(model.n_parameters())
                .zip(y.chunks(model.n_bands()))
            {
                rows.values.extend_from_slice(x);
                rows.values.extend_from_slice(y);
            }
            writer.write(&rows)?;
            stage.advance(len)?;
        }
        writer.finish()?;
        if pairs.n_dropped() > 0 {
            context.console.warn(format_args!(
                "warning: left out {} where the model has no value",
                count(pairs.n_dropped(), "point")
            ));
        }
        context.console.say(format_args!(
            "Simulated {}\nWrote {} to {}",
            chosen.describe(),
            count(total, "pair"),
            destination(&self.output)
        ));
        Ok(())
    }
}
