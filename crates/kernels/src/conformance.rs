//! Checks for an implementation of [`Kernel`], to call from its tests.

use faer::{Mat, MatRef};
use vecmath::{dense, packed_columns};

use crate::Kernel;

/// Relative to the largest variance.
const TOLERANCE: f64 = 1e-11;

/// Panics, with the reason, unless `kernel` is a valid kernel on points of this dimension and all
/// its methods agree with [`Kernel::value`].
///
/// The points lie in [−1, 1] on each axis; some are equal and some nearly so.
pub fn check(kernel: &dyn Kernel, dimension: usize) {
    let points = Mat::from_fn(dimension, 45, |axis, j| {
        let spread = |j: usize| ((1 + axis * 45 + j).pow(2) as f64).sin();
        match j {
            43 => spread(0),
            44 => spread(1) + 1e-9,
            _ => spread(j),
        }
    });
    check_on(kernel, points.as_ref());
}

/// [`check`] on points of your own, at least two.
pub fn check_on(kernel: &dyn Kernel, points: MatRef<'_, f64>) {
    let (dimension, count) = points.shape();
    kernel
        .check_dimension(dimension)
        .expect("the kernel accepts this dimension");
    let packed = packed_columns(points);
    let columns: Vec<&[f64]> = packed.chunks(dimension).collect();
    let values = Mat::from_fn(count, count, |i, j| kernel.value(columns[i], columns[j]));
    let largest = (0..count).map(|i| values[(i, i)]).fold(0.0, f64::max);
    let expected = Expected {
        values,
        tolerance: TOLERANCE * largest,
    };
    expected.matches("symmetry", |i, j| expected.values[(j, i)]);
    let (eigenvalues, _) = dense::symmetric_eigen(expected.values.as_ref()).expect("finite values");
    assert!(
        eigenvalues[0] >= -expected.tolerance * count as f64,
        "the kernel is not positive semi-definite: it has the eigenvalue {}",
        eigenvalues[0]
    );
    check_blocks(kernel, points, &columns, &expected);
    check_claims(kernel, &columns, &expected);
}

struct Expected {
    values: Mat<f64>,
    tolerance: f64,
}

impl Expected {
    fn matches(&self, what: &str, found: impl Fn(usize, usize) -> f64) {
        for j in 0..self.values.ncols() {
            for i in 0..self.values.nrows() {
                let (found, value) = (found(i, j), self.values[(i, j)]);
                assert!(
                    (found - value).abs() <= self.tolerance,
                    "{what} gives {found} for points {i} and {j}, but their value is {value}"
                );
            }
        }
    }
}

fn check_blocks(
    kernel: &dyn Kernel,
    points: MatRef<'_, f64>,
    columns: &[&[f64]],
    expected: &Expected,
) {
    let count = columns.len();
    let unwritten = || Mat::from_fn(count, count, |_, _| f64::NAN);

    let mut diagonal = vec![f64::NAN; count];
    kernel.diagonal(points, &mut diagonal);
    expected.matches("`diagonal`", |i, j| {
        if i == j {
            diagonal[i]
        } else {
            expected.values[(i, j)]
        }
    });

    let mut out = unwritten();
    kernel.block(points, points, out.as_mut());
    expected.matches("`block`", |i, j| out[(i, j)]);

    let (mut out, by_rows) = (unwritten(), points.transpose().to_owned());
    let strided = by_rows.transpose();
    kernel.block(strided, strided, out.as_mut().transpose_mut());
    expected.matches("`block` on row-major matrices", |i, j| out[(j, i)]);

    let prepared = kernel.prepare(points);
    for split in [0, 1, count / 2] {
        let mut out = unwritten();
        let (top, bottom) = out.as_mut().split_at_row_mut(split);
        prepared.block(0, points, top);
        prepared.block(split, points, bottom);
        expected.matches("a prepared block", |i, j| out[(i, j)]);
    }

    let mut out = unwritten();
    for (j, point) in columns.iter().enumerate() {
        prepared.column(0, point, out.col_as_slice_mut(j));
    }
    expected.matches("a prepared column", |i, j| out[(i, j)]);
}

fn check_claims(kernel: &dyn Kernel, columns: &[&[f64]], expected: &Expected) {
    let axes = 0..columns[0].len();
    if let Some(radial) = kernel.radial() {
        let squared_distance = |i: usize, j: usize| {
            let gap = |axis| (columns[i][axis] - columns[j][axis]) / radial.lengthscale.along(axis);
            axes.clone().map(|axis: usize| gap(axis).powi(2)).sum()
        };
        expected.matches("`radial`", |i, j| radial.at(squared_distance(i, j)));
        if radial.profile.is_decreasing() {
            let along = |step: i32| radial.at(1.1f64.powi(step));
            let rises = (-200..200).any(|step| along(step + 1) > along(step) + expected.tolerance);
            assert!(!rises, "the profile rises, but says that it decreases");
        }
    }
    if kernel.is_separable() {
        let (base, variance) = (columns[0], expected.values[(0, 0)]);
        let moved = |i: usize, axis: usize| {
            let mut point = base.to_vec();
            point[axis] = columns[i][axis];
            point
        };
        expected.matches("the product over dimensions", |i, j| {
            let factor = |axis| kernel.value(&moved(i, axis), &moved(j, axis)) / variance;
            variance * axes.clone().map(factor).product::<f64>()
        });
    }
}
