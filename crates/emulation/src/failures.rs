//! Where the model has no value.
//!
//! Calls that fail here and there cost only themselves. Failures that lie together mark a region,
//! in which the posterior is zero.

use faer::{Mat, MatRef};
use kmeans::NearestCentres;

/// The points that are nearer to a failed call than to a good one.
pub(crate) struct FailedRegion {
    failed: NearestCentres,
    good: NearestCentres,
    spreads: Vec<f64>,
}

impl FailedRegion {
    /// `None` unless a failed call's nearest neighbour has failed far more often than chance has it.
    pub fn find(
        coordinates: MatRef<f64>,
        has_failed: &[bool],
        is_bounded: &[bool],
    ) -> Option<Self> {
        let failures = has_failed.iter().filter(|&&failed| failed).count() as f64;
        if failures < 3.0 {
            return None;
        }
        let spreads = Vec::from_iter(
            is_bounded
                .iter()
                .map(|&bounded| if bounded { 1.0 } else { 4.0 }),
        );
        let calls = NearestCentres::from_centres(scaled(coordinates, &spreads).as_ref());
        let neighbours = calls.nearest_others().into_iter().zip(has_failed);
        let together = neighbours
            .filter(|(other, failed)| **failed && has_failed[other.index])
            .count();
        let chance = failures / has_failed.len() as f64;
        // Neighbours often come in pairs, which doubles the variance. The bar is low, since a
        // region draws further calls, and those put a mistake right.
        let sd = (2.0 * chance * (1.0 - chance) / failures).sqrt();
        let is_region = together as f64 / failures - chance > (1.5 * sd).max(0.3 * (1.0 - chance));
        let those = |failed: bool| {
            let mut those = NearestCentres::new(spreads.len());
            (0..has_failed.len())
                .filter(|&at| has_failed[at] == failed)
                .for_each(|at| those.push(calls.centre(at)));
            those
        };
        is_region.then(|| Self {
            failed: those(true),
            good: those(false),
            spreads: spreads.clone(),
        })
    }

    pub fn contains(&self, coordinates: MatRef<f64>) -> Vec<bool> {
        self.is_nearer(coordinates, 1.0)
    }

    /// Whether each point lies in the region, or so near its edge that the calls cannot tell.
    pub fn may_contain(&self, coordinates: MatRef<f64>) -> Vec<bool> {
        self.is_nearer(coordinates, 2.0)
    }

    /// Whether a failed call is within `factor` times the distance of the nearest good one.
    fn is_nearer(&self, coordinates: MatRef<f64>, factor: f64) -> Vec<bool> {
        let points = scaled(coordinates, &self.spreads);
        let [failed, good] =
            [&self.failed, &self.good].map(|calls| calls.nearest_each(points.as_ref()));
        (failed.iter().zip(good))
            .map(|(failed, good)| failed.squared_distance < factor * factor * good.squared_distance)
            .collect()
    }
}

fn scaled(points: MatRef<f64>, spreads: &[f64]) -> Mat<f64> {
    Mat::from_fn(points.nrows(), points.ncols(), |axis, j| {
        points[(axis, j)] / spreads[axis]
    })
}
