//! Labels along a series.

use gmm::faer::{Mat, mat};
use gmm::relabel;
use gmm::run_control::stream;
use rand::RngExt;

use crate::assert_close;

/// The least total distance over every way to give the points from `next` on an unused label.
fn least_by_enumeration(
    distance: &dyn Fn(usize, usize) -> f64,
    next: usize,
    points: usize,
    free: &[usize],
) -> f64 {
    let with_label = |&label: &usize| {
        let rest: Vec<usize> = free
            .iter()
            .copied()
            .filter(|other| *other != label)
            .collect();
        distance(next, label) + least_by_enumeration(distance, next + 1, points, &rest)
    };
    if next == points {
        0.0
    } else {
        free.iter().map(with_label).fold(f64::INFINITY, f64::min)
    }
}

#[test]
fn each_step_is_an_optimal_assignment() {
    let mut rng = stream(1, 0);
    for case in 0..120 {
        let count = 1 + case % 6;
        let [before, after] =
            [6, count].map(|count| Mat::from_fn(2, count, |_, _| rng.random::<f64>()));
        let labels = relabel(&[before.as_ref(), after.as_ref()]).unwrap();
        assert_eq!(labels[0], [0, 1, 2, 3, 4, 5]);
        let distance = |point, label| {
            vecmath::squared_distance(after.col_as_slice(point), before.col_as_slice(label)).sqrt()
        };
        let total = (0..count)
            .map(|point| distance(point, labels[1][point]))
            .sum();
        assert_close(
            total,
            least_by_enumeration(&distance, 0, count, &labels[0]),
            1e-12,
        );
    }
}

#[test]
fn solutions_may_appear_vanish_and_return() {
    let steps = [
        mat![[0.0]],
        mat![[5.0, 0.1]],
        Mat::zeros(1, 0),
        mat![[f64::NAN, 0.2]],
        mat![[0.3, 5.1]],
    ];
    let labels = relabel(&steps.each_ref().map(|step| step.as_ref())).unwrap();
    assert_eq!(
        labels,
        [vec![0], vec![1, 0], vec![], vec![1, 0], vec![0, 1]]
    );
    assert!(relabel(&[steps[0].as_ref(), Mat::zeros(2, 1).as_ref()]).is_err());
}
