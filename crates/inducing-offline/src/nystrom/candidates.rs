//! The points that the next pivots are taken from.

use faer::MatMut;
use kernels::Prepared;
use vecmath::{Aligned, LANES, Simd, Vector, with_simd};

use super::rank::Rank;
use super::residuals::{NEGLIGIBLE, Residuals};
use crate::Error;

/// The candidates whose new feature is summed at once.
const STRIP: usize = 4 * LANES;

/// Points whose residuals are kept exact after every pivot.
pub(crate) struct PivotCandidates<'a> {
    indices: Vec<usize>,
    prepared: Box<dyn Prepared + 'a>,
    /// The length of a column: the candidates, padded to whole strips.
    height: usize,
    /// k(candidates, Z), column by column, with room for more.
    covariances: Aligned,
    /// Their residuals, and those under which each counts as zero.
    left: Vec<f64>,
    floors: Vec<f64>,
    largest: f64,
}

impl<'a> PivotCandidates<'a> {
    /// These points in rising order, whose bounds must be exact. At most `most` will be taken.
    pub fn new(residuals: &Residuals<'a>, indices: Vec<usize>, most: usize) -> Self {
        let (count, size) = (indices.len(), residuals.pivots.len());
        // An odd number of strips keeps the columns from sharing cache sets.
        let height = (count.div_ceil(STRIP) | 1) * STRIP;
        let prepared = residuals.prepare(&indices);
        let mut covariances = Aligned::zeros(height * (size + most.min(count)));
        let known =
            MatMut::from_column_major_slice_mut(&mut covariances[..height * size], height, size);
        prepared.block(0, residuals.basis.points(), known.subrows_mut(0, count));
        let (mut left, mut floors) = (vec![0.0; height], vec![0.0; height]);
        for (place, &index) in indices.iter().enumerate() {
            left[place] = residuals.bounds()[index];
            floors[place] = NEGLIGIBLE * residuals.variance(index);
        }
        Self {
            largest: left.iter().copied().fold(0.0, f64::max),
            indices,
            prepared,
            height,
            covariances,
            left,
            floors,
        }
    }

    /// Makes a pivot of the best candidate, unless it proves to depend on the others. It returns
    /// false if that candidate is under the barrier.
    pub fn take_best(&mut self, residuals: &mut Residuals, barrier: Rank) -> bool {
        let count = self.indices.len();
        let place = self.left[..count]
            .iter()
            .position(|&left| left == self.largest);
        let Some(place) = place.filter(|&at| Rank::new(self.largest, self.indices[at]) >= barrier)
        else {
            return false;
        };
        let size = residuals.pivots.len();
        let own = self
            .covariances
            .chunks(self.height)
            .take(size)
            .map(|column| column[place]);
        let row = residuals
            .push(self.indices[place], own.collect())
            .map(<[f64]>::to_vec);
        if row.is_some() {
            let column = &mut self.covariances[size * self.height..][..count];
            let column = MatMut::from_column_major_slice_mut(column, count, 1);
            self.prepared
                .block(0, residuals.basis.points().subcols(size, 1), column);
        }
        self.left[place] = 0.0;
        let row = row.unwrap_or_default();
        self.largest = with_simd!(|simd| self.subtract_feature(simd, &row));
        true
    }

    /// Hands the residuals back.
    pub fn finish(self, residuals: &mut Residuals) -> Result<(), Error> {
        let level = residuals.pivots.len();
        (self.indices.iter().zip(self.left))
            .try_for_each(|(&index, left)| residuals.record(index, left, level))
    }

    /// Takes from each residual the square of the feature with this row of L⁻¹, and returns the largest.
    #[inline(always)]
    fn subtract_feature<S: Simd>(&mut self, simd: S, factors: &[f64]) -> f64 {
        let (covariances, strips) = (self.covariances.as_chunks::<STRIP>().0, self.height / STRIP);
        let mut largest = simd.zero();
        for strip in 0..self.indices.len().div_ceil(STRIP) {
            let mut sums = [simd.zero(); STRIP / LANES];
            for (pivot, &factor) in factors.iter().enumerate() {
                let column = &covariances[pivot * strips + strip];
                for (v, sum) in sums.iter_mut().enumerate() {
                    *sum = simd
                        .load(&column[v * LANES..])
                        .mul_add(simd.splat(factor), *sum);
                }
            }
            for (v, feature) in sums.into_iter().enumerate() {
                let start = strip * STRIP + v * LANES;
                let left = simd.load(&self.left[start..]) - feature * feature;
                // NaN stays, for `finish` to report.
                let left = simd
                    .zero()
                    .keep(left.le(simd.load(&self.floors[start..])), left);
                left.store(&mut self.left[start..]);
                largest = left.keep(largest.lt(left), largest);
            }
        }
        largest.largest()
    }
}
