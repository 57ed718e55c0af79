//! What an inversion asks: priors, likelihoods, forward models and observations.
//!
//! [`Priors`] map the unit cube to physical parameters, a [`ForwardModel`] maps those to
//! predictions, and a [`Likelihood`] compares predictions with [`Observations`].
//!
//! ```
//! use inverse_problem::faer::{MatRef, mat};
//! use inverse_problem::{Noise, Observations, Priors, likelihoods, priors};
//!
//! let prior = Priors::default()
//!     .with("rate", priors::LogUniform::new(1.0, 100.0)?)?
//!     .with_fixed("background", 0.5)?;
//! let mut point = mat![[0.5]];
//! prior.to_physical(point.as_mut());
//! assert!((point[(0, 0)] - 10.0).abs() < 1e-12);
//!
//! // Two counts, of which the second is missing.
//! let counts = MatRef::from_column_major_slice(&[2.0, f64::NAN], 2, 1);
//! let observations = Observations::new(counts, Noise::None, &likelihoods::Poisson, None, 0)?;
//! let likelihood = observations.likelihood().condition(&observations.row(0), 0.0)?;
//! let mut log_likelihood = [0.0];
//! likelihood.log_likelihood(mat![[3.0, 7.0]].as_ref(), &mut log_likelihood)?;
//! assert!((log_likelihood[0] - (4.5f64.ln() - 3.0)).abs() < 1e-12);
//! # Ok::<(), inverse_problem::Error>(())
//! ```

pub mod checks;
#[cfg(feature = "conformance")]
pub mod conformance;
mod design;
mod error;
pub mod lanes;
pub mod likelihoods;
mod model;
mod named_priors;
pub mod normal;
mod observations;
pub mod priors;
mod row;
mod series;
mod sobol;
mod status;
mod with_prior;

pub use design::Design;
pub use error::{Error, ModelError};
pub use likelihoods::{AnyLikelihood, CustomLikelihood, Likelihood, RowLikelihood};
pub use model::{
    BLOCK_POINTS, ForwardModel, Simulator, check_call, check_given, dimensions, evaluate,
    evaluate_given, evaluate_physical, evaluate_under, no_given, numbered, numbered_names,
    priors_of,
};
pub use named_priors::Priors;
pub use observations::{Noise, Observations};
pub use priors::{AnyPrior, Coordinate, Prior};
pub use row::{Band, Row, repeated_column};
pub use sobol::Sobol;
pub use status::Status;
pub use with_prior::WithPrior;
pub use {faer, run_control};
