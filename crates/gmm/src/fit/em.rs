//! The start, the M step and the loop.

use covariance::{Covariance, Floor, Scatter};
use faer::{Mat, MatRef};
use kmeans::KMeans;
use run_control::{Observer, Quiet, Stage, child_seed, reduce_blocks};
use serde::{Deserialize, Serialize};

use super::Sums;
use crate::density::map_components;
use crate::error::{expect_len, require};
use crate::{GmmError, Mixture};

/// A component whose responsibilities sum to less than this is dropped.
const MIN_WEIGHT: f64 = 1e-8;
/// The most points that one task adds to sums of its own.
const TASK_POINTS: usize = 4096;
/// Beyond this, sums of squares could overflow.
const LARGEST_VALUE: f64 = 1e140;

/// The least variance that a component may have.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum VarianceFloor {
    /// This share of each coordinate's variance, so that units do not matter.
    Relative(f64),
    /// This variance.
    Absolute(f64),
    /// This variance is added to the diagonal. The likelihood can then fall.
    Added(f64),
}

impl Default for VarianceFloor {
    fn default() -> Self {
        Self::Relative(1e-10)
    }
}

/// The settings of an EM fit.
#[derive(Clone, Debug)]
pub struct Em<C: Covariance> {
    components: usize,
    structure: C::Structure,
    floor: VarianceFloor,
    max_iterations: usize,
    kmeans_iterations: usize,
    tolerance: f64,
    starts: usize,
    seed: u64,
}

/// A fitted mixture, and how the fit went.
#[derive(Clone, Debug)]
pub struct Fitted<C> {
    /// The mixture.
    pub mixture: Mixture<C>,
    /// The mean log-likelihood at the start and after each iteration. The last is the mixture's.
    pub history: Vec<f64>,
    /// Whether the tolerance ended the fit, rather than the limit on iterations.
    pub converged: bool,
    /// How many components were dropped for want of points.
    pub dropped: usize,
}

impl<C: Covariance> Em<C> {
    /// Fits `components` Gaussians. `structure` is `()` for `Full`, `Diag` and `Iso`.
    pub fn new(components: usize, structure: C::Structure) -> Self {
        Self {
            components,
            structure,
            floor: VarianceFloor::default(),
            max_iterations: 100,
            kmeans_iterations: 20,
            tolerance: 1e-4,
            starts: 1,
            seed: 0,
        }
    }

    /// The default is `Relative(1e-10)`.
    pub fn floor(self, floor: VarianceFloor) -> Self {
        Self { floor, ..self }
    }

    /// The default is 100.
    pub fn max_iterations(self, max_iterations: usize) -> Self {
        Self {
            max_iterations,
            ..self
        }
    }

    /// The most iterations of k-means in a start. The default is 20.
    pub fn kmeans_iterations(self, kmeans_iterations: usize) -> Self {
        Self {
            kmeans_iterations,
            ..self
        }
    }

    /// Stops when the mean log-likelihood changes by less. The default is 1e-4; 0 never stops.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// Fits this many times and keeps the likeliest. The default is 1.
    pub fn starts(self, starts: usize) -> Self {
        Self { starts, ..self }
    }

    /// The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Fits the columns of `points`, starting from k-means on their standardised coordinates.
    pub fn fit(
        &self,
        points: MatRef<'_, f64>,
        observer: &dyn Observer,
    ) -> Result<Fitted<C>, GmmError> {
        let problem = Problem::new(self, points, observer)?;
        let steps = self.starts.saturating_mul(self.max_iterations);
        let stage = Stage::begin(observer, "fitting a mixture", steps)?;
        let run = |start| problem.iterate(problem.start(child_seed(self.seed, start))?, &stage);
        let mut best = run(0)?;
        for start in 1..self.starts {
            let fitted = run(start as u64)?;
            if fitted.history.last() > best.history.last() {
                best = fitted;
            }
        }
        Ok(best)
    }

    /// Runs EM from a given mixture.
    pub fn resume(
        &self,
        mixture: Mixture<C>,
        points: MatRef<'_, f64>,
        observer: &dyn Observer,
    ) -> Result<Fitted<C>, GmmError> {
        expect_len("coordinates in a point", mixture.dim(), points.nrows())?;
        let settings = Self {
            components: mixture.n_components(),
            structure: mixture.covariances()[0].structure(),
            ..self.clone()
        };
        let stage = Stage::begin(observer, "fitting a mixture", self.max_iterations)?;
        Problem::new(&settings, points, observer)?.iterate(mixture, &stage)
    }
}

/// Checked settings and points.
struct Problem<'a, C: Covariance> {
    settings: &'a Em<C>,
    points: MatRef<'a, f64>,
    observer: &'a dyn Observer,
    means: Vec<f64>,
    variances: Vec<f64>,
    floors: Vec<f64>,
}

impl<'a, C: Covariance> Problem<'a, C> {
    fn new(
        settings: &'a Em<C>,
        points: MatRef<'a, f64>,
        observer: &'a dyn Observer,
    ) -> Result<Self, GmmError> {
        let Em {
            components,
            tolerance,
            ..
        } = *settings;
        let (VarianceFloor::Relative(floor)
        | VarianceFloor::Absolute(floor)
        | VarianceFloor::Added(floor)) = settings.floor;
        require(
            components > 0,
            "the number of components",
            0.0,
            "at least 1",
        )?;
        require(
            settings.starts > 0,
            "the number of starts",
            0.0,
            "at least 1",
        )?;
        require(
            points.nrows() > 0,
            "the number of coordinates",
            0.0,
            "at least 1",
        )?;
        require(tolerance >= 0.0, "the tolerance", tolerance, "zero or more")?;
        require(
            floor > 0.0 && floor.is_finite(),
            "the floor",
            floor,
            "positive and finite",
        )?;
        if points.ncols() < components {
            return Err(GmmError::TooFewPoints {
                components,
                points: points.ncols(),
            });
        }
        let (means, variances) = spread(points)?;
        let floors = match settings.floor {
            VarianceFloor::Relative(share) => {
                // A constant coordinate has no scale, and borrows the smallest.
                let varying = variances.iter().copied().filter(|variance| *variance > 0.0);
                let smallest = varying.reduce(f64::min).unwrap_or(1.0);
                variances
                    .iter()
                    .map(|variance| share * variance.max(smallest))
                    .collect()
            }
            _ => vec![floor; points.nrows()],
        };
        Ok(Self {
            settings,
            points,
            observer,
            means,
            variances,
            floors,
        })
    }

    fn start(&self, seed: u64) -> Result<Mixture<C>, GmmError> {
        let (dim, count) = self.points.shape();
        let sds: Vec<f64> = self
            .variances
            .iter()
            .map(|variance| variance.sqrt())
            .collect();
        let standardised = Mat::from_fn(dim, count, |i, j| {
            if sds[i] > 0.0 {
                (self.points[(i, j)] - self.means[i]) / sds[i]
            } else {
                0.0
            }
        });
        let clustering = KMeans::new(self.settings.components)
            .seed(seed)
            .max_iterations(self.settings.kmeans_iterations)
            .fit(standardised.as_ref(), &Quiet(self.observer))
            .map_err(|error| match error {
                kmeans::Error::Cancelled(cancelled) => cancelled.into(),
                other => GmmError::Start(other.to_string()),
            })?;
        let found = clustering.centres.ncols();
        let centres = Mat::from_fn(dim, found, |i, k| {
            self.means[i] + sds[i] * clustering.centres[(i, k)]
        });

        let mut sums = Sums::zeros(found, dim, C::kind(&self.settings.structure).is_diagonal());
        let (ones, mut residuals) = (vec![1.0; TASK_POINTS], Vec::new());
        for (task, labels) in clustering.labels.chunks(TASK_POINTS).enumerate() {
            let points =
                vecmath::packed_columns(self.points.subcols(task * TASK_POINTS, labels.len()));
            let mut members = vec![Vec::new(); found];
            for (point, label) in (0..).zip(labels) {
                members[*label].push(point);
            }
            for (k, members) in members.iter().enumerate() {
                sums.add_members(
                    k,
                    centres.col_as_slice(k),
                    &points,
                    members,
                    &ones,
                    &mut residuals,
                );
            }
        }
        self.maximise(&sums, centres.as_ref())
    }

    fn iterate(&self, mut mixture: Mixture<C>, stage: &Stage<'_>) -> Result<Fitted<C>, GmmError> {
        let mut history: Vec<f64> = Vec::new();
        loop {
            let sums = self.expect(&mixture)?;
            let log_likelihood = sums.log_likelihood() / self.points.ncols() as f64;
            let change = history.last().map(|last| (log_likelihood - last).abs());
            let converged = change.is_some_and(|change| change < self.settings.tolerance);
            history.push(log_likelihood);
            if converged || history.len() > self.settings.max_iterations {
                let dropped = self.settings.components - mixture.n_components();
                return Ok(Fitted {
                    mixture,
                    history,
                    converged,
                    dropped,
                });
            }
            mixture = self.maximise(&sums, mixture.means())?;
            stage.advance(1)?;
        }
    }

    fn expect(&self, mixture: &Mixture<C>) -> Result<Sums, GmmError> {
        let density = mixture.density();
        let gather = |task: std::ops::Range<usize>| {
            self.observer.check()?;
            let mut sums = density.empty_sums();
            density.accumulate(&[self.points.subcols(task.start, task.len())], &mut sums)?;
            Ok(sums)
        };
        // Past one task there is an even number, of equal size, so that two threads end together.
        let count = self.points.ncols();
        let tasks = if count > TASK_POINTS {
            2 * count.div_ceil(2 * TASK_POINTS)
        } else {
            1
        };
        reduce_blocks(count, count.div_ceil(tasks), gather, |mut left, right| {
            left.add(&right)
                .expect("sums of one density have one shape");
            left
        })
    }

    /// The M step, from sums about `centres`.
    fn maximise(&self, sums: &Sums, centres: MatRef<'_, f64>) -> Result<Mixture<C>, GmmError> {
        let structure = &self.settings.structure;
        let floor = match self.settings.floor {
            VarianceFloor::Added(_) => Floor::Add(&self.floors),
            _ => Floor::Clamp(&self.floors),
        };
        let estimate = |component: usize| {
            if C::kind(structure).is_diagonal() {
                let diagonal: Vec<f64> = (0..sums.dim())
                    .map(|i| sums.scatter_entry(component, i, i))
                    .collect();
                C::estimate(structure, Scatter::Diagonal(&diagonal), floor)
            } else {
                C::estimate(
                    structure,
                    Scatter::Dense(sums.scatter(component).as_ref()),
                    floor,
                )
            }
            .map_err(|source| GmmError::Covariance { component, source })
        };
        let kept: Vec<usize> = (0..sums.n_components())
            .filter(|&k| sums.weight(k) >= MIN_WEIGHT)
            .collect();
        let means = Mat::from_fn(sums.dim(), kept.len(), |i, j| {
            centres[(i, kept[j])] + sums.first_moment(kept[j])[i] / sums.weight(kept[j])
        });
        let covariances = map_components(kept.len(), sums.dim(), |j| estimate(kept[j]));
        let weights = kept.iter().map(|&k| sums.weight(k)).collect();
        Mixture::new(
            weights,
            means.as_ref(),
            covariances.into_iter().collect::<Result<_, _>>()?,
        )
    }
}

/// Each coordinate's mean and variance. Those of a constant coordinate are exact.
fn spread(points: MatRef<'_, f64>) -> Result<(Vec<f64>, Vec<f64>), GmmError> {
    let (dim, count) = points.shape();
    let (mut sums, mut squares) = (vec![0.0; dim], vec![0.0; dim]);
    let origin = vecmath::packed_columns(points.subcols(0, 1));
    let step = (1 << 14) / dim + 1;
    for first in (0..count).step_by(step) {
        let block = vecmath::packed_columns(points.subcols(first, step.min(count - first)));
        let is_ordinary = |value: &f64| value.abs() <= LARGEST_VALUE;
        // Without an early exit the test is vectorised.
        if !block
            .iter()
            .fold(true, |all, value| all & is_ordinary(value))
        {
            let at = block.iter().take_while(|value| is_ordinary(value)).count();
            return Err(GmmError::NotFinite {
                what: "point",
                index: first + at / dim,
                coordinate: at % dim,
                value: block[at],
            });
        }
        for point in block.chunks_exact(dim) {
            let totals = sums.iter_mut().zip(&mut squares);
            for ((sum, square), (value, origin)) in totals.zip(point.iter().zip(&*origin)) {
                *sum += value - origin;
                *square += (value - origin).powi(2);
            }
        }
    }
    let moments = |i: usize| {
        let shift = sums[i] / count as f64;
        (
            points[(i, 0)] + shift,
            (squares[i] / count as f64 - shift * shift).max(0.0),
        )
    };
    Ok((0..dim).map(moments).unzip())
}
