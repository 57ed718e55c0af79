//! Forward models, their simulation, and importance sampling of their posteriors.
//!
//! A [`ForwardModel`] maps the unit cube to measurements. [`simulate`] makes training data from
//! one, and a [`Refiner`] inverts it. Points and observations are columns.
//!
//! ```
//! use forward_models::faer::MatRef;
//! use forward_models::{FunctionModel, Noise, RefineSettings, Refiner, Status};
//!
//! // A decay of unknown amplitude and rate, measured at times 0 to 4.
//! let model = FunctionModel::new(vec![[0.0, 10.0], [0.0, 2.0]], 5, |x, y| {
//!     for (time, y) in y.iter_mut().enumerate() {
//!         *y = x[0] * (-x[1] * time as f64).exp();
//!     }
//! })?;
//! let y = MatRef::from_column_major_slice(&[4.02, 2.41, 1.49, 0.88, 0.55], 5, 1);
//!
//! // The closure may give each observation a Gaussian mixture to start from.
//! let refiner = Refiner::new(&model, RefineSettings::default())?;
//! let results = refiner.refine(y, Noise::Uniform(0.02), &|_| Ok(None))?;
//!
//! assert_eq!(results[0].status, Status::Ok);
//! let estimate = &results[0].physical;
//! assert!((estimate.mean()[1] - 0.5).abs() < 0.01);
//! assert!(estimate.quantile(0.05)?[0] < 4.0 && 4.0 < estimate.quantile(0.95)?[0]);
//! # Ok::<(), forward_models::Error>(())
//! ```

#[cfg(feature = "conformance")]
pub mod conformance;
mod draws;
mod error;
mod models;
mod optimise;
mod proposal;
mod refinement;
mod sampling;
mod simulation;
mod small;
mod target;

pub use error::{Error, ModelError};
pub use inverse_problem::{
    AnyLikelihood, AnyPrior, CustomLikelihood, Design, ForwardModel, Likelihood, Noise,
    Observations, Prior, Priors, Status, WithPrior, evaluate, evaluate_given, evaluate_physical,
    likelihoods, priors,
};
pub use models::{BuiltIn, FunctionModel, TestModel};
pub use optimise::LocalFit;
pub use photometry::{
    Geometry, HFunction, Hapke, HapkeSettings, Shkuratov, ShkuratovExponent, ShkuratovSettings,
};
pub use refinement::{
    Estimate, PackedRows, Proposals, RefineSettings, Refined, Refiner, Solution, Units,
    relabel_solutions,
};
pub use sampling::{
    Adaptive, AnySampler, Effort, GUIDING_COMPONENTS, Imis, Plain, Sample, Sampler,
};
pub use simulation::{Simulation, SimulationNoise, SimulationSettings, simulate, simulate_given};
pub use target::Target;
pub use {faer, gmm, inverse_problem, run_control};

/// Runs the manual's examples.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/forward-models.md")]
#[doc = include_str!("../../../docs/priors.md")]
#[doc = include_str!("../../../docs/noise.md")]
struct Manual;
