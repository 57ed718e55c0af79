//! Points stored coordinate by coordinate, so that vectors run across points.

use faer::{Mat, MatRef};
use vecmath::{LANES, Simd, Vector, ln, with_simd};

use super::tile::{TILE, VECTORS, load_tile};

#[derive(Clone, Debug)]
pub(crate) struct Points(Mat<f64>);

#[derive(Clone, Debug)]
pub(crate) struct Moments {
    /// The sum of the weights.
    pub total: f64,
    pub mean: Vec<f64>,
    /// Row after row.
    pub covariance: Vec<f64>,
}

impl Moments {
    pub fn entry(&self, row: usize, column: usize) -> f64 {
        self.covariance[row * self.mean.len() + column]
    }
}

impl Points {
    pub fn zeros(dim: usize, len: usize) -> Self {
        Self(Mat::zeros(len, dim))
    }

    pub fn from_columns(columns: MatRef<f64>) -> Self {
        Self(columns.transpose().to_owned())
    }

    /// From points that lie end to end.
    pub fn from_packed(dim: usize, values: &[f64]) -> Self {
        let len = values.len() / dim;
        Self::from_columns(MatRef::from_column_major_slice(values, dim, len))
    }

    /// The parts one after another. There must be at least one.
    pub fn joined<'a>(parts: impl Iterator<Item = &'a Points> + Clone) -> Self {
        let dim = parts.clone().next().map_or(0, Points::dim);
        let mut joined = Self::zeros(dim, parts.clone().map(Points::len).sum());
        let mut start = 0;
        for part in parts {
            joined.0.subrows_mut(start, part.len()).copy_from(&part.0);
            start += part.len();
        }
        joined
    }

    pub fn dim(&self) -> usize {
        self.0.ncols()
    }

    pub fn len(&self) -> usize {
        self.0.nrows()
    }

    /// One point in each column.
    pub fn columns(&self) -> MatRef<'_, f64> {
        self.0.transpose()
    }

    #[inline(always)]
    pub fn axis(&self, axis: usize) -> &[f64] {
        self.0.col_as_slice(axis)
    }

    #[inline(always)]
    pub fn axis_mut(&mut self, axis: usize) -> &mut [f64] {
        self.0.col_as_slice_mut(axis)
    }

    pub fn select(&self, indices: &[usize]) -> Self {
        let mut chosen = Self::zeros(self.dim(), indices.len());
        for axis in 0..self.dim() {
            let values = self.axis(axis);
            for (out, &index) in chosen.axis_mut(axis).iter_mut().zip(indices) {
                *out = values[index];
            }
        }
        chosen
    }

    /// The positions of the points that are strictly inside the unit cube.
    pub fn inside_cube(&self) -> Vec<usize> {
        let mut inside = vec![true; self.len()];
        for axis in 0..self.dim() {
            for (inside, &x) in inside.iter_mut().zip(self.axis(axis)) {
                *inside &= (x > 0.0) & (x < 1.0);
            }
        }
        positions(inside.into_iter())
    }

    /// These axes, followed by the logit of each.
    pub fn with_logits(&self) -> Self {
        let dim = self.dim();
        let mut both = Self::zeros(2 * dim, self.len());
        both.0.subcols_mut(0, dim).copy_from(&self.0);
        for axis in 0..dim {
            let logits = both.axis_mut(dim + axis).chunks_mut(LANES);
            with_simd!(
                |simd| for (x, out) in self.axis(axis).chunks(LANES).zip(logits) {
                    let x = simd.load_partial(x, 0.5);
                    ln(simd, x / (-x + 1.0)).store_partial(out);
                }
            );
        }
        both
    }

    pub fn leading_axes(mut self, dim: usize) -> Self {
        self.0.truncate(self.len(), dim);
        self
    }

    pub fn moments(&self, weights: &[f64]) -> Moments {
        let axes: Vec<&[f64]> = (0..self.dim()).map(|axis| self.axis(axis)).collect();
        with_simd!(|simd| moments(simd, &axes, weights))
    }
}

/// The positions of the true values, found without branches.
pub(crate) fn positions(flags: impl ExactSizeIterator<Item = bool>) -> Vec<usize> {
    let mut found = vec![0; flags.len()];
    let mut count = 0;
    for (index, flag) in flags.enumerate() {
        found[count] = index;
        count += usize::from(flag);
    }
    found.truncate(count);
    found
}

#[inline(always)]
fn moments<S: Simd>(simd: S, axes: &[&[f64]], weights: &[f64]) -> Moments {
    let dim = axes.len();
    let mut total = simd.zero();
    let mut sums = vec![simd.zero(); dim * (dim + 3) / 2];
    let (firsts, seconds) = sums.split_at_mut(dim);
    for start in (0..weights.len()).step_by(TILE) {
        let w = load_tile(simd, weights, start, 0.0);
        total += (w[0] + w[1]) + (w[2] + w[3]);
        for (sum, axis) in firsts.iter_mut().zip(axes) {
            let x = load_tile(simd, axis, start, 0.0);
            for i in 0..VECTORS {
                *sum = w[i].mul_add(x[i], *sum);
            }
        }
    }
    let total = total.sum();
    let mut mean = Vec::with_capacity(dim);
    for sum in firsts {
        mean.push(sum.sum() / total);
    }
    let mut centred = vec![[simd.zero(); VECTORS]; dim];
    for start in (0..weights.len()).step_by(TILE) {
        let w = load_tile(simd, weights, start, 0.0);
        for row in 0..dim {
            let mut weighted = load_tile(simd, axes[row], start, 0.0);
            for i in 0..VECTORS {
                centred[row][i] = weighted[i] - mean[row];
                weighted[i] = centred[row][i] * w[i];
            }
            let sums = &mut seconds[row * (row + 1) / 2..][..=row];
            for (sum, other) in sums.iter_mut().zip(&centred) {
                for i in 0..VECTORS {
                    *sum = weighted[i].mul_add(other[i], *sum);
                }
            }
        }
    }
    let mut covariance = vec![0.0; dim * dim];
    for row in 0..dim {
        for column in 0..=row {
            let value = seconds[row * (row + 1) / 2 + column].sum() / total;
            (
                covariance[row * dim + column],
                covariance[column * dim + row],
            ) = (value, value);
        }
    }
    Moments {
        total,
        mean,
        covariance,
    }
}
