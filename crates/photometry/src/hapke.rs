//! Hapke's photometric model: its parameters and their prior.

use std::ops::RangeInclusive;

use faer::{MatMut, MatRef};
use inverse_problem::checks::{require, require_non_negative};
use inverse_problem::priors::{Albedo, Uniform};
use inverse_problem::{Error, ForwardModel, ModelError, Priors};
use serde::{Deserialize, Serialize};

use crate::geometry::Geometry;
use crate::hapke_kernel::HapkeKernel;
use crate::hapke_settings::HapkeSettings;
use crate::views::{Stored, Views, photometric_model};

const NAMES: [&str; 6] = ["w", "theta", "b", "c", "b0", "h"];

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

    /// The values that a surface may have. Under a prior that goes beyond them, the model is NaN.
    pub fn physical_range(parameter: usize) -> RangeInclusive<f64> {
        // c passes 1 in the relation that gives it from b.
        0.0..=*[1.0, 90.0, 1.0].get(parameter).unwrap_or(&f64::INFINITY)
    }

    /// Refuses a prior or a fixed value that lies wholly outside its
    /// [`physical_range`](Self::physical_range).
    pub fn check_prior(prior: &Priors) -> Result<(), Error> {
        let fixed = prior
            .fixed()
            .into_iter()
            .map(|(name, value)| (name, [value; 2]));
        let free =
            (prior.names().into_iter().enumerate()).map(|(i, name)| (name, prior.support(i)));
        for (name, [low, high]) in fixed.chain(free) {
            let Some(parameter) = NAMES.iter().position(|known| *known == name) else {
                continue;
            };
            let (least, most) = Self::physical_range(parameter).into_inner();
            let inside = match low == high {
                true => least <= low && low <= most,
                false => low < most && least < high,
            };
            if !inside {
                let problem = format!("Hapke's model has values only from {least} to {most}");
                return Err(Error::InPrior(name, Box::new(Error::Prior(problem))));
            }
        }
        Ok(())
    }
}
