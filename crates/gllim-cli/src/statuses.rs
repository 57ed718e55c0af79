//! How many rows have each status, and what to do about them.

use gllim::Status;

use crate::text::{aligned, grouped};

pub struct Tally {
    counts: [usize; Status::ALL.len()],
    /// Whether a misfit has been allowed for already.
    model_error_is_automatic: bool,
}

impl Tally {
    pub fn new(model_error_is_automatic: bool) -> Self {
        Self {
            counts: Default::default(),
            model_error_is_automatic,
        }
    }

    pub fn add(&mut self, status: Status) {
        self.counts[status as usize] += 1;
    }

    pub fn total(&self) -> usize {
        self.counts.iter().sum()
    }

    /// The statuses that occur, with their counts.
    pub fn present(&self) -> impl Iterator<Item = (Status, usize)> {
        Status::ALL
            .into_iter()
            .zip(self.counts)
            .filter(|&(_, count)| count > 0)
    }

    pub fn advice(&self, status: Status) -> &'static str {
        match status {
            Status::Ok => "Ready to use.",
            Status::Misfit if self.model_error_is_automatic => {
                "The model misses the data by more than their errors. The intervals allow for that: quote model_error with them."
            }
            Status::Misfit => {
                "The model misses the data by more than their errors. Check that --model-error covers that, or use auto."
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

    pub fn table(&self) -> String {
        let row = |(status, count): (Status, _)| {
            vec![
                status.to_string(),
                grouped(count),
                self.advice(status).to_owned(),
            ]
        };
        aligned(&self.present().map(row).collect::<Vec<_>>())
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
