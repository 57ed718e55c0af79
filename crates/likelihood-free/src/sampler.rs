//! Adaptive importance sampling, with a Gaussian mixture as the proposal.

use faer::{Mat, MatRef};
use inverse_problem::Error;
use rand::RngExt;
use run_control::{Observer, Stream};

use crate::algebra::{select_rows, stack};
use crate::proposal::Proposal;

const MOST_ADAPTATIONS: usize = 16;
/// Weights are flattened until this share of the draws is effective, before a proposal is fitted.
const LEAST_SHARE: f64 = 0.15;
/// A proposal with this effective share needs no more adaptation.
const AMPLE_SHARE: f64 = 0.6;
/// No more than this many draws are made for each effective one that is wanted.
const MOST_DRAWS_PER_EFFECTIVE: usize = 6;

/// The log of a base density and of a likelihood, at each point.
pub(crate) type Target<'a> = dyn Fn(MatRef<f64>) -> [Vec<f64>; 2] + 'a;

/// Draws, with what is needed to weigh them for any power of the likelihood.
#[derive(Debug)]
pub(crate) struct Sample {
    pub scores: Mat<f64>,
    /// ln (base density / proposal density).
    log_ratios: Vec<f64>,
    log_likelihoods: Vec<f64>,
    proposal: Proposal,
}

impl Sample {
    fn draw(target: &Target, proposal: &Proposal, count: usize, rng: &mut Stream) -> Self {
        Self::at(target, proposal, proposal.draw(count, rng))
    }

    fn at(target: &Target, proposal: &Proposal, scores: Mat<f64>) -> Self {
        let [mut log_ratios, log_likelihoods] = target(scores.as_ref());
        vecmath::add_scaled(
            &mut log_ratios,
            -1.0,
            &proposal.log_density(scores.as_ref()),
        );
        Self {
            scores,
            log_ratios,
            log_likelihoods,
            proposal: proposal.clone(),
        }
    }

    /// Adds these points, weighed as if they had been drawn.
    pub fn extend(&mut self, target: &Target, scores: Mat<f64>) {
        let more = Self::at(target, &self.proposal, scores);
        self.scores = stack(self.scores.as_ref(), more.scores.as_ref());
        self.log_ratios.extend(more.log_ratios);
        self.log_likelihoods.extend(more.log_likelihoods);
    }

    /// For base × likelihood^`power`. A NaN counts as no weight.
    fn log_weights(&self, power: f64) -> Vec<f64> {
        let both = self.log_ratios.iter().zip(&self.log_likelihoods);
        both.map(|(ratio, log)| (ratio + power * log).max(f64::NEG_INFINITY))
            .collect()
    }

    /// Weights that sum to 1, or are all 0.
    pub fn weights(&self, power: f64) -> Vec<f64> {
        normalised(&self.log_weights(power), 1.0)
    }

    /// A mixture that follows base × likelihood^`power`, or leans that way if the draws are too
    /// few to show it. `None` if no draw has weight.
    pub fn fit_proposal(&self, power: f64, rng: &mut Stream) -> Result<Option<Proposal>, Error> {
        let (logs, dim) = (self.log_weights(power), self.scores.ncols());
        let possible = logs.iter().filter(|log| log.is_finite()).count();
        if possible < 4 * (dim + 1) {
            return Ok(None);
        }
        let wanted = (LEAST_SHARE * logs.len() as f64).min(0.8 * possible as f64);
        let (mut exponent, mut weights) = (1.0, normalised(&logs, 1.0));
        while effective_size(&weights) < wanted && exponent > 1e-30 {
            exponent *= 0.7;
            weights = normalised(&logs, exponent);
        }
        let rows = resample(&weights, effective_size(&weights) as usize, rng);
        Proposal::fit(select_rows(self.scores.as_ref(), &rows).as_ref(), rng).map(Some)
    }
}

fn normalised(logs: &[f64], exponent: f64) -> Vec<f64> {
    let mut weights: Vec<f64> = logs.iter().map(|log| log * exponent).collect();
    vecmath::softmax_in_place(&mut weights);
    weights
}

/// Kish's effective sample size, for weights that sum to 1 or are all 0.
pub(crate) fn effective_size(weights: &[f64]) -> f64 {
    let squares = vecmath::dot(weights, weights);
    if squares > 0.0 { squares.recip() } else { 0.0 }
}

/// Systematic resampling.
pub(crate) fn resample(weights: &[f64], count: usize, rng: &mut Stream) -> Vec<usize> {
    let (mut position, mut rows) = (rng.random::<f64>(), Vec::with_capacity(count));
    for (row, weight) in weights.iter().enumerate() {
        position += weight * count as f64;
        rows.resize((position as usize).max(rows.len()), row);
    }
    rows
}

/// About `effective` effective draws from base × likelihood^`power`, starting from a proposal that
/// covers it.
pub(crate) fn sample(
    target: &Target,
    start: &Proposal,
    (power, effective): (f64, usize),
    rng: &mut Stream,
    observer: &dyn Observer,
) -> Result<Sample, Error> {
    let mut last_share = 0.0;
    let batch = (2 * effective).clamp(600, 10_000).max(60 * start.dim());
    let mut found = Sample::draw(target, start, batch, rng);
    // A few draws do not repay a long search.
    for _ in 0..if effective < 500 { 3 } else { MOST_ADAPTATIONS } {
        observer.check()?;
        let share = effective_size(&found.weights(power)) / found.scores.nrows() as f64;
        let stalled = share.min(last_share) > LEAST_SHARE && share < 1.2 * last_share;
        if share > AMPLE_SHARE || stalled {
            break;
        }
        let Some(fitted) = found.fit_proposal(power, rng)? else {
            break;
        };
        // The wide part and the start guard against tails and modes that the fit has missed.
        let proposal = Proposal::blend(&[
            (&fitted, 0.8, 1.05),
            (&fitted, 0.13, 2.5),
            (start, 0.07, 1.0),
        ])?;
        (found, last_share) = (Sample::draw(target, &proposal, batch, rng), share);
    }
    loop {
        observer.check()?;
        let (count, size) = (found.scores.nrows(), effective_size(&found.weights(power)));
        let allowed = (MOST_DRAWS_PER_EFFECTIVE * effective).saturating_sub(count);
        if size >= 0.9 * effective as f64 || allowed == 0 {
            return Ok(found);
        }
        let needed = (count as f64 * (effective as f64 / size - 1.0)) as usize;
        found.extend(target, found.proposal.draw(needed.min(allowed), rng));
    }
}
