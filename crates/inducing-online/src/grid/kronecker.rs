//! The kernel matrix of a grid, which for a separable kernel is a Kronecker product.

use faer::{Mat, MatMut};
use kernels::Kernel;
use run_control::{Observer, Silent, Stage, for_each_chunk};
use vecmath::{LANES, Simd, Vector, with_simd};

use crate::{Error, UniformGrid};

/// Columns in one piece of parallel work.
const PIECE: usize = 64;

impl UniformGrid {
    /// Matrices K₀, K₁, …, one per dimension, whose Kronecker product is the grid's kernel matrix.
    pub fn kronecker_factors(&self, kernel: &dyn Kernel) -> Result<Vec<Mat<f64>>, Error> {
        kernel.check_dimension(self.shape().len())?;
        if !kernel.is_separable() {
            return Err(Error::NotSeparable);
        }
        let add_square = |total: usize, &size: &usize| total.checked_add(size.checked_mul(size)?);
        self.listable(self.shape().iter().try_fold(0, add_square))?;
        let axes = self.axes()?;

        // Each factor is the kernel along a line through one corner, where no factor may vanish.
        // The corner furthest from the origin suits polynomial kernels too.
        let outer = |(&low, &high): (&f64, &f64)| if low.abs() > high.abs() { low } else { high };
        let base: Vec<f64> = self.lower().iter().zip(self.upper()).map(outer).collect();
        let variance = kernel.value(&base, &base);
        if !variance.is_normal() {
            return Err(Error::NotSeparable);
        }
        let factor = |axis: usize| {
            let coordinate = |i: usize, j: usize| if i == axis { axes[i][j] } else { base[i] };
            let line = Mat::from_fn(axes.len(), axes[axis].len(), coordinate);
            let mut factor = kernels::matrix(kernel, line.as_ref(), line.as_ref())?;
            if axis > 0 {
                faer::zip!(&mut factor).for_each(|faer::unzip!(value)| *value /= variance);
            }
            Ok(factor)
        };
        (0..axes.len()).map(factor).collect()
    }

    /// The kernel matrix of the grid's points.
    pub fn kernel_matrix(&self, kernel: &dyn Kernel) -> Result<Mat<f64>, Error> {
        let count = self.listable_count()?;
        let mut out = kernels::zero_matrix(count, count)?;
        self.fill_kernel_matrix(kernel, out.as_mut(), &Silent)?;
        Ok(out)
    }

    /// Writes [`kernel_matrix`](Self::kernel_matrix) to `out`. Panics if it has another shape.
    pub fn fill_kernel_matrix(
        &self,
        kernel: &dyn Kernel,
        out: MatMut<'_, f64>,
        observer: &dyn Observer,
    ) -> Result<(), Error> {
        let count = self.listable_count()?;
        assert_eq!(out.shape(), (count, count));
        // The matrix is symmetric, so it may be written along whichever side adjoins.
        let out = if out.row_stride() == 1 {
            out
        } else {
            out.transpose_mut()
        };
        let factors_help = out.row_stride() == 1 && !self.shape().contains(&count);
        let Some(Ok(factors)) = factors_help.then(|| self.kronecker_factors(kernel)) else {
            let points = self.points()?;
            let points = points.as_ref();
            return Ok(kernels::fill_matrix(kernel, points, points, out, observer)?);
        };
        let stage = Stage::begin(observer, "kernel matrix", count)?;
        let out = out.try_as_col_major_mut().expect("the stride is 1");
        let mut columns: Vec<&mut [f64]> = out
            .col_iter_mut()
            .map(|column| column.as_slice_mut())
            .collect();
        Ok(for_each_chunk(&mut columns, PIECE, |piece, columns| {
            for (j, column) in columns.iter_mut().enumerate() {
                product_column(&factors, piece * PIECE + j, column);
            }
            stage.advance(columns.len())
        })?)
    }
}

/// Writes one column of the Kronecker product of `factors`.
fn product_column(factors: &[Mat<f64>], mut index: usize, out: &mut [f64]) {
    // The product of the later factors grows at the start of `out`.
    let mut len = 1;
    out[0] = 1.0;
    with_simd!(|simd| for factor in factors.iter().rev() {
        let weights = factor.col_as_slice(index % factor.ncols());
        index /= factor.ncols();
        let (done, rest) = out.split_at_mut(len);
        for (target, &weight) in rest.chunks_mut(len).zip(&weights[1..]) {
            for (target, values) in target.chunks_mut(LANES).zip(done.chunks(LANES)) {
                (simd.load_partial(values, 0.0) * weight).store_partial(target);
            }
        }
        done.iter_mut().for_each(|value| *value *= weights[0]);
        len *= weights.len();
    });
}
