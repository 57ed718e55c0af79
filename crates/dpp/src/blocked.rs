//! The rest of a [sweep](crate::sweep) that has taken many points, by matrix products.
//!
//! Take a block of points, with B their own part of C and E their columns in the rows taken so far.
//! If I + Eᵀ G⁻¹ E = R Rᵀ with R upper triangular, deciding them is a fresh sweep of B R⁻ᵀ.

use std::ops::Range;

use faer::{Accum, Mat, MatRef};
use run_control::{Cancelled, Observer, for_each_chunk, reduce_blocks};
use vecmath::dense;

use crate::DppError;
use crate::dense::{Shape, Triangle};

/// The fewest points that are worth deciding together.
pub(crate) const BLOCK: usize = 128;
/// The columns of G in a panel.
const WIDTH: usize = 64;
/// G is positive definite, and this share of its diagonal keeps it so through rounding.
const JITTER: f64 = 8.0 * f64::EPSILON;

/// The matrix G itself: panels of columns, from their diagonal down.
#[derive(Default)]
pub(crate) struct Sums {
    panels: Vec<Mat<f64>>,
    size: usize,
}

/// B R⁻ᵀ for one block, with its columns in falling order.
pub(crate) struct Reduced {
    columns: Mat<f64>,
    pub(crate) excess: Vec<f64>,
}

impl Reduced {
    /// A column, from the diagonal down.
    pub(crate) fn column(&self, i: usize) -> &[f64] {
        &self.columns.col_as_slice(self.excess.len() - 1 - i)[i..]
    }
}

impl Sums {
    /// Takes account of the points just `decided`, after which those in `taken` have been taken.
    pub(crate) fn add(
        &mut self,
        triangle: &Triangle,
        decided: Range<usize>,
        taken: &[usize],
        observer: &dyn Observer,
    ) -> Result<(), Cancelled> {
        let (old_size, size) = (self.size, taken.len());
        let mut entries = vec![0.0; size * decided.len()];
        for_each_chunk(&mut entries, 16 * size, |at, columns| {
            for (i, out) in (decided.start + 16 * at..).zip(columns.chunks_mut(size)) {
                let column = triangle.column(i);
                for (out, &row) in out.iter_mut().zip(taken).take_while(|(_, row)| **row >= i) {
                    *out = column[row - i];
                }
            }
            Ok(())
        })?;
        let entries = MatRef::from_column_major_slice(&entries, size, decided.len());
        self.size = size;
        self.panels.resize_with(size.div_ceil(WIDTH), Mat::new);
        for_each_chunk(&mut self.panels, 1, |at, panel| {
            let (panel, first) = (&mut panel[0], at * WIDTH);
            let (rows, width) = (entries.get(first.., ..), WIDTH.min(size - first));
            if panel.nrows() == 0 || rows.nrows().ilog2() > panel.nrows().ilog2() {
                panel.reserve(2 << rows.nrows().ilog2(), WIDTH);
            }
            panel.resize_with(rows.nrows(), width, |_, _| 0.0);
            for new in old_size.saturating_sub(first)..width {
                panel[(new, new)] = -1.0;
            }
            let top = rows.subrows(0, width).transpose();
            dense::multiply(panel.as_mut(), Accum::Add, rows, top, 1.0);
            observer.check()
        })
    }

    /// The smaller sweep that decides the points of `block`.
    pub(crate) fn reduce(
        &self,
        triangle: &Triangle,
        block: Range<usize>,
        taken: &[usize],
        observer: &dyn Observer,
    ) -> Result<Reduced, DppError> {
        // With its rows and columns in falling order, R is a Cholesky factor.
        let mut factor = self.explained(triangle, block.clone(), taken, observer)?;
        (0..block.len()).for_each(|i| factor[(i, i)] += 1.0);
        dense::cholesky_in_place(factor.as_mut()).map_err(|_| DppError::Indefinite)?;
        let (mut columns, mut excess) = (Mat::zeros(block.len(), block.len()), Vec::new());
        for i in block.clone() {
            let (place, own) = (block.end - 1 - i, &triangle.column(i)[..block.end - i]);
            columns.col_as_slice_mut(place)[i - block.start..].copy_from_slice(own);
            let square = factor[(place, place)].powi(2);
            excess.push((triangle.excess()[i] - (square - 1.0)) / square);
        }
        dense::solve_lower(factor.as_ref(), columns.as_mut().transpose_mut());
        Ok(Reduced { columns, excess })
    }

    /// The lower triangle of Eᵀ G⁻¹ E, in falling order. Factoring G whitens Eᵀ in the rows below it.
    fn explained(
        &self,
        triangle: &Triangle,
        block: Range<usize>,
        taken: &[usize],
        observer: &dyn Observer,
    ) -> Result<Mat<f64>, DppError> {
        let shape = Shape {
            size: self.size,
            extra_rows: block.len(),
            width: WIDTH,
        };
        let quiet = run_control::Quiet(observer);
        let bordered = Triangle::factor(shape, 0.0, &quiet, |first, out| {
            let (mut own, mut border) = out.split_at_row_mut(self.size - first);
            own.copy_from(&self.panels[first / WIDTH]);
            (0..own.ncols()).for_each(|i| own[(i, i)] *= 1.0 + JITTER);
            for (out, i) in border.as_mut().row_iter_mut().zip(block.clone().rev()) {
                let column = triangle.column(i);
                for (out, &row) in out.iter_mut().zip(&taken[first..]) {
                    *out = column[row - i];
                }
            }
        })?;
        let of_panels = |panels: Range<usize>| {
            let mut sum = Mat::zeros(block.len(), block.len());
            for rows in panels.map(|panel| bordered.extra_rows(panel)) {
                dense::multiply_lower(sum.as_mut(), Accum::Add, rows, rows.transpose(), 1.0);
            }
            Ok(sum)
        };
        let count = self.panels.len();
        reduce_blocks(
            count,
            count.div_ceil(2).min(8),
            of_panels,
            |mut left, right| {
                left += right;
                left
            },
        )
    }
}
