//! Fitting the lengthscales and the points on a sample.

use faer::{Mat, MatRef};
use inducing_offline::{Problem, RandomSubset, RpCholesky, Selector};
use kernels::Kernel;
use run_control::{Observer, Quiet, Stage, child_seed};

use crate::error::Error;
use crate::objective::{Objective, Parameters};
use crate::optimise::{Adam, minimise};

/// The weight of tr(K − Q) while lengthscales and points are fitted.
///
/// At 1, too few points make the bound prefer a kernel that is too smooth. At 0, nothing keeps
/// the points among the data. With enough points the term vanishes, and the weight changes nothing.
const TRACE_WEIGHT: f64 = 0.05;
/// The rows and points of the first, cheap fit.
const PILOT_ROWS: usize = 2048;
const PILOT_POINTS: usize = 192;
/// The sd of a weak normal prior on each log lengthscale, which keeps an idle column's finite.
const PRIOR_SD: f64 = 4.0;
/// With less noise the bound's gradient is lost in rounding.
const LEAST_NOISE_RATIO: f64 = 1e-8;
/// A batch has this many rows for each point, within these limits.
const BATCH_ROWS_PER_POINT: usize = 8;
const BATCH_ROWS: [usize; 2] = [2048, 16_384];
/// Adam's steps between two scores on held-out rows, and the most such rounds.
const ROUND_STEPS: usize = 8;
const MOST_ROUNDS: usize = 12;
/// Adam's first step in a log lengthscale, the log noise ratio, and a point (in lengthscales).
const RATES: [f64; 3] = [0.03, 0.1, 0.1];

/// A sample in random order, with outputs of mean 0 and variance 1.
pub(crate) struct Tuner<'a> {
    pub kernel: &'a dyn Kernel,
    pub x: MatRef<'a, f64>,
    pub y: MatRef<'a, f64>,
    /// Each input's standard deviation.
    pub spreads: Vec<f64>,
    pub seed: u64,
    pub observer: &'a dyn Observer,
}

/// Lengthscales that follow the inputs' spreads, whatever the kernel's own are.
pub(crate) fn typical_lengthscales(kernel: &dyn Kernel, spreads: &[f64]) -> Vec<f64> {
    let (radial, root) = (kernel.radial(), (spreads.len() as f64).sqrt());
    let own = |axis| {
        radial
            .as_ref()
            .map_or(1.0, |radial| radial.lengthscale.along(axis))
    };
    (spreads.iter().enumerate())
        .map(|(axis, spread)| root * spread / own(axis))
        .collect()
}

impl Tuner<'_> {
    pub fn typical_lengthscales(&self) -> Vec<f64> {
        typical_lengthscales(self.kernel, &self.spreads)
    }

    /// Lengthscales and a noise ratio for a model of `size` points, from a small model.
    pub fn pilot(&self, size: usize) -> Result<Parameters, Error> {
        let rows = self.x.ncols().min(PILOT_ROWS);
        let small = size.clamp(PILOT_POINTS / 4, PILOT_POINTS);
        let typical = self.typical_lengthscales();
        // From too long a start, fast variation is taken for noise and never found.
        let shorter = |factor: f64| Vec::from_iter(typical.iter().map(|length| length / factor));
        let mut starts = vec![(typical.clone(), small), (vec![1.0; typical.len()], small)];
        starts.extend([3.0, 10.0].map(|factor| (shorter(factor), small)));
        if typical.len() <= 3 {
            starts.extend(
                [10.0, 30.0, 100.0].map(|factor| (shorter(factor), size.clamp(small, 512))),
            );
        }
        let mut best: Option<(f64, Parameters, usize)> = None;
        for (lengthscales, size) in starts {
            let points = self.spread_points(&lengthscales, size, rows)?;
            for share in [0.01, 0.5] {
                let start = Parameters {
                    lengthscales: lengthscales.clone(),
                    noise_ratio: share * self.mean_variance(&lengthscales)?,
                    points: points.clone(),
                };
                let value = self.on_first_rows(rows).value(&start)?;
                if best.as_ref().is_none_or(|best| value < best.0) {
                    best = Some((value, start, size));
                }
            }
        }
        let (_, start, size) = best.expect("there is a start");
        let mut fitted = self.polish(start, rows, 15)?;
        fitted.points = self.spread_points(&fitted.lengthscales, size, rows)?;
        self.polish(fitted, rows, 25)
    }

    /// Points among the first `rows` that would serve lengthscales half as long, too.
    pub fn spread_points(
        &self,
        lengthscales: &[f64],
        size: usize,
        rows: usize,
    ) -> Result<Mat<f64>, Error> {
        let halves = lengthscales.iter().map(|length| length / 2.0).collect();
        let (kernel, quiet) = (self.kernel.with_lengthscales(halves)?, Quiet(self.observer));
        let problem = Problem::new(self.x.subcols(0, rows))
            .kernel(&kernel)
            .seed(self.seed)
            .observer(&quiet);
        Ok(RpCholesky::new(size.min(rows))?.select(&problem)?.points)
    }

    /// The rows in a batch, for this many points.
    pub fn batch_rows(&self, size: usize) -> usize {
        (BATCH_ROWS_PER_POINT * size)
            .clamp(BATCH_ROWS[0], BATCH_ROWS[1])
            .min(self.x.ncols())
    }

    /// L-BFGS on the lengthscales and the noise ratio, with the first `rows` and the points held.
    pub fn polish(
        &self,
        start: Parameters,
        rows: usize,
        evaluations: usize,
    ) -> Result<Parameters, Error> {
        let (objective, typical) = (self.on_first_rows(rows), self.typical_lengthscales());
        let floor = LEAST_NOISE_RATIO * self.mean_variance(&start.lengthscales)?;
        let at = |logs: &[f64]| Parameters {
            lengthscales: logs[1..].iter().map(|log| log.exp()).collect(),
            noise_ratio: floor + logs[0].exp(),
            points: start.points.clone(),
        };
        let stage = Stage::begin(self.observer, "fitting the kernel", evaluations)?;
        let mut function = |logs: &[f64]| {
            let parameters = at(logs);
            let found = objective.evaluate(&parameters)?;
            let mut value = found.value;
            let mut gradient = vec![found.noise_ratio * (1.0 - floor / parameters.noise_ratio)];
            for ((log, typical), slope) in logs[1..].iter().zip(&typical).zip(found.lengthscales) {
                let score = (log - typical.ln()) / PRIOR_SD;
                value += 0.5 * score * score;
                gradient.push(slope + score / PRIOR_SD);
            }
            stage.advance(1)?;
            Ok((value, gradient))
        };
        let mut logs = vec![(start.noise_ratio - floor).max(floor).ln()];
        logs.extend(start.lengthscales.iter().map(|length| length.ln()));
        Ok(at(&minimise(
            &mut function,
            logs,
            evaluations,
            0.02 + 1e-4 * rows as f64,
        )?))
    }

    /// Adam on random batches, for as long as the error on held-out rows falls.
    pub fn descend(
        &self,
        start: Parameters,
        moves_kernel: bool,
        moves_points: bool,
    ) -> Result<Parameters, Error> {
        let held_out = (self.x.ncols() / 5).min(4096);
        let training = self.x.ncols() - held_out;
        let batch = self.batch_rows(start.points.ncols()).min(training);
        let (x, y) = (
            self.x.subcols(training, held_out),
            self.y.subcols(training, held_out),
        );
        let score = |at: &Parameters| self.on_first_rows(batch).test_error(at, x, y);
        let stage = Stage::begin(
            self.observer,
            "fitting the points",
            MOST_ROUNDS * ROUND_STEPS,
        )?;
        let (mut best, mut at) = ((score(&start)?, start.clone()), start);
        let (mut adam, mut pace) = (Adam::default(), 1.0);
        for round in 0..MOST_ROUNDS {
            for step in round * ROUND_STEPS..(round + 1) * ROUND_STEPS {
                let rows = RandomSubset::new(batch)?
                    .indices(training, child_seed(self.seed, 1 + step as u64))?;
                let [x, y] = [self.x, self.y]
                    .map(|all| Mat::from_fn(all.nrows(), batch, |i, j| all[(i, rows[j])]));
                let objective = Objective {
                    x: x.as_ref(),
                    y: y.as_ref(),
                    ..self.on_first_rows(0)
                };
                let rates = [moves_kernel, true, moves_points].map(|moves| pace * f64::from(moves));
                if !self.take_step(&objective, &mut at, &mut adam, rates)? {
                    return Ok(best.1);
                }
                stage.advance(1)?;
            }
            let error = score(&at)?;
            let stalled = error > 0.97 * best.0;
            if error < best.0 {
                best = (error, at.clone());
            }
            // Shorter steps get past the noise of the batches, once.
            if stalled && (round == 0 || pace < 1.0) {
                break;
            } else if stalled || round + 3 >= MOST_ROUNDS {
                pace *= 0.4;
            }
        }
        Ok(best.1)
    }

    /// False if there is no gradient, as when an output is zero throughout the batch.
    fn take_step(
        &self,
        objective: &Objective,
        at: &mut Parameters,
        adam: &mut Adam,
        paces: [f64; 3],
    ) -> Result<bool, Error> {
        let found = objective.evaluate(at)?;
        let dimension = self.spreads.len();
        // An idle input has a vast lengthscale, and its points should stay among the data.
        let reach = (dimension as f64).sqrt();
        let typical = self.typical_lengthscales();
        let units = Vec::from_iter((0..dimension).map(|axis| {
            reach * self.spreads[axis] * (at.lengthscales[axis] / typical[axis]).min(1.0)
        }));
        let mut gradient = found.lengthscales;
        gradient.push(found.noise_ratio);
        for point in found.points.col_iter() {
            gradient.extend(point.iter().zip(&units).map(|(slope, unit)| slope * unit));
        }
        if vecmath::first_non_finite(&gradient).is_some() {
            return Ok(false);
        }
        let step = adam.step(&gradient);
        let rates = [0, 1, 2].map(|i| RATES[i] * paces[i]);
        for (length, step) in at.lengthscales.iter_mut().zip(&step) {
            *length *= (rates[0] * step).exp();
        }
        let floor = LEAST_NOISE_RATIO * self.mean_variance(&at.lengthscales)?;
        at.noise_ratio = (at.noise_ratio * (rates[1] * step[dimension]).exp()).max(floor);
        for (point, steps) in at
            .points
            .col_iter_mut()
            .zip(step[dimension + 1..].chunks(dimension))
        {
            for ((value, step), unit) in point.iter_mut().zip(steps).zip(&units) {
                *value += rates[2] * step * unit;
            }
        }
        Ok(true)
    }

    /// The mean of k(x, x) on some rows.
    pub fn mean_variance(&self, lengthscales: &[f64]) -> Result<f64, Error> {
        let mut variances = vec![0.0; self.x.ncols().min(256)];
        let kernel = self.kernel.with_lengthscales(lengthscales.to_vec())?;
        kernel.diagonal(self.x.subcols(0, variances.len()), &mut variances);
        Ok(variances.iter().sum::<f64>() / variances.len() as f64)
    }

    fn on_first_rows(&self, count: usize) -> Objective<'_> {
        Objective {
            kernel: self.kernel,
            x: self.x.subcols(0, count),
            y: self.y.subcols(0, count),
            precisions: None,
            trace_weight: TRACE_WEIGHT,
            observer: self.observer,
        }
    }
}
