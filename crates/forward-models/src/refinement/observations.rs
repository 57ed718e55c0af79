//! A batch of observations and their errors.

use faer::MatRef;
pub use inverse_problem::Noise;

use crate::error::{Error, require_count, require_non_negative};
use crate::sampling::Band;

pub(super) struct Observations<'a> {
    y: MatRef<'a, f64>,
    noise: Noise<'a>,
}

impl<'a> Observations<'a> {
    pub fn new(
        y: MatRef<'a, f64>,
        noise: Noise<'a>,
        bands: usize,
        first_row: u64,
    ) -> Result<Self, Error> {
        require_count("bands in each observation", bands, y.nrows())?;
        match noise {
            Noise::None => {}
            Noise::Uniform(sd) => require_non_negative("noise", sd)?,
            Noise::PerBand(sds) => {
                require_count("noise levels, one for each band", bands, sds.len())?;
                let mut given = sds.iter().filter(|sd| !sd.is_nan());
                given.try_for_each(|&sd| require_non_negative("noise", sd))?;
            }
            Noise::PerObservation(sds) => {
                require_count("noise levels in each observation", bands, sds.nrows())?;
                require_count("observations in the noise", y.ncols(), sds.ncols())?;
            }
        }
        let observations = Self { y, noise };
        for index in 0..y.ncols() {
            if let Some(band) = observations.bands(index).find(|band| band.sd < 0.0) {
                return Err(Error::NegativeNoise {
                    row: first_row.wrapping_add(index as u64),
                    band: band.index,
                    sd: band.sd,
                });
            }
        }
        Ok(observations)
    }

    /// The bands of one observation whose value and error are finite.
    pub fn bands(&self, observation: usize) -> impl Iterator<Item = Band> {
        let band = move |index| Band {
            index,
            value: self.y[(index, observation)],
            sd: match self.noise {
                Noise::None => 0.0,
                Noise::Uniform(sd) => sd,
                Noise::PerBand(sds) => sds[index],
                Noise::PerObservation(sds) => sds[(index, observation)],
            },
        };
        let usable = |band: &Band| band.value.is_finite() && band.sd.is_finite();
        (0..self.y.nrows()).map(band).filter(usable)
    }
}
