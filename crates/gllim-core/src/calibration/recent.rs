//! Calibration of online EM, for which every sample is a held-out one until it is learnt.

use covariance::Covariance;
use faer::MatRef;
use run_control::{Observer, Quiet};
use serde::{Deserialize, Serialize};

use super::correction::{Case, widen_gammas};
use super::held_out::{HeldOut, Widening};
use super::{HELD_OUT, are_few};
use crate::error::expect_len;
use crate::{Error, Gllim, Rows};

/// The model is calibrated again when the stream has grown by one part in this many.
const GROWTH: usize = 10;
/// It takes a quarter of the samples seen to be tested, within these limits.
const LEAST_CASES: [usize; 2] = [20, 200];

/// What the model made of the latest samples, before it learnt from them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct RecentCases {
    cases: Vec<Case>,
    /// The length of the stream at which the model is next calibrated.
    due: usize,
}

impl RecentCases {
    /// Checks stored cases against the number of `parameters`.
    pub fn check(&self, parameters: usize) -> Result<(), Error> {
        let lens =
            (self.cases.iter()).map(|it| [it.truth.len(), it.centre.len(), it.posterior.dim()]);
        (lens.flatten()).try_for_each(|len| expect_len("values in a tested x", parameters, len))
    }

    /// How many of a batch of `len` to test, at its end, if it brings the stream to this `total`.
    /// Most go first, so that the model tested is much like the one returned.
    pub fn wanted(&self, len: usize, total: usize) -> usize {
        match total + HELD_OUT[0] > self.due {
            true => len.min(total / 3).min(HELD_OUT[0]),
            false => 0,
        }
    }

    /// Tests the `model`, without its widenings, on samples that it has not learnt from.
    pub fn test(
        &mut self,
        mut model: Gllim,
        [x, y]: [MatRef<'_, f64>; 2],
        observer: &dyn Observer,
    ) -> Result<(), Error> {
        model.attributes_mut().widened_gammas.clear();
        model.attributes_mut().usual_distances = None;
        let tested = HeldOut::of(&model, &Rows::copy_of(x, y)?, &Quiet(observer))?;
        // What overflows says nothing of the usual, and not every format can store it.
        let is_finite = |case: &Case| case.mean_distance.is_finite();
        (self.cases).extend(tested.cases.into_iter().filter(is_finite));
        Ok(())
    }

    /// The `model` that EM made of `total` samples, calibrated afresh if that is due, and otherwise
    /// as the `earlier` one was.
    pub fn calibrate(
        &mut self,
        mut model: Gllim,
        earlier: &Gllim,
        total: usize,
    ) -> Result<Gllim, Error> {
        // Older cases speak of a worse model.
        self.keep_latest((total / 2).min(HELD_OUT[0]));
        let least = (total / 4).clamp(LEAST_CASES[0], LEAST_CASES[1]);
        if total < self.due || self.cases.len() < least {
            return calibrated_like(model, earlier);
        }
        let held_out = HeldOut {
            cases: std::mem::take(&mut self.cases),
            is_linear: false,
        };
        if let Some(correction) = held_out.correction(held_out.cases.len()) {
            model = widen_gammas(&model, correction.excesses(&model)?)?;
        }
        let (size, largest) = (model.dimensions(), model.member_sizes().into_iter().max());
        let is_small = are_few(total, largest.unwrap_or(1), 1 + size.latent(), size.bands);
        let widening = Widening::of(&model, is_small, false);
        held_out.set_distances(&mut model, total, widening);
        (self.cases, self.due) = (held_out.cases, total + total / GROWTH);
        self.keep_latest(HELD_OUT[0].saturating_sub(total / GROWTH));
        Ok(model)
    }

    fn keep_latest(&mut self, count: usize) {
        self.cases.drain(..self.cases.len().saturating_sub(count));
    }
}

/// The `model` with the bars of the `earlier` one, and its Γs widened by as much.
fn calibrated_like(mut model: Gllim, earlier: &Gllim) -> Result<Gllim, Error> {
    let (attributes, before) = (model.attributes_mut(), earlier.attributes());
    attributes.distance_allowance = before.distance_allowance;
    attributes.usual_distances = before.usual_distances;
    let pairs = before.widened_gammas.iter().zip(earlier.components());
    let excesses = pairs.map(|(widened, component)| {
        let mut excess = widened.to_dense();
        component.gamma.add_into(excess.as_mut(), -1.0);
        excess
    });
    widen_gammas(&model, excesses.collect())
}
