//! Gaussian process regression on inducing points (Titsias 2009), with one or many outputs.
//!
//! [`Settings`] fit a lengthscale for each column, the points, the variance and the noise. The
//! [`SparseGp`] keeps M × M sums of its rows, so it takes further batches. It keeps the rows too
//! only while they are few, when its intervals allow for other kernels and noise levels.
//! Samples are columns.
//!
//! ```
//! use sparse_gp::Settings;
//! use sparse_gp::faer::{Mat, mat};
//!
//! let x = Mat::from_fn(1, 400, |_, j| 2.5 * j as f64);
//! let y = Mat::from_fn(1, 400, |_, j| (x[(0, j)] / 100.0).sin() + 0.01 * ((j * j) as f64).sin());
//!
//! let mut gp = Settings::new(30).fit(x.subcols(0, 300), y.subcols(0, 300))?;
//! gp.update(x.subcols(300, 100), y.subcols(300, 100))?;
//!
//! let (mean, sd) = gp.predict_with_sd(mat![[314.16]].as_ref())?;
//! assert!(mean[(0, 0)].abs() < sd[(0, 0)] && sd[(0, 0)] < 0.02);
//! # Ok::<(), sparse_gp::Error>(())
//! ```

mod alternatives;
mod data;
mod derivatives;
mod error;
mod model;
mod objective;
mod optimise;
mod posterior;
mod sample;
mod settings;
mod stored;
mod sums;
mod triangular;
mod tuning;

pub use data::{Blocks, InMemory, VisitBlock, check_rows};
pub use error::{Error, MAX_POINTS};
pub use model::SparseGp;
pub use objective::{Evaluation, Objective, Parameters};
pub use optimise::minimise;
pub use sample::Sample;
pub use settings::{Points, Settings};
pub use sums::Sums;
pub use {faer, inducing_offline, inducing_online, kernels, run_control};
