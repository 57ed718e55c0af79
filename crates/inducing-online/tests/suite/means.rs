use inducing_online::faer::{Mat, MatRef, mat};
use inducing_online::kernels::{Kernel, SqExponential};
use inducing_online::{Error, OnlineSelector, OnlineState, StreamKMeans, Webscale};
use kmeans::NearestCentres;

use crate::{Opaque, gaussian, in_batches, uniform};

fn mse(centres: MatRef<f64>, points: MatRef<f64>) -> f64 {
    let found = NearestCentres::from_centres(centres).nearest_each(points);
    found
        .iter()
        .map(|nearest| nearest.squared_distance)
        .sum::<f64>()
        / found.len() as f64
}

#[test]
fn webscale_steps_by_one_over_the_count() {
    let mut state = Webscale::new(2)
        .unwrap()
        .start_from(mat![[0.0, 10.0]].as_ref(), 0)
        .unwrap();
    // 5.5 goes to the centre that was nearer before the batch moved either.
    state.update(mat![[4.0, 5.0, 5.5]].as_ref()).unwrap();
    assert_eq!(state.points().unwrap(), mat![[3.0, 7.75]]);
    state.update(mat![[-1.0]].as_ref()).unwrap();
    assert_eq!(state.points().unwrap(), mat![[2.0, 7.75]]);
}

#[test]
fn one_centre_is_the_mean_of_every_batch_with_the_first() {
    let points = uniform(2, 3000, 0);
    let mean = Mat::from_fn(2, 1, |axis, _| points.row(axis).sum() / 3000.0);
    for size in [1, 100, 3000] {
        let webscale = in_batches(&Webscale::new(1).unwrap(), points.as_ref(), size);
        let stream = in_batches(&StreamKMeans::new(1).unwrap(), points.as_ref(), size);
        assert!((webscale.points().unwrap() - &mean).norm_max() < 1e-13);
        assert!((stream.points().unwrap() - &mean).norm_max() < 1e-13);
    }
}

#[test]
fn webscale_waits_for_enough_different_points() {
    let selector = Webscale::new(3).unwrap();
    let mut state = selector
        .start(mat![[0.0, 0.0, 1.0, 1.0]].as_ref(), 0)
        .unwrap();
    assert_eq!(state.points().unwrap(), mat![[0.0, 1.0]]);
    assert!(state.update(mat![[1e120, 2e120]].as_ref()).is_err());
    state.update(mat![[50.0, 0.25]].as_ref()).unwrap();
    assert_eq!(state.points().unwrap(), mat![[0.25 / 3.0, 1.0, 50.0]]);
    let error = selector
        .start_from(uniform(1, 4, 0).as_ref(), 0)
        .unwrap_err();
    assert_eq!(error, Error::TooManyPoints { count: 4, most: 3 });
}

#[test]
fn both_end_near_m_and_beat_a_random_subset() {
    for (dimension, count, m, size) in [
        (8, 20_000, 500, 100),
        (1, 5000, 20, 1),
        (2, 700, 500, 100),
        (50, 4000, 50, 4000),
    ] {
        let points = uniform(dimension, count, 1);
        let points = points.as_ref();
        let stream = in_batches(&StreamKMeans::new(m).unwrap(), points, size)
            .points()
            .unwrap();
        let webscale = in_batches(&Webscale::new(m).unwrap(), points, size)
            .points()
            .unwrap();
        assert!((m..=m + m / 10).contains(&stream.ncols()) && webscale.ncols() == m);
        for centres in [stream, webscale] {
            let ratio =
                mse(centres.as_ref(), points) / mse(points.subcols(0, centres.ncols()), points);
            assert!(ratio < 0.9, "{ratio} in dimension {dimension}");
        }
    }
}

#[test]
fn stream_k_means_recovers_from_a_first_batch_of_equal_points() {
    let mut state = StreamKMeans::new(100)
        .unwrap()
        .start(Mat::zeros(2, 200).as_ref(), 0)
        .unwrap();
    assert_eq!(state.points().unwrap().ncols(), 1);
    for seed in 0..30 {
        state.update(uniform(2, 200, seed).as_ref()).unwrap();
        assert!((100..=110).contains(&state.points().unwrap().ncols()));
    }
}

#[test]
fn sorted_data_are_covered() {
    let points = Mat::from_fn(1, 50_000, |_, j| j as f64 / 50_000.0);
    let (points, best) = (points.as_ref(), 1.0 / (12.0 * 50.0 * 50.0));
    for size in [1, 1000, 50_000] {
        let centres = in_batches(&StreamKMeans::new(50).unwrap(), points, size)
            .points()
            .unwrap();
        let ratio = mse(centres.as_ref(), points) / best;
        assert!(ratio < 1.6, "{ratio} in batches of {size}");
    }
    let centres = Webscale::new(50).unwrap().select(points, 0).unwrap();
    assert!(mse(centres.as_ref(), points) < 1.6 * best);
}

#[test]
fn a_kernel_sets_the_distance() {
    let points = uniform(2, 3000, 2);
    let narrow = SqExponential.with_lengthscales(vec![0.5, 1e4]).unwrap();
    let selector = StreamKMeans::new(20).unwrap();
    let moving = in_batches(
        &selector.clone().kernel(narrow.clone()),
        points.as_ref(),
        100,
    );
    let fixed = in_batches(
        &selector.clone().kernel(Opaque(narrow.into())),
        points.as_ref(),
        100,
    );
    let along_first = |centres: &Mat<f64>| mse(centres.subrows(0, 1), points.subrows(0, 1));
    let (moving, fixed) = (moving.points().unwrap(), fixed.points().unwrap());
    // A random subset of 20 would give about 1.4e-3.
    assert!(along_first(&moving) < 3e-4 && along_first(&fixed) < 5e-4);
    assert_eq!(mse(points.as_ref(), fixed.as_ref()), 0.0);

    // Every distance under this kernel is the same.
    let flat = in_batches(&selector.kernel(gaussian(1e-9)), points.as_ref(), 100);
    assert!((20..=22).contains(&flat.points().unwrap().ncols()));
}

#[test]
fn units_change_nothing() {
    let points = uniform(3, 2000, 3);
    let selector = StreamKMeans::new(30).unwrap();
    let centres = in_batches(&selector, points.as_ref(), 100)
        .points()
        .unwrap();
    for factor in [2f64.powi(-200), 2f64.powi(400)] {
        let scaled = in_batches(&selector, (&points * factor).as_ref(), 100);
        assert_eq!(scaled.points().unwrap(), &centres * factor);
    }
}
