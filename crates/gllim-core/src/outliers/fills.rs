//! Fill values in so many labels that their samples cannot be taken for outliers.

use faer::MatRef;
use vecmath::order::sorted;

use crate::Error;

/// A recurring value looks like a fill if it is this many widths away from all the others.
const GAP: f64 = 50.0;
/// Fewer other values may be classes, whose width says nothing.
const LEAST_LEVELS: usize = 8;
/// If this share of the samples has one and is fitted, posterior means are drawn towards it.
const MOST_KEPT: f64 = 0.1;

pub(crate) struct FillValues {
    /// The first of them, and its column.
    example: (usize, f64),
    /// The share of the samples that have any.
    share: f64,
}

impl FillValues {
    /// Of x (L, n).
    pub fn of(x: MatRef<'_, f64>) -> Option<Self> {
        let fill = |column: usize| Some((column, fill_value(x.row(column).iter().copied())?));
        let fills: Vec<(usize, f64)> = (0..x.nrows()).filter_map(fill).collect();
        let has_fill = |&n: &usize| fills.iter().any(|&(column, value)| x[(column, n)] == value);
        Some(Self {
            example: *fills.first()?,
            share: (0..x.ncols()).filter(has_fill).count() as f64 / x.ncols() as f64,
        })
    }

    /// Refuses them, unless the share of the samples that is `left_out` accounts for them.
    pub fn check(&self, left_out: f64) -> Result<(), Error> {
        let (column, value) = self.example;
        match self.share - left_out > MOST_KEPT {
            true => Err(Error::FillValues { column, value }),
            false => Ok(()),
        }
    }
}

fn fill_value(values: impl Iterator<Item = f64>) -> Option<f64> {
    let values = sorted(values);
    let levels: Vec<&[f64]> = values.chunk_by(|a, b| a == b).collect();
    let ends = [levels.split_first()?, levels.split_last()?];
    ends.into_iter().find_map(|(end, others)| {
        let (low, high) = (others.first()?[0], others.last()?[0]);
        let gap = (low - end[0]).max(end[0] - high);
        (end.len() > 1 && others.len() >= LEAST_LEVELS && gap > GAP * (high - low))
            .then_some(end[0])
    })
}
