//! Densities, draws and the mixture type.

use gmm::Mixture;
use gmm::covariance::{AnyCovariance, CovarianceKind, Full, Iso};
use gmm::faer::{Mat, mat};
use gmm::run_control::stream;

use crate::{assert_close, plain_logs, random_mixture};

#[test]
fn densities_match_the_textbook_formula() {
    for kind in CovarianceKind::ALL {
        for (count, dim, reach) in [
            (1, 1, 1.0),
            (4, 7, 1.0),
            (11, 9, 9.0),
            (9, 31, 0.3),
            (9, 31, 6.0),
        ] {
            let mixture = random_mixture(count, dim, kind, reach);
            let points = mixture.sample(1100, &mut stream(1, 0));
            let (top, bottom) = points.split_at_row(dim / 2);
            let found = mixture.density().log_density(&[top, bottom]).unwrap();
            let weights = mixture
                .density()
                .responsibilities(&[points.as_ref()])
                .unwrap();
            for j in (0..1100).rev().step_by(13) {
                let mut logs = plain_logs(&mixture, points.col_as_slice(j));
                let expected = vecmath::softmax_in_place(&mut logs);
                assert_close(found[j], expected, 1e-12);
                assert_close(
                    mixture.to_components().log_density(points.col_as_slice(j)),
                    expected,
                    1e-12,
                );
                (0..count).for_each(|k| assert_close(weights[(k, j)], logs[k], 1e-12));
            }
        }
    }
}

#[test]
fn a_tiny_covariance_in_70_dimensions_has_a_finite_density() {
    let tiny = Full::from_lower(70, |i, j| if i == j { 1e-10 } else { 0.0 }).unwrap();
    let means = Mat::from_fn(70, 3, |_, k| k as f64);
    let mixture = Mixture::new(vec![1.0; 3], means.as_ref(), vec![tiny; 3]).unwrap();
    let points = Mat::from_fn(70, 2, |_, j| [1.0, 0.5][j]);
    let expected = -(3f64.ln()) - 35.0 * (std::f64::consts::TAU * 1e-10).ln();
    assert_close(
        mixture.log_density(points.as_ref()).unwrap()[0],
        expected,
        1e-14,
    );
    let weights = mixture
        .density()
        .responsibilities(&[points.as_ref()])
        .unwrap();
    assert_eq!(weights, mat![[0.0, 0.5], [1.0, 0.5], [0.0, 0.0]]);
}

#[test]
fn a_bad_point_spoils_only_its_own_density() {
    for dim in [2, 30] {
        let mixture = random_mixture(4, dim, CovarianceKind::Full, 3.0);
        let points = Mat::from_fn(dim, 3, |i, j| {
            if i == 1 {
                [f64::NAN, 1e200, 0.0][j]
            } else {
                0.0
            }
        });
        let found = mixture.log_density(points.as_ref()).unwrap();
        assert!(found[0].is_nan() && found[1] == f64::NEG_INFINITY && found[2].is_finite());
        assert!(mixture.log_density(points.subrows(0, 1)).is_err());
        assert_eq!(mixture.log_density(points.subcols(0, 0)), Ok(Vec::new()));
    }
}

#[test]
fn draws_have_the_mixtures_moments() {
    let shapes = [(3, 3), (1, 2), (5, 1), (70, 11)];
    for (kind, (count, dim)) in CovarianceKind::ALL
        .into_iter()
        .flat_map(|kind| shapes.map(|shape| (kind, shape)))
    {
        let mixture = random_mixture(count, dim, kind, 2.0);
        let (draws, mean) = (mixture.sample(100_000, &mut stream(2, 0)), mixture.mean());
        for (i, j) in [(0, 0), (dim / 2, 0), (dim - 1, dim / 2), (dim - 1, dim - 1)] {
            let products = draws
                .col_iter()
                .map(|draw| (draw[i] - mean[i]) * (draw[j] - mean[j]));
            assert_close(
                products.sum::<f64>() / 1e5,
                mixture.covariance()[(i, j)],
                0.02,
            );
            assert_close(draws.row(i).iter().sum::<f64>() / 1e5, mean[i], 0.02);
        }
    }
}

#[test]
fn mixtures_are_validated_when_made_and_when_loaded() {
    let make = |weights: &[f64], mean: f64, dim| {
        Mixture::new(
            weights.to_vec(),
            mat![[0.0, mean]].as_ref(),
            vec![Iso::new(dim, 1.0).unwrap(); 2],
        )
    };
    assert_eq!(make(&[0.0, 4.0], 1.0, 1).unwrap().weights(), [0.0, 1.0]);
    for weights in [
        &[1.0][..],
        &[0.0, 0.0],
        &[-1.0, 2.0],
        &[f64::NAN, 1.0],
        &[f64::INFINITY, 1.0],
    ] {
        assert!(make(weights, 1.0, 1).is_err());
    }
    assert!(make(&[1.0, 1.0], f64::NAN, 1).is_err() && make(&[1.0, 1.0], 1.0, 2).is_err());

    let mixture = random_mixture(3, 2, CovarianceKind::Full, 1.0);
    let mut stored = serde_json::to_value(&mixture).unwrap();
    assert_eq!(
        serde_json::from_value::<Mixture<AnyCovariance>>(stored.clone()).unwrap(),
        mixture
    );
    stored["means"].as_array_mut().unwrap().pop();
    assert!(serde_json::from_value::<Mixture<AnyCovariance>>(stored).is_err());
}
