//! How the draws bear on the marginal variances.

use crate::cloud::Points;

/// Beyond this, leaning further towards a tail would starve the bulk.
const MAX_LEAN: f64 = 1e3;

pub(crate) struct Spread {
    /// The mean and the inverse variance of each parameter.
    marginals: Vec<(f64, f64)>,
    /// For each draw, the sum of the fourth powers of its standard scores.
    fourth_powers: Vec<f64>,
    /// The number of Gaussian draws that would give the least certain variance as precisely.
    /// A long, light tail lowers this and leaves the usual effective sample size high.
    pub ess: f64,
    /// The least kurtosis minus squared skewness of any marginal. It is 1 for two points of any
    /// weights, 1.8 for a uniform law and 3 for a Gaussian.
    pub least_fullness: f64,
}

impl Spread {
    /// Of the first `dim` axes, under weights that sum to 1.
    pub fn new(points: &Points, weights: &[f64], dim: usize) -> Self {
        let (mut fourth_powers, mut terms) = (vec![0.0; weights.len()], vec![0.0; weights.len()]);
        let (mut marginals, mut ess) = (Vec::with_capacity(dim), f64::INFINITY);
        let (mut moved, mut least_fullness) = (vec![0.0; weights.len()], f64::INFINITY);
        for values in (0..dim).map(|axis| points.axis(axis)) {
            let mean = vecmath::dot(values, weights);
            (terms.iter_mut().zip(values)).for_each(|(term, x)| *term = (x - mean).powi(2));
            let precision = 1.0 / vecmath::dot(&terms, weights).max(1e-40);
            for ((term, sum), weight) in terms.iter_mut().zip(&mut fourth_powers).zip(weights) {
                let square = *term * precision;
                *sum += square * square;
                *term = weight * (square - 1.0);
            }
            let pairs = moved.iter_mut().zip(values);
            pairs.for_each(|(moved, x)| *moved = x - mean);
            let skewness = vecmath::dot(&terms, &moved) * precision.sqrt();
            moved
                .iter_mut()
                .for_each(|moved| *moved = moved.powi(2) * precision);
            least_fullness =
                least_fullness.min(vecmath::dot(&terms, &moved) + 1.0 - skewness * skewness);
            ess = ess.min(2.0 / vecmath::dot(&terms, &terms));
            marginals.push((mean, precision));
        }
        Self {
            marginals,
            fourth_powers,
            ess,
            least_fullness,
        }
    }

    /// The weights, each times its draw's lean.
    pub fn leaning(&self, weights: &[f64]) -> Vec<f64> {
        let pairs = weights.iter().zip(&self.fourth_powers);
        pairs
            .map(|(weight, &sum)| weight * self.lean(sum))
            .collect()
    }

    /// How much denser than the posterior a proposal should be, to give the variances precisely.
    pub fn lean_at(&self, x: &[f64]) -> f64 {
        let fourth_power =
            |(x, (mean, precision)): (&f64, &(f64, f64))| ((x - mean).powi(2) * precision).powi(2);
        self.lean(x.iter().zip(&self.marginals).map(fourth_power).sum())
    }

    fn lean(&self, fourth_powers: f64) -> f64 {
        (1.0 + fourth_powers / (4 * self.marginals.len()) as f64)
            .sqrt()
            .min(MAX_LEAN)
    }
}
