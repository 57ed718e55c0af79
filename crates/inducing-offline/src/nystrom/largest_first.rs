//! Pivoting on the largest residual, with only the largest bounds kept up to date.

use std::cmp::Reverse;

use run_control::{Cancelled, Stage, map_blocks};
use vecmath::{LANES, Mask, Simd, Vector, with_simd};

use super::candidates::PivotCandidates;
use super::rank::Rank;
use super::residuals::Residuals;
use crate::Error;

/// The usual candidates in a round, and the most covariances that are held if all points are candidates.
const CANDIDATES: usize = 256;
const MOST_VALUES: usize = 1 << 22;
/// The bounds that one thread scans.
const SCAN_BLOCK: usize = 1 << 16;

/// Adds pivots until there are `most`, or the largest residual is under `tolerance` times the
/// largest variance.
pub(crate) fn pivot_on_largest(
    residuals: &mut Residuals,
    most: usize,
    tolerance: f64,
) -> Result<(), Error> {
    let stage = Stage::begin(residuals.observer, "selecting", most)?;
    let lowest = Rank::lowest(tolerance * residuals.largest_variance);
    // In one or two dimensions the largest residuals lie side by side and fall together, so a few
    // candidates would last for few pivots.
    let count = residuals.bounds().len();
    let takes_all =
        residuals.basis.points().nrows() <= 2 && count.saturating_mul(most) <= MOST_VALUES;
    let (mut depth, wanted) = (0, if takes_all { count } else { CANDIDATES });
    while residuals.pivots.len() < most {
        let (indices, barrier) = find_candidates(residuals, lowest, wanted, &mut depth)?;
        if indices.is_empty() {
            break;
        }
        let first = residuals.pivots.len();
        let mut candidates = PivotCandidates::new(residuals, indices, most - first);
        let mut size = first;
        while size < most && candidates.take_best(residuals, barrier) {
            stage.advance(residuals.pivots.len() - size)?;
            size = residuals.pivots.len();
        }
        candidates.finish(residuals)?;
    }
    Ok(())
}

/// The `wanted` points with the largest residuals, in rising order, and a rank that no other point reaches.
///
/// It refreshes the `depth` largest bounds, again and again. That number carries over between calls.
fn find_candidates(
    residuals: &mut Residuals,
    lowest: Rank,
    wanted: usize,
    depth: &mut usize,
) -> Result<(Vec<usize>, Rank), Error> {
    *depth = (*depth / 3)
        .max(4 * wanted)
        .max(residuals.bounds().len() / 128);
    loop {
        let mut barrier =
            rank_at(residuals.bounds(), *depth).map_or(lowest, |rank| rank.max(lowest));
        let top = at_or_above(residuals.bounds(), barrier)?;
        residuals.refresh(&top, residuals.pivots.len())?;
        let ranks = top
            .iter()
            .map(|&index| Rank::new(residuals.bounds()[index], index));
        let mut kept: Vec<_> = ranks.filter(|&rank| rank >= barrier).map(Reverse).collect();
        if kept.len() >= wanted || barrier == lowest {
            if kept.len() > wanted {
                barrier = kept.select_nth_unstable(wanted - 1).1.0;
            }
            let is_kept = |&index: &usize| Rank::new(residuals.bounds()[index], index) >= barrier;
            return Ok((top.into_iter().filter(is_kept).collect(), barrier));
        }
        *depth += *depth / 2;
    }
}

/// A rank that about `depth` points reach, judged from a sample.
fn rank_at(bounds: &[f64], depth: usize) -> Option<Rank> {
    const SAMPLED_ABOVE: usize = 24;
    let sample = (0..bounds.len()).step_by((depth / SAMPLED_ABOVE) | 1);
    let mut ranks: Vec<_> = sample
        .map(|index| Reverse(Rank::new(bounds[index], index)))
        .collect();
    (ranks.len() > SAMPLED_ABOVE).then(|| ranks.select_nth_unstable(SAMPLED_ABOVE).1.0)
}

fn at_or_above(bounds: &[f64], barrier: Rank) -> Result<Vec<usize>, Cancelled> {
    let found = map_blocks(bounds.len(), SCAN_BLOCK, |block| {
        let mut found = Vec::new();
        with_simd!(|simd| {
            let limit = simd.splat(barrier.bound());
            for (vector, chunk) in bounds[block.clone()].chunks(8 * LANES).enumerate() {
                let mut near = 0;
                for (v, bounds) in chunk.chunks(LANES).enumerate() {
                    near |=
                        u64::from(limit.le(simd.load_partial(bounds, 0.0)).bits()) << (v * LANES);
                }
                while near != 0 {
                    let index = block.start + vector * 8 * LANES + near.trailing_zeros() as usize;
                    if Rank::new(bounds[index], index) >= barrier {
                        found.push(index);
                    }
                    near &= near - 1;
                }
            }
        });
        Ok(found)
    })?;
    Ok(found.concat())
}
