//! Why a covariance could not be made.

/// Why a covariance could not be made.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum CovarianceError {
    /// There are no dimensions.
    #[error("a covariance needs at least one dimension")]
    Empty,
    /// Something has the wrong length.
    #[error("expected {expected} {what}, found {found}")]
    Shape {
        /// What was counted.
        what: &'static str,
        /// The right number.
        expected: usize,
        /// The number given.
        found: usize,
    },
    /// A variance is zero, negative, infinite or NaN.
    #[error("variance {index} is {value}, but must be positive and finite")]
    Variance {
        /// Its dimension.
        index: usize,
        /// The variance.
        value: f64,
    },
    /// A floor is negative, infinite or NaN.
    #[error("variance floor {index} is {value}, but must be finite and not negative")]
    Floor {
        /// Its dimension.
        index: usize,
        /// The floor.
        value: f64,
    },
    /// An entry is infinite or NaN.
    #[error("covariance entry ({row}, {column}) is not finite")]
    NotFinite {
        /// Its row.
        row: usize,
        /// Its column.
        column: usize,
    },
    /// Two entries that mirror each other differ.
    #[error("the covariance is not symmetric at ({row}, {column})")]
    NotSymmetric {
        /// The row of the lower one.
        row: usize,
        /// Its column.
        column: usize,
    },
    /// The Cholesky factorisation failed.
    #[error("the covariance is not positive definite (at dimension {index})")]
    NotPositiveDefinite {
        /// The first pivot that is not positive.
        index: usize,
    },
    /// The name is not that of a kind.
    #[error("unknown covariance type {0:?}: use \"full\", \"diag\", \"iso\" or \"blocks\"")]
    UnknownKind(String),
}

pub(crate) fn expect_len(
    what: &'static str,
    expected: usize,
    found: usize,
) -> Result<(), CovarianceError> {
    if expected == found {
        return Ok(());
    }
    Err(CovarianceError::Shape {
        what,
        expected,
        found,
    })
}
