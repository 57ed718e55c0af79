//! The settings of a clustering, and its result.

use faer::{Mat, MatRef};
use rand::RngExt;
use run_control::{Observer, Stage, stream};

use crate::error::{check_points, check_weights};
use crate::{Error, NearestCentres};

/// k-means++ seeding, then Lloyd's iterations.
#[derive(Clone, Copy, Debug)]
pub struct KMeans<'a> {
    clusters: usize,
    max_iterations: usize,
    tolerance: f64,
    seed: u64,
    weights: Option<&'a [f64]>,
}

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
        self.check(points)?;
        let (d, n) = points.shape();
        let stage = Stage::begin(observer, "clustering", self.max_iterations)?;
        let x = vecmath::packed_columns(points);
        let weight = |i: usize| self.weights.map_or(1.0, |w| w[i]);
        let mut rng = stream(self.seed, 0);
        let mut search = NearestCentres::new(d);
        let mut mass: Vec<f64> = (0..n).map(weight).collect();
        while search.len() < self.clusters {
            let mut left = rng.random::<f64>() * mass.iter().sum::<f64>();
            let Some(at) = mass.iter().position(|m| {
                left -= m;
                left < 0.0
            }) else {
                break;
            };
            let centre = &x[at * d..][..d];
            for (i, point) in x.chunks(d).enumerate() {
                let new = weight(i) * vecmath::squared_distance(point, centre);
                mass[i] = if search.is_empty() {
                    new
                } else {
                    mass[i].min(new)
                };
            }
            search.push(centre);
        }
        let (mut iterations, mut previous) = (0, f64::INFINITY);
        loop {
            let found = search.nearest_each(points);
            let mut sums = vec![0.0; search.len() * d];
            let mut totals = vec![0.0; search.len()];
            let mut mse = 0.0;
            for (i, near) in found.iter().enumerate() {
                vecmath::add_scaled(
                    &mut sums[near.index * d..][..d],
                    weight(i),
                    &x[i * d..][..d],
                );
                totals[near.index] += weight(i);
                mse += weight(i) * near.squared_distance;
            }
            mse /= totals.iter().sum::<f64>();
            let converged = previous - mse <= self.tolerance * mse;
            if converged || iterations == self.max_iterations {
                let labels = found.iter().map(|near| near.index).collect();
                return Ok(Clustering {
                    centres: search.centres().to_owned(),
                    labels,
                    mse,
                    iterations,
                    converged,
                });
            }
            for (k, sum) in sums
                .chunks_mut(d)
                .enumerate()
                .filter(|(k, _)| totals[*k] > 0.0)
            {
                sum.iter_mut().for_each(|v| *v /= totals[k]);
                search.set(k, sum);
            }
            (iterations, previous) = (iterations + 1, mse);
            stage.advance(1)?;
        }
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
