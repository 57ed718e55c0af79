//! EM.

use gmm::covariance::{AnyCovariance, Covariance, CovarianceKind, Full, Iso};
use gmm::faer::{Mat, mat};
use gmm::run_control::{Silent, stream};
use gmm::{Em, Mixture, Sums, VarianceFloor};
use rand::RngExt;

use crate::{assert_close, plain_logs, random_mixture};

#[test]
fn sums_match_plain_loops_and_add() {
    for (kind, dim) in [
        (CovarianceKind::Full, 3),
        (CovarianceKind::Full, 27),
        (CovarianceKind::Diag, 11),
        (CovarianceKind::Diag, 53),
    ] {
        let mixture = random_mixture(4, dim, kind, 1.5);
        let (points, density) = (mixture.sample(1500, &mut stream(1, 0)), mixture.density());
        let [mut sums, rest] = [points.subcols(0, 1201), points.subcols(1201, 299)].map(|part| {
            let mut sums = density.empty_sums();
            density.accumulate(&[part], &mut sums).unwrap();
            serde_json::from_str::<Sums>(&serde_json::to_string(&sums).unwrap()).unwrap()
        });
        sums.add(&rest).unwrap();
        let (k, i, j) = (2, dim - 1, if kind.is_diagonal() { dim - 1 } else { 1 });
        let mut expected = [0.0; 4];
        for point in (0..1500).map(|n| points.col_as_slice(n)) {
            let mut weights = plain_logs(&mixture, point);
            let (log, gap) = (vecmath::softmax_in_place(&mut weights), |i: usize| {
                point[i] - mixture.component_mean(k)[i]
            });
            vecmath::add_scaled(
                &mut expected,
                1.0,
                &[
                    log,
                    weights[k],
                    weights[k] * gap(i),
                    weights[k] * gap(i) * gap(j),
                ],
            );
        }
        let found = [
            sums.log_likelihood(),
            sums.weight(k),
            sums.first_moment(k)[i],
            sums.second_moment(k, j, i),
        ];
        (0..4).for_each(|at| assert_close(found[at], expected[at], 1e-11));
        assert_eq!(sums.n_points(), 1500);
        assert!(
            sums.add(&random_mixture(5, dim, kind, 1.0).density().empty_sums())
                .is_err()
        );
    }
}

#[test]
fn the_likelihood_rises_past_that_of_the_truth() {
    for kind in CovarianceKind::ALL {
        let truth = random_mixture(3, 4, kind, 3.0);
        let points = truth.sample(3000, &mut stream(1, 0));
        let fitted = Em::<AnyCovariance>::new(3, kind)
            .starts(3)
            .fit(points.as_ref(), &Silent)
            .unwrap();
        assert!(
            fitted.converged
                && fitted
                    .history
                    .windows(2)
                    .all(|pair| pair[1] > pair[0] - 1e-12)
        );
        let of_truth = truth
            .log_density(points.as_ref())
            .unwrap()
            .iter()
            .sum::<f64>()
            / 3000.0;
        assert!((0.0..0.03).contains(&(fitted.history.last().unwrap() - of_truth)));
    }
}

#[test]
fn an_absolute_floor_is_the_variance_of_a_lone_point() {
    let em = Em::<Iso>::new(2, ()).floor(VarianceFloor::Absolute(0.1));
    let fitted = em.fit(mat![[9999.0, 0.0]].as_ref(), &Silent).unwrap();
    assert_eq!(fitted.mixture.covariances(), [Iso::new(1, 0.1).unwrap(); 2]);
}

#[test]
fn repeated_points_do_not_collapse() {
    let mut rng = stream(3, 0);
    let points = Mat::from_fn(1, 110, |_, j| {
        if j < 100 {
            rng.sample(rand_distr::StandardNormal)
        } else {
            10.0
        }
    });
    let fitted = Em::<Full>::new(2, ())
        .fit(points.as_ref(), &Silent)
        .unwrap();
    assert!(fitted.history.iter().all(|value| value.is_finite()));
    assert_close(
        fitted.mixture.weights().iter().copied().fold(1.0, f64::min),
        1.0 / 11.0,
        1e-9,
    );

    let same = Em::<Full>::new(3, ())
        .fit(Mat::full(2, 9, 7.0).as_ref(), &Silent)
        .unwrap();
    assert_eq!((same.mixture.mean(), same.dropped), (vec![7.0, 7.0], 2));
}

#[test]
fn the_reported_likelihood_is_the_returned_models() {
    let mut rng = stream(4, 0);
    let points = Mat::from_fn(2, 300, |_, _| rng.random::<f64>());
    let em = Em::<Full>::new(5, ()).max_iterations(7);
    let [one, ten] = [1, 10].map(|starts| {
        em.clone()
            .starts(starts)
            .fit(points.as_ref(), &Silent)
            .unwrap()
    });
    let total: f64 = ten
        .mixture
        .log_density(points.as_ref())
        .unwrap()
        .iter()
        .sum();
    assert_close(*ten.history.last().unwrap(), total / 300.0, 1e-13);
    assert!(ten.history.last() > one.history.last());
}

#[test]
fn saving_and_threads_change_no_bit() {
    let points = random_mixture(4, 3, CovarianceKind::Full, 1.0).sample(9000, &mut stream(1, 0));
    let em = |iterations| {
        Em::<Full>::new(4, ())
            .tolerance(0.0)
            .max_iterations(iterations)
    };
    let fit = |iterations, threads| {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap();
        pool.install(|| {
            em(iterations)
                .fit(points.as_ref(), &Silent)
                .unwrap()
                .mixture
        })
    };
    let loaded: Mixture =
        serde_json::from_str(&serde_json::to_string(&fit(5, 1)).unwrap()).unwrap();
    assert_eq!(
        em(5)
            .resume(loaded, points.as_ref(), &Silent)
            .unwrap()
            .mixture,
        fit(10, 2)
    );
}

#[test]
fn units_offsets_and_a_constant_coordinate_change_no_weight() {
    let points = random_mixture(3, 3, CovarianceKind::Full, 2.0).sample(900, &mut stream(1, 0));
    let moved = Mat::from_fn(4, 900, |i, j| match i {
        3 => 1e9,
        _ => points[(i, j)] * [1e-8, 1e8, 1.0][i] + [0.0, 0.0, 1e6][i],
    });
    let [plain, moved] = [points, moved].map(|points| {
        Em::<Full>::new(3, ())
            .fit(points.as_ref(), &Silent)
            .unwrap()
            .mixture
    });
    for k in 0..3 {
        assert_close(moved.weights()[k], plain.weights()[k], 1e-8);
        assert_close(
            moved.covariances()[k].entry(0, 1),
            plain.covariances()[k].entry(0, 1),
            1e-8,
        );
    }
}

#[test]
fn bad_input_is_named() {
    let mut points = mat![[0.0, 1.0, 2.0]];
    let refusal =
        |em: Em<Full>, points: &Mat<f64>| em.fit(points.as_ref(), &Silent).unwrap_err().to_string();
    assert!(refusal(Em::new(0, ()), &points).contains("components"));
    assert!(refusal(Em::new(4, ()), &points).contains("there are 3"));
    assert!(refusal(Em::new(2, ()).tolerance(f64::NAN), &points).contains("tolerance"));
    assert!(
        refusal(Em::new(2, ()).floor(VarianceFloor::Absolute(-1.0)), &points).contains("floor")
    );
    for bad in [f64::NAN, f64::INFINITY, 1e200] {
        points[(0, 2)] = bad;
        assert!(refusal(Em::new(2, ()), &points).starts_with("point 2"));
    }
}
