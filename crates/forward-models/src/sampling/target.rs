//! The posterior of one observation, as samplers see it.

use std::f64::consts::TAU;

use faer::{Mat, MatRef};
use inverse_problem::ForwardModel;
use run_control::Observer;
use vecmath::{LANES, Simd, Vector, with_simd};

use crate::cloud::Points;
use crate::error::{Error, require_count};
use crate::optimise::Optima;

/// Values in one call of the model: they stay in cache until they are compared with the data.
const BATCH_VALUES: usize = 1 << 15;

/// A band of an observation that has a value.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Band {
    pub index: usize,
    pub value: f64,
    pub sd: f64,
}

/// The uniform prior on the unit cube times the Gaussian likelihood of one observation.
pub struct Target<'a> {
    model: &'a dyn ForwardModel,
    observer: &'a dyn Observer,
    bands: Vec<Band>,
    /// 1 / √(sd² + model error²) for each band.
    scales: Vec<f64>,
    log_normaliser: f64,
    wanted_ess: f64,
    budget: usize,
    evaluations: usize,
    has_jacobian: Option<bool>,
    values: Mat<f64>,
    /// The lowest χ² seen under the present errors, and where.
    best: Option<(f64, Vec<f64>)>,
    pub(crate) optima: Optima,
}

impl<'a> Target<'a> {
    pub(crate) fn new(
        model: &'a dyn ForwardModel,
        bands: Vec<Band>,
        (wanted_ess, budget): (f64, usize),
        observer: &'a dyn Observer,
    ) -> Self {
        let mut target = Self {
            model,
            observer,
            bands,
            scales: Vec::new(),
            log_normaliser: 0.0,
            wanted_ess,
            budget,
            evaluations: 0,
            has_jacobian: None,
            values: Mat::new(),
            best: None,
            optima: Optima::default(),
        };
        target.set_model_error(0.0);
        target
    }

    /// L.
    pub fn n_parameters(&self) -> usize {
        self.model.n_parameters()
    }

    /// The effective sample size that the caller asked for.
    pub fn wanted_ess(&self) -> f64 {
        self.wanted_ess
    }

    /// What remains of the caller's budget of model evaluations.
    pub fn evaluations_left(&self) -> usize {
        self.budget.saturating_sub(self.evaluations)
    }

    /// The log of prior times likelihood at each column of `points` (L, n).
    ///
    /// It is −∞ where the model has no value, and outside the open cube, which costs no evaluation.
    pub fn log_density(&mut self, points: MatRef<f64>) -> Result<Vec<f64>, Error> {
        require_count(
            "parameters in each point",
            self.n_parameters(),
            points.nrows(),
        )?;
        let points = Points::from_columns(points);
        let inside = points.inside_cube();
        let values = self.log_likelihood(points.select(&inside).columns())?;
        let mut densities = vec![f64::NEG_INFINITY; points.len()];
        (inside.iter().zip(values)).for_each(|(&index, value)| densities[index] = value);
        Ok(densities)
    }

    pub(crate) fn bands(&self) -> &[Band] {
        &self.bands
    }

    pub(crate) fn n_bands(&self) -> usize {
        self.bands.len()
    }

    pub(crate) fn n_evaluations(&self) -> usize {
        self.evaluations
    }

    pub(crate) fn best(&self) -> Option<&(f64, Vec<f64>)> {
        self.best.as_ref()
    }

    /// Optimisers may spend half of the budget.
    pub(crate) fn affordable_jacobians(&self) -> usize {
        (self.budget / 2).saturating_sub(self.evaluations) / (self.n_parameters() + 1)
    }

    /// The optima's costs are stale afterwards.
    pub(crate) fn set_model_error(&mut self, model_error: f64) {
        let scale = |band: &Band| 1.0 / band.sd.hypot(model_error);
        self.scales = self.bands.iter().map(scale).collect();
        let log_scales: f64 = self.scales.iter().map(|scale| scale.ln()).sum();
        self.log_normaliser = log_scales - 0.5 * TAU.ln() * self.bands.len() as f64;
        self.best = None;
    }

    /// [`Self::log_density`] for points that are known to be inside the cube.
    pub(crate) fn log_likelihood(&mut self, points: MatRef<f64>) -> Result<Vec<f64>, Error> {
        let mut values = self.costs(points)?;
        (values.iter_mut()).for_each(|value| *value = self.log_density_at_cost(*value));
        Ok(values)
    }

    pub(crate) fn log_density_at_cost(&self, cost: f64) -> f64 {
        self.log_normaliser - cost
    }

    /// ½χ² at each point, and infinity where the model has no value.
    pub(crate) fn costs(&mut self, points: MatRef<f64>) -> Result<Vec<f64>, Error> {
        let mut values = self.scan(points, |_, _, _, _, _| ())?;
        (values.iter_mut()).for_each(|value| *value = (0.5 * *value).min(f64::INFINITY));
        Ok(values)
    }

    /// Fills the start of one axis for each present band with (F(x) − y) over the error.
    pub(crate) fn residuals(&mut self, points: MatRef<f64>, out: &mut Points) -> Result<(), Error> {
        self.scan(points, |row, first, values, band, scale| {
            for (out, value) in out.axis_mut(row)[first..].iter_mut().zip(values) {
                *out = (value - band.value) * scale;
            }
        })
        .map(drop)
    }

    /// F(x) − y in each present band.
    pub(crate) fn misses(&mut self, x: &[f64]) -> Result<Vec<f64>, Error> {
        let mut misses = Vec::with_capacity(self.bands.len());
        let point = MatRef::from_column_major_slice(x, x.len(), 1);
        self.scan(point, |_, _, values, band, _| {
            misses.push(values[0] - band.value)
        })?;
        Ok(misses)
    }

    /// The χ² of each point. `visit` sees each present band of each batch: its position among
    /// those bands, the batch's first point, the model's values, the band and its scale.
    fn scan(
        &mut self,
        points: MatRef<f64>,
        mut visit: impl FnMut(usize, usize, &[f64], &Band, f64),
    ) -> Result<Vec<f64>, Error> {
        let mut chi2 = vec![0.0; points.ncols()];
        let batch = self.batch_len();
        for (block, chi2) in chi2.chunks_mut(batch).enumerate() {
            self.evaluate(points.subcols(block * batch, chi2.len()))?;
            with_simd!(|simd| for (row, band) in self.bands.iter().enumerate() {
                let values = &self.values.col_as_slice(band.index)[..chi2.len()];
                add_squares(simd, values, band.value, self.scales[row], chi2);
                visit(row, block * batch, values, band, self.scales[row]);
            });
        }
        self.note_best(points, &chi2);
        Ok(chi2)
    }

    pub(crate) fn has_jacobian(&mut self) -> Result<bool, Error> {
        if self.has_jacobian.is_none() {
            let centre = vec![0.5; self.n_parameters()];
            self.has_jacobian = Some(self.model_jacobian(&centre)?.is_some());
        }
        Ok(self.has_jacobian == Some(true))
    }

    /// Gives `write` each (band, parameter, slope) of [`Self::residuals`], from the model's Jacobian.
    pub(crate) fn jacobian(
        &self,
        x: &[f64],
        mut write: impl FnMut(usize, usize, f64),
    ) -> Result<(), Error> {
        if let Some(slopes) = self.model_jacobian(x)? {
            for (row, (band, scale)) in self.bands.iter().zip(&self.scales).enumerate() {
                (0..x.len()).for_each(|j| write(row, j, slopes[(band.index, j)] * scale));
            }
        }
        Ok(())
    }

    fn model_jacobian(&self, x: &[f64]) -> Result<Option<Mat<f64>>, Error> {
        let mut slopes = Mat::zeros(self.model.n_bands(), x.len());
        let outcome = self.model.jacobian_into(x, slopes.as_mut()).transpose();
        Ok(outcome.map_err(Error::Model)?.map(|()| slopes))
    }

    /// An odd number of vectors, so that the bands fall in different cache sets.
    fn batch_len(&self) -> usize {
        ((BATCH_VALUES / self.model.n_bands() / LANES).clamp(8, 512) | 1) * LANES
    }

    fn evaluate(&mut self, points: MatRef<f64>) -> Result<(), Error> {
        self.observer.check()?;
        if self.values.nrows() == 0 {
            self.values = Mat::zeros(self.batch_len(), self.model.n_bands());
        }
        self.evaluations += points.ncols();
        let values = self.values.subrows_mut(0, points.ncols()).transpose_mut();
        (self.model.evaluate_into(points, values)).map_err(Error::Model)
    }

    fn note_best(&mut self, points: MatRef<f64>, chi2: &[f64]) {
        let mut least = (self.best.as_ref()).map_or(f64::INFINITY, |best| best.0);
        let mut place = None;
        for (index, &chi2) in chi2.iter().enumerate() {
            if chi2 < least {
                (least, place) = (chi2, Some(index));
            }
        }
        if let Some(index) = place {
            self.best = Some((least, points.col(index).iter().copied().collect()));
        }
    }
}

#[inline(always)]
fn add_squares<S: Simd>(simd: S, values: &[f64], observed: f64, scale: f64, sums: &mut [f64]) {
    let (whole, rest) = sums.as_chunks_mut::<LANES>();
    let (whole_values, rest_values) = values.as_chunks::<LANES>();
    for (sum, &values) in whole.iter_mut().zip(whole_values) {
        let residual = (simd.vector(values) - observed) * scale;
        *sum = residual.mul_add(residual, simd.vector(*sum)).to_array();
    }
    let residual = (simd.load_partial(rest_values, 0.0) - observed) * scale;
    (residual.mul_add(residual, simd.load_partial(rest, 0.0))).store_partial(rest);
}
