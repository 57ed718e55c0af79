//! What one observation's best fit leaves.

use inverse_problem::Row;
use run_control::Stream;
use vecmath::{dot, squared_distance};

use super::faults::{Support, is_stated, supports};
use crate::error::Error;
use crate::optimise::{Optima, find_optima, search_harder};
use crate::refinement::goodness::{Goodness, hopeless_cost};
use crate::refinement::linear_fit::LinearFit;
use crate::refinement::pattern::is_noise;
use crate::target::{Structure, Target};

/// Where χ² is this many times a hopeless cost, no observation like it passes by chance.
const FAR_OFF: f64 = 4.0;

pub(super) struct RowResiduals {
    /// Of length 1, and 0 in the missing bands.
    pub direction: Vec<f64>,
    pub spare_bands: usize,
    /// Whether the size of its errors was given.
    pub stated: bool,
    /// For each fault of the errors, where it counts.
    pub support: [Option<Support>; 4],
    /// Whether it is a misfit by itself.
    pub patterned: bool,
    /// The best fit, with the noise that was given, or else white noise as large as the residuals.
    pub control: Row,
}

impl RowResiduals {
    /// `None` if the search does not finish, or the fit is far off, or exact but for rounding.
    pub async fn find(target: &mut Target<'_>, rng: &mut Stream) -> Result<Option<Self>, Error> {
        if !target.likelihood().has_residuals() {
            return Ok(None);
        }
        let optima = &mut Optima::default();
        find_optima(target, optima, None, rng).await?;
        // Under a noise that was given, a lesser optimum is implausible, and so counts for little.
        if !is_stated(target) && optima.points().count() > 1 {
            search_harder(target, optima, rng).await?;
        }
        if optima.unfinished || target.affordable_jacobians() == 0 {
            return Ok(None);
        }
        let fit = Goodness::measure(target, optima, is_stated(target), rng).await?;
        let linear = LinearFit::at_best(target, optima).await?;
        let linear = linear.filter(|_| fit.chi2 < FAR_OFF * hopeless_cost(target));
        Ok(linear.and_then(|linear| Self::of(target, &linear, &fit, rng)))
    }

    fn of(target: &Target, linear: &LinearFit, fit: &Goodness, rng: &mut Stream) -> Option<Self> {
        let (row, spare_bands, stated) = (target.row(), target.spare_bands(), is_stated(target));
        let residuals = linear.least_residuals(&Structure::default(), None);
        if !stated && !is_noise(target, &residuals) {
            return None;
        }
        let length = dot(&residuals, &residuals).sqrt().max(f64::MIN_POSITIVE);
        let mut direction = vec![0.0; row.n_bands];
        for (band, residual) in row.bands.iter().zip(&residuals) {
            direction[band.index] = residual / length;
        }
        let data: Vec<f64> = row.bands.iter().map(|band| band.value).collect();
        let fitted = target.in_present_bands(&fit.prediction);
        let noise_power = squared_distance(&data, &fitted) / spare_bands as f64;
        let signal_power = dot(&fitted, &fitted) / data.len() as f64;
        Some(Self {
            direction,
            spare_bands,
            stated,
            support: supports(target, linear, fit, noise_power / signal_power, rng),
            patterned: fit.patterned || fit.implausible,
            control: control(target, fit, (!stated).then(|| noise_power.sqrt()), rng)?,
        })
    }
}

/// The observation as its law would give it at the best fit, with this `level` in place of its own.
fn control(target: &Target, fit: &Goodness, level: Option<f64>, rng: &mut Stream) -> Option<Row> {
    let (mut row, mut values) = (target.row().clone(), fit.prediction.clone());
    let mut levels = vec![0.0; row.n_bands];
    for band in &row.bands {
        levels[band.index] = level.unwrap_or(band.level);
    }
    let law = target.problem().likelihood;
    law.simulate(&mut values, &levels, rng).ok()?;
    for band in &mut row.bands {
        band.value = values[band.index];
        law.check_value(band)
            .ok()
            .filter(|()| band.value.is_finite())?;
    }
    Some(row)
}
