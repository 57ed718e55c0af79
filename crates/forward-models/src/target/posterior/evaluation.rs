//! Calling the model, and turning its values into residuals and costs.

use faer::{Mat, MatRef};
use run_control::Stream;
use vecmath::{LANES, Simd, Vector, with_simd};

use super::{BestPoint, Target};
use crate::draws::Points;
use crate::error::Error;
use crate::target::Rounding;

/// Values in one call of the model: they stay in cache until they are compared with the data.
const BATCH_VALUES: usize = 1 << 15;

type Visit<'v, 'a> = dyn FnMut(&mut Target<'a>, usize, MatRef<f64>) -> Result<(), Error> + 'v;

impl<'a> Target<'a> {
    /// The log of prior times likelihood, at points inside the cube.
    pub(crate) async fn log_densities(&mut self, points: &Points) -> Result<Vec<f64>, Error> {
        let mut values = self.costs(points).await?;
        for value in &mut values {
            if *value < self.least_drawn {
                self.least_drawn = *value;
            }
            *value = self.log_constant - *value;
        }
        Ok(values)
    }

    /// [`Self::log_densities`] without the prior.
    pub(crate) async fn log_likelihoods(&mut self, points: &Points) -> Result<Vec<f64>, Error> {
        let mut values = self.log_densities(points).await?;
        self.coordinates().add_prior_costs(points, 1.0, &mut values);
        let constant = self.coordinates().log_prior_constant();
        values.iter_mut().for_each(|value| *value -= constant);
        Ok(values)
    }

    /// The cost at each point, and infinity where the model has no value.
    pub(crate) async fn costs(&mut self, points: &Points) -> Result<Vec<f64>, Error> {
        let mut costs = vec![0.0; points.len()];
        let mut score = |target: &mut Self, first: usize, predicted: MatRef<f64>| {
            target.likelihood_costs(predicted, &mut costs[first..][..predicted.nrows()])
        };
        self.predict(points, &mut score).await?;
        self.coordinates().add_prior_costs(points, 1.0, &mut costs);
        let (mut least, mut place) = (self.best_cost(), None);
        for (index, &cost) in costs.iter().enumerate() {
            if cost < least {
                (least, place) = (cost, Some(index));
            }
        }
        if let Some(index) = place {
            self.note(least, &points.point(index));
        }
        Ok(costs)
    }

    /// Records a point if it is the best so far.
    pub(crate) fn note(&mut self, cost: f64, x: &[f64]) {
        if cost < self.best_cost() {
            self.best = Some(BestPoint {
                cost,
                x: x.to_vec(),
            });
        }
    }

    /// The likelihood's cost at each row of `predicted` (n, D).
    pub(crate) fn likelihood_costs(
        &mut self,
        predicted: MatRef<f64>,
        costs: &mut [f64],
    ) -> Result<(), Error> {
        let is_white = self.errors.structure.is_white() && self.ties.is_empty();
        if is_white && self.errors.unknown_scale.is_none() {
            self.likelihood.log_likelihood(predicted, costs)?;
            let saturated = self.likelihood.saturated().unwrap_or(0.0);
            costs.iter_mut().for_each(|cost| *cost = saturated - *cost);
            return Ok(());
        }
        let mut residuals = std::mem::take(&mut self.residuals);
        residuals.reshape(self.n_bands(), costs.len());
        self.likelihood
            .residuals(predicted, residuals.columns_mut().transpose_mut());
        self.whiten(&mut residuals);
        let (bands, floor) = (self.telling_bands() as f64, self.errors.unknown_scale);
        with_simd!(|simd| costs_of_residuals(simd, &residuals, bands, floor, costs));
        self.residuals = residuals;
        Ok(())
    }

    fn whiten(&self, residuals: &mut Points) {
        self.ties.whiten(residuals);
        if !self.errors.structure.is_white() {
            self.errors.structure.whiten(residuals, &self.links);
        }
    }

    /// The independent residuals at each point, with an axis for each band that is present.
    pub(crate) async fn residuals(&mut self, points: &Points) -> Result<Points, Error> {
        let mut residuals = Points::zeros(self.n_bands(), points.len());
        let mut write = |target: &mut Self, first: usize, predicted: MatRef<f64>| {
            let out = residuals
                .columns_mut()
                .subcols_mut(first, predicted.nrows());
            target.likelihood.residuals(predicted, out.transpose_mut());
            Ok(())
        };
        self.predict(points, &mut write).await?;
        self.whiten(&mut residuals);
        Ok(residuals)
    }

    /// [`Self::residuals`] from the model's values, which have an axis for each of its bands.
    pub(crate) fn residuals_of(&self, predictions: &Points) -> Points {
        let mut residuals = self.unwhitened_residuals_of(predictions);
        self.errors.structure.whiten(&mut residuals, &self.links);
        residuals
    }

    /// The same, as if the errors had no structure.
    pub(crate) fn unwhitened_residuals_of(&self, predictions: &Points) -> Points {
        let mut residuals = Points::zeros(self.n_bands(), predictions.len());
        let out = residuals.columns_mut().transpose_mut();
        self.likelihood
            .residuals(predictions.columns().transpose(), out);
        self.ties.whiten(&mut residuals);
        residuals
    }

    /// The residuals at one prediction, as values that are standard normal if the model is right.
    pub(crate) fn normal_scores(&self, prediction: &[f64], rng: &mut Stream) -> Vec<f64> {
        // Only normal errors have ties, and the likelihood's scores would leave them in.
        if !self.ties.is_empty() {
            let predictions = Points::from_packed(prediction.len(), prediction);
            return self.residuals_of(&predictions).point(0);
        }
        let mut scores = vec![0.0; self.n_bands()];
        self.likelihood.normal_scores(prediction, rng, &mut scores);
        scores
    }

    /// The model's values, with an axis for each of its bands.
    pub(crate) async fn predictions(&mut self, points: &Points) -> Result<Points, Error> {
        let mut predictions = Points::zeros(self.row.n_bands, points.len());
        let mut write = |_: &mut Self, first: usize, predicted: MatRef<f64>| {
            let mut out = predictions
                .columns_mut()
                .subcols_mut(first, predicted.nrows());
            out.copy_from(predicted.transpose());
            Ok(())
        };
        self.predict(points, &mut write).await?;
        Ok(predictions)
    }

    /// The numerical noise of the residuals, measured near the best point, or else near `x`.
    pub(crate) async fn rounding(&mut self, x: &[f64]) -> Result<Rounding, Error> {
        if self.rounding.is_none() && self.evaluations_left() > 20 * Rounding::N_PROBES {
            let probes = Rounding::probes(self.best().map_or(x, |best| &best.x));
            let values = match self.likelihood.has_residuals() {
                true => self.residuals(&probes).await?,
                false => Points::from_packed(1, &self.costs(&probes).await?),
            };
            self.rounding = Some(Rounding::measure(&values));
        }
        Ok(self.rounding.unwrap_or_default())
    }

    /// The model's own derivatives (D, L), if it has them.
    pub(crate) fn jacobian(&mut self, x: &[f64]) -> Result<Option<Mat<f64>>, Error> {
        if self.has_jacobian == Some(false) {
            return Ok(None);
        }
        let slopes = self.coordinates().jacobian(x, &self.row.given)?;
        self.has_jacobian = Some(slopes.is_some());
        Ok(slopes)
    }

    /// Shows `visit` the model's values (n, D) in batches, each with its first point's position.
    async fn predict(&mut self, points: &Points, visit: &mut Visit<'_, 'a>) -> Result<(), Error> {
        let batch = (BATCH_VALUES / self.row.n_bands / LANES).clamp(8, 512) * LANES;
        for first in (0..points.len()).step_by(batch) {
            self.problem.observer.check()?;
            let count = batch.min(points.len() - first);
            let x = points.columns().subcols(first, count);
            self.evaluations += count;
            let (mut own, shared) = (std::mem::take(&mut self.values), self.exchange.clone());
            let reply;
            let values = if let Some(exchange) = shared {
                reply = exchange
                    .evaluate(Points::from_columns(x), self.row.given.clone())
                    .await;
                reply.0.columns().subcols(reply.1, count)
            } else {
                own.reshape(self.row.n_bands, count);
                (self.coordinates()).evaluate(x, self.row.given_for(count), own.columns_mut())?;
                own.columns()
            };
            let finite =
                |point| (self.row.bands.iter()).all(|band| values[(band.index, point)].is_finite());
            self.has_values = self.has_values || (0..count).any(finite);
            visit(self, first, values.transpose())?;
            self.values = own;
        }
        Ok(())
    }
}

/// [`Target::cost_and_weight`]'s cost, at many points.
#[inline(always)]
fn costs_of_residuals<S: Simd>(
    simd: S,
    residuals: &Points,
    bands: f64,
    floor: Option<f64>,
    costs: &mut [f64],
) {
    let infinity = simd.splat(f64::INFINITY);
    for (chunk, costs) in costs.chunks_mut(LANES).enumerate() {
        let mut chi2 = simd.zero();
        for band in 0..residuals.dim() {
            let residual = simd.load_partial(&residuals.axis(band)[chunk * LANES..], 0.0);
            chi2 = residual.mul_add(residual, chi2);
        }
        let cost = match floor {
            None => chi2 * 0.5,
            Some(floor) => vecmath::ln(simd, (chi2 + floor) * bands.recip()) * (0.5 * bands),
        };
        cost.keep(chi2.lt(infinity), infinity).store_partial(costs);
    }
}
