//! GLLiM's own posterior, for observations whose noise it may partly know already.

use std::sync::{Arc, Mutex, PoisonError};

use faer::{Mat, MatRef};
use gllim_core::{ConditionalError, Gllim, Inverter, Posterior, RowPosterior};
use inverse_problem::{Noise, Observations};
use run_control::Observer;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::error::expect_len;

/// A GLLiM prepared for any number of blocks of observations.
///
/// A band is missing if its value or its standard deviation is not finite.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClosedForm {
    model: Gllim,
    assumed_noise: Vec<f64>,
    /// The last shared noise, and its factors: they cost far more than one observation does.
    #[serde(skip)]
    inverter: Arc<Mutex<Option<Factored>>>,
}

/// Shared standard deviations, and the inverter for them.
type Factored = (Vec<f64>, Inverter);

impl ClosedForm {
    /// `assumed_noise` is empty, or each band's share of the observations' noise that the model was
    /// trained with. Only what an observation has beyond it is then added.
    pub fn new(model: Gllim, assumed_noise: Vec<f64>) -> Self {
        Self {
            model,
            assumed_noise,
            inverter: Arc::default(),
        }
    }

    /// The GLLiM.
    pub fn model(&self) -> &Gllim {
        &self.model
    }

    /// The posterior for each column of `y` (D, n). Errors number the rows from `first_row`.
    pub fn posterior(
        &self,
        first_row: usize,
        y: MatRef<f64>,
        noise: Noise,
        observer: &dyn Observer,
    ) -> Result<Posterior, Error> {
        self.with_inverter(first_row, y, noise, |inverter, y, sds| {
            inverter.invert(y, sds, observer)
        })
    }

    /// The posterior under the Gaussian noise that most resembles the observations' own.
    pub fn approximate_posterior(
        &self,
        observations: &Observations,
        observer: &dyn Observer,
    ) -> Result<Posterior, Error> {
        let first_row = observations.first_row() as usize;
        if observations.likelihood().is_gaussian() {
            return self.posterior(
                first_row,
                observations.values(),
                observations.noise(),
                observer,
            );
        }
        let [y, sds] = gaussian_approximation(observations, 0);
        self.posterior(
            first_row,
            y.as_ref(),
            Noise::PerObservation(sds.as_ref()),
            observer,
        )
    }

    /// Like [`posterior`](Self::posterior), but keeps only what `summarise` makes of each row.
    pub fn map_rows<T: Send>(
        &self,
        first_row: usize,
        y: MatRef<f64>,
        noise: Noise,
        observer: &dyn Observer,
        summarise: impl Fn(RowPosterior<'_>) -> T + Sync,
    ) -> Result<Vec<T>, Error> {
        self.with_inverter(first_row, y, noise, |inverter, y, sds| {
            inverter.map_rows(y, sds, observer, summarise)
        })
    }

    fn with_inverter<T>(
        &self,
        first_row: usize,
        y: MatRef<f64>,
        noise: Noise,
        invert: impl FnOnce(&Inverter, MatRef<f64>, Option<MatRef<f64>>) -> Result<T, ConditionalError>,
    ) -> Result<T, Error> {
        let (bands, own) = (self.model.n_bands(), noise.per_observation());
        expect_len("values in each observation", bands, y.nrows())?;
        if let Noise::PerBand(sds) = noise {
            expect_len("noise values, one for each band", bands, sds.len())?;
        }
        let sds = own.unwrap_or(y);
        expect_len("noise values in each row", bands, sds.nrows())?;
        expect_len("rows of noise", y.ncols(), sds.ncols())?;
        let shared: Vec<f64> = match noise {
            Noise::None | Noise::PerObservation(_) => Vec::new(),
            _ => (0..bands).map(|band| noise.level(band, 0)).collect(),
        };
        let further = own.filter(|_| !self.assumed_noise.is_empty()).map(|sds| {
            Mat::from_fn(bands, y.ncols(), |band, row| {
                self.further_noise(band, sds[(band, row)])
            })
        });
        let sds = further.as_ref().map(Mat::as_ref).or(own);
        invert(&self.inverter(shared)?, y, sds).map_err(|mut error| {
            if let ConditionalError::Noise { row: Some(row), .. }
            | ConditionalError::NotFinite { row, .. } = &mut error
            {
                *row += first_row;
            }
            error.into()
        })
    }

    /// A NaN or negative sd is left for the inverter to judge.
    fn further_noise(&self, band: usize, sd: f64) -> f64 {
        match self.assumed_noise.get(band) {
            Some(assumed) if sd >= 0.0 => (sd * sd - assumed * assumed).max(0.0).sqrt(),
            _ => sd,
        }
    }

    fn inverter(&self, mut shared: Vec<f64>) -> Result<Inverter, Error> {
        for (band, sd) in shared.iter_mut().enumerate() {
            *sd = self.further_noise(band, *sd);
        }
        let cache = || self.inverter.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((known, inverter)) = &*cache()
            && known
                .iter()
                .map(|sd| sd.to_bits())
                .eq(shared.iter().map(|sd| sd.to_bits()))
        {
            return Ok(inverter.clone());
        }
        let inverter = self.model.inverter(match shared.is_empty() {
            true => Noise::None,
            false => Noise::PerBand(&shared),
        })?;
        *cache() = Some((shared, inverter.clone()));
        Ok(inverter)
    }
}

/// The values and sds of the Gaussian noise that most resembles the observations' own, with room
/// for `extra` bands. A band that is too large to square is missing.
pub(crate) fn gaussian_approximation(observations: &Observations, extra: usize) -> [Mat<f64>; 2] {
    const LARGEST: f64 = 1e100;
    let mut y = Mat::full(observations.n_bands() + extra, observations.len(), f64::NAN);
    let mut sds = Mat::zeros(y.nrows(), y.ncols());
    for row in 0..observations.len() {
        for band in observations.bands(row) {
            let [value, sd] = observations.likelihood().gaussian_approximation(&band);
            if value.abs().max(sd) < LARGEST {
                (y[(band.index, row)], sds[(band.index, row)]) = (value, sd);
            }
        }
    }
    [y, sds]
}
