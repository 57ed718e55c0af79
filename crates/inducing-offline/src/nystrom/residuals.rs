//! Upper bounds on every point's residual variance, made exact on demand.

use std::borrow::Cow;

use faer::MatRef;
use kernels::Kernel;
use run_control::{Observer, map_blocks};
use vecmath::{LANES, Simd, Vector, packed_columns, with_simd};

use super::{Basis, TILE};
use crate::Error;

/// A residual under this share of the point's variance is rounding error, and counts as zero.
const NEGLIGIBLE: f64 = 1e-13;
/// The most tiles in one thread's task.
const TASK_TILES: usize = 8;

/// A pivoted Cholesky factorisation in progress.
pub(crate) struct Residuals<'a> {
    pub basis: Basis<'a>,
    /// The indices of the pivots, in order.
    pub pivots: Vec<usize>,
    pub observer: &'a dyn Observer,
    pub largest_variance: f64,
    dimension: usize,
    values: Cow<'a, [f64]>,
    variances: Vec<f64>,
    bounds: Vec<f64>,
    /// How many pivots each bound takes account of.
    levels: Vec<u32>,
}

/// k(x, x) for each point.
pub(crate) fn checked_variances(
    kernel: &dyn Kernel,
    points: MatRef<f64>,
) -> Result<Vec<f64>, Error> {
    let mut variances = vec![0.0; points.ncols()];
    kernel.diagonal(points, &mut variances);
    match variances
        .iter()
        .position(|variance| !(0.0..f64::INFINITY).contains(variance))
    {
        Some(point) => Err(Error::InvalidKernel { point }),
        None if variances.iter().all(|&variance| variance == 0.0) => Err(Error::ZeroKernel),
        None => Ok(variances),
    }
}

impl<'a> Residuals<'a> {
    pub fn new(
        kernel: &'a dyn Kernel,
        points: MatRef<'a, f64>,
        observer: &'a dyn Observer,
    ) -> Result<Self, Error> {
        let variances = checked_variances(kernel, points)?;
        Ok(Self {
            basis: Basis::new(kernel, points.nrows()),
            pivots: Vec::new(),
            observer,
            largest_variance: variances
                .iter()
                .fold(0.0, |top, &v| if v > top { v } else { top }),
            dimension: points.nrows(),
            values: packed_columns(points),
            bounds: variances.clone(),
            variances,
            levels: vec![0; points.ncols()],
        })
    }

    pub fn bounds(&self) -> &[f64] {
        &self.bounds
    }

    /// The kernel with these points as one of its sides.
    pub(super) fn prepare(&self, indices: &[usize]) -> Box<dyn kernels::Prepared + 'a> {
        let (all, dimension) = (&*self.values, self.dimension);
        let mut values = vec![0.0; indices.len() * dimension];
        if dimension < LANES {
            // For short points one long loop for each axis beats a call for each point.
            for axis in 0..dimension {
                for (place, &index) in indices.iter().enumerate() {
                    values[place * dimension + axis] = all[index * dimension + axis];
                }
            }
        } else {
            for (out, &index) in values.chunks_exact_mut(dimension).zip(indices) {
                out.copy_from_slice(&all[index * dimension..][..dimension]);
            }
        }
        self.basis.kernel.prepare(MatRef::from_column_major_slice(
            &values,
            self.dimension,
            indices.len(),
        ))
    }

    /// Makes a point a pivot, as [`Basis::push`] does.
    pub(super) fn push(&mut self, index: usize, covariances: Vec<f64>) -> Option<&[f64]> {
        let point = &self.values[index * self.dimension..][..self.dimension];
        let variance = self.variances[index];
        let row = self
            .basis
            .push(point, covariances, variance, NEGLIGIBLE * variance)?;
        self.pivots.push(index);
        Some(row)
    }

    /// Records a point's residual under all the pivots.
    #[inline]
    pub(super) fn record(&mut self, index: usize, residual: f64) -> Result<(), Error> {
        if !residual.is_finite() {
            return Err(Error::InvalidKernel { point: index });
        }
        // The first test nearly always settles it, and spares a cache miss.
        let counts = residual > NEGLIGIBLE * self.largest_variance
            || residual > NEGLIGIBLE * self.variances[index];
        self.bounds[index] = if counts { residual } else { 0.0 };
        self.levels[index] = self.pivots.len() as u32;
        Ok(())
    }

    /// Makes the bounds of these distinct points exact.
    pub fn refresh(&mut self, indices: &[usize]) -> Result<(), Error> {
        // Points of one level lack the same features, and so share a tile well.
        let mut by_level = vec![Vec::new(); self.pivots.len() + 1];
        for &index in indices {
            by_level[self.levels[index] as usize].push(index);
        }
        let stale = by_level[..self.pivots.len()].concat();
        let task_len = TILE * (stale.len() / (16 * TILE)).clamp(1, TASK_TILES);
        let fresh = map_blocks(stale.len(), task_len, |task| {
            self.observer.check().map(|()| self.exact(&stale[task]))
        })?;
        for (indices, residuals) in stale.chunks(task_len).zip(fresh) {
            for (&index, residual) in indices.iter().zip(residuals) {
                self.record(index, residual)?;
            }
        }
        Ok(())
    }

    /// The residuals of points that are in the order of their levels.
    fn exact(&self, indices: &[usize]) -> Vec<f64> {
        let prepared = self.prepare(indices);
        let mut room = self.basis.room(self.levels[indices[0]] as usize);
        let mut residuals = Vec::with_capacity(indices.len());
        for tile in indices.chunks(TILE) {
            let (mut bounds, mut levels) = ([0.0; TILE], [0.0; TILE]);
            for (lane, &index) in tile.iter().enumerate() {
                (bounds[lane], levels[lane]) = (self.bounds[index], f64::from(self.levels[index]));
            }
            let first = levels[0] as usize;
            let features =
                self.basis
                    .features(&*prepared, residuals.len(), tile.len(), first, &mut room);
            with_simd!(|simd| subtract_squares(simd, features, &levels, &mut bounds));
            residuals.extend_from_slice(&bounds[..tile.len()]);
        }
        residuals
    }
}

/// Takes from each bound the squares of the features from its level on. They start at `levels[0]`.
#[inline(always)]
fn subtract_squares<S: Simd>(
    simd: S,
    features: &[f64],
    levels: &[f64; TILE],
    bounds: &mut [f64; TILE],
) {
    // Half a tile's sums fit in the registers.
    const VECTORS: usize = TILE / LANES / 2;
    for start in [0, TILE / 2] {
        let mut sums = [simd.zero(); VECTORS];
        let mut number = simd.splat(levels[0]);
        for feature in features.as_chunks::<TILE>().0 {
            for (v, sum) in sums.iter_mut().enumerate() {
                let is_new = simd.load(&levels[start + v * LANES..]).le(number);
                let feature = simd.load(&feature[start + v * LANES..]);
                *sum = feature.mul_add(feature, *sum).keep(is_new, *sum);
            }
            number = number + 1.0;
        }
        for (bounds, sum) in bounds[start..].chunks_mut(LANES).zip(sums) {
            (simd.load(bounds) - sum).store(bounds);
        }
    }
}
