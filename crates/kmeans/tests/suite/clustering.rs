use faer::{Mat, mat};
use kmeans::{Clustering, Error, KMeans};
use run_control::{Cancelled, Progress, Silent};

use crate::{awkward, least, squared_distances, uniform};

fn fit(settings: KMeans, points: &Mat<f64>) -> Clustering {
    settings.fit(points.as_ref(), &Silent).unwrap()
}

#[test]
fn labels_and_error_belong_to_the_centres() {
    for (dimension, count, clusters) in [
        (1, 6000, 50),
        (2, 20, 20),
        (3, 9000, 2),
        (8, 3000, 40),
        (19, 700, 60),
    ] {
        for points in awkward(&uniform(dimension, count, 3)) {
            let found = fit(KMeans::new(clusters).max_iterations(6), &points);
            let mut total = 0.0;
            for (j, &label) in found.labels.iter().enumerate() {
                let distances = squared_distances(found.centres.as_ref(), points.col_as_slice(j));
                assert!(distances[label] <= least(&distances).1 * (1.0 + 1e-13));
                total += distances[label];
            }
            assert!((found.mse - total / count as f64).abs() <= 1e-10 * found.mse);
            assert!((0..found.centres.ncols()).all(|label| found.labels.contains(&label)));
        }
    }
}

#[test]
fn each_iteration_moves_the_centres_to_the_weighted_means() {
    let points = uniform(5, 4000, 4);
    let weights: Vec<f64> = (0..4000).map(|j| f64::from(j % 4) * 1e300).collect();
    let after = |steps| {
        fit(
            KMeans::new(30)
                .weights(&weights)
                .tolerance(0.0)
                .max_iterations(steps),
            &points,
        )
    };
    for steps in [0, 1, 3, 7] {
        let (before, next) = (after(steps), after(steps + 1));
        assert!(next.mse < before.mse && next.iterations == steps + 1 && !next.converged);
        for (label, centre) in next.centres.col_iter().enumerate() {
            let members = || (0..4000).filter(|&j| before.labels[j] == label);
            let total: f64 = members().map(|j| weights[j]).sum();
            for (i, value) in centre.iter().enumerate() {
                let mean: f64 = members().map(|j| weights[j] / total * points[(i, j)]).sum();
                assert!((value - mean).abs() < 1e-12);
            }
        }
    }
}

#[test]
fn amended_sums_follow_the_same_path_as_fresh_ones() {
    // Weights, even equal ones, make every iteration sum all the points again.
    let ones = vec![1.0; 5000];
    for points in awkward(&uniform(3, 5000, 8)) {
        let settings = KMeans::new(12).tolerance(1e-6).max_iterations(15);
        let (amended, fresh) = (
            fit(settings, &points),
            fit(settings.weights(&ones), &points),
        );
        assert_eq!(amended.iterations, fresh.iterations);
        assert!((amended.mse - fresh.mse).abs() <= 1e-7 * fresh.mse);
    }
}

#[test]
fn tight_clusters_in_sorted_order_are_all_found() {
    for (size, seed) in [(10, 0), (100, 1), (3000, 2), (3000, 3)] {
        let noise = uniform(2, 10 * size, seed);
        let points = Mat::from_fn(2, 10 * size, |i, j| {
            (j / size) as f64 + 0.01 * noise[(i, j)]
        });
        let found = fit(KMeans::new(10).seed(seed), &points);
        assert!(found.converged && found.mse < 1e-4);
    }
}

#[test]
fn clusters_too_far_apart_for_single_precision_share_the_seeds() {
    for count in [600, 3000] {
        let near = uniform(3, count, 9);
        let points = Mat::from_fn(3, count, |i, j| near[(i, j)] + 1e9 * (j % 2) as f64);
        let centres = fit(KMeans::new(60).max_iterations(0), &points).centres;
        let far = centres.row(0).iter().filter(|&&x| x > 2.0).count();
        assert!((22..=38).contains(&far), "{far} of 60");
    }
}

#[test]
fn a_lone_distant_point_gets_a_centre() {
    let mut points = uniform(2, 50_000, 5);
    points[(0, 49_999)] = 1e4;
    assert!(fit(KMeans::new(3), &points).mse < 1.0);
}

#[test]
fn there_are_no_more_centres_than_distinct_points_with_weight() {
    for count in [6, 6000] {
        let points = Mat::from_fn(1, count, |_, j| (2 * j / count) as f64);
        let found = fit(KMeans::new(3), &points);
        assert_eq!((found.centres.ncols(), found.mse), (2, 0.0));
    }
    let found = fit(
        KMeans::new(3).weights(&[0.0, 2.0, 0.0]),
        &mat![[1.0, 2.0, 3.0]],
    );
    assert_eq!(found.centres, mat![[2.0]]);
}

#[test]
fn threads_and_strides_change_nothing() {
    let points = uniform(4, 40_000, 6);
    let settings = KMeans::new(60).max_iterations(8).seed(9);
    let on = |threads| {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap();
        pool.install(|| fit(settings, &points))
    };
    assert_eq!(on(1), on(2));
    let by_rows = points.transpose().to_owned();
    assert_eq!(on(1), settings.fit(by_rows.transpose(), &Silent).unwrap());
}

#[test]
fn bad_input_is_named() {
    let points = mat![[0.0, 1.0], [2.0, 3.0]];
    let error =
        |settings: KMeans, points: &Mat<f64>| settings.fit(points.as_ref(), &Silent).unwrap_err();
    let one = KMeans::new(1);
    assert_eq!(error(KMeans::new(0), &points), Error::NoClusters);
    assert_eq!(
        error(KMeans::new(3), &points),
        Error::TooFewPoints {
            clusters: 3,
            points: 2
        }
    );
    assert_eq!(error(one, &Mat::zeros(0, 2)), Error::NoDimensions);
    assert_eq!(
        error(one, &mat![[0.0, f64::NAN], [2.0, 3.0]]),
        Error::NonFinite {
            point: 1,
            coordinate: 0
        }
    );
    assert_eq!(error(one, &mat![[0.0, -1e200]]), Error::Scale(1e200));
    assert_eq!(error(one, &mat![[0.0, 1e-200]]), Error::Scale(1e-200));
    assert_eq!(
        error(one.weights(&[1.0]), &points),
        Error::WeightCount {
            weights: 1,
            points: 2
        }
    );
    assert_eq!(
        error(one.weights(&[1.0, -1.0]), &points),
        Error::InvalidWeight {
            point: 1,
            value: -1.0
        }
    );
    assert_eq!(error(one.weights(&[0.0, 0.0]), &points), Error::ZeroWeights);
    assert!(matches!(
        error(one.tolerance(f64::NAN), &points),
        Error::InvalidTolerance(_)
    ));
}

#[test]
fn an_observer_can_cancel() {
    let observer = |progress: Progress| {
        if progress.done < 2 {
            Ok(())
        } else {
            Err(Cancelled)
        }
    };
    let result = KMeans::new(20).fit(uniform(3, 2000, 7).as_ref(), &observer);
    assert_eq!(result, Err(Error::Cancelled(Cancelled)));
}
