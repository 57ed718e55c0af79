//! What to do about each status.

use gllim::{Overview, Status};

use crate::text::{aligned, grouped};

/// How the intervals allow for a model that misses the data.
#[derive(Clone, Copy)]
pub enum ModelError {
    Automatic,
    Fixed,
    /// The likelihood takes none.
    NotTaken,
    /// They may not, since only the rows together show it.
    Shared,
}

#[derive(Clone, Copy)]
pub struct Advice {
    pub model_error: ModelError,
    pub has_budget: bool,
}

impl Advice {
    pub fn on(self, status: Status) -> &'static str {
        match status {
            Status::Ok => "Ready to use.",
            Status::Misfit => match self.model_error {
                ModelError::Automatic => {
                    "The model misses the data by more than their errors. The intervals allow for that: quote model_error with them."
                }
                ModelError::Fixed => {
                    "The model misses the data by more than their errors. The intervals allow only for the --model-error that you gave: check that it covers that, or use auto."
                }
                ModelError::NotTaken => {
                    "The model misses the data by more than their errors. The intervals are widened by the excess of chi2: check the model and the noise."
                }
                ModelError::Shared => {
                    "The residuals share a pattern, or are too large together. Check the model, the order of the bands and the noise, or give errors that are correlated or relative with --covariance or --likelihood."
                }
            },
            Status::Unreliable if self.has_budget => {
                "The emulator failed its check, or the sampler did not converge. Raise --budget."
            }
            Status::Unreliable => {
                "The sampler did not converge. Raise --max-evaluations, and use the adaptive sampler."
            }
            Status::Outside => {
                "Unlike the training data. Check the units, give --noise, or train on a wider range."
            }
            Status::NoData => {
                "No band was usable, or a row to refine had no noise level, so the values are NaN."
            }
        }
    }

    pub fn table(self, overview: &Overview) -> String {
        let row = |(status, count): (Status, _)| {
            vec![
                status.to_string(),
                grouped(count),
                self.on(status).to_owned(),
            ]
        };
        aligned(&overview.statuses().map(row).collect::<Vec<_>>())
    }
}

pub fn colour(status: Status) -> [u8; 3] {
    match status {
        Status::Ok => [0x15, 0x9a, 0x6f],
        Status::Misfit => [0xe8, 0xa8, 0x2c],
        Status::Unreliable => [0xd1, 0x34, 0x2f],
        Status::Outside => [0x8e, 0x4b, 0xb5],
        Status::NoData => [0xa8, 0xb0, 0xbc],
    }
}
