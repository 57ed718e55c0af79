//! Separate solutions: the parts of a posterior that no draws connect.

use faer::{Mat, MatRef};
use run_control::Stream;

use super::Refined;
use crate::cloud::{Points, effective_size, fit_mixture, thin};
use crate::error::Error;

const FITTED_DRAWS: usize = 1024;
const MAX_COMPONENTS: usize = 24;
/// Two components touch when they share this much of the lighter one's weight. Equal Gaussians
/// stop touching about 4.5 standard deviations apart.
const TOUCHING: f64 = 0.03;

/// For each solution, heaviest first, the weights with those of the other solutions set to zero.
/// Empty when there is only one.
pub(super) fn separate(points: &Points, weights: &[f64], rng: &mut Stream) -> Vec<Vec<f64>> {
    let (kept, kept_weights) = thin(weights, FITTED_DRAWS, rng);
    let cloud = points.select(&kept).with_logits();
    let mixture = fit_mixture(&cloud, &kept_weights, MAX_COMPONENTS);
    if mixture.components.len() < 2 {
        return Vec::new();
    }
    let groups = touching_groups(&mixture.responsibilities(&cloud), &kept_weights);
    if groups.len() < 2 {
        return Vec::new();
    }
    let shares = mixture.responsibilities(&points.with_logits());
    let mut parts = vec![vec![0.0; weights.len()]; groups.len()];
    for (index, &weight) in weights.iter().enumerate() {
        let claim = |group: &Vec<usize>| group.iter().map(|&k| shares.axis(k)[index]).sum::<f64>();
        let claims = groups.iter().map(claim).enumerate();
        let owner = claims.max_by(|a, b| a.1.total_cmp(&b.1));
        parts[owner.map_or(0, |(owner, _)| owner)][index] = weight;
    }
    parts.retain(|part| effective_size(part) > 0.0);
    parts.sort_by(|a, b| b.iter().sum::<f64>().total_cmp(&a.iter().sum()));
    parts
}

/// The connected groups of components, given each one's share of each draw.
fn touching_groups(shares: &Points, weights: &[f64]) -> Vec<Vec<usize>> {
    let moments = shares.moments(weights);
    let touch = |a: usize, b: usize| {
        let common = moments.covariance[(a, b)] + moments.mean[a] * moments.mean[b];
        common > TOUCHING * moments.mean[a].min(moments.mean[b])
    };
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for k in 0..shares.dim() {
        let touched = groups.extract_if(.., |group| group.iter().any(|&other| touch(k, other)));
        let joined = touched.flatten().chain([k]).collect();
        groups.push(joined);
    }
    groups
}

/// Labels the solutions along a series of observations, such as a spectrum, so that those with one
/// label form a curve: for each observation, the label of each of its solutions.
pub fn relabel_solutions(series: &[Refined]) -> Result<Vec<Vec<usize>>, Error> {
    let means = |refined: &Refined| {
        let solutions = refined.cube.solutions();
        let dim = refined.cube.mean().len();
        Mat::from_fn(dim, solutions.len(), |axis, k| solutions[k].mean[axis])
    };
    let means: Vec<Mat<f64>> = series.iter().map(means).collect();
    let views: Vec<MatRef<f64>> = means.iter().map(Mat::as_ref).collect();
    Ok(gmm::relabel(&views)?)
}
