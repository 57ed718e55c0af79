//! The settings of a clustering.

use faer::MatRef;
use run_control::{Observer, Stage, on_pool};

use crate::error::{check_points, check_weights};
use crate::lloyd::Lloyd;
use crate::sample::Sample;
use crate::seeding::seed_centres;
use crate::{Clustering, Error};

/// Greedy k-means++ seeding, then Lloyd's iterations.
#[derive(Clone, Copy, Debug)]
pub struct KMeans<'a> {
    clusters: usize,
    max_iterations: usize,
    tolerance: f64,
    seed: u64,
    weights: Option<&'a [f64]>,
}

impl<'a> KMeans<'a> {
    /// The default iteration limit.
    pub const MAX_ITERATIONS: usize = 100;
    /// The default tolerance.
    pub const TOLERANCE: f64 = 1e-4;

    /// Looks for this many clusters, with seed 0 and equal weights.
    pub fn new(clusters: usize) -> Self {
        Self {
            clusters,
            max_iterations: Self::MAX_ITERATIONS,
            tolerance: Self::TOLERANCE,
            seed: 0,
            weights: None,
        }
    }

    /// Moves the centres at most this often. With 0 they are the k-means++ seeds.
    pub fn max_iterations(self, max_iterations: usize) -> Self {
        Self {
            max_iterations,
            ..self
        }
    }

    /// Stops once moving the centres lowers the mse by no more than this fraction of it.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// Sets the seed. One seed gives the same bits with any number of threads.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Gives each point a weight, zero or more.
    pub fn weights(self, weights: &'a [f64]) -> Self {
        let weights = Some(weights);
        Self { weights, ..self }
    }

    /// Clusters the columns of `points`.
    pub fn fit(&self, points: MatRef<f64>, observer: &dyn Observer) -> Result<Clustering, Error> {
        // Waking another thread would take longer than clustering a few points.
        match points.ncols() < 1024 {
            true => self.fit_here(points, observer),
            false => on_pool(|| self.fit_here(points, observer)),
        }
    }

    fn fit_here(&self, points: MatRef<f64>, observer: &dyn Observer) -> Result<Clustering, Error> {
        self.check(points)?;
        let stage = Stage::begin(observer, "clustering", self.max_iterations)?;
        let sample = Sample::new(points, self.weights);
        let (centres, labels) = seed_centres(&sample, self.clusters, self.seed, observer)?;
        let mut lloyd = Lloyd::new(&sample, centres, labels, observer);
        let mut converged = false;
        while !converged && lloyd.iterations() < self.max_iterations {
            let before = lloyd.mse();
            lloyd.step()?;
            converged = before - lloyd.mse() <= self.tolerance * lloyd.mse();
            stage.advance(1)?;
        }
        Ok(lloyd.finish(converged))
    }

    fn check(&self, points: MatRef<f64>) -> Result<(), Error> {
        let (clusters, count) = (self.clusters, points.ncols());
        if clusters == 0 {
            return Err(Error::NoClusters);
        }
        if count < clusters {
            return Err(Error::TooFewPoints {
                clusters,
                points: count,
            });
        }
        if self.tolerance.is_nan() || self.tolerance < 0.0 {
            return Err(Error::InvalidTolerance(self.tolerance));
        }
        check_points(points)?;
        self.weights
            .map_or(Ok(()), |weights| check_weights(weights, count))
    }
}
