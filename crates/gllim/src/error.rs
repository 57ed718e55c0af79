//! Why a step of the workflow failed.

use gllim_core::ConditionalError;
use run_control::Cancelled;

/// Why a step of the workflow failed. Rows count from 0.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Two things that belong together differ in size.
    #[error("expected {expected} {what}, found {found}")]
    Shape {
        /// What was counted.
        what: &'static str,
        /// The right number.
        expected: usize,
        /// The number given.
        found: usize,
    },
    /// Columns could not be told apart by name.
    #[error("two columns are named {0:?}")]
    RepeatedName(String),
    /// A parameter lies outside the forward model's range.
    #[error(
        "{name} is {value:?} in row {row} (counting from 0), outside the model's range of {lower:?} to {upper:?}"
    )]
    OutOfRange {
        /// The sample.
        row: usize,
        /// The parameter.
        name: String,
        /// Its value.
        value: f64,
        /// The least that it may be.
        lower: f64,
        /// The most that it may be.
        upper: f64,
    },
    /// A calibration check was given no pairs.
    #[error("a calibration check needs at least one pair (x, y)")]
    NoPairs,
    /// Refinement was asked of a GLLiM alone.
    #[error("refinement needs a forward model, and this GLLiM was trained without one")]
    NoForwardModel,
    /// GLLiM alone was given noise that is not Gaussian.
    #[error("GLLiM alone takes only independent Gaussian noise: any other needs refinement")]
    NeedsRefinement,
    /// The forward model has almost no finite value to train on.
    #[error(
        "the model has a finite value at {kept} of {tried} points of its prior: narrow the prior to where it has values"
    )]
    TooFewValues {
        /// The points that have a value.
        kept: usize,
        /// The points simulated.
        tried: usize,
    },
    /// A GLLiM was paired with a forward model whose prior is not the one it was trained on.
    #[error("the GLLiM was trained on another prior of {0} than the forward model has")]
    OtherPrior(String),
    /// A model of format version 1 is of a function's unit cube, whose bounds were not saved.
    #[error(
        "this model was trained on a function by gllim 0.1, which did not save its bounds: give that function as the forward model, or train again"
    )]
    LostPrior,
    /// A quantile was asked for at no probability.
    #[error("a quantile's probability must be from 0 to 1, but is {0}")]
    Level(f64),
    /// The fit failed.
    #[error(transparent)]
    Fit(gllim_core::Error),
    /// Inversion or prediction failed.
    #[error(transparent)]
    Conditional(ConditionalError),
    /// The forward model, its simulation or the refinement failed.
    #[error(transparent)]
    Forward(forward_models::Error),
    /// The observer stopped the call, in whichever step.
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
}

macro_rules! from_step {
    ($($Step:ty => $Variant:ident),+) => {$(
        impl From<$Step> for Error {
            fn from(error: $Step) -> Self {
                type Step = $Step;
                match error {
                    Step::Cancelled(cancelled) => Self::Cancelled(cancelled),
                    error => Self::$Variant(error),
                }
            }
        }
    )+};
}

from_step!(gllim_core::Error => Fit, ConditionalError => Conditional, forward_models::Error => Forward);

pub(crate) fn expect_len(what: &'static str, expected: usize, found: usize) -> Result<(), Error> {
    if expected == found {
        return Ok(());
    }
    Err(Error::Shape {
        what,
        expected,
        found,
    })
}
