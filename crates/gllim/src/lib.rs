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
//! [`invert_observations`] takes any likelihood, and inputs that are known for each observation.
//! To keep the trained model, see [`Trained`]; to stream observations through it, [`Inversion`].
//! For a simulator that is random inside, and so has no likelihood, there is [`infer()`].

pub mod amortise;
mod budget;
mod calibration;
mod closed_form;
mod error;
pub mod gp;
mod infer;
mod inversion;
mod marginals;
mod overview;
mod physical;
mod pilot;
mod refinement;
pub mod select;
mod summaries;
mod trained;
mod training;
mod units;

pub use budget::within_budget;
pub use calibration::{Calibration, ParameterCalibration};
pub use closed_form::ClosedForm;
pub use emulation::calls;
pub use error::Error;
pub use gllim_core::{FitSettings, Gllim, Noise};
pub use infer::{Batch, BatchSimulator, Inferred, infer, infer_in_batches};
pub use inverse_problem::Status;
pub use inversion::{Inversion, check_observations};
pub use likelihood_free::{Doubt, InferSettings};
pub use overview::{Overview, ParameterOverview};
pub use physical::PhysicalPosterior;
pub use pilot::Pilot;
pub use refinement::{invert, invert_observations, refine, refine_observations, whole_error};
pub use summaries::{ColumnKind, ResultColumn, Summaries};
pub use trained::Trained;
pub use training::Training;
pub use units::{to_physical, to_unit};
pub use {
    dpp, emulation, faer, forward_models, gllim_core, gmm, inducing_offline, inducing_online,
    inverse_problem, kernels, kmeans, run_control, sparse_gp, vecmath,
};
