//! One observation of a batch, from its proposal to its result.

use std::rc::Rc;

use gmm::Mixture;
use inverse_problem::{Observations, Priors, Status};
use run_control::{Stage, Stream, child_seed, stream};

use super::model_error::first_errors;
use super::one_row::{Method, Outcome, begin_search, has_other_solution};
use super::plateau::has_distant_part;
use super::summary::{Located, Summary};
use super::{RefineSettings, Refined};
use crate::draws::Points;
use crate::error::{Error, ModelError, require_count};
use crate::optimise::{Optima, find_optima};
use crate::proposal::StudentMixture;
use crate::sampling::Effort;
use crate::target::{Exchange, Problem, Target};

/// A model that had no value at this many points is taken to have none.
const LEAST_TRIES: usize = 10_000;

/// Gives the proposal for the observation at a position in the batch, in unit-cube coordinates.
/// `None` leaves the sampler to start from the prior. It is not asked about one with no data.
pub type Proposals<'a> = dyn Fn(usize) -> Result<Option<Mixture>, ModelError> + Sync + 'a;

pub(super) struct Batch<'a> {
    pub problem: &'a Problem<'a>,
    pub prior: Priors,
    pub observations: &'a Observations<'a>,
    pub proposals: &'a Proposals<'a>,
    pub settings: &'a RefineSettings,
    pub method: Method<'a>,
    pub usual_solutions: usize,
    pub shared_misfit: bool,
    pub stage: Stage<'a>,
}

impl Batch<'_> {
    pub async fn refine(
        &self,
        index: usize,
        exchange: Option<Rc<Exchange>>,
    ) -> Result<Refined, Error> {
        let (problem, row) = (self.problem, self.observations.row(index));
        let (dim, n_free) = (problem.coordinates.dim(), problem.coordinates.n_free);
        let mut refined = Refined::no_data(dim);
        if let Some(errors) =
            first_errors(problem.likelihood, &row, n_free, self.settings.model_error)
        {
            let proposal = (self.proposals)(index).map_err(Error::Proposal)?;
            let proposal_dim = proposal.as_ref().map_or(dim, Mixture::dim);
            require_count("parameters in the proposal", dim, proposal_dim)?;
            let rng = &mut stream(child_seed(self.settings.seed, 2), row.number);
            let mut target = Target::new(problem, row, errors, exchange)?;
            refined = self.posterior(&mut target, proposal.as_ref(), rng).await?;
            refined.n_evaluations = target.n_evaluations();
            if self.shared_misfit && refined.status == Status::Ok {
                refined.status = Status::Misfit;
            }
        }
        self.stage.advance(1)?;
        Ok(refined)
    }

    /// Samples with the batch's effort, and again with more if a part of the posterior is missing.
    async fn posterior(
        &self,
        target: &mut Target<'_>,
        proposal: Option<&Mixture>,
        rng: &mut Stream,
    ) -> Result<Refined, Error> {
        let (method, first_errors) = (self.method, target.errors().clone());
        let mut outcome = method.run(target, proposal, rng).await?;
        // With known inputs the fault may be this observation's alone.
        if !target.has_values()
            && target.row().given.is_empty()
            && target.n_evaluations() >= LEAST_TRIES
        {
            return Err(Error::NothingSimulated(target.n_evaluations()));
        }
        let lean = method.effort != Effort::Thorough && method.other_sampler.is_none();
        let (sample, best) = (&outcome.sample, &outcome.assessment.fit.best_fit);
        if lean && outcome.status() == Status::Ok && has_distant_part(target, sample, best).await? {
            let mut optima = Optima::default();
            begin_search(target, &mut optima, first_errors).await?;
            let thorough = Method {
                effort: Effort::Thorough,
                ..method
            };
            outcome = thorough
                .search_and_sample(target, optima, proposal, rng)
                .await?;
        }
        let guided = outcome.guided;
        // What follows must not depend on how many draws the summary keeps.
        let mut refined = self.summarise(target, outcome, &mut rng.clone());
        if guided && refined.cube.solutions().len() < self.usual_solutions {
            let mut optima = Optima::default();
            find_optima(target, &mut optima, proposal, rng).await?;
            if has_other_solution(target, &optima, refined.cube.solutions()) {
                let outcome = method
                    .search_and_sample(target, optima, proposal, rng)
                    .await?;
                refined = self.summarise(target, outcome, rng);
            }
        }
        Ok(refined)
    }

    /// Where no draw has weight, the prior is all that is known.
    fn summarise(&self, target: &Target, outcome: Outcome, rng: &mut Stream) -> Refined {
        const PRIOR_DRAWS: usize = 1024;
        let (status, coordinates) = (outcome.status(), target.coordinates());
        let Outcome {
            sample,
            assessment,
            n_solutions,
            ..
        } = outcome;
        let (mut points, mut weights) = (sample.points, &sample.weights[..]);
        if weights.is_empty() {
            points = StudentMixture::uniform(coordinates.dim()).draw(PRIOR_DRAWS, rng);
            coordinates.move_from_cube(&mut points);
            weights = &[1.0 / PRIOR_DRAWS as f64; PRIOR_DRAWS];
        }
        let locate = |mut cube: Points| {
            let mut physical = cube.clone();
            coordinates.move_to_physical(&mut physical);
            coordinates.move_to_cube(&mut cube);
            Located { cube, physical }
        };
        let best = locate(Points::from_packed(
            coordinates.dim(),
            &assessment.fit.best_fit,
        ));
        let summary = Summary {
            prior: &self.prior,
            sampled: (!coordinates.scored.is_empty()).then(|| points.clone()),
            draws: locate(points),
            weights,
            best_fit: [best.cube.point(0), best.physical.point(0)],
            n_solutions,
            kept_draws: self.settings.draws_to_keep(),
        };
        Refined {
            status,
            chi2: assessment.fit.chi2,
            model_error: assessment.model_error,
            error_correlation: assessment.structure.correlation,
            errors_follow_signal: !assessment.structure.scales.is_empty(),
            errors_overstated: assessment.fit.overstated,
            log_evidence: sample.log_evidence,
            ess: sample.ess,
            pareto_k: sample.pareto_k,
            n_finite_draws: sample.weights.len(),
            ..summary.finish(rng)
        }
    }
}
