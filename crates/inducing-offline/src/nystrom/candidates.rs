//! The few points that the next pivots are taken from.

use faer::MatMut;
use kernels::Prepared;
use vecmath::{Aligned, LANES, Simd, Vector, with_simd};

use super::residuals::Residuals;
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
    feature: Vec<f64>,
}

impl<'a> PivotCandidates<'a> {
    /// These distinct points, whose bounds must be exact, of which at most `most` will be taken.
    pub fn new(residuals: &Residuals<'a>, indices: Vec<usize>, most: usize) -> Self {
        let (count, size) = (indices.len(), residuals.pivots.len());
        // An odd number of strips keeps the columns from sharing cache sets.
        let height = (count.div_ceil(STRIP) | 1) * STRIP;
        let prepared = residuals.prepare(&indices);
        let mut covariances = Aligned::zeros(height * (size + most.min(count)));
        let known =
            MatMut::from_column_major_slice_mut(&mut covariances[..height * size], height, size);
        prepared.block(0, residuals.basis.points(), known.subrows_mut(0, count));
        Self {
            indices,
            prepared,
            height,
            covariances,
            feature: vec![0.0; height],
        }
    }

    /// Their indices.
    pub fn indices(&self) -> &[usize] {
        &self.indices
    }

    /// Makes a pivot of the candidate in this place, unless it proves to depend on the others.
    pub fn take(&mut self, residuals: &mut Residuals, place: usize) -> Result<(), Error> {
        let (index, size) = (self.indices[place], residuals.pivots.len());
        let own = self
            .covariances
            .chunks(self.height)
            .take(size)
            .map(|column| column[place]);
        if let Some(row) = residuals.push(index, own.collect()).map(<[f64]>::to_vec) {
            let column = MatMut::from_column_major_slice_mut(
                &mut self.covariances[size * self.height..][..self.indices.len()],
                self.indices.len(),
                1,
            );
            self.prepared
                .block(0, residuals.basis.points().subcols(size, 1), column);
            with_simd!(|simd| self.combine_columns(simd, &row));
            for (&index, feature) in self.indices.iter().zip(&self.feature) {
                residuals.record(
                    index,
                    residuals.bounds()[index] - feature * feature,
                    size + 1,
                )?;
            }
        }
        residuals.record(index, 0.0, size)
    }

    #[inline(always)]
    fn combine_columns<S: Simd>(&mut self, simd: S, factors: &[f64]) {
        let (covariances, strips) = (self.covariances.as_chunks::<STRIP>().0, self.height / STRIP);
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
            for (v, sum) in sums.into_iter().enumerate() {
                sum.store(&mut self.feature[strip * STRIP + v * LANES..]);
            }
        }
    }
}
