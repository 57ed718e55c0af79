//! Any inducing point algorithm and any built-in kernel, chosen at run time.
//!
//! ```
//! use gllim::faer::Mat;
//! use gllim::inducing_offline::Problem;
//! use gllim::inducing_online::OnlineState;
//! use gllim::run_control::Silent;
//! use gllim::select::{AnySelector, Settings};
//!
//! let points = Mat::from_fn(1, 200, |_, j| j as f64);
//! let settings = Settings { m: Some(5), ..Settings::default() };
//!
//! let offline = AnySelector::new("rp-cholesky".parse()?, settings)?;
//! assert_eq!(offline.select(&Problem::new(points.as_ref()))?.points.ncols(), 5);
//!
//! let online = AnySelector::new("webscale".parse()?, settings)?;
//! let mut state = online.start(points.subcols(0, 100), None, 0, &Silent)?;
//! state.update(points.subcols(100, 100))?;
//! assert_eq!(state.points()?.ncols(), 5);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod algorithm;
mod error;
mod kernel;
mod lengthscale;
mod names;
mod scaling;
mod selector;
mod settings;
mod state;
mod targets;

pub use algorithm::Algorithm;
pub use error::Error;
pub use kernel::{KernelFamily, KernelSettings};
pub use scaling::Scaling;
pub use selector::AnySelector;
pub use settings::Settings;
pub use state::{AnyState, ScaledState};
pub use targets::FittedTargets;
