//! Upper bounds on every point's residual variance, made exact on demand.

use std::borrow::Cow;
use std::ops::Range;

use faer::MatRef;
use kernels::Kernel;
use run_control::{Cancelled, Observer, map_blocks};
use vecmath::{LANES, Simd, Vector, packed_columns, with_simd};

use super::basis::{Basis, TILE};
use crate::Error;
use crate::selection::gather_packed;

/// A residual under this share of the point's variance is rounding error, and counts as zero.
pub(super) const NEGLIGIBLE: f64 = 1e-13;
/// The fewest points in one thread's task.
pub(super) const TASK: usize = TILE / 2;
/// The most points that are sorted by level together.
const PIECE: usize = 4096;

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

    pub(super) fn variance(&self, index: usize) -> f64 {
        self.variances[index]
    }

    /// The kernel with these points as one of its sides.
    pub(super) fn prepare(&self, indices: &[usize]) -> Box<dyn kernels::Prepared + 'a> {
        let values = self.coordinates(indices);
        let points = MatRef::from_column_major_slice(&values, self.dimension, indices.len());
        self.basis.kernel.prepare(points)
    }

    /// These points, end to end.
    pub(super) fn coordinates(&self, indices: &[usize]) -> Vec<f64> {
        gather_packed(&self.values, self.dimension, indices)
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

    /// Records a point's residual under the first `level` pivots.
    #[inline]
    pub(super) fn record(
        &mut self,
        index: usize,
        residual: f64,
        level: usize,
    ) -> Result<(), Error> {
        if !residual.is_finite() {
            return Err(Error::InvalidKernel { point: index });
        }
        // The first test nearly always settles it, and spares a cache miss.
        let counts = residual > NEGLIGIBLE * self.largest_variance
            || residual > NEGLIGIBLE * self.variances[index];
        self.bounds[index] = if counts { residual } else { 0.0 };
        self.levels[index] = level as u32;
        Ok(())
    }

    /// Makes the bounds of these points take account of the first `level` pivots, at least.
    pub fn refresh(&mut self, indices: &[usize], level: usize) -> Result<(), Error> {
        // A few pieces at a time bounds the memory.
        for indices in indices.chunks(64 * PIECE) {
            let of_piece = |piece: Range<usize>| self.renewed(&indices[piece], level);
            for (stale, residuals) in map_blocks(indices.len(), PIECE, of_piece)? {
                for (index, residual) in stale.into_iter().zip(residuals) {
                    self.record(index, residual, level)?;
                }
            }
        }
        Ok(())
    }

    /// Those of these points that are under `level`, and their residuals there.
    fn renewed(
        &self,
        indices: &[usize],
        level: usize,
    ) -> Result<(Vec<usize>, Vec<f64>), Cancelled> {
        // Points of one level lack the same features, and so share a tile well.
        let mut by_level = vec![Vec::new(); level];
        for &index in indices.iter().filter(|&&index| self.bounds[index] > 0.0) {
            if let Some(alike) = by_level.get_mut(self.levels[index] as usize) {
                alike.push(index);
            }
        }
        let stale = by_level.concat();
        let task_len = match stale.len() / (16 * TILE) {
            0 if stale.len() < 8 * TILE => TASK,
            tiles => TILE * tiles.clamp(1, 8),
        };
        let fresh = map_blocks(stale.len(), task_len, |task| {
            let residuals = self.residuals_at(&stale[task], level);
            self.observer.check().map(|()| residuals)
        })?;
        Ok((stale, fresh.concat()))
    }

    /// The residuals under `level` pivots, of points that are in the order of their own levels.
    fn residuals_at(&self, indices: &[usize], level: usize) -> Vec<f64> {
        let prepared = self.prepare(indices);
        let mut room = self.basis.room(self.levels[indices[0]] as usize..level);
        let mut residuals = Vec::with_capacity(indices.len());
        for tile in indices.chunks(TILE) {
            let (mut bounds, mut levels) = ([0.0; TILE], [0.0; TILE]);
            for (lane, &index) in tile.iter().enumerate() {
                (bounds[lane], levels[lane]) = (self.bounds[index], f64::from(self.levels[index]));
            }
            let numbers = levels[0] as usize..level;
            let features =
                self.basis
                    .features(&*prepared, residuals.len(), tile.len(), numbers, &mut room);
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
