//! The moments, evidence and status of a posterior that is being filled.

use std::ops::Range;

use run_control::for_each_chunk;

use super::row::{RowPosterior, Status};
use super::unit_cube::InUnitCube;
use crate::conditional_error::{Result, zeros};

/// Room for those of every row.
pub(super) struct Blank {
    pub dim: usize,
    pub means: Vec<f64>,
    pub covariances: Vec<f64>,
    pub log_evidence: Vec<f64>,
    pub status: Vec<Status>,
}

/// One block's share.
pub(super) struct Summaries<'a> {
    pub first: usize,
    pub means: &'a mut [f64],
    pub covariances: &'a mut [f64],
    pub log_evidence: &'a mut [f64],
    pub status: &'a mut [Status],
}

impl Blank {
    pub fn new(dim: usize, rows: usize) -> Result<Self> {
        Ok(Self {
            dim,
            means: zeros(&[rows, dim])?,
            covariances: zeros(&[rows, dim, dim])?,
            log_evidence: vec![0.0; rows],
            status: vec![Status::Ok; rows],
        })
    }

    /// Fills blocks of `len` rows in parallel. Each is given one of the `extras`.
    pub fn fill<T: Send>(
        &mut self,
        len: usize,
        extras: impl Iterator<Item = T>,
        fill: impl Fn(&mut Summaries<'_>, &mut T) -> Result<()> + Sync,
    ) -> Result<()> {
        let moments = self
            .means
            .chunks_mut(len * self.dim)
            .zip(self.covariances.chunks_mut(len * self.dim * self.dim));
        let verdicts = self
            .log_evidence
            .chunks_mut(len)
            .zip(self.status.chunks_mut(len));
        let mut blocks: Vec<_> = moments.zip(verdicts).zip(extras).collect();
        for_each_chunk(&mut blocks, 1, |index, block| {
            let (((means, covariances), (log_evidence, status)), extra) = &mut block[0];
            let mut summaries = Summaries {
                first: index * len,
                means,
                covariances,
                log_evidence,
                status,
            };
            fill(&mut summaries, extra)
        })
    }
}

impl Summaries<'_> {
    pub fn rows(&self) -> Range<usize> {
        self.first..self.first + self.status.len()
    }

    pub fn record(&mut self, row: RowPosterior<'_>) {
        let (i, dim) = (row.index - self.first, row.components.dim());
        (self.log_evidence[i], self.status[i]) = (row.log_evidence, row.status);
        let cut = row.cut();
        (cut.as_ref()
            .map_or(row.components, InUnitCube::moment_matched))
        .moments_into(
            &mut self.means[i * dim..][..dim],
            &mut self.covariances[i * dim * dim..][..dim * dim],
        );
    }
}
