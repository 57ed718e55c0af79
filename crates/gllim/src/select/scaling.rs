//! Selection with each column in units of its own.

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

/// What each coordinate is divided by before a selector sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<f64>")]
pub struct Scaling(pub(crate) Vec<f64>);

impl Scaling {
    /// Each coordinate's standard deviation, or 1 if it does not vary.
    pub fn of(points: MatRef<'_, f64>) -> Self {
        Self(kernels::spreads(points))
    }

    /// The points in these units. Those of another dimension are left for the selector to refuse.
    pub fn apply(&self, points: MatRef<'_, f64>) -> Mat<f64> {
        Mat::from_fn(points.nrows(), points.ncols(), |i, j| {
            points[(i, j)] / self.along(i)
        })
    }

    /// The points in their own units again.
    pub fn undo(&self, points: MatRef<'_, f64>) -> Mat<f64> {
        Mat::from_fn(points.nrows(), points.ncols(), |i, j| {
            points[(i, j)] * self.along(i)
        })
    }

    fn along(&self, axis: usize) -> f64 {
        self.0.get(axis).copied().unwrap_or(1.0)
    }
}

impl TryFrom<Vec<f64>> for Scaling {
    type Error = &'static str;

    fn try_from(scales: Vec<f64>) -> Result<Self, Self::Error> {
        let valid = scales.iter().all(|scale| scale.is_normal() && *scale > 0.0);
        valid
            .then_some(Self(scales))
            .ok_or("a scale is not positive")
    }
}
