//! Illumination and viewing directions.

use serde::{Deserialize, Serialize};

use inverse_problem::Error;
use inverse_problem::checks::require;

/// The directions of the source and the detector, in degrees.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Geometry {
    /// From the normal to the source: at least 0 and under 90.
    pub incidence: f64,
    /// From the normal to the detector: at least 0 and under 90.
    pub emergence: f64,
    /// Between their planes; 0 when both are on the same side.
    pub azimuth: f64,
}

impl Geometry {
    /// A geometry. The model that takes it checks the ranges.
    pub const fn new(incidence: f64, emergence: f64, azimuth: f64) -> Self {
        Self {
            incidence,
            emergence,
            azimuth,
        }
    }

    /// The azimuth folded into [0, 180].
    pub fn folded_azimuth(&self) -> f64 {
        let turned = self.azimuth.rem_euclid(360.0);
        turned.min(360.0 - turned)
    }

    /// The angle between the source and the detector, in degrees.
    pub fn phase_angle(&self) -> f64 {
        2.0 * self.half_phase_haversine().sqrt().asin().to_degrees()
    }

    /// sin²(g/2), in a form that stays right at opposition.
    pub(crate) fn half_phase_haversine(&self) -> f64 {
        let sin = |degrees: f64| degrees.to_radians().sin();
        sin((self.incidence - self.emergence).abs() / 2.0).powi(2)
            + sin(self.incidence) * sin(self.emergence) * sin(self.folded_azimuth() / 2.0).powi(2)
    }
}

impl From<[f64; 3]> for Geometry {
    fn from([incidence, emergence, azimuth]: [f64; 3]) -> Self {
        Self::new(incidence, emergence, azimuth)
    }
}

pub(crate) fn check_geometries(
    geometries: impl ExactSizeIterator<Item = Geometry>,
) -> Result<(), Error> {
    let count = geometries.len();
    require(count > 0, "the number of geometries", "at least 1", count)?;
    for (index, geometry) in geometries.enumerate() {
        for (angle, degrees, range) in [
            ("incidence", geometry.incidence, 0.0..90.0),
            ("emergence", geometry.emergence, 0.0..90.0),
            ("azimuth", geometry.azimuth, f64::MIN..f64::INFINITY),
        ] {
            if !range.contains(&degrees) {
                return Err(Error::Geometry {
                    index,
                    angle,
                    degrees,
                });
            }
        }
    }
    Ok(())
}

/// For each geometry, the incidence and the emergence as a vector at its azimuth, in degrees.
pub(crate) fn positions(geometries: &[Geometry]) -> faer::Mat<f64> {
    faer::Mat::from_fn(3, geometries.len(), |axis, band| {
        let geometry = &geometries[band];
        let (across, along) = geometry.folded_azimuth().to_radians().sin_cos();
        [
            geometry.incidence,
            geometry.emergence * along,
            geometry.emergence * across,
        ][axis]
    })
}
