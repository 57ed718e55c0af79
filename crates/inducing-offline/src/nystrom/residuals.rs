//! Upper bounds on every point's residual variance, made exact on demand.

use std::borrow::Cow;
use std::ops::Range;

use faer::MatRef;
use kernels::Kernel;
use run_control::{Cancelled, Observer, map_blocks};
use vecmath::{LANES, Simd, Vector, packed_columns, with_simd};

use super::basis::{Basis, TILE};
use super::rank::Rank;
use crate::Error;
use crate::selection::gather_packed;

/// A residual under this share of the point's variance is rounding error, and counts as zero.
pub(super) const NEGLIGIBLE: f64 = 1e-13;
/// The fewest points in one thread's task.
pub(super) const TASK: usize = TILE / 2;
/// The most points that are sorted by level together.
const PIECE: usize = 4096;
/// The bounds that one thread scans.
const SCAN_BLOCK: usize = 4 * PIECE;
/// Up to this level the features cost so little beside the kernel that sorting does not pay.
const UNSORTED_LEVELS: usize = 32;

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
    let mut variances = zeros(points.ncols());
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

/// On huge pages if they are many, which spares most of their page faults.
fn zeros(len: usize) -> Vec<f64> {
    vecmath::try_zero_vec(len).unwrap_or_else(|| vec![0.0; len])
}

impl<'a> Residuals<'a> {
    pub fn new(
        kernel: &'a dyn Kernel,
        points: MatRef<'a, f64>,
        observer: &'a dyn Observer,
    ) -> Result<Self, Error> {
        let variances = checked_variances(kernel, points)?;
        let mut bounds = zeros(variances.len());
        bounds.copy_from_slice(&variances);
        Ok(Self {
            basis: Basis::new(kernel, points.nrows()),
            pivots: Vec::new(),
            observer,
            largest_variance: variances
                .iter()
                .fold(0.0, |top, &v| if v > top { v } else { top }),
            dimension: points.nrows(),
            values: packed_columns(points),
            bounds,
            variances,
            levels: vec![0; points.ncols()],
        })
    }

    pub fn bounds(&self) -> &[f64] {
        &self.bounds
    }

    pub(super) fn rank(&self, index: usize) -> Rank {
        Rank::new(self.bounds[index], index)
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
            let of_piece = |piece: Range<usize>| {
                let mut stale = indices[piece].to_vec();
                stale.retain(|&at| self.bounds[at] > 0.0 && (self.levels[at] as usize) < level);
                self.renewed(stale, level)
            };
            for (stale, residuals) in map_blocks(indices.len(), PIECE, of_piece)? {
                for (index, residual) in stale.into_iter().zip(residuals) {
                    self.record(index, residual, level)?;
                }
            }
        }
        Ok(())
    }

    /// Makes exact every bound that reaches `barrier`, and returns in rising order the points that
    /// still do.
    pub(super) fn refresh_above(&mut self, barrier: Rank) -> Result<Vec<usize>, Error> {
        let (count, level) = (self.bounds.len(), self.pivots.len());
        let (mut kept, group) = (Vec::new(), 16 * SCAN_BLOCK);
        // A few blocks at a time stay in cache until they are recorded.
        for first in (0..count).step_by(group) {
            let of_block = |block: Range<usize>| {
                let start = first + block.start;
                let found = at_or_above(&self.bounds[start..][..block.len()], start, barrier);
                self.renewed(found, level)
            };
            for (found, residuals) in map_blocks(group.min(count - first), SCAN_BLOCK, of_block)? {
                for (index, residual) in found.into_iter().zip(residuals) {
                    self.record(index, residual, level)?;
                    if self.rank(index) >= barrier {
                        kept.push(index);
                    }
                }
            }
        }
        kept.sort_unstable();
        Ok(kept)
    }

    /// These points, in any order, and their residuals at `level`. None may be above that level.
    fn renewed(
        &self,
        mut indices: Vec<usize>,
        level: usize,
    ) -> Result<(Vec<usize>, Vec<f64>), Cancelled> {
        // Points of one level lack the same features, and so share a tile well.
        if level > UNSORTED_LEVELS {
            let mut by_level = vec![Vec::new(); level + 1];
            for &index in &indices {
                by_level[self.levels[index] as usize].push(index);
            }
            indices = by_level.concat();
        }
        let task_len = match indices.len() / (4 * TILE) {
            0 | 1 => TASK,
            _ if level * self.dimension <= 4 * UNSORTED_LEVELS => PIECE / 2,
            tiles => TILE * tiles.min(8),
        };
        let fresh = map_blocks(indices.len(), task_len, |task| {
            let residuals = self.residuals_at(&indices[task], level);
            self.observer.check().map(|()| residuals)
        })?;
        Ok((indices, fresh.concat()))
    }

    /// The residuals of these points under `level` pivots.
    fn residuals_at(&self, indices: &[usize], level: usize) -> Vec<f64> {
        let mut residuals = Vec::from_iter(indices.iter().map(|&index| self.bounds[index]));
        let mut levels = Vec::from_iter(indices.iter().map(|&index| self.levels[index]));
        let least = |levels: &[u32]| levels.iter().fold(u32::MAX, |a, &b| a.min(b)) as usize;
        if least(&levels) == level {
            return residuals;
        }
        let (prepared, mut room) = (
            self.prepare(indices),
            self.basis.room(least(&levels)..level),
        );
        residuals.resize(indices.len().next_multiple_of(TILE), 0.0);
        levels.resize(residuals.len(), level as u32);
        let tiles = (residuals.as_chunks_mut().0.iter_mut()).zip(levels.as_chunks::<TILE>().0);
        for (start, (bounds, levels)) in (0..).step_by(TILE).zip(tiles) {
            let (first, count) = (least(levels), TILE.min(indices.len() - start));
            if first < level {
                let features =
                    (self.basis).features(&*prepared, start, count, first..level, &mut room);
                let skipped = levels.map(|level| f64::from(level - first as u32));
                with_simd!(|simd| subtract_squares(simd, features, &skipped, bounds));
            }
        }
        residuals.truncate(indices.len());
        residuals
    }
}

/// The points whose bounds reach `barrier`, of those from `first` on.
fn at_or_above(bounds: &[f64], first: usize, barrier: Rank) -> Vec<usize> {
    let (mut found, mut count) = (vec![0; bounds.len()], 0);
    for (index, &bound) in (first..).zip(bounds) {
        // A branch here would often be mispredicted.
        found[count] = index;
        count += usize::from(barrier.is_reached_by(bound, index));
    }
    found.truncate(count);
    found
}

/// Takes from each bound the squares of the features, apart from the first `skipped`.
#[inline(always)]
fn subtract_squares<S: Simd>(
    simd: S,
    features: &[f64],
    skipped: &[f64; TILE],
    bounds: &mut [f64; TILE],
) {
    // Half a tile's sums fit in the registers.
    const VECTORS: usize = TILE / LANES / 2;
    for start in [0, TILE / 2] {
        let mut sums = [simd.zero(); VECTORS];
        let mut number = simd.zero();
        for feature in features.as_chunks::<TILE>().0 {
            for (v, sum) in sums.iter_mut().enumerate() {
                let is_new = simd.load(&skipped[start + v * LANES..]).le(number);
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
