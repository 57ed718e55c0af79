//! A Cholesky factor whose rows come and go.

use faer::{Mat, MatRef};
use vecmath::{LANES, Simd, Vector, padded, with_simd};

/// A lower triangular L. What lies above its diagonal means nothing.
#[derive(Clone, Debug)]
pub(crate) struct Lower {
    size: usize,
    /// L is its top left corner; the rest is room to grow, in whole vectors.
    storage: Mat<f64>,
}

impl Lower {
    pub(crate) fn new() -> Self {
        Self {
            size: 0,
            storage: Mat::new(),
        }
    }

    pub(crate) fn view(&self) -> MatRef<'_, f64> {
        self.storage.submatrix(0, 0, self.size, self.size)
    }

    /// Keeps the first `size` rows.
    pub(crate) fn truncate(&mut self, size: usize) {
        self.size = self.size.min(size);
    }

    /// Replaces `values` with L⁻¹ `values`. With fewer values than rows, it uses the first rows.
    pub(crate) fn solve(&self, values: &mut Vec<f64>) {
        let size = values.len();
        values.resize(padded(size), 0.0);
        with_simd!(|simd| self.substitute(simd, size, values.as_chunks_mut().0));
        values.truncate(size);
    }

    /// Forward substitution, a vector of unknowns at a time.
    #[inline(always)]
    fn substitute<S: Simd>(&self, simd: S, size: usize, mut values: &mut [[f64; LANES]]) {
        let mut first = 0;
        while let Some((solved, rest)) = values.split_first_mut() {
            let mut columns = [&[][..]; LANES];
            for (j, below) in columns.iter_mut().enumerate().take(size - first) {
                let column = self.storage.col_as_slice(first + j)[first..]
                    .as_chunks::<LANES>()
                    .0;
                solved[j] *= column[0][j].recip();
                for i in j + 1..LANES {
                    solved[i] -= solved[j] * column[0][i];
                }
                *below = &column[1..][..rest.len()];
            }
            for (v, rest) in rest.iter_mut().enumerate() {
                let mut value = simd.vector(*rest);
                for (column, &solved) in columns.iter().zip(&*solved) {
                    value = simd
                        .vector(column[v])
                        .neg_mul_add(simd.splat(solved), value);
                }
                *rest = value.to_array();
            }
            (values, first) = (rest, first + LANES);
        }
    }

    /// Adds a row, given its entries left of the diagonal and the square of the one on it.
    pub(crate) fn push(&mut self, features: &[f64], residual: f64) {
        self.reserve(self.size + 1);
        let mut row = self.storage.as_mut().row_mut(self.size);
        let known = row.as_mut().iter_mut().zip(features);
        known.for_each(|(out, feature)| *out = *feature);
        row[self.size] = residual.sqrt();
        self.size += 1;
    }

    /// Adds rows, given their entries under the old rows and the triangle beside those.
    pub(crate) fn extend(&mut self, features: MatRef<'_, f64>, corner: MatRef<'_, f64>) {
        let (size, added) = (self.size, corner.nrows());
        self.reserve(size + added);
        let rows = self.storage.submatrix_mut(size, 0, added, size + added);
        let (mut old_columns, mut new_columns) = rows.split_at_col_mut(size);
        old_columns.copy_from(features);
        new_columns.copy_from(corner);
        self.size += added;
    }

    /// Removes a row and column of L Lᵀ. The later ones move up.
    pub(crate) fn remove(&mut self, index: usize) {
        let size = self.size;
        for j in 0..index {
            let column = self.storage.col_as_slice_mut(j);
            column.copy_within(index + 1..size, index);
        }
        // Without that row, L has one entry above the diagonal in each later column. Rotating
        // the removed point's column into each of them clears it.
        let mut spare = self.storage.col_as_slice(index)[..size].to_vec();
        with_simd!(|simd| for j in index + 1..size {
            let (left, right) = self.storage.as_mut().split_at_col_mut(j);
            let (target, source) = (left.col_mut(j - 1), right.col(0));
            let target = target.try_as_col_major_mut().expect("owned").as_slice_mut();
            let source = source.try_as_col_major().expect("owned").as_slice();
            rotate(
                simd,
                &source[j..size],
                &mut spare[j..],
                &mut target[j - 1..size - 1],
            );
        });
        self.size -= 1;
    }

    fn reserve(&mut self, size: usize) {
        if size > self.storage.nrows() {
            // An odd number of cache lines in each column spreads a row over the whole cache.
            let room = (size + size / 4).next_multiple_of(2 * LANES) + LANES;
            self.storage.resize_with(room, room, |_, _| 0.0);
        }
    }
}

/// The Givens rotation of `column` and `spare` that clears `spare[0]`; `column` goes to `out`.
#[inline(always)]
fn rotate<S: Simd>(simd: S, column: &[f64], spare: &mut [f64], out: &mut [f64]) {
    let length = (column[0] * column[0] + spare[0] * spare[0]).sqrt();
    let (cos, sin) = (
        simd.splat(column[0] / length),
        simd.splat(spare[0] / length),
    );
    let chunks = column.chunks(LANES).zip(spare.chunks_mut(LANES));
    for ((column, spare), out) in chunks.zip(out.chunks_mut(LANES)) {
        let (a, b) = (
            simd.load_partial(column, 0.0),
            simd.load_partial(spare, 0.0),
        );
        a.mul_add(cos, b * sin).store_partial(out);
        a.neg_mul_add(sin, b * cos).store_partial(spare);
    }
}
