//! The call that refines a batch of observations.

use faer::MatRef;
use gmm::Mixture;
use inverse_problem::{ForwardModel, dimensions};
use run_control::{Observer, Silent, Stage, Stream, child_seed, map_blocks, stream};

use super::estimate::{Estimate, Weighting};
use super::model_error::{self, BestFit};
use super::observations::{Noise, Observations};
use super::solutions::separate;
use super::{RefineSettings, Refined, Status};
use crate::cloud::{Points, StudentMixture, thin};
use crate::error::{Error, ModelError, require_count};
use crate::sampling::{Band, Sample, Sampler, Target};

/// Gives the proposal for the observation at a position in the batch, in unit-cube coordinates.
/// `None` leaves the sampler to start from the prior. It is not asked about one with no data.
pub type Proposals<'a> = dyn Fn(usize) -> Result<Option<Mixture>, ModelError> + Sync + 'a;

/// Samples the posteriors of observations under a forward model.
#[derive(Clone, Copy)]
pub struct Refiner<'a> {
    model: &'a dyn ForwardModel,
    settings: RefineSettings,
    own_sampler: Option<&'a dyn Sampler>,
    observer: &'a dyn Observer,
    first_row: u64,
}

impl<'a> Refiner<'a> {
    /// Checks the settings.
    pub fn new(model: &'a dyn ForwardModel, settings: RefineSettings) -> Result<Self, Error> {
        dimensions(model)?;
        settings.check()?;
        Ok(Self {
            model,
            settings,
            own_sampler: None,
            observer: &Silent,
            first_row: 0,
        })
    }

    /// Reports each finished observation, and lets the observer cancel within one.
    pub fn observer(self, observer: &'a dyn Observer) -> Self {
        Self { observer, ..self }
    }

    /// The number of the batch's first observation. Random streams follow these numbers, so a
    /// series gives the same results however it is cut into batches.
    pub fn first_row(self, first_row: u64) -> Self {
        Self { first_row, ..self }
    }

    /// Uses a sampler of your own in place of the one in the settings.
    pub fn sampler(self, sampler: &'a dyn Sampler) -> Self {
        let own_sampler = Some(sampler);
        Self {
            own_sampler,
            ..self
        }
    }

    /// The posterior of each column of `y` (D, n), on all threads. A value that is not finite is a
    /// missing band.
    ///
    /// An observation whose errors are zero and cannot be estimated is [`Status::NoData`]. If that
    /// leaves nothing to refine, the call is refused.
    pub fn refine(
        &self,
        y: MatRef<f64>,
        noise: Noise,
        proposals: &Proposals,
    ) -> Result<Vec<Refined>, Error> {
        self.chosen_sampler().check()?;
        let parameters = self.model.n_parameters();
        let observations = Observations::new(y, noise, self.model.n_bands(), self.first_row)?;
        let bands = |index| observations.bands(index).collect::<Vec<Band>>();
        let usable = |bands: &[Band]| {
            !bands.is_empty()
                && model_error::has_errors(bands, parameters, self.settings.model_error)
        };
        let mut with_values = (0..y.ncols())
            .map(bands)
            .filter(|b| !b.is_empty())
            .peekable();
        if with_values.peek().is_some() && !with_values.any(|bands| usable(&bands)) {
            return Err(Error::NoiseNeeded);
        }
        let seed = child_seed(self.settings.seed, 2);
        let stage = Stage::begin(self.observer, "refining", y.ncols())?;
        map_blocks(y.ncols(), 1, |block| {
            let bands = bands(block.start);
            let refined = if usable(&bands) {
                let proposal = proposals(block.start).map_err(Error::Proposal)?;
                let mut rng = stream(seed, self.first_row.wrapping_add(block.start as u64));
                self.refine_one(bands, proposal.as_ref(), &mut rng)?
            } else {
                Refined::no_data(parameters)
            };
            stage.advance(1)?;
            Ok(refined)
        })
    }

    fn chosen_sampler(&self) -> &dyn Sampler {
        self.own_sampler.unwrap_or(&self.settings.sampler)
    }

    fn refine_one(
        &self,
        bands: Vec<Band>,
        proposal: Option<&Mixture>,
        rng: &mut Stream,
    ) -> Result<Refined, Error> {
        let (settings, parameters) = (&self.settings, self.model.n_parameters());
        let proposal_dim = proposal.map_or(parameters, Mixture::dim);
        require_count("parameters in the proposal", parameters, proposal_dim)?;
        let goal = (settings.target_ess, settings.max_evaluations);
        let mut target = Target::new(self.model, bands, goal, self.observer);
        let (model_error, as_given) = match settings.model_error {
            Some(given) => {
                target.set_model_error(given);
                (given, None)
            }
            None => model_error::choose(&mut target, proposal, rng)?,
        };
        let sample = self.chosen_sampler().sample(&mut target, proposal, rng)?;
        require_count("parameters in each draw", parameters, sample.points.dim())?;
        let nowhere = || (f64::INFINITY, vec![0.5; parameters]);
        let best = (as_given.or_else(|| target.best().cloned())).unwrap_or_else(nowhere);
        let status = if !sample.converged || sample.weights.is_empty() {
            Status::Unreliable
        } else if model_error::is_implausible(best.0, target.n_bands(), parameters) {
            Status::Misfit
        } else {
            Status::Ok
        };
        let [cube, physical] = self.estimates(&sample, &best, target.optima.n_solutions(), rng);
        Ok(Refined {
            status,
            cube,
            physical,
            chi2: best.0,
            model_error,
            log_evidence: sample.log_evidence,
            ess: sample.ess,
            pareto_k: sample.pareto_k,
            n_evaluations: target.n_evaluations(),
            n_finite_draws: sample.weights.len(),
            largest_weight: sample.weights.iter().copied().fold(0.0, f64::max),
        })
    }

    /// In the cube, and in physical units. Where no draw has weight, the prior is all that is known.
    fn estimates(
        &self,
        sample: &Sample,
        best: &BestFit,
        searched: usize,
        rng: &mut Stream,
    ) -> [Estimate; 2] {
        const PRIOR_DRAWS: usize = 1024;
        let (mut points, weights): (Points, &[f64]) = if sample.weights.is_empty() {
            let prior = StudentMixture::uniform(sample.points.dim());
            (
                prior.draw(PRIOR_DRAWS, rng),
                &[1.0 / PRIOR_DRAWS as f64; PRIOR_DRAWS],
            )
        } else {
            (sample.points.clone(), &sample.weights)
        };
        let weighting = Weighting {
            weights,
            solutions: &separate(&points, weights, searched, rng),
            kept: &thin(weights, self.settings.draws_to_keep(), rng),
        };
        let mut best_fit = best.1.clone();
        let cube = Estimate::new(&points, &weighting, best_fit.clone());
        for (axis, best) in best_fit.iter_mut().enumerate() {
            self.model.to_physical_in_place(axis, points.axis_mut(axis));
            *best = self.model.to_physical(axis, *best);
        }
        [cube, Estimate::new(&points, &weighting, best_fit)]
    }
}
