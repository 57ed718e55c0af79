//! Samplers of one observation's posterior.

mod adaptive;
mod imis;
mod pareto;
mod plain;
mod round;
mod sample;
mod sampler;
mod scaffold;
mod spread;
mod target;
mod tempering;

pub use adaptive::Adaptive;
pub use imis::Imis;
pub use plain::Plain;
pub use sample::Sample;
pub use sampler::{AnySampler, Sampler};
pub(crate) use sampler::{MAX_DRAWS, leading_components};
pub(crate) use spread::Spread;
pub(crate) use target::Band;
pub use target::Target;
