//! Inversion of a forward model that is too slow to call freely.
//!
//! A Gaussian process emulator is trained where the posteriors lie, and sampled in the model's
//! place. Fresh calls of the model check it, and an observation that fails is `Unreliable`. So is
//! one for which the emulator hints at a further solution that the calls have not settled.
//!
//! ```
//! use emulation::Emulation;
//! use emulation::calls::Budget;
//! use emulation::forward_models::faer::MatRef;
//! use emulation::forward_models::{FunctionModel, Noise, Observations, RefineSettings, Status};
//!
//! let model = FunctionModel::new(vec![[0.0, 10.0], [0.0, 2.0]], 5, |x, y| {
//!     for (time, y) in y.iter_mut().enumerate() {
//!         *y = x[0] * (-x[1] * time as f64).exp();
//!     }
//! })?;
//! let y = MatRef::from_column_major_slice(&[4.02, 2.41, 1.49, 0.88, 0.55], 5, 1);
//! let observations = Observations::gaussian(y, Noise::Uniform(0.02))?;
//!
//! let budget = Budget { calls: 100, store: None };
//! let found = Emulation::new(&model, RefineSettings::default(), budget).invert(&observations)?;
//! assert!(found.calls <= 100 && found.results[0].status == Status::Ok);
//! assert!((found.results[0].physical.mean()[1] - 0.5).abs() < 0.01);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod accuracy;
pub mod calls;
mod carried;
mod design;
mod emulator;
mod error;
mod failures;
mod inputs;
mod metric;
mod order;
mod outputs;
mod rivals;
mod run;
mod settings;
mod stand_in;
mod survey;
mod timing;
mod training;

pub use error::Error;
pub use forward_models;
pub use run::Emulated;
pub use settings::{Amortiser, Emulation, Function, Sampling};
pub use timing::TimeEstimate;
