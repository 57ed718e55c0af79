//! Draws without replacement.

use std::collections::HashMap;

use rand::RngExt;
use run_control::{Cancelled, Stream, reduce_blocks, stream};

use crate::error::at_least_one;
use crate::{Error, Problem, Selection, Selector};

/// The weights that share a random stream.
const BLOCK: usize = 1 << 14;

/// `m` distinct indices, drawn one after another: uniformly, or in proportion to the problem's
/// weights. Points that the data repeat may be repeated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RandomSubset {
    m: usize,
}

impl RandomSubset {
    /// Selects `m` points.
    pub fn new(m: usize) -> Result<Self, Error> {
        at_least_one("m", m).map(|m| Self { m })
    }

    /// The uniform draw from `0..count`, in O(m) time: unlike `select`, it has no data to check.
    pub fn indices(&self, count: usize, seed: u64) -> Result<Vec<usize>, Error> {
        if count < self.m {
            return Err(Error::TooFewPoints {
                wanted: self.m,
                available: count,
            });
        }
        Ok(distinct_indices(count, self.m, &mut stream(seed, 0)))
    }

    /// The first to ring among exponential clocks whose rates are the weights.
    fn weighted_indices(&self, weights: &[f64], seed: u64) -> Result<Vec<usize>, Error> {
        let earlier = |a: &(f64, usize), b: &(f64, usize)| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1));
        let earliest = |mut clocks: Vec<(f64, usize)>| {
            if clocks.len() > self.m {
                clocks.select_nth_unstable_by(self.m, earlier);
                clocks.truncate(self.m);
                clocks.shrink_to_fit();
            }
            clocks
        };
        let of_block = |block: std::ops::Range<usize>| {
            let mut rng = stream(seed, block.start as u64);
            let mut log_times: Vec<f64> =
                block.clone().map(|_| 1.0 - rng.random::<f64>()).collect();
            vecmath::ln_in_place(&mut log_times);
            log_times.iter_mut().for_each(|time| *time = -*time);
            vecmath::ln_in_place(&mut log_times);
            let mut log_rates = weights[block.clone()].to_vec();
            vecmath::ln_in_place(&mut log_rates);
            let clocks = log_times
                .iter()
                .zip(log_rates)
                .map(|(time, rate)| time - rate)
                .zip(block);
            Ok::<_, Cancelled>(earliest(
                clocks.filter(|clock| weights[clock.1] > 0.0).collect(),
            ))
        };
        let mut first = reduce_blocks(weights.len(), BLOCK, of_block, |a, b| {
            earliest([a, b].concat())
        })?;
        if first.len() < self.m {
            return Err(Error::TooFewWeighted {
                wanted: self.m,
                available: first.len(),
            });
        }
        first.sort_unstable_by(earlier);
        Ok(first.into_iter().map(|clock| clock.1).collect())
    }
}

impl Selector for RandomSubset {
    fn select(&self, problem: &Problem) -> Result<Selection, Error> {
        problem.check(self.m)?;
        let indices = match problem.weights {
            Some(weights) => self.weighted_indices(weights, problem.seed)?,
            None => self.indices(problem.points.ncols(), problem.seed)?,
        };
        Ok(Selection::from_indices(problem.points, indices))
    }
}

/// The first `wanted` steps of a Fisher–Yates shuffle of `0..count`, storing only what moves.
pub(super) fn distinct_indices(count: usize, wanted: usize, rng: &mut Stream) -> Vec<usize> {
    let mut moved = HashMap::with_capacity(wanted);
    let draw = |step| {
        let displaced = moved.get(&step).copied().unwrap_or(step);
        let place = rng.random_range(step..count);
        moved.insert(place, displaced).unwrap_or(place)
    };
    (0..wanted).map(draw).collect()
}
