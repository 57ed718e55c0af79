//! The linear model about a best fit, on which errors can be tried without calling the model.

use inverse_problem::Band;

use crate::draws::{Points, positions};
use crate::error::Error;
use crate::optimise::{Optima, PRIOR_PRECISION, residuals_and_slopes_at};
use crate::small::Cholesky;
use crate::target::{Link, Structure, Target};

pub(super) struct LinearFit {
    /// An axis for each band, which holds its residual and then its slope in each parameter.
    columns: Points,
    /// The variance of a residual.
    variance: f64,
    links: Vec<Link>,
    /// The bands that are exactly 0, if they are many, and those that are tied.
    equal: Vec<usize>,
    /// The bands, less the parameters that they determine better than the prior does.
    freedom: f64,
}

/// The log likelihood of errors once the parameters are integrated out, up to a constant
/// (Patterson and Thompson 1971).
#[derive(Clone, Copy)]
pub(super) struct RestrictedLikelihood {
    /// With their size integrated out too.
    pub free_scale: f64,
    pub stated_scale: f64,
    /// The likeliest variance, as a multiple of the stated one.
    pub variance: f64,
}

impl LinearFit {
    /// About the best optimum, whatever structure the target's errors have. `None` if the budget
    /// is spent.
    pub async fn at_best(target: &mut Target<'_>, optima: &Optima) -> Result<Option<Self>, Error> {
        let affordable = target.evaluations_left() > 4 * (target.n_parameters() + 1);
        let Some(at) = optima.best().filter(|_| affordable) else {
            return Ok(None);
        };
        let (columns, spare_bands) = (
            residuals_and_slopes_at(target, at).await?,
            target.spare_bands(),
        );
        let residuals = columns.point(0);
        let estimate = |_| vecmath::dot(&residuals, &residuals) / spare_bands.max(1) as f64;
        let is_zero = |band: &Band| target.has_many_zeros() && band.value == 0.0;
        let mut equal = positions(target.row().bands.iter().map(is_zero));
        equal.extend(target.ties().bands());
        let mut linear = Self {
            columns,
            variance: target.errors().unknown_scale.map_or(1.0, estimate),
            links: target.links().to_vec(),
            equal,
            freedom: spare_bands as f64,
        };
        linear.freedom += (target.coordinates().n_free as f64 - linear.n_determined()).max(0.0);
        Ok(Some(linear))
    }

    pub fn freedom(&self) -> f64 {
        self.freedom
    }

    /// The parameters' covariance over the `variance` of a residual, given white `columns`.
    fn covariance(columns: &Points, variance: f64) -> Option<Vec<f64>> {
        let (dim, ridge) = (columns.len() - 1, PRIOR_PRECISION * variance);
        let slopes = Points::from_columns(columns.columns().transpose());
        let precision = Cholesky::new(dim, |i, j| {
            vecmath::dot(slopes.axis(i + 1), slopes.axis(j + 1)) + f64::from(i == j) * ridge
        });
        Some(precision?.inverse())
    }

    /// The effective number of parameters (MacKay 1992).
    fn n_determined(&self) -> f64 {
        let (dim, ridge) = (self.columns.len() - 1, PRIOR_PRECISION * self.variance);
        let variances = Self::covariance(&self.columns, self.variance)
            .map_or(0.0, |it| it.iter().step_by(dim + 1).sum());
        dim as f64 - ridge * variances
    }

    /// Each parameter's variance under these errors, whose size is `stated` or else the likeliest.
    pub fn variances(&self, errors: &Structure, stated: bool) -> Option<Vec<f64>> {
        let variance = if stated {
            1.0
        } else {
            self.likelihood(errors)?.variance
        };
        let covariance = Self::covariance(&self.whitened(errors), variance)?;
        let diagonal = covariance.iter().step_by(self.columns.len());
        Some(diagonal.map(|entry| entry * variance).collect())
    }

    /// The most that a parameter's variance is understated, as a factor, when errors of these relative
    /// sizes are taken as equal and their size is estimated (White 1980).
    pub fn understatement(&self, scales: &[f64]) -> Option<f64> {
        let (dim, covariance) = (
            self.columns.len() - 1,
            Self::covariance(&self.columns, self.variance)?,
        );
        let (mut influences, mut spare) = (Vec::new(), Vec::new());
        for band in 0..self.columns.dim() {
            let slopes = &self.columns.axis(band)[1..];
            let own = Vec::from_iter(covariance.chunks(dim).map(|row| vecmath::dot(row, slopes)));
            spare.push(1.0 - vecmath::dot(&own, slopes));
            influences.push(own);
        }
        let variances = Vec::from_iter(scales.iter().map(|scale| scale * scale));
        let estimate = vecmath::dot(&spare, &variances) / spare.iter().sum::<f64>();
        let factor = |j: usize| {
            let excess = (influences.iter().zip(&variances))
                .map(|(own, variance)| own[j] * own[j] * (variance / estimate - 1.0));
            1.0 + excess.sum::<f64>() / covariance[j * (dim + 1)]
        };
        (0..dim).map(factor).reduce(f64::max)
    }

    fn whitened(&self, structure: &Structure) -> Points {
        let mut columns = self.columns.clone();
        structure.whiten(&mut columns, &self.links);
        columns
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

    /// The whitened residuals once these parameters, or all, have followed the data alone, whatever
    /// their priors.
    pub fn least_residuals(&self, structure: &Structure, parameters: Option<&[usize]>) -> Vec<f64> {
        let (all, columns) = (self.all_parameters(), self.whitened(structure));
        let parameters = parameters.unwrap_or(&all);
        let mut mix = vec![0.0; parameters.len()];
        mix.push(1.0);
        if let Some(factor) = self.factor(&columns, parameters) {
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
        (0..columns.dim())
            .map(|band| residual(columns.axis(band)))
            .collect()
    }

    pub fn likelihood(&self, structure: &Structure) -> Option<RestrictedLikelihood> {
        let (parameters, mut structure) = (self.all_parameters(), structure.clone());
        // Equal values would favour whatever gives them the least error, so they do not decide.
        if !structure.scales.is_empty() {
            (self.equal.iter()).for_each(|&band| structure.scales[band] = 1.0);
        }
        let factor = self.factor(&self.whitened(&structure), &parameters)?;
        let volume = structure.log_volume(&self.links) + factor.log_pivots(0..parameters.len());
        let length = factor.pivot(parameters.len());
        Some(RestrictedLikelihood {
            free_scale: -volume - self.freedom * length.ln(),
            stated_scale: -volume - 0.5 * length * length,
            variance: length * length / self.freedom,
        })
    }
}

/// Another structure that the errors may have.
pub(super) struct Finding {
    pub structure: Structure,
    /// How much likelier it makes the residuals, as a logarithm.
    pub log_ratio: f64,
    /// Whether chance is ruled out.
    pub significant: bool,
}

/// Where a quantile of weights on a grid lies, in steps. The weights are given by their logs.
pub(super) fn grid_quantile(mut weights: Vec<f64>, probability: f64) -> f64 {
    vecmath::softmax_in_place(&mut weights);
    let (mut step, mut missing) = (0, probability);
    while step + 1 < weights.len() && weights[step] < missing {
        (step, missing) = (step + 1, missing - weights[step]);
    }
    step as f64 - 0.5 + (missing / weights[step]).min(1.0)
}
