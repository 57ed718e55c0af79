//! The terms in which a component is Gaussian or Student.
//!
//! Each coordinate is taken plain, which keeps a thin straight ridge straight, or through the
//! logit, which suits a posterior that is flat or pressed against a face. The leading coordinates
//! may also bend the later ones: those are then measured from a quadratic surface over them. That
//! lets one component follow a curved ridge, and changes no volume.

use crate::draws::{Moments, Points};
use crate::small::{self, Cholesky};

const MAX_BENDING: usize = 3;

/// The terms are the coordinates in order, each bending one followed by its products with itself
/// and those before it.
#[derive(Clone, Debug)]
pub(super) struct Basis {
    /// Axes of [`Points::with_logits`]: j or L + j, for each coordinate j.
    pub axes: Vec<usize>,
    /// How many of them bend the later ones.
    pub bending: usize,
}

impl Basis {
    pub fn plain(dim: usize) -> Self {
        Self {
            axes: (0..dim).collect(),
            bending: 0,
        }
    }

    /// The basis in which points with these moments are best fitted.
    pub fn choose(points: &Points, weights: &[f64], moments: &Moments, count: f64) -> Option<Self> {
        let dim = points.dim() / 2;
        let axes = most_gaussian_axes(points, weights, moments)?;
        let (order, _) = small::widest_directions(dim, MAX_BENDING, |i, j| moments.entry(i, j));
        let widest = Self {
            axes: order.iter().map(|&j| axes[j]).collect(),
            bending: MAX_BENDING.min(dim - 1),
        };
        let terms = widest
            .terms(points, &widest.origin(moments))
            .moments(weights);
        let scored = (0..=widest.bending).filter_map(|bending| {
            let axes = widest.axes.clone();
            let basis = Self { axes, bending };
            let skipped = widest.n_terms() - basis.n_terms();
            // A basis with less bending lacks the products after its own last one.
            let term = |i: usize| match (0..dim).rfind(|&p| basis.term_of(p) == i) {
                Some(position) if skipped > 0 => widest.term_of(position),
                _ => i,
            };
            let covariance = Cholesky::new(basis.n_terms(), |i, j| terms.entry(term(i), term(j)));
            Some((basis.cross_entropy(&covariance?, count)?, basis))
        });
        scored.min_by(|a, b| a.0.total_cmp(&b.0)).map(|best| best.1)
    }

    /// The position among the terms of the coordinate at this position.
    #[inline(always)]
    pub fn term_of(&self, position: usize) -> usize {
        let bending = position.min(self.bending);
        position + bending * (bending + 1) / 2
    }

    pub fn n_terms(&self) -> usize {
        self.term_of(self.axes.len())
    }

    /// The means of the coordinates, from the moments of points with logits.
    pub fn origin(&self, moments: &Moments) -> Vec<f64> {
        self.axes.iter().map(|&axis| moments.mean[axis]).collect()
    }

    /// The terms of points with logits, measured from `origin`.
    pub fn terms(&self, points: &Points, origin: &[f64]) -> Points {
        let mut terms = Points::zeros(self.n_terms(), points.len());
        for (position, &axis) in self.axes.iter().enumerate() {
            let values = points.axis(axis);
            let term = self.term_of(position);
            for (out, x) in terms.axis_mut(term).iter_mut().zip(values) {
                *out = x - origin[position];
            }
            for other in 0..self.term_of(position + 1) - term - 1 {
                let pairs = values.iter().zip(points.axis(self.axes[other]));
                let centre = (origin[position], origin[other]);
                for (out, (a, b)) in terms.axis_mut(term + 1 + other).iter_mut().zip(pairs) {
                    *out = (a - centre.0) * (b - centre.1);
                }
            }
        }
        terms
    }

    /// Half the log determinant of the coordinates, given the covariance of the terms.
    pub fn log_volume(&self, terms: &Cholesky) -> f64 {
        terms.log_pivots((0..self.axes.len()).map(|p| self.term_of(p)))
    }

    /// The fewest effective points that can be fitted.
    pub fn least_count(&self) -> f64 {
        (2 * self.n_terms() + 6) as f64
    }

    /// What a Gaussian fitted to `count` points would score on fresh ones, up to a constant.
    pub fn cross_entropy(&self, terms: &Cholesky, count: f64) -> Option<f64> {
        // A product counts twice: it has a long tail, so few points decide its coefficient.
        let parameters = |position: usize| (2 * self.term_of(position) - position + 2) as f64;
        let parameters: f64 = (0..self.axes.len()).map(parameters).sum();
        let overfit = parameters / (count - self.n_terms() as f64 - 2.0);
        (count >= self.least_count()).then(|| self.log_volume(terms) + overfit)
    }
}

/// Takes each coordinate plain or through the logit, whichever a Gaussian fits better.
fn most_gaussian_axes(points: &Points, weights: &[f64], moments: &Moments) -> Option<Vec<usize>> {
    let dim = points.dim() / 2;
    let mut slopes = vec![0.0; weights.len()];
    let mut log_slopes = vec![0.0; 2 * dim];
    for j in 0..dim {
        (slopes.iter_mut().zip(points.axis(j))).for_each(|(slope, x)| *slope = x * (1.0 - x));
        vecmath::ln_in_place(&mut slopes);
        log_slopes[dim + j] = vecmath::dot(&slopes, weights) / moments.total;
    }
    let entropy = |axes: &[usize]| {
        let stretch: f64 = axes.iter().map(|&axis| log_slopes[axis]).sum();
        let covariance = Cholesky::new(dim, |i, j| moments.entry(axes[i], axes[j]));
        covariance.map_or(f64::INFINITY, |c| c.log_pivots(0..dim) + stretch)
    };
    let starts = [0, dim].map(|first| (first..first + dim).collect::<Vec<_>>());
    let starts = starts.into_iter().map(|axes| (entropy(&axes), axes));
    let (mut least, mut axes) = starts.min_by(|a, b| a.0.total_cmp(&b.0))?;
    for j in 0..dim {
        let before = axes[j];
        axes[j] = (before + dim) % (2 * dim);
        match entropy(&axes) {
            flipped if flipped < least => least = flipped,
            _ => axes[j] = before,
        }
    }
    least.is_finite().then_some(axes)
}
