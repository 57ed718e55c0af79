//! The trait of every selector, and its result.

use std::convert::Infallible;

use faer::{Mat, MatRef};
use run_control::for_each_chunk;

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

/// These points of `all`, where both lie end to end.
pub(crate) fn gather_packed(all: &[f64], dimension: usize, indices: &[usize]) -> Vec<f64> {
    const BLOCK: usize = 4096;
    let mut values = vec![0.0; indices.len() * dimension];
    let Ok(()) = for_each_chunk(&mut values, BLOCK * dimension, |at, values| {
        let indices = &indices[at * BLOCK..][..values.len() / dimension];
        if dimension < vecmath::LANES {
            // For short points one long loop for each axis beats a call for each point.
            for axis in 0..dimension {
                for (place, &index) in indices.iter().enumerate() {
                    values[place * dimension + axis] = all[index * dimension + axis];
                }
            }
        } else {
            for (out, &index) in values.chunks_exact_mut(dimension).zip(indices) {
                out.copy_from_slice(&all[index * dimension..][..dimension]);
            }
        }
        Ok::<_, Infallible>(())
    });
    values
}
