//! The input of every selector.

use faer::MatRef;
use kernels::Kernel;
use run_control::{Observer, Silent, on_pool};

use crate::Error;
use crate::error::positive;

/// The data to choose from, and whatever else a selector may need.
///
/// A selector ignores a kernel or targets that it has no use for, but refuses such weights.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Problem<'a> {
    /// The data, one point per column.
    pub points: MatRef<'a, f64>,
    /// The kernel of the Gaussian process.
    pub kernel: Option<&'a dyn Kernel>,
    /// How much each point counts.
    pub weights: Option<&'a [f64]>,
    /// The value observed at each point, and the variance of its noise.
    pub targets: Option<(&'a [f64], f64)>,
    /// One seed gives the same bits with any number of threads.
    pub seed: u64,
    /// Sees progress, and may cancel.
    pub observer: &'a dyn Observer,
}

impl<'a> Problem<'a> {
    /// These points alone, with seed 0.
    pub fn new(points: MatRef<'a, f64>) -> Self {
        Self {
            points,
            kernel: None,
            weights: None,
            targets: None,
            seed: 0,
            observer: &Silent,
        }
    }

    /// Sets the kernel.
    pub fn kernel(mut self, kernel: &'a dyn Kernel) -> Self {
        self.kernel = Some(kernel);
        self
    }

    /// Gives each point a weight, zero or more.
    pub fn weights(mut self, weights: &'a [f64]) -> Self {
        self.weights = Some(weights);
        self
    }

    /// Sets the value observed at each point, and the variance (not the sd) of its noise.
    pub fn targets(mut self, y: &'a [f64], noise_variance: f64) -> Self {
        self.targets = Some((y, noise_variance));
        self
    }

    /// Sets the seed.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// Sets the observer.
    pub fn observer(mut self, observer: &'a dyn Observer) -> Self {
        self.observer = observer;
        self
    }

    /// Checks that there are at least `wanted` points, and that all that is given is valid and fits
    /// together. Every selector starts with it.
    pub fn check(&self, wanted: usize) -> Result<(), Error> {
        let (dimension, count) = self.points.shape();
        if count == 0 {
            return Err(Error::NoPoints);
        }
        if count < wanted {
            return Err(Error::TooFewPoints {
                wanted,
                available: count,
            });
        }
        kmeans::check_points(self.points)?;
        if let Some(kernel) = self.kernel {
            kernel.check_dimension(dimension)?;
        }
        if let Some(weights) = self.weights {
            kmeans::check_weights(weights, count)?;
        }
        if let Some((y, noise_variance)) = self.targets {
            positive("the noise variance", noise_variance)?;
            if y.len() != count {
                return Err(Error::TargetCount {
                    targets: y.len(),
                    points: count,
                });
            }
            if let Some(point) = y.iter().position(|y| y.is_nan() || y.abs() > 1e100) {
                return Err(Error::InvalidTarget {
                    point,
                    value: y[point],
                });
            }
        }
        Ok(self.observer.check()?)
    }

    /// Does work with many parallel loops: on the pool, unless waking it would take longer.
    pub(crate) fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        if self.points.ncols() < 512 {
            work()
        } else {
            on_pool(work)
        }
    }

    pub(crate) fn check_unweighted(&self, wanted: usize) -> Result<(), Error> {
        self.check(wanted)?;
        self.weights.map_or(Ok(()), |_| Err(Error::UnusedWeights))
    }

    /// The kernel, for a selector that needs one and cannot use weights.
    pub(crate) fn checked_kernel(&self, wanted: usize) -> Result<&'a dyn Kernel, Error> {
        self.check_unweighted(wanted)?;
        self.kernel.ok_or(Error::NoKernel)
    }
}
