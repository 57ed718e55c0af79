//! The posterior of one observation, as optimisers and samplers see it.

mod batching;
mod coordinates;
mod neighbours;
mod posterior;
mod rounding;

pub(crate) use batching::{Exchange, run_alone, run_together};
pub(crate) use coordinates::Coordinates;
pub(crate) use neighbours::{Link, Neighbours, whiten};
pub use posterior::Target;
pub(crate) use posterior::{Errors, Problem};
pub(crate) use rounding::Rounding;
