//! Cross-validation.

use std::ops::Range;

use covariance::Covariance;
use faer::MatRef;
use run_control::{Observer, Quiet, map_blocks};
use vecmath::packed_columns;

use super::Plan;
use crate::{Error, FitSettings, Fold, Gllim, InMemory, Noise, Posterior, Rows, Summary};

/// The fewest samples whose folds can measure a model's errors.
pub(super) fn least_samples(observed: usize) -> usize {
    2 * (observed + 3)
}

pub(super) struct Folds(Vec<Fold>);

/// What the folds' models make of the samples that they did not see.
pub(super) struct HeldOut {
    /// ln p(x | y) of each sample.
    pub log_densities: Vec<f64>,
    /// The posterior means, end to end.
    pub means: Vec<f64>,
    /// Each mean's error, in posterior standard deviations.
    pub scores: Vec<f64>,
}

impl Folds {
    pub fn new(rows: &Rows, seed: u64) -> Result<Self, Error> {
        rows.folds(seed).map(Self)
    }

    /// The x of every held-out sample, end to end.
    pub fn held_out_x(&self) -> Vec<f64> {
        let of = |fold: &Fold| packed_columns(fold.held_out.x()).into_owned();
        self.0.iter().flat_map(of).collect()
    }

    /// The number of samples that the first fold trains on.
    pub fn n_training(&self) -> usize {
        self.0[0].training.len()
    }

    /// A model for each fold. If the plan leaves L_w open, the first fold chooses it for all.
    pub fn fit<G: Covariance, S: Covariance>(
        &self,
        settings: &FitSettings<G, S>,
        plan: &Plan,
        observer: &dyn Observer,
    ) -> Result<Vec<Gllim<G, S>>, Error> {
        let fit = |fold: usize, hidden| {
            let (training, plan) = (&self.0[fold].training, Plan::plain(plan.components, hidden));
            let summary = Summary::of(training.x(), training.y(), 0)?;
            let data = &mut InMemory::new(training.x(), training.y())?;
            let fit = settings.run_starts(&plan, &summary, data, None, None, &Quiet(observer))?;
            Ok::<_, Error>(fit.model)
        };
        let mut models = Vec::new();
        if plan.hidden.is_none() {
            models.push(fit(0, None)?);
        }
        let (done, hidden) = (models.len(), models.first().map(Gllim::n_hidden));
        let others = |fold: Range<usize>| fit(done + fold.start, plan.hidden.or(hidden));
        models.extend(map_blocks(self.0.len() - done, 1, others)?);
        Ok(models)
    }

    pub fn test<G: Covariance, S: Covariance>(
        &self,
        models: &[Gllim<G, S>],
        observer: &dyn Observer,
    ) -> Result<HeldOut, Error> {
        let quiet = &Quiet(observer);
        let folds = map_blocks(self.0.len(), 1, |fold| {
            let held_out = &self.0[fold.start].held_out;
            let posterior = models[fold.start].invert(held_out.y(), Noise::None, quiet)?;
            HeldOut::new(&posterior, held_out.x(), quiet)
        })?;
        let joined = |of: fn(&HeldOut) -> &Vec<f64>| folds.iter().flat_map(of).copied().collect();
        Ok(HeldOut {
            log_densities: joined(|fold| &fold.log_densities),
            means: joined(|fold| &fold.means),
            scores: joined(|fold| &fold.scores),
        })
    }
}

impl HeldOut {
    fn new(posterior: &Posterior, x: MatRef<f64>, observer: &dyn Observer) -> Result<Self, Error> {
        let (means, sds) = (packed_columns(posterior.mean()), posterior.sd());
        let (truths, sds) = (packed_columns(x), packed_columns(sds.as_ref()));
        let score = |i: usize| (means[i] - truths[i]) / sds[i];
        Ok(Self {
            log_densities: posterior.log_density(x, observer)?,
            scores: (0..means.len()).map(score).collect(),
            means: means.into_owned(),
        })
    }
}
