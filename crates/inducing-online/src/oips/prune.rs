//! Removing points once there are more than `kmax`.

use std::collections::BinaryHeap;

use kernels::Kernel;
use kmeans::NearestCentres;
use serde::{Deserialize, Serialize};

use super::cover::{COLUMNS, Threshold, correlations};
use crate::Error;
use crate::error::{not_zero, require};
use crate::points::{Points, Scale};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Limits {
    pub(super) kmin: usize,
    pub(super) kmax: Option<usize>,
    pub(super) eta: f64,
}

impl Limits {
    pub(super) fn check(&self) -> Result<(), Error> {
        let kmin = not_zero("kmin", self.kmin)?;
        require(kmin <= self.most(), "kmin", "at most kmax", kmin as f64)?;
        require(
            self.eta > 0.0 && self.eta < 1.0,
            "eta",
            "between 0 and 1",
            self.eta,
        )
    }

    pub(super) fn most(&self) -> usize {
        self.kmax.unwrap_or(usize::MAX)
    }
}

/// Removes the most crowded points, and lowers the threshold for new ones.
pub(super) fn prune(
    kernel: &dyn Kernel,
    chosen: &mut Points,
    threshold: &mut Threshold,
    limits: &Limits,
) {
    let (removal, neighbours) = match Scale::of(kernel, chosen.dimension()) {
        Some(scale) => neighbours_by_distance(kernel, &chosen.scaled(&scale), limits.eta),
        None => neighbours_by_correlation(kernel, chosen, limits.eta),
    };
    *chosen = chosen.filtered(&survivors(&neighbours, limits.kmin));
    threshold.rho = threshold.rho.min(limits.eta * removal.rho);
    let further = (removal.squared_distance / limits.eta).min(f64::MAX);
    threshold.squared_distance = threshold.squared_distance.max(further);
}

/// The removal threshold, and the other points within it of each point.
type Neighbours = (Threshold, Vec<Vec<usize>>);

fn neighbours_by_distance(kernel: &dyn Kernel, scaled: &Points, eta: f64) -> Neighbours {
    let others = NearestCentres::from_centres(scaled.view()).nearest_others();
    let closest = others
        .iter()
        .map(|other| other.squared_distance)
        .fold(f64::MAX, f64::min);
    let largest = kernel.radial().map_or(0.0, |radial| {
        radial.profile.at(closest) / radial.profile.at(0.0)
    });
    let removal = if largest >= f64::MIN_POSITIVE {
        Threshold {
            rho: eta * largest,
            squared_distance: 0.0,
        }
    } else {
        Threshold {
            rho: 0.0,
            squared_distance: closest / eta,
        }
    };
    let (index, radius) = removal.index(kernel, scaled);
    let others = |(i, point)| {
        let mut near = index.within(point, radius);
        near.retain(|&j| j != i);
        near
    };
    (removal, scaled.iter().enumerate().map(others).collect())
}

fn neighbours_by_correlation(kernel: &dyn Kernel, points: &Points, eta: f64) -> Neighbours {
    // The largest correlation only grows, so a pair under the threshold so far can be forgotten.
    let (mut rho, mut pairs) = (0.0, Vec::new());
    for start in (0..points.len()).step_by(COLUMNS) {
        let end = points.len().min(start + COLUMNS);
        let block = correlations(
            kernel,
            points.view().subcols(0, end),
            points.view().subcols(start, end - start),
        );
        for j in start..end {
            for (i, &correlation) in block.col_as_slice(j - start)[..j].iter().enumerate() {
                if correlation > rho {
                    pairs.push((i, j, correlation));
                    rho = f64::max(rho, eta * correlation);
                }
            }
        }
    }
    let mut neighbours = vec![Vec::new(); points.len()];
    for (i, j, _) in pairs.into_iter().filter(|pair| pair.2 > rho) {
        neighbours[i].push(j);
        neighbours[j].push(i);
    }
    (
        Threshold {
            rho,
            squared_distance: 0.0,
        },
        neighbours,
    )
}

/// Removes the point with most neighbours left, the newest among equals, until none has any.
fn survivors(neighbours: &[Vec<usize>], fewest: usize) -> Vec<bool> {
    let mut counts: Vec<usize> = neighbours.iter().map(Vec::len).collect();
    let mut crowded: BinaryHeap<_> = counts.iter().copied().zip(0..).collect();
    let (mut kept, mut left) = (vec![true; counts.len()], counts.len());
    while let Some((count, i)) = crowded.pop() {
        if count != counts[i] {
            crowded.push((counts[i], i));
            continue;
        }
        if left <= fewest || (count == 0 && left < kept.len()) {
            break;
        }
        (kept[i], left) = (false, left - 1);
        for &j in &neighbours[i] {
            counts[j] = counts[j].saturating_sub(1);
        }
    }
    kept
}
