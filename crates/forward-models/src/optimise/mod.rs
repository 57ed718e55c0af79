//! Best fits inside the cube, and the ridges that lead away from them.

mod descent;
mod footprint;
mod linearise;
mod local;
mod profile;
mod search;

pub(crate) use footprint::{Footprint, footprints};
pub(crate) use local::Local;
pub(crate) use profile::{ProfilePoint, trace_profiles};
pub(crate) use search::{Optima, find_optima, polish, search_harder};

/// A point whose cost is this far above the best one's carries no weight worth sampling.
pub(crate) const NEGLIGIBLE_COST: f64 = 16.0;
