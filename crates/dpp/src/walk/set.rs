//! The walk's set during a stint: an anchor of members that stay, and loose ones that come and go.

use faer::Mat;
use vecmath::dot;

use super::pool::{Pool, Streams};
use crate::DppError;
use crate::envelope::Envelope;
use crate::factor::Factor;
use crate::ground::Ground;
use crate::lower::Lower;

/// Members have a positive determinant, and the first of these jitters that lets rounding agree is used.
const JITTERS: [f64; 3] = [0.0, 1e-14, 1e-12];

#[derive(Clone, Copy)]
struct Member {
    slot: usize,
    index: usize,
}

pub(super) struct Set<'a> {
    ground: &'a Ground<'a>,
    /// The given points, then the anchor's members.
    anchor: Factor,
    given: usize,
    /// The anchor's, then the loose ones with the newest last.
    members: Vec<Member>,
    /// Each loose member's row in the pool.
    rows: Vec<usize>,
    /// The factor of the loose members' covariances, given the anchor.
    lower: Lower,
    pool: Pool,
    streams: Streams,
    close_trials: usize,
    features: Vec<f64>,
}

/// Adds these points to a factor.
pub(super) fn add_members(
    ground: &Ground<'_>,
    factor: &mut Factor,
    indices: &[usize],
) -> Result<(), DppError> {
    let points = ground.gather(indices);
    let mut outcome = Ok(());
    for jitter in JITTERS {
        outcome = factor.extend(ground.kernel, points.as_ref(), jitter);
        if outcome != Err(DppError::Indefinite) {
            break;
        }
    }
    outcome
}

impl<'a> Set<'a> {
    /// No members yet. Proposals use the streams of `seed` from `first_stream` on.
    pub fn new(ground: &'a Ground<'a>, given: Factor, seed: u64, first_stream: u64) -> Self {
        Self {
            ground,
            given: given.len(),
            pool: Pool::of_members(Vec::new(), Mat::zeros(0, given.len())),
            anchor: given,
            members: Vec::new(),
            rows: Vec::new(),
            lower: Lower::new(),
            streams: Streams {
                seed,
                next: first_stream,
            },
            close_trials: 0,
            features: Vec::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.members.len()
    }

    /// How many members are loose.
    pub fn loose(&self) -> usize {
        self.rows.len()
    }

    pub fn indices(&self) -> Vec<usize> {
        self.members.iter().map(|member| member.index).collect()
    }

    pub fn anchor(&self) -> &Factor {
        &self.anchor
    }

    /// The trials of this stint that the anchor could not reject alone.
    pub fn close_trials(&self) -> usize {
        self.close_trials
    }

    /// Begins a stint. The members in `emptied` slots go last, in reverse, and `loose` of them are loose.
    pub fn arrange(&mut self, emptied: &[usize], loose: usize) -> Result<(), DppError> {
        let mut turns = Vec::from_iter(emptied.iter().copied().zip((1..=emptied.len()).rev()));
        turns.sort_unstable();
        self.members.sort_by_cached_key(|member| {
            let found = turns.binary_search_by_key(&member.slot, |&(slot, _)| slot);
            found.map_or(0, |at| turns[at].1)
        });
        let mut indices = self.indices();
        self.anchor.truncate(self.given);
        add_members(self.ground, &mut self.anchor, &indices)?;

        let size = self.anchor.len() - loose;
        let (features, corner) = self.anchor.lower().get(size.., ..).split_at_col(size);
        self.lower.truncate(0);
        self.lower.extend(corner.subcols(0, 0), corner);
        self.pool = Pool::of_members(indices.split_off(self.len() - loose), features.to_owned());
        self.anchor.truncate(size);
        (self.rows, self.close_trials) = ((0..loose).collect(), 0);
        Ok(())
    }

    /// Empties a slot. If its member is in the anchor, a stint must begin next.
    pub fn remove(&mut self, slot: usize) {
        let place = self.members.iter().rposition(|member| member.slot == slot);
        let place = place.expect("an occupied slot has a member");
        if let Some(loose) = (place + self.loose()).checked_sub(self.len()) {
            self.rows.remove(loose);
            self.lower.remove(loose);
        }
        self.members.remove(place);
    }

    /// Judges one proposal, and puts it in `slot` if it passes. About `expected` more will follow.
    pub fn try_to_add(
        &mut self,
        slot: usize,
        envelope: &Envelope,
        expected: usize,
    ) -> Result<bool, DppError> {
        if self.pool.is_spent() {
            let Self {
                ground,
                anchor,
                rows,
                streams,
                pool,
                ..
            } = self;
            *pool = pool.renewed(ground, anchor, rows, envelope, expected, streams)?;
            *rows = (0..rows.len()).collect();
        }
        let Some(proposal) = self.pool.take() else {
            return Ok(false);
        };
        self.close_trials += 1;
        let covariances = self.pool.covariances(proposal.row);
        self.features.clear();
        self.features
            .extend(self.rows.iter().map(|&row| covariances[row]));
        self.lower.solve(&mut self.features);
        let residual = proposal.residual - dot(&self.features, &self.features);
        if self.ground.counted(proposal.index, residual)? <= proposal.threshold {
            return Ok(false);
        }
        self.lower.push(&self.features, residual);
        self.rows.push(proposal.row);
        self.members.push(Member {
            slot,
            index: proposal.index,
        });
        Ok(true)
    }
}
