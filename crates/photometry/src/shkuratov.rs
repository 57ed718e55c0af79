//! Shkuratov's photometric model.

use std::f64::consts::PI;
use std::ops::RangeInclusive;
use std::str::FromStr;

use faer::{MatMut, MatRef};
use inverse_problem::checks::{require, require_count};
use inverse_problem::lanes::{LaneKernel, MAX_PARAMETERS};
use inverse_problem::priors::Uniform;
use inverse_problem::{Error, ForwardModel, ModelError, Priors};
use serde::{Deserialize, Serialize};
use vecmath::{Simd, Vector, exp};

use crate::geometry::Geometry;
use crate::views::{Stored, Views, photometric_model};

const NAMES: [&str; 5] = ["an", "mu1", "nu", "m", "mu2"];

/// The power of cos β in the disk function, at phase angle α.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ShkuratovExponent {
    /// nu · α / (π − α)
    #[default]
    Akimov,
    /// nu · α · (π − α), as xllim computes it.
    Xllim,
}

impl ShkuratovExponent {
    /// `akimov` or `xllim`, which [`FromStr`] reads back.
    pub fn name(self) -> &'static str {
        match self {
            Self::Akimov => "akimov",
            Self::Xllim => "xllim",
        }
    }
}

impl FromStr for ShkuratovExponent {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        [Self::Akimov, Self::Xllim]
            .into_iter()
            .find(|known| known.name() == name)
            .ok_or_else(|| Error::setting("exponent", "akimov or xllim", name))
    }
}

/// The ranges of [`Shkuratov`]'s parameters: each is x · scale + offset.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShkuratovSettings {
    /// Three values (`an`, `mu1`, `nu`) or five (and `m`, `mu2`); 1, 1.5, 0.8, 1.5, 1.5 by default.
    pub scale: Vec<f64>,
    /// As many values; 0, 0, 0.2, 0, 0 by default.
    pub offset: Vec<f64>,
    /// The form of the disk function.
    pub exponent: ShkuratovExponent,
}

impl Default for ShkuratovSettings {
    fn default() -> Self {
        Self {
            scale: vec![1.0, 1.5, 0.8, 1.5, 1.5],
            offset: vec![0.0, 0.0, 0.2, 0.0, 0.0],
            exponent: ShkuratovExponent::default(),
        }
    }
}

/// A phase function of one or two exponentials times Akimov's disk function, one band for each
/// geometry.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(
    try_from = "Stored<ShkuratovSettings>",
    into = "Stored<ShkuratovSettings>"
)]
pub struct Shkuratov {
    views: Views<ShkuratovKernel>,
    settings: ShkuratovSettings,
    prior: Priors,
}

photometric_model!(Shkuratov, ShkuratovSettings, ShkuratovKernel);

/// The disk function over cos i is `disk · exp(nu · latitude_term)`.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Band {
    alpha: f64,
    disk: f64,
    latitude_term: f64,
}

impl Band {
    fn new(geometry: &Geometry, exponent: ShkuratovExponent) -> Self {
        let alpha = geometry.phase_angle().to_radians();
        let cos_i = geometry.incidence.to_radians().cos();
        let cos_e = geometry.emergence.to_radians().cos();
        // At α = 0 any longitude gives 1 / cos i.
        let longitude = (cos_i / cos_e - alpha.cos()).atan2(alpha.sin());
        let power = match exponent {
            ShkuratovExponent::Akimov => alpha / (PI - alpha),
            ShkuratovExponent::Xllim => alpha * (PI - alpha),
        };
        let stretched = PI * (longitude - alpha / 2.0) / (PI - alpha);
        Self {
            alpha,
            disk: (alpha / 2.0).cos() * stretched.cos() / (longitude.cos() * cos_i),
            latitude_term: power * (cos_e / longitude.cos()).min(1.0).ln(),
        }
    }
}

impl Shkuratov {
    fn prior_of(settings: &ShkuratovSettings) -> Result<Priors, Error> {
        let ShkuratovSettings { scale, offset, .. } = settings;
        let count = scale.len();
        require(matches!(count, 3 | 5), "scale", "3 or 5 values", scale)?;
        require_count("offsets", count, offset.len())?;
        let valid = scale.iter().all(|scale| scale.is_normal());
        require(valid, "scale", "finite and not zero", scale)?;
        let valid = offset.iter().all(|offset| offset.is_finite());
        require(valid, "offset", "finite", offset)?;
        (0..count).try_fold(Priors::default(), |prior, i| {
            prior.with(NAMES[i], Uniform::linear(offset[i], offset[i] + scale[i])?)
        })
    }

    fn physical_range(_: usize) -> RangeInclusive<f64> {
        f64::NEG_INFINITY..=f64::INFINITY
    }
}

#[derive(Clone, Debug)]
struct ShkuratovKernel {
    settings: ShkuratovSettings,
    bands: Vec<Band>,
}

impl ShkuratovKernel {
    fn new(geometries: &[Geometry], settings: &ShkuratovSettings) -> Self {
        let band = |geometry| Band::new(geometry, settings.exponent);
        Self {
            settings: settings.clone(),
            bands: geometries.iter().map(band).collect(),
        }
    }
}

impl LaneKernel for ShkuratovKernel {
    #[inline(always)]
    fn compute<S: Simd>(
        &self,
        simd: S,
        x: &[S::F64; MAX_PARAMETERS],
        y: &mut [S::F64],
        _: &mut [S::F64],
    ) {
        let ShkuratovSettings { scale, offset, .. } = &self.settings;
        let mut physical = [simd.zero(); NAMES.len()];
        for i in 0..scale.len() {
            physical[i] = x[i] * scale[i] + offset[i];
        }
        let [an, mu1, nu, m, mu2] = physical;
        let albedo = an / (m + 1.0);
        for (y, band) in y.iter_mut().zip(&self.bands) {
            let darkening = nu * band.latitude_term;
            let mut phase = exp(simd, darkening - mu1 * band.alpha);
            if scale.len() == NAMES.len() {
                phase = exp(simd, darkening - mu2 * band.alpha).mul_add(m, phase);
            }
            *y = albedo * phase * band.disk;
        }
    }
}
