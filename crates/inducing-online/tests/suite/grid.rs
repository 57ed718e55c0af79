use inducing_online::faer::{Mat, mat};
use inducing_online::kernels::{Kernel, Matern32, SqExponential, matrix};
use inducing_online::run_control::Silent;
use inducing_online::{Error, OnlineSelector, OnlineState, UniGrid, UniformGrid};

use crate::{gaussian, uniform};

#[test]
fn the_grid_spans_all_that_was_seen() {
    let mut state = UniGrid::new(3)
        .unwrap()
        .start(mat![[0.0, 1.0], [7.0, 7.0]].as_ref(), 0)
        .unwrap();
    // A constant column has one point.
    assert_eq!(
        state.points().unwrap(),
        mat![[0.0, 0.5, 1.0], [7.0, 7.0, 7.0]]
    );
    state.update(mat![[-1.0], [9.0]].as_ref()).unwrap();
    let expected = mat![
        [-1.0, -1.0, -1.0, 0.0, 0.0, 0.0, 1.0, 1.0, 1.0],
        [7.0, 8.0, 9.0, 7.0, 8.0, 9.0, 7.0, 8.0, 9.0]
    ];
    assert_eq!(state.points().unwrap(), expected);
    let grid = state.grid().unwrap();
    for j in 0..9 {
        assert_eq!(grid.point(j as u128).unwrap(), expected.col_as_slice(j));
    }
    assert_eq!(
        (grid.point(9), grid.point_at(&[0, 3]), grid.point_at(&[0])),
        (None, None, None)
    );

    let points = uniform(3, 2501, 0);
    let grid = UniGrid::new(2)
        .unwrap()
        .start(points.as_ref(), 0)
        .unwrap()
        .grid()
        .unwrap();
    for axis in 0..3 {
        assert_eq!(Some(grid.lower()[axis]), points.row(axis).min());
        assert_eq!(Some(grid.upper()[axis]), points.row(axis).max());
    }
}

#[test]
fn narrow_ranges_repeat_no_point() {
    let axes = |upper: f64, m| {
        UniformGrid::new(&[1.0], &[upper], m)
            .unwrap()
            .axes()
            .unwrap()
    };
    assert_eq!(axes(1f64.next_up(), 10), [[1.0, 1f64.next_up()]]);
    assert!(axes(1.0 + 1e-14, 1000)[0].is_sorted_by(|a, b| a < b));
    assert_eq!(axes(2.0, 1), [[1.5]]);
    assert_eq!(UniformGrid::new(&[1.0], &[0.0], 2), Err(Error::Bounds(0)));
    assert!(
        UniformGrid::new(&[f64::NAN], &[0.0], 2).is_err() && UniformGrid::new(&[], &[], 2).is_err()
    );
}

#[test]
fn a_vast_grid_is_indexed_but_not_listed() {
    let state = UniGrid::new(10)
        .unwrap()
        .start(uniform(30, 5, 0).as_ref(), 0)
        .unwrap();
    assert!(
        state
            .points()
            .unwrap_err()
            .to_string()
            .contains("1e30 points is too large to list")
    );
    let grid = state.grid().unwrap();
    assert_eq!(grid.count(), None);
    assert_eq!(grid.point(10u128.pow(30) - 1).unwrap(), grid.upper());
    assert_eq!(grid.kronecker_factors(&SqExponential).unwrap().len(), 30);
    assert!(grid.kernel_matrix(&SqExponential).is_err());
    let long = UniformGrid::new(&[0.0], &[1.0], usize::MAX).unwrap();
    assert!(long.axes().is_err() && long.kronecker_factors(&SqExponential).is_err());
}

/// Separable, but not stationary.
struct Brownian;

impl Kernel for Brownian {
    fn value(&self, a: &[f64], b: &[f64]) -> f64 {
        a.iter().zip(b).map(|(a, b)| a.min(*b)).product()
    }

    fn is_separable(&self) -> bool {
        true
    }
}

#[test]
fn the_kronecker_path_gives_the_kernel_matrix() {
    let grid = UniformGrid::new(&[0.0, 1.0, 2.0, 0.5], &[1.0, 3.0, 2.0, 0.7], 5).unwrap();
    let points = grid.points().unwrap();
    let scaled = SqExponential
        .with_lengthscales(vec![0.3, 1.0, 2.0, 0.1])
        .unwrap();
    let product = scaled.with_variance(3.0).unwrap().times(gaussian(2.0));
    let kernels: [&dyn Kernel; 3] = [&product, &Brownian, &Matern32];
    for kernel in kernels {
        let expected = matrix(kernel, points.as_ref(), points.as_ref()).unwrap();
        assert!((grid.kernel_matrix(kernel).unwrap() - &expected).norm_max() < 1e-14);
        let mut by_rows = Mat::zeros(125, 125);
        grid.fill_kernel_matrix(kernel, by_rows.as_mut().transpose_mut(), &Silent)
            .unwrap();
        assert!((by_rows - &expected).norm_max() < 1e-14);
    }
    let factors = grid.kronecker_factors(&product).unwrap();
    assert_eq!(Vec::from_iter(factors.iter().map(Mat::nrows)), [5, 5, 1, 5]);
    assert_eq!(grid.kronecker_factors(&Matern32), Err(Error::NotSeparable));
}
