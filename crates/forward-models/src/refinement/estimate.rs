//! A posterior's summaries and draws, in one system of units.

use faer::MatRef;
use rand::seq::SliceRandom;
use run_control::Stream;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::cloud::{Moments, Points, resample};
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
    mean: Vec<f64>,
    covariance: Vec<f64>,
    best_fit: Vec<f64>,
    solutions: Vec<Solution>,
    /// The least and greatest kept value of each parameter.
    ranges: Vec<[f64; 2]>,
    /// Parameter by parameter, where each kept draw lies in that range. Single precision then
    /// halves the memory, however narrow the posterior is.
    places: Vec<f32>,
    weights: Vec<f32>,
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
            && (read.best_fit.len(), read.ranges.len()) == (dim, dim)
            && read.places.len() == dim * read.weights.len()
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
    pub kept: &'a (Vec<usize>, Vec<f64>),
}

impl Estimate {
    pub(super) fn new(points: &Points, weighting: &Weighting, best_fit: Vec<f64>) -> Self {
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
        let (kept, weights) = (points.select(&weighting.kept.0), &weighting.kept.1);
        let (mut ranges, mut places) = (Vec::new(), Vec::with_capacity(kept.dim() * kept.len()));
        for values in (0..kept.dim()).map(|axis| kept.axis(axis)) {
            let low = values.iter().copied().fold(f64::INFINITY, f64::min);
            let high = values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
            let scale = 1.0 / (high - low).max(f64::MIN_POSITIVE);
            places.extend(values.iter().map(|value| ((value - low) * scale) as f32));
            ranges.push([low, high]);
        }
        let total: f64 = weights.iter().sum();
        Self {
            covariance: whole.covariance,
            mean: whole.mean,
            best_fit,
            solutions,
            ranges,
            places,
            weights: weights.iter().map(|w| (w / total) as f32).collect(),
        }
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

    /// The point of least χ² under the errors that were given.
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
        let mut quantiles = vec![vec![f64::NAN; self.mean.len()]; probabilities.len()];
        let weights = self.weights();
        for (axis, places) in self.places.chunks(weights.len().max(1)).enumerate() {
            // The bits of non-negative numbers sort as the numbers do.
            let key =
                |(index, place): (usize, &f32)| u64::from(place.to_bits()) << 32 | index as u64;
            let mut order: Vec<u64> = places.iter().enumerate().map(key).collect();
            order.sort_unstable();
            // Each draw stands at the middle of its own weight.
            let mut below = 0.0;
            let knot = |&key: &u64| {
                let index = key as u32 as usize;
                below += weights[index];
                (below - weights[index] / 2.0, self.value(axis, index))
            };
            let knots: Vec<(f64, f64)> = order.iter().map(knot).collect();
            for (quantile, &p) in quantiles.iter_mut().zip(probabilities) {
                quantile[axis] = interpolate(&knots, p);
            }
        }
        Ok(quantiles)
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

    fn value(&self, axis: usize, draw: usize) -> f64 {
        let [low, high] = self.ranges[axis];
        let place = f64::from(self.places[axis * self.weights.len() + draw]);
        (low + place * (high - low)).min(high)
    }
}

fn standard_deviations(covariance: &[f64], dim: usize) -> Vec<f64> {
    let variances = covariance.iter().step_by(dim + 1);
    variances.map(|variance| variance.sqrt()).collect()
}

/// The line through `(position, value)` knots, level beyond the ends.
fn interpolate(knots: &[(f64, f64)], position: f64) -> f64 {
    let next = knots.partition_point(|knot| knot.0 < position);
    let (before, after) = (
        knots[next.saturating_sub(1)],
        knots[next.min(knots.len() - 1)],
    );
    if after.0 > before.0 {
        before.1 + (after.1 - before.1) * (position - before.0) / (after.0 - before.0)
    } else {
        after.1
    }
}
