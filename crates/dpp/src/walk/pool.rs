//! Proposals that have been judged against the anchor, many at once.

use std::ops::Range;

use faer::{Accum, Mat};
use run_control::{map_blocks, stream};
use vecmath::dense;

use crate::DppError;
use crate::envelope::Envelope;
use crate::factor::Factor;
use crate::ground::Ground;

const FEWEST_PROPOSALS: usize = 8;
const MOST_PROPOSALS: usize = 4096;
/// About how many multiplications are worth a task.
const TASK_COST: usize = 1 << 21;
/// The proposals whose covariances are found at once.
const BAND: usize = 32;

/// The random streams that proposals have not used yet.
pub(super) struct Streams {
    pub seed: u64,
    pub next: u64,
}

/// A proposal that the anchor does not reject.
#[derive(Clone, Copy)]
pub(super) struct Proposal {
    pub index: usize,
    /// The residual above which it is accepted.
    pub threshold: f64,
    /// Its residual given the anchor.
    pub residual: f64,
    pub row: usize,
}

/// It has a row for each loose member, then one for each [`Proposal`].
pub(super) struct Pool {
    /// Each row's point, and its whitened covariances with the anchor.
    indices: Vec<usize>,
    features: Mat<f64>,
    members: usize,
    /// Given the anchor, each proposal's covariances with the rows before it, in bands of columns.
    covariances: Vec<Mat<f64>>,
    /// The trials to come. The anchor has rejected those that are `None`.
    trials: std::vec::IntoIter<Option<Proposal>>,
}

impl Pool {
    /// A pool with no proposals.
    pub fn of_members(indices: Vec<usize>, features: Mat<f64>) -> Self {
        let (members, covariances, trials) = (indices.len(), Vec::new(), Vec::new().into_iter());
        Self {
            indices,
            features,
            members,
            covariances,
            trials,
        }
    }

    pub fn is_spent(&self) -> bool {
        self.trials.len() == 0
    }

    /// The next proposal, unless the anchor has rejected it.
    pub fn take(&mut self) -> Option<Proposal> {
        self.trials.next().flatten()
    }

    /// A proposal's covariances with the rows before it.
    pub fn covariances(&self, row: usize) -> &[f64] {
        let column = row - self.members;
        self.covariances[column / BAND].col_as_slice(column % BAND)
    }

    /// A pool of the members in these `rows`, and about `count` new proposals.
    pub fn renewed(
        &self,
        ground: &Ground<'_>,
        anchor: &Factor,
        rows: &[usize],
        envelope: &Envelope,
        count: usize,
        streams: &mut Streams,
    ) -> Result<Self, DppError> {
        let count = vecmath::padded(count.clamp(FEWEST_PROPOSALS, MOST_PROPOSALS));
        let judge = |task: Range<usize>| {
            ground.observer.check()?;
            let mut rng = stream(streams.seed, streams.next + task.start as u64);
            let (indices, thresholds): (Vec<_>, Vec<_>) =
                task.map(|_| envelope.propose(&mut rng)).unzip();
            let features = anchor.whiten(ground.kernel, ground.gather(&indices).as_ref());
            let residuals = ground.residuals(indices.iter().copied(), &features)?;
            let trial = |row: usize| {
                let (index, threshold, residual) = (indices[row], thresholds[row], residuals[row]);
                (residual > threshold).then_some(Proposal {
                    index,
                    threshold,
                    residual,
                    row,
                })
            };
            Ok::<_, DppError>((Vec::from_iter((0..indices.len()).map(trial)), features))
        };
        let task_len = (TASK_COST / (anchor.len() + 64).pow(2))
            .next_multiple_of(48)
            .max(48);
        let judged = map_blocks(count, task_len, judge)?;
        streams.next += count as u64;

        // Covariances cost the square of the number of rows, so the trials may have to end early.
        let most_rows = 2 * rows.len() + anchor.len() / 2 + 2 * BAND;
        let mut sources = Vec::from_iter(rows.iter().map(|&row| self.features.row(row)));
        let mut indices = Vec::from_iter(rows.iter().map(|&row| self.indices[row]));
        let mut trials = Vec::with_capacity(count);
        for (part, features) in &judged {
            for mut trial in part.iter().copied() {
                if indices.len() == most_rows {
                    break;
                }
                if let Some(proposal) = &mut trial {
                    sources.push(features.row(std::mem::replace(&mut proposal.row, indices.len())));
                    indices.push(proposal.index);
                }
                trials.push(trial);
            }
        }
        let features = Mat::from_fn(indices.len(), anchor.len(), |i, j| sources[i][j]);
        let (points, members) = (ground.gather(&indices), rows.len());
        let prepared = ground.kernel.prepare(points.as_ref());
        let of_band = |band: usize| {
            let own = members + band * BAND..indices.len().min(members + (band + 1) * BAND);
            let mut out = Mat::zeros(own.end, own.len());
            prepared.block(0, points.get(.., own.clone()), out.as_mut());
            let (earlier, own) = (features.get(..own.end, ..), features.get(own, ..));
            dense::multiply(out.as_mut(), Accum::Add, earlier, own.transpose(), -1.0);
            out
        };
        let bands = (indices.len() - members).div_ceil(BAND);
        let task_len = TASK_COST / (BAND * indices.len() * (anchor.len() + 64) + 1);
        let tasks = map_blocks(bands, task_len, |bands| {
            ground
                .observer
                .check()
                .map(|()| Vec::from_iter(bands.map(of_band)))
        })?;
        let covariances = tasks.into_iter().flatten().collect();
        Ok(Self {
            indices,
            features,
            members,
            covariances,
            trials: trials.into_iter(),
        })
    }
}
