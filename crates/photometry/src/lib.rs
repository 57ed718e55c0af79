//! The photometric models of Hapke and Shkuratov.
//!
//! Each gives the reflectance of a surface at a list of [`Geometry`]s, one for each band.
//!
//! ```
//! use photometry::inverse_problem::{evaluate_physical, faer::mat, no_given};
//! use photometry::{Geometry, Hapke, HapkeSettings};
//!
//! let geometries = vec![Geometry::new(30.0, 0.0, 0.0), Geometry::new(30.0, 60.0, 180.0)];
//! let settings = HapkeSettings { parameters: 3, ..HapkeSettings::default() };
//! let model = Hapke::new(geometries, settings)?;
//!
//! // A bright surface and a dark one: w, theta and b.
//! let x = mat![[0.9, 0.3], [20.0, 20.0], [0.3, 0.3]];
//! let y = evaluate_physical(&model, x.as_ref(), no_given(2))?;
//! assert!(y[0] > y[2] && y[1] > y[3]);
//! # Ok::<(), photometry::inverse_problem::Error>(())
//! ```

mod geometry;
mod hapke;
mod hapke_kernel;
mod hapke_settings;
mod shkuratov;
mod views;

pub use geometry::Geometry;
pub use hapke::Hapke;
pub use hapke_settings::{HFunction, HapkeSettings};
pub use inverse_problem;
pub use shkuratov::{Shkuratov, ShkuratovExponent, ShkuratovSettings};
