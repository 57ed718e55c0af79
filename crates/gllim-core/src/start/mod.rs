//! The model that EM starts from.

mod factors;
mod groups;
mod local;

use covariance::{Covariance, CovarianceKind};
use faer::Mat;
use rand::RngExt;
use run_control::{Observer, Quiet, Stage, child_seed, stream};

use groups::{Groups, Standardised};
use local::LocalFit;

use crate::error::{expect_len, require};
use crate::fit::maximise::{Maximiser, Repaired, normalised};
use crate::{Component, Error, FitSettings, RepairKind, Rows, Summary, TrainingData};

/// How the samples are first shared among the components. One M step then gives the parameters.
///
/// To start from parameters, [`resume`](crate::Gllim::resume) their model.
#[derive(Clone, Debug)]
pub enum Start {
    /// k-means++ on standardised x.
    KMeans {
        /// The most Lloyd iterations. Default 10.
        iterations: usize,
    },
    /// Each sample goes to the nearest of these points (L_t, K), in standardised x.
    Centres(Mat<f64>),
    /// Each sample's weight in each component (K, N).
    Responsibilities(Mat<f64>),
}

impl Default for Start {
    fn default() -> Self {
        Self::KMeans { iterations: 10 }
    }
}

impl Start {
    /// Whether another start could differ from the first.
    pub(crate) fn is_random(&self) -> bool {
        matches!(self, Self::KMeans { .. })
    }

    fn n_components(&self) -> Option<usize> {
        match self {
            Self::KMeans { .. } => None,
            Self::Centres(centres) => Some(centres.ncols()),
            Self::Responsibilities(weights) => Some(weights.nrows()),
        }
    }

    pub(crate) fn check(&self, n_components: Option<usize>) -> Result<(), Error> {
        match (self.n_components(), n_components) {
            (Some(0), _) => Err(Error::Empty("components in the start")),
            (Some(found), Some(wanted)) => expect_len("components in the start", wanted, found),
            _ => Ok(()),
        }
    }
}

/// Makes the starts of one fit, from a subsample of its data.
pub(crate) struct Starter<'a, G: Covariance, S: Covariance> {
    settings: &'a FitSettings<G, S>,
    maximiser: Maximiser<G, S>,
    rows: Rows,
    points: Standardised,
    components: usize,
    hidden: usize,
}

impl<'a, G: Covariance, S: Covariance> Starter<'a, G, S> {
    pub fn new(
        settings: &'a FitSettings<G, S>,
        summary: &Summary,
        data: &mut dyn TrainingData<G, S>,
        observer: &dyn Observer,
    ) -> Result<Self, Error> {
        Stage::begin(observer, "initialising", 1)?;
        let samples = summary.n_samples();
        let given = settings.n_components.or(settings.start.n_components());
        let components =
            given.unwrap_or((samples / (40 * (summary.n_observed() + 2))).clamp(1, 50));
        if components > samples {
            return Err(Error::TooFewSamples {
                samples,
                components,
            });
        }
        let hidden = settings
            .n_hidden
            .unwrap_or(summary.n_bands().min(24) / 4 * usize::from(samples > 100 * components));
        require(
            hidden <= summary.n_bands(),
            "n_hidden",
            "at most D",
            hidden as f64,
        )?;
        let size = match settings.start {
            Start::Responsibilities(_) => samples,
            _ => (200 * components).max(4096).min(samples),
        };
        let rows = data.rows(&fair_subsample(samples, size, settings.seed), observer)?;
        expect_len("rows in the subsample", size, rows.len())?;
        Ok(Self {
            settings,
            maximiser: settings.maximiser(summary)?,
            points: Standardised::new(rows.x(), summary)?,
            rows,
            components,
            hidden,
        })
    }

    /// Start number `index`.
    pub fn start(&self, index: usize, observer: &dyn Observer) -> Result<Repaired<G, S>, Error> {
        let seed = child_seed(self.settings.seed, index as u64);
        let mut groups = Groups::new(
            &self.settings.start,
            &self.points,
            self.components,
            seed,
            &Quiet(observer),
        )?;
        let mut repairs: Vec<_> = groups
            .drop_empty()
            .map(|k| (k, RepairKind::Dropped))
            .collect();
        let widened = groups.widen(&self.points, self.maximiser.needs(self.hidden).sigma);
        repairs.extend(widened.into_iter().map(|k| (k, RepairKind::Regularised)));
        let kind = S::kind(&self.settings.sigma);
        let components = run_control::map_blocks(groups.0.len(), 1, |range| {
            observer.check()?;
            let (k, group) = (range.start, &groups.0[range.start]);
            let mut local = LocalFit::new(
                &self.rows,
                group,
                kind == CovarianceKind::Full,
                &self.maximiser.negligible,
            );
            if self.hidden > 0 {
                let spectrum = local.spectrum(
                    self.hidden,
                    self.maximiser.sigma_floors.values(),
                    kind,
                    seed,
                );
                local.add_factors(&spectrum, self.hidden);
            }
            Ok::<_, Error>(Component {
                weight: group.count,
                c: local.moments.mean[..self.rows.x().nrows()].to_vec(),
                gamma: self.maximiser.gamma(k, &local.moments)?,
                sigma: self.maximiser.sigma(k, &local.regression)?,
                a: vecmath::packed_columns(local.regression.a.as_ref()).into_owned(),
                b: local.regression.b,
            })
        })?;
        Ok((normalised(components)?, repairs))
    }
}

/// One sample at random from each of `size` equal runs, so that sorted data are fairly covered.
fn fair_subsample(samples: usize, size: usize, seed: u64) -> Vec<usize> {
    let mut rng = stream(seed, 0);
    let edge = |run: usize| (run as u128 * samples as u128 / size as u128) as usize;
    (0..size)
        .map(|run| rng.random_range(edge(run)..edge(run + 1)))
        .collect()
}
