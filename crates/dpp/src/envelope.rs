//! Upper bounds on residual variances, to propose points from.

use rand::RngExt;
use run_control::{Stream, map_blocks};

use crate::DppError;
use crate::factor::Factor;
use crate::ground::{Ground, NEGLIGIBLE};

const BLOCK: usize = 256;

/// The residual variance of every point given an anchor set. It bounds the residual given any
/// set that contains the anchor.
pub(crate) struct Envelope {
    bounds: Vec<f64>,
    cumulative: Vec<f64>,
}

impl Envelope {
    pub(crate) fn new(ground: &Ground<'_>, anchor: &Factor) -> Result<Self, DppError> {
        let mut bounds = if anchor.len() == 0 {
            ground.variances.clone()
        } else {
            let blocks = map_blocks(ground.len(), BLOCK, |block| {
                ground.observer.check()?;
                let points = ground.points().subcols(block.start, block.len());
                ground.residuals(block, &anchor.whiten(ground.kernel, points))
            })?;
            blocks.concat()
        };
        // The margin keeps rounding from proposing, for ever, a point that is never accepted.
        for (bound, variance) in bounds.iter_mut().zip(&ground.variances) {
            if *bound < 2.0 * NEGLIGIBLE * variance {
                *bound = 0.0;
            }
        }
        let running = bounds.iter().scan(0.0, |total, bound| {
            *total += bound;
            Some(*total)
        });
        let cumulative = running.collect();
        Ok(Self { bounds, cumulative })
    }

    pub(crate) fn total(&self) -> f64 {
        self.cumulative.last().copied().unwrap_or(0.0)
    }

    /// A point, drawn in proportion to its bound, and the residual above which it is accepted.
    pub(crate) fn propose(&self, rng: &mut Stream) -> (usize, f64) {
        let target = rng.random::<f64>() * self.total();
        let before_last = &self.cumulative[..self.cumulative.len() - 1];
        let index = before_last.partition_point(|&mass| mass <= target);
        (index, rng.random::<f64>() * self.bounds[index])
    }
}
