//! Cluster centres.

use crate::error::{at_least_one, fraction};
use crate::{Error, Problem, Selection, Selector};

/// The centres of `m` k-means clusters, or every distinct point if there are fewer.
///
/// Distances are Euclidean, whatever the kernel. It uses the problem's weights.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct KMeans {
    m: usize,
    max_iterations: usize,
    tolerance: f64,
}

impl KMeans {
    /// The default iteration limit.
    pub const MAX_ITERATIONS: usize = kmeans::KMeans::MAX_ITERATIONS;
    /// The default tolerance.
    pub const TOLERANCE: f64 = kmeans::KMeans::TOLERANCE;

    /// Selects `m` points.
    pub fn new(m: usize) -> Result<Self, Error> {
        Ok(Self {
            m: at_least_one("m", m)?,
            max_iterations: Self::MAX_ITERATIONS,
            tolerance: Self::TOLERANCE,
        })
    }

    /// Moves the centres at most this often. With 0 they are the k-means++ seeds.
    pub fn max_iterations(self, max_iterations: usize) -> Self {
        Self {
            max_iterations,
            ..self
        }
    }

    /// Stops once an iteration lowers the mean squared distance by no more than this fraction.
    pub fn tolerance(self, tolerance: f64) -> Result<Self, Error> {
        let tolerance = fraction("the tolerance", tolerance)?;
        Ok(Self { tolerance, ..self })
    }
}

impl Selector for KMeans {
    fn select(&self, problem: &Problem) -> Result<Selection, Error> {
        problem.check(self.m)?;
        let settings = kmeans::KMeans::new(self.m)
            .max_iterations(self.max_iterations)
            .tolerance(self.tolerance)
            .seed(problem.seed);
        let settings = problem
            .weights
            .map_or(settings, |weights| settings.weights(weights));
        let found = settings.fit(problem.points, problem.observer)?;
        Ok(Selection::from_points(found.centres))
    }
}
