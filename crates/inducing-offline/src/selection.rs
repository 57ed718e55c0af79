//! The trait of every selector, and its result.

use faer::{Mat, MatRef};

use crate::{Error, Problem};

/// A way to choose inducing points from a whole data set.
pub trait Selector: Send + Sync {
    /// Chooses at least one point. The same problem always gives the same result.
    fn select(&self, problem: &Problem) -> Result<Selection, Error>;
}

/// Inducing points.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Selection {
    /// The points, as columns.
    pub points: Mat<f64>,
    /// Which data points they are, if the selector chooses among those.
    pub indices: Option<Vec<usize>>,
    /// Whether a determinantal draw follows its law only approximately.
    pub approximate: bool,
}

impl Selection {
    /// Points that need not be among the data.
    pub fn from_points(points: Mat<f64>) -> Self {
        Self {
            points,
            indices: None,
            approximate: false,
        }
    }

    /// These columns of `data`. Panics if one is out of range.
    pub fn from_indices(data: MatRef<f64>, indices: Vec<usize>) -> Self {
        let points = gather(data, &indices);
        Self {
            points,
            indices: Some(indices),
            approximate: false,
        }
    }
}

/// These columns of `data`.
pub(crate) fn gather(data: MatRef<f64>, indices: &[usize]) -> Mat<f64> {
    Mat::from_fn(data.nrows(), indices.len(), |i, j| data[(i, indices[j])])
}
