//! Gaussian mixtures: density, draws, moments, quantiles, merging and fitting. Points are columns.
//!
//! ```
//! use gmm::covariance::Full;
//! use gmm::run_control::{Silent, stream};
//! use gmm::{Em, Mixture, faer::mat};
//!
//! let unit = Full::new(mat![[1.0]].as_ref())?;
//! let truth = Mixture::new(vec![0.75, 0.25], mat![[0.0, 8.0]].as_ref(), vec![unit; 2])?;
//! let points = truth.sample(4000, &mut stream(1, 0));
//!
//! let fitted = Em::<Full>::new(2, ()).fit(points.as_ref(), &Silent)?.mixture;
//! assert!((fitted.mean()[0] - 2.0).abs() < 0.2);
//! assert!((fitted.marginal(0).quantile(0.875) - 8.0).abs() < 0.2);
//!
//! // Merging keeps the mean and the covariance.
//! let single = fitted.merge(1, 0.0)?;
//! assert!((single.covariance()[(0, 0)] - fitted.covariance()[(0, 0)]).abs() < 1e-9);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod components;
mod density;
mod draws;
mod error;
mod fit;
mod marginal;
mod merge;
mod mixture;
mod relabel;

pub use components::Components;
pub use density::Density;
pub use error::GmmError;
pub use fit::{Em, Fitted, Sums, VarianceFloor};
pub use marginal::Marginal;
pub use merge::{DEFAULT_MERGE_THRESHOLD, MAX_MERGED_COMPONENTS, Merger};
pub use mixture::Mixture;
pub use relabel::relabel;
pub use {covariance, faer, run_control};
