//! Choosing the numbers of components and of hidden factors.

use std::fmt;
use std::str::FromStr;

use covariance::{AnyCovariance, Covariance};
use faer::MatRef;
use rand::seq::SliceRandom;
use run_control::{Observer, Quiet, Stage, stream};
use serde::{Deserialize, Serialize};

use crate::data::{check_paired, subsample};
use crate::{EmSettings, Error, Fit, FitSettings, Noise, Rows, Start, Summary, TrainingData};

const FOLDS: usize = 5;
/// Further folds are left untried once this many samples have been held out.
const ENOUGH_HELD_OUT: usize = 500;
/// The automatic choice tries powers of two up to this.
const MOST_COMPONENTS: usize = 128;
/// A trial fit runs this many iterations.
const TRIAL_ITERATIONS: usize = 4;
/// More components must raise the mean held-out log density by this, and by its standard error.
const LEAST_GAIN: f64 = 0.02;

/// How [`FitSettings::search`] judges a candidate. It parses from `bic` and `held_out`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Criterion {
    /// The Bayesian information criterion of the joint density.
    #[default]
    Bic,
    /// The mean of −ln p(x | y) over held-out samples: five folds, or fewer if they hold 500.
    HeldOut,
}

impl FromStr for Criterion {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match name.to_ascii_lowercase().replace('-', "_").as_str() {
            "bic" => Ok(Self::Bic),
            "held_out" => Ok(Self::HeldOut),
            _ => Err(Error::Mismatch(
                "the criterion must be \"bic\" or \"held_out\"",
            )),
        }
    }
}

impl fmt::Display for Criterion {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Bic => "bic",
            Self::HeldOut => "held_out",
        })
    }
}

/// One pair of sizes that a search tried.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    /// K.
    pub n_components: usize,
    /// L_w.
    pub n_hidden: usize,
    /// Its criterion. Lower is better.
    pub score: f64,
}

/// The outcome of a search.
#[derive(Clone, Debug)]
pub struct Search<G = AnyCovariance, S = AnyCovariance> {
    /// The best candidate, fitted to all the samples.
    pub best: Fit<G, S>,
    /// Every candidate, in the order tried.
    pub candidates: Vec<Candidate>,
}

impl<G: Covariance, S: Covariance> FitSettings<G, S> {
    /// Fits every pair of these numbers of components and of hidden factors, and keeps the best.
    pub fn search(
        &self,
        x: MatRef<'_, f64>,
        y: MatRef<'_, f64>,
        n_components: &[usize],
        n_hidden: &[usize],
        criterion: Criterion,
        observer: &dyn Observer,
    ) -> Result<Search<G, S>, Error> {
        if n_components.is_empty() || n_hidden.is_empty() {
            return Err(Error::Empty("sizes to search"));
        }
        // Checked here, so that an error numbers the samples as the caller does.
        Summary::of(x, y, 0)?;
        let folds = match criterion {
            Criterion::Bic => None,
            Criterion::HeldOut => Some(Folds::new(x, y, self.seed)?),
        };
        let stage = Stage::begin(observer, "searching", n_components.len() * n_hidden.len())?;
        let mut candidates = Vec::new();
        let mut best: Option<(f64, Self, _)> = None;
        for &n_components in n_components {
            for &n_hidden in n_hidden {
                let settings = Self {
                    n_components: Some(n_components),
                    n_hidden: Some(n_hidden),
                    ..self.clone()
                };
                let (score, fit) = match &folds {
                    Some(folds) => (-mean(&folds.log_densities(&settings, observer)?), None),
                    None => {
                        let fit = settings.fit(x, y, &Quiet(observer))?;
                        let total = fit.report.log_likelihood() * x.ncols() as f64;
                        (fit.model.bic_of(total, x.ncols()), Some(fit))
                    }
                };
                candidates.push(Candidate {
                    n_components,
                    n_hidden,
                    score,
                });
                if best.as_ref().is_none_or(|(least, ..)| score < *least) {
                    best = Some((score, settings, fit));
                }
                stage.advance(1)?;
            }
        }
        let best = match best.expect("neither list is empty") {
            (.., Some(fit)) => fit,
            (_, settings, None) => settings.fit(x, y, observer)?,
        };
        Ok(Search { best, candidates })
    }

    /// Doubles K while short fits to a subsample predict held-out x better.
    pub(crate) fn choose_components(
        &self,
        summary: &Summary,
        data: &mut dyn TrainingData<G, S>,
        observer: &dyn Observer,
    ) -> Result<usize, Error> {
        let per_component = 4 * (summary.n_observed() + self.n_hidden.unwrap_or(0) + 2);
        let most = (summary.n_samples() / per_component).min(MOST_COMPONENTS);
        if most < 2 {
            return Ok(1);
        }
        let stage = Stage::begin(
            observer,
            "choosing the components",
            most.ilog2() as usize + 1,
        )?;
        let rows = subsample(data, summary, most, self.seed, observer)?;
        let folds = Folds::new(rows.x(), rows.y(), self.seed)?;
        drop(rows);
        let trial = |components| {
            let settings = Self {
                n_components: Some(components),
                start: Start::default(),
                n_init: 1,
                em: EmSettings {
                    max_iter: TRIAL_ITERATIONS,
                    ..self.em
                },
                ..self.clone()
            };
            let scores = folds.log_densities(&settings, observer)?;
            stage.advance(1)?;
            Ok::<_, Error>(scores)
        };
        let (mut best, mut best_scores) = (1, trial(1)?);
        for components in (1..=most.ilog2()).map(|power| 1 << power) {
            // One doubling that does not help may be chance; two in a row end the search.
            if components > 4 * best {
                break;
            }
            let scores = trial(components)?;
            let gains: Vec<f64> = scores
                .iter()
                .zip(&best_scores)
                .map(|(new, old)| new - old)
                .collect();
            let gain = mean(&gains);
            let squares: f64 = gains.iter().map(|each| (each - gain).powi(2)).sum();
            if gain > LEAST_GAIN.max(squares.sqrt() / gains.len() as f64) {
                (best, best_scores) = (components, scores);
            }
        }
        Ok(best)
    }
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// Pairs of training and held-out samples.
struct Folds(Vec<[Rows; 2]>);

impl Folds {
    fn new(x: MatRef<'_, f64>, y: MatRef<'_, f64>, seed: u64) -> Result<Self, Error> {
        check_paired(x, y)?;
        let samples = x.ncols();
        if samples < 2 {
            return Err(Error::Empty("samples to hold out"));
        }
        let mut folds: Vec<usize> = (0..samples).map(|sample| sample % FOLDS).collect();
        folds.shuffle(&mut stream(seed, 1));
        let part = |fold: usize, held_out: bool| {
            let numbers: Vec<usize> = (0..samples)
                .filter(|&n| (folds[n] == fold) == held_out)
                .collect();
            let mut rows = Rows::new(x.nrows(), y.nrows());
            rows.pick(x, y, 0, &numbers).map(|()| rows)
        };
        let tried = (FOLDS * ENOUGH_HELD_OUT)
            .div_ceil(samples)
            .min(FOLDS)
            .min(samples);
        let pairs = (0..tried).map(|fold| Ok([part(fold, false)?, part(fold, true)?]));
        pairs.collect::<Result<_, _>>().map(Self)
    }

    /// ln p(x | y) of each held-out sample.
    fn log_densities<G: Covariance, S: Covariance>(
        &self,
        settings: &FitSettings<G, S>,
        observer: &dyn Observer,
    ) -> Result<Vec<f64>, Error> {
        let quiet = &Quiet(observer);
        let folds = run_control::map_blocks(self.0.len(), 1, |fold| {
            let [training, held_out] = &self.0[fold.start];
            let model = settings.fit(training.x(), training.y(), quiet)?.model;
            let posterior = model.invert(held_out.y(), Noise::None, quiet)?;
            Ok::<_, Error>(posterior.log_density(held_out.x(), quiet)?)
        })?;
        Ok(folds.concat())
    }
}
