//! `gllim demo`

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Instant;

use clap::Args;
use gllim::faer::Mat;
use gllim::forward_models::{
    BuiltIn, ForwardModel, Geometry, Hapke, HapkeSettings, RefineSettings, evaluate,
};
use gllim::inverse_problem::likelihoods::Gaussian;
use gllim::run_control::stream;
use gllim::{Inversion, to_unit};
use gllim_io::{AtomicFile, Wanted, geometries_of};
use rand_distr::{Distribution, Normal};
use serde_json::json;

use super::{Context, check_paths};
use crate::Outcome;
use crate::job::{Job, Method};
use crate::observations::Observations;
use crate::options::{ChosenModel, Reading, describe_forward};
use crate::resuming::Unfinished;
use crate::text::{aligned, short};

const NOISE: f64 = 0.002;
const WAVELENGTHS: usize = 85;
const SHOWN_EVERY: usize = 14;

const EXAMPLES: &str = "Examples:
  gllim demo
  gllim demo --data powder.json -o result.csv --report result.html";

/// Run the whole job on simulated measurements of a powder, and compare with the truth
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Demo {
    /// Also write the results
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Also write an HTML page with charts
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Also write the measurements, as laboratory JSON
    #[arg(long, value_name = "FILE")]
    data: Option<PathBuf>,
}

fn wavelength(row: usize) -> f64 {
    400.0 + 25.0 * row as f64
}

/// w, theta, b, c, b0 and h of a reddish powder with two absorption bands.
fn truth(wavelength: f64) -> [f64; 6] {
    let band = |centre: f64, width: f64| (-((wavelength - centre) / width).powi(2)).exp();
    let red = 1.0 - (-(wavelength - 400.0) / 450.0).exp();
    let w = (0.35 + 0.55 * red) * (1.0 - 0.2 * band(1000.0, 160.0) - 0.12 * band(1950.0, 220.0));
    [w, 18.0, 0.5 - 0.25 * w, 0.75 - 0.4 * w, 0.9 - 0.4 * w, 0.08]
}

/// A goniometer's sweep, with some views near opposition.
fn geometries() -> Vec<Geometry> {
    let mut all = Vec::new();
    for incidence in [5.0, 35.0, 65.0] {
        for azimuth in [0.0, 90.0, 180.0] {
            all.extend(
                [0.0, 15.0, 32.0, 50.0, 70.0]
                    .map(|emergence| Geometry::new(incidence, emergence, azimuth)),
            );
        }
    }
    all
}

fn measurements(model: &BuiltIn, seed: u64) -> Outcome<Vec<u8>> {
    let x = Mat::from_fn(model.n_parameters(), WAVELENGTHS, |at, row| {
        truth(wavelength(row))[at]
    });
    let mut y = evaluate(model, to_unit(model, x.as_ref(), 0)?.as_ref())?;
    let errors = Normal::new(0.0, NOISE)?.sample_iter(stream(seed, 0));
    y.iter_mut()
        .zip(errors)
        .for_each(|(value, error)| *value += error);
    let sds = vec![NOISE; model.n_bands()];
    Ok(serde_json::to_vec(&json!({"simulated powder": {
        "geometries": geometries_of(model),
        "wavelengths": (0..WAVELENGTHS).map(|row| [wavelength(row)]).collect::<Vec<_>>(),
        "reflectance": y.chunks(sds.len()).map(|values| [values, &sds]).collect::<Vec<_>>(),
    }}))?)
}

impl Demo {
    pub fn run(self, context: &Context) -> Outcome {
        let (started, seed, console) = (Instant::now(), context.seed, context.console);
        check_paths(
            &[
                self.output.as_deref(),
                self.report.as_deref(),
                self.data.as_deref(),
            ],
            &[],
        )?;
        let model = BuiltIn::from(Hapke::new(geometries(), HapkeSettings::default())?);
        console.say(format_args!(
            "A simulated powder at {WAVELENGTHS} wavelengths, with noise {NOISE}\n{}",
            describe_forward(&model)
        ));

        let (folder, measured) = (tempfile::tempdir()?, measurements(&model, seed)?);
        let file = folder.path().join("powder.json");
        for path in [&file].into_iter().chain(&self.data) {
            AtomicFile::create(path)?.finish(&measured)?;
        }
        let observations = || {
            let table = Reading::default().open(&file, &Wanted::default(), console)?;
            Observations::new(table, &model.band_names(), None)
        };
        let names = model.parameter_names();
        let settings = RefineSettings {
            seed,
            ..RefineSettings::default()
        };
        let job = Job::new(
            observations()?,
            &names,
            Some(settings),
            self.output.as_deref(),
            self.report.as_deref(),
        )?;
        let pilot = observations()?.survey(&model, console)?.pilot;
        let method = Method {
            emulated: None,
            inversion: &Inversion::automatic(&model, &pilot, &Gaussian, settings, None, console)?,
            forward: Some(&ChosenModel::BuiltIn(model.clone())),
            trained: None,
            n_rows: Some(WAVELENGTHS),
            seed,
        };
        let results = job
            .run(&method, Unfinished::nothing(console), started, console)?
            .results
            .items;

        let mut rows = vec![[vec!["nm".to_owned(), String::new()], names].concat()];
        for result in results.iter().step_by(SHOWN_EVERY) {
            let wavelength = wavelength(result.index);
            let found = result
                .values
                .chunks(4)
                .map(|estimate| format!("{:.3} ± {:.3}", estimate[0], estimate[1]));
            let known = truth(wavelength).map(|value| format!("{value:.3}"));
            rows.push(
                [short(wavelength), "found".to_owned()]
                    .into_iter()
                    .chain(found.take(known.len()))
                    .collect(),
            );
            rows.push(
                [String::new(), "true".to_owned()]
                    .into_iter()
                    .chain(known)
                    .collect(),
            );
        }
        if !self
            .output
            .is_some_and(|path| gllim_io::is_standard_stream(&path))
        {
            writeln!(io::stdout(), "\n{}\n", aligned(&rows))?;
        }
        console.say(
            "For your own data: gllim invert FILE --model hapke -o result.csv --report result.html",
        );
        Ok(())
    }
}
