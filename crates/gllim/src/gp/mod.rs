//! [`sparse_gp`] with its kernel and selector chosen at run time, as files and Python hold it.
//!
//! ```
//! use gllim::faer::Mat;
//! use gllim::gp::{PointSource, RegressionSettings};
//! use gllim::run_control::Silent;
//! use gllim::select::{Algorithm, AnySelector, Settings};
//! use gllim::sparse_gp::InMemory;
//!
//! let x = Mat::from_fn(1, 300, |_, j| j as f64);
//! let y = Mat::from_fn(1, 300, |_, j| (j as f64 / 10.0).sin());
//! let settings = RegressionSettings {
//!     points: PointSource::Selector(AnySelector::new(Algorithm::Oips, Settings::default())?),
//!     ..RegressionSettings::default()
//! };
//! let mut regression = settings.fit(&mut InMemory(x.subcols(0, 150), y.subcols(0, 150)), &Silent)?;
//! let before = regression.model().points().ncols();
//! regression.update(x.subcols(150, 150), y.subcols(150, 150), &Silent)?;
//! assert!(regression.model().points().ncols() > before);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod held_out;
mod regression;
mod settings;

pub use held_out::{HeldOut, Score};
pub use regression::Regression;
pub use settings::{PointSource, RegressionSettings};
