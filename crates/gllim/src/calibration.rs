//! Error and interval coverage on pairs that a model was not trained on.

use faer::MatRef;
use forward_models::ForwardModel;
use gllim_core::{Fit, FitSettings, Fold, Gllim, Noise, TrainingData};
use inverse_problem::priors_of;
use rand::seq::index;
use run_control::{Observer, Quiet, Stage, child_seed, stream};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::error::expect_len;
use crate::marginals::PhysicalUnits;
use crate::units::check_sizes;

/// Cross-validation needs a sample for each of its folds.
const LEAST_SAMPLES: usize = 5;
/// Cross-validation trains on no more values than this.
const MOST_TRAINING_VALUES: usize = 1 << 22;

/// How well GLLiM alone recovers known parameters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Calibration {
    /// The number of pairs tested.
    pub n_pairs: usize,
    /// The mean log posterior density of the true x, in the GLLiM's own coordinates.
    pub mean_log_posterior: f64,
    /// The share of pairs marked `outside`.
    pub outside: f64,
    /// The figures for each parameter.
    pub parameters: Vec<ParameterCalibration>,
}

/// One parameter's figures, in physical units where there is a forward model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ParameterCalibration {
    /// The root mean square error of the posterior mean.
    pub rmse: f64,
    /// The standard deviation of the true values: the error of a guess that ignores y.
    pub spread: f64,
    /// The share of true values inside the central interval of each of [`Calibration::LEVELS`].
    pub coverage: [f64; 11],
}

impl ParameterCalibration {
    /// The share of true values inside the 90% interval.
    pub fn coverage_90(&self) -> f64 {
        self.coverage[8]
    }
}

/// One pair's outcome.
struct Trial {
    log_posterior: f64,
    outside: bool,
    parameters: Vec<Guess>,
}

struct Guess {
    truth: f64,
    mean: f64,
    /// The probability of the narrowest central interval that holds the truth.
    level: f64,
}

impl Calibration {
    /// The probabilities of the intervals that are checked.
    pub const LEVELS: [f64; 11] = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99];
    /// Enough pairs to know a 90% coverage to within a point.
    pub(crate) const MOST_PAIRS: usize = 2000;

    /// Tests `model` on x (L, n) and y (D, n). With a forward model, x is in its unit cube.
    pub fn measure(
        model: &Gllim,
        forward: Option<&dyn ForwardModel>,
        x: MatRef<f64>,
        y: MatRef<f64>,
        noise: Noise,
        observer: &dyn Observer,
    ) -> Result<Self, Error> {
        Self::measure_in(model, &units_of(model, forward)?, x, y, noise, observer)
    }

    pub(crate) fn measure_in(
        model: &Gllim,
        units: &PhysicalUnits,
        x: MatRef<f64>,
        y: MatRef<f64>,
        noise: Noise,
        observer: &dyn Observer,
    ) -> Result<Self, Error> {
        Self::of(&trials(model, units, x, y, noise, observer)?)
    }

    /// Cross-validates the `fit` that `settings` gave on `data`, with the choices that it made and
    /// without its outliers.
    ///
    /// Large data are subsampled. Each fold trains on fewer samples than `fit` did, so the figures
    /// err on the poor side. `None` if there are too few samples to hold any out.
    pub fn cross_validate(
        fit: &Fit,
        settings: &FitSettings,
        forward: Option<&dyn ForwardModel>,
        data: &mut dyn TrainingData,
        observer: &dyn Observer,
    ) -> Result<Option<Self>, Error> {
        let units = units_of(&fit.model, forward)?;
        Self::cross_validate_in(fit, settings, &units, data, observer)
    }

    pub(crate) fn cross_validate_in(
        fit: &Fit,
        settings: &FitSettings,
        units: &PhysicalUnits,
        data: &mut dyn TrainingData,
        observer: &dyn Observer,
    ) -> Result<Option<Self>, Error> {
        let size = fit.model.dimensions();
        let most = (MOST_TRAINING_VALUES / (size.observed + size.bands))
            .max(20 * size.components * (size.latent() + 1));
        let count = fit.report.n_samples.min(most);
        if count < LEAST_SAMPLES {
            return Ok(None);
        }
        let (quiet, seed) = (Quiet(observer), child_seed(settings.seed, 7));
        let mut numbers =
            index::sample(&mut stream(seed, 0), fit.report.n_samples, count).into_vec();
        numbers.sort_unstable();
        let (outliers, mut passed) = (&fit.report.outliers, 0);
        for number in &mut numbers {
            while outliers
                .get(passed)
                .is_some_and(|row| *row <= *number + passed)
            {
                passed += 1;
            }
            *number += passed;
        }
        let folds = data.rows(&numbers, &quiet)?.folds(seed)?;
        if folds
            .iter()
            .any(|fold| fold.training.len() < size.components / fit.model.n_models())
        {
            return Ok(None);
        }
        let stage = Stage::begin(observer, "checking calibration", folds.len())?;
        let mut all = Vec::new();
        for Fold { training, held_out } in &folds {
            let model = fit.refit(settings, training, &quiet)?;
            let (x, y) = (held_out.x(), held_out.y());
            all.extend(trials(&model, units, x, y, Noise::None, &quiet)?);
            stage.advance(1)?;
        }
        Self::of(&all).map(Some)
    }

    fn of(trials: &[Trial]) -> Result<Self, Error> {
        let first = trials.first().ok_or(Error::NoPairs)?;
        let average = |value: &dyn Fn(&Trial) -> f64| {
            trials.iter().map(value).sum::<f64>() / trials.len() as f64
        };
        let parameter = |i: usize| {
            let average =
                |value: &dyn Fn(&Guess) -> f64| average(&|trial| value(&trial.parameters[i]));
            let centre = average(&|guess| guess.truth);
            ParameterCalibration {
                rmse: average(&|guess| (guess.mean - guess.truth).powi(2)).sqrt(),
                spread: average(&|guess| (guess.truth - centre).powi(2)).sqrt(),
                coverage: Self::LEVELS
                    .map(|level| average(&|guess| f64::from(guess.level <= level))),
            }
        };
        Ok(Self {
            n_pairs: trials.len(),
            mean_log_posterior: average(&|trial| trial.log_posterior),
            outside: average(&|trial| f64::from(trial.outside)),
            parameters: (0..first.parameters.len()).map(parameter).collect(),
        })
    }

    /// The figures as text, with a line for each named parameter.
    pub fn table(&self, names: &[String]) -> String {
        let width = names
            .iter()
            .map(|name| name.chars().count())
            .fold("parameter".len(), usize::max);
        let mut lines = vec![
            format!(
                "Calibration of GLLiM alone, on {} held-out pairs:",
                self.n_pairs
            ),
            format!(
                "  {:width$}  {:>9}  {:>9}  90% intervals cover",
                "parameter", "RMSE", "spread"
            ),
        ];
        for (name, figures) in names.iter().zip(&self.parameters) {
            let (rmse, spread) = (three_digits(figures.rmse), three_digits(figures.spread));
            let cover = 100.0 * figures.coverage_90();
            lines.push(format!(
                "  {name:width$}  {rmse:>9}  {spread:>9}  {cover:.1}%"
            ));
        }
        lines.join("\n")
    }
}

fn three_digits(value: f64) -> String {
    match value {
        1e-3..1e3 => format!("{value:.*}", (2.0 - value.log10().floor()) as usize),
        _ => format!("{value:.2e}"),
    }
}

fn units_of(model: &Gllim, forward: Option<&dyn ForwardModel>) -> Result<PhysicalUnits, Error> {
    forward
        .map(|forward| check_sizes(model, forward))
        .transpose()?;
    Ok(PhysicalUnits::new(forward.map(priors_of).transpose()?))
}

fn trials(
    model: &Gllim,
    units: &PhysicalUnits,
    x: MatRef<f64>,
    y: MatRef<f64>,
    noise: Noise,
    observer: &dyn Observer,
) -> Result<Vec<Trial>, Error> {
    expect_len("samples in y, as in x", x.ncols(), y.ncols())?;
    let (inverter, sds, quiet) = (
        model.inverter(noise)?,
        noise.per_observation(),
        Quiet(observer),
    );
    let log_posteriors = inverter.invert(y, sds, &quiet)?.log_density(x, &quiet)?;
    let truths = units.points(x);
    Ok(inverter.map_rows(y, sds, &quiet, |row| {
        let guesses = units
            .parameters(row.components)
            .enumerate()
            .map(|(i, posterior)| {
                let truth = truths[(i, row.index)];
                Guess {
                    truth,
                    mean: posterior.mean_and_sd().0,
                    level: posterior.level_of(x[(i, row.index)], truth),
                }
            });
        Trial {
            log_posterior: log_posteriors[row.index],
            outside: row.status == gllim_core::Status::Outside,
            parameters: guesses.collect(),
        }
    })?)
}
