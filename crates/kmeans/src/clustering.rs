//! The result of a clustering.

use faer::Mat;

/// The clusters found.
#[derive(Clone, Debug, PartialEq)]
pub struct Clustering {
    /// Distinct centres, as columns. There are fewer than asked for only if there are fewer
    /// distinct points of positive weight.
    pub centres: Mat<f64>,
    /// Each point's nearest centre.
    pub labels: Vec<usize>,
    /// The weighted mean of the squared distances to the nearest centre.
    pub mse: f64,
    /// How many times the centres were moved.
    pub iterations: usize,
    /// Whether the tolerance was met before the iteration limit.
    pub converged: bool,
}
