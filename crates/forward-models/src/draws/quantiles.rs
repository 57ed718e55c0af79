//! Quantiles of weighted values.

const BINS: usize = 256;

/// The quantiles of values whose weights sum to 1. Each value stands at the middle of its own
/// weight, and lines join them. Only the values near a quantile are sorted.
pub(crate) fn weighted_quantiles(
    values: &[f64],
    weights: &[f64],
    probabilities: &[f64],
) -> Vec<f64> {
    let extremes = |(low, high): (f64, f64), &x: &f64| {
        (
            if x < low { x } else { low },
            if x > high { x } else { high },
        )
    };
    let (low, high) = values.iter().fold((f64::MAX, f64::MIN), extremes);
    let scale = (BINS - 1) as f64 / (high - low).max(1e-300);
    let bins: Vec<u8> = values.iter().map(|x| ((x - low) * scale) as u8).collect();
    let mut below = [0.0; BINS + 1];
    for (&bin, weight) in bins.iter().zip(weights) {
        below[usize::from(bin) + 1] += weight;
    }
    (0..BINS).for_each(|bin| below[bin + 1] += below[bin]);

    let mut wanted = [false; BINS];
    for &p in probabilities {
        let bin = below[1..BINS].partition_point(|&weight| weight < p);
        let occupied = |&bin: &usize| below[bin + 1] > below[bin];
        let neighbours = [(0..bin).rfind(occupied), (bin + 1..BINS).find(occupied)];
        (neighbours.into_iter().flatten().chain([bin])).for_each(|bin| wanted[bin] = true);
    }
    let mut near = super::positions(bins.iter().map(|&bin| wanted[usize::from(bin)]));
    near.sort_unstable_by(|&a, &b| values[a].total_cmp(&values[b]));
    let knot = |index: usize| {
        let below = &mut below[usize::from(bins[index])];
        *below += weights[index];
        (*below - weights[index] / 2.0, values[index])
    };
    let knots: Vec<(f64, f64)> = near.into_iter().map(knot).collect();
    let quantile = |&p: &f64| interpolate(&knots, p).unwrap_or(f64::NAN);
    probabilities.iter().map(quantile).collect()
}

/// The line through `(position, value)` knots, level beyond the ends.
fn interpolate(knots: &[(f64, f64)], position: f64) -> Option<f64> {
    let next = knots.partition_point(|knot| knot.0 < position);
    let before = knots.get(next.saturating_sub(1))?;
    let after = knots.get(next).unwrap_or(before);
    Some(if after.0 > before.0 {
        before.1 + (after.1 - before.1) * (position - before.0) / (after.0 - before.0)
    } else {
        after.1
    })
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;

    #[test]
    fn they_are_those_of_a_whole_sort() {
        let mut rng = run_control::stream(2, 0);
        for count in [1, 2, 7, 3000] {
            let mut pairs: Vec<(f64, f64)> = (0..count).map(|_| rng.random()).collect();
            let total: f64 = pairs.iter().map(|pair| pair.1).sum();
            (pairs.iter_mut()).for_each(|pair| *pair = (pair.0.powi(-1), pair.1 / total));
            let (values, weights): (Vec<f64>, Vec<f64>) = pairs.iter().copied().unzip();
            pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
            let mut below = 0.0;
            let knot = |&(value, weight): &(f64, f64)| {
                below += weight;
                (below - weight / 2.0, value)
            };
            let knots: Vec<_> = pairs.iter().map(knot).collect();
            let probabilities = [0.0, 0.003, 0.3, 0.5, 0.95, 0.999, 1.0];
            let found = weighted_quantiles(&values, &weights, &probabilities);
            for (p, found) in probabilities.into_iter().zip(found) {
                assert!((found / interpolate(&knots, p).unwrap() - 1.0).abs() < 1e-9);
            }
        }
    }
}
