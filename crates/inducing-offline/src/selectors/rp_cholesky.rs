//! Randomly pivoted Cholesky (Chen et al. 2022), by rejection.
//!
//! Points are proposed in proportion to their old residuals, and accepted with probability
//! residual / old residual. That is the exact law, and only proposed points are brought up to date.

use rand::RngExt;
use run_control::{Stage, Stream, stream};
use vecmath::dot;

use crate::error::at_least_one;
use crate::nystrom::{Leaders, Residuals};
use crate::{Error, Problem, Selection, Selector};

/// The most proposals of a round that should outlive the pivots of earlier rounds.
const SURVIVORS: usize = 64;
/// The bounds that share an entry in the running sum.
const RUN: usize = 64;

/// Adds points drawn in proportion to their residual variance, until there are `m` or none is left
/// beyond rounding error. Memory is O(N + m²).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RpCholesky {
    m: usize,
}

impl RpCholesky {
    /// Selects at most `m` points.
    pub fn new(m: usize) -> Result<Self, Error> {
        at_least_one("m", m).map(|m| Self { m })
    }

    fn add_pivots(&self, residuals: &mut Residuals, problem: &Problem) -> Result<(), Error> {
        let stage = Stage::begin(problem.observer, "selecting", self.m)?;
        let mut rng = stream(problem.seed, 0);
        let total = problem.points.ncols();
        let mut count = SURVIVORS.min(2 * self.m);
        while residuals.pivots.len() < self.m {
            if count > (total / 32).max(16 * SURVIVORS) {
                // So few proposals survive that it is quicker to bring every point up to date.
                residuals.refresh(&Vec::from_iter(0..total))?;
                count = SURVIVORS;
            }
            let mut proposals = propose(residuals.bounds(), count, &mut rng);
            if proposals.is_empty() {
                break;
            }
            residuals.refresh(&distinct(&proposals))?;
            proposals.retain(|proposal| proposal.is_accepted(residuals));
            let survivors = proposals.len();
            proposals.truncate(2 * SURVIVORS);

            let before = residuals.pivots.len();
            let mut leaders = Leaders::new(residuals, distinct(&proposals), self.m - before);
            for proposal in proposals {
                if residuals.pivots.len() < self.m && proposal.is_accepted(residuals) {
                    let place = leaders
                        .indices()
                        .partition_point(|&index| index < proposal.index);
                    leaders.take(residuals, place)?;
                }
            }
            let taken = residuals.pivots.len() - before;
            // When residuals fall fast, a round has use for only a few survivors.
            let wanted = (2 * taken + 4).min(SURVIVORS);
            count = (count * wanted).div_ceil(survivors.max(wanted / 4));
            stage.advance(taken)?;
        }
        Ok(())
    }
}

impl Selector for RpCholesky {
    fn select(&self, problem: &Problem) -> Result<Selection, Error> {
        let kernel = problem.checked_kernel(self.m)?;
        let mut residuals = Residuals::new(kernel, problem.points, problem.observer)?;
        problem.run(|| self.add_pivots(&mut residuals, problem))?;
        Ok(Selection::from_indices(problem.points, residuals.pivots))
    }
}

struct Proposal {
    index: usize,
    /// Uniform between zero and the bound that the point had when proposed.
    needed: f64,
}

impl Proposal {
    fn is_accepted(&self, residuals: &Residuals) -> bool {
        residuals.bounds()[self.index] > self.needed
    }
}

/// Independent draws in proportion to the bounds, or none if all are zero.
fn propose(bounds: &[f64], count: usize, rng: &mut Stream) -> Vec<Proposal> {
    let mut total = 0.0;
    let end_of = |run: &[f64]| {
        total += dot(run, &[1.0; RUN][..run.len()]);
        total
    };
    let ends: Vec<f64> = bounds.chunks(RUN).map(end_of).collect();
    let draw = |_| {
        let mark = rng.random::<f64>() * total;
        let run = ends.partition_point(|&end| end <= mark);
        let mut left = mark - if run == 0 { 0.0 } else { ends[run - 1] };
        // What is left of the mark within the point's own share is uniform too.
        for (index, &bound) in bounds.iter().enumerate().skip(run * RUN).take(RUN) {
            if left < bound {
                return Some(Proposal {
                    index,
                    needed: left,
                });
            }
            left -= bound;
        }
        None
    };
    (0..count).filter_map(draw).collect()
}

fn distinct(proposals: &[Proposal]) -> Vec<usize> {
    let mut indices: Vec<_> = proposals.iter().map(|proposal| proposal.index).collect();
    indices.sort_unstable();
    indices.dedup();
    indices
}
