//! Each observation's proposal, from a GLLiM.

use std::sync::{Mutex, PoisonError};

use forward_models::{AnySampler, RefineSettings, Refined, Refiner};
use gmm::Mixture;
use inverse_problem::{ModelError, Noise, Observations};
use run_control::Observer;
use serde::{Deserialize, Serialize};

use super::given::GivenFeatures;
use super::reduce::reduced;
use crate::closed_form::gaussian_approximation;
use crate::{ClosedForm, Error};

/// Rows that are inverted together, when the first of them is wanted.
const CHUNK_ROWS: usize = 64;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Guide {
    pub gllim: ClosedForm,
    pub given: Option<GivenFeatures>,
}

impl Guide {
    pub fn refine(
        &self,
        refiner: &Refiner,
        settings: &RefineSettings,
        observations: &Observations,
        observer: &dyn Observer,
    ) -> Result<Vec<Refined>, Error> {
        // The other samplers take the whole mixture, and may name a component of it.
        let whole = settings.sampler != AnySampler::Adaptive && self.given.is_none();
        let chunks: Vec<Mutex<Vec<Option<Mixture>>>> = (0..observations.len().div_ceil(CHUNK_ROWS))
            .map(|_| Mutex::default())
            .collect();
        let mixture = |row: usize| -> Result<Option<Mixture>, ModelError> {
            let chunk = || {
                chunks[row / CHUNK_ROWS]
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
            };
            if chunk().is_empty() {
                let first = row - row % CHUNK_ROWS;
                let rows = observations.rows(first..observations.len().min(first + CHUNK_ROWS));
                // No lock is held meanwhile, since this thread may take up other rows while it waits.
                let mixtures = self.mixtures(&rows, whole, observer)?;
                let mut chunk = chunk();
                if chunk.is_empty() {
                    *chunk = mixtures;
                }
            }
            Ok(chunk()[row % CHUNK_ROWS].take())
        };
        Ok(refiner.refine_observations(observations, &mixture)?)
    }

    /// The posteriors under the Gaussian noise that most resembles the observations' own.
    fn mixtures(
        &self,
        observations: &Observations,
        whole: bool,
        observer: &dyn Observer,
    ) -> Result<Vec<Option<Mixture>>, Error> {
        let (bands, likelihood) = (observations.n_bands(), observations.likelihood());
        let features = self.given.as_ref().map_or(0, GivenFeatures::len);
        let [mut y, sds] = gaussian_approximation(observations, features);
        if let (Some(features), Some(given)) = (&self.given, observations.given()) {
            for (row, mut y) in y.col_iter_mut().enumerate() {
                (0..features.len())
                    .for_each(|k| y[bands + k] = features.at(k, given, row).clamp(-1e3, 1e3));
            }
        }
        let mut shared: Vec<f64> = Vec::new();
        let noise = match observations.noise() {
            noise if likelihood.is_gaussian() && noise.per_observation().is_none() => {
                shared.extend((0..bands).map(|band| noise.level(band, 0)));
                shared.resize(bands + features, 0.0);
                Noise::PerBand(&shared)
            }
            _ => Noise::PerObservation(sds.as_ref()),
        };
        let first_row = observations.first_row() as usize;
        if whole {
            let posterior = self
                .gllim
                .posterior(first_row, y.as_ref(), noise, observer)?;
            return Ok((0..posterior.len())
                .map(|row| posterior.mixture(row).ok())
                .collect());
        }
        let parameters = self.gllim.model().n_observed() - features;
        self.gllim
            .map_rows(first_row, y.as_ref(), noise, observer, |row| {
                reduced(row.components, parameters)
            })
    }
}
