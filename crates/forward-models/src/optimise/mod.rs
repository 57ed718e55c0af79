//! Best fits inside the cube, and the ridges that lead away from them.

mod descent;
mod local;
mod profile;
mod search;

pub(crate) use local::Local;
pub(crate) use profile::trace_profiles;
pub(crate) use search::{Thoroughness, find_optima, polish};

/// A point whose cost is this far above the best one's carries no weight worth sampling.
pub(crate) const NEGLIGIBLE_COST: f64 = 16.0;
