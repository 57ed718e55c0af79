//! Chooses inducing points for a sparse Gaussian process, from data that fit in memory.
//!
//! A [`Problem`] holds the data, one point per column. Any [`Selector`] turns it into a
//! [`Selection`], and [`Quality`] measures how well any set of points stands for the data.
//!
//! ```
//! use inducing_offline::faer::Mat;
//! use inducing_offline::kernels::{Kernel, SqExponential};
//! use inducing_offline::{GreedyVarSelection, KMeans, Problem, Quality, Selector};
//!
//! let spiral = Mat::from_fn(2, 500, |axis, j| {
//!     let turn = j as f64 / 50.0;
//!     turn * [turn.cos(), turn.sin()][axis]
//! });
//! let kernel = SqExponential.with_lengthscale(2.0)?;
//! let problem = Problem::new(spiral.as_ref()).kernel(&kernel).seed(1);
//!
//! let selectors: [&dyn Selector; 2] = [&KMeans::new(40)?, &GreedyVarSelection::new(40)?];
//! for selector in selectors {
//!     let chosen = selector.select(&problem)?;
//!     let quality = Quality::measure(&problem, chosen.points.as_ref())?;
//!     assert_eq!(chosen.points.shape(), (2, 40));
//!     assert!(quality.residual_variance.is_some_and(|left| left.mean < 0.01));
//! }
//! # Ok::<(), inducing_offline::Error>(())
//! ```

#[cfg(feature = "conformance")]
pub mod conformance;
mod error;
mod nystrom;
mod problem;
mod quality;
pub mod regression;
mod selection;
mod selectors;

pub use error::Error;
pub use problem::Problem;
pub use quality::{Quality, ResidualVariance};
pub use selection::{Selection, Selector};
pub use selectors::{
    CoverTree, Greedy, GreedyStep, GreedyVarSelection, KDpp, KMeans, RandomSubset, RpCholesky,
    StdDpp,
};
pub use {faer, kernels, run_control};
