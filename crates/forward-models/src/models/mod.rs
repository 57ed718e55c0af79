//! The models that come with the crate.

mod built_in;
mod function;
mod geometry;
mod hapke;
mod hapke_kernel;
mod lanes;
mod shkuratov;
mod test_model;

pub use built_in::BuiltIn;
pub use function::FunctionModel;
pub use geometry::Geometry;
pub use hapke::{HFunction, Hapke, HapkeSettings};
pub use shkuratov::{Shkuratov, ShkuratovExponent, ShkuratovSettings};
pub use test_model::TestModel;
