//! `gllim invert`

use std::path::PathBuf;
use std::time::Instant;

use clap::Args;
use gllim::forward_models::{BuiltIn, ForwardModel, RefineSettings};
use gllim::{Trained, Training};
use gllim_io::{AtomicFile, Wanted, geometries_of, load_model, model_to_bytes};

use super::{Context, check_paths};
use crate::job::Job;
use crate::observations::{NoiseOption, Observations};
use crate::options::{Fitting, Forward, Reading, Refining};
use crate::text::numbered;
use crate::{Outcome, is_closed_pipe};

const EXAMPLES: &str = "Examples:
  Simulate, train, invert and refine, from a laboratory file:
    gllim invert measurements.json --model hapke -o result.csv --report result.html
  The same for a table with one column per geometry:
    gllim invert obs.csv --model hapke --geometries g.csv --noise 0.002 -o result.csv
  With a trained model:
    gllim invert obs.csv --trained model.gllim --noise sd.csv -o result.csv
  An image cube, without refinement:
    gllim invert cube.hdr --trained model.gllim --noise 0.01 --no-refine -o maps.hdr";

/// Estimate parameters, with error bars, from measurements
#[derive(Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true)]
pub struct Invert {
    /// The observations: CSV, TSV, NPY, NPZ, laboratory JSON or an ENVI cube; - is standard input
    file: PathBuf,
    /// A model file from `gllim train` or Python
    #[arg(long, value_name = "FILE", required_unless_present = "model", conflicts_with_all = ["Fitting", "samples"])]
    trained: Option<PathBuf>,
    /// The standard deviation: a number, or a file with one row or a row for each observation
    #[arg(long, value_name = "SD|FILE")]
    noise: Option<NoiseOption>,
    /// The results: .csv, .tsv, .json, .npz, .npy, or .hdr for a cube; - is standard output
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
    /// Also write an HTML page with charts
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Also write the model, to use again with --trained
    #[arg(long, value_name = "FILE")]
    save_model: Option<PathBuf>,
    /// Give GLLiM's own posterior, which is far quicker and less exact
    #[arg(long)]
    no_refine: bool,
    /// The number of simulations to train on
    #[arg(short = 'n', long, value_name = "N", default_value_t = Training::default().n_samples)]
    samples: usize,
    #[command(flatten)]
    forward: Forward,
    #[command(flatten)]
    refining: Refining,
    #[command(flatten)]
    fitting: Fitting,
    #[command(flatten)]
    reading: Reading,
}

impl Invert {
    pub fn run(self, context: &Context) -> Outcome {
        let started = Instant::now();
        let noise_file = self.noise.as_ref().and_then(NoiseOption::path);
        check_paths(
            &[
                Some(&self.output),
                self.report.as_deref(),
                self.save_model.as_deref(),
            ],
            &[
                Some(&self.file),
                self.trained.as_deref(),
                noise_file,
                self.forward.geometries.as_deref(),
            ],
        )?;
        // Whatever can be refused is refused before the training.
        let refining = self.refining.settings(context.seed)?;
        let mut training = Training {
            n_samples: self.samples,
            ..Training::default()
        }
        .seed(context.seed);
        training.fit = self.fitting.settings(training.fit, context.seed)?;
        let loaded = self.trained.as_deref().map(load_model).transpose()?;
        let (model, mut observations) = self.open(loaded, context)?;
        observations.set_noise(self.noise.as_ref(), &self.reading.options())?;
        let usual = RefineSettings {
            seed: context.seed,
            ..RefineSettings::default()
        };
        if model.forward().is_none() && refining != usual {
            return Err(gllim::Error::NoForwardModel.into());
        }
        let refining = (model.forward().is_some() && !self.no_refine).then_some(refining);
        let job = Job::new(
            observations,
            &model.parameter_names(),
            refining,
            Some(&self.output),
            self.report.as_deref(),
        )?;
        let model_file = self
            .save_model
            .as_deref()
            .map(AtomicFile::create)
            .transpose()?;

        let trained = match model {
            Model::Loaded(trained) => *trained,
            Model::ToTrain(forward) => {
                let trained = Trained::simulated(forward, &training, context.console)?;
                let parameters = trained.parameter_names().to_vec();
                match job.band_names() {
                    Some(bands) => trained
                        .clone()
                        .with_names(parameters, bands)
                        .unwrap_or(trained),
                    None => trained,
                }
            }
        };
        let outcome = job.run(&trained, context.seed, started, context.console);
        if let Some(file) = model_file
            && outcome.as_ref().err().is_none_or(is_closed_pipe)
        {
            file.finish(&model_to_bytes(&trained)?)?;
        }
        outcome.map(drop)
    }

    /// The model, and the observations of its bands.
    fn open(&self, loaded: Option<Trained>, context: &Context) -> Outcome<(Model, Observations)> {
        let given = self.forward.geometries()?;
        let names = loaded.as_ref().map_or(&[][..], Trained::band_names);
        let width = loaded.as_ref().map(|trained| trained.model().n_bands());
        let wanted = Wanted {
            names,
            width: width.or(given.as_ref().map(Vec::len)),
            ..Wanted::default()
        };
        let mut table = self.reading.open(&self.file, &wanted, context.console)?;
        let model = match (loaded, self.forward.build(table.geometries.as_deref())?) {
            (Some(trained), Some(_)) if trained.forward().is_some() => {
                return Err(
                    "the trained model has its own forward model: leave out --model".into(),
                );
            }
            (Some(trained), Some(forward)) => {
                Model::Loaded(Box::new(trained.with_forward(forward)?))
            }
            (Some(trained), None) => {
                // Here the given geometries describe the observations, to be checked against the model.
                table.geometries = table.geometries.or(given);
                Model::Loaded(Box::new(trained))
            }
            (None, forward) => Model::ToTrain(forward.ok_or("give --model or --trained")?),
        };
        let geometries = model.forward().and_then(geometries_of);
        let observations = Observations::new(table, &model.band_names(), geometries.as_deref())?;
        Ok((model, observations))
    }
}

enum Model {
    Loaded(Box<Trained>),
    ToTrain(BuiltIn),
}

impl Model {
    fn forward(&self) -> Option<&BuiltIn> {
        match self {
            Self::Loaded(trained) => trained.forward(),
            Self::ToTrain(forward) => Some(forward),
        }
    }

    fn parameter_names(&self) -> Vec<String> {
        match self {
            Self::Loaded(trained) => trained.parameter_names().to_vec(),
            Self::ToTrain(forward) => forward.parameter_names(),
        }
    }

    fn band_names(&self) -> Vec<String> {
        match self {
            Self::Loaded(trained) => trained.band_names().to_vec(),
            Self::ToTrain(forward) => numbered('y', forward.n_bands()),
        }
    }
}
