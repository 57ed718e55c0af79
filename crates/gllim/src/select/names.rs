//! Algorithms and kernels by name.

use std::str::FromStr;

use super::{Algorithm, Error, KernelFamily};

impl FromStr for Algorithm {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        find("algorithm", name, &Self::ALL, Self::name)
    }
}

impl FromStr for KernelFamily {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        find("kernel", name, &Self::ALL, Self::name)
    }
}

/// The choice with this name, whatever its letter case, hyphens and underscores.
fn find<T: Copy>(
    kind: &'static str,
    name: &str,
    choices: &[T],
    name_of: fn(T) -> &'static str,
) -> Result<T, Error> {
    let plain = |name: &str| name.to_lowercase().replace(['-', '_'], "");
    let mut all = choices.iter().copied();
    all.find(|&choice| plain(name_of(choice)) == plain(name))
        .ok_or_else(|| Error::Unknown {
            kind,
            name: name.to_owned(),
            choices: Vec::from_iter(choices.iter().copied().map(name_of)).join(", "),
        })
}
