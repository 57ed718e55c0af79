//! Priors whose quantiles are slow to find, and so are tabulated once.

use std::f64::consts::TAU;

use libm::lgamma;
use vecmath::{LANES, Simd, Vector, exp, with_simd};

use super::bounded::check_bounds;
use super::spline::Spline;
use super::tabulated::Link;
use super::{AnyPrior, Normal, Tabulated, through_scores};
use crate::checks::{require, require_positive};
use crate::normal::{cdf, score_of_tails};
use crate::{Coordinate, Error, Prior};

fn check_shape(name: &'static str, shape: f64) -> Result<(), Error> {
    let valid = (1e-3..=1e7).contains(&shape);
    require(valid, name, "from 0.001 to 10,000,000", shape)
}

/// The quantiles of the log odds of a Beta(a, b) variable.
fn log_odds(a: f64, b: f64) -> Spline {
    let log_beta = lgamma(a) + lgamma(b) - lgamma(a + b);
    let log_density =
        |t: f64| a * t.min(0.0) - b * t.max(0.0) - (a + b) * (-t.abs()).exp().ln_1p() - log_beta;
    Spline::of_density(&log_density, (a / b).ln(), (1.0 / a + 1.0 / b).sqrt())
}

/// A beta distribution, stretched between two bounds.
#[derive(Clone, Debug, PartialEq)]
pub struct Beta {
    shapes: [f64; 2],
    link: Link,
    spline: Spline,
}

impl Beta {
    /// With a density proportional to (x − low)^(a − 1) (high − x)^(b − 1).
    pub fn new(a: f64, b: f64, low: f64, high: f64) -> Result<Self, Error> {
        check_shape("a", a)?;
        check_shape("b", b)?;
        check_bounds(low, high)?;
        Ok(Self {
            shapes: [a, b],
            link: Link::Between(low, high),
            spline: log_odds(a, b),
        })
    }
}

impl Prior for Beta {
    through_scores!();

    fn scores_to_physical(&self, values: &mut [f64]) {
        self.spline.apply(values);
        self.link.to_physical(values);
    }

    fn to_scores(&self, values: &mut [f64]) {
        self.link.to_line(values);
        self.spline.invert(values);
    }

    fn support(&self, _: usize) -> [f64; 2] {
        self.link.support()
    }

    fn stored(&self) -> Result<AnyPrior, Error> {
        let ([a, b], [low, high]) = (self.shapes, self.support(0));
        Ok(AnyPrior::Beta { a, b, low, high })
    }
}

/// A gamma distribution.
#[derive(Clone, Debug, PartialEq)]
pub struct Gamma {
    shape: f64,
    scale: f64,
    logarithm: Spline,
}

impl Gamma {
    /// With a density proportional to x^(shape − 1) exp(−x / scale).
    pub fn new(shape: f64, scale: f64) -> Result<Self, Error> {
        check_shape("shape", shape)?;
        require_positive("scale", scale)?;
        let (log_gamma, log_scale) = (lgamma(shape), scale.ln());
        let log_density = |t: f64| shape * (t - log_scale) - (t - log_scale).exp() - log_gamma;
        let (mode, width) = (shape.ln() + log_scale, shape.max(1.0).sqrt().recip());
        Ok(Self {
            shape,
            scale,
            logarithm: Spline::of_density(&log_density, mode, width),
        })
    }
}

impl Prior for Gamma {
    through_scores!();

    fn scores_to_physical(&self, values: &mut [f64]) {
        self.logarithm.apply(values);
        vecmath::exp_in_place(values);
    }

    fn to_scores(&self, values: &mut [f64]) {
        vecmath::ln_in_place(values);
        self.logarithm.invert(values);
    }

    fn support(&self, _: usize) -> [f64; 2] {
        [0.0, f64::INFINITY]
    }

    fn stored(&self) -> Result<AnyPrior, Error> {
        let Self { shape, scale, .. } = *self;
        Ok(AnyPrior::Gamma { shape, scale })
    }
}

/// A Gaussian that is cut off at one or two bounds.
#[derive(Clone, Debug, PartialEq)]
pub struct TruncatedNormal {
    mean: f64,
    sd: f64,
    table: Tabulated,
}

impl TruncatedNormal {
    /// With this mean and standard deviation before the cut. Either bound may be infinite.
    pub fn new(mean: f64, sd: f64, low: f64, high: f64) -> Result<Self, Error> {
        Normal::new(mean, sd)?;
        require(low < high, "each pair of bounds", "rising", [low, high])?;
        let [a, b] = [low, high].map(|bound| (bound - mean) / sd);
        let valid = a < 30.0 && b > -30.0 && b - a > 1e-6;
        let expected = "over a millionth of an sd apart, and reach within 30 sds of the mean";
        require(valid, "the bounds", expected, [low, high])?;
        let mass = if a > 0.0 {
            cdf(-a) - cdf(-b)
        } else {
            cdf(b) - cdf(a)
        };
        let quantile = |z: f64| {
            let (below, above) = (mass * cdf(z), mass * cdf(-z));
            // Beside a bound the density is flat, and a difference of scores would have no digits.
            let gap = |mass: f64, bound: f64| mass * TAU.sqrt() * (0.5 * bound * bound).exp();
            match (gap(below, a), gap(above, b)) {
                (gap @ ..1e-8, _) => low + sd * gap,
                (_, gap @ ..1e-8) => high - sd * gap,
                _ => mean + sd * score_of_tails(cdf(a) + below, cdf(-b) + above),
            }
        };
        let quantiles = Tabulated::scores().into_iter().map(quantile).collect();
        let table = Tabulated::new([low, high], Coordinate::Score, quantiles)?;
        Ok(Self { mean, sd, table })
    }
}

impl Prior for TruncatedNormal {
    through_scores!();

    fn scores_to_physical(&self, values: &mut [f64]) {
        self.table.scores_to_physical(values);
    }

    fn to_scores(&self, values: &mut [f64]) {
        self.table.to_scores(values);
    }

    fn support(&self, _: usize) -> [f64; 2] {
        self.table.support(0)
    }

    fn stored(&self) -> Result<AnyPrior, Error> {
        let (Self { mean, sd, .. }, [low, high]) = (self, self.support(0));
        Ok(AnyPrior::TruncatedNormal {
            mean: *mean,
            sd: *sd,
            low: low.is_finite().then_some(low),
            high: high.is_finite().then_some(high),
        })
    }
}

/// Positive fractions that sum to 1.
///
/// Each fraction but the last takes a beta-distributed share of what those before it left (stick
/// breaking), so the last axis of the cube is not used.
#[derive(Clone, Debug, PartialEq)]
pub struct Dirichlet {
    alpha: Vec<f64>,
    shares: Vec<Spline>,
}

impl Dirichlet {
    /// With these concentrations. Ones make all mixtures equally likely.
    pub fn new(alpha: Vec<f64>) -> Result<Self, Error> {
        let valid = (2..=10_000).contains(&alpha.len());
        require(
            valid,
            "the number of fractions",
            "from 2 to 10,000",
            alpha.len(),
        )?;
        alpha.iter().try_for_each(|&a| check_shape("alpha", a))?;
        check_shape("the sum of alpha", alpha.iter().sum())?;
        let share = |i: usize| log_odds(alpha[i], alpha[i + 1..].iter().sum());
        Ok(Self {
            shares: (0..alpha.len() - 1).map(share).collect(),
            alpha,
        })
    }

    /// Each axis that is used, with its share's quantiles; and the last axis.
    fn split<'a>(
        &'a self,
        values: &'a mut [f64],
    ) -> (
        impl DoubleEndedIterator<Item = (&'a mut [f64], &'a Spline)>,
        &'a mut [f64],
    ) {
        let count = values.len() / self.alpha.len();
        let (leading, last) = values.split_at_mut(count * self.shares.len());
        (
            leading.chunks_exact_mut(count.max(1)).zip(&self.shares),
            last,
        )
    }
}

impl Prior for Dirichlet {
    through_scores!();

    fn n_parameters(&self) -> usize {
        self.alpha.len()
    }

    fn n_free(&self) -> usize {
        self.shares.len()
    }

    fn scores_to_physical(&self, values: &mut [f64]) {
        let (axes, left) = self.split(values);
        left.fill(1.0);
        for (axis, share) in axes {
            share.apply(axis);
            with_simd!(
                |simd| for (axis, left) in axis.chunks_mut(LANES).zip(left.chunks_mut(LANES)) {
                    let log_odds = simd.load_partial(axis, 0.0);
                    let (odds, minor) = (exp(simd, -log_odds.abs()), log_odds.lt(simd.zero()));
                    let larger = simd.load_partial(left, 1.0) / (odds + 1.0);
                    (larger * odds).keep(minor, larger).store_partial(axis);
                    larger.keep(minor, larger * odds).store_partial(left);
                }
            );
        }
    }

    fn to_scores(&self, values: &mut [f64]) {
        let (axes, later) = self.split(values);
        for (axis, share) in axes.rev() {
            for (x, later) in axis.iter_mut().zip(later.iter_mut()) {
                // Where nothing is left to share, any share will do.
                let odds = if *x + *later == 0.0 { 1.0 } else { *x / *later };
                (*x, *later) = (odds.ln(), *later + *x);
            }
            share.invert(axis);
        }
        later.fill(0.0);
    }

    fn support(&self, _: usize) -> [f64; 2] {
        [0.0, 1.0]
    }

    fn stored(&self) -> Result<AnyPrior, Error> {
        let alpha = self.alpha.clone();
        Ok(AnyPrior::Dirichlet { alpha })
    }
}
