//! Which new points are too correlated with the chosen ones.

use faer::{Mat, MatRef};
use kernels::Kernel;
use kmeans::RadiusIndex;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::points::{Points, Scale, variances};

/// Correlations are taken in blocks of this many columns.
pub(super) const COLUMNS: usize = 128;
/// A point's correlation with itself is at least this, whatever the rounding.
const ALMOST_ONE: f64 = 1.0 - 1e-12;

/// How close to a chosen point is too close.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Threshold {
    pub(super) rho: f64,
    /// In lengthscales. It takes over when points are so far apart that ρ underflows to zero.
    pub(super) squared_distance: f64,
}

impl Threshold {
    pub(super) fn check(&self) -> Result<(), Error> {
        let valid =
            (0.0..=1.0).contains(&self.rho) && (0.0..=f64::MAX).contains(&self.squared_distance);
        valid
            .then_some(())
            .ok_or(Error::Saved("its threshold is out of range"))
    }

    /// The scaled points within this threshold of a query, for a kernel that has a [`Scale`].
    pub(super) fn index(&self, kernel: &dyn Kernel, scaled: &Points) -> (RadiusIndex, f64) {
        let of_rho = kernel
            .radial()
            .and_then(|radial| radial.squared_radius(self.rho));
        let squared = of_rho.filter(|_| self.rho > 0.0).unwrap_or(0.0);
        let radius = squared.max(self.squared_distance).sqrt();
        let mut index = RadiusIndex::new(scaled.dimension(), radius);
        scaled.iter().for_each(|point| index.insert(point));
        (index, radius)
    }
}

#[derive(Clone, Debug)]
pub(super) enum Cover {
    /// Correlation falls with distance, so a tree answers.
    Balls { scale: Scale, index: RadiusIndex },
    /// Any other kernel is evaluated.
    Correlations { rho: f64 },
}

impl Cover {
    pub(super) fn new(kernel: &dyn Kernel, chosen: &Points, threshold: Threshold) -> Self {
        match Scale::of(kernel, chosen.dimension()) {
            Some(scale) => {
                let (index, _) = threshold.index(kernel, &chosen.scaled(&scale));
                Self::Balls { scale, index }
            }
            None => Self::Correlations {
                rho: threshold.rho.min(ALMOST_ONE),
            },
        }
    }

    /// Adds each point of `block` that is not covered, until more than `most` are chosen.
    /// Returns how many were looked at.
    pub(super) fn extend(
        &mut self,
        kernel: &dyn Kernel,
        chosen: &mut Points,
        block: MatRef<'_, f64>,
        most: usize,
    ) -> usize {
        match self {
            Self::Balls { scale, index } => {
                let mut scaled = vec![0.0; block.nrows()];
                for (i, point) in vecmath::packed_columns(block)
                    .chunks(block.nrows())
                    .enumerate()
                {
                    scaled.copy_from_slice(point);
                    scale.apply(&mut scaled);
                    if !index.covers(&scaled) {
                        index.insert(&scaled);
                        chosen.push(point);
                        if chosen.len() > most {
                            return i + 1;
                        }
                    }
                }
                block.ncols()
            }
            Self::Correlations { rho } => {
                let block = block.subcols(0, block.ncols().min(2 * COLUMNS));
                let places = uncovered(kernel, chosen, block, *rho);
                let new = Points::gather(block, places.iter().copied());
                let among = correlations(kernel, new.view(), new.view());
                let mut added: Vec<usize> = Vec::new();
                for (i, place) in places.iter().enumerate() {
                    if added.iter().all(|&j| among[(j, i)] < *rho) {
                        added.push(i);
                        chosen.push(new.get(i));
                        if chosen.len() > most {
                            return place + 1;
                        }
                    }
                }
                block.ncols()
            }
        }
    }
}

/// The columns of `block` that have some variance, and a correlation under `rho` with all of `chosen`.
fn uncovered(kernel: &dyn Kernel, chosen: &Points, block: MatRef<'_, f64>, rho: f64) -> Vec<usize> {
    let variances = variances(kernel, block);
    let mut places = Vec::from_iter((0..block.ncols()).filter(|&i| variances[i] > 0.0));
    for start in (0..chosen.len()).step_by(COLUMNS) {
        if places.is_empty() {
            break;
        }
        let some = chosen
            .view()
            .subcols(start, COLUMNS.min(chosen.len() - start));
        let found = correlations(
            kernel,
            some,
            Points::gather(block, places.iter().copied()).view(),
        );
        let mut columns = (0..).map(|j| found.col_as_slice(j));
        places.retain(|_| {
            columns
                .next()
                .is_some_and(|column| column.iter().all(|&c| c < rho))
        });
    }
    places
}

/// k(a, b) / √(k(a, a) k(b, b)), and zero where a variance is.
pub(super) fn correlations(
    kernel: &dyn Kernel,
    a: MatRef<'_, f64>,
    b: MatRef<'_, f64>,
) -> Mat<f64> {
    let [of_a, of_b] = [a, b].map(|points| {
        let inverse_root = |variance: f64| {
            if variance > 0.0 {
                variance.sqrt().recip()
            } else {
                0.0
            }
        };
        Vec::from_iter(variances(kernel, points).into_iter().map(inverse_root))
    });
    let mut out = Mat::zeros(a.ncols(), b.ncols());
    kernel.block(a, b, out.as_mut());
    for (j, of_b) in of_b.iter().enumerate() {
        for (value, of_a) in out.col_as_slice_mut(j).iter_mut().zip(&of_a) {
            *value *= of_a * of_b;
        }
    }
    out
}
