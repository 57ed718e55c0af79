//! The prior of one parameter or of a block of them, and the priors that come with the crate.

mod any;
mod bounded;
mod gaussian;
mod shaped;
mod spline;
mod tabulated;

pub use bounded::{Albedo, LogUniform, Periodic, Uniform};
pub use gaussian::{LogNormal, MultivariateNormal, Normal};
pub use shaped::{Beta, Dirichlet, Gamma, TruncatedNormal};
pub use tabulated::{QuantileTable, Tabulated};

use std::fmt::Debug;

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::normal::{scores_to_unit, unit_to_scores};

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

/// A prior as plain numbers, which [`build`](Self::build) checks. Each variant has the arguments of
/// the type of its name.
///
/// As text it is a number for a fixed value, `0.2:0.6` for a uniform prior, or a name and its
/// arguments, such as `log-normal:0,0.5`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum AnyPrior {
    /// Not a distribution: the parameter has this value.
    Fixed(f64),
    Uniform {
        low: f64,
        high: f64,
    },
    /// [`Uniform::linear`].
    Linear {
        start: f64,
        end: f64,
    },
    LogUniform {
        low: f64,
        high: f64,
    },
    Periodic {
        low: f64,
        high: f64,
    },
    Albedo,
    Normal {
        mean: f64,
        sd: f64,
    },
    /// An absent bound is infinite.
    TruncatedNormal {
        mean: f64,
        sd: f64,
        low: Option<f64>,
        high: Option<f64>,
    },
    LogNormal {
        mu: f64,
        sigma: f64,
    },
    Beta {
        a: f64,
        b: f64,
        low: f64,
        high: f64,
    },
    Gamma {
        shape: f64,
        scale: f64,
    },
    MultivariateNormal {
        mean: Vec<f64>,
        covariance: Vec<f64>,
    },
    Dirichlet {
        alpha: Vec<f64>,
    },
    Tabulated(QuantileTable),
}

/// The methods of a [`Prior`] that follow from its maps of normal scores.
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
