//! Points stored coordinate by coordinate, so that vectors run across points.

use faer::{MatMut, MatRef};
use vecmath::{LANES, Mask, Simd, Vector, ln, with_simd};

use super::tile::{TILE, VECTORS, load_tile};

#[derive(Clone, Debug, Default)]
pub(crate) struct Points {
    dim: usize,
    len: usize,
    /// The distance between axes.
    stride: usize,
    values: Vec<f64>,
}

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

    /// The moments of what is left when `part` is taken out.
    pub fn without(&self, part: &Self) -> Self {
        let (dim, total) = (self.mean.len(), self.total - part.total);
        let (whole_share, part_share) = (self.total / total, part.total / total);
        let gap = |j: usize| part.mean[j] - self.mean[j];
        let mut covariance = Vec::with_capacity(dim * dim);
        for i in 0..dim {
            covariance.extend((0..dim).map(|j| {
                whole_share * (self.entry(i, j) - part_share * gap(i) * gap(j))
                    - part_share * part.entry(i, j)
            }));
        }
        Self {
            total,
            mean: (0..dim)
                .map(|j| self.mean[j] - part_share * gap(j))
                .collect(),
            covariance,
        }
    }
}

impl Points {
    pub fn zeros(dim: usize, len: usize) -> Self {
        let mut points = Self::default();
        points.reshape(dim, len);
        points
    }

    /// Gives the points another shape in the same memory. Their values are then arbitrary.
    pub fn reshape(&mut self, dim: usize, len: usize) {
        (self.dim, self.len, self.stride) = (dim, len, stride_for(len));
        if self.values.len() < dim * self.stride {
            self.values.resize(dim * self.stride, 0.0);
        }
    }

    pub fn from_columns(columns: MatRef<f64>) -> Self {
        let mut points = Self::zeros(columns.nrows(), columns.ncols());
        points.columns_mut().copy_from(columns);
        points
    }

    /// From points that lie end to end.
    pub fn from_packed(dim: usize, values: &[f64]) -> Self {
        let mut points = Self::zeros(dim, values.len() / dim);
        for axis in 0..dim {
            for (out, point) in points.axis_mut(axis).iter_mut().zip(values.chunks(dim)) {
                *out = point[axis];
            }
        }
        points
    }

    /// The parts one after another. There must be at least one.
    pub fn joined<'a>(parts: impl Iterator<Item = &'a Points> + Clone) -> Self {
        let dim = parts.clone().next().map_or(0, Points::dim);
        Self::from_axes(dim, parts.clone().map(Points::len).sum(), |values, axis| {
            (parts.clone()).for_each(|part| values.extend_from_slice(part.axis(axis)));
        })
    }

    /// `append` adds the values of each axis in turn, which spares filling them first.
    fn from_axes(dim: usize, len: usize, append: impl Fn(&mut Vec<f64>, usize)) -> Self {
        let stride = stride_for(len);
        let mut values = Vec::with_capacity(dim * stride);
        for axis in 0..dim {
            append(&mut values, axis);
            values.resize((axis + 1) * stride, 0.0);
        }
        Self {
            dim,
            len,
            stride,
            values,
        }
    }

    pub fn dim(&self) -> usize {
        self.dim
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// One point in each column.
    pub fn columns(&self) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice_with_stride(&self.values, self.len, self.dim, self.stride)
            .transpose()
    }

    pub fn columns_mut(&mut self) -> MatMut<'_, f64> {
        let (len, dim, stride) = (self.len, self.dim, self.stride);
        MatMut::from_column_major_slice_with_stride_mut(&mut self.values, len, dim, stride)
            .transpose_mut()
    }

    #[inline(always)]
    pub fn axis(&self, axis: usize) -> &[f64] {
        &self.values[axis * self.stride..][..self.len]
    }

    #[inline(always)]
    pub fn axis_mut(&mut self, axis: usize) -> &mut [f64] {
        &mut self.values[axis * self.stride..][..self.len]
    }

    /// One axis to change, and another to read.
    pub fn axis_pair(&mut self, changed: usize, read: usize) -> (&mut [f64], &[f64]) {
        let range = |axis: usize| axis * self.stride..axis * self.stride + self.len;
        let pair = self.values.get_disjoint_mut([range(changed), range(read)]);
        let [changed, read] = pair.expect("two different axes");
        (changed, read)
    }

    pub fn point(&self, index: usize) -> Vec<f64> {
        (0..self.dim).map(|axis| self.axis(axis)[index]).collect()
    }

    pub fn select(&self, indices: &[usize]) -> Self {
        let gather = |values: &mut Vec<f64>, axis: usize| {
            let from = self.axis(axis);
            values.extend(indices.iter().map(|&index| from[index]));
        };
        Self::from_axes(self.dim, indices.len(), gather)
    }

    /// The positions of the points that are strictly inside the unit cube.
    pub fn inside_cube(&self) -> Vec<usize> {
        let (mut found, mut count) = (vec![0; self.len + LANES], 0);
        with_simd!(|simd| for first in (0..self.len).step_by(LANES) {
            let mut inside = u32::MAX;
            for axis in 0..self.dim {
                let x = simd.load_partial(&self.axis(axis)[first..], 0.0);
                inside &= (simd.zero().lt(x) & x.lt(simd.splat(1.0))).bits();
            }
            for lane in 0..LANES {
                found[count] = first + lane;
                count += (inside >> lane & 1) as usize;
            }
        });
        found.truncate(count);
        found
    }

    /// These axes, followed by the logit of each.
    pub fn with_logits(&self) -> Self {
        let dim = self.dim();
        let mut both = Self::from_axes(2 * dim, self.len, |values, axis| {
            values.extend_from_slice(self.axis(axis % dim))
        });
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

    pub fn moments(&self, weights: &[f64]) -> Moments {
        let axes: Vec<&[f64]> = (0..self.dim).map(|axis| self.axis(axis)).collect();
        with_simd!(|simd| moments(simd, &axes, weights))
    }
}

/// An odd number of vectors, so that the axes fall in different cache sets.
fn stride_for(len: usize) -> usize {
    (len.div_ceil(LANES) | 1) * LANES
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
