//! What one observation's best fit leaves.

use inverse_problem::Row;
use run_control::Stream;
use vecmath::{dot, squared_distance};

use crate::error::Error;
use crate::optimise::{Optima, find_optima, search_harder};
use crate::refinement::goodness::Goodness;
use crate::refinement::linear_fit::LinearFit;
use crate::refinement::model_error::is_exact;
use crate::refinement::relative::scales;
use crate::target::{Structure, Target};

/// With fewer spare bands, an observation cannot allow by itself for a correlation of a half: with no
/// noise given, and with one.
const TOO_FEW_FOR_CORRELATION: [usize; 2] = [12, 36];
/// Nor, with no noise given, for errors that follow the signal. With one it never does.
const TOO_FEW_FOR_RELATIVE: usize = 8;
/// Residuals with more of the signal's power than this are beyond the linear model.
const MOST_NOISE_POWER: f64 = 0.04;
/// With a smaller share of their stated variance, the intervals are wide enough whatever the pattern.
const LEAST_VARIANCE_SHARE: f64 = 0.3;

pub(super) struct RowResiduals {
    /// Of length 1, and 0 in the missing bands.
    pub direction: Vec<f64>,
    pub spare_bands: usize,
    /// Whether the size of its errors was given.
    pub stated: bool,
    /// The log likelihood ratio of each of [`weak_and_strong`] to white noise, if it counts.
    pub log_ratios: Option<[[f64; 2]; 2]>,
    /// Whether it is a misfit by itself.
    pub patterned: bool,
    /// The best fit, with white noise as large as the residuals.
    pub control: Row,
}

/// For each kind of structure, one that intervals can bear and one that they cannot.
fn weak_and_strong(fitted: &[f64], spare_bands: usize, stated: bool) -> [[Structure; 2]; 2] {
    let correlated = |correlation| Structure {
        correlation,
        ..Structure::default()
    };
    let relative = |floor| Structure {
        scales: scales(fitted, floor),
        ..Structure::default()
    };
    [
        match spare_bands < TOO_FEW_FOR_CORRELATION[usize::from(stated)] {
            true => [0.2, 0.5].map(correlated),
            false => [0.5, 0.8].map(correlated),
        },
        match stated || spare_bands < TOO_FEW_FOR_RELATIVE {
            true => [1.0, 0.25].map(relative),
            false => Default::default(),
        },
    ]
}

impl RowResiduals {
    /// `None` if the search does not finish, or the fit is exact or implausible.
    pub async fn find(target: &mut Target<'_>, rng: &mut Stream) -> Result<Option<Self>, Error> {
        let optima = &mut Optima::default();
        find_optima(target, optima, None, rng).await?;
        if optima.points().count() > 1 {
            search_harder(target, optima, rng).await?;
        }
        if optima.unfinished || target.affordable_jacobians() == 0 {
            return Ok(None);
        }
        let stated = target.errors().unknown_scale.is_none();
        let fit = Goodness::measure(target, optima, stated, rng).await?;
        let linear = LinearFit::at_best(target, optima)
            .await?
            .filter(|_| !fit.implausible);
        Ok(linear.and_then(|linear| Self::of(target, &linear, &fit, rng)))
    }

    fn of(target: &Target, linear: &LinearFit, fit: &Goodness, rng: &mut Stream) -> Option<Self> {
        let (bands, spare_bands) = (&target.row().bands, target.spare_bands());
        let residuals = linear.least_residuals(&Structure::default(), None);
        let length = dot(&residuals, &residuals).sqrt();
        let mut direction = vec![0.0; target.row().n_bands];
        for (band, residual) in bands.iter().zip(&residuals) {
            direction[band.index] = residual / length;
        }
        let data: Vec<f64> = bands.iter().map(|band| band.value).collect();
        let fitted = target.in_present_bands(&fit.prediction);
        let noise_power = squared_distance(&data, &fitted) / spare_bands as f64;
        let is_clear = noise_power < MOST_NOISE_POWER * dot(&fitted, &fitted) / data.len() as f64;
        let (stated, variance) = (
            target.errors().unknown_scale.is_none(),
            fit.chi2 / spare_bands as f64,
        );
        let counts = is_clear && (!stated || variance > LEAST_VARIANCE_SHARE);
        let white = linear.likelihood(&Structure::default())?.free_scale;
        let log_ratio =
            |errors| (linear.likelihood(&errors)).map_or(0.0, |it| it.free_scale - white);
        let log_ratios = counts
            .then(|| weak_and_strong(&fitted, spare_bands, stated).map(|pair| pair.map(log_ratio)));
        let (mut control, mut normals) = (target.row().clone(), vec![0.0; bands.len()]);
        vecmath::variates::fill_normal(rng, &mut normals);
        for ((band, fitted), normal) in control.bands.iter_mut().zip(&fitted).zip(normals) {
            let sd = band.level.hypot(target.errors().model_error) * variance.sqrt();
            band.value = fitted + sd * normal;
        }
        (!is_exact(target, &residuals)).then_some(Self {
            direction,
            spare_bands,
            stated,
            log_ratios,
            patterned: fit.patterned,
            control,
        })
    }
}
