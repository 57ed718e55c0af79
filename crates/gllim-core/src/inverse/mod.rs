//! The posterior p(x | y). [`formulas`] states it plainly, and the rest computes it fast.
//!
//! An [`Inverter`] cuts observations into blocks. For each, `batch` picks a kernel (`shared_noise`,
//! `diagonal_noise` or `dense_noise`), skips what a bound rules out (`lower_bound`,
//! `noise_ceiling`), and hands the kernels' `records` to the `assembler`.

mod assembler;
mod batch;
mod dense_noise;
mod diagonal_noise;
pub(crate) mod formulas;
mod inverter;
mod latent;
mod lower_bound;
mod noise_ceiling;
mod noise_volume;
mod own_noise_rows;
mod panel;
mod parameters;
mod point_density;
mod posterior;
mod prepared;
mod propagation;
mod queries;
mod records;
mod row;
mod shared_noise;
mod standardised;
mod summaries;
mod unit_cube;

pub use inverter::Inverter;
pub use parameters::InverseComponent;
pub use posterior::Posterior;
pub use row::{RowPosterior, Status};
pub use unit_cube::InUnitCube;

/// Runs the manual's examples.
#[cfg(doctest)]
#[doc = include_str!("../../../../docs/inversion.md")]
struct Manual;
