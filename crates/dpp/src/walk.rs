//! The down-up walk, which draws without a kernel matrix.
//!
//! A step empties a random one of n slots, then fills it with a point drawn in proportion to its
//! residual variance. For draws of size k, n = k. For draws of any size, n = N, and a slot may
//! stay empty. Both laws are strongly Rayleigh, so each step shrinks the Kullback–Leibler divergence
//! from them by the factor 1 − 1/n (Cryan, Guo and Mousa 2019), which gives the number of steps.

use faer::Mat;
use rand::RngExt;
use run_control::{Stage, Stream, stream};

use crate::DppError;
use crate::envelope::Envelope;
use crate::factor::Factor;
use crate::ground::Ground;

/// No event's probability under an approximate draw is further than this from the right one.
pub const TOTAL_VARIATION: f64 = 1e-6;
/// The most points that an approximate draw may hold.
pub const MAX_APPROXIMATE_SIZE: usize = 4096;

const MAX_BATCH: f64 = 256.0;
/// Random streams under one seed.
const PROPOSAL_STREAM: u64 = 0;
const SLOT_STREAM: u64 = 1;

/// Proposals judged against the current set.
struct Batch {
    proposals: Vec<(usize, f64)>,
    residuals: Vec<f64>,
    features: Mat<f64>,
    used: usize,
}

pub(crate) struct Walk<'a> {
    ground: &'a Ground<'a>,
    /// The given points, then the members.
    factor: Factor,
    /// The slot and index of each point in the set.
    members: Vec<(usize, usize)>,
    occupied: Vec<bool>,
    any_size: bool,
    rng: Stream,
    /// Slots have their own stream, so that a copy of it tells which members will stay.
    slot_rng: Stream,
    envelope: Envelope,
    /// How many steps an envelope lasts, once the points' own variances have proved too loose.
    horizon: Option<usize>,
    steps_left: usize,
    trials_of_envelope: usize,
    trials_of_set: usize,
    usual_trials: f64,
    batch: Option<Batch>,
}

impl<'a> Walk<'a> {
    fn new(
        ground: &'a Ground<'a>,
        given: Factor,
        slots: usize,
        seed: u64,
    ) -> Result<Self, DppError> {
        Ok(Self {
            envelope: Envelope::new(ground, &given)?,
            ground,
            factor: given,
            members: Vec::new(),
            occupied: vec![false; slots],
            any_size: false,
            rng: stream(seed, PROPOSAL_STREAM),
            slot_rng: stream(seed, SLOT_STREAM),
            horizon: None,
            steps_left: 0,
            trials_of_envelope: 0,
            trials_of_set: 0,
            usual_trials: 1.0,
            batch: None,
        })
    }

    /// A walk on sets of `size`, started by randomly pivoted Cholesky.
    pub(crate) fn of_size(
        ground: &'a Ground<'a>,
        size: usize,
        seed: u64,
    ) -> Result<Self, DppError> {
        let mut walk = Self::new(ground, Factor::new(ground.dimension), size, seed)?;
        for slot in 0..size {
            walk.fill(slot, |walk| Envelope::new(ground, &walk.factor))?;
        }
        walk.envelope = Envelope::new(ground, &Factor::new(ground.dimension))?;
        Ok(walk)
    }

    /// An approximate draw of `size` points.
    pub(crate) fn draw_of_size(
        ground: &'a Ground<'a>,
        size: usize,
        seed: u64,
    ) -> Result<Vec<usize>, DppError> {
        if size > MAX_APPROXIMATE_SIZE {
            return Err(DppError::TooLarge);
        }
        // The start makes no set more than k! times too likely (Deshpande and Vempala 2006).
        let divergence = (1..=size).map(|j| (j as f64).ln()).sum();
        Self::of_size(ground, size, seed)?.mix(divergence)
    }

    /// An approximate draw of any size, given some points.
    pub(crate) fn draw(
        ground: &'a Ground<'a>,
        given: Factor,
        seed: u64,
    ) -> Result<Vec<usize>, DppError> {
        let mut walk = Self::new(ground, given, ground.len(), seed)?;
        walk.any_size = true;
        // The empty set has probability 1 / det(I + L), which Hadamard's inequality bounds.
        walk.mix(
            ground
                .variances
                .iter()
                .map(|variance| variance.ln_1p())
                .sum(),
        )
    }

    /// Walks until a start at this divergence is forgotten.
    fn mix(mut self, divergence: f64) -> Result<Vec<usize>, DppError> {
        // Pinsker's inequality, with room for a caller who then rejects empty draws.
        let goal = 2.0 * (TOTAL_VARIATION / 4.0).powi(2);
        let sweeps = (divergence / goal).ln().ceil() as usize;
        let stage = Stage::begin(self.ground.observer, "drawing", sweeps)?;
        for _ in 0..sweeps {
            self.advance(self.occupied.len())?;
            stage.advance(1)?;
        }
        Ok(self.members.iter().map(|&(_, index)| index).collect())
    }

    pub(crate) fn advance(&mut self, steps: usize) -> Result<(), DppError> {
        for _ in 0..steps {
            let slot = self.slot_rng.random_range(0..self.occupied.len());
            if std::mem::take(&mut self.occupied[slot]) {
                let member = self.members.iter().position(|member| member.0 == slot);
                let member = member.expect("an occupied slot has a member");
                self.factor.remove(self.given_len() + member);
                self.members.remove(member);
                self.set_changed();
            }
            if self.steps_left == 0 {
                self.steps_left = self.occupied.len().div_ceil(2);
                self.trials_of_envelope = 0;
                if let Some(horizon) = self.horizon {
                    (self.envelope, self.batch) = (self.anchored(horizon)?, None);
                }
            }
            self.fill(slot, |walk| {
                let horizon = walk.horizon.unwrap_or(walk.occupied.len()).div_ceil(2);
                walk.anchored(horizon)
            })?;
            self.steps_left -= 1;
        }
        Ok(())
    }

    /// The total residual variance just before the newest member was drawn.
    pub(crate) fn last_total_residual(&self) -> Result<f64, DppError> {
        let mut before = self.factor.clone();
        before.remove(before.len() - 1);
        let total = Envelope::new(self.ground, &before)?.total();
        Ok(total.max(self.factor.last_residual()))
    }

    /// The envelope given the members that stay for `horizon` steps, this one included.
    fn anchored(&mut self, horizon: usize) -> Result<Envelope, DppError> {
        (self.horizon, self.steps_left) = (Some(horizon), horizon);
        let (mut stays, mut ahead) = (self.occupied.clone(), self.slot_rng.clone());
        for _ in 1..horizon {
            stays[ahead.random_range(0..self.occupied.len())] = false;
        }
        let mut anchor = self.factor.clone();
        for (member, &(slot, _)) in self.members.iter().enumerate().rev() {
            if !stays[slot] {
                anchor.remove(self.given_len() + member);
            }
        }
        Envelope::new(self.ground, &anchor)
    }

    /// Fills a slot by rejection. `tighter` is called when trials have cost as much as it does.
    fn fill(
        &mut self,
        slot: usize,
        tighter: impl Fn(&mut Self) -> Result<Envelope, DppError>,
    ) -> Result<(), DppError> {
        let (size, slots) = (self.members.len(), self.occupied.len());
        let weight_of_none = if self.any_size {
            (slots - size) as f64
        } else {
            0.0
        };
        loop {
            if 2 * self.trials_of_envelope > self.ground.len() {
                (self.envelope, self.batch) = (tighter(self)?, None);
                self.trials_of_envelope = 0;
            }
            let total = self.envelope.total();
            if self.any_size {
                if self.rng.random::<f64>() * (weight_of_none + total) < weight_of_none {
                    return Ok(());
                }
            } else if total == 0.0 {
                return Err(DppError::Rank {
                    rank: size,
                    wanted: slots,
                });
            }
            if let Some(index) = self.trial()? {
                if self.any_size && size == MAX_APPROXIMATE_SIZE {
                    return Err(DppError::TooLarge);
                }
                self.members.push((slot, index));
                self.occupied[slot] = true;
                self.set_changed();
                return Ok(());
            }
        }
    }

    /// Judges one proposal. An accepted one joins the factor.
    fn trial(&mut self) -> Result<Option<usize>, DppError> {
        self.trials_of_envelope += 1;
        self.trials_of_set += 1;
        if self
            .batch
            .as_ref()
            .is_none_or(|batch| batch.used == batch.proposals.len())
        {
            self.batch = Some(self.next_batch()?);
        }
        let batch = self.batch.as_mut().expect("just filled");
        let at = batch.used;
        batch.used += 1;
        let ((index, threshold), residual) = (batch.proposals[at], batch.residuals[at]);
        if residual <= threshold {
            return Ok(None);
        }
        self.factor
            .push(self.ground.point(index), batch.features.row(at), residual);
        Ok(Some(index))
    }

    fn next_batch(&mut self) -> Result<Batch, DppError> {
        let ground = self.ground;
        ground.observer.check()?;
        let wanted = self
            .usual_trials
            .max(self.trials_of_set as f64 / 2.0)
            .min(MAX_BATCH) as usize;
        let count = if wanted < 4 {
            wanted.max(1)
        } else {
            vecmath::padded(wanted)
        };
        let proposals: Vec<_> = (0..count)
            .map(|_| self.envelope.propose(&mut self.rng))
            .collect();
        let points = Mat::from_fn(ground.dimension, count, |axis, j| {
            ground.point(proposals[j].0)[axis]
        });
        let features = self.factor.whiten(ground.kernel, points.as_ref());
        Ok(Batch {
            residuals: ground.residuals(proposals.iter().map(|proposal| proposal.0), &features)?,
            proposals,
            features,
            used: 0,
        })
    }

    fn set_changed(&mut self) {
        if self.trials_of_set > 0 {
            self.usual_trials += (self.trials_of_set as f64 - self.usual_trials) / 8.0;
        }
        (self.trials_of_set, self.batch) = (0, None);
    }

    fn given_len(&self) -> usize {
        self.factor.len() - self.members.len()
    }
}
