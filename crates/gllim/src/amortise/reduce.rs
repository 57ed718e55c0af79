//! A posterior of many components as a few that still reach all of it.
//!
//! The heaviest few would leave out the light, distant parts that decide a variance.

use faer::MatRef;
use forward_models::GUIDING_COMPONENTS;
use gmm::covariance::Full;
use gmm::{Components, Mixture};

/// A GLLiM can underrate a whole solution by many decades, and a light component still leads there.
const LEAST_WEIGHT: f64 = 1e-9;

/// Over the first `parameters` coordinates. Each leader is the component that adds most variance
/// about the leaders before it, and the rest are merged into their nearest leader.
pub(super) fn reduced(components: &Components, parameters: usize) -> Option<Mixture> {
    let (dim, all) = (components.dim(), components.weights());
    let kept: Vec<usize> = (0..all.len()).filter(|&k| all[k] >= LEAST_WEIGHT).collect();
    let mean = |k: usize| &components.means()[k * dim..][..parameters];
    let covariance =
        |k: usize, i: usize, j: usize| components.covariances()[(k * dim + j) * dim + i];
    let average =
        |value: &dyn Fn(usize) -> f64| kept.iter().map(|&k| all[k] * value(k)).sum::<f64>();
    let precision = |i: usize| {
        let centre = average(&|k| mean(k)[i]);
        average(&|k| (mean(k)[i] - centre).powi(2) + covariance(k, i, i)).recip()
    };
    let precisions: Vec<f64> = (0..parameters).map(precision).collect();

    // For each component, its leader and its squared distance from it.
    let mut nearest = vec![(0, 1e100); kept.len()];
    let count = kept.len().min(GUIDING_COMPONENTS);
    for leader in 0..count {
        let gain = |at: usize| all[kept[at]].sqrt() * nearest[at].1;
        let centre = mean(kept[(0..kept.len()).max_by(|&a, &b| gain(a).total_cmp(&gain(b)))?]);
        for (&k, nearest) in kept.iter().zip(&mut nearest) {
            let terms = mean(k).iter().zip(centre).zip(&precisions);
            let distance: f64 = terms
                .map(|((x, centre), precision)| (x - centre).powi(2) * precision)
                .sum();
            if distance <= nearest.1 {
                *nearest = (leader, distance);
            }
        }
    }

    let (mut weights, mut means, mut covariances) = (Vec::new(), Vec::new(), Vec::new());
    let mut members = Vec::with_capacity(kept.len());
    for leader in 0..count {
        members.clear();
        members.extend(
            kept.iter()
                .zip(&nearest)
                .filter(|(_, near)| near.0 == leader)
                .map(|(&k, _)| k),
        );
        let weight: f64 = members.iter().map(|&k| all[k]).sum();
        if weight > 0.0 {
            means.extend(
                (0..parameters)
                    .map(|i| members.iter().map(|&k| all[k] * mean(k)[i]).sum::<f64>() / weight),
            );
            let centre = &means[means.len() - parameters..];
            let spread = |k: usize, i: usize, j: usize| {
                covariance(k, i, j) + (mean(k)[i] - centre[i]) * (mean(k)[j] - centre[j])
            };
            let entry = |i, j| {
                members
                    .iter()
                    .map(|&k| all[k] * spread(k, i, j))
                    .sum::<f64>()
                    / weight
            };
            covariances.push(Full::from_lower(parameters, entry).ok()?);
            weights.push(weight);
        }
    }
    let total: f64 = weights.iter().sum();
    weights.iter_mut().for_each(|weight| *weight /= total);
    let means = MatRef::from_column_major_slice(&means, parameters, weights.len());
    Mixture::new(weights, means, covariances).ok()
}
