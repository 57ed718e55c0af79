//! Determinantal point processes: random subsets S of points with P(S) ∝ det K_S, for a kernel K.
//!
//! ```
//! use dpp::kernels::{Kernel, SqExponential};
//! use dpp::{faer::Mat, run_control::Silent};
//!
//! // Three clusters of ten points on a line. A draw of three takes one from each.
//! let points = Mat::from_fn(1, 30, |_, j| (j / 10) as f64 + 1e-4 * j as f64);
//! let kernel = SqExponential.with_lengthscale(0.3)?;
//! let draw = dpp::sample_k(&kernel, points.as_ref(), 3, 0, &Silent)?;
//! assert_eq!(draw.indices.iter().map(|j| j / 10).collect::<Vec<_>>(), [0, 1, 2]);
//! assert!(draw.exact);
//! # Ok::<(), dpp::DppError>(())
//! ```
//!
//! Draws from up to [`EXACT_LIMIT`] points are exact, and cost one Cholesky factorisation. From
//! more, no N × N matrix is formed: the draw ends a Markov chain that is run until its law is
//! provably within [`TOTAL_VARIATION`] of the right one, and [`Draw::exact`] says so.

mod blocked;
mod dense;
mod envelope;
mod error;
mod factor;
mod fixed_size;
mod given;
mod gram;
mod ground;
mod lower;
mod sample;
mod sweep;
mod walk;

pub use error::{DppError, MAX_APPROXIMATE_SIZE};
pub use given::Given;
pub use sample::{Draw, EXACT_LIMIT, Sampler, sample, sample_given, sample_k};
pub use walk::TOTAL_VARIATION;
pub use {faer, kernels, run_control};
