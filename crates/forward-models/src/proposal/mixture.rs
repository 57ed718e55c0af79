//! Mixtures of Student densities on the unit cube.

use std::f64::consts::PI;
use std::rc::Rc;

use rand_distr::{Binomial, Distribution};
use run_control::Stream;
use statrs::function::gamma::ln_gamma;
use vecmath::variates::{fill_normal, fill_uniform};
use vecmath::{LANES, Simd, Vector, ln, with_simd};

use super::student::{Student, freedom};
use crate::draws::Points;
use crate::draws::tile::{TILE, VECTORS, load_tile, store_tile};

/// A weight and its density.
pub(crate) type Component = (f64, Rc<Student>);

/// Student components, and the uniform density for whatever share they leave.
#[derive(Clone, Debug)]
pub(crate) struct StudentMixture {
    dim: usize,
    pub components: Vec<Component>,
}

impl StudentMixture {
    pub fn uniform(dim: usize) -> Self {
        Self {
            dim,
            components: Vec::new(),
        }
    }

    /// These components alone, or the uniform density if there are none.
    pub fn of(dim: usize, components: Vec<Component>) -> Self {
        let mut mixture = Self::uniform(dim);
        mixture.add(1.0, &components);
        mixture
    }

    /// Adds components that together take `share`, split in proportion to their weights.
    pub fn add(&mut self, share: f64, components: &[Component]) {
        let total: f64 = components.iter().map(|(weight, _)| weight).sum();
        let rescale = |(weight, part): &Component| (share * weight / total, part.clone());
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
        let (mut scales, mut uniforms) = (vec![1.0; count], vec![0.0; count]);
        for _ in 0..half_freedom {
            fill_uniform(rng, &mut uniforms);
            (scales.iter_mut().zip(&uniforms)).for_each(|(scale, uniform)| *scale *= uniform);
        }
        with_simd!(|simd| for scales in scales.chunks_mut(LANES) {
            let log = ln(simd, simd.load_partial(scales, 0.5));
            ((simd.splat(-(half_freedom as f64)) / log).sqrt()).store_partial(scales);
        });
        let mut points = Points::zeros(self.dim, count);
        for axis in 0..self.dim {
            let values = points.axis_mut(axis);
            fill_normal(rng, values);
            (values.iter_mut().zip(&scales)).for_each(|(value, scale)| *value *= scale);
        }
        points
    }

    pub fn log_density(&self, points: &Points) -> Vec<f64> {
        let needs_logits =
            |(_, part): &Component| part.frame().0.axes.iter().any(|&axis| axis >= self.dim);
        let with_logits = self
            .components
            .iter()
            .any(needs_logits)
            .then(|| points.with_logits());
        let points = with_logits.as_ref().unwrap_or(points);
        let (nu, dim) = (freedom(self.dim) as f64, self.dim as f64);
        let constant = ln_gamma((nu + dim) / 2.0) - ln_gamma(nu / 2.0) - dim / 2.0 * (nu * PI).ln();
        let (shift, heights) = self.heights();
        let mut sums = vec![0.0; points.len()];
        self.sum_terms(points, &heights, &mut sums, None);
        // The taller of the two kinds of density is scaled to 1.
        let (log_students, log_uniform) = (shift + constant, self.uniform_share().ln());
        let log_scale = log_students.max(log_uniform);
        let [students, uniform] = [log_students, log_uniform].map(|log| (log - log_scale).exp());
        with_simd!(|simd| for sums in sums.chunks_mut(LANES) {
            let density = simd.load_partial(sums, 1.0) * students + uniform;
            (ln(simd, density.max(simd.splat(f64::MIN_POSITIVE))) + log_scale).store_partial(sums);
        });
        sums
    }

    /// For each component, as an axis, its share of the density at points with logits.
    pub fn responsibilities(&self, points: &Points) -> Points {
        let mut terms = Points::zeros(self.components.len(), points.len());
        let mut sums = vec![0.0; points.len()];
        let heights = self.heights().1;
        self.sum_terms(points, &heights, &mut sums, Some(&mut terms));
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

    /// Moves each component's weight halfway to its share of these weighted points with logits.
    pub fn reweigh(&mut self, points: &Points, weights: &[f64]) {
        let (shares, total) = (self.responsibilities(points), weights.iter().sum::<f64>());
        for (k, (weight, _)) in self.components.iter_mut().enumerate() {
            *weight = (*weight + vecmath::dot(shares.axis(k), weights) / total) / 2.0;
        }
    }

    /// The log of the tallest component's height, and each height over that one.
    fn heights(&self) -> (f64, Vec<f64>) {
        let logs = (self.components.iter()).map(|(weight, part)| weight.ln() - part.log_volume());
        let shift = logs.clone().fold(f64::MIN, f64::max);
        (shift, logs.map(|log| (log - shift).exp()).collect())
    }

    fn sum_terms(
        &self,
        points: &Points,
        heights: &[f64],
        sums: &mut [f64],
        terms: Option<&mut Points>,
    ) {
        with_simd!(|simd| self.sum_terms_by_tiles(simd, points, heights, sums, terms));
    }

    #[inline(always)]
    fn sum_terms_by_tiles<S: Simd>(
        &self,
        simd: S,
        points: &Points,
        heights: &[f64],
        sums: &mut [f64],
        mut terms: Option<&mut Points>,
    ) {
        let n_terms = self
            .components
            .iter()
            .map(|part| part.1.frame().0.n_terms());
        let mut space = vec![[simd.zero(); VECTORS]; points.dim() + n_terms.max().unwrap_or(0)];
        let (x, scratch) = space.split_at_mut(points.dim());
        for start in (0..points.len()).step_by(TILE) {
            for (axis, tile) in x.iter_mut().enumerate() {
                *tile = load_tile(simd, points.axis(axis), start, 0.5);
            }
            let mut sum = [simd.zero(); VECTORS];
            for (k, (_, component)) in self.components.iter().enumerate() {
                let mut term = component.kernel(simd, x, scratch);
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
    use crate::proposal::basis::Basis;
    use crate::small::Cholesky;

    /// The mean of 1 / q over draws from q is the volume of the cube only if the two agree.
    #[test]
    fn draws_and_density_agree() {
        for dim in [1, 2, 3, 8] {
            let entry = |i, j| if i == j { 0.1 } else { 0.02 };
            let basis = Basis {
                axes: (0..dim).rev().map(|j| j + dim * ((j + 1) % 2)).collect(),
                bending: dim.min(3) - 1,
            };
            let (mean, scale) = (
                vec![0.1; basis.n_terms()],
                Cholesky::new(basis.n_terms(), entry),
            );
            let warped = Student::new(basis, vec![0.3; dim], &mean, &scale.unwrap());
            let plain = Student::plain(vec![0.6; dim], &Cholesky::new(dim, entry).unwrap());
            let mut mixture = StudentMixture::uniform(dim);
            mixture.add(0.8, &[(1.0, warped.into()), (2.0, plain.into())]);
            let draws = mixture.draw(200_000, &mut run_control::stream(1, 0));
            let inside = draws.select(&draws.inside_cube());
            let densities = mixture.log_density(&inside);
            let volume = densities.iter().map(|log| (-log).exp()).sum::<f64>() / 200_000.0;
            assert!((volume - 1.0).abs() < 0.012, "{dim}: {volume}");
        }
    }
}
