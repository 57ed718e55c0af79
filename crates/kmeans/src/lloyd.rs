//! Lloyd's iteration: move each centre to the mean of its points, then relabel the points.

use std::convert::Infallible;
use std::ops::Range;

use run_control::{Cancelled, Observer, for_each_chunk, reduce_blocks};
use vecmath::{Aligned, LANES, Simd, Vector, add_scaled, padded, squared_distance, with_simd};

use crate::groups::Groups;
use crate::sample::Sample;
use crate::{Clustering, NearestCentres};

/// With fewer points per cluster, balls would be mostly padding.
const FEWEST_GROUPED: usize = 32;
/// The points in one thread's task when every centre is searched.
const SEARCH_BLOCK: usize = 1024;

/// Centres, with labels and sums that agree with them.
pub(crate) struct Lloyd<'a> {
    sample: &'a Sample<'a>,
    observer: &'a dyn Observer,
    centres: NearestCentres,
    labels: Vec<u32>,
    sums: Sums,
    groups: Option<Groups>,
    iterations: usize,
}

impl<'a> Lloyd<'a> {
    pub fn new(
        sample: &'a Sample,
        centres: NearestCentres,
        labels: Vec<u32>,
        observer: &'a dyn Observer,
    ) -> Self {
        let sums = Sums::new(sample, &centres, &labels);
        Self {
            sample,
            observer,
            centres,
            labels,
            sums,
            groups: None,
            iterations: 0,
        }
    }

    pub fn iterations(&self) -> usize {
        self.iterations
    }

    pub fn mse(&self) -> f64 {
        self.sums.squared_error / self.sums.weights.iter().sum::<f64>()
    }

    pub fn step(&mut self) -> Result<(), Cancelled> {
        self.move_centres();
        self.iterations += 1;
        // The centres leave their balls ever more slowly: regroup at iterations 1, 4, 16, …
        let due = self.iterations == 1 << (self.iterations.ilog2() & !1);
        if due && self.sample.len() >= FEWEST_GROUPED * self.centres.len() {
            self.groups = None;
            self.groups = Some(Groups::new(self.sample, &self.centres, &self.labels)?);
        }
        self.relabel()?;
        while self.revive_an_empty_cluster() {
            self.relabel()?;
        }
        Ok(())
    }

    pub fn finish(self, converged: bool) -> Clustering {
        Clustering {
            centres: self.centres.centres().to_owned(),
            labels: self.labels.iter().map(|&label| label as usize).collect(),
            mse: self.mse(),
            iterations: self.iterations,
            converged,
        }
    }

    fn move_centres(&mut self) {
        let mut mean = vec![0.0; self.sample.dimension];
        let offsets = self.sums.offsets.chunks(padded(mean.len()));
        for (label, (offset, &weight)) in offsets.zip(&self.sums.weights).enumerate() {
            if weight > 0.0 {
                for ((mean, old), offset) in
                    mean.iter_mut().zip(self.centres.centre(label)).zip(offset)
                {
                    *mean = old + offset / weight;
                }
                self.centres.set(label, &mean);
            }
        }
    }

    fn relabel(&mut self) -> Result<(), Cancelled> {
        let Self {
            sample,
            observer,
            centres,
            labels,
            ..
        } = self;
        match &mut self.groups {
            Some(groups) => groups.relabel(sample, centres, labels, *observer)?,
            None => for_each_chunk(labels, SEARCH_BLOCK, |block, labels| {
                let start = block * SEARCH_BLOCK;
                let found = centres.nearest_each(sample.columns(start..start + labels.len()));
                for (label, nearest) in labels.iter_mut().zip(found) {
                    *label = nearest.index as u32;
                }
                observer.check()
            })?,
        }
        self.sums = Sums::new(sample, centres, labels);
        Ok(())
    }

    /// Moves a centre that has no points, if there is one, onto the worst served point.
    fn revive_an_empty_cluster(&mut self) -> bool {
        let Some(empty) = self.sums.weights.iter().position(|&weight| weight == 0.0) else {
            return false;
        };
        let error = |point: usize| {
            let centre = self.centres.centre(self.labels[point] as usize);
            self.sample.weight(point) * squared_distance(self.sample.point(point), centre)
        };
        let errors = (0..self.sample.len()).map(|point| (point, error(point)));
        match errors.max_by(|a, b| a.1.total_cmp(&b.1)) {
            Some((worst, error)) if error > 0.0 => {
                self.centres.set(empty, self.sample.point(worst));
                true
            }
            _ => false,
        }
    }
}

/// Weighted sums over each cluster's points.
struct Sums {
    weights: Vec<f64>,
    /// Of point minus centre, which keeps its digits far from the origin; padded to whole vectors.
    offsets: Aligned,
    squared_error: f64,
}

impl Sums {
    fn new(sample: &Sample, centres: &NearestCentres, labels: &[u32]) -> Self {
        let stride = padded(sample.dimension);
        let mut padded_centres = Aligned::zeros(centres.len() * stride);
        for (label, out) in padded_centres.chunks_mut(stride).enumerate() {
            out[..sample.dimension].copy_from_slice(centres.centre(label));
        }
        let of_block = |block: Range<usize>| {
            Ok::<_, Infallible>(with_simd!(|simd| Self::of_block(
                simd,
                sample,
                &padded_centres,
                labels,
                block
            )))
        };
        let merge = |mut left: Self, right: Self| {
            add_scaled(&mut left.weights, 1.0, &right.weights);
            add_scaled(&mut left.offsets, 1.0, &right.offsets);
            left.squared_error += right.squared_error;
            left
        };
        let block_len = (16 * centres.len()).max(8192);
        let Ok(sums) = reduce_blocks(labels.len(), block_len, of_block, merge);
        sums
    }

    #[inline(always)]
    fn of_block<S: Simd>(
        simd: S,
        sample: &Sample,
        centres: &[f64],
        labels: &[u32],
        block: Range<usize>,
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
        for (point, &label) in block.clone().zip(&labels[block]) {
            let (weight, values) = (sample.weight(point), sample.values_from(point));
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
        }
    }
}
