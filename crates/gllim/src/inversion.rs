//! Observations through a trained GLLiM, a block at a time.

use faer::{Mat, MatRef};
use forward_models::{ForwardModel, RefineSettings, Refined};
use gllim_core::{ConditionalError, Gllim, Inverter, Noise};
use run_control::{Observer, Quiet, map_blocks};

use crate::error::expect_len;
use crate::marginals::ParameterPosterior;
use crate::summaries::Row;
use crate::training::check_sizes;
use crate::{Error, Summaries, refine};

/// A GLLiM prepared for any number of blocks of observations, with or without refinement.
///
/// Results do not depend on how the rows are cut into blocks. A band is missing if its value is
/// not finite or its standard deviation is NaN.
pub struct Inversion<'a> {
    inverter: Inverter,
    forward: Option<&'a dyn ForwardModel>,
    noise: Noise<'a>,
    refining: Option<RefineSettings>,
}

impl<'a> Inversion<'a> {
    /// With a forward model, the GLLiM's x is that model's unit cube. `noise` serves the blocks
    /// that bring no standard deviations of their own.
    pub fn new(
        model: &Gllim,
        forward: Option<&'a dyn ForwardModel>,
        noise: Noise<'a>,
        refining: Option<RefineSettings>,
    ) -> Result<Self, Error> {
        if let Some(settings) = refining {
            settings.check()?;
            forward.ok_or(Error::NoForwardModel)?;
        }
        if let Some(forward) = forward {
            check_sizes(model, forward)?;
        }
        let inverter = model.inverter(noise)?;
        Ok(Self {
            inverter,
            forward,
            noise,
            refining,
        })
    }

    /// Whether its results are refined.
    pub fn refines(&self) -> bool {
        self.refining.is_some()
    }

    /// The table's rows for `y` (D, n), whose first column is observation number `first_row`.
    ///
    /// With refinement each observation takes some tens of kilobytes until the call returns.
    pub fn summarise(
        &self,
        first_row: usize,
        y: MatRef<f64>,
        sds: Option<MatRef<f64>>,
        observer: &dyn Observer,
    ) -> Result<Summaries, Error> {
        let parameters = self.inverter.model().n_observed();
        let rows = if self.refines() {
            let refined = self.refine(first_row, y, sds, observer)?;
            map_blocks(refined.len(), 1, |row| Row::of_refined(&refined[row.start]))?
        } else {
            self.with_usable_bands(first_row, y, sds, |y| {
                self.inverter.map_rows(y, sds, observer, |row| {
                    let marginal = |i| ParameterPosterior::new(row.components, i, self.forward);
                    Row::of_marginals(row.status, (0..parameters).map(marginal))
                })
            })?
        };
        Ok(Summaries::new(parameters, rows))
    }

    /// The whole refined results for `y` (D, n), under default settings if none were given.
    pub fn refine(
        &self,
        first_row: usize,
        y: MatRef<f64>,
        sds: Option<MatRef<f64>>,
        observer: &dyn Observer,
    ) -> Result<Vec<Refined>, Error> {
        let forward = self.forward.ok_or(Error::NoForwardModel)?;
        let posterior = self.with_usable_bands(first_row, y, sds, |y| {
            self.inverter.invert(y, sds, &Quiet(observer))
        })?;
        let noise = sds.map_or(self.noise, Noise::PerObservation);
        let settings = self.refining.unwrap_or_default();
        refine(forward, &posterior, y, noise, settings, first_row, observer)
    }

    /// Calls `invert` with NaN in every missing band, and numbers its errors' rows as the caller does.
    fn with_usable_bands<T>(
        &self,
        first_row: usize,
        y: MatRef<f64>,
        sds: Option<MatRef<f64>>,
        invert: impl FnOnce(MatRef<f64>) -> Result<T, ConditionalError>,
    ) -> Result<T, Error> {
        check_observations(self.inverter.model().n_bands(), y, sds)?;
        let gaps = [Some(y), sds]
            .into_iter()
            .flatten()
            .find_map(vecmath::first_non_finite_entry);
        let blanked = gaps.map(|_| {
            Mat::from_fn(y.nrows(), y.ncols(), |band, row| {
                let no_sd = sds.is_some_and(|sds| sds[(band, row)].is_nan());
                let value = y[(band, row)];
                if no_sd || value.is_infinite() {
                    f64::NAN
                } else {
                    value
                }
            })
        });
        invert(blanked.as_ref().map_or(y, Mat::as_ref)).map_err(|mut error| {
            if let ConditionalError::Noise { row: Some(row), .. }
            | ConditionalError::NotFinite { row, .. } = &mut error
            {
                *row += first_row;
            }
            error.into()
        })
    }
}

pub(crate) fn check_observations(
    bands: usize,
    y: MatRef<f64>,
    sds: Option<MatRef<f64>>,
) -> Result<(), Error> {
    expect_len("values in each observation", bands, y.nrows())?;
    let sds = sds.unwrap_or(y);
    expect_len("noise values in each row", bands, sds.nrows())?;
    expect_len("rows of noise", y.ncols(), sds.ncols())
}
