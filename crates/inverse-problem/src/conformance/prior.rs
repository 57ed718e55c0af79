//! The rules of [`Prior`].

use faer::MatRef;

use super::close;
use crate::normal::unit_to_scores;
use crate::{Coordinate, Design, Prior};

const POINTS: usize = 37;

/// Checks that a prior's maps agree with each other, with its support and with its stored form.
pub fn check_prior(prior: &dyn Prior) {
    let (size, free) = (prior.n_parameters(), prior.n_free());
    assert!((1..=size).contains(&free), "a prior needs a free parameter");
    let points = Design::Sobol
        .points(POINTS, size, 0)
        .expect("a small design");
    let unit = vecmath::packed_columns(MatRef::from_row_major_slice(&points, POINTS, size));
    let mapped = |values: &[f64], map: &dyn Fn(&mut [f64])| {
        let mut values = values.to_vec();
        map(&mut values);
        values
    };
    let physical = mapped(&unit, &|values| prior.to_physical(values));
    let scores = mapped(&unit, &unit_to_scores);
    let require = |found: &[f64], expected: &[f64], rule: &str| {
        let spread = |axis: &[f64]| {
            axis.iter()
                .fold(0.0, |most, x| (x - axis[0]).abs().max(most))
        };
        for (found, expected) in found.chunks(POINTS).zip(expected.chunks(POINTS)) {
            let tolerance = 1e-6 * spread(expected);
            let near = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance;
            assert!(found.iter().zip(expected).all(near), "{rule}");
        }
    };
    let found = mapped(&physical, &|values| prior.to_unit(values));
    require(
        &found,
        &unit[..free * POINTS],
        "to_unit must undo to_physical",
    );
    let found = mapped(&scores, &|values| prior.scores_to_physical(values));
    require(
        &found,
        &physical,
        "scores_to_physical must agree with to_physical",
    );
    let found = mapped(&physical, &|values| prior.to_scores(values));
    require(
        &found,
        &scores[..free * POINTS],
        "to_scores must undo scores_to_physical",
    );
    if let Ok(stored) = prior.stored() {
        let copy = stored.build().expect("the stored form must be valid");
        let found = mapped(&unit, &|values| copy.to_physical(values));
        require(&found, &physical, "the stored form must be the same prior");
    }
    for (parameter, axis) in physical.chunks(POINTS).enumerate() {
        let [low, high] = prior.support(parameter);
        let inside = |x: &f64| x.is_finite() && (low..=high).contains(x);
        assert!(
            axis.iter().all(inside),
            "values must be finite, and in the support"
        );
    }
    prior.to_physical(&mut []);
    for (index, point) in points.chunks(size).enumerate() {
        let alone = mapped(point, &|values| prior.to_physical(values));
        assert!(
            (0..size).all(|i| close(alone[i], physical[i * POINTS + index], 1e-12)),
            "a point must not depend on the rest of the batch"
        );
    }
    if size == 1 {
        let reach = if prior.coordinate() == Coordinate::Score {
            48
        } else {
            16
        };
        let grid: Vec<f64> = (-reach..=reach).map(|step| f64::from(step) / 4.0).collect();
        let values = mapped(&grid, &|values| prior.scores_to_physical(values));
        assert!(
            values.iter().all(|x| x.is_finite())
                && (values.is_sorted() || values.iter().rev().is_sorted()),
            "quantiles must be finite and monotone, on a score axis as far as ±12"
        );
    }
}
