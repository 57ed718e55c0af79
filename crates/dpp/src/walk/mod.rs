//! The down-up walk, which draws without a kernel matrix.
//!
//! A step empties a random one of n slots, then fills it with a point drawn in proportion to its
//! residual variance. For draws of size k, n = k. For draws of any size, n = N, and a slot may
//! stay empty. Both laws are strongly Rayleigh, so each step shrinks the Kullback–Leibler divergence
//! from them by the factor 1 − 1/n (Cryan, Guo and Mousa 2019), which gives the number of steps.
//!
//! The slots to come are known, so steps are taken in stints during which most members stay. Most of
//! the arithmetic concerns only those, and is done for many proposals at once.

mod pool;
mod set;

use rand::RngExt;
use run_control::{Stage, Stream, stream};

use self::set::Set;
use crate::DppError;
use crate::envelope::Envelope;
use crate::error::MAX_APPROXIMATE_SIZE;
use crate::factor::Factor;
use crate::ground::Ground;

/// No event's probability under an approximate draw is further than this from the right one.
pub const TOTAL_VARIATION: f64 = 1e-6;

/// About how many members may leave in a stint: a quarter of them, within these limits.
const FEWEST_LEAVING: usize = 8;
const MOST_LEAVING: usize = 256;
/// Random streams under one seed. The later ones are the proposals'.
const COIN_STREAM: u64 = 0;
const SLOT_STREAM: u64 = 1;

pub(crate) struct Walk<'a> {
    ground: &'a Ground<'a>,
    set: Set<'a>,
    occupied: Vec<bool>,
    any_size: bool,
    coins: Stream,
    /// Slots have their own stream, so that a copy of it tells which members will stay.
    slots: Stream,
    envelope: Envelope,
    /// How many steps an envelope lasts, once the points' own variances have proved too loose.
    horizon: Option<usize>,
    envelope_steps_left: usize,
    trials_of_envelope: usize,
    /// About how many members leave in a stint.
    leaving: usize,
    stint_steps_left: usize,
    trials_per_step: f64,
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
            set: Set::new(ground, given, seed, SLOT_STREAM + 1),
            occupied: vec![false; slots],
            any_size: false,
            coins: stream(seed, COIN_STREAM),
            slots: stream(seed, SLOT_STREAM),
            horizon: None,
            envelope_steps_left: 0,
            trials_of_envelope: 0,
            leaving: FEWEST_LEAVING,
            stint_steps_left: 0,
            trials_per_step: 1.0,
        })
    }

    /// A walk on sets of `size`, started by randomly pivoted Cholesky.
    pub(crate) fn of_size(
        ground: &'a Ground<'a>,
        size: usize,
        seed: u64,
    ) -> Result<Self, DppError> {
        let mut walk = Self::new(ground, Factor::new(ground.dimension), size, seed)?;
        // Nobody leaves, so every member anchors both the stints and the envelopes.
        let begin_stint = |walk: &mut Self| {
            walk.stint_steps_left = walk.next_leaving().min(size - walk.set.len());
            walk.set.arrange(&[], 0)
        };
        for slot in 0..size {
            if walk.stint_steps_left == 0 {
                begin_stint(&mut walk)?;
            }
            walk.fill(slot, |walk| {
                begin_stint(walk)?;
                Envelope::new(ground, walk.set.anchor())
            })?;
        }
        walk.envelope = Envelope::new(ground, &Factor::new(ground.dimension))?;
        walk.stint_steps_left = 0;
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
        Ok(self.set.indices())
    }

    pub(crate) fn advance(&mut self, steps: usize) -> Result<(), DppError> {
        for _ in 0..steps {
            let slot = self.slots.random_range(0..self.occupied.len());
            if std::mem::take(&mut self.occupied[slot]) {
                self.set.remove(slot);
            }
            if self.envelope_steps_left == 0 {
                self.envelope_steps_left = self.occupied.len().div_ceil(2);
                self.trials_of_envelope = 0;
                if let Some(horizon) = self.horizon {
                    self.envelope = self.anchored(horizon)?;
                }
            }
            if self.stint_steps_left == 0 || self.set.loose() > 2 * self.leaving {
                self.begin_stint(0)?;
            }
            self.fill(slot, |walk| {
                let horizon = walk.horizon.unwrap_or(walk.occupied.len()).div_ceil(2);
                walk.anchored(horizon)
            })?;
            self.envelope_steps_left -= 1;
        }
        Ok(())
    }

    /// The total residual variance just before the newest member was drawn.
    pub(crate) fn last_total_residual(&self) -> Result<f64, DppError> {
        let mut factor = Factor::new(self.ground.dimension);
        set::add_members(self.ground, &mut factor, &self.set.indices())?;
        let last = factor.len() - 1;
        let own = factor.lower()[(last, last)].powi(2);
        factor.truncate(last);
        Ok(Envelope::new(self.ground, &factor)?.total().max(own))
    }

    /// The envelope given the members that stay for `horizon` steps, this one included.
    fn anchored(&mut self, horizon: usize) -> Result<Envelope, DppError> {
        (self.horizon, self.envelope_steps_left) = (Some(horizon), horizon);
        let leaving_later = self.begin_stint(horizon)?;
        let mut anchor = self.set.anchor().clone();
        anchor.truncate(anchor.len() - leaving_later);
        Envelope::new(self.ground, &anchor)
    }

    /// Begins a stint with this step. The anchor then ends with the members that leave after the
    /// stint but within `horizon` steps, whose number is returned.
    fn begin_stint(&mut self, horizon: usize) -> Result<usize, DppError> {
        let (slots, leaving) = (self.occupied.len(), self.next_leaving());
        let mut steps = leaving * slots / self.set.len().max(leaving.min(slots));
        if self.horizon.is_some() {
            steps = steps.min(self.envelope_steps_left);
        }
        self.stint_steps_left = steps;
        let (mut stays, mut ahead) = (self.occupied.clone(), self.slots.clone());
        let (mut emptied, mut loose) = (Vec::new(), 0);
        for step in 1..steps.max(horizon) {
            let slot = ahead.random_range(0..slots);
            if std::mem::take(&mut stays[slot]) {
                emptied.push(slot);
                loose += usize::from(step < steps);
            }
        }
        self.set.arrange(&emptied, loose)?;
        Ok(emptied.len() - loose)
    }

    /// The more members are loose, the less the anchor can reject alone.
    fn next_leaving(&mut self) -> usize {
        let most = (self.set.len() / 4).clamp(FEWEST_LEAVING, MOST_LEAVING);
        self.leaving = match self.set.close_trials() / self.leaving {
            0..3 => self.leaving + self.leaving / 2,
            3..6 => self.leaving,
            _ => self.leaving * 2 / 3,
        }
        .clamp(FEWEST_LEAVING, most);
        self.leaving
    }

    /// Ends a step, filling its slot by rejection. `tighter` is called when trials have cost as
    /// much as it does, and begins a stint.
    fn fill(
        &mut self,
        slot: usize,
        tighter: impl Fn(&mut Self) -> Result<Envelope, DppError>,
    ) -> Result<(), DppError> {
        let (size, slots) = (self.set.len(), self.occupied.len());
        let weight_of_none = (slots - size) as f64;
        let mut trials = 0;
        loop {
            if 2 * self.trials_of_envelope > self.ground.len() {
                self.envelope = tighter(self)?;
                self.trials_of_envelope = 0;
            }
            let total = self.envelope.total();
            if self.any_size {
                if self.coins.random::<f64>() * (weight_of_none + total) < weight_of_none {
                    break;
                }
            } else if total == 0.0 {
                return Err(DppError::Rank {
                    rank: size,
                    wanted: slots,
                });
            }
            (trials, self.trials_of_envelope) = (trials + 1, self.trials_of_envelope + 1);
            let expected = (self.trials_per_step * self.stint_steps_left as f64) as usize;
            let expected = expected.max(trials / 2).min(self.ground.len());
            if self.set.try_to_add(slot, &self.envelope, expected)? {
                if self.any_size && size == MAX_APPROXIMATE_SIZE {
                    return Err(DppError::TooLarge);
                }
                self.occupied[slot] = true;
                break;
            }
        }
        let memory = if self.any_size {
            32.0 * slots as f64 / (size + 1) as f64
        } else {
            32.0
        };
        self.trials_per_step += (trials as f64 - self.trials_per_step) / memory;
        self.stint_steps_left -= 1;
        Ok(())
    }
}
