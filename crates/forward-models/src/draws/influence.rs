//! How the draws bear on the marginal means and variances.

use vecmath::{LANES, Simd, Vector, with_simd};

use super::Points;

/// Beyond this, more draws in a tail would leave too few in the bulk.
const MAX_TAIL_FACTOR: f64 = 1e3;
/// How much the variances together count beside the means.
const VARIANCE_SHARE: f64 = 0.5;

pub(crate) struct VarianceInfluence {
    pub marginals: Vec<MarginalShape>,
}

/// The first four moments of one coordinate.
#[derive(Clone, Copy)]
pub(crate) struct MarginalShape {
    pub mean: f64,
    pub variance: f64,
    pub skewness: f64,
    /// Kurtosis minus squared skewness. It is 1 for two points of any weights, 1.8 for a uniform
    /// law and 3 for a Gaussian (Pearson's inequality).
    pub unimodality: f64,
    /// The number of Gaussian draws that would give the variance as precisely. A long, light tail
    /// lowers this and leaves the usual effective sample size high.
    variance_ess: f64,
    /// The same for the mean. It is under the usual size where the heavy draws lie far out.
    mean_ess: f64,
}

impl MarginalShape {
    fn kurtosis(&self) -> f64 {
        self.unimodality + self.skewness.powi(2)
    }
}

impl VarianceInfluence {
    pub fn new(points: &Points, weights: &[f64]) -> Self {
        let shape = |axis| with_simd!(|simd| marginal_shape(simd, points.axis(axis), weights));
        let marginals = (0..points.dim()).map(shape).collect();
        Self { marginals }
    }

    /// The effective sample size of the least certain variance.
    pub fn ess(&self) -> f64 {
        let sizes = self.marginals.iter().map(|shape| shape.variance_ess);
        sizes.fold(f64::INFINITY, f64::min)
    }

    /// That of the least certain mean.
    pub fn mean_ess(&self) -> f64 {
        let sizes = self.marginals.iter().map(|shape| shape.mean_ess);
        sizes.fold(f64::INFINITY, f64::min)
    }

    /// The largest kurtosis of a coordinate. It is 3 for a Gaussian.
    pub fn kurtosis(&self) -> f64 {
        let each = self.marginals.iter().map(MarginalShape::kurtosis);
        each.fold(0.0, f64::max)
    }

    /// The weights, each times how much denser than the posterior a proposal should be at its
    /// point, to give the variances precisely. The coordinates with the longest tails count most.
    pub fn favouring_tails(&self, points: &Points, weights: &[f64]) -> Vec<f64> {
        let mut favoured = weights.to_vec();
        let need = |shape: &MarginalShape| shape.kurtosis().clamp(1.0, 100.0).powi(2);
        let needs: Vec<f64> = self.marginals.iter().map(need).collect();
        let share = VARIANCE_SHARE / needs.iter().sum::<f64>();
        with_simd!(
            |simd| for (chunk, out) in favoured.chunks_mut(LANES).enumerate() {
                let mut sum = simd.zero();
                for (axis, shape) in self.marginals.iter().enumerate() {
                    let offset =
                        simd.load_partial(&points.axis(axis)[chunk * LANES..], 0.0) - shape.mean;
                    let square = offset * offset * shape.variance.recip();
                    sum = (square * needs[axis]).mul_add(square, sum);
                }
                let factor = (sum * share + 1.0).sqrt().min(simd.splat(MAX_TAIL_FACTOR));
                (simd.load_partial(out, 0.0) * factor).store_partial(out);
            }
        );
        favoured
    }
}

#[inline(always)]
fn marginal_shape<S: Simd>(simd: S, values: &[f64], weights: &[f64]) -> MarginalShape {
    let pairs = || values.chunks(LANES).zip(weights.chunks(LANES));
    let (mut total, mut first) = (simd.zero(), simd.zero());
    for (x, w) in pairs() {
        let w = simd.load_partial(w, 0.0);
        total += w;
        first = w.mul_add(simd.load_partial(x, 0.0), first);
    }
    let total = total.sum();
    let mean = first.sum() / total;
    let mut sums = [simd.zero(); 6];
    for (x, w) in pairs() {
        let (offset, w) = (
            simd.load_partial(x, 0.0) - mean,
            simd.load_partial(w, 0.0) * total.recip(),
        );
        let second = w * offset * offset;
        sums[0] += second;
        sums[1] = second.mul_add(offset, sums[1]);
        sums[2] = second.mul_add(offset * offset, sums[2]);
        sums[3] = w.mul_add(w, sums[3]);
        sums[4] = w.mul_add(second, sums[4]);
        sums[5] = second.mul_add(second, sums[5]);
    }
    let variance = sums[0].sum().max(1e-60);
    let skewness = sums[1].sum() / variance.powf(1.5);
    // Σ w² (z² − 1)², the sampling variance of the variance, relative to its square.
    let scatter = sums[5].sum() / variance.powi(2) - 2.0 * sums[4].sum() / variance + sums[3].sum();
    MarginalShape {
        mean,
        variance,
        skewness,
        unimodality: sums[2].sum() / variance.powi(2) - skewness * skewness,
        mean_ess: variance / sums[4].sum().max(f64::MIN_POSITIVE),
        variance_ess: 2.0 / scatter.max(f64::MIN_POSITIVE),
    }
}
