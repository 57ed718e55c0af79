//! A regular grid that stores only its bounds.

use faer::{Mat, MatRef};
use kernels::check_points;

use crate::Error;
use crate::error::not_zero;

/// Evenly spaced points along each dimension, in every combination.
///
/// Points are numbered with the last dimension changing fastest.
#[derive(Clone, Debug, PartialEq)]
pub struct UniformGrid {
    lower: Vec<f64>,
    upper: Vec<f64>,
    shape: Vec<usize>,
}

impl UniformGrid {
    /// The most values that a list of points, axes or factors may take up: 2 GiB of them.
    pub const MAX_LISTED: usize = 1 << 28;

    /// The grid of `m` points per dimension from `lower` to `upper`.
    ///
    /// A dimension too narrow for `m` different values has fewer. A lone point is at the middle.
    pub fn new(lower: &[f64], upper: &[f64], m: usize) -> Result<Self, Error> {
        not_zero("m", m)?;
        if lower.len() != upper.len() {
            return Err(Error::BoundCounts(lower.len(), upper.len()));
        }
        let corners = [lower, upper].concat();
        check_points(MatRef::from_column_major_slice(&corners, lower.len(), 2))?;
        if let Some(axis) = (0..lower.len()).find(|&axis| lower[axis] > upper[axis]) {
            return Err(Error::Bounds(axis));
        }
        let size = |(low, high): (&f64, &f64)| {
            let finest = (4.0 * f64::EPSILON * low.abs().max(high.abs())).max(f64::MIN_POSITIVE);
            m.min(((high - low) / finest).ceil() as usize + 1)
        };
        Ok(Self {
            lower: lower.to_vec(),
            upper: upper.to_vec(),
            shape: lower.iter().zip(upper).map(size).collect(),
        })
    }

    /// The smallest value of each dimension's range.
    pub fn lower(&self) -> &[f64] {
        &self.lower
    }

    /// The largest value of each dimension's range.
    pub fn upper(&self) -> &[f64] {
        &self.upper
    }

    /// The number of points along each dimension.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of points, if it fits in a `usize`.
    pub fn count(&self) -> Option<usize> {
        self.shape
            .iter()
            .try_fold(1, |count: usize, &size| count.checked_mul(size))
    }

    /// The number of points, or an error if that is over [`MAX_LISTED`](Self::MAX_LISTED).
    pub fn listable_count(&self) -> Result<usize, Error> {
        self.listable(self.count())
    }

    /// The point with this number, if there is one.
    pub fn point(&self, mut index: u128) -> Option<Vec<f64>> {
        let mut steps = vec![0; self.shape.len()];
        for (step, &size) in steps.iter_mut().zip(&self.shape).rev() {
            (index, *step) = (index / size as u128, (index % size as u128) as usize);
        }
        self.point_at(&steps).filter(|_| index == 0)
    }

    /// The point that is `steps[axis]` steps along each dimension, if there is one.
    pub fn point_at(&self, steps: &[usize]) -> Option<Vec<f64>> {
        let inside = steps.len() == self.shape.len()
            && steps
                .iter()
                .zip(&self.shape)
                .all(|(step, size)| step < size);
        inside.then(|| {
            (0..steps.len())
                .map(|axis| self.value(axis, steps[axis]))
                .collect()
        })
    }

    /// The values along each dimension.
    pub fn axes(&self) -> Result<Vec<Vec<f64>>, Error> {
        self.listable(
            self.shape
                .iter()
                .try_fold(0, |total: usize, &size| total.checked_add(size)),
        )?;
        let values = |axis: usize| {
            (0..self.shape[axis])
                .map(|step| self.value(axis, step))
                .collect()
        };
        Ok((0..self.shape.len()).map(values).collect())
    }

    /// Every point, as columns.
    pub fn points(&self) -> Result<Mat<f64>, Error> {
        let dimension = self.shape.len();
        // faer pads each column to whole vectors.
        let stride = vecmath::padded(dimension);
        let values = self.listable(self.count().and_then(|count| count.checked_mul(stride)))?;
        let (axes, mut steps) = (self.axes()?, vec![0; dimension]);
        let mut points = kernels::zero_matrix(dimension, values / stride)?;
        for j in 0..points.ncols() {
            for ((value, axis), &step) in
                points.col_as_slice_mut(j).iter_mut().zip(&axes).zip(&steps)
            {
                *value = axis[step];
            }
            for (step, size) in steps.iter_mut().zip(&self.shape).rev() {
                *step += 1;
                if *step < *size {
                    break;
                }
                *step = 0;
            }
        }
        Ok(points)
    }

    /// A number of values, unless it overflowed or is too many to list.
    pub(super) fn listable(&self, values: Option<usize>) -> Result<usize, Error> {
        values
            .filter(|&values| values <= Self::MAX_LISTED)
            .ok_or_else(|| {
                let digits = self.shape.iter().map(|&size| (size as f64).log10()).sum();
                Error::GridTooLarge { digits }
            })
    }

    fn value(&self, axis: usize, step: usize) -> f64 {
        let (low, high) = (self.lower[axis], self.upper[axis]);
        match self.shape[axis] - 1 {
            0 => low.midpoint(high),
            last if step == last => high,
            last => low + step as f64 * ((high - low) / last as f64),
        }
    }
}
