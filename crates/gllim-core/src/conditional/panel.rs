//! A view of the kernels' results, for queries that need every component.

use vecmath::LANES;
use vecmath::panels::Lanes;

use super::factored::Factored;
use super::findings::Findings;
use super::records::MEAN;

/// Every component of up to [`LANES`] observations.
pub(super) struct Panel<'a> {
    pub findings: &'a Findings<'a>,
    pub index: usize,
    /// Each lane's index among all the observations.
    pub rows: &'a [usize],
}

impl Panel<'_> {
    #[inline(always)]
    pub fn weights(&self, component: usize) -> Lanes {
        self.findings.weights.component(component)[self.index]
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

    /// The covariances that observations share, if these do.
    pub fn shared(&self) -> &[Factored] {
        self.findings.shared.unwrap_or_default()
    }

    #[inline(always)]
    fn record(&self, component: usize) -> &[Lanes] {
        let records = self.findings.records;
        &records.rows()[records.find(component, self.index * LANES).0..][..records.fields()]
    }
}
