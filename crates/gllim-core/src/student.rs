//! The Student distribution, as a Gaussian whose covariance is divided by u ~ Gamma(ν/2, ν/2).

use libm::lgamma;

/// The range of a fitted ν. At its top a component is as good as Gaussian.
const FITTED: [f64; 2] = [1.0, 200.0];
/// The ν that EM starts from. EM lowers it more quickly than it raises it.
pub(crate) const FIRST_DEGREES: f64 = 20.0;

/// A Student law with `degrees` of freedom, in `dim` dimensions.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Student {
    pub degrees: f64,
    pub dim: f64,
}

impl Student {
    pub fn new(degrees: f64, dim: usize) -> Self {
        let dim = dim as f64;
        Self { degrees, dim }
    }

    /// Its log density at the centre, less that of the Gaussian with the same scale matrix.
    pub fn log_peak_ratio(self) -> f64 {
        let half = 0.5 * self.degrees;
        lgamma(self.power()) - lgamma(half) - 0.5 * self.dim * half.ln()
    }

    /// (ν + p)/2. At squared Mahalanobis distance δ the log density is lower by this times
    /// [`log_spread`](Self::log_spread), and u has a Gamma law of this shape.
    pub fn power(self) -> f64 {
        0.5 * (self.degrees + self.dim)
    }

    /// ln(1 + δ/ν).
    pub fn log_spread(self, distance: f64) -> f64 {
        (distance.max(0.0) / self.degrees).ln_1p()
    }

    /// E[u | δ].
    pub fn mean_weight(self, distance: f64) -> f64 {
        (self.degrees + self.dim) / (self.degrees + distance.max(0.0))
    }

    /// E[ln u | δ], given ln(1 + δ/ν).
    pub fn mean_log_weight(self, log_spread: f64) -> f64 {
        digamma(self.power()) - (0.5 * self.degrees).ln() - log_spread
    }

    /// E[1/u | δ], which turns a conditional scale matrix into a covariance. Where that mean is
    /// infinite, as for ν + p ≤ 2, it is merely large.
    pub fn variance_ratio(self, distance: f64) -> f64 {
        (self.degrees + distance.max(0.0)) / (self.degrees + self.dim - 2.0).max(0.1)
    }

    /// The conditional law at distance δ as Gaussians: each one's share, and its covariance as a
    /// multiple of the scale matrix. There is one unless it `splits`, and their variance is exact.
    pub fn gaussians(self, distance: f64, splits: bool) -> Vec<(f64, f64)> {
        // From this shape on, u's spread moves the 99% quantile by under 1%.
        const NARROW: f64 = 50.0;
        let (shape, variance) = (self.power(), self.variance_ratio(distance));
        if !splits || shape >= NARROW {
            return vec![(1.0, variance)];
        }
        // The trapezoid rule in t = ln(u / E u), whose density is exp(shape (t − eᵗ)).
        let step = (1.3 / shape.sqrt()).min(1.0);
        let node = |j: i32| {
            let t = f64::from(j) * step;
            ((shape * (1.0 + t - t.exp())).exp(), (-t).exp())
        };
        let mut nodes = Vec::from_iter((-12..=4).map(node).filter(|node| node.0 > 1e-5));
        let total: f64 = nodes.iter().map(|node| node.0).sum();
        let mean = nodes.iter().map(|node| node.0 * node.1).sum::<f64>() / total;
        let scale = match shape >= 2.0 {
            true => variance / mean,
            false => self.mean_weight(distance).recip(),
        };
        (nodes.iter_mut()).for_each(|node| *node = (node.0 / total, node.1 * scale));
        nodes
    }
}

/// The likeliest ν: the root of ln(ν/2) − ψ(ν/2) = `gap`, where the gap is ln E u − E ln u.
pub(crate) fn likeliest_degrees(gap: f64) -> f64 {
    let [mut low, mut high] = FITTED;
    for _ in 0..52 {
        let middle = (low * high).sqrt();
        match (0.5 * middle).ln() - digamma(0.5 * middle) > gap {
            true => low = middle,
            false => high = middle,
        }
    }
    high
}

/// ψ(x) for x > 0, by its recurrence and its asymptotic series (Abramowitz and Stegun 6.3.5, 6.3.18).
fn digamma(mut x: f64) -> f64 {
    let mut shift = 0.0;
    while x < 20.0 {
        (shift, x) = (shift - x.recip(), x + 1.0);
    }
    let s = (x * x).recip();
    let series = s * (1.0 / 12.0 - s * (1.0 / 120.0 - s * (1.0 / 252.0 - s / 240.0)));
    shift + x.ln() - 0.5 / x - series
}
