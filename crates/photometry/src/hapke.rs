//! Hapke's photometric model: its settings and units.

use std::str::FromStr;

use faer::{MatMut, MatRef};
use inverse_problem::checks::{require, require_non_negative};
use inverse_problem::priors::{Albedo, Uniform};
use inverse_problem::{Error, ForwardModel, ModelError, Priors};
use serde::{Deserialize, Serialize};

use crate::geometry::Geometry;
use crate::hapke_kernel::HapkeKernel;
use crate::views::{Stored, Views, photometric_model};

const NAMES: [&str; 6] = ["w", "theta", "b", "c", "b0", "h"];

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

/// Which variant of [`Hapke`] to use.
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

/// The reflectance factor of a rough particulate surface, one band for each geometry.
///
/// `w` = 1 − (1 − x₁)² and `theta` = x₂ · `max_roughness`; `b`, `c`, `b0` and `h` are unscaled.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Stored<HapkeSettings>", into = "Stored<HapkeSettings>")]
pub struct Hapke {
    views: Views<HapkeKernel>,
    settings: HapkeSettings,
    prior: Priors,
}

photometric_model!(Hapke, HapkeSettings, HapkeKernel);

impl Hapke {
    fn prior_of(settings: &HapkeSettings) -> Result<Priors, Error> {
        let (count, roughness) = (settings.parameters, settings.max_roughness);
        require(matches!(count, 3 | 4 | 6), "parameters", "3, 4 or 6", count)?;
        let valid = roughness > 0.0 && roughness < 90.0;
        require(valid, "max_roughness", "above 0 and under 90", roughness)?;
        require_non_negative("b0", settings.b0)?;
        require_non_negative("h", settings.h)?;
        let prior = (Priors::default().with(NAMES[0], Albedo)?)
            .with(NAMES[1], Uniform::new(0.0, roughness)?)?;
        (NAMES[2..count].iter()).try_fold(prior, |prior, &name| {
            prior.with(name, Uniform::new(0.0, 1.0)?)
        })
    }

    #[inline]
    fn is_physical(parameter: usize, value: f64) -> bool {
        // c passes 1 in the relation that gives it from b.
        let most = [1.0, 90.0, 1.0, f64::MAX, f64::MAX, f64::MAX];
        (0.0..=most[parameter]).contains(&value)
    }
}
