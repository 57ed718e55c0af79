//! Randomly pivoted Cholesky (Chen et al. 2022), by rejection.
//!
//! Points are proposed in proportion to their old residuals, and accepted with probability
//! residual / old residual. That is the exact law, and only proposed points are brought up to date.

use std::ops::Range;

use rand::RngExt;
use run_control::{Cancelled, Stage, Stream, child_seed, for_each_chunk, map_blocks, stream};
use vecmath::{LANES, Simd, Vector, with_simd};

use crate::error::at_least_one;
use crate::nystrom::{Proposal, Residuals, accept_in_turn};
use crate::{Error, Problem, Selection, Selector};

/// How many proposals of a round should outlive the pivots of earlier rounds.
const FIRST_SURVIVORS: usize = 32;
const SPARE_SURVIVORS: usize = 8;
const MOST_SURVIVORS: usize = 256;
/// Proposals are first judged against at least this many pivots.
const FIRST_LEVEL: usize = 64;
/// The bounds that share an entry in the running sum.
const RUN: usize = 64;
/// The runs that one thread sums, and the proposals that share a random stream.
const RUNS_PER_TASK: usize = 512;
const PROPOSALS_PER_TASK: usize = 256;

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
        let total = problem.points.ncols();
        let mut wanted = FIRST_SURVIVORS.min(self.m + self.m / 2);
        let mut count = wanted;
        for round in 0.. {
            let before = residuals.pivots.len();
            // When few survive, it is quicker to bring every point up to date. The more pivots
            // there are, the more that costs beside a proposal, which can fail on the first ones.
            if count > total.min(total / 16 * (1 + before / FIRST_LEVEL)) {
                residuals.refresh(&Vec::from_iter(0..total), before)?;
                count = wanted;
            }
            let mut proposals =
                propose(residuals.bounds(), count, child_seed(problem.seed, round))?;
            if proposals.is_empty() {
                break;
            }
            // When most proposals fail, the first pivots are enough to show it for many.
            for level in levels(before, count > 2 * wanted) {
                let indices = Vec::from_iter(proposals.iter().map(|proposal| proposal.index));
                residuals.refresh(&indices, level)?;
                proposals.retain(|proposal| residuals.bounds()[proposal.index] > proposal.needed);
            }
            let survivors = proposals.len();
            proposals.truncate(wanted + wanted / 4);
            accept_in_turn(residuals, &proposals, self.m - before)?;

            let taken = residuals.pivots.len() - before;
            let left = self.m - before - taken;
            stage.advance(taken)?;
            if left == 0 {
                break;
            }
            // When residuals fall fast, a round has use for only a few survivors.
            let enough = (left * (proposals.len() + 1)).div_ceil(taken + 1) + left / 4;
            wanted = ((2 * taken).min(enough) + SPARE_SURVIVORS).min(MOST_SURVIVORS);
            count = (count * wanted).div_ceil(survivors.max(wanted / 8));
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

/// Rising numbers of pivots that end with all of them.
fn levels(pivots: usize, gradually: bool) -> impl Iterator<Item = usize> {
    let lower = |level: &usize| Some(level * 2 / 3).filter(|&l| gradually && l >= FIRST_LEVEL);
    let falling = Vec::from_iter(std::iter::successors(Some(pivots), lower));
    falling.into_iter().rev()
}

/// Independent draws in proportion to the bounds, or none if all are zero.
fn propose(bounds: &[f64], count: usize, seed: u64) -> Result<Vec<Proposal>, Cancelled> {
    let ends = running_sums(bounds)?;
    let of_task = |task: Range<usize>| {
        let mut rng = stream(seed, task.start as u64);
        Ok(Vec::from_iter(
            task.filter_map(|_| draw(bounds, &ends, &mut rng)),
        ))
    };
    Ok(map_blocks(count, PROPOSALS_PER_TASK, of_task)?.concat())
}

/// The sum of the bounds up to the end of each run.
fn running_sums(bounds: &[f64]) -> Result<Vec<f64>, Cancelled> {
    let mut ends = vec![0.0; bounds.len().div_ceil(RUN)];
    for_each_chunk(&mut ends, RUNS_PER_TASK, |task, sums| {
        let runs = bounds[task * RUNS_PER_TASK * RUN..].chunks(RUN);
        with_simd!(|simd| for (sum, run) in sums.iter_mut().zip(runs) {
            let mut total = simd.zero();
            for chunk in run.chunks(LANES) {
                total += simd.load_partial(chunk, 0.0);
            }
            *sum = total.sum();
        });
        Ok(())
    })?;
    let mut total = 0.0;
    for end in &mut ends {
        total += *end;
        *end = total;
    }
    Ok(ends)
}

fn draw(bounds: &[f64], ends: &[f64], rng: &mut Stream) -> Option<Proposal> {
    let mark = rng.random::<f64>() * ends.last()?;
    let run = ends.partition_point(|&end| end <= mark);
    // What is left of the mark within the point's own share is uniform too.
    let mut needed = mark - if run == 0 { 0.0 } else { ends[run - 1] };
    for (index, &bound) in bounds.iter().enumerate().skip(run * RUN).take(RUN) {
        if needed < bound {
            return Some(Proposal { index, needed });
        }
        needed -= bound;
    }
    None
}
