//! Quantiles of weighted values, from histograms. For many rows a sort would rival the sampling.

use vecmath::{LANES, Simd, Vector, with_simd};

use super::positions;

const BINS: usize = 256;
/// A quantile beside a bin with more weight than this gets a finer histogram.
const COARSE: f64 = 0.05;
const MAX_DEPTH: usize = 8;

/// The quantiles of values whose weights sum to 1.
pub(crate) fn weighted_quantiles(
    values: &[f64],
    weights: &[f64],
    probabilities: &[f64],
) -> Vec<f64> {
    let mut quantiles = probabilities.to_vec();
    match values.len() {
        0 => quantiles.fill(f64::NAN),
        _ => locate(values, weights, &mut quantiles, 0),
    }
    quantiles
}

/// Replaces each weight in `places` by the value that has this weight below it.
fn locate(values: &[f64], weights: &[f64], places: &mut [f64], depth: usize) {
    let (low, high) = extremes(values);
    let width = (high - low) / BINS as f64;
    let scale = 1.0 / width.max(1e-300);
    let bin_of = |x: &f64| ((x - low) * scale) as u8;
    let mut below = [0.0; BINS + 1];
    for (x, weight) in values.iter().zip(weights) {
        below[usize::from(bin_of(x)) + 1] += weight;
    }
    (0..BINS).for_each(|bin| below[bin + 1] += below[bin]);
    let mass = |bin: usize| below[bin + 1] - below[bin];
    let holder = |place: f64| below[1..BINS].partition_point(|&weight| weight < place);

    let mut rest = places;
    while let Some(&place) = rest.first() {
        let bin = holder(place);
        let (first, last) = (bin.saturating_sub(1), (bin + 1).min(BINS - 1));
        let near = |place: &&f64| (first..=last).contains(&holder(**place));
        let (together, later) = rest.split_at_mut(rest.iter().take_while(near).count());
        rest = later;
        if depth < MAX_DEPTH && width > 0.0 && (first..=last).any(|bin| mass(bin) > COARSE) {
            let members = positions(
                values
                    .iter()
                    .map(|x| (first..=last).contains(&usize::from(bin_of(x)))),
            );
            let [values, weights] =
                [values, weights].map(|all| members.iter().map(|&i| all[i]).collect::<Vec<_>>());
            together.iter_mut().for_each(|place| *place -= below[first]);
            locate(&values, &weights, together, depth + 1);
            continue;
        }
        for place in together {
            let bin = holder(*place);
            let share = (*place - below[bin]) / mass(bin).max(f64::MIN_POSITIVE);
            *place = (low + (bin as f64 + share.clamp(0.0, 1.0)) * width).min(high);
        }
    }
}

fn extremes(values: &[f64]) -> (f64, f64) {
    with_simd!(|simd| {
        let (mut low, mut high) = (simd.splat(values[0]), simd.splat(values[0]));
        for chunk in values.chunks(LANES) {
            let x = simd.load_partial(chunk, values[0]);
            (low, high) = (low.min(x), high.max(x));
        }
        (low.smallest(), high.largest())
    })
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;

    #[test]
    fn each_has_its_probability_below_it() {
        let shapes: [fn(f64) -> f64; 4] = [
            |u| u,
            |u| u.powi(-3),
            |u| (3.0 * u).floor() + 1e-9 * u,
            |u| 1e6 + u.ln(),
        ];
        let (mut rng, count) = (run_control::stream(2, 0), 4000);
        for shape in shapes {
            let values: Vec<f64> = (0..count).map(|_| shape(rng.random())).collect();
            let weights: Vec<f64> = (0..count)
                .map(|i| (1 + i % 2 * 2) as f64 / (2 * count) as f64)
                .collect();
            let probabilities = [0.0, 0.003, 0.95, 0.3, 0.301, 0.5, 0.999, 1.0];
            for (p, found) in
                probabilities
                    .into_iter()
                    .zip(weighted_quantiles(&values, &weights, &probabilities))
            {
                let below = values.iter().zip(&weights).filter(|(x, _)| **x <= found);
                let below: f64 = below.map(|(_, weight)| weight).sum();
                assert!((below - p).abs() < 0.005, "{p}: {below}");
            }
        }
        assert_eq!(
            weighted_quantiles(&[2.0], &[1.0], &[0.0, 0.4, 1.0]),
            [2.0; 3]
        );
    }
}
