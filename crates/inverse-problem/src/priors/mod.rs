//! The priors that come with the crate.

mod any;
mod bounded;
mod gaussian;
mod shaped;
mod spline;
mod tabulated;

pub use any::AnyPrior;
pub use bounded::{Albedo, LogUniform, Periodic, Uniform};
pub use gaussian::{LogNormal, MultivariateNormal, Normal};
pub use shaped::{Beta, Dirichlet, Gamma, TruncatedNormal};
pub use tabulated::{QuantileTable, Tabulated};

/// The methods of a [`Prior`](crate::Prior) that follow from its maps of normal scores.
macro_rules! through_scores {
    () => {
        fn coordinate(&self) -> crate::Coordinate {
            crate::Coordinate::Score
        }

        fn to_physical(&self, values: &mut [f64]) {
            crate::normal::unit_to_scores(values);
            self.scores_to_physical(values);
        }

        fn to_unit(&self, values: &mut [f64]) {
            self.to_scores(values);
            crate::normal::scores_to_unit(values);
        }
    };
}
use through_scores;
