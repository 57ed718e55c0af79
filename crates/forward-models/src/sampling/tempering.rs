//! Sequential Monte Carlo from the prior, for posteriors that no mixture follows closely.
//!
//! Several populations are resampled apart, and their agreement gives the effective sample size.
//! They stand in two teams, and each team moves by proposals made from the other alone, so that
//! every move is a valid Metropolis–Hastings step.

use rand::RngExt;
use run_control::Stream;
use vecmath::variates::fill_uniform;

use super::Sample;
use crate::draws::{Points, effective_size, resample};
use crate::error::Error;
use crate::proposal::{FitSize, StudentMixture, fit_mixture};
use crate::target::Target;

const POPULATIONS_PER_TEAM: usize = 8;
const POPULATIONS: usize = 2 * POPULATIONS_PER_TEAM;
const POPULATION_SIZES: std::ops::RangeInclusive<usize> = 32..=256;
/// The sweeps that the budget should allow, which sets the size of a population.
const PLANNED_SWEEPS: usize = 250;
const MAX_COMPONENTS: usize = 32;
/// Populations whose evidences scatter more than this have each missed parts of the posterior.
const MAX_EVIDENCE_ERROR: f64 = 0.2;

/// `None` if the budget ends before the posterior is reached.
pub(super) async fn temper(
    target: &mut Target<'_>,
    clusters: usize,
    rng: &mut Stream,
) -> Result<Option<Sample>, Error> {
    let size = target.evaluations_left() / (PLANNED_SWEEPS * POPULATIONS);
    if size < *POPULATION_SIZES.start() / 2 {
        return Ok(None);
    }
    let size = size.clamp(*POPULATION_SIZES.start(), *POPULATION_SIZES.end());
    let mut teams = [
        Team::new(target, size, rng).await?,
        Team::new(target, size, rng).await?,
    ];
    let sweeps_left = |target: &Target| target.evaluations_left() / (POPULATIONS * size);
    let mut log_evidences = [0.0; POPULATIONS];
    let mut power = 0.0;
    while power < 1.0 {
        let rise = next_rise(&teams, 1.0 - power);
        let evidences = log_evidences.chunks_mut(POPULATIONS_PER_TEAM);
        for (team, evidences) in teams.iter_mut().zip(evidences) {
            team.reweigh(rise, evidences, rng);
        }
        if sweeps_left(target) < 2 || log_evidences.iter().any(|log| !log.is_finite()) {
            return Ok(None);
        }
        // Powers grow about geometrically, which tells how many stages share what is left.
        let stages = (-(power + rise).ln() / (rise / power).ln_1p().min(0.8)).ceil() as usize;
        power = if rise == 1.0 - power {
            1.0
        } else {
            power + rise
        };
        let sweeps = (sweeps_left(target) / (stages + 3)).max(2);
        mix(target, &mut teams, power, sweeps, clusters, rng).await?;
    }
    let log_evidence = vecmath::log_sum_exp(&log_evidences) - (POPULATIONS as f64).ln();
    let mut shares = log_evidences;
    vecmath::softmax_in_place(&mut shares);
    let evidence_error = (vecmath::dot(&shares, &shares) - 1.0 / POPULATIONS as f64).sqrt();
    let mut snapshots = Vec::new();
    loop {
        snapshots.push(Points::joined(teams.iter().map(|team| &team.points)));
        let points = Points::joined(snapshots[snapshots.len() / 3..].iter());
        let ess = agreement(&points, size);
        let converged = ess >= target.wanted_ess();
        if converged || sweeps_left(target) < 2 {
            return Ok(Some(Sample {
                weights: vec![1.0 / points.len() as f64; points.len()],
                points,
                log_evidence,
                ess,
                pareto_k: None,
                converged: converged && evidence_error < MAX_EVIDENCE_ERROR,
            }));
        }
        let sweeps = sweeps_left(target).min(12 * snapshots.len());
        mix(target, &mut teams, 1.0, sweeps, clusters, rng).await?;
    }
}

/// The rise in the likelihood's power that halves the effective sample size.
fn next_rise(teams: &[Team; 2], most: f64) -> f64 {
    let all = teams.iter().flat_map(|team| &team.log_likelihoods);
    let finite: Vec<f64> = all.copied().filter(|log| log.is_finite()).collect();
    let keeps_half = |rise: f64| {
        let mut weights: Vec<f64> = finite.iter().map(|log| log * rise).collect();
        vecmath::softmax_in_place(&mut weights);
        effective_size(&weights) >= finite.len() as f64 / 2.0
    };
    if keeps_half(most) {
        return most;
    }
    let (mut low, mut high) = (-100.0, most.ln());
    for _ in 0..12 {
        let middle = (low + high) / 2.0;
        *(if keeps_half(middle.exp()) {
            &mut low
        } else {
            &mut high
        }) = middle;
    }
    f64::exp(low)
}

/// Moves both teams until most particles have been redrawn, or for `sweeps` sweeps.
async fn mix(
    target: &mut Target<'_>,
    teams: &mut [Team; 2],
    power: f64,
    sweeps: usize,
    clusters: usize,
    rng: &mut Stream,
) -> Result<(), Error> {
    for _ in 0..2 {
        let [team, guide] = teams;
        let equal = vec![1.0; guide.points.len()];
        let size = FitSize {
            most: MAX_COMPONENTS,
            clusters: clusters.min(MAX_COMPONENTS),
        };
        let fitted = fit_mixture(&guide.points.with_logits(), &equal, size);
        let mut mixture = StudentMixture::uniform(guide.points.dim());
        mixture.add(0.99, &fitted.components);
        let mut redrawn = 0.0;
        for _ in 0..sweeps / 2 {
            redrawn += team.redraw(target, &mixture, power, rng).await?;
            team.evolve(target, &guide.points, power, rng).await?;
            if redrawn > 2.0 {
                break;
            }
        }
        teams.swap(0, 1);
    }
    Ok(())
}

/// The least effective sample size of any coordinate or squared deviation, from the scatter of its
/// mean among the populations, which take turns in runs of `size` points.
fn agreement(points: &Points, size: usize) -> f64 {
    let count = points.len() as f64;
    let deviations = |values: &[f64]| -> Vec<f64> {
        let mean = values.iter().sum::<f64>() / count;
        values.iter().map(|value| value - mean).collect()
    };
    let ess_of = |centred: &[f64]| {
        let mut means = [0.0; POPULATIONS];
        for (run, values) in centred.chunks(size).enumerate() {
            means[run % POPULATIONS] += values.iter().sum::<f64>() * POPULATIONS as f64 / count;
        }
        let error = vecmath::dot(&means, &means) / (POPULATIONS * (POPULATIONS - 1)) as f64;
        vecmath::dot(centred, centred) / count / error.max(f64::MIN_POSITIVE)
    };
    let of_axis = |axis| {
        let centred = deviations(points.axis(axis));
        let squares: Vec<f64> = centred.iter().map(|value| value * value).collect();
        ess_of(&centred).min(ess_of(&deviations(&squares)))
    };
    (0..points.dim()).map(of_axis).fold(count, f64::min)
}

/// Half of the populations, one after another.
struct Team {
    points: Points,
    log_likelihoods: Vec<f64>,
    /// The scale of differential-evolution moves, tuned by their acceptance.
    reach: f64,
}

impl Team {
    async fn new(target: &mut Target<'_>, size: usize, rng: &mut Stream) -> Result<Self, Error> {
        let dim = target.n_parameters();
        let mut points = StudentMixture::uniform(dim).draw(POPULATIONS_PER_TEAM * size, rng);
        target.coordinates().move_from_cube(&mut points);
        Ok(Self {
            log_likelihoods: target.log_likelihoods(&points).await?,
            points,
            reach: 1.7 / (dim as f64).sqrt(),
        })
    }

    fn reweigh(&mut self, rise: f64, log_evidences: &mut [f64], rng: &mut Stream) {
        let size = self.points.len() / POPULATIONS_PER_TEAM;
        let mut chosen = Vec::with_capacity(self.points.len());
        for (logs, evidence) in self.log_likelihoods.chunks(size).zip(log_evidences) {
            let mut weights: Vec<f64> = logs.iter().map(|log| log * rise).collect();
            *evidence += vecmath::softmax_in_place(&mut weights) - (size as f64).ln();
            let first = chosen.len();
            chosen.extend(resample(&weights, size, rng).iter().map(|i| first + i));
        }
        self.points = self.points.select(&chosen);
        self.log_likelihoods = chosen.iter().map(|&i| self.log_likelihoods[i]).collect();
    }

    /// Proposes an independent draw in place of each particle. Returns the share accepted.
    async fn redraw(
        &mut self,
        target: &mut Target<'_>,
        mixture: &StudentMixture,
        power: f64,
        rng: &mut Stream,
    ) -> Result<f64, Error> {
        // Draws come grouped by component, and must not line up with the populations.
        let mut order: Vec<usize> = (0..self.points.len()).collect();
        rand::seq::SliceRandom::shuffle(&mut order[..], rng);
        let trials = mixture.draw(order.len(), rng).select(&order);
        let mut log_odds = mixture.log_density(&self.points);
        vecmath::add_scaled(&mut log_odds, -1.0, &mixture.log_density(&trials));
        self.accept(target, &trials, &log_odds, power, rng).await
    }

    /// Proposes to move each particle by a multiple of the difference between two guides.
    async fn evolve(
        &mut self,
        target: &mut Target<'_>,
        guides: &Points,
        power: f64,
        rng: &mut Stream,
    ) -> Result<(), Error> {
        let mut trials = self.points.clone();
        for index in 0..trials.len() {
            let [from, to] = [(); 2].map(|()| rng.random_range(0..guides.len()));
            // A whole difference jumps between modes.
            let scale = match rng.random::<f64>() {
                ..0.2 => 1.0,
                chance => self.reach * 3.0 * chance * chance,
            };
            // Half of the moves change one coordinate alone.
            let axes = match rng.random_range(0..2 * trials.dim()) {
                axis if axis < trials.dim() => axis..axis + 1,
                _ => 0..trials.dim(),
            };
            for axis in axes {
                let guides = guides.axis(axis);
                trials.axis_mut(axis)[index] += scale * (guides[to] - guides[from]);
            }
        }
        let accepted = self
            .accept(target, &trials, &vec![0.0; trials.len()], power, rng)
            .await?;
        self.reach = (self.reach * (4.0 * (accepted - 0.25)).exp()).min(1.0);
        Ok(())
    }

    async fn accept(
        &mut self,
        target: &mut Target<'_>,
        trials: &Points,
        log_odds: &[f64],
        power: f64,
        rng: &mut Stream,
    ) -> Result<f64, Error> {
        let inside = trials.inside_cube();
        let log_likelihoods = target.log_likelihoods(&trials.select(&inside)).await?;
        let mut bars = vec![0.0; trials.len()];
        fill_uniform(rng, &mut bars);
        vecmath::ln_in_place(&mut bars);
        target.coordinates().add_prior_costs(trials, 1.0, &mut bars);
        (target.coordinates()).add_prior_costs(&self.points, -1.0, &mut bars);
        let mut accepted = 0;
        for (index, trial) in inside.into_iter().zip(log_likelihoods) {
            if power * (trial - self.log_likelihoods[index]) + log_odds[index] > bars[index] {
                self.log_likelihoods[index] = trial;
                for axis in 0..trials.dim() {
                    self.points.axis_mut(axis)[index] = trials.axis(axis)[index];
                }
                accepted += 1;
            }
        }
        Ok(f64::from(accepted) / trials.len() as f64)
    }
}
