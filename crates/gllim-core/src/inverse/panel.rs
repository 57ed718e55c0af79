//! A view of the kernels' results, for queries that need every component.

use vecmath::LANES;
use vecmath::panels::{Lanes, Scores};

use super::records::{MEAN, Records};
use super::shared_noise::SharedNoise;

/// Every component of up to [`LANES`] observations.
pub(super) struct Panel<'a> {
    pub weights: &'a Scores,
    pub records: &'a Records,
    /// The covariances that observations share, if these do.
    pub shared: &'a [SharedNoise],
    pub index: usize,
    /// Each lane's index among all the observations.
    pub rows: &'a [usize],
    /// What multiplies each lane's covariances.
    pub widening: Lanes,
}

impl Panel<'_> {
    #[inline(always)]
    pub fn weights(&self, component: usize) -> Lanes {
        self.weights.component(component)[self.index]
    }

    #[inline(always)]
    pub fn mean(&self, component: usize, dim: usize) -> &[Lanes] {
        &self.record(component)[MEAN..][..dim]
    }

    /// The lower triangle of a component's covariance, unless all observations share that.
    #[inline(always)]
    pub fn own_covariance(&self, component: usize, dim: usize) -> Option<&[Lanes]> {
        Some(&self.record(component)[MEAN + dim..]).filter(|lower| !lower.is_empty())
    }

    /// Each lane's row, counted from row `first`.
    pub fn places(&self, first: usize) -> [u32; LANES] {
        std::array::from_fn(|lane| (self.rows[lane.min(self.rows.len() - 1)] - first) as u32)
    }

    #[inline(always)]
    fn record(&self, component: usize) -> &[Lanes] {
        let records = self.records;
        &records.rows()[records.find(component, self.index * LANES).0..][..records.fields()]
    }
}
