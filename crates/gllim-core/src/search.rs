//! The search over given sizes.

use std::fmt;
use std::str::FromStr;

use covariance::{AnyCovariance, Covariance};
use faer::MatRef;
use run_control::{Observer, Quiet, Stage};
use serde::{Deserialize, Serialize};

use crate::calibration::Folds;
use crate::data::Source;
use crate::recipe::Recipe;
use crate::{Error, Fit, FitSettings, InMemory, Summary};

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
            Criterion::HeldOut => Some(self.folds(x, y, observer)?),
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
                    Some(folds) => {
                        settings.check()?;
                        let recipe = Recipe::of(&settings);
                        let held_out = folds.test(&recipe, &Quiet(observer))?;
                        (-held_out.mean_log_density(), None)
                    }
                    None => {
                        let fit = settings.fit(x, y, &Quiet(observer))?;
                        let total = fit.report.log_likelihood() * fit.report.n_samples as f64;
                        (fit.model.bic_of(total, fit.report.n_samples), Some(fit))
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

    fn folds(
        &self,
        x: MatRef<'_, f64>,
        y: MatRef<'_, f64>,
        observer: &dyn Observer,
    ) -> Result<Folds, Error> {
        let data = &mut InMemory::new(x, y)?;
        let mut source = Source::new(data, observer)?;
        if !(self.keep_outliers || self.em.is_plain()) {
            source.leave_out_outliers(self.tails, observer)?;
        }
        let rows = source.subsample(source.len(), source.len(), 0, observer)?;
        Folds::new(&rows, &rows.replicates(), 500, self.seed)
    }
}
