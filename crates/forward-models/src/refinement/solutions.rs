//! Separate solutions: the parts of a posterior with a gap between them.

use faer::{Mat, MatRef};
use run_control::Stream;

use super::Refined;
use crate::cloud::{FitSize, Moments, Points, fit_mixture, small, thin};
use crate::error::Error;
use crate::sampling::Spread;

const FITTED_DRAWS: usize = 1024;
const MAX_COMPONENTS: usize = 24;
/// Two components touch when they share this much of the lighter one's weight.
const TOUCHING: f64 = 0.05;
/// Two solutions lie at least this many times the sum of their standard deviations apart, in some
/// direction. The halves of a uniform ridge reach 1.7.
const APART: f64 = 2.3;
/// A marginal with more [`Spread::least_fullness`] than this is not two clusters.
const FULL: f64 = 1.5;
/// A region with less of the posterior than this is a tail, and no solution of its own.
const LEAST_WEIGHT: f64 = 0.005;

/// For each solution, heaviest first, the weights with those of the other solutions set to zero.
/// Empty when there is only one. `searched` is how many the search for optima met, if it ran.
pub(super) fn separate(
    points: &Points,
    weights: &[f64],
    searched: usize,
    rng: &mut Stream,
) -> Vec<Vec<f64>> {
    let spread = Spread::new(points, weights, points.dim());
    if searched == 1 && spread.least_fullness > FULL {
        return Vec::new();
    }
    // Leaning towards the tails keeps enough draws of a light, distant solution.
    let leaning = spread.leaning(weights);
    let (kept, kept_weights) = thin(
        &leaning,
        FITTED_DRAWS * searched.div_ceil(12).clamp(1, 6),
        rng,
    );
    let cloud = points.select(&kept);
    let with_logits = cloud.with_logits();
    let size = FitSize {
        most: MAX_COMPONENTS,
        clusters: searched,
    };
    let mixture = fit_mixture(&with_logits, &kept_weights, size);
    if mixture.components.len() < 2 {
        return Vec::new();
    }
    let shares = mixture.responsibilities(&with_logits);
    let mut groups = touching_groups(&shares, &kept_weights);
    while let Some((a, b)) = pair_without_gap(&cloud, &divide(&shares, &groups, &kept_weights)) {
        let joined = groups.swap_remove(b);
        groups[a].extend(joined);
    }
    if groups.len() < 2 {
        return Vec::new();
    }
    let shares = mixture.responsibilities(&points.with_logits());
    let parts = divide(&shares, &groups, weights);
    let mut heavy = parts
        .iter()
        .map(|part| part.iter().sum::<f64>() >= LEAST_WEIGHT);
    groups.retain(|_| heavy.next() == Some(true));
    if groups.len() < 2 {
        return Vec::new();
    }
    let mut parts = divide(&shares, &groups, weights);
    parts.sort_by(|a, b| b.iter().sum::<f64>().total_cmp(&a.iter().sum()));
    parts
}

/// The connected groups of components, given each one's share of each draw.
fn touching_groups(shares: &Points, weights: &[f64]) -> Vec<Vec<usize>> {
    let moments = shares.moments(weights);
    let touch = |a: usize, b: usize| {
        let common = moments.entry(a, b) + moments.mean[a] * moments.mean[b];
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

/// For each group, the weights of the draws of which it has the largest share.
fn divide(shares: &Points, groups: &[Vec<usize>], weights: &[f64]) -> Vec<Vec<f64>> {
    if groups.len() == 1 {
        return vec![weights.to_vec()];
    }
    let mut parts = vec![vec![0.0; weights.len()]; groups.len()];
    for (index, &weight) in weights.iter().enumerate() {
        let claim = |group: &Vec<usize>| group.iter().map(|&k| shares.axis(k)[index]).sum::<f64>();
        let claims = groups.iter().map(claim).enumerate();
        let owner = claims.max_by(|a, b| a.1.total_cmp(&b.1));
        parts[owner.map_or(0, |(owner, _)| owner)][index] = weight;
    }
    parts
}

/// The closest two parts, in rising order, unless even they are apart.
fn pair_without_gap(cloud: &Points, parts: &[Vec<f64>]) -> Option<(usize, usize)> {
    let moments: Vec<Moments> = parts.iter().map(|part| cloud.moments(part)).collect();
    let pairs = (0..parts.len()).flat_map(|b| (0..b).map(move |a| (a, b)));
    let gaps = pairs.map(|(a, b)| (gap(&moments[a], &moments[b]).unwrap_or(0.0), (a, b)));
    let closest = gaps.min_by(|a, b| a.0.total_cmp(&b.0))?;
    (closest.0 < APART).then_some(closest.1)
}

/// The distance between two means over the sum of the standard deviations, in Fisher's direction.
fn gap(a: &Moments, b: &Moments) -> Option<f64> {
    let dim = a.mean.len();
    let difference: Vec<f64> = a.mean.iter().zip(&b.mean).map(|(a, b)| a - b).collect();
    let mut direction = difference.clone();
    small::solve(
        &small::factored(dim, |i, j| a.entry(i, j) + b.entry(i, j))?,
        &mut direction,
    );
    let sd = |part: &Moments| {
        let rows = part.covariance.chunks(dim).zip(&direction);
        let variance: f64 = rows.map(|(row, d)| d * vecmath::dot(row, &direction)).sum();
        variance.max(0.0).sqrt()
    };
    Some(vecmath::dot(&difference, &direction) / (sd(a) + sd(b)))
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
    gmm::relabel(&views).map_err(Error::mixture)
}
