//! Greedy ascent of Titsias' (2009) evidence lower bound.
//!
//! With features Φ (N × M) such that Q = Φ Φᵀ, a new point adds one column φ. Let v be the noise
//! variance, R Rᵀ = v I + ΦᵀΦ, u = R⁻¹ Φᵀφ and b = R⁻¹ Φᵀy. Then R gains the row (uᵀ, √δ) with
//! δ = v + φᵀφ − uᵀu, b gains the entry β = (φᵀy − uᵀb) / √δ, and the ELBO rises by
//! (β² + φᵀφ) / 2v − ln(δ / v) / 2.

use std::ops::Range;

use faer::{Accum, Mat, MatMut, MatRef};
use kernels::{Kernel, Prepared};
use run_control::{Cancelled, Stage, for_each_chunk, reduce_blocks, stream};
use vecmath::dense::{multiply, product};
use vecmath::{add_scaled, dot};

use super::random_subset::distinct_indices;
use crate::error::{MAX_GREEDY_VALUES, at_least_one};
use crate::nystrom::checked_variances;
use crate::selection::gather;
use crate::{Error, Problem, Selection, Selector};

/// A point whose residual is under this share of its variance depends on the chosen ones.
const DEPENDENT: f64 = 1e-10;
/// The rows in one thread's task.
const BLOCK: usize = 520;
/// The candidates scored at once.
const CANDIDATES: usize = 64;

/// Of `s` random candidates, adds the one that most raises the ELBO over all the data, until there
/// are `m` or every point depends on them numerically. It needs targets, and stores N × m values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Greedy {
    m: usize,
    s: usize,
}

/// One point that [`Greedy`] added.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GreedyStep {
    /// The point's index.
    pub index: usize,
    /// How much it raised the ELBO.
    pub gain: f64,
}

impl Greedy {
    /// The limit on N × m.
    pub const MAX_VALUES: usize = MAX_GREEDY_VALUES;

    /// Selects at most `m` points, each the best of `s`.
    pub fn new(m: usize, s: usize) -> Result<Self, Error> {
        Ok(Self {
            m: at_least_one("m", m)?,
            s: at_least_one("s", s)?,
        })
    }

    /// The points that `select` returns, with their gains, which show how many are worth keeping.
    pub fn steps(&self, problem: &Problem) -> Result<Vec<GreedyStep>, Error> {
        let kernel = problem.checked_kernel(self.m)?;
        let (y, noise_variance) = problem.targets.ok_or(Error::NoTargets)?;
        if y.len().saturating_mul(self.m) > Self::MAX_VALUES {
            return Err(Error::TooLarge {
                points: y.len(),
                wanted: self.m,
            });
        }
        problem.run(|| self.ascend(Fit::new(problem, kernel, y, noise_variance)?))
    }

    fn ascend(&self, mut fit: Fit) -> Result<Vec<GreedyStep>, Error> {
        let stage = Stage::begin(fit.problem.observer, "selecting", self.m)?;
        let mut rng = stream(fit.problem.seed, 0);
        let mut steps = Vec::new();
        while steps.len() < self.m {
            let open: Vec<_> = fit
                .blocks
                .iter()
                .map(|block| &block.independent[..])
                .collect();
            let open = open.concat();
            let mut candidates = distinct_indices(open.len(), self.s.min(open.len()), &mut rng);
            candidates
                .iter_mut()
                .for_each(|place| *place = open[*place]);
            let mut scores = Vec::new();
            for candidates in candidates.chunks(CANDIDATES) {
                scores.extend(fit.score(candidates)?.into_iter().max_by(Score::by_gain));
            }
            let Some(best) = scores.into_iter().max_by(Score::by_gain) else {
                break;
            };
            steps.push(best.step);
            fit.add(best)?;
            stage.advance(1)?;
        }
        Ok(steps)
    }
}

impl Selector for Greedy {
    fn select(&self, problem: &Problem) -> Result<Selection, Error> {
        let indices = self.steps(problem)?.iter().map(|step| step.index).collect();
        Ok(Selection::from_indices(problem.points, indices))
    }
}

/// The sparse regression on the points chosen so far.
struct Fit<'a> {
    problem: &'a Problem<'a>,
    prepared: Box<dyn Prepared + 'a>,
    variances: Vec<f64>,
    noise_variance: f64,
    blocks: Vec<Block>,
    /// The rows of R.
    factor: Vec<Vec<f64>>,
    /// b.
    fitted: Vec<f64>,
}

struct Block {
    rows: Range<usize>,
    /// These rows of (y, Φ), column by column.
    columns: Vec<f64>,
    residuals: Vec<f64>,
    /// The points that may still be chosen.
    independent: Vec<usize>,
}

/// What adding a candidate would do.
struct Score {
    step: GreedyStep,
    factor_row: Vec<f64>,
    fitted: f64,
}

impl Score {
    fn by_gain(&self, other: &Self) -> std::cmp::Ordering {
        self.step.gain.total_cmp(&other.step.gain)
    }
}

impl Block {
    fn targets_and_features(&self) -> MatRef<'_, f64> {
        let rows = self.rows.len();
        MatRef::from_column_major_slice(&self.columns, rows, self.columns.len() / rows)
    }

    /// These rows of K − Q, column by column, for points with the given features.
    fn residual_covariances(
        &self,
        prepared: &dyn Prepared,
        points: MatRef<f64>,
        features: MatRef<f64>,
    ) -> Vec<f64> {
        let mut values = vec![0.0; self.rows.len() * points.ncols()];
        let mut out =
            MatMut::from_column_major_slice_mut(&mut values, self.rows.len(), points.ncols());
        prepared.block(self.rows.start, points, out.as_mut());
        multiply(
            out,
            Accum::Add,
            self.targets_and_features().get(.., 1..),
            features,
            -1.0,
        );
        values
    }
}

impl<'a> Fit<'a> {
    fn new(
        problem: &'a Problem,
        kernel: &'a dyn Kernel,
        y: &[f64],
        noise_variance: f64,
    ) -> Result<Self, Error> {
        let variances = checked_variances(kernel, problem.points)?;
        let block_at = |start: usize| {
            let rows = start..y.len().min(start + BLOCK);
            Block {
                columns: y[rows.clone()].to_vec(),
                residuals: variances[rows.clone()].to_vec(),
                independent: rows
                    .clone()
                    .filter(|&index| variances[index] > 0.0)
                    .collect(),
                rows,
            }
        };
        Ok(Self {
            problem,
            prepared: kernel.prepare(problem.points),
            blocks: (0..y.len()).step_by(BLOCK).map(block_at).collect(),
            variances,
            noise_variance,
            factor: Vec::new(),
            fitted: Vec::new(),
        })
    }

    fn residual(&self, index: usize) -> f64 {
        self.blocks[index / BLOCK].residuals[index % BLOCK]
    }

    /// The features of these points, as columns.
    fn features(&self, indices: &[usize]) -> Mat<f64> {
        Mat::from_fn(self.factor.len(), indices.len(), |i, j| {
            self.blocks[indices[j] / BLOCK].targets_and_features()[(indices[j] % BLOCK, 1 + i)]
        })
    }

    fn score(&self, candidates: &[usize]) -> Result<Vec<Score>, Error> {
        let (points, features) = (
            gather(self.problem.points, candidates),
            self.features(candidates),
        );
        let sums_of = |at: Range<usize>| {
            let block = &self.blocks[at.start];
            let rows = block.rows.len();
            let values =
                block.residual_covariances(&*self.prepared, points.as_ref(), features.as_ref());
            let columns = MatRef::from_column_major_slice(&values, rows, candidates.len());
            let products = product(block.targets_and_features().transpose(), columns);
            let squares: Vec<f64> = values
                .chunks(rows)
                .map(|column| dot(column, column))
                .collect();
            self.problem.observer.check().map(|()| (products, squares))
        };
        let (products, squares) =
            reduce_blocks(self.blocks.len(), 1, sums_of, |mut left, right| {
                left.0 += right.0;
                add_scaled(&mut left.1, 1.0, &right.1);
                left
            })?;
        let score = |(j, &index)| self.score_from_sums(index, products.col_as_slice(j), squares[j]);
        candidates.iter().enumerate().map(score).collect()
    }

    /// From (y, Φ)ᵀc and cᵀc, where c is the candidate's column of K − Q.
    fn score_from_sums(
        &self,
        index: usize,
        products: &[f64],
        squares: f64,
    ) -> Result<Score, Error> {
        if !squares.is_finite() {
            return Err(Error::InvalidKernel { point: index });
        }
        let (v, residual) = (self.noise_variance, self.residual(index));
        let (scale, explained) = (residual.sqrt().recip(), squares / residual);
        let mut u = Vec::with_capacity(products.len());
        for (i, row) in self.factor.iter().enumerate() {
            u.push((products[1 + i] * scale - dot(&row[..i], &u)) / row[i]);
        }
        // The new feature is zero at the chosen points and √residual at its own, so it is never
        // wholly a mixture of the others, whatever rounding says.
        let delta = v + (explained - dot(&u, &u)).max(explained * f64::EPSILON);
        let fitted = (products[0] * scale - dot(&u, &self.fitted)) / delta.sqrt();
        let gain = (fitted * fitted + explained) / (2.0 * v) - 0.5 * (delta / v).ln();
        if !gain.is_finite() {
            return Err(Error::NoiseTooSmall(v));
        }
        u.push(delta.sqrt());
        Ok(Score {
            step: GreedyStep { index, gain },
            factor_row: u,
            fitted,
        })
    }

    fn add(&mut self, score: Score) -> Result<(), Cancelled> {
        let chosen = score.step.index;
        let (point, features) = (
            self.problem.points.subcols(chosen, 1),
            self.features(&[chosen]),
        );
        let scale = self.residual(chosen).sqrt().recip();
        for_each_chunk(&mut self.blocks, 1, |_, blocks| {
            let block = &mut blocks[0];
            let mut feature = block.residual_covariances(&*self.prepared, point, features.as_ref());
            for (feature, residual) in feature.iter_mut().zip(&mut block.residuals) {
                *feature *= scale;
                *residual -= *feature * *feature;
            }
            block.columns.extend(feature);
            block.independent.retain(|&index| {
                index != chosen
                    && block.residuals[index % BLOCK] > DEPENDENT * self.variances[index]
            });
            self.problem.observer.check()
        })?;
        self.factor.push(score.factor_row);
        self.fitted.push(score.fitted);
        Ok(())
    }
}
