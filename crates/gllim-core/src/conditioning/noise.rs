//! Measurement noise.

use faer::MatRef;
pub use inverse_problem::Noise;

use crate::conditional_error::{ConditionalError, Result, expect_len};

/// The variances that all samples share: zeros if each has its own.
pub(crate) fn shared_variances(noise: Noise<'_>, columns: usize) -> Result<Vec<f64>> {
    match noise {
        Noise::None | Noise::PerObservation(_) => Ok(vec![0.0; columns]),
        Noise::Uniform(sd) => Ok(vec![variance(sd, None, None)?; columns]),
        Noise::PerBand(sds) => {
            expect_len("noise values, one for each column", columns, sds.len())?;
            (0..columns)
                .map(|column| variance(sds[column], None, Some(column)))
                .collect()
        }
    }
}

/// [`shared_variances`] of y: infinite at a band that a NaN among the standard deviations drops.
pub(crate) fn band_variances(noise: Noise<'_>, bands: usize) -> Result<Vec<f64>> {
    let Noise::PerBand(sds) = noise else {
        return shared_variances(noise, bands);
    };
    expect_len("noise values, one for each column", bands, sds.len())?;
    let of_band = |(band, sd): (usize, &f64)| match sd.is_nan() {
        true => Ok(f64::INFINITY),
        false => variance(*sd, None, Some(band)),
    };
    sds.iter().enumerate().map(of_band).collect()
}

/// The square of a valid standard deviation.
#[inline]
pub(crate) fn variance(sd: f64, row: Option<usize>, column: Option<usize>) -> Result<f64> {
    if sd >= 0.0 && sd * sd < f64::INFINITY {
        return Ok(sd * sd);
    }
    Err(ConditionalError::Noise {
        row,
        column,
        value: sd,
    })
}

pub(crate) fn expect_same_shape(
    samples: MatRef<'_, f64>,
    sds: Option<MatRef<'_, f64>>,
) -> Result<()> {
    let Some(sds) = sds else { return Ok(()) };
    expect_len("noise values in each row", samples.nrows(), sds.nrows())?;
    expect_len("rows of noise", samples.ncols(), sds.ncols())
}
