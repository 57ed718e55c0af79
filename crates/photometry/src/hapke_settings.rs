//! The variants of Hapke's model.

use std::str::FromStr;

use inverse_problem::Error;
use serde::{Deserialize, Serialize};

/// Hapke's approximations to Chandrasekhar's H function, by year.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum HFunction {
    /// (1 + 2u) / (1 + 2uγ)
    #[serde(rename = "1981")]
    Hapke1981,
    /// 1 / (1 − (1 − γ) u (r₀ + (1 − r₀/2 − r₀u) ln(1 + 1/u)))
    #[serde(rename = "1993")]
    Hapke1993,
    /// 1 / (1 − w u (r₀ + (½ − r₀u) ln(1 + 1/u)))
    #[default]
    #[serde(rename = "2002")]
    Hapke2002,
}

impl HFunction {
    /// The year, which [`FromStr`] reads back.
    pub fn name(self) -> &'static str {
        match self {
            Self::Hapke1981 => "1981",
            Self::Hapke1993 => "1993",
            Self::Hapke2002 => "2002",
        }
    }
}

impl FromStr for HFunction {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        [Self::Hapke1981, Self::Hapke1993, Self::Hapke2002]
            .into_iter()
            .find(|known| known.name() == name)
            .ok_or_else(|| Error::setting("h_function", "1981, 1993 or 2002", name))
    }
}

/// Which variant of [`Hapke`](crate::Hapke) to use.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct HapkeSettings {
    /// 3 (`w`, `theta`, `b`), 4 (and `c`) or 6 (and `b0`, `h`), the default.
    pub parameters: usize,
    /// The multiple-scattering approximation.
    pub h_function: HFunction,
    /// The largest `theta`, in degrees; 30 by default.
    pub max_roughness: f64,
    /// The opposition effect's amplitude when it is not a parameter; 0 by default.
    pub b0: f64,
    /// The opposition effect's width when it is not a parameter; 0.1 by default.
    pub h: f64,
}

impl Default for HapkeSettings {
    fn default() -> Self {
        Self {
            parameters: 6,
            h_function: HFunction::default(),
            max_roughness: 30.0,
            b0: 0.0,
            h: 0.1,
        }
    }
}
