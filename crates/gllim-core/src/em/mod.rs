//! The loop that drives EM: over an ensemble's members, over each one's starts, and over iterations.

mod blocks;
mod checkpoint;
mod run;
mod stepwise;

use covariance::CovarianceKind;
use run_control::{Observer, child_seed};

pub use checkpoint::Checkpoint;
pub(crate) use run::Run;
pub(crate) use stepwise::{Pace, Stepwise, implied_moments};

use crate::data::Source;
use crate::maximisation::Repaired;
use crate::recipe::Recipe;
use crate::start::Starter;
use crate::{EmSettings, Error, Fit, Gllim, Start};

/// Sees the state of a fit after each iteration that does not end a start.
pub(crate) type Offer<'a> = dyn FnMut(Checkpoint) -> Result<(), Error> + 'a;

/// After a warm-up the tolerance is this many times wider, and this many for each parameter per sample.
const WARMED_TOLERANCE: [f64; 2] = [10.0, 25.0];
/// A dearer pass must gain more: the widening is at least 1 for so many samples, up to this.
const DEAR_PASS: [f64; 2] = [2500.0, 400.0];
/// Averaging gains more than a large member's last iterations do: 1 for so many parameters, up to this.
const MEMBER: [f64; 2] = [1000.0, 100.0];

impl Recipe {
    /// One fit for each member of the ensemble. One is enough if all would be alike.
    pub fn fit_members(
        &self,
        source: &mut Source<'_>,
        from: Option<Checkpoint>,
        mut offer: Option<&mut Offer<'_>>,
        observer: &dyn Observer,
    ) -> Result<Vec<Fit>, Error> {
        let varies = self.start.is_random();
        let n_starts = if varies { self.n_init } else { 1 };
        let n_models = if self.has_unlike_members() || varies && self.components > 1 {
            self.n_models
        } else {
            1
        };
        let (mut members, mut finished, mut best, mut resumed) = match from {
            Some(from) => (from.members, from.finished, from.best, Some(from.current)),
            None => (Vec::new(), Vec::new(), None, None),
        };
        let mut recipe = self.member(members.len());
        while members.len() < n_models {
            if self.has_unlike_members() {
                recipe = self.member(members.len());
            }
            let maximiser = recipe.maximiser(&source.summary)?;
            if !members.is_empty() {
                recipe.seed = child_seed(self.seed, u64::MAX - members.len() as u64);
            }
            let mut run = match resumed.take() {
                Some(fit) => Run::resume(fit, source, observer)?,
                None => {
                    let start = recipe.begin(finished.len(), source, observer)?;
                    Run::begin(start, self.em.floor, source, observer)?
                }
            };
            recipe.hidden = Some(run.fit.model.n_hidden());
            let (em, summary) = (
                recipe.em_for(&run.fit.model, source.len()),
                source.whole.clone(),
            );
            let mut after_iteration = |fit: &Fit| match &mut offer {
                Some(offer) => offer(Checkpoint {
                    summary: summary.clone(),
                    seed: self.seed,
                    joint_start: matches!(self.start, Start::Joint { .. }),
                    choices: self.choices.clone(),
                    members: members.clone(),
                    finished: finished.clone(),
                    best: best.clone(),
                    current: fit.clone(),
                }),
                None => Ok(()),
            };
            run.iterate(&maximiser, &em, source, &mut after_iteration, observer)?;

            let likelihood = run.fit.report.log_likelihood();
            finished.push(likelihood);
            let better = |best: &Fit| best.report.log_likelihood() >= likelihood;
            let mut kept = best.take().filter(better).unwrap_or(run.fit);
            if finished.len() < n_starts {
                best = Some(kept);
                continue;
            }
            kept.report.starts = std::mem::take(&mut finished);
            members.push(kept);
        }
        Ok(members)
    }

    /// The fitted model or ensemble, without its reports.
    pub fn fit_model(
        &self,
        source: &mut Source<'_>,
        observer: &dyn Observer,
    ) -> Result<Gllim, Error> {
        let members = self.fit_members(source, None, None, observer)?;
        let models = members.into_iter().map(|fit| fit.model);
        self.join(models.collect(), &source.summary)
    }

    /// The model with which start number `index` makes its first pass over all the samples.
    fn begin(
        &self,
        index: usize,
        source: &mut Source<'_>,
        observer: &dyn Observer,
    ) -> Result<Repaired, Error> {
        let (mut first, seed) = (self.clone(), child_seed(self.seed, index as u64));
        if self.finds_blocks() {
            (first.sigma, first.hidden) = (CovarianceKind::Diag.into(), self.hidden.or(Some(0)));
        }
        let (mut model, repairs) = Starter::new(&first, source, observer)?.start(seed, observer)?;
        if self.warms_up(&model, source.len()) {
            model = stepwise::warm_up(model, &first, seed, source, observer)?;
        }
        if self.finds_blocks() {
            model = blocks::find_blocks(model, [&first, self], seed, source, observer)?;
        }
        Ok((model, repairs))
    }

    fn warms_up(&self, model: &Gllim, n_samples: usize) -> bool {
        let is_given = matches!(self.start, Start::Responsibilities(_));
        !self.em.is_plain() && !is_given && stepwise::repays(model, n_samples)
    }

    /// How to run EM from this model. A large one's likelihood rises long after its posteriors
    /// have settled, so it needs a wider tolerance.
    fn em_for(&self, model: &Gllim, n_samples: usize) -> EmSettings {
        // Fitting the samples' own noise gains about half of this in all.
        let per_sample = model.n_parameters() as f64 / n_samples as f64;
        let chooses_factors = self.free_factors && self.sigma.kind.is_diagonal();
        let mut widening = match chooses_factors {
            true => (0.5 * per_sample).max(1.0),
            false => 1.0,
        };
        if self.warms_up(model, n_samples) {
            let for_cost = (n_samples as f64 / DEAR_PASS[0]).min(DEAR_PASS[1]);
            widening = (WARMED_TOLERANCE[0].max(WARMED_TOLERANCE[1] * per_sample)).max(for_cost);
        }
        if chooses_factors {
            // Many factors mean little noise, and a likelihood that feels what no posterior does.
            widening *= (model.n_hidden() as f64 / 8.0).clamp(1.0, 6.0).powi(2);
        }
        if self.has_unlike_members() {
            widening = widening.max((model.n_parameters() as f64 / MEMBER[0]).min(MEMBER[1]));
        }
        EmSettings {
            tol: self.em.tol * widening,
            ..self.em
        }
    }
}
