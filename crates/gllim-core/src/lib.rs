//! Gaussian locally linear mapping (GLLiM; Deleforge, Forbes and Horaud 2015).
//!
//! Component k has weight π, x ~ N(c, Γ) and y | x ~ N(A x + b, Σ). The model is learnt in this
//! easy direction by EM, and inverted in closed form. Matrices hold one sample per column.
//!
//! ```
//! use gllim_core::faer::Mat;
//! use gllim_core::run_control::Silent;
//! use gllim_core::{Fit, FitSettings};
//!
//! // Eight bands that depend smoothly on one parameter.
//! let x = Mat::from_fn(1, 2000, |_, n| n as f64 / 2000.0);
//! let y = Mat::from_fn(8, 2000, |band, n| (x[(0, n)] * (1.0 + band as f64)).sin());
//!
//! let settings = FitSettings {
//!     n_components: Some(10),
//!     ..FitSettings::default()
//! };
//! let Fit { model, report } = settings.fit(x.as_ref(), y.as_ref(), &Silent)?;
//! assert_eq!(model.n_components(), 10);
//! assert!(report.log_likelihood() > report.initial_log_likelihood);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod calibration;
mod choice;
mod conditional_error;
mod conditioning;
mod data;
mod em;
mod ensemble;
mod error;
mod expectation;
mod fit;
mod forward;
mod inverse;
mod joint;
mod local_fit;
mod maximisation;
mod model;
mod online;
mod outliers;
mod parameters;
mod principal;
mod recipe;
mod report;
mod samples;
mod search;
mod settings;
mod start;
mod student;
mod variants;

pub use covariance::{self, AnyCovariance, Covariance, CovarianceKind, Diag, Full, Iso};
pub use {faer, gmm, run_control};

pub use conditional_error::ConditionalError;
pub use conditioning::noise::Noise;
pub use data::{BlockSource, InMemory, Streamed, TrainingData, VisitBlock};
pub use em::Checkpoint;
pub use error::{Error, SourceError};
pub use expectation::{Expectation, Sums};
pub use forward::{Prediction, Predictor};
pub use gmm::VarianceFloor;
pub use inverse::{InUnitCube, InverseComponent, Inverter, Posterior, RowPosterior, Status};
pub use model::{Component, Dimensions, Gllim};
pub use online::OnlineFit;
pub use outliers::OutlierTest;
pub use parameters::Parameters;
pub use report::{Fit, FitReport, Repair, RepairKind, Stop};
pub use samples::{Fold, Rows, Summary};
pub use search::{Candidate, Criterion, Search};
pub use settings::{EmSettings, FitSettings, Start};
pub use variants::{Tails, Tied};

/// The conditional densities of Deleforge, Forbes and Horaud (2015), as the paper writes them.
///
/// They use dense matrices, one point at a time, and tests hold the fast kernels equal to them.
/// The paper calls p(y | x) the *inverse* conditional density and p(x | y) the *forward* one, after
/// the direction of its regression. Here the names follow the forward model, which gives y from x.
pub mod formulas {
    pub use crate::forward::formulas::prediction;
    pub use crate::inverse::formulas::{inverse_component, posterior};
}
