//! How a weighted sum of kernel values changes with the points.
//!
//! A kernel gives only values, so its slopes are central differences. Those of a radial kernel
//! are taken once, in r², and cost little beside the products around them.

use faer::{Mat, MatRef, unzip, zip};
use kernels::{Kernel, Lengthscale, Profile, Radial, WithLengthscale};
use vecmath::dense::product;

/// The relative step: about the cube root of the rounding error.
const STEP: f64 = 1e-5;

/// Σᵢⱼ `weights`ᵢⱼ k(aᵢ, bⱼ), differentiated by `a` and by `b`. Each result has its points' shape.
pub(crate) fn by_points(
    kernel: &dyn Kernel,
    [a, b]: [MatRef<f64>; 2],
    weights: Mat<f64>,
    spreads: &[f64],
) -> [Mat<f64>; 2] {
    match kernel.radial() {
        Some(radial) => radial_by_points(&radial, a, b, weights),
        None => [
            by_first_points(kernel, a, b, weights.as_ref(), spreads),
            by_first_points(kernel, b, a, weights.transpose(), spreads),
        ],
    }
}

/// k(aᵢ, aᵢ), differentiated by each aᵢ. `spreads` are the axes' typical sizes.
pub(crate) fn of_diagonal(kernel: &dyn Kernel, a: MatRef<f64>, spreads: &[f64]) -> Mat<f64> {
    if kernel.radial().is_some() {
        return Mat::zeros(a.nrows(), a.ncols());
    }
    differences(a, spreads, |moved| {
        let mut values = vec![0.0; a.ncols()];
        kernel.diagonal(moved, &mut values);
        values
    })
}

struct SquaredDistance;

impl Profile for SquaredDistance {
    fn at(&self, squared_distance: f64) -> f64 {
        squared_distance
    }
}

/// ∂k/∂a = 2 k′(r²) (a − b) / ℓ², so both results are products with the matrix of weights · k′.
fn radial_by_points(
    radial: &Radial,
    a: MatRef<f64>,
    b: MatRef<f64>,
    mut weights: Mat<f64>,
) -> [Mat<f64>; 2] {
    let scales = Vec::from_iter((0..a.nrows()).map(|axis| radial.lengthscale.along(axis)));
    let distance = WithLengthscale::new(SquaredDistance, Lengthscale::PerDimension(scales.clone()));
    let mut squares = Mat::zeros(a.ncols(), b.ncols());
    distance
        .expect("a kernel's own lengthscales")
        .block(a, b, squares.as_mut());
    let [mut above, mut below] = [(); 2].map(|()| vec![0.0; a.ncols()]);
    // A Gaussian profile's slope is in proportion to its value.
    let rate = (radial.profile.is_gaussian()).then(|| (radial.at(1.0) / radial.at(0.0)).ln());
    for j in 0..b.ncols() {
        let (squares, weights) = (squares.col_as_slice_mut(j), weights.col_as_slice_mut(j));
        if let Some(rate) = rate.filter(|rate| rate.is_normal()) {
            radial.profile.apply(2.0 * rate * radial.variance, squares);
            (weights.iter_mut().zip(squares)).for_each(|(weight, slope)| *weight *= *slope);
            continue;
        }
        for (values, factor) in [(&mut above, 1.0 + STEP), (&mut below, 1.0 - STEP)] {
            (values.iter_mut().zip(&*squares)).for_each(|(value, square)| *value = square * factor);
            radial.profile.apply(radial.variance, values);
        }
        let columns = squares.iter().zip(above.iter().zip(&below));
        for (weight, (square, (above, below))) in weights.iter_mut().zip(columns) {
            *weight *= (above - below) / (STEP * square).max(f64::MIN_POSITIVE);
        }
    }
    let towards = |own: MatRef<f64>, others: MatRef<f64>, weights: MatRef<f64>| {
        // A last row of ones gives the weights' sums.
        let dimension = own.nrows();
        let others = Mat::from_fn(others.ncols(), dimension + 1, |j, axis| {
            match axis < dimension {
                true => others[(axis, j)],
                false => 1.0,
            }
        });
        let sums = product(weights, others.as_ref());
        Mat::from_fn(dimension, own.ncols(), |axis, i| {
            (sums[(i, dimension)] * own[(axis, i)] - sums[(i, axis)]) / scales[axis].powi(2)
        })
    };
    [
        towards(a, b, weights.as_ref()),
        towards(b, a, weights.transpose()),
    ]
}

fn by_first_points(
    kernel: &dyn Kernel,
    a: MatRef<f64>,
    b: MatRef<f64>,
    weights: MatRef<f64>,
    spreads: &[f64],
) -> Mat<f64> {
    let mut values = Mat::zeros(a.ncols(), b.ncols());
    differences(a, spreads, |moved| {
        kernel.block(moved, b, values.as_mut());
        zip!(values.as_mut(), weights).for_each(|unzip!(value, weight)| *value *= *weight);
        let mut sums = vec![0.0; a.ncols()];
        (0..b.ncols()).for_each(|j| vecmath::add_scaled(&mut sums, 1.0, values.col_as_slice(j)));
        sums
    })
}

/// The slopes along each axis of a function that gives one value for each point.
fn differences(
    points: MatRef<f64>,
    spreads: &[f64],
    mut values: impl FnMut(MatRef<f64>) -> Vec<f64>,
) -> Mat<f64> {
    let mut slopes = Mat::zeros(points.nrows(), points.ncols());
    for (axis, spread) in spreads.iter().enumerate() {
        // A lengthscale may be far under the spread.
        let step = 0.1 * STEP * spread;
        let [above, below] = [step, -step].map(|step| {
            let mut moved = points.to_owned();
            moved
                .row_mut(axis)
                .iter_mut()
                .for_each(|value| *value += step);
            values(moved.as_ref())
        });
        for (i, (above, below)) in above.iter().zip(below).enumerate() {
            slopes[(axis, i)] = (above - below) / (2.0 * step);
        }
    }
    slopes
}
