//! Separate solutions: the parts of a posterior with a gap between them.

use run_control::Stream;

use crate::draws::{Moments, Points, VarianceInfluence, thin};
use crate::proposal::{FitSize, fit_mixture};
use crate::small::Cholesky;

const FITTED_DRAWS: usize = 1024;
const MAX_COMPONENTS: usize = 24;
/// Two components touch when they share this much of the lighter one's weight.
const TOUCHING: f64 = 0.05;
/// Two solutions lie at least this many times the sum of their standard deviations apart, in some
/// direction. The halves of a uniform ridge reach 1.7.
const APART: f64 = 2.3;
/// A marginal with more unimodality than this is not two clusters.
const UNIMODAL: f64 = 1.5;
/// A region with less of the posterior than this is a tail, and no solution of its own.
const LEAST_WEIGHT: f64 = 0.005;

/// For each solution, heaviest first, the weights with those of the other solutions set to zero.
/// Empty when there is only one. `searched` is how many descents met; `None` if nothing is known.
pub(super) fn separate(
    points: &Points,
    weights: &[f64],
    searched: Option<usize>,
    rng: &mut Stream,
) -> Vec<Vec<f64>> {
    let influence = VarianceInfluence::new(points, weights);
    let mut parts = Vec::new();
    if let Some(searched) = searched
        && cut_at_clear_gaps(points, weights.to_vec(), &influence, &mut parts)
        && parts.len() >= searched
    {
        return if parts.len() > 1 {
            heaviest_first(parts)
        } else {
            Vec::new()
        };
    }
    let searched = searched.unwrap_or(0);
    // Favouring the tails keeps enough draws of a light, distant solution.
    let favoured = influence.favouring_tails(points, weights);
    let (kept, kept_weights) = thin(
        &favoured,
        FITTED_DRAWS * searched.div_ceil(12).clamp(1, 6),
        rng,
    );
    let fitted = points.select(&kept);
    let with_logits = fitted.with_logits();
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
    while let Some((a, b)) = pair_without_gap(&fitted, &divide(&shares, &groups, &kept_weights)) {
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
    heaviest_first(divide(&shares, &groups, weights))
}

fn heaviest_first(mut parts: Vec<Vec<f64>>) -> Vec<Vec<f64>> {
    vecmath::order::sort_by_key(&mut parts, |part| -part.iter().sum::<f64>());
    parts
}

/// Cuts the draws across single axes until no marginal looks like two clusters, which settles most
/// posteriors without a fit. It fails where a cut leaves no wide gap.
fn cut_at_clear_gaps(
    points: &Points,
    weights: Vec<f64>,
    influence: &VarianceInfluence,
    parts: &mut Vec<Vec<f64>>,
) -> bool {
    let shapes = influence.marginals.iter().enumerate();
    let suspect = shapes.min_by(|a, b| a.1.unimodality.total_cmp(&b.1.unimodality));
    let Some((axis, shape)) = suspect.filter(|(_, shape)| shape.unimodality < UNIMODAL) else {
        parts.push(weights);
        return true;
    };
    // Between two clusters of any weights, this is the midpoint.
    let cut = shape.mean + shape.skewness * shape.variance.sqrt() / 2.0;
    let sides = [true, false].map(|low| {
        let pairs = points.axis(axis).iter().zip(&weights);
        let side: Vec<f64> = pairs
            .map(|(&x, &weight)| if (x < cut) == low { weight } else { 0.0 })
            .collect();
        (VarianceInfluence::new(points, &side), side)
    });
    let [low, high] = [0, 1].map(|side| sides[side].0.marginals[axis]);
    high.mean - low.mean > 1.3 * APART * (low.variance.sqrt() + high.variance.sqrt())
        && sides.into_iter().all(|(influence, side)| {
            side.iter().sum::<f64>() >= LEAST_WEIGHT
                && cut_at_clear_gaps(points, side, &influence, parts)
        })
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
fn pair_without_gap(fitted: &Points, parts: &[Vec<f64>]) -> Option<(usize, usize)> {
    let moments: Vec<Moments> = parts.iter().map(|part| fitted.moments(part)).collect();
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
    Cholesky::new(dim, |i, j| a.entry(i, j) + b.entry(i, j))?.solve(&mut direction);
    let sd = |part: &Moments| {
        let rows = part.covariance.chunks(dim).zip(&direction);
        let variance: f64 = rows.map(|(row, d)| d * vecmath::dot(row, &direction)).sum();
        variance.max(0.0).sqrt()
    };
    Some(vecmath::dot(&difference, &direction) / (sd(a) + sd(b)))
}
