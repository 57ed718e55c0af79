//! Covariance kernels for Gaussian processes. Points are the columns of a matrix.
//!
//! ```
//! use kernels::faer::mat;
//! use kernels::{Kernel, Matern52, SqExponential, matrix, median_distance};
//!
//! let points = mat![[0.0, 3.0, 0.0], [0.0, 4.0, 1.0]];
//! let smooth = SqExponential.with_lengthscale(median_distance(points.as_ref())?)?;
//! let rough = Matern52.with_lengthscales(vec![0.5, 2.0])?.with_variance(0.1)?;
//! let kernel = smooth.plus(rough);
//!
//! let k = matrix(&kernel, points.as_ref(), points.as_ref())?;
//! assert_eq!(k[(0, 0)], 1.1);
//! assert!((k[(0, 1)] - kernel.value(&[0.0, 0.0], &[3.0, 4.0])).abs() < 1e-15);
//! # Ok::<(), kernels::KernelError>(())
//! ```
//!
//! A new kernel implements [`Kernel::value`]. One that depends on distance alone implements
//! [`Profile`] instead, and gets the vectorised blocks.

mod any;
mod combined;
mod composites;
#[cfg(feature = "conformance")]
pub mod conformance;
mod distances;
mod error;
mod kernel;
mod lengthscale;
mod matrix;
mod median;
mod profiles;
mod radial;
mod stored;
mod wrappers;

pub use any::AnyKernel;
pub use composites::{Product, Sum, WithLengthscale, WithVariance};
pub use error::{KernelError, MAX_MAGNITUDE, check_points};
pub use faer;
pub use kernel::{Kernel, Prepared};
pub use lengthscale::Lengthscale;
pub use matrix::{fill_matrix, matrix, zero_matrix};
pub use median::{median_distance, median_distance_in, spreads};
pub use profiles::{Matern12, Matern32, Matern52, RationalQuadratic, SqExponential};
pub use radial::{Profile, Radial};
pub use run_control;
