//! The reasons to doubt a posterior.

use std::fmt;
use vecmath::order::quantile;

use faer::MatRef;
use inverse_problem::{Error, Status};
use run_control::{Observer, map_blocks, stream};

use crate::algebra::mean;
use crate::likelihood::LearntLikelihood;
use crate::sampler::{Sample, sample};

/// Calibration is tested on at most this many held-back simulations, with this many draws each.
const CALIBRATION_CASES: usize = 100;
const CALIBRATION_DRAWS: usize = 150;
/// The share of true values that should lie in the central interval.
const LEVEL: f64 = 0.9;
/// A score with a higher bimodality has separate modes.
const BIMODAL: f64 = 0.7;

/// Why a posterior's status is not `ok`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Doubt {
    /// The observation has no finite value.
    NoData,
    /// It is unlike every simulation, or far less likely than they are under any parameters.
    Unmatched,
    /// Only parameters that the prior all but rules out explain it.
    PriorConflict,
    /// The last round moved or narrowed the posterior by much.
    Unsettled,
    /// Too few held-back simulations lie in their own posterior's intervals.
    Miscalibrated,
    /// The learnt posterior could not be sampled well.
    FewDraws,
}

impl Doubt {
    /// The status that it leads to.
    pub fn status(self) -> Status {
        match self {
            Self::NoData => Status::NoData,
            Self::Unmatched | Self::PriorConflict => Status::Outside,
            Self::Unsettled | Self::Miscalibrated | Self::FewDraws => Status::Unreliable,
        }
    }
}

impl fmt::Display for Doubt {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::NoData => "the observation has no finite value",
            Self::Unmatched => {
                "the simulator does not produce such an observation: check the units and the \
                 prior, and that it adds the noise (for a model without noise, use invert)"
            }
            Self::PriorConflict => {
                "only parameters far out in the prior's tail explain the observation"
            }
            Self::Unsettled => "the rounds have not settled: raise the budget",
            Self::Miscalibrated => {
                "intervals miss too many held-back simulations: raise the budget"
            }
            Self::FewDraws => "too few draws from the posterior carry weight",
        })
    }
}

/// The mean, the standard deviation and the bimodality of each score under the posterior.
///
/// The last is (skewness² + 1) / kurtosis: 1/3 for a Gaussian, 5/9 for a uniform, and 1 for two points.
#[derive(Clone, Debug)]
pub(crate) struct Moments(Vec<[f64; 3]>);

impl Moments {
    pub fn new(sample: &Sample) -> Self {
        let weights = sample.weights(1.0);
        let of_axis = |axis| {
            let scores = sample.scores.col_as_slice(axis);
            let mean = vecmath::dot(scores, &weights);
            let [second, third, fourth] = [2, 3, 4].map(|power| {
                let terms = scores.iter().zip(&weights);
                terms
                    .map(|(score, weight)| weight * (score - mean).powi(power))
                    .sum::<f64>()
            });
            [
                mean,
                second.sqrt(),
                (third * third / second + second * second) / fourth,
            ]
        };
        Self((0..sample.scores.ncols()).map(of_axis).collect())
    }

    /// Whether each mean is within an `earlier` standard deviation of the earlier one, and no
    /// standard deviation has changed by more than a factor of 1.6. Between separate modes, half
    /// of that move already shifts a quarter of the weight.
    pub fn agree_with(&self, earlier: &Self) -> bool {
        self.0
            .iter()
            .zip(&earlier.0)
            .all(|([mean, sd, own], [old_mean, old_sd, old])| {
                let allowed = if own.max(*old) > BIMODAL { 0.5 } else { 1.0 };
                (mean - old_mean).abs() < allowed * old_sd
                    && (1.0 / 1.6..1.6).contains(&(sd / old_sd))
            })
    }

    /// Whether the prior gives less than about one chance in a million to so large a score.
    pub fn conflict_with_prior(&self) -> bool {
        self.0.iter().any(|[mean, ..]| mean.abs() > 5.0)
    }
}

/// The log likelihood that an observation must reach somewhere, to be like the simulations.
pub(crate) fn least_log_likelihood(likelihood: &LearntLikelihood) -> f64 {
    const MARGIN: f64 = 3.0;
    let held = &likelihood.held_back;
    let logs = likelihood.log_density(held.scores.as_ref(), held.outputs.as_ref());
    quantile(logs, 0.003) - MARGIN
}

/// Whether held-back simulations lie in the intervals of their own posteriors as often as they
/// should (Cook, Gelman and Rubin 2006). Their prior is the law from which they were drawn.
pub(crate) fn is_calibrated(
    likelihood: &LearntLikelihood,
    seed: u64,
    observer: &dyn Observer,
) -> Result<bool, Error> {
    let held = &likelihood.held_back;
    let cases = held.len().min(CALIBRATION_CASES);
    let covered = map_blocks(cases, 1, |case| {
        let (row, rng) = (
            case.start * held.len() / cases,
            &mut stream(seed, case.start as u64),
        );
        let summaries = held.outputs.subrows(row, 1);
        let target = |scores: MatRef<f64>| {
            [
                likelihood.design.log_density(scores),
                likelihood.log_likelihood(scores, summaries),
            ]
        };
        let start = likelihood.first_proposal(summaries, rng)?;
        let mut found = sample(&target, &start, (1.0, CALIBRATION_DRAWS), rng, observer)?;
        // With the truth among the draws, its rank is uniform however poor the proposal is.
        found.extend(&target, held.scores.subrows(row, 1).to_owned());
        let weights = found.weights(1.0);
        let own = weights[weights.len() - 1].max(1e-9);
        let covered_share = |axis| {
            let draws = found.scores.col_as_slice(axis).iter().zip(&weights);
            let lower = draws.filter(|(score, _)| **score < held.scores[(row, axis)]);
            let below: f64 = lower.map(|(_, weight)| weight).sum();
            let overlap = (below + own).min(0.5 + 0.5 * LEVEL) - below.max(0.5 - 0.5 * LEVEL);
            overlap.max(0.0) / own
        };
        Ok::<Vec<f64>, Error>((0..held.scores.ncols()).map(covered_share).collect())
    })?;
    let share = |axis: usize| covered.iter().map(|case| case[axis]).sum::<f64>() / cases as f64;
    let shares: Vec<f64> = (0..held.scores.ncols()).map(share).collect();
    let error = (LEVEL * (1.0 - LEVEL) / cases as f64).sqrt();
    // The binomial's lower tail is long, and each of the parameters is tested.
    Ok(mean(&shares) > LEVEL - 3.0 * error
        && shares.iter().all(|share| *share > LEVEL - 4.5 * error))
}
