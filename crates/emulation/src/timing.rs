//! How long an inversion without a budget would take.

use std::fmt;
use std::time::{Duration, Instant};

use faer::Mat;
use inverse_problem::{Design, ForwardModel, Observations, evaluate_given};

use crate::error::Error;

/// Roughly the points that sampling takes for the first observation, and for each further one.
const FIRST_POINTS: f64 = 30_000.0;
const FURTHER_POINTS: f64 = 5_000.0;
/// A model that takes less for a point gains nothing from an emulator.
const QUICK: Duration = Duration::from_micros(200);
/// The batches that tell a call's fixed cost from a point's, unless one point takes longer than this.
const BATCH: usize = 16;
const LARGE_BATCH: usize = 128;
const PATIENCE: Duration = Duration::from_millis(500);
/// Shorter inversions are not worth a word.
const LONG_SECONDS: f64 = 60.0;

/// A rough forecast for an inversion that calls the model freely.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TimeEstimate {
    /// The model's time for one point of a batch.
    pub seconds_per_point: f64,
    /// The time for all observations.
    pub seconds: f64,
    /// A budget that usually suffices.
    pub budget: usize,
}

impl TimeEstimate {
    /// Times the model on 1 point, or on up to 146 if that is slow. `None` if inverting `rows`
    /// observations like these would take under a minute.
    pub fn of(
        model: &dyn ForwardModel,
        observations: &Observations,
        rows: usize,
    ) -> Result<Option<Self>, Error> {
        let mut all = (0..observations.len()).map(|at| observations.row(at));
        let Some(row) = all.find(|row| !row.bands.is_empty()) else {
            return Ok(None);
        };
        let parameters = model.n_parameters();
        let design = Design::Sobol.points(2 + BATCH + LARGE_BATCH, parameters, 0)?;
        let time = |first: usize, count: usize| {
            let x = Mat::from_fn(parameters, count, |i, j| {
                design[(first + j) * parameters + i]
            });
            let began = Instant::now();
            evaluate_given(model, x.as_ref(), row.given_for(count)).map(|_| began.elapsed())
        };
        // The first call may compile or load something.
        if time(0, 1)? < QUICK {
            return Ok(None);
        }
        let single = time(1, 1)?;
        let each_further = |first, count| {
            time(first, count).map(|all| all.saturating_sub(single) / (count as u32 - 1))
        };
        let mut point = if (QUICK..PATIENCE).contains(&single) {
            each_further(2, BATCH)?
        } else {
            single
        };
        // So short a time may be a hiccup of the machine.
        if (QUICK..PATIENCE / 64).contains(&point) {
            point = point.min(each_further(2 + BATCH, LARGE_BATCH)?);
        }
        let seconds_per_point = point.as_secs_f64();
        let seconds =
            seconds_per_point * (FIRST_POINTS + FURTHER_POINTS * (rows.max(1) - 1) as f64);
        let budget = (100 * parameters + 10 * (rows.max(1) - 1))
            .min(10_000)
            .next_multiple_of(100);
        let is_long = point >= QUICK && seconds >= LONG_SECONDS;
        Ok(is_long.then_some(Self {
            seconds_per_point,
            seconds,
            budget,
        }))
    }
}

impl fmt::Display for TimeEstimate {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (total, unit) = match self.seconds / 60.0 {
            minutes @ ..120.0 => (minutes.ceil(), "minutes"),
            minutes @ ..2880.0 => (minutes / 60.0, "hours"),
            minutes => (minutes / 1440.0, "days"),
        };
        let point = 1e3 * self.seconds_per_point;
        write!(
            formatter,
            "the model takes {point:.1} ms a point, so this inversion will take roughly {total:.0} {unit}"
        )
    }
}
