//! Why a mixture could not be made, fitted or merged.

use covariance::CovarianceError;
use run_control::Cancelled;

/// Why a mixture could not be made, fitted or merged.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum GmmError {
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
    /// A setting is out of range.
    #[error("{name} is {value}, but must be {requirement}")]
    Setting {
        /// The setting.
        name: &'static str,
        /// Its value.
        value: f64,
        /// Its range.
        requirement: &'static str,
    },
    /// A value is NaN, infinite, or so large that its square is.
    #[error("{what} {index} has {value:?} at coordinate {coordinate}")]
    NotFinite {
        /// `point` or `mean`.
        what: &'static str,
        /// Which one.
        index: usize,
        /// Where in it.
        coordinate: usize,
        /// The value.
        value: f64,
    },
    /// There are fewer points than components.
    #[error("{components} components need at least as many points, but there are {points}")]
    TooFewPoints {
        /// The components asked for.
        components: usize,
        /// The points given.
        points: usize,
    },
    /// A covariance is not valid.
    #[error("component {component}: {source}")]
    Covariance {
        /// Its component.
        component: usize,
        /// What is wrong with it.
        source: CovarianceError,
    },
    /// k-means found no start.
    #[error("k-means: {0}")]
    Start(String),
    /// The observer stopped the call.
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
}

pub(crate) fn expect_len(
    what: &'static str,
    expected: usize,
    found: usize,
) -> Result<(), GmmError> {
    if expected == found {
        return Ok(());
    }
    Err(GmmError::Shape {
        what,
        expected,
        found,
    })
}

pub(crate) fn require(
    holds: bool,
    name: &'static str,
    value: f64,
    requirement: &'static str,
) -> Result<(), GmmError> {
    if holds {
        return Ok(());
    }
    Err(GmmError::Setting {
        name,
        value,
        requirement,
    })
}

pub(crate) fn expect_finite(
    what: &'static str,
    columns: faer::MatRef<'_, f64>,
) -> Result<(), GmmError> {
    match vecmath::first_non_finite_entry(columns) {
        Some((coordinate, index)) => Err(GmmError::NotFinite {
            what,
            index,
            coordinate,
            value: columns[(coordinate, index)],
        }),
        None => Ok(()),
    }
}
