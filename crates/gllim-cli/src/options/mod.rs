//! Groups of options that several subcommands share. Defaults come from the libraries.

mod budget;
mod errors;
mod fitting;
mod forward;
mod reading;
mod refining;
mod selecting;

pub use budget::{Budgeting, say_if_slow};
pub use errors::{Errors, NoiseOption};
pub use fitting::Fitting;
pub use forward::{ChosenModel, Forward, describe_forward, describe_prior};
pub use reading::Reading;
pub use refining::Refining;
pub use selecting::{AlgorithmParser, KernelOptions, SelectorOptions, naming_options};

/// A value that the libraries can choose for themselves.
#[derive(Clone, Copy)]
pub struct OrAuto<T>(Option<T>);

impl<T: std::str::FromStr> std::str::FromStr for OrAuto<T> {
    type Err = T::Err;

    fn from_str(text: &str) -> Result<Self, T::Err> {
        Ok(Self((text != "auto").then(|| text.parse()).transpose()?))
    }
}
