//! Fitting a mixture by EM.

mod em;
mod sums;

pub use em::{Em, Fitted, VarianceFloor};
pub use sums::Sums;
