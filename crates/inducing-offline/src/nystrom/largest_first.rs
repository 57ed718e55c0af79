//! Pivoting on the largest residual, with only the largest bounds kept up to date.

use std::cmp::Reverse;

use run_control::Stage;

use super::candidates::PivotCandidates;
use super::rank::Rank;
use super::residuals::Residuals;
use crate::Error;

/// The usual candidates in a round, and the most covariances that are held if all points are candidates.
const CANDIDATES: usize = 256;
const MOST_VALUES: usize = 1 << 22;
/// About how many points show how large the largest residuals are.
const SAMPLE: usize = 8192;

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

/// Up to `wanted` points with the largest residuals, in rising order, and a rank that no other
/// point reaches. There are none only if no point reaches `lowest`.
fn find_candidates(
    residuals: &mut Residuals,
    lowest: Rank,
    wanted: usize,
    depth: &mut usize,
) -> Result<(Vec<usize>, Rank), Error> {
    let mut barrier = match wanted < residuals.bounds().len() {
        true => sample_barrier(residuals, lowest, wanted, depth)?,
        false => lowest,
    };
    let mut kept = residuals.refresh_above(barrier)?;
    if kept.len() > wanted {
        let mut ranks = Vec::from_iter(kept.iter().map(|&index| Reverse(residuals.rank(index))));
        barrier = ranks.select_nth_unstable(wanted - 1).1.0;
        kept.retain(|&index| residuals.rank(index) >= barrier);
    }
    Ok((kept, barrier))
}

/// A rank that the residuals of about `wanted` points reach, or else `lowest`.
///
/// It is found in a sample, so that the other points are gone through only once. The sample's
/// `depth` largest bounds are refreshed, then ever more. That number carries over between calls.
fn sample_barrier(
    residuals: &mut Residuals,
    lowest: Rank,
    wanted: usize,
    depth: &mut usize,
) -> Result<Rank, Error> {
    let count = residuals.bounds().len();
    // An odd stride seldom falls in step with a grid.
    let stride = (count / SAMPLE) | 1;
    let wanted = wanted.div_ceil(stride) + 1;
    let sample = (0..count).step_by(stride);
    let mut ranks = Vec::from_iter(sample.map(|index| Reverse(residuals.rank(index))));
    *depth = (*depth / 3).max(4 * wanted).max(ranks.len() / 128);
    let mut exact = 0;
    loop {
        let end = ranks.len().min(*depth);
        let next = (end < ranks.len()).then(|| ranks[exact..].select_nth_unstable(end - exact).1.0);
        let indices = Vec::from_iter(ranks[exact..end].iter().map(|rank| rank.0.index()));
        residuals.refresh(&indices, residuals.pivots.len())?;
        for (rank, index) in ranks[exact..].iter_mut().zip(indices) {
            rank.0 = residuals.rank(index);
        }
        let barrier = lowest.max(ranks[..end].select_nth_unstable(wanted.min(end) - 1).1.0);
        if next < Some(barrier) {
            return Ok(barrier);
        }
        (exact, *depth) = (end, *depth + *depth / 2);
    }
}
