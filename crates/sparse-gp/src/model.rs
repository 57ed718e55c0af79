//! A fitted regression.

use std::sync::OnceLock;

use faer::{Mat, MatMut, MatRef};
use inducing_offline::regression::{FeatureMap, residual_variances};
use inducing_offline::{Problem, RpCholesky, Selection, Selector};
use inducing_online::OnlineState;
use kernels::{AnyKernel, Kernel, WithLengthscale, WithVariance};
use run_control::{Observer, Silent, Stage, for_each_chunk, map_blocks};
use vecmath::dense::product;

use crate::alternatives::{Alternative, Unsettled, squared_errors};
use crate::data::{beside, check_rows, check_values};
use crate::error::{Error, check_point_count, require_count};
use crate::posterior::{Posterior, Variances};
use crate::sums::Sums;

/// The rows that one thread predicts at once.
const BLOCK: usize = 256;
/// The share of the noise variance that the points may leave unexplained at a new row.
const UNEXPLAINED: f64 = 0.01;
/// A smaller share of the kernel's variance is too near rounding to call for a point.
const ROUNDING: f64 = 1e-10;

/// Titsias's regression. The outputs share the points and the lengthscales; each has its own
/// variance and noise, and its mean over all rows so far as its prior mean.
#[derive(Clone, Debug)]
pub struct SparseGp<K = AnyKernel> {
    pub(crate) kernel: WithLengthscale<K>,
    pub(crate) points: Mat<f64>,
    pub(crate) map: FeatureMap,
    /// Values near the outputs' means, which the sums are taken about.
    pub(crate) origins: Vec<f64>,
    pub(crate) variances: Vec<Variances>,
    pub(crate) sums: Sums,
    /// Made when first needed, so that a small batch costs M² and not M³.
    pub(crate) posterior: OnceLock<Posterior>,
    /// Set by a fit on few rows.
    pub(crate) unsettled: Option<Unsettled>,
    /// Made when an interval first needs them.
    pub(crate) alternatives: OnceLock<Vec<Alternative>>,
}

impl<K: Kernel + Clone> SparseGp<K> {
    /// A model of no rows.
    pub(crate) fn new(
        kernel: WithLengthscale<K>,
        points: Mat<f64>,
        origins: Vec<f64>,
        variances: Vec<Variances>,
        observer: &dyn Observer,
    ) -> Result<Self, Error> {
        let map = checked_map(&kernel, points.as_ref(), observer)?;
        let sums = Sums::zero(map.size(), origins.len());
        let posterior = OnceLock::new();
        Ok(Self {
            kernel,
            points,
            map,
            origins,
            variances,
            sums,
            posterior,
            unsettled: None,
            alternatives: OnceLock::new(),
        })
    }

    /// d.
    pub fn n_inputs(&self) -> usize {
        self.points.nrows()
    }

    /// D.
    pub fn n_outputs(&self) -> usize {
        self.origins.len()
    }

    /// How many rows it has taken in.
    pub fn n_rows(&self) -> u64 {
        self.sums.regression.count
    }

    /// The inducing points (d, M).
    pub fn points(&self) -> MatRef<'_, f64> {
        self.points.as_ref()
    }

    /// The kernel that the outputs share, up to a factor.
    pub fn shared_kernel(&self) -> &WithLengthscale<K> {
        &self.kernel
    }

    /// The kernel of one output. Panics if there is no such output.
    pub fn kernel(&self, output: usize) -> Result<WithVariance<WithLengthscale<K>>, Error> {
        Ok(self
            .kernel
            .clone()
            .with_variance(self.variances[output].factor)?)
    }

    /// Each output's noise, as a standard deviation.
    pub fn noise(&self) -> Vec<f64> {
        self.variances.iter().map(|own| own.noise.sqrt()).collect()
    }

    /// Each output's prior mean.
    pub fn prior_means(&self) -> Vec<f64> {
        (self.origins.iter().zip(self.sums.means()))
            .map(|(origin, mean)| origin + mean)
            .collect()
    }

    /// Titsias's bound on the log marginal likelihood, summed over the outputs.
    pub fn elbo(&self) -> Result<f64, Error> {
        Ok(self.posterior()?.elbo)
    }

    /// The means (D, n) at the columns of `x`.
    pub fn predict(&self, x: MatRef<f64>) -> Result<Mat<f64>, Error> {
        let (means, _) = self.predict_observed(x, None, &Silent)?;
        Ok(MatRef::from_column_major_slice(&means, self.n_outputs(), x.ncols()).to_owned())
    }

    /// The means, and the standard deviations of new observations, noise included.
    pub fn predict_with_sd(&self, x: MatRef<f64>) -> Result<(Mat<f64>, Mat<f64>), Error> {
        let (means, sds) = self.predict_observed(x, Some(true), &Silent)?;
        let matrix = |values: &[f64]| {
            MatRef::from_column_major_slice(values, self.n_outputs(), x.ncols()).to_owned()
        };
        Ok((matrix(&means), matrix(&sds)))
    }

    /// D means for each column of `x`, end to end, and as many standard deviations unless
    /// `with_noise` is `None`. Without the noise they are those of the function itself.
    ///
    /// After a fit on up to 200 rows, they allow for all the kernels and noise levels that suit those.
    pub fn predict_observed(
        &self,
        x: MatRef<f64>,
        with_noise: Option<bool>,
        observer: &dyn Observer,
    ) -> Result<(Vec<f64>, Vec<f64>), Error> {
        require_count("columns of x", self.n_inputs(), x.nrows())?;
        check_values("x", x, 0)?;
        let (posterior, priors, outputs) =
            (self.posterior()?, self.prior_means(), self.n_outputs());
        let alternatives = with_noise.map_or(Ok(&[][..]), |_| self.alternatives(observer))?;
        let stage = Stage::begin(observer, "predicting", x.ncols())?;
        let mut means = vec![0.0; outputs * x.ncols()];
        let mut sds = vec![0.0; with_noise.map_or(0, |_| means.len())];
        let mut sd_blocks = sds.chunks_mut(BLOCK * outputs);
        let mut blocks = Vec::from_iter(
            means
                .chunks_mut(BLOCK * outputs)
                .map(|means| (means, sd_blocks.next())),
        );
        for_each_chunk(&mut blocks, 1, |at, block| {
            let (means, sds) = &mut block[0];
            let count = means.len() / outputs;
            let rows = (at * BLOCK, x.subcols(at * BLOCK, count));
            let mut centred = MatMut::from_column_major_slice_mut(means, outputs, count);
            let mut squares =
                (sds.as_mut()).map(|sds| MatMut::from_column_major_slice_mut(sds, outputs, count));
            let room = squares.take_if(|_| alternatives.is_empty());
            posterior.predict(&self.kernel, &self.map, rows, centred.as_mut(), room)?;
            let noise_share = f64::from(with_noise == Some(true));
            if let Some(squares) = squares {
                let fitted = (centred.as_ref(), noise_share);
                squared_errors(alternatives, &self.kernel, rows, fitted, squares)?;
            }
            means
                .iter_mut()
                .zip(priors.iter().cycle())
                .for_each(|(mean, prior)| *mean += prior);
            for (sd, own) in sds
                .iter_mut()
                .flat_map(|sds| sds.iter_mut())
                .zip(self.variances.iter().cycle())
            {
                if alternatives.is_empty() {
                    *sd = *sd * own.factor + noise_share * own.noise;
                }
                *sd = sd.sqrt();
            }
            Ok::<_, Error>(stage.advance(count)?)
        })?;
        Ok((means, sds))
    }

    /// Takes in more rows, with the points, the kernel and the noise held. An error changes nothing.
    pub fn update(&mut self, x: MatRef<f64>, y: MatRef<f64>) -> Result<(), Error> {
        self.add(&self.sums(x, y, 0, &Silent)?)
    }

    /// [`update`](Self::update), after moving to the points that `state` has once it has seen `x`.
    ///
    /// An error changes neither the model nor the state.
    pub fn update_online<S: OnlineState + Clone>(
        &mut self,
        state: &mut S,
        x: MatRef<f64>,
        y: MatRef<f64>,
        observer: &dyn Observer,
    ) -> Result<(), Error> {
        self.check_block(x, y, 0)?;
        let (mut model, mut next) = (self.clone(), state.clone());
        next.update_observed(x, observer)?;
        model.move_to(next.points()?.as_ref(), observer)?;
        model.add(&model.sums(x, y, 0, observer)?)?;
        (*self, *state) = (model, next);
        Ok(())
    }

    /// Makes room for rows that lie beyond the reach of the points, by choosing at most `most` anew
    /// from the old ones and those rows. With no such row, or `most` points already, it does nothing.
    pub fn reach(
        &mut self,
        x: MatRef<f64>,
        most: usize,
        observer: &dyn Observer,
    ) -> Result<(), Error> {
        require_count("columns of x", self.n_inputs(), x.nrows())?;
        check_values("x", x, 0)?;
        if self.points.ncols() >= most {
            return Ok(());
        }
        let ratios = self.variances.iter().map(|own| own.noise / own.factor);
        let allowed = UNEXPLAINED * ratios.fold(f64::INFINITY, f64::min);
        let beyond = map_blocks(x.ncols(), BLOCK, |rows| {
            let own = x.subcols(rows.start, rows.len());
            let features = self.map.features(&self.kernel, own);
            let left = residual_variances(&self.kernel, own, &features, rows.start)?;
            let mut whole = vec![0.0; rows.len()];
            self.kernel.diagonal(own, &mut whole);
            observer.check()?;
            let is_beyond = |&j: &usize| left[j] > allowed.max(ROUNDING * whole[j]);
            let beyond = (0..rows.len()).filter(is_beyond).map(|j| rows.start + j);
            Ok::<_, Error>(Vec::from_iter(beyond))
        })?;
        let (old, new) = (
            &self.points,
            Selection::from_indices(x, beyond.concat()).points,
        );
        if new.ncols() == 0 {
            return Ok(());
        }
        let both = beside(old.as_ref(), new.as_ref());
        let problem = Problem::new(both.as_ref())
            .kernel(&self.kernel)
            .observer(observer);
        let points = match both.ncols() <= most {
            true => FeatureMap::new(&self.kernel, both.as_ref(), observer)?.points,
            false => RpCholesky::new(most)?.select(&problem)?.points,
        };
        self.move_to(points.as_ref(), observer)
    }

    /// Changes the inducing points. Past rows count only through what the old points kept of them.
    pub fn move_to(&mut self, points: MatRef<f64>, observer: &dyn Observer) -> Result<(), Error> {
        require_count("columns of the points", self.n_inputs(), points.nrows())?;
        if points.ncols() != self.points.ncols() || points != self.points.as_ref() {
            let map = checked_map(&self.kernel, points, observer)?;
            let old_features = self.map.features(&self.kernel, map.points.as_ref());
            let transfer = contraction(product(old_features.transpose(), map.whitening.as_ref()))?;
            self.sums = self.sums.transferred(transfer.as_ref());
            (self.map, self.points, self.posterior) = (map, points.to_owned(), OnceLock::new());
            self.alternatives = OnceLock::new();
        }
        Ok(())
    }

    /// What these rows would add. Errors count rows from `first_row`.
    pub fn sums(
        &self,
        x: MatRef<f64>,
        y: MatRef<f64>,
        first_row: u64,
        observer: &dyn Observer,
    ) -> Result<Sums, Error> {
        let stage = Stage::begin(observer, "summing rows", x.ncols())?;
        self.sums_in_stage(x, y, first_row, &stage)
    }

    pub(crate) fn sums_in_stage(
        &self,
        x: MatRef<f64>,
        y: MatRef<f64>,
        first_row: u64,
        stage: &Stage,
    ) -> Result<Sums, Error> {
        self.check_block(x, y, first_row)?;
        Sums::of(&self.kernel, &self.map, &self.origins, [x, y], stage)
    }

    /// Takes in [`sums`](Self::sums) that were made with the same points and kernel.
    pub fn add(&mut self, sums: &Sums) -> Result<(), Error> {
        self.sums = self.sums.clone().merged(sums)?;
        (self.posterior, self.alternatives) = Default::default();
        Ok(())
    }

    fn check_block(&self, x: MatRef<f64>, y: MatRef<f64>, first_row: u64) -> Result<(), Error> {
        require_count("columns of x", self.n_inputs(), x.nrows())?;
        require_count("columns of y", self.n_outputs(), y.nrows())?;
        check_rows(x, y, first_row)
    }

    /// None unless it was fitted on few rows.
    fn alternatives(&self, observer: &dyn Observer) -> Result<&[Alternative], Error> {
        if let (Some(fit), None) = (&self.unsettled, self.alternatives.get()) {
            let found = fit.alternatives((&self.kernel, &self.map), &self.sums, observer)?;
            self.alternatives.get_or_init(|| found);
        }
        Ok(self.alternatives.get().map_or(&[], |found| found))
    }

    fn posterior(&self) -> Result<&Posterior, Error> {
        if let Some(posterior) = self.posterior.get() {
            return Ok(posterior);
        }
        let spectrum = self.sums.centred().spectrum().ok_or(Error::Indefinite)?;
        Ok((self.posterior).get_or_init(|| Posterior::new(&self.map, &spectrum, &self.variances)))
    }
}

fn checked_map(
    kernel: &dyn Kernel,
    points: MatRef<f64>,
    observer: &dyn Observer,
) -> Result<FeatureMap, Error> {
    check_point_count(points.ncols())?;
    let unusable = |error| inducing_offline::Error::Inducing(Box::new(error));
    Problem::new(points)
        .kernel(kernel)
        .check(1)
        .map_err(unusable)?;
    Ok(FeatureMap::new(kernel, points, observer)?)
}

/// A projection never lengthens a vector, but rounding can between points that are barely
/// independent. Its columns are cut back to unit length.
fn contraction(mut transfer: Mat<f64>) -> Result<Mat<f64>, Error> {
    for j in 0..transfer.ncols() {
        let column = transfer.col_as_slice_mut(j);
        let length = vecmath::dot(column, column).sqrt();
        if !length.is_finite() {
            return Err(Error::Indefinite);
        }
        column
            .iter_mut()
            .for_each(|value| *value /= length.max(1.0));
    }
    Ok(transfer)
}
