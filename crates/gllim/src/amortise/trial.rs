//! A few rows sampled after a search of the whole prior, which a proposal must match.

use std::sync::atomic::AtomicUsize;

use forward_models::{
    AnySampler, Effort, ForwardModel, RefineSettings, Refined, Refiner, Solution,
};
use inverse_problem::{Likelihood, Status};
use run_control::{Observer, Quiet};

use super::LEAST_ROWS;
use super::mixtures::Guide;
use crate::{Error, Pilot};

/// One row in this many is tried, and at least so many. Each costs about eight guided ones.
const ROWS_PER_TRIAL: f64 = 400.0;
const LEAST_TRIALS: usize = 12;
/// With more solutions than this, the leading components of a proposal may not reach them all.
const MAX_SOLUTIONS: usize = 3;
/// How many standard errors a guided result may be from the searched one, beyond a tenth of the
/// evidence.
const TOLERANCE: f64 = 4.0;

pub(super) struct Trial<'a> {
    forward: &'a dyn ForwardModel,
    likelihood: &'a dyn Likelihood,
    settings: RefineSettings,
    observer: Quiet<'a>,
    rows: Pilot,
    searched: Vec<Refined>,
}

impl<'a> Trial<'a> {
    /// `None` if the rows are few, or the sampler makes no search.
    pub fn run(
        forward: &'a dyn ForwardModel,
        pilot: &Pilot,
        likelihood: &'a dyn Likelihood,
        settings: &RefineSettings,
        observer: &'a dyn Observer,
    ) -> Result<Option<Self>, Error> {
        let count = (pilot.n_rows() as f64 / ROWS_PER_TRIAL) as usize;
        let (rows, observer) = (pilot.thinned(count.max(LEAST_TRIALS)), Quiet(observer));
        let worthwhile = pilot.n_rows() >= LEAST_ROWS && settings.sampler == AnySampler::Adaptive;
        let Some(observations) = rows.observations(likelihood)?.filter(|_| worthwhile) else {
            return Ok(None);
        };
        let settings = RefineSettings {
            kept_draws: Some(0),
            ..*settings
        };
        let refiner = Refiner::new(forward, settings)?
            .effort(Effort::Lean)
            .observer(&observer);
        let searched = match refiner.refine_observations(&observations, &|_| Ok(None)) {
            // Rows that were not tried may still have a noise.
            Err(forward_models::Error::NoiseNeeded) => return Ok(None),
            searched => searched?,
        };
        Ok(Some(Self {
            forward,
            likelihood,
            settings,
            observer,
            rows,
            searched,
        }))
    }

    /// Whether most rows could do without the search. A misfit never can.
    pub fn suits_a_guide(&self) -> bool {
        let plain = |row: &&Refined| row.status == Status::Ok && row.error_correlation == 0.0;
        let few_solutions = |row: &Refined| row.cube.solutions().len() <= MAX_SOLUTIONS;
        3 * self.searched.iter().filter(plain).count() > self.searched.len()
            && self.searched.iter().all(few_solutions)
    }

    /// The most solutions of some weight that a quarter of the rows have, or the most of about equal
    /// weight, as a symmetry gives, that an eighth have.
    pub fn usual_solutions(&self) -> usize {
        let most = |share_of_heaviest: f64, one_row_in: usize| {
            let count = |row: &Refined| {
                let all = row.cube.solutions();
                let counts = |one: &&Solution| one.weight > share_of_heaviest * all[0].weight;
                all.iter().filter(counts).count()
            };
            let mut counts: Vec<usize> = self.searched.iter().map(count).collect();
            counts.sort_unstable();
            counts[counts.len() * (one_row_in - 1) / one_row_in]
        };
        most(0.05, 4).max(most(0.7, 8))
    }

    /// The median model error, if it is above 0.
    pub fn usual_model_error(&self) -> Option<f64> {
        let mut errors: Vec<f64> = self.searched.iter().map(|row| row.model_error).collect();
        errors.retain(|error| error.is_finite());
        vecmath::order::sort(&mut errors);
        errors
            .get(errors.len() / 2)
            .copied()
            .filter(|&error| error > 0.0)
    }

    /// The cheapest effort that gives, with this guide, what the search gave.
    pub fn least_effort(&self, guide: &Guide) -> Result<Effort, Error> {
        let Some(observations) = self
            .rows
            .observations(self.likelihood)?
            .filter(|_| self.suits_a_guide())
        else {
            return Ok(Effort::Lean);
        };
        let evaluations =
            |rows: &[Refined]| rows.iter().map(|row| row.n_evaluations).sum::<usize>();
        let mut least = (evaluations(&self.searched), Effort::Lean);
        for effort in [Effort::FromProposal, Effort::FromOptima] {
            let rugged = AtomicUsize::new(0);
            let refiner = Refiner::new(self.forward, self.settings)?
                .count_rugged(&rugged)
                .effort(effort)
                .usual_solutions(self.usual_solutions())
                .observer(&self.observer);
            let guided = guide.refine(&refiner, &self.settings, &observations, &self.observer)?;
            // A guide that often leads to poor optima sometimes misses the best, and no row shows it.
            if 3 * rugged.into_inner() >= guided.len() {
                return Ok(Effort::Lean);
            }
            let missed = self
                .searched
                .iter()
                .zip(&guided)
                .filter(|(searched, guided)| misses(searched, guided));
            // Over many rows chance alone gives the odd difference.
            if missed.count() <= guided.len() / 64 && evaluations(&guided) < least.0 {
                least = (evaluations(&guided), effort);
            }
        }
        Ok(least.1)
    }
}

/// Whether a guided result lacks a part of the posterior that the search found.
fn misses(searched: &Refined, guided: &Refined) -> bool {
    let tolerance = 0.1 + TOLERANCE * (1.0 / searched.ess + 1.0 / guided.ess).sqrt();
    let (searched_sd, guided_sd) = (searched.cube.sd(), guided.cube.sd());
    let narrower = |(searched, guided): (&f64, &f64)| *searched > 2.0 * guided;
    searched.status == Status::Ok
        && guided.status == Status::Ok
        && (searched.log_evidence - guided.log_evidence > tolerance
            || searched_sd.iter().zip(&guided_sd).any(narrower))
}
