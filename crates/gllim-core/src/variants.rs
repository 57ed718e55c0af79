//! The choices that set the members of the GLLiM family apart.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Error;

/// The law of each component. It parses from `gaussian` and `student`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tails {
    /// GLLiM.
    #[default]
    Gaussian,
    /// SLLiM (Perthame, Forbes and Deleforge 2018): each sample has a weight u ~ Gamma(ν/2, ν/2),
    /// which divides Γ, Σ and the hidden factors' covariance. Each component learns its ν.
    Student,
}

/// The covariances that all components share. It parses from `none`, `gamma`, `sigma` and `both`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tied {
    /// Each component has its own.
    #[default]
    None,
    /// Γ.
    Gamma,
    /// Σ. The hidden factors' loadings stay apart.
    Sigma,
    /// Γ and Σ.
    Both,
}

impl Tied {
    /// Whether Γ is shared.
    pub fn gamma(self) -> bool {
        matches!(self, Self::Gamma | Self::Both)
    }

    /// Whether Σ is shared.
    pub fn sigma(self) -> bool {
        matches!(self, Self::Sigma | Self::Both)
    }
}

impl fmt::Display for Tails {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Gaussian => "gaussian",
            Self::Student => "student",
        })
    }
}

impl fmt::Display for Tied {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::None => "none",
            Self::Gamma => "gamma",
            Self::Sigma => "sigma",
            Self::Both => "both",
        })
    }
}

impl FromStr for Tails {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        named(name, &[Self::Gaussian, Self::Student])
            .ok_or(Error::Mismatch("tails must be \"gaussian\" or \"student\""))
    }
}

impl FromStr for Tied {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        named(name, &[Self::None, Self::Gamma, Self::Sigma, Self::Both]).ok_or(Error::Mismatch(
            "tied must be \"none\", \"gamma\", \"sigma\" or \"both\"",
        ))
    }
}

fn named<T: Copy + fmt::Display>(name: &str, all: &[T]) -> Option<T> {
    let is_named = |value: &T| value.to_string().eq_ignore_ascii_case(name);
    all.iter().copied().find(is_named)
}
