//! What a caller may choose, and the fit.

use faer::{Mat, MatRef};
use inducing_offline::{Problem, RpCholesky, Selector};
use kernels::{AnyKernel, Kernel, WithLengthscale};
use run_control::{Observer, Silent, Stage, on_pool};

use crate::alternatives::Unsettled;
use crate::data::{Blocks, InMemory, LARGEST_VALUE, check_rows};
use crate::error::{Error, check_point_count, require_count};
use crate::model::SparseGp;
use crate::objective::Parameters;
use crate::posterior::{Posterior, Variances};
use crate::sample::Sample;
use crate::tuning::{Tuner, typical_lengthscales};

/// With fewer rows than this for each point, or in all, none are held out and no point is moved.
const LEAST_ROWS_PER_POINT: usize = 4;
const LEAST_ROWS: usize = 500;
/// With fewer rows for each, the lengthscales fit enough of the noise to matter to an interval.
const ROWS_PER_LENGTHSCALE: u64 = 25;
/// What the first fit assumes of a selector's size.
const USUAL_POINTS: usize = 512;

/// Where the inducing points come from.
#[derive(Clone, Copy)]
pub enum Points<'a> {
    /// At most this many: drawn by [`RpCholesky`], then moved along the gradient if that lowers
    /// the error on held-out rows.
    Optimised(usize),
    /// A selector's, which is given the fitted kernel, and the first output that varies as targets.
    Selected(&'a dyn Selector),
    /// These columns.
    Given(MatRef<'a, f64>),
}

/// How to fit a [`SparseGp`]. The defaults need no tuning, and no scaling of the data.
#[derive(Clone)]
#[non_exhaustive]
pub struct Settings<'a, K = AnyKernel> {
    /// Where the inducing points come from.
    pub points: Points<'a>,
    /// The model's kernel is this one, with a factor and a lengthscale for each input.
    pub kernel: K,
    /// Whether that factor and those lengthscales are fitted, or are 1.
    pub fit_kernel: bool,
    /// The noise's standard deviation. By default it is fitted, for each output.
    pub noise: Option<f64>,
    /// One seed gives the same bits with any number of threads.
    pub seed: u64,
    /// Sees progress, and may cancel.
    pub observer: &'a dyn Observer,
}

impl Settings<'_> {
    /// At most `m` optimised points, and a fitted squared exponential kernel.
    pub fn new(m: usize) -> Self {
        Self {
            points: Points::Optimised(m),
            kernel: AnyKernel::SqExponential,
            fit_kernel: true,
            noise: None,
            seed: 0,
            observer: &Silent,
        }
    }
}

impl<'a, K: Kernel + Clone> Settings<'a, K> {
    /// Sets where the points come from.
    pub fn points(self, points: Points<'a>) -> Self {
        Self { points, ..self }
    }

    /// Sets the kernel, which may be your own.
    pub fn kernel<Other>(self, kernel: Other) -> Settings<'a, Other> {
        let Self {
            points,
            fit_kernel,
            noise,
            seed,
            observer,
            ..
        } = self;
        Settings {
            points,
            kernel,
            fit_kernel,
            noise,
            seed,
            observer,
        }
    }

    /// With `false`, the kernel is used as it is given.
    pub fn fit_kernel(self, fit_kernel: bool) -> Self {
        Self { fit_kernel, ..self }
    }

    /// Holds the noise's standard deviation.
    pub fn noise(self, sd: f64) -> Self {
        Self {
            noise: Some(sd),
            ..self
        }
    }

    /// Sets the seed.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Sets the observer.
    pub fn observer(self, observer: &'a dyn Observer) -> Self {
        Self { observer, ..self }
    }

    /// Refuses a setting that is out of its range.
    pub fn check(&self) -> Result<(), Error> {
        match self.points {
            Points::Optimised(m) => check_point_count(m)?,
            Points::Given(points) => {
                check_point_count(points.ncols())?;
                kernels::check_points(points)?;
            }
            Points::Selected(_) => {}
        }
        let is_bad = |sd: &f64| !(1.0 / LARGEST_VALUE..=LARGEST_VALUE).contains(sd);
        self.noise
            .filter(is_bad)
            .map_or(Ok(()), |sd| Err(Error::Noise(sd)))
    }

    /// Fits inputs `x` (d, N) and outputs `y` (D, N).
    pub fn fit(&self, x: MatRef<f64>, y: MatRef<f64>) -> Result<SparseGp<K>, Error> {
        self.fit_blocks(&mut InMemory(x, y))
    }

    /// Reads the rows twice: for a [`Sample`], and for the sums. Memory does not grow with N.
    pub fn fit_blocks(&self, data: &mut dyn Blocks) -> Result<SparseGp<K>, Error> {
        self.check()?;
        let sample = Sample::draw(data, self.seed, self.observer)?;
        let mut model = self.design(&sample)?;
        self.take_in(&mut model, data, sample.total)?;
        Ok(model)
    }

    /// The first half of a fit: a model with its lengthscales and points, but no rows.
    pub fn design(&self, sample: &Sample) -> Result<SparseGp<K>, Error> {
        self.check()?;
        let (x, y) = (sample.x.as_ref(), sample.y.as_ref());
        check_rows(x, y, 0)?;
        if x.ncols() < 2 {
            return Err(Error::TooFewRows(x.ncols() as u64));
        }
        self.kernel.check_dimension(x.nrows())?;
        if let Points::Given(points) = self.points {
            require_count("columns of the points", x.nrows(), points.nrows())?;
        }
        let origins = Vec::from_iter(
            y.row_iter()
                .map(|y| y.iter().sum::<f64>() / x.ncols() as f64),
        );
        let spreads = kernels::spreads(y);
        let varying = Vec::from_iter(
            (0..y.nrows()).filter(|&i| y.row(i).iter().any(|&value| value != y[(i, 0)])),
        );
        let standard = Mat::from_fn(varying.len(), y.ncols(), |i, j| {
            (y[(varying[i], j)] - origins[varying[i]]) / spreads[varying[i]]
        });
        let tuner = Tuner {
            kernel: &self.kernel,
            x,
            y: standard.as_ref(),
            spreads: kernels::spreads(x),
            seed: self.seed,
            observer: self.observer,
        };
        let unit = varying.first().map_or(1.0, |&i| spreads[i]);
        // Each step frees its matrices, and would spend a quarter of its time on page faults.
        vecmath::keep_freed_memory();
        let found = on_pool(|| self.tune(&tuner, unit))?;
        let kernel = self.kernel.clone().with_lengthscales(found.lengthscales)?;
        let first_guess = Variances {
            factor: 1.0,
            noise: found.noise_ratio,
        };
        let variances = vec![first_guess; origins.len()];
        SparseGp::new(kernel, found.points, origins, variances, self.observer)
    }

    /// The second half: adds all `total` rows of `data`, then calls [`finish`](Self::finish).
    pub fn take_in(
        &self,
        model: &mut SparseGp<K>,
        data: &mut dyn Blocks,
        total: u64,
    ) -> Result<(), Error> {
        let stage = Stage::begin(self.observer, "summing rows", total as usize)?;
        data.for_each_block(&mut |x, y| {
            model.add(&model.sums_in_stage(x, y, model.n_rows(), &stage)?)
        })?;
        self.finish(model)
    }

    /// Sets each output's variance and noise, unless held, to those that maximise the bound.
    pub fn finish(&self, model: &mut SparseGp<K>) -> Result<(), Error> {
        let count = model.n_rows();
        if count < 2 {
            return Err(Error::TooFewRows(count));
        }
        let spectrum = model.sums.centred().spectrum().ok_or(Error::Indefinite)?;
        let held = [
            (!self.fit_kernel).then_some(1.0),
            self.noise.map(|sd| sd * sd),
        ];
        model.variances = Variances::of_outputs(&model.sums, &spectrum, held, None);
        model.alternatives = Default::default();
        let (rows, inputs) = (model.sums.rows.as_ref(), model.n_inputs());
        let is_unsettled = (rows.is_some() && held.contains(&None))
            || (self.fit_kernel && count < ROWS_PER_LENGTHSCALE * inputs as u64);
        let offsets = rows.map_or(vec![0.0; inputs], |[x, _]| {
            let typical = typical_lengthscales(&self.kernel, &kernels::spreads(x.as_ref()));
            let offset = |axis| (model.kernel.lengthscale().along(axis) / typical[axis]).ln();
            (0..inputs).map(offset).collect()
        });
        model.unsettled = is_unsettled.then_some(Unsettled {
            held,
            offsets,
            seed: self.seed,
        });
        model.posterior = Posterior::new(&model.map, &spectrum, &model.variances).into();
        Ok(())
    }

    /// `unit` is the spread of the tuner's first output.
    fn tune(&self, tuner: &Tuner, unit: f64) -> Result<Parameters, Error> {
        let (dimension, rows) = tuner.x.shape();
        let wanted = match self.points {
            Points::Optimised(m) => m,
            Points::Selected(_) => USUAL_POINTS,
            Points::Given(points) => points.ncols(),
        };
        let learns = tuner.y.nrows() > 0;
        let mut found = if learns && self.fit_kernel {
            tuner.pilot(wanted)?
        } else {
            let lengthscales = match self.fit_kernel {
                true => tuner.typical_lengthscales(),
                false => vec![1.0; dimension],
            };
            let noise_ratio = match self.noise.filter(|_| !self.fit_kernel) {
                Some(sd) => sd * sd,
                None => 0.01 * tuner.mean_variance(&lengthscales)?,
            };
            Parameters {
                lengthscales,
                noise_ratio,
                points: Mat::new(),
            }
        };
        found.points = self.choose_points(tuner, &found, unit)?;
        let size = found.points.ncols();
        let is_optimised = matches!(self.points, Points::Optimised(_));
        // Fewer points than wanted already explain all the variance.
        let is_saturated = is_optimised && size < wanted;
        if learns && !is_saturated && rows >= LEAST_ROWS.max(LEAST_ROWS_PER_POINT * size) {
            if self.fit_kernel || is_optimised {
                found = tuner.descend(found, self.fit_kernel, is_optimised)?;
            }
        } else if learns && self.fit_kernel {
            let batch = tuner.batch_rows(size);
            if is_saturated {
                found.points = tuner.spread_points(&found.lengthscales, wanted, batch)?;
            }
            found = tuner.polish(found, batch, 20)?;
            if is_optimised {
                found.points = self.choose_points(tuner, &found, unit)?;
            }
        }
        Ok(found)
    }

    fn choose_points(&self, tuner: &Tuner, at: &Parameters, unit: f64) -> Result<Mat<f64>, Error> {
        let kernel: WithLengthscale<&dyn Kernel> =
            tuner.kernel.with_lengthscales(at.lengthscales.clone())?;
        let problem = Problem::new(tuner.x)
            .kernel(&kernel)
            .seed(self.seed)
            .observer(self.observer);
        let points = match self.points {
            Points::Given(points) => points.to_owned(),
            Points::Optimised(m) => {
                RpCholesky::new(m.min(tuner.x.ncols()))?
                    .select(&problem)?
                    .points
            }
            Points::Selected(selector) => {
                // The targets are put in the kernel's units.
                let unit = if self.fit_kernel {
                    tuner.mean_variance(&at.lengthscales)?.sqrt()
                } else {
                    unit
                };
                let target = |j| {
                    if tuner.y.nrows() > 0 {
                        unit * tuner.y[(0, j)]
                    } else {
                        0.0
                    }
                };
                let targets = Vec::from_iter((0..tuner.x.ncols()).map(target));
                selector
                    .select(&problem.targets(&targets, at.noise_ratio))?
                    .points
            }
        };
        check_point_count(points.ncols())?;
        Ok(points)
    }
}
