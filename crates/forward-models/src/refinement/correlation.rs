//! Whether neighbouring bands share their errors, and how strongly.

use crate::draws::Points;
use crate::optimise::PRIOR_PRECISION;
use crate::small::Cholesky;
use crate::target::{Link, whiten};

/// The correlations that are tried are the tanh of multiples of this, up to 0.99.
const GRID_STEP: f64 = 0.1;
const GRID_POINTS: usize = 27;
/// Independent errors pass this log likelihood ratio about once in 150 times.
const SIGNIFICANT: f64 = 3.0;
/// And this one about once in 15. It suffices where the user has claimed nothing about the errors,
/// and the spare bands are so few that the stricter test would miss even a strong correlation.
const SUGGESTIVE: f64 = 1.1;
const FEW_SPARE_BANDS: usize = 24;
/// The correlation is taken at this quantile of its posterior, since too low a value narrows
/// intervals far more than too high a one widens them.
const CAUTIOUS_QUANTILE: f64 = 0.75;

/// The correlation of neighbouring residuals, as 1 − d/2 for Durbin and Watson's d.
pub(super) fn serial_correlation(residuals: &[f64], links: &[Link]) -> f64 {
    let steps = links
        .iter()
        .map(|link| (residuals[link.child] - residuals[link.parent]).powi(2));
    let mean_square = vecmath::dot(residuals, residuals) / residuals.len() as f64;
    1.0 - steps.sum::<f64>() / links.len() as f64 / (2.0 * mean_square)
}

/// The linear model about a best fit.
pub(super) struct LinearFit {
    /// An axis for each band, which holds its residual and then its slope in each parameter.
    columns: Points,
    /// The variance of a residual.
    variance: f64,
}

impl LinearFit {
    pub fn new(columns: Points, variance: f64) -> Self {
        Self { columns, variance }
    }

    /// The factor of the products of the slopes in `parameters` and, last, the residuals. The
    /// prior's precision keeps it definite.
    fn factor(&self, columns: &Points, parameters: &[usize]) -> Option<Cholesky> {
        let by_column = Points::from_columns(columns.columns().transpose());
        let column = |i: usize| by_column.axis(parameters.get(i).map_or(0, |j| j + 1));
        let ridge =
            |i, j| f64::from(i == j && i < parameters.len()) * PRIOR_PRECISION * self.variance;
        Cholesky::new(parameters.len() + 1, |i, j| {
            vecmath::dot(column(i), column(j)) + ridge(i, j)
        })
    }

    fn all_parameters(&self) -> Vec<usize> {
        (0..self.columns.len() - 1).collect()
    }

    /// The residuals once these parameters have followed the data alone, whatever their priors.
    pub fn least_residuals(&self, parameters: Option<&[usize]>) -> Vec<f64> {
        let all = self.all_parameters();
        let parameters = parameters.unwrap_or(&all);
        let mut mix = vec![0.0; parameters.len()];
        mix.push(1.0);
        if let Some(factor) = self.factor(&self.columns, parameters) {
            mix[parameters.len()] = factor.pivot(parameters.len());
            factor.solve_transposed(&mut mix);
        }
        let residual = |band: &[f64]| {
            let moves = parameters
                .iter()
                .zip(&mix)
                .map(|(j, step)| band[j + 1] * step);
            band[0] + moves.sum::<f64>()
        };
        (0..self.columns.dim())
            .map(|band| residual(self.columns.axis(band)))
            .collect()
    }

    /// The correlation across each link, if it is significant, by restricted maximum likelihood
    /// (Patterson and Thompson 1971). The test never relies on the size of the errors, and the
    /// estimate does if it is `known`.
    pub fn correlation(&self, links: &[Link], spare_bands: usize, known: bool) -> Option<f64> {
        let parameters = self.all_parameters();
        let (mut free_scale, mut known_scale) = (Vec::new(), Vec::new());
        for correlation in (0..GRID_POINTS).map(|step| (GRID_STEP * step as f64).tanh()) {
            let mut white = self.columns.clone();
            whiten(&mut white, links, correlation);
            let factor = self.factor(&white, &parameters)?;
            let volume = links.len() as f64 / 2.0 * (-correlation * correlation).ln_1p()
                + factor.log_pivots(0..parameters.len());
            let length = factor.pivot(parameters.len());
            free_scale.push(-volume - spare_bands as f64 * length.ln());
            known_scale.push(-volume - 0.5 * length * length);
        }
        let bar = match known || spare_bands >= FEW_SPARE_BANDS {
            true => SIGNIFICANT,
            false => SUGGESTIVE,
        };
        if !free_scale.iter().any(|log| log - free_scale[0] > bar) {
            return None;
        }
        let mut posterior = if known { known_scale } else { free_scale };
        // Jeffreys' prior, uniform in the correlation's arcsine.
        for (step, log) in posterior.iter_mut().enumerate() {
            *log -= (GRID_STEP * step as f64).cosh().ln();
        }
        vecmath::softmax_in_place(&mut posterior);
        let (mut step, mut missing) = (0, CAUTIOUS_QUANTILE);
        while step + 1 < GRID_POINTS && posterior[step] < missing {
            (step, missing) = (step + 1, missing - posterior[step]);
        }
        let position = step as f64 - 0.5 + (missing / posterior[step]).min(1.0);
        Some((GRID_STEP * position).tanh()).filter(|&correlation| correlation > 0.0)
    }
}
