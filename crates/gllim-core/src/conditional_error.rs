//! Why a conditional density could not be computed.

use gmm::GmmError;
use run_control::Cancelled;

/// Why a conditional density could not be computed. Rows and columns count from 0.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum ConditionalError {
    /// Something has the wrong size.
    #[error("expected {expected} {what}, found {found}")]
    Shape {
        /// What was counted.
        what: &'static str,
        /// The right number.
        expected: usize,
        /// The number given.
        found: usize,
    },
    /// A value that must be finite is not.
    #[error("{array} holds {value} in row {row}, column {column} (counting from 0)")]
    NotFinite {
        /// `x` or `y`.
        array: &'static str,
        /// The sample.
        row: usize,
        /// The position within the sample.
        column: usize,
        /// The value.
        value: f64,
    },
    /// A standard deviation is negative, infinite or NaN.
    #[error("noise must be a finite standard deviation, zero or more, but is {value:?}{}", place(*.row, *.column))]
    Noise {
        /// The sample, if noise differs by sample.
        row: Option<usize>,
        /// The position within a sample, if noise differs by position.
        column: Option<usize>,
        /// The value.
        value: f64,
    },
    /// A point is so far away that its distances overflow.
    #[error(
        "row {0} of x (counting from 0) is too far from the training data to have a prediction"
    )]
    TooFar(usize),
    /// A quantile's level is not a probability.
    #[error("a quantile's level must be between 0 and 1, but is {0}")]
    Level(f64),
    /// There is no such row.
    #[error("there is no row {row}: there are {rows} rows")]
    Row {
        /// The row asked for.
        row: usize,
        /// The number of rows.
        rows: usize,
    },
    /// The result would not fit in memory.
    #[error("the result, {0:e} values, does not fit in memory: ask for it in blocks of rows")]
    TooLarge(f64),
    /// A mixture could not be made or merged.
    #[error(transparent)]
    Mixture(#[from] GmmError),
    /// The observer stopped the call.
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
}

fn place(row: Option<usize>, column: Option<usize>) -> String {
    match (row, column) {
        (Some(row), Some(column)) => format!(" in row {row}, column {column} (counting from 0)"),
        (None, Some(column)) => format!(" in column {column} (counting from 0)"),
        _ => String::new(),
    }
}

pub(crate) type Result<T, E = ConditionalError> = std::result::Result<T, E>;

pub(crate) fn expect_len(what: &'static str, expected: usize, found: usize) -> Result<()> {
    if expected == found {
        return Ok(());
    }
    Err(ConditionalError::Shape {
        what,
        expected,
        found,
    })
}

pub(crate) fn expect_row(row: usize, rows: usize) -> Result<()> {
    if row < rows {
        Ok(())
    } else {
        Err(ConditionalError::Row { row, rows })
    }
}

pub(crate) fn expect_finite(array: &'static str, samples: faer::MatRef<'_, f64>) -> Result<()> {
    match vecmath::first_non_finite_entry(samples) {
        Some((column, row)) => Err(ConditionalError::NotFinite {
            array,
            row,
            column,
            value: samples[(column, row)],
        }),
        None => Ok(()),
    }
}

/// An array with these sides, or an error in place of an abort.
pub(crate) fn zeros(sides: &[usize]) -> Result<Vec<f64>> {
    let len = sides
        .iter()
        .try_fold(1usize, |len, side| len.checked_mul(*side));
    len.and_then(vecmath::try_zero_vec)
        .ok_or_else(|| ConditionalError::TooLarge(sides.iter().map(|side| *side as f64).product()))
}
