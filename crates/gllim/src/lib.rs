//! The whole job: simulate a forward model, train a GLLiM on it, invert observations, and refine
//! their posteriors. The command line and the Python package are thin layers over this crate.
//!
//! ```
//! use gllim::faer::MatRef;
//! use gllim::forward_models::{FunctionModel, RefineSettings};
//! use gllim::run_control::Silent;
//! use gllim::{Noise, Training};
//!
//! // A decay a·exp(−t/τ), sampled at eight times.
//! let decay = |x: &[f64], y: &mut [f64]| {
//!     for (t, y) in y.iter_mut().enumerate() {
//!         *y = x[0] * (-(t as f64) / x[1]).exp();
//!     }
//! };
//! let model = FunctionModel::new(vec![[0.5, 2.0], [1.0, 10.0]], 8, decay)?;
//!
//! let mut y = [0.0; 8];
//! decay(&[1.2, 4.0], &mut y);
//! let y = MatRef::from_column_major_slice(&y, 8, 1);
//!
//! let (training, refining) = (Training::default(), RefineSettings::default());
//! let results = gllim::invert(&model, y, Noise::Uniform(0.01), &training, refining, &Silent)?;
//! let estimate = &results[0].physical;
//! assert!((estimate.mean()[1] - 4.0).abs() < estimate.sd()[1]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! To keep the trained model, see [`Trained`]; to stream observations through it, [`Inversion`].

mod calibration;
mod error;
mod inversion;
mod marginals;
mod refinement;
pub mod select;
mod summaries;
mod trained;
mod training;

pub use calibration::{Calibration, ParameterCalibration};
pub use error::Error;
pub use forward_models::Status;
pub use gllim_core::{FitSettings, Gllim, Noise};
pub use inversion::Inversion;
pub use refinement::{invert, refine, whole_error};
pub use summaries::Summaries;
pub use trained::Trained;
pub use training::{Training, to_physical, to_unit};
pub use {
    dpp, faer, forward_models, gllim_core, gmm, inducing_offline, inducing_online, kernels, kmeans,
    run_control, vecmath,
};
