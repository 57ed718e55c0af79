//! Exact draws of a fixed size.
//!
//! Scaling the kernel does not change the law of a draw given its size. So the kernel is scaled to
//! make the wanted size likely, and draws of other sizes are rejected.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use faer::Mat;
use run_control::{child_seed, map_blocks, stream};

use crate::DppError;
use crate::dense::Triangle;
use crate::ground::Ground;
use crate::sweep::sweep;
use crate::walk::Walk;

/// The walk's sets that the first scale is estimated from.
const PILOT_SETS: usize = 4;
/// Draws between two looks at whether the scale is right.
const ROUND: usize = 32;
/// Sweeps run side by side, so blocks pay only once a sweep's matrix outgrows the cache.
const MANY: usize = 512;
/// Only rounding can keep a size from being drawn for this long.
const MAX_ROUNDS: usize = 1000;
const MAX_RESCALINGS: usize = 16;

pub(crate) fn draw(ground: &Ground<'_>, size: usize, seed: u64) -> Result<Vec<usize>, DppError> {
    // Sizes k − 1 and k are the likeliest at the scale k · E[1 / total residual], where the mean
    // is over the walk's steps. The estimate affects only the time that a draw takes.
    let mut walk = Walk::of_size(ground, size, child_seed(seed, 0))?;
    let mut scale = 0.0;
    for _ in 0..PILOT_SETS {
        walk.advance(size / PILOT_SETS + 2)?;
        scale += size as f64 / walk.last_total_residual()? / PILOT_SETS as f64;
    }
    draw_from_scale(ground, size, scale, seed)
}

fn draw_from_scale(
    ground: &Ground<'_>,
    size: usize,
    mut scale: f64,
    seed: u64,
) -> Result<Vec<usize>, DppError> {
    let no_features = Mat::zeros(ground.len(), 0);
    let mut rounds = 0..MAX_ROUNDS;
    for _ in 0..MAX_RESCALINGS {
        let triangle = Triangle::new(ground, no_features.as_ref(), scale)?;
        let mut sizes = Vec::new();
        scale *= loop {
            let round = rounds.next().ok_or(DppError::Indefinite)?;
            // Threads take the attempts in order, and the first of the right size is the draw.
            let (next, won) = (AtomicUsize::new(0), AtomicBool::new(false));
            let attempts = map_blocks(ROUND, 1, |_| {
                if won.load(Relaxed) {
                    return Ok(None);
                }
                let attempt = round * ROUND + next.fetch_add(1, Relaxed);
                let mut rng = stream(seed, attempt as u64);
                let taken = sweep(ground, &triangle, ground.len(), &|_| true, MANY, &mut rng)?;
                won.fetch_or(taken.len() == size, Relaxed);
                Ok::<_, DppError>(Some((attempt, taken)))
            })?;
            let mut attempts = Vec::from_iter(attempts.into_iter().flatten());
            attempts.sort_unstable();
            for (_, taken) in attempts {
                if taken.len() == size {
                    return Ok(taken);
                }
                sizes.push(taken.len() as f64);
            }
            if let Some(factor) = rescaling(&sizes, size as f64) {
                break factor;
            }
        };
    }
    Err(DppError::Indefinite)
}

/// Newton's step towards the wanted mean size, if it lies far out among the sizes drawn.
fn rescaling(sizes: &[f64], wanted: f64) -> Option<f64> {
    let count = sizes.len() as f64;
    let mean = sizes.iter().sum::<f64>() / count;
    // The variance of the size is the slope of its mean in the log of the scale.
    let variance = sizes.iter().map(|size| (size - mean).powi(2)).sum::<f64>() / count;
    let gap = wanted - mean;
    (gap.abs() > 2.0 * variance.sqrt()).then(|| (gap / variance).clamp(-3.0, 3.0).exp())
}

#[cfg(test)]
mod tests {
    use kernels::{Kernel, SqExponential};
    use run_control::Silent;

    use super::*;

    #[test]
    fn a_poor_first_scale_is_corrected_and_leaves_the_law_alone() {
        let points = faer::mat![[0.0, 0.5, 1.5]];
        let ground = Ground::new(&SqExponential, points.as_ref(), &Silent).unwrap();
        let det = |a: f64, b: f64| 1.0 - SqExponential.value(&[a], &[b]).powi(2);
        let expected = det(0.0, 0.5) / (det(0.0, 0.5) + det(0.0, 1.5) + det(0.5, 1.5));
        let draws = 2000;
        for scale in [1e-6, 1e6] {
            let is_close_pair =
                |&seed: &u64| draw_from_scale(&ground, 2, scale, seed).unwrap() == [1, 0];
            let found = (0..draws).filter(is_close_pair).count() as f64 / draws as f64;
            let error = (expected * (1.0 - expected) / draws as f64).sqrt();
            assert!(
                (found - expected).abs() < 4.0 * error,
                "{found} for {expected}"
            );
        }
    }
}
