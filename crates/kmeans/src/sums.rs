//! The sums from which means and errors follow.

use std::convert::Infallible;
use std::ops::Range;

use run_control::reduce_blocks;
use vecmath::{Aligned, LANES, Simd, Vector, add_scaled, padded, with_simd};

use crate::NearestCentres;
use crate::groups::Change;
use crate::sample::Sample;

/// Weighted sums over each cluster's points.
pub(crate) struct Sums {
    weights: Vec<f64>,
    /// Of point minus centre, which keeps its digits far from the origin; padded to whole vectors.
    offsets: Aligned,
    squared_error: f64,
    /// What the squared error was when it was last summed over all the points.
    summed_error: f64,
}

impl Sums {
    pub fn new(sample: &Sample, centres: &NearestCentres, labels: &[u32]) -> Self {
        let term = |point: usize| (point, labels[point], sample.weight(point));
        let block_len = (16 * centres.len()).max((1 << 16) / padded(sample.dimension));
        let sums = Self::of_terms(sample, centres, labels.len(), block_len, term);
        Self {
            summed_error: sums.squared_error,
            ..sums
        }
    }

    /// Moves unweighted points from one cluster to another.
    pub fn amend(&mut self, sample: &Sample, centres: &NearestCentres, changes: &[Change]) {
        let term = |at: usize| {
            let Change { point, old, new } = changes[at / 2];
            [(point, old, -1.0), (point, new, 1.0)][at % 2]
        };
        let block_len = (2 * centres.len()).max(1024);
        self.add(&Self::of_terms(
            sample,
            centres,
            2 * changes.len(),
            block_len,
            term,
        ));
    }

    fn add(&mut self, other: &Self) {
        add_scaled(&mut self.weights, 1.0, &other.weights);
        add_scaled(&mut self.offsets, 1.0, &other.offsets);
        self.squared_error += other.squared_error;
    }

    /// The sums of `count` terms, each a point, its label and its weight.
    fn of_terms(
        sample: &Sample,
        centres: &NearestCentres,
        count: usize,
        block_len: usize,
        term: impl Fn(usize) -> (usize, u32, f64) + Sync,
    ) -> Self {
        let stride = padded(sample.dimension);
        let mut padded_centres = Aligned::zeros(centres.len() * stride);
        for (label, out) in padded_centres.chunks_mut(stride).enumerate() {
            out[..sample.dimension].copy_from_slice(centres.centre(label));
        }
        let of_block = |block: Range<usize>| {
            let sums =
                with_simd!(|simd| Self::of_block(simd, sample, &padded_centres, block, &term));
            Ok::<_, Infallible>(sums)
        };
        let Ok(sums) = reduce_blocks(count, block_len, of_block, |mut left, right| {
            left.add(&right);
            left
        });
        sums
    }

    pub fn mse(&self) -> f64 {
        self.squared_error / self.weights.iter().sum::<f64>()
    }

    /// A cluster with no weight.
    pub fn empty_cluster(&self) -> Option<usize> {
        self.weights.iter().position(|&weight| weight == 0.0)
    }

    /// Whether most of the error has been subtracted away, and its digits with it.
    pub fn has_lost_digits(&self) -> bool {
        self.squared_error < 0.5 * self.summed_error
    }

    /// Moves the centre of each `changed` cluster to its mean, and returns those that were not there.
    pub fn move_centres(&mut self, centres: &mut NearestCentres, changed: &[bool]) -> Vec<usize> {
        let mut moved = Vec::new();
        let mut mean = centres.centre(0).to_vec();
        let offsets = self.offsets.chunks_mut(padded(mean.len()));
        for (label, (offsets, &weight)) in offsets.zip(&self.weights).enumerate() {
            if weight > 0.0 && changed[label] {
                let mut gain = 0.0;
                for ((mean, old), offset) in mean.iter_mut().zip(centres.centre(label)).zip(offsets)
                {
                    *mean = old + *offset / weight;
                    // Rounding makes the step differ from offset / weight.
                    let step = *mean - old;
                    gain += step * (2.0 * *offset - weight * step);
                    *offset -= weight * step;
                }
                self.squared_error -= gain;
                if mean != centres.centre(label) {
                    centres.set(label, &mean);
                    moved.push(label);
                }
            }
        }
        moved
    }

    #[inline(always)]
    fn of_block<S: Simd>(
        simd: S,
        sample: &Sample,
        centres: &[f64],
        block: Range<usize>,
        term: &impl Fn(usize) -> (usize, u32, f64),
    ) -> Self {
        let vectors = sample.dimension.div_ceil(LANES);
        let mut offsets = Aligned::zeros(centres.len());
        let mut weights = vec![0.0; centres.len() / LANES / vectors];
        let (sums, centres) = (
            offsets.as_chunks_mut::<LANES>().0,
            centres.as_chunks::<LANES>().0,
        );
        // A point's last vector runs on into the next point; these zeros cancel that.
        let own_lanes = simd.load_partial(
            &[1.0; LANES][..sample.dimension - (vectors - 1) * LANES],
            0.0,
        );
        let mut errors = [simd.zero(); 2];
        for at in block {
            let (point, label, weight) = term(at);
            let values = sample.values_from(point);
            let first = label as usize * vectors;
            weights[label as usize] += weight;
            let mut error = simd.zero();
            for v in 0..vectors {
                let mut offset =
                    simd.load_partial(&values[v * LANES..], 0.0) - simd.vector(centres[first + v]);
                if v + 1 == vectors {
                    offset *= own_lanes;
                }
                let weighted = offset * weight;
                sums[first + v] = (simd.vector(sums[first + v]) + weighted).to_array();
                error = weighted.mul_add(offset, error);
            }
            errors = [errors[1], errors[0] + error];
        }
        Self {
            weights,
            offsets,
            squared_error: (errors[0] + errors[1]).sum(),
            summed_error: 0.0,
        }
    }
}
