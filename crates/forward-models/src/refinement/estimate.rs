//! A posterior's summaries and draws, in one system of units.

use faer::MatRef;
use rand::seq::SliceRandom;
use run_control::Stream;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::draws::{Moments, Points, resample, weighted_quantiles};
use crate::error::{Error, allocate, require};

/// One of the separate regions that explain an observation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Solution {
    /// Its share of the posterior.
    pub weight: f64,
    /// The posterior mean within it.
    pub mean: Vec<f64>,
    /// The posterior standard deviations within it.
    pub sd: Vec<f64>,
}

/// What is known about the parameters of one observation.
///
/// The moments come from all the sampler's draws, and the quantiles from the bounded set it keeps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Estimate {
    pub(super) mean: Vec<f64>,
    pub(super) covariance: Vec<f64>,
    pub(super) best_fit: Vec<f64>,
    pub(super) solutions: Vec<Solution>,
    /// The least and greatest kept value of each parameter.
    ranges: Vec<[f64; 2]>,
    /// Parameter by parameter, where each kept draw lies in that range. Single precision then
    /// halves the memory, however narrow the posterior is.
    places: Vec<f32>,
    weights: Vec<f32>,
    /// Parameter by parameter, the summary quantiles of an estimate that keeps no draws.
    #[serde(default)]
    pub(super) summary: Vec<f64>,
}

impl Serialize for Estimate {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Estimate {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let read = Self::deserialize(deserializer)?;
        let dim = read.mean.len();
        let valid = read.covariance.len() == dim * dim
            && read.best_fit.len() == dim
            && (read.ranges.len() == dim || read.weights.is_empty())
            && read.places.len() == dim * read.weights.len()
            && [0, dim * Self::SUMMARY_PROBABILITIES.len()].contains(&read.summary.len())
            && (read.weights.iter()).all(|weight| (0.0..=1.0).contains(weight))
            && (read.solutions.iter()).all(|one| (one.mean.len(), one.sd.len()) == (dim, dim));
        (valid.then_some(read)).ok_or_else(|| D::Error::custom("an estimate's parts disagree"))
    }
}

/// The parts of a sample that are the same in any units.
pub(super) struct Weighting<'a> {
    pub weights: &'a [f64],
    /// For each solution of several, the weights with those of the other solutions set to zero.
    pub solutions: &'a [Vec<f64>],
    /// The draws to keep, and their new weights.
    pub kept: Option<(Vec<usize>, Vec<f64>)>,
}

impl Estimate {
    /// The probabilities whose quantiles a physical estimate still has when it keeps no draws.
    pub const SUMMARY_PROBABILITIES: [f64; 7] = [0.025, 0.05, 0.16, 0.5, 0.84, 0.95, 0.975];

    pub(super) fn new(
        points: &Points,
        weighting: &Weighting,
        best_fit: Vec<f64>,
        physical: bool,
    ) -> Self {
        let solution = |moments: &Moments| Solution {
            weight: moments.total.min(1.0),
            mean: moments.mean.clone(),
            sd: standard_deviations(&moments.covariance, points.dim()),
        };
        let whole = points.moments(weighting.weights);
        let parts = weighting.solutions.iter();
        let mut solutions: Vec<_> = parts.map(|part| solution(&points.moments(part))).collect();
        if solutions.is_empty() {
            let weight = 1.0;
            solutions.push(Solution {
                weight,
                ..solution(&whole)
            });
        }
        let mut estimate = Self::without_draws(whole.mean, whole.covariance, best_fit, solutions);
        if let Some((kept, weights)) = &weighting.kept {
            estimate.keep(&points.select(kept), weights);
        } else if physical {
            let quantiles = |axis| {
                weighted_quantiles(
                    points.axis(axis),
                    weighting.weights,
                    &Self::SUMMARY_PROBABILITIES,
                )
            };
            estimate.summary = (0..points.dim())
                .map(quantiles)
                .collect::<Vec<_>>()
                .concat();
        }
        estimate
    }

    pub(super) fn without_draws(
        mean: Vec<f64>,
        covariance: Vec<f64>,
        best_fit: Vec<f64>,
        solutions: Vec<Solution>,
    ) -> Self {
        Self {
            mean,
            covariance,
            best_fit,
            solutions,
            ranges: Vec::new(),
            places: Vec::new(),
            weights: Vec::new(),
            summary: Vec::new(),
        }
    }

    fn keep(&mut self, kept: &Points, weights: &[f64]) {
        self.places.reserve_exact(kept.dim() * kept.len());
        for values in (0..kept.dim()).map(|axis| kept.axis(axis)) {
            let low = values.iter().copied().fold(f64::INFINITY, f64::min);
            let high = values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
            let scale = 1.0 / (high - low).max(f64::MIN_POSITIVE);
            (self.places).extend(values.iter().map(|value| ((value - low) * scale) as f32));
            self.ranges.push([low, high]);
        }
        let total: f64 = weights.iter().sum();
        self.weights = weights.iter().map(|w| (w / total) as f32).collect();
    }

    pub(super) fn unknown(dim: usize) -> Self {
        Self {
            mean: vec![f64::NAN; dim],
            covariance: vec![f64::NAN; dim * dim],
            best_fit: vec![f64::NAN; dim],
            solutions: Vec::new(),
            ranges: vec![[f64::NAN; 2]; dim],
            places: Vec::new(),
            weights: Vec::new(),
            summary: Vec::new(),
        }
    }

    /// The posterior mean.
    pub fn mean(&self) -> &[f64] {
        &self.mean
    }

    /// The posterior standard deviations.
    pub fn sd(&self) -> Vec<f64> {
        standard_deviations(&self.covariance, self.mean.len())
    }

    /// The posterior covariance, (L, L).
    pub fn covariance(&self) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice(&self.covariance, self.mean.len(), self.mean.len())
    }

    /// The point of least χ² under the errors that were given. A prior that is not uniform, log-uniform
    /// or periodic adds the square of its normal score.
    pub fn best_fit(&self) -> &[f64] {
        &self.best_fit
    }

    /// The separate solutions, heaviest first. With more than one, the mean may lie between them.
    pub fn solutions(&self) -> &[Solution] {
        &self.solutions
    }

    /// For each parameter, the value below which lies `probability` of the posterior.
    pub fn quantile(&self, probability: f64) -> Result<Vec<f64>, Error> {
        Ok(self.quantiles(&[probability])?.swap_remove(0))
    }

    /// [`quantile`](Self::quantile) at each probability, for the cost of one.
    pub fn quantiles(&self, probabilities: &[f64]) -> Result<Vec<Vec<f64>>, Error> {
        for p in probabilities {
            require(
                (0.0..=1.0).contains(p),
                "a quantile's probability",
                "from 0 to 1",
                p,
            )?;
        }
        let (dim, weights) = (self.mean.len(), self.weights());
        let of_axis = |axis: usize| {
            if self.dropped_draws() {
                let grid = Self::SUMMARY_PROBABILITIES;
                let kept = |p: &f64| {
                    let position = grid.iter().position(|kept| (kept - p).abs() < 1e-12)?;
                    self.summary.get(axis * grid.len() + position).copied()
                };
                return probabilities
                    .iter()
                    .map(kept)
                    .collect::<Option<_>>()
                    .ok_or_else(no_draws);
            }
            let knots = self.distribution(axis, &weights);
            Ok(probabilities
                .iter()
                .map(|&p| interpolate(&knots, p).unwrap_or(f64::NAN))
                .collect())
        };
        let by_axis: Vec<Vec<f64>> = (0..dim).map(of_axis).collect::<Result<_, _>>()?;
        let at = |position: usize| by_axis.iter().map(|axis| axis[position]).collect();
        Ok((0..probabilities.len()).map(at).collect())
    }

    /// Whether there were draws, and none was kept. Refining the observation again finds the same
    /// ones, since its random stream follows its number.
    pub fn dropped_draws(&self) -> bool {
        self.weights.is_empty() && !self.solutions.is_empty()
    }

    /// The kept draws, end to end. They go with [`weights`](Self::weights).
    pub fn draws(&self) -> Vec<f64> {
        let point = |index| (0..self.mean.len()).map(move |axis| self.value(axis, index));
        (0..self.weights.len()).flat_map(point).collect()
    }

    /// The weights of the kept draws, which sum to 1.
    pub fn weights(&self) -> Vec<f64> {
        let total: f64 = self.weights.iter().copied().map(f64::from).sum();
        self.weights.iter().map(|&w| f64::from(w) / total).collect()
    }

    /// `count` draws of equal weight in random order, end to end, resampled from the kept ones.
    pub fn sample(&self, count: usize, rng: &mut Stream) -> Result<Vec<f64>, Error> {
        let dim = self.mean.len();
        let mut values = allocate(count, dim)?;
        if self.dropped_draws() {
            return Err(no_draws());
        }
        if self.weights.is_empty() {
            values.fill(f64::NAN);
            return Ok(values);
        }
        let mut chosen = resample(&self.weights(), count, rng);
        chosen.shuffle(rng);
        for (at, value) in values.iter_mut().enumerate() {
            *value = self.value(at % dim, chosen[at / dim]);
        }
        Ok(values)
    }

    /// The kept values of one parameter in rising order, each at the middle of its own weight.
    fn distribution(&self, axis: usize, weights: &[f64]) -> Vec<(f64, f64)> {
        let places = &self.places[axis * weights.len()..][..weights.len()];
        // The bits of non-negative numbers sort as the numbers do.
        let key = |(index, place): (usize, &f32)| u64::from(place.to_bits()) << 32 | index as u64;
        let mut order: Vec<u64> = places.iter().enumerate().map(key).collect();
        order.sort_unstable();
        let mut below = 0.0;
        let knot = |key: u64| {
            let index = key as u32 as usize;
            below += weights[index];
            (below - weights[index] / 2.0, self.value(axis, index))
        };
        order.into_iter().map(knot).collect()
    }

    fn value(&self, axis: usize, draw: usize) -> f64 {
        let [low, high] = self.ranges[axis];
        let place = f64::from(self.places[axis * self.weights.len() + draw]);
        (low + place * (high - low)).min(high)
    }
}

pub(super) fn standard_deviations(covariance: &[f64], dim: usize) -> Vec<f64> {
    let variances = covariance.iter().step_by(dim + 1);
    variances.map(|variance| variance.sqrt()).collect()
}

/// The line through `(position, value)` knots, level beyond the ends.
fn interpolate(knots: &[(f64, f64)], position: f64) -> Option<f64> {
    let next = knots.partition_point(|knot| knot.0 < position);
    let before = knots.get(next.saturating_sub(1))?;
    let after = knots.get(next).unwrap_or(before);
    Some(if after.0 > before.0 {
        before.1 + (after.1 - before.1) * (position - before.0) / (after.0 - before.0)
    } else {
        after.1
    })
}

fn no_draws() -> Error {
    Error::setting(
        "kept_draws",
        "above 0 for draws, and for quantiles other than the summary's",
        0,
    )
}
