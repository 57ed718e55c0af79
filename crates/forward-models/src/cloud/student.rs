//! Mixtures of Student densities on the unit cube.
//!
//! A component may take any coordinate through the logit. That suits a posterior that is flat or
//! pressed against a face, while plain coordinates keep a thin straight ridge straight.

use std::f64::consts::PI;

use faer::{Mat, MatRef};
use rand_distr::{Binomial, Distribution};
use run_control::Stream;
use statrs::function::gamma::ln_gamma;
use vecmath::{LANES, Simd, Vector, dense, exp, ln, with_simd};

use super::points::Points;
use super::tile::{TILE, Tile, VECTORS, combine, load_tile, store_tile};
use super::weights::log_add;
use crate::random::{fill_normal, fill_uniform};

/// The degrees of freedom. They are even, and rise with the dimension: there a heavy tail wastes
/// more draws.
fn freedom(dim: usize) -> usize {
    6 + 2 * (dim / 8)
}

/// The lower Cholesky factor, after the least inflation of the diagonal that gives one.
pub(crate) fn jittered_cholesky(matrix: MatRef<f64>) -> Option<Mat<f64>> {
    [1e-14, 1e-11, 1e-8].into_iter().find_map(|jitter| {
        let mut factor = matrix.to_owned();
        (0..factor.nrows()).for_each(|i| factor[(i, i)] *= 1.0 + jitter);
        dense::cholesky_in_place(factor.as_mut()).ok()?;
        let finite = (0..factor.nrows()).all(|i| factor[(i, i)].is_normal());
        finite.then_some(factor)
    })
}

#[derive(Clone, Debug)]
pub(crate) struct Student {
    /// For each coordinate j, its axis in [`Points::with_logits`]: j, or L + j.
    axes: Vec<usize>,
    centre: Vec<f64>,
    /// The rows of the scale matrix's lower factor, and of that factor's inverse.
    factor: Vec<f64>,
    whitener: Vec<f64>,
    /// Half the scale matrix's log determinant.
    log_volume: f64,
}

impl Student {
    /// `None` if the scale matrix is not positive definite.
    pub fn new(axes: Vec<usize>, centre: Vec<f64>, scale: MatRef<f64>) -> Option<Self> {
        let factor = jittered_cholesky(scale)?;
        let rows = |lower: &Mat<f64>| {
            let entries = (0..lower.nrows()).flat_map(|i| (0..=i).map(move |j| lower[(i, j)]));
            entries.collect()
        };
        Some(Self {
            axes,
            centre,
            whitener: rows(&dense::invert_lower(factor.as_ref())),
            log_volume: 0.5 * dense::cholesky_log_det(factor.as_ref()),
            factor: rows(&factor),
        })
    }

    /// A component in the cube's own coordinates.
    pub fn plain(centre: Vec<f64>, scale: MatRef<f64>) -> Option<Self> {
        Self::new((0..centre.len()).collect(), centre, scale)
    }

    pub fn axes(&self) -> &[usize] {
        &self.axes
    }

    pub fn log_volume(&self) -> f64 {
        self.log_volume
    }

    /// The density over its constant factor, on a tile of points with logits.
    #[inline(always)]
    fn kernel<S: Simd>(&self, simd: S, x: &[Tile<S>], centred: &mut [Tile<S>]) -> Tile<S> {
        let dim = self.axes.len();
        let mut distance = [simd.zero(); VECTORS];
        for (j, (&axis, &centre)) in self.axes.iter().zip(&self.centre).enumerate() {
            for i in 0..VECTORS {
                centred[j][i] = x[axis][i] - centre;
            }
            let white = combine(simd, &self.whitener[j * (j + 1) / 2..][..=j], centred);
            for i in 0..VECTORS {
                distance[i] = white[i].mul_add(white[i], distance[i]);
            }
        }
        let mut divisor = [simd.splat(1.0); VECTORS];
        let scale = simd.splat(1.0 / freedom(dim) as f64);
        for i in 0..VECTORS {
            distance[i] = distance[i].mul_add(scale, divisor[i]);
            if dim % 2 == 1 {
                divisor[i] = distance[i].sqrt();
            }
        }
        for _ in 0..(freedom(dim) + dim) / 2 {
            for i in 0..VECTORS {
                divisor[i] *= distance[i];
            }
        }
        for (&axis, x) in self.axes.iter().zip(x) {
            if axis >= dim {
                for i in 0..VECTORS {
                    divisor[i] *= x[i].neg_mul_add(x[i], x[i]);
                }
            }
        }
        for value in &mut divisor {
            *value = simd.splat(1.0) / *value;
        }
        divisor
    }

    /// Moves the standard draws in `start..end` onto this component.
    #[inline(always)]
    fn place<S: Simd>(&self, simd: S, points: &mut Points, start: usize, end: usize) {
        let dim = self.axes.len();
        let mut standard = vec![[simd.zero(); VECTORS]; dim];
        for first in (start..end).step_by(TILE) {
            for (j, tile) in standard.iter_mut().enumerate() {
                *tile = load_tile(simd, points.axis(j), first, 0.0);
            }
            for j in 0..dim {
                let mut x = combine(simd, &self.factor[j * (j + 1) / 2..][..=j], &standard);
                for x in &mut x {
                    *x = *x + self.centre[j];
                    if self.axes[j] >= dim {
                        *x = simd.splat(1.0) / (exp(simd, -*x) + 1.0);
                    }
                }
                store_tile::<S>(x, &mut points.axis_mut(j)[..end], first);
            }
        }
    }
}

/// Student components, and the uniform density for whatever share they leave.
#[derive(Clone, Debug)]
pub(crate) struct StudentMixture {
    dim: usize,
    pub components: Vec<(f64, Student)>,
}

impl StudentMixture {
    pub fn uniform(dim: usize) -> Self {
        Self {
            dim,
            components: Vec::new(),
        }
    }

    /// Adds components that together take `share`, split in proportion to their weights.
    pub fn add(&mut self, share: f64, components: &[(f64, Student)]) {
        let total: f64 = components.iter().map(|(weight, _)| weight).sum();
        let rescale = |(weight, part): &(f64, Student)| (share * weight / total, part.clone());
        self.components.extend(components.iter().map(rescale));
    }

    fn uniform_share(&self) -> f64 {
        let taken: f64 = self.components.iter().map(|(weight, _)| weight).sum();
        (1.0 - taken).max(0.0)
    }

    /// Independent draws, grouped by component. Some may lie outside the cube.
    pub fn draw(&self, count: usize, rng: &mut Stream) -> Points {
        let mut points = self.standard_draws(count, rng);
        let (mut start, mut rest) = (0, 1.0);
        for (weight, component) in &self.components {
            let chance = (weight / rest).clamp(0.0, 1.0);
            let law = Binomial::new((count - start) as u64, chance);
            let end = start + law.map_or(0, |law| law.sample(rng) as usize);
            with_simd!(|simd| component.place(simd, &mut points, start, end));
            (start, rest) = (end, (rest - weight).max(f64::MIN_POSITIVE));
        }
        for axis in 0..self.dim {
            fill_uniform(rng, &mut points.axis_mut(axis)[start..]);
        }
        points
    }

    fn standard_draws(&self, count: usize, rng: &mut Stream) -> Points {
        // With even degrees of freedom, χ² is −2 ln of a product of uniforms.
        let half_freedom = freedom(self.dim) / 2;
        let (mut scales, mut uniforms) = (vec![0.0; count], vec![0.0; count]);
        for _ in 0..half_freedom {
            fill_uniform(rng, &mut uniforms);
            vecmath::ln_in_place(&mut uniforms);
            vecmath::add_scaled(&mut scales, -1.0 / half_freedom as f64, &uniforms);
        }
        with_simd!(|simd| for scales in scales.chunks_mut(LANES) {
            (simd.splat(1.0) / simd.load_partial(scales, 1.0).sqrt()).store_partial(scales);
        });
        let mut points = Points::zeros(self.dim, count);
        for axis in 0..self.dim {
            let values = points.axis_mut(axis);
            fill_normal(rng, values);
            (values.iter_mut().zip(&scales)).for_each(|(value, scale)| *value *= scale);
        }
        points
    }

    /// The log density at points with logits.
    pub fn log_density(&self, points: &Points) -> Vec<f64> {
        let (nu, dim) = (freedom(self.dim) as f64, self.dim as f64);
        let constant = ln_gamma((nu + dim) / 2.0) - ln_gamma(nu / 2.0) - dim / 2.0 * (nu * PI).ln();
        let (shift, heights) = self.heights();
        let mut sums = vec![0.0; points.len()];
        with_simd!(|simd| self.sum_terms(simd, points, &heights, &mut sums, None));
        let log_uniform = self.uniform_share().ln();
        with_simd!(|simd| for sums in sums.chunks_mut(LANES) {
            let students = ln(simd, simd.load_partial(sums, 1.0)) + (shift + constant);
            log_add(simd, students, simd.splat(log_uniform)).store_partial(sums);
        });
        sums
    }

    /// For each component, as an axis, its share of the density at points with logits.
    pub fn responsibilities(&self, points: &Points) -> Points {
        let mut terms = Points::zeros(self.components.len(), points.len());
        let mut sums = vec![0.0; points.len()];
        let heights = self.heights().1;
        with_simd!(|simd| self.sum_terms(simd, points, &heights, &mut sums, Some(&mut terms)));
        for sum in &mut sums {
            *sum = 1.0 / sum.max(f64::MIN_POSITIVE);
        }
        for k in 0..terms.dim() {
            for (term, scale) in terms.axis_mut(k).iter_mut().zip(&sums) {
                *term *= scale;
            }
        }
        terms
    }

    /// The log of the tallest component's height, and each height over that one.
    fn heights(&self) -> (f64, Vec<f64>) {
        let logs = (self.components.iter()).map(|(weight, part)| weight.ln() - part.log_volume);
        let shift = logs.clone().fold(f64::MIN, f64::max);
        (shift, logs.map(|log| (log - shift).exp()).collect())
    }

    #[inline(always)]
    fn sum_terms<S: Simd>(
        &self,
        simd: S,
        points: &Points,
        heights: &[f64],
        sums: &mut [f64],
        mut terms: Option<&mut Points>,
    ) {
        let mut space = vec![[simd.zero(); VECTORS]; 3 * self.dim];
        let (x, centred) = space.split_at_mut(2 * self.dim);
        for start in (0..points.len()).step_by(TILE) {
            for (axis, tile) in x.iter_mut().enumerate() {
                *tile = load_tile(simd, points.axis(axis), start, 0.5);
            }
            let mut sum = [simd.zero(); VECTORS];
            for (k, (_, component)) in self.components.iter().enumerate() {
                let mut term = component.kernel(simd, x, centred);
                for i in 0..VECTORS {
                    term[i] = term[i] * heights[k];
                    sum[i] += term[i];
                }
                if let Some(terms) = &mut terms {
                    store_tile::<S>(term, terms.axis_mut(k), start);
                }
            }
            store_tile::<S>(sum, sums, start);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The mean of 1 / q over draws from q is the volume of the cube only if the two agree.
    #[test]
    fn draws_and_density_agree() {
        for dim in [1, 2, 3, 8] {
            let scale = Mat::from_fn(dim, dim, |i, j| if i == j { 0.1 } else { 0.02 });
            let alternate = (0..dim).map(|j| j + dim * ((j + 1) % 2)).collect();
            let warped = Student::new(alternate, vec![0.3; dim], scale.as_ref()).unwrap();
            let plain = Student::plain(vec![0.6; dim], scale.as_ref()).unwrap();
            let mut mixture = StudentMixture::uniform(dim);
            mixture.add(0.8, &[(1.0, warped), (2.0, plain)]);
            let draws = mixture.draw(200_000, &mut run_control::stream(1, 0));
            let inside = draws.select(&draws.inside_cube()).with_logits();
            let densities = mixture.log_density(&inside);
            let volume = densities.iter().map(|log| (-log).exp()).sum::<f64>() / 200_000.0;
            assert!((volume - 1.0).abs() < 0.012, "{dim}: {volume}");
        }
    }
}
