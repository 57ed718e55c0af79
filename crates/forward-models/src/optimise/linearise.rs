//! Quadratic models about many points at once, with one point in each lane.

use vecmath::{LANES, Simd, Vector, with_simd};

use super::gauss_newton::GaussNewtonModel;
use crate::draws::Points;
use crate::error::Error;
use crate::small::Cholesky;
use crate::target::{Coordinates, Target};

/// The usual step of a finite difference, and the longest that rounding may call for.
const USUAL_STEP: f64 = 1e-5;
const LONGEST_STEP: f64 = 0.02;
/// A step moves the residuals by no more standard deviations than this, rounding permitting.
const LINEAR_CHANGE: f64 = 0.01;
/// A step moves them by at least this many times their numerical noise.
const NOISE_MULTIPLE: f64 = 50.0;
const BATCH_POINTS: usize = 4 * LANES;

/// A point, and the steps of its finite differences if a model nearby has found them.
#[derive(Clone)]
pub(super) struct Probe {
    pub x: Vec<f64>,
    pub steps: Option<Vec<f64>>,
}

/// The step at `x` where the residuals have this slope and this numerical noise.
fn step_for(x: f64, slope: f64, noise: f64) -> f64 {
    let linear = USUAL_STEP.min(LINEAR_CHANGE / slope);
    // The errors from noise and from curvature balance at the root (Gill, Murray and Wright 1981).
    let curved_within = (x.min(1.0 - x) + 30.0 / slope).min(0.1);
    let above_noise = (NOISE_MULTIPLE * noise / slope).max((noise * curved_within / slope).sqrt());
    let step = linear.max(if noise > 0.0 {
        above_noise.min(LONGEST_STEP)
    } else {
        0.0
    });
    step.max(1e-15 * x)
}

/// The model about each point; `None` where the forward model has no value.
pub(super) async fn linearise(
    target: &mut Target<'_>,
    probes: Vec<Probe>,
) -> Result<Vec<Option<GaussNewtonModel>>, Error> {
    let (dim, mut models) = (target.n_parameters(), Vec::with_capacity(probes.len()));
    for probes in probes.chunks(BATCH_POINTS) {
        let mut differences = Differences::new(target, probes).await?;
        let gram = match target.likelihood().has_residuals() {
            true => differences.gram_of_residuals(target).await?,
            false => differences.gram_of_costs(target).await?,
        };
        for (index, probe) in probes.iter().enumerate() {
            let size = (dim + 1) * (dim + 2) / 2;
            let entries = &gram[index / LANES * size..][..size];
            let entry = |i: usize, j: usize| entries[triangle(i, j)][index % LANES];
            let steps: Vec<f64> = (0..dim).map(|j| differences.steps.axis(j)[index]).collect();
            let model = assemble(target, &probe.x, steps, differences.noise, &entry);
            model
                .iter()
                .for_each(|model| target.note(model.cost, &model.x));
            models.push(model);
        }
    }
    Ok(models)
}

/// One axis for each band: the unwhitened residual at a point, then its slope in each parameter.
pub(crate) async fn residuals_and_slopes_at(
    target: &mut Target<'_>,
    at: &GaussNewtonModel,
) -> Result<Points, Error> {
    // Whitening a strong correlation magnifies the rounding in a slope, so the steps are longer.
    let longer = |step: &f64| (8.0 * step).min(LONGEST_STEP);
    let probe = Probe {
        x: at.x.clone(),
        steps: Some(at.steps.iter().map(longer).collect()),
    };
    let mut differences = Differences::new(target, &[probe]).await?;
    let predictions = differences.predictions(target).await?;
    let mut residuals = target.unwhitened_residuals_of(&predictions);
    for band in 0..residuals.dim() {
        let values = residuals.axis_mut(band);
        for j in 0..at.x.len() {
            let slope = (values[j + 1] - values[0]) / differences.steps.axis(j)[0];
            values[j + 1] = if slope.is_finite() { slope } else { 0.0 };
        }
    }
    Ok(residuals)
}

/// The position of an entry in a lower triangle that is stored row after row.
fn triangle(i: usize, j: usize) -> usize {
    i.max(j) * (i.max(j) + 1) / 2 + i.min(j)
}

/// Some points, followed by the same points moved along each axis in turn.
struct Differences {
    count: usize,
    points: Points,
    /// The signed step of each point along each axis.
    steps: Points,
    /// The numerical noise of the residuals.
    noise: f64,
    /// The model's own derivatives at each point, if it has them.
    jacobians: Vec<faer::Mat<f64>>,
}

impl Differences {
    async fn new(target: &mut Target<'_>, probes: &[Probe]) -> Result<Self, Error> {
        let (dim, count) = (target.n_parameters(), probes.len());
        let mut jacobians = Vec::new();
        for probe in probes {
            jacobians.extend(target.jacobian(&probe.x)?);
        }
        let mut rounding = crate::target::Rounding::default();
        if jacobians.is_empty() {
            rounding = target.rounding(&probes[0].x).await?;
        }
        if !target.likelihood().has_residuals() {
            // A cost is half a square of residuals.
            (rounding.noise, rounding.slope) = (0.2 * rounding.noise.sqrt(), 0.0);
        }
        let (mut points, mut steps) = (
            Points::zeros(dim, count * (dim + 1)),
            Points::zeros(dim, count),
        );
        for j in 0..dim {
            let values = points.axis_mut(j);
            for (index, probe) in probes.iter().enumerate() {
                let x = probe.x[j];
                (values[index..].iter_mut().step_by(count)).for_each(|value| *value = x);
                let step = match &probe.steps {
                    Some(steps) => steps[j].max(1e-15 * x),
                    None if rounding.slope > 0.0 => {
                        step_for(x, rounding.slope, rounding.noise).max(USUAL_STEP * x.min(1.0 - x))
                    }
                    None => USUAL_STEP,
                };
                let moved = x + step.copysign(0.5 - x);
                (values[(j + 1) * count + index], steps.axis_mut(j)[index]) = (moved, moved - x);
            }
        }
        Ok(Self {
            count,
            points,
            steps,
            noise: rounding.noise,
            jacobians,
        })
    }

    async fn predictions(&mut self, target: &mut Target<'_>) -> Result<Points, Error> {
        if self.jacobians.len() < self.count {
            return target.predictions(&self.points).await;
        }
        let centres = Points::from_columns(self.points.columns().subcols(0, self.count));
        let centres = target.predictions(&centres).await?;
        let mut values = Points::joined(std::iter::repeat_n(&centres, self.points.dim() + 1));
        for (index, slopes) in self.jacobians.iter().enumerate() {
            for j in 0..slopes.ncols() {
                for (band, slope) in slopes.col_as_slice(j).iter().enumerate() {
                    values.axis_mut(band)[(j + 1) * self.count + index] +=
                        slope * self.steps.axis(j)[index];
                }
            }
        }
        Ok(values)
    }

    async fn residuals(&mut self, target: &mut Target<'_>) -> Result<Points, Error> {
        if self.jacobians.len() < self.count {
            return target.residuals(&self.points).await;
        }
        let predictions = self.predictions(target).await?;
        Ok(target.residuals_of(&predictions))
    }

    /// For each vector of points, the lower triangle of the products of the residuals and of their
    /// changes along each axis.
    async fn gram_of_residuals(
        &mut self,
        target: &mut Target<'_>,
    ) -> Result<Vec<[f64; LANES]>, Error> {
        let residuals = self.residuals(target).await?;
        Ok(with_simd!(|simd| inner_products(
            simd, &residuals, self.count
        )))
    }

    /// The same from differences of a likelihood that has no residuals, with twice the cost in the
    /// corner. The model is taken as linear, as in Gauss–Newton, so it is not called again.
    async fn gram_of_costs(&mut self, target: &mut Target<'_>) -> Result<Vec<[f64; LANES]>, Error> {
        let (dim, count) = (self.points.dim(), self.count);
        let single = self.predictions(target).await?;
        let size = (dim + 1) * (dim + 2) / 2;
        let pairs = || (0..=dim).flat_map(|i| (0..=i).map(move |j| (i, j)));
        let mut double = Points::zeros(single.dim(), size * count);
        for band in 0..single.dim() {
            let values = single.axis(band);
            for (out, (i, j)) in double.axis_mut(band).chunks_mut(count).zip(pairs()) {
                for (index, out) in out.iter_mut().enumerate() {
                    *out = values[i * count + index] + (values[j * count + index] - values[index]);
                }
            }
        }
        let mut costs = vec![0.0; double.len()];
        target.likelihood_costs(double.columns().transpose(), &mut costs)?;
        let mut gram = vec![[0.0; LANES]; size * count.div_ceil(LANES)];
        for index in 0..count {
            let cost = |i, j| costs[triangle(i, j) * count + index];
            let second = |i, j| cost(i, j) - cost(i, 0) - cost(j, 0) + cost(0, 0);
            let convex = Cholesky::new(dim, |i, j| second(i + 1, j + 1) + f64::from(i == j) * 1e-9)
                .is_some();
            for (i, j) in pairs() {
                gram[index / LANES * size + triangle(i, j)][index % LANES] = match (i, j) {
                    (0, 0) => 2.0 * cost(0, 0),
                    (_, 0) => cost(i, 0) - cost(0, 0) - 0.5 * second(i, i),
                    _ if i == j => second(i, i).abs(),
                    _ => f64::from(convex) * second(i, j),
                };
            }
        }
        Ok(gram)
    }
}

#[inline(always)]
fn inner_products<S: Simd>(simd: S, residuals: &Points, count: usize) -> Vec<[f64; LANES]> {
    let (bands, runs) = (residuals.dim(), residuals.len() / count);
    let stride = bands.next_multiple_of(4);
    let mut vectors = vec![simd.zero(); runs * stride];
    let mut products = Vec::with_capacity(runs * (runs + 1) / 2 * count.div_ceil(LANES));
    for first in (0..count).step_by(LANES) {
        for band in 0..bands {
            // Lanes past the last point hold its neighbours' values, and are never read.
            let values = &residuals.axis(band)[first..];
            let centre = simd.load_partial(values, 0.0);
            vectors[band] = centre;
            for run in 1..runs {
                vectors[run * stride + band] =
                    simd.load_partial(&values[run * count..], 0.0) - centre;
            }
        }
        for (i, left) in vectors.chunks_exact(stride).enumerate() {
            for right in vectors.chunks_exact(stride).take(i + 1) {
                let mut sums = [simd.zero(); 4];
                for (a, b) in left.as_chunks::<4>().0.iter().zip(right.as_chunks::<4>().0) {
                    for k in 0..4 {
                        sums[k] = a[k].mul_add(b[k], sums[k]);
                    }
                }
                products.push(((sums[0] + sums[1]) + (sums[2] + sums[3])).to_array());
            }
        }
    }
    products
}

fn assemble(
    target: &Target,
    x: &[f64],
    mut steps: Vec<f64>,
    noise: f64,
    gram: &dyn Fn(usize, usize) -> f64,
) -> Option<GaussNewtonModel> {
    let (dim, chi2) = (x.len(), Some(gram(0, 0)).filter(|chi2| chi2.is_finite())?);
    let (mut cost, weight) = target.cost_and_weight(chi2);
    // A parameter whose slope is undefined counts as having no effect.
    let known = |value: f64| if value.is_finite() { value } else { 0.0 };
    let mut gradient: Vec<f64> = (0..dim)
        .map(|j| known(weight * gram(j + 1, 0) / steps[j]))
        .collect();
    let mut hessian = Vec::with_capacity(dim * dim);
    for i in 0..dim {
        hessian
            .extend((0..dim).map(|j| known(weight * gram(i + 1, j + 1) / (steps[i] * steps[j]))));
    }
    let noise = (noise + 1e-14 * chi2.abs().sqrt()) * weight.sqrt();
    let mut poor_slopes = false;
    for (j, step) in steps.iter_mut().enumerate() {
        let slope = hessian[j * (dim + 1)].sqrt();
        // No change at all may be rounding, unless the model is smooth.
        let better = step_for(x[j], slope.max(1e-3), noise);
        poor_slopes |= !(1.0 / 30.0..30.0).contains(&(better / step.abs()));
        *step = better;
    }
    for &j in &target.coordinates().scored {
        let slope = Coordinates::SCORE_PRECISION * (x[j] - 0.5);
        cost += 0.5 * slope * (x[j] - 0.5);
        gradient[j] += slope;
        hessian[j * (dim + 1)] += Coordinates::SCORE_PRECISION;
    }
    Some(GaussNewtonModel {
        x: x.to_vec(),
        cost,
        cost_noise: noise * (weight * chi2.abs() / target.n_bands() as f64).sqrt(),
        gradient,
        hessian,
        steps,
        poor_slopes,
    })
}
