//! Chooses inducing points for a sparse Gaussian process, from data that arrive in batches.
//!
//! An [`OnlineSelector`] holds settings. It starts an [`OnlineState`], which holds all that is
//! learnt and can be saved with serde. Points are the columns of a matrix.
//!
//! ```
//! use inducing_online::faer::Mat;
//! use inducing_online::kernels::{Kernel, SqExponential};
//! use inducing_online::{Oips, OnlineSelector, OnlineState};
//!
//! let hour = |h: usize| Mat::from_fn(1, 60, |_, minute| (60 * h + minute) as f64);
//! let selector = Oips::new(SqExponential.with_lengthscale(14.0)?).rho(0.8)?;
//!
//! // The correlation falls under 0.8 after ten minutes.
//! let mut state = selector.start(hour(0).as_ref(), 0)?;
//! state.update(hour(1).as_ref())?;
//! assert_eq!(state.points()?, Mat::from_fn(1, 12, |_, j| 10.0 * j as f64));
//!
//! let later = state.updated(hour(2).as_ref())?;
//! assert_eq!((state.seen(), later.seen()), (120, 180));
//! # Ok::<(), inducing_online::Error>(())
//! ```

mod batch;
#[cfg(feature = "conformance")]
pub mod conformance;
mod error;
mod grid;
mod means;
mod oips;
mod points;
mod saved;
mod selector;
mod seq_dpp;

pub use error::Error;
pub use grid::{UniGrid, UniGridState, UniformGrid};
pub use means::{StreamKMeans, StreamKMeansState, Webscale, WebscaleState};
pub use oips::{Oips, OipsState};
pub use points::MAX_DIMENSION;
pub use selector::{OnlineSelector, OnlineState};
pub use seq_dpp::{SeqDpp, SeqDppState};
pub use {faer, kernels, run_control};
