//! Mixtures cut to the unit cube, against quadrature.

use gllim_core::InUnitCube;
use gllim_core::gmm::Components;

const STEPS: usize = 200_000;

/// The log mass, mean and variance of a normal law on the unit interval, by the midpoint rule.
fn on_unit_interval(mean: f64, sd: f64) -> [f64; 3] {
    let fall = |x: f64| 0.5 * ((x - mean) / sd).powi(2);
    let (nearest, mut sums) = (mean.clamp(0.0, 1.0), [0.0; 3]);
    for x in (0..STEPS).map(|step| (step as f64 + 0.5) / STEPS as f64) {
        let height = (fall(nearest) - fall(x)).exp() / STEPS as f64;
        (0..3).for_each(|power| sums[power] += height * (x - nearest).powi(power as i32));
    }
    let shift = sums[1] / sums[0];
    let log_mass = (sums[0] / sd / std::f64::consts::TAU.sqrt()).ln() - fall(nearest);
    [log_mass, nearest + shift, sums[2] / sums[0] - shift * shift]
}

#[test]
fn one_gaussian_has_its_mass_and_moments_near_or_far() {
    for mean in [-2.0, -0.3, 0.0, 0.04, 0.5, 0.93, 1.2] {
        for sd in [0.05, 0.3, 4.0, 1e5] {
            let mut whole = Components::new(1);
            whole.push_from(1.0, [mean].into_iter(), &[sd * sd]);
            let (cut, [log_mass, centre, variance]) =
                (InUnitCube::new(&whole), on_unit_interval(mean, sd));
            // Beyond 25 sds it is taken as an exponential.
            let slack = if mean < -25.0 * sd { 0.02 } else { 1e-5 };
            let found = cut.moment_matched();
            assert!((cut.log_mass() - log_mass).abs() < 1e-5, "{mean} {sd}");
            assert!(
                (found.means()[0] - centre).abs() < slack * variance.sqrt(),
                "{mean} {sd}"
            );
            assert!(
                (found.covariances()[0] / variance - 1.0).abs() < slack,
                "{mean} {sd}"
            );
        }
    }
}

#[test]
fn components_with_independent_coordinates_are_cut_exactly() {
    let laws = |k: usize| {
        [
            [0.13 * k as f64 - 0.2, 0.1],
            [1.1 - 0.1 * k as f64, 0.04 * (k + 1) as f64],
        ]
    };
    let (count, mut whole) = (11, Components::new(2));
    for [a, b] in (0..count).map(laws) {
        let covariance = [a[1] * a[1], 0.0, 0.0, b[1] * b[1]];
        whole.push_from(1.0 / count as f64, [a[0], b[0]].into_iter(), &covariance);
    }
    let cut = InUnitCube::new(&whole);
    assert_eq!(cut.moment_matched().weights().len(), count);
    for (k, (weight, mean, covariance)) in cut.moment_matched().iter().enumerate() {
        let [a, b] = laws(k).map(|[mean, sd]| on_unit_interval(mean, sd));
        let found = [
            weight * cut.log_mass().exp(),
            mean[0],
            mean[1],
            covariance[0],
            covariance[3],
        ];
        let expected = [(a[0] + b[0]).exp() / count as f64, a[1], b[1], a[2], b[2]];
        for (found, expected) in found.into_iter().zip(expected) {
            assert!(
                (found / expected - 1.0).abs() < 1e-5,
                "{k}: {found} {expected}"
            );
        }
    }
}
