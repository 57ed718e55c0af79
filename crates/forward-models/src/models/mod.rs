//! The models that come with the crate.

mod built_in;
mod function;
mod test_model;

pub use built_in::BuiltIn;
pub use function::FunctionModel;
pub use test_model::TestModel;
