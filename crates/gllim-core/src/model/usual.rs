//! How far from a model observations usually lie, and what follows for one that lies further.

use serde::{Deserialize, Serialize};
use vecmath::order::quantile;

use super::Dimensions;

/// The shares of held-out samples within the typical distance, and within the high one. The first
/// is under a half because they were held out from models of fewer samples, which err more.
const SHARES: [f64; 2] = [0.35, 0.75];
/// Beyond the high distance, the widening rises as this power until it is in proportion.
const ONSET: i32 = 4;
/// No variance is multiplied by more.
const MOST_WIDENING: f64 = 100.0;
/// The measured distances are raised by at most this factor, and halved with so few distinct samples.
const MOST_MARGIN: f64 = 1.15;
const HALVED_AT: f64 = 8.0;
/// The share of samples that sets the bar for `outside`, and the normal score of that share.
const WITHIN_BAR: [f64; 2] = [0.995, 2.576];

/// Squared Mahalanobis distances of held-out samples, as means over the bands and the posterior's
/// components.
///
/// With few samples or few bands, several times the training noise can pass for usual. But errors in
/// x grow with the distance whatever its cause, so posteriors are scaled by it, as a Student's are.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct UsualDistances {
    pub typical: f64,
    pub high: f64,
}

impl UsualDistances {
    /// From samples that came in `distinct` sets. `None` if the distances are degenerate.
    pub fn of(distances: &[f64], distinct: usize) -> Option<Self> {
        // With some dozens, the correction of the posteriors has a margin of its own.
        let margin = (1.0 + (25.0 / distinct as f64).powi(2)).min(MOST_MARGIN);
        // A handful leave it none, and flatter the model that they chose, so it widens sooner.
        let scale = margin / (1.0 + (HALVED_AT / distinct as f64).powi(3));
        let [typical, high] = SHARES.map(|at| scale * quantile(distances.iter().copied(), at));
        (typical.is_normal() && high.is_normal()).then_some(Self { typical, high })
    }

    /// From the bar, on the relative distance over these `bands`, at which format version 2 flagged
    /// an observation as noisy. What it flagged is widened.
    pub fn from_bar(bar: f64, bands: usize) -> Self {
        let high = bar / relative_distance(bands as f64, bands);
        let typical = high / 4.0;
        Self { typical, high }
    }

    /// What multiplies the posterior covariances of so many `parameters`, for an observation of so
    /// many `bands` at this squared `distance`.
    pub fn widening(self, distance: f64, bands: usize, parameters: usize) -> f64 {
        let [typical, high] = [self.typical, self.high].map(|each| each * bands as f64);
        // Noise shows only in the bands beyond one for each parameter.
        if distance > high && bands > parameters {
            // The place of x within a component adds about 1 for each parameter, at any noise.
            let of_x = (parameters as f64).min(0.5 * typical);
            let times = |usual: f64| (distance - of_x) / (usual - of_x);
            // A scale read from few bands is uncertain: this is about (t / z)² at the 95% quantile.
            let doubt = 1.0 + 2.8 / (bands - parameters) as f64;
            (times(high).powi(ONSET).min(doubt * times(typical))).min(MOST_WIDENING)
        } else {
            1.0
        }
    }
}

/// The relative distance that under 1% of new samples will exceed, if others had these `distances`.
pub(crate) fn allowance(distances: Vec<f64>) -> Option<f64> {
    let margin = 1.25 + 50.0 / distances.len() as f64;
    let found = (!distances.is_empty()).then(|| margin * quantile(distances, WITHIN_BAR[0]));
    found
        .filter(|found| found.is_finite())
        .map(|found| found.max(1.0))
}

/// The least allowance that keeps 99% of clean observations of so many `bands`, for a model that
/// can only flag the noisier ones.
pub(crate) fn strict_allowance(distances: Vec<f64>, bands: usize) -> f64 {
    let margin = 1.0 + 50.0 / distances.len() as f64;
    // Whatever the samples did, a given noise makes the distance χ² (Wilson and Hilferty 1931).
    let variance = 2.0 / (9 * bands) as f64;
    let chi_square = bands as f64 * (1.0 - variance + WITHIN_BAR[1] * variance.sqrt()).powi(3);
    (margin * quantile(distances, WITHIN_BAR[0])).max(relative_distance(chi_square, bands))
}

/// Whether many observations with three times the training noise would be within this `allowance`.
/// That noise adds up to 8 to the squared distance in each direction that no slope or factor takes.
pub(crate) fn hides_noise(allowance: f64, size: Dimensions) -> bool {
    let expected = size.bands + 8 * size.bands.saturating_sub(size.latent());
    relative_distance(expected as f64, size.bands) < 1.35 * allowance
}

/// χ² with n degrees of freedom exceeds this with probability under exp(−`nats`) (Laurent and Massart 2000).
pub(crate) fn chi_square_bound(n: usize, nats: f64) -> f64 {
    n as f64 + 2.0 * (n as f64 * nats).sqrt() + 2.0 * nats
}

/// A squared distance over these `bands`, as a share of what χ² seldom exceeds.
pub(crate) fn relative_distance(distance: f64, bands: usize) -> f64 {
    distance / chi_square_bound(bands, 7.0)
}
