//! Samplers of one observation's posterior.

pub(crate) mod adaptive;
mod any;
mod defensive;
mod imis;
mod pareto;
mod plain;
mod round;
pub(crate) mod rounds;
mod sample;

mod tempering;

pub use adaptive::{Adaptive, Effort};
pub use any::AnySampler;
pub use defensive::GUIDING_COMPONENTS;
pub use imis::Imis;
pub use plain::Plain;
pub(crate) use sample::MAX_DRAWS;
pub use sample::{Sample, Sampler};
