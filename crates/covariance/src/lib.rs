//! Positive definite covariances behind one trait: [`Full`], [`Diag`], [`Iso`],
//! [`BlockDiagonal`], and [`AnyCovariance`] when the kind is chosen at run time.
//!
//! ```
//! use covariance::faer::mat;
//! use covariance::{AnyCovariance, Covariance, CovarianceKind, Floor, Scatter};
//!
//! // The second coordinate copies the first, so this scatter is singular.
//! let scatter = mat![[1.0, 1.0], [1.0, 1.0]];
//! let (scatter, floor) = (Scatter::Dense(scatter.as_ref()), Floor::Clamp(&[0.5, 0.5]));
//!
//! let full = AnyCovariance::estimate(&CovarianceKind::Full, scatter, floor)?;
//! assert!(full.log_det().abs() < 1e-12); // eigenvalues 2 and 0.5
//! assert!((full.mahalanobis_squared(&[1.0, 1.0]) - 1.0).abs() < 1e-12);
//!
//! let diagonal = AnyCovariance::estimate(&CovarianceKind::Diag, scatter, floor)?;
//! assert_eq!(diagonal.values(), [1.0, 1.0]);
//! # Ok::<(), covariance::CovarianceError>(())
//! ```
//!
//! A type of your own implements [`Covariance`], and is checked by `conformance::check` (feature
//! `conformance`).

#[cfg(feature = "conformance")]
pub mod conformance;
mod error;
mod families;
mod kind;
mod partition;
mod scatter;

pub use error::CovarianceError;
pub use faer;
pub use families::{AnyCovariance, BlockDiagonal, Covariance, Diag, Form, Full, Iso};
pub use kind::CovarianceKind;
pub use partition::Partition;
pub use scatter::{Floor, Pattern, Scatter, ScatterSum};
