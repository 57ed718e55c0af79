//! Gaussian mixtures over scores, from which simulations and importance samples are drawn.

use faer::{Mat, MatRef};
use gmm::covariance::Full;
use gmm::{Density, Em, Mixture, VarianceFloor};
use inverse_problem::Error;
use rand::Rng;
use run_control::{Silent, Stream};

/// A fit has this many points for each of its numbers.
const POINTS_PER_NUMBER: usize = 4;
const MOST_COMPONENTS: usize = 16;
const MOST_POINTS: usize = 4000;

#[derive(Clone, Debug)]
pub(crate) struct Proposal {
    mixture: Mixture,
    density: Density,
}

impl Proposal {
    pub fn new(mixture: Mixture) -> Self {
        Self {
            density: mixture.density(),
            mixture,
        }
    }

    /// The prior of the scores.
    pub fn standard_normal(dim: usize) -> Result<Self, Error> {
        let identity = Full::from_lower(dim, |i, j| f64::from(i == j)).map_err(Error::mixture)?;
        let mixture = Mixture::new(vec![1.0], Mat::zeros(dim, 1).as_ref(), vec![identity]);
        Ok(Self::new(mixture.map_err(Error::mixture)?))
    }

    /// The mixture of as many components as these points can support.
    pub fn fit(points: MatRef<f64>, rng: &mut Stream) -> Result<Self, Error> {
        let (all, dim) = points.shape();
        let step = all.div_ceil(MOST_POINTS);
        let points = Mat::from_fn(dim, all / step, |i, j| points[(j * step, i)]);
        let numbers = (dim + 1) * (dim + 2) / 2;
        let components = (points.ncols() / (POINTS_PER_NUMBER * numbers)).clamp(1, MOST_COMPONENTS);
        let em = Em::<Full>::new(components, ())
            .seed(rng.next_u64())
            .floor(VarianceFloor::Relative(1e-8))
            .kmeans_iterations(5)
            .max_iterations(20)
            .tolerance(3e-3);
        let fitted = em.fit(points.as_ref(), &Silent).map_err(Error::mixture)?;
        Ok(Self::new(fitted.mixture))
    }

    /// The mixture of several, each with its share and with its covariances times a factor.
    pub fn blend(parts: &[(&Self, f64, f64)]) -> Result<Self, Error> {
        let dim = parts[0].0.mixture.dim();
        let (mut weights, mut means, mut covariances) = (Vec::new(), Vec::new(), Vec::new());
        for (Self { mixture, .. }, share, factor) in parts {
            for (k, covariance) in mixture.covariances().iter().enumerate() {
                weights.push(share * mixture.weights()[k]);
                means.extend_from_slice(mixture.component_mean(k));
                let wider = Full::mended(dim, |i, j| factor * covariance.matrix()[(i, j)]);
                covariances.push(wider.map_err(Error::mixture)?);
            }
        }
        let means = MatRef::from_column_major_slice(&means, dim, weights.len());
        let mixture = Mixture::new(weights, means, covariances).map_err(Error::mixture)?;
        Ok(Self::new(mixture))
    }

    /// One Gaussian about a point (1, L), shaped like the mean component, and somewhat larger than
    /// all the components together.
    pub fn component_at(&self, point: MatRef<f64>) -> Result<Self, Error> {
        let parts = (self.mixture.weights().iter()).zip(self.mixture.covariances());
        let factor = 2.0 * (parts.len() as f64).powf(2.0 / self.dim().max(2) as f64);
        let entry = |i, j| {
            let terms = parts
                .clone()
                .map(|(weight, own)| weight * own.matrix()[(i, j)]);
            factor * terms.sum::<f64>()
        };
        let covariance = Full::mended(self.dim(), entry).map_err(Error::mixture)?;
        let mixture = Mixture::new(vec![1.0], point.transpose(), vec![covariance]);
        Ok(Self::new(mixture.map_err(Error::mixture)?))
    }

    pub fn dim(&self) -> usize {
        self.mixture.dim()
    }

    pub fn draw(&self, count: usize, rng: &mut Stream) -> Mat<f64> {
        self.mixture.sample(count, rng).transpose().to_owned()
    }

    pub fn log_density(&self, points: MatRef<f64>) -> Vec<f64> {
        let logs = self.density.log_density(&[points.transpose()]);
        logs.expect("all scores have one dimension")
    }
}
