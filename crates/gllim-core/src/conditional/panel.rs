//! A view of the kernels' results, for queries that need every component.

use gmm::panels::Lanes;
use vecmath::LANES;

use super::findings::Findings;
use super::records::{MEAN, triangle};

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

    /// Writes the lower triangle of a component's covariance, of `dim` dimensions, row by row.
    #[inline(always)]
    pub fn write_covariance(&self, component: usize, dim: usize, out: &mut [Lanes]) {
        let Some(shared) = self.findings.shared else {
            return out.copy_from_slice(&self.record(component)[MEAN + dim..]);
        };
        for (i, row) in shared[component].covariance.chunks_exact(dim).enumerate() {
            for (out, entry) in out[triangle(i)..][..=i].iter_mut().zip(row) {
                *out = [*entry; LANES];
            }
        }
    }

    #[inline(always)]
    fn record(&self, component: usize) -> &[Lanes] {
        let records = self.findings.records;
        &records.rows()[records.find(component, self.index * LANES).0..][..records.fields()]
    }
}
