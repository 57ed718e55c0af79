//! The prior of one parameter, or of a block of them.

use std::fmt::Debug;

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::normal::{scores_to_unit, unit_to_scores};
use crate::priors::{AnyPrior, Tabulated};

/// The coordinate in which a sampler should explore an axis of the unit cube.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Coordinate {
    /// u itself, uniform between two hard bounds.
    Unit,
    /// u itself, uniform, with 0 and 1 the same point.
    Periodic,
    /// The normal score z = Φ⁻¹(u), which is standard normal. It resolves tails that u cannot.
    Score,
}

/// A prior, as a map from the unit cube, on which it is uniform, to physical values.
///
/// The maps work in place on a batch of points, which `values` holds one parameter after another:
/// all the points' first parameter, then all their second, and so on.
pub trait Prior: Debug + Send + Sync {
    /// From the unit cube to physical values. For one parameter it is the quantile function.
    fn to_physical(&self, values: &mut [f64]);

    /// The inverse of [`to_physical`](Self::to_physical).
    fn to_unit(&self, values: &mut [f64]);

    /// The least and greatest value of one of its parameters, which may be infinite.
    fn support(&self, parameter: usize) -> [f64; 2];

    /// The number of parameters, and of axes of the cube.
    fn n_parameters(&self) -> usize {
        1
    }

    /// How many of the leading axes matter. Fractions that sum to 1 ignore their last.
    fn n_free(&self) -> usize {
        self.n_parameters()
    }

    /// How to explore its axes. Return [`Coordinate::Score`] only with a
    /// [`scores_to_physical`](Self::scores_to_physical) that is accurate in the tails.
    fn coordinate(&self) -> Coordinate {
        Coordinate::Unit
    }

    /// From normal scores z = Φ⁻¹(u) to physical values.
    fn scores_to_physical(&self, values: &mut [f64]) {
        scores_to_unit(values);
        self.to_physical(values);
    }

    /// The inverse of [`scores_to_physical`](Self::scores_to_physical).
    fn to_scores(&self, values: &mut [f64]) {
        self.to_unit(values);
        unit_to_scores(values);
    }

    /// Its form in files. By default a prior of one parameter is stored as a table of its
    /// quantiles, and a block cannot be stored.
    fn stored(&self) -> Result<AnyPrior, Error> {
        if self.n_parameters() > 1 {
            return Err(Error::prior("a block of your own cannot be stored"));
        }
        let quantiles = |scores: &mut [f64]| self.scores_to_physical(scores);
        Tabulated::from_function(self.support(0), self.coordinate(), quantiles)?.stored()
    }
}
