//! The posterior of one observation, as optimisers and samplers see it.

mod batching;
mod coordinates;
mod neighbours;
mod posterior;
mod rounding;
mod structure;
mod ties;

pub(crate) use batching::{Exchange, map_rows, run_alone};
pub(crate) use coordinates::Coordinates;
pub(crate) use neighbours::{Link, Neighbours};
pub use posterior::Target;
pub(crate) use posterior::{Errors, Problem};
pub(crate) use rounding::Rounding;
pub(crate) use structure::Structure;
