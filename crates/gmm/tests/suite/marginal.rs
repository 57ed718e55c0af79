//! One-dimensional mixtures, against tables and Simpson's rule.

use gmm::Marginal;
use gmm::run_control::stream;
use rand::RngExt;

use crate::assert_close;

type Part = (f64, f64, f64);

/// ∫ f(x) p(x) dx between the bounds, for p scaled by exp(`lift`).
fn simpson(parts: &[Part], [lower, upper]: [f64; 2], lift: f64, f: impl Fn(f64) -> f64) -> f64 {
    const STEPS: usize = 6000;
    let term = |i: usize| {
        let x = lower + (upper - lower) * i as f64 / STEPS as f64;
        let density: f64 = parts
            .iter()
            .map(|(w, m, v)| w / v.sqrt() * (lift - 0.5 * (x - m).powi(2) / v).exp())
            .sum();
        f(x) * density
            * if i.is_multiple_of(STEPS) {
                1.0
            } else {
                [2.0, 4.0][i % 2]
            }
    };
    (0..=STEPS).map(term).sum::<f64>() * (upper - lower)
}

fn assert_matches_simpson(parts: &[Part], bounds: [f64; 2], support: [f64; 2], lift: f64) {
    let marginal = Marginal::truncated(parts.iter().copied(), bounds[0], bounds[1]);
    let mass = simpson(parts, support, lift, |_| 1.0);
    for level in [0.001, 0.05, 0.5, 0.7, 0.999] {
        let below = simpson(parts, [support[0], marginal.quantile(level)], lift, |_| 1.0);
        assert_close(below / mass, level, 1e-8);
    }
    let (mean, sd) = marginal.mean_and_sd();
    for (power, known) in [
        (1, Some(0.0)),
        (2, Some(1.0)),
        (3, None),
        (4, None),
        (5, None),
    ] {
        let standardised = |x: f64| ((x - mean) / sd).powi(power);
        let expected = simpson(parts, support, lift, standardised) / mass;
        let by_rule = marginal
            .gauss_rule()
            .iter()
            .map(|(x, weight)| weight * standardised(*x))
            .sum();
        assert_close(by_rule, expected, 1e-6);
        assert_close(known.unwrap_or(expected), expected, 1e-8);
    }
}

#[test]
fn a_normal_matches_its_table() {
    let normal = Marginal::new([(2.0, 0.0, 1.0)]);
    for (level, z) in [
        (0.5, 0.0),
        (0.975, 1.959963984540054),
        (1e-10, -6.361340902404056),
        (1e-300, -37.0470962993612),
    ] {
        assert_close(normal.quantile(level), z, 1e-13);
        assert_close(normal.cdf(z) / level, 1.0, 1e-12);
    }
    assert_eq!(
        [normal.quantile(0.0), normal.quantile(1.0)],
        [f64::NEG_INFINITY, f64::INFINITY]
    );
    assert_eq!(
        [normal.cdf(f64::NEG_INFINITY), normal.cdf(f64::INFINITY)],
        [0.0, 1.0]
    );
    assert!(normal.quantile(1.1).is_nan() && normal.quantile(f64::NAN).is_nan());
}

#[test]
fn mixtures_match_quadrature_with_and_without_bounds() {
    let mut rng = stream(1, 0);
    for count in [1, 2, 3, 8, 9, 20] {
        let mut part = |_| {
            (
                rng.random(),
                rng.random_range(-0.3..1.3),
                rng.random_range(0.06..0.4f64).powi(2),
            )
        };
        let parts: Vec<Part> = (0..count).map(&mut part).collect();
        assert_matches_simpson(&parts, [f64::NEG_INFINITY, f64::INFINITY], [-4.0, 5.0], 0.0);
        assert_matches_simpson(&parts, [0.0, 1.0], [0.0, 1.0], 0.0);
        assert_matches_simpson(&parts, [0.5, f64::INFINITY], [0.5, 5.0], 0.0);
    }
}

#[test]
fn an_interval_far_in_the_tail_or_very_narrow_keeps_its_digits() {
    assert_matches_simpson(
        &[(1.0, -100.0, 1.0), (5.0, -100.01, 1.0)],
        [0.0, 1.0],
        [0.0, 0.4],
        5000.0,
    );
    assert_matches_simpson(&[(1.0, 101.0, 1.0)], [0.0, 1.0], [0.6, 1.0], 5000.0);
    assert_matches_simpson(&[(1.0, 30.0, 1e8)], [0.0, 1.0], [0.0, 1.0], 0.0);
    // This far out the law is exponential, with rate 1e6.
    let remote = Marginal::truncated([(1.0, -1e6, 1.0)], 0.0, 1.0);
    assert_close(remote.mean_and_sd().1 * 1e6, 1.0, 1e-6);
    assert_close(remote.quantile(0.5) * 1e6, 2f64.ln(), 1e-3);
}

#[test]
fn quantiles_invert_the_cdf_for_spiky_mixtures() {
    let mut rng = stream(2, 0);
    for case in 0..3000 {
        let mut part = |_| {
            let (weight, variance) = (
                rng.random_range(-12.0..0f64).exp(),
                rng.random_range(-20.0..2f64).exp(),
            );
            (weight, rng.random_range(-0.2..1.2), variance)
        };
        let parts: Vec<Part> = (0..1 + case % 11).map(&mut part).collect();
        let marginal = if case % 2 == 0 {
            Marginal::new(parts)
        } else {
            Marginal::truncated(parts, 0.0, 1.0)
        };
        for level in [1e-6, 0.05, 0.5, 0.95, rng.random()] {
            assert_close(marginal.cdf(marginal.quantile(level)), level, 1e-7);
        }
        let rule = marginal.gauss_rule();
        assert_close(rule.iter().map(|(_, weight)| weight).sum(), 1.0, 1e-6);
        assert_close(
            rule.iter().map(|(x, weight)| x * weight).sum(),
            marginal.mean_and_sd().0,
            1e-6,
        );
    }
}

#[test]
fn no_mass_gives_nan() {
    for marginal in [
        Marginal::new([]),
        Marginal::truncated([(1.0, 0.0, 1.0)], 1.0, 0.0),
    ] {
        let (mean, sd) = marginal.mean_and_sd();
        assert!(
            [
                mean,
                sd,
                marginal.quantile(0.5),
                marginal.cdf(0.0),
                marginal.gauss_rule()[0].0
            ]
            .iter()
            .all(|v| v.is_nan())
        );
    }
}
