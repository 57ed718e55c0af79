//! One observation: search, choose the errors, sample, and go round again if these disagree.

use std::sync::atomic::{AtomicUsize, Ordering};

use gmm::Mixture;
use inverse_problem::Status;
use run_control::Stream;

use super::Solution;
use super::goodness::{Goodness, hopeless_cost};
use super::model_error::{balance, fix_if_exact, is_stated, overdispersed};
use super::structure::{Examination, adopt, examine, examine_and_adopt};
use crate::draws::Points;
use crate::error::{Error, require_count};
use crate::optimise::{GaussNewtonModel, NEGLIGIBLE_COST, Optima, find_optima, search_harder};
use crate::sampling::adaptive::{sample_around_optima, sample_from_proposal};
use crate::sampling::{Effort, Sample, Sampler};
use crate::target::{Errors, Structure, Target};

const MAX_ATTEMPTS: usize = 3;
/// A draw that beats the best optimum by this cost shows that the search missed one.
const CONTRADICTION: f64 = 3.0;
/// A sampler that finds so much less log evidence than Laplace's method has missed most of it.
const LOST_EVIDENCE: f64 = 2.5;

/// How to sample.
#[derive(Clone, Copy)]
pub(super) struct Method<'a> {
    /// Any sampler but the adaptive one.
    pub other_sampler: Option<&'a dyn Sampler>,
    pub effort: Effort,
    pub automatic_error: bool,
    /// Counts the observations whose proposal led to several poor optima.
    pub rugged: Option<&'a AtomicUsize>,
}

/// A sample in the target's coordinates, and what was learnt on the way.
pub(super) struct Outcome {
    pub sample: Sample,
    pub assessment: Assessment,
    /// The separate solutions that descents met.
    pub n_solutions: Option<usize>,
    /// Whether the proposal took the place of the search.
    pub guided: bool,
}

pub(super) struct Assessment {
    /// Under the errors that were given.
    pub fit: Goodness,
    pub model_error: f64,
    /// The one that the errors were given, for certain or in part.
    pub structure: Structure,
}

impl Outcome {
    pub fn status(&self) -> Status {
        let fit = &self.assessment.fit;
        if !self.sample.converged || self.sample.weights.is_empty() {
            Status::Unreliable
        } else if fit.implausible || fit.patterned {
            Status::Misfit
        } else {
            Status::Ok
        }
    }
}

impl Method<'_> {
    pub async fn run(
        self,
        target: &mut Target<'_>,
        proposal: Option<&Mixture>,
        rng: &mut Stream,
    ) -> Result<Outcome, Error> {
        let first_errors = target.errors().clone();
        let mut optima = Optima::default();
        if let (Effort::FromProposal | Effort::FromOptima, None, Some(proposal)) =
            (self.effort, self.other_sampler, proposal)
        {
            if let Some(outcome) = self.guided(target, &mut optima, proposal, rng).await? {
                return Ok(outcome);
            }
            if let Some(count) = self.rugged.filter(|_| optima.is_rugged()) {
                count.fetch_add(1, Ordering::Relaxed);
            }
            begin_search(target, &mut optima, first_errors).await?;
        }
        self.search_and_sample(target, optima, proposal, rng).await
    }

    /// Searches the whole prior, going on from these optima.
    pub async fn search_and_sample(
        self,
        target: &mut Target<'_>,
        mut optima: Optima,
        proposal: Option<&Mixture>,
        rng: &mut Stream,
    ) -> Result<Outcome, Error> {
        let first_errors = target.errors().clone();
        // The points that beat the search under the final errors, which need not be optima under the first.
        let mut missed = Vec::new();
        loop {
            let (mut outcome, contradicted) = self
                .searched(target, &mut optima, &missed, proposal, rng)
                .await?;
            let again = contradicted
                && missed.len() + 1 < MAX_ATTEMPTS
                && target.affordable_jacobians() > 0;
            let Some(best) = target.best().filter(|_| again).map(|best| best.x.clone()) else {
                outcome.sample.converged &= !contradicted;
                return Ok(outcome);
            };
            missed.push(best.clone());
            target.set_errors(first_errors.clone())?;
            optima
                .follow_errors(target, f64::INFINITY, Some(best))
                .await?;
        }
    }

    /// `None` if any check fails, since only a search of the whole prior can tell why.
    async fn guided(
        self,
        target: &mut Target<'_>,
        optima: &mut Optima,
        proposal: &Mixture,
        rng: &mut Stream,
    ) -> Result<Option<Outcome>, Error> {
        let (errors, hopeless) = (target.errors().clone(), hopeless_cost(target));
        let sample =
            sample_from_proposal(target, optima, proposal, self.effort, hopeless, rng).await?;
        let Some(mut sample) = sample.filter(|sample| sample.converged) else {
            return Ok(None);
        };
        let n_solutions = Some(optima.n_solutions());
        optima.polish_best(target).await?;
        let fit = Goodness::measure(target, optima, self.has_stated_errors(target), rng).await?;
        if fit.implausible || fit.patterned || misses_best_fit(target, optima, &sample) {
            return Ok(None);
        }
        let examined = match self.automatic_error {
            true => examine(target, optima, &fit.prediction).await?,
            false => Examination::default(),
        };
        // Residuals that are clearly smooth may be those of a lesser optimum.
        if examined.patterned || examined.significant {
            return Ok(None);
        }
        let mut assessment = self.assess(target, optima, fit, rng).await?;
        if *target.errors() != errors {
            return Ok(None);
        }
        let structured = (!examined.structure.is_white()).then_some((examined.structure, 1.0));
        for (structure, share) in structured.into_iter().chain(examined.rival) {
            adopt(target, optima, structure.clone()).await?;
            let other =
                sample_from_proposal(target, optima, proposal, self.effort, hopeless, rng).await?;
            let Some(other) = other.filter(|other| other.converged) else {
                return Ok(None);
            };
            (sample, assessment.structure) = (sample.mixed(other, share), structure);
        }
        if *target.errors() != errors {
            target.set_errors(errors)?;
        }
        sample.log_evidence -= examined.chance_gain;
        Ok(Some(Outcome {
            sample,
            assessment,
            n_solutions,
            guided: true,
        }))
    }

    /// The outcome after a search of the whole prior, and whether its parts contradict each other.
    async fn searched(
        self,
        target: &mut Target<'_>,
        optima: &mut Optima,
        missed: &[Vec<f64>],
        proposal: Option<&Mixture>,
        rng: &mut Stream,
    ) -> Result<(Outcome, bool), Error> {
        let (errors, stated) = (target.errors().clone(), self.has_stated_errors(target));
        let adjustable = self.automatic_error && target.spare_bands() > 0;
        let searches = adjustable || self.other_sampler.is_none();
        let (mut assessment, mut rival, mut chance_gain) = (None, None, 0.0);
        if searches {
            find_optima(target, optima, proposal, rng).await?;
            let mut fit = Goodness::measure(target, optima, stated, rng).await?;
            if (fit.implausible || !stated) && search_harder(target, optima, rng).await? {
                fit = Goodness::measure(target, optima, stated, rng).await?;
            }
            let mut found = self.assess(target, optima, fit, rng).await?;
            if adjustable {
                let examined = examine_and_adopt(target, optima).await?;
                found.fit.patterned |= examined.patterned;
                (found.structure, chance_gain) = (examined.structure, examined.chance_gain);
                rival = examined.rival.filter(|_| self.other_sampler.is_none());
            }
            optima.descend_from(target, missed.to_vec()).await?;
            assessment = Some(found);
        }
        let mut sample = match self.other_sampler {
            None => sample_around_optima(target, optima, proposal, self.effort, rng).await?,
            Some(sampler) => {
                let mut sample = sampler.sample(target, proposal, rng)?;
                require_count(
                    "parameters in each draw",
                    target.n_parameters(),
                    sample.points.dim(),
                )?;
                target.coordinates().move_from_cube(&mut sample.points);
                // Under a proposal that is far too narrow the weights are even, but too small.
                let least = optima
                    .best()
                    .map(|best| log_mass(target, best) - LOST_EVIDENCE);
                sample.converged &= least.is_none_or(|least| sample.log_evidence > least);
                sample
            }
        };
        let slack = CONTRADICTION + optima.best().map_or(0.0, |best| 5.0 * best.cost_noise);
        let improved = target.best_cost() < optima.best_cost();
        let mut contradicted = searches && target.best_cost() < optima.best_cost() - slack;
        if searches && !contradicted && sample.converged {
            contradicted = misses_best_fit(target, optima, &sample);
        }
        let reported = improved && stated && *target.errors() == errors;
        if searches && reported && !contradicted {
            optima.polish_best(target).await?;
        }
        let mut assessment = match assessment {
            Some(earlier) if !reported => earlier,
            earlier => {
                let mut fit = Goodness::measure(target, optima, stated, rng).await?;
                fit.patterned |= earlier.is_some_and(|earlier| earlier.fit.patterned);
                Assessment {
                    fit,
                    model_error: errors.model_error,
                    structure: Structure::default(),
                }
            }
        };
        let n_solutions = searches.then(|| optima.n_solutions());
        if let Some((structure, share)) = rival.filter(|_| sample.converged && !contradicted) {
            adopt(target, optima, structure.clone()).await?;
            let other = sample_around_optima(target, optima, proposal, self.effort, rng).await?;
            (sample, assessment.structure) = (sample.mixed(other, share), structure);
        }
        sample.log_evidence -= chance_gain;
        Ok((
            Outcome {
                sample,
                assessment,
                n_solutions,
                guided: false,
            },
            contradicted,
        ))
    }

    fn has_stated_errors(self, target: &Target) -> bool {
        !self.automatic_error || is_stated(target.problem().likelihood, target.row())
    }

    /// Gives the target its automatic model error, where it needs one.
    async fn assess(
        self,
        target: &mut Target<'_>,
        optima: &mut Optima,
        mut fit: Goodness,
        rng: &mut Stream,
    ) -> Result<Assessment, Error> {
        let (stated, mut model_error) =
            (self.has_stated_errors(target), target.errors().model_error);
        let possible = self.automatic_error && target.spare_bands() > 0 && fit.chi2.is_finite();
        let needed = possible && (fit.implausible || !stated);
        if needed && target.problem().likelihood.takes_model_error() {
            let balanced;
            (model_error, balanced) = balance(target, optima, fit.clone(), rng).await?;
            if !stated {
                let chi2 = balanced.chi2 * (target.errors().model_error / model_error).powi(2);
                fit = Goodness { chi2, ..balanced };
                fix_if_exact(target, optima, model_error).await?;
            }
        } else if needed && fit.chi2 > target.spare_bands() as f64 {
            // The law has no place for a model error, so it is overdispersed (Wedderburn 1974).
            target.set_errors(overdispersed(target))?;
            optima.follow_errors(target, f64::INFINITY, None).await?;
        }
        Ok(Assessment {
            fit,
            model_error,
            structure: Structure::default(),
        })
    }
}

/// Goes back to the first errors for a search of the whole prior, and keeps the best points so far.
pub(super) async fn begin_search(
    target: &mut Target<'_>,
    optima: &mut Optima,
    first_errors: Errors,
) -> Result<(), Error> {
    let best = target.best().map(|best| best.x.clone());
    target.set_errors(first_errors)?;
    optima.follow_errors(target, NEGLIGIBLE_COST, best).await?;
    optima.spent = target.n_evaluations();
    Ok(())
}

/// Whether a good optimum lies far from all of these solutions, which are in the cube.
pub(super) fn has_other_solution(target: &Target, optima: &Optima, solutions: &[Solution]) -> bool {
    let is_new = |at: &GaussNewtonModel| {
        let mut point = Points::from_packed(at.x.len(), &at.x);
        target.coordinates().move_to_cube(&mut point);
        // The better it fits, the nearer a solution's mean it should be: from two sds to four.
        let far_sds = 2.0 + (at.cost - target.best_cost()) * 4.0 / NEGLIGIBLE_COST;
        let is_far = |one: &Solution| {
            (0..point.dim()).any(|j| (point.axis(j)[0] - one.mean[j]).abs() > far_sds * one.sd[j])
        };
        solutions.iter().all(is_far)
    };
    let limit = target.best_cost() + NEGLIGIBLE_COST / 2.0;
    optima.points().filter(|at| at.cost < limit).any(is_new)
}

fn log_mass(target: &Target, optimum: &GaussNewtonModel) -> f64 {
    target.log_density_at_cost(optimum.cost) + optimum.log_volume()
}

/// Whether no draw came near the best optimum, though it alone holds far more evidence than the
/// whole sample found.
fn misses_best_fit(target: &Target, optima: &Optima, sample: &Sample) -> bool {
    let margin = 6.0 + target.n_parameters() as f64;
    let missed = |best: &GaussNewtonModel| {
        target.least_drawn_cost() > best.cost + margin
            && log_mass(target, best) > sample.log_evidence + 1.0
    };
    optima.best().is_some_and(missed)
}
