//! The E step as the papers state it, for any covariance and any tails.
//!
//! It runs whatever the faster passes cannot, and the tests hold those equal to it. The equations
//! are those of Deleforge, Forbes and Horaud (2015): the E-Z and E-W steps of their section 5.

use std::f64::consts::TAU;

use covariance::{Covariance, Form, Pattern, ScatterSum};
use faer::{Accum, Mat, MatRef};
use vecmath::panels::NEGLIGIBLE_NATS;
use vecmath::{LANES, Simd, Vector, dense, with_simd};

use super::sums::ComponentSums;
use super::{Samples, Sums};
use crate::model::map_components;
use crate::student::Student;
use crate::{Component, Error, Gllim};

/// A block of samples has about this many values, so that it stays in cache.
const BLOCK_VALUES: usize = 1 << 14;

/// One component, factored.
pub(crate) struct PlainComponent {
    component: Component,
    mean_y: Vec<f64>,
    /// ln π − ½ ln |2π Γ| − ½ ln |2π (Σ + A_w A_wᵀ)|.
    log_peak: f64,
    /// R⁻¹ Gᵀ, with G = Σ^-½ A_w and I + GᵀG = R Rᵀ, the posterior precision of w.
    gain: Mat<f64>,
    /// Γ^-½, and Σ^-½ if Σ is full: a product is quicker than a triangular solve.
    whiteners: (Mat<f64>, Option<Mat<f64>>),
}

/// What one component makes of some samples.
pub(crate) struct Explained {
    /// The squared Mahalanobis distance δ of each (x, y).
    pub distances: Vec<f64>,
    /// Each v = Rᵀ E[w | x, y], whose posterior covariance is I.
    factors: Mat<f64>,
}

impl PlainComponent {
    pub fn new(component: &Component) -> Result<Self, Error> {
        let mut white = component.loadings().to_owned();
        component.sigma.whiten(white.as_mut());
        let root = factor_precision_root(white.as_ref())?;
        let mut gain = white.transpose().to_owned();
        dense::solve_lower(root.as_ref(), gain.as_mut());
        let log_volume = component.gamma.log_det()
            + component.sigma.log_det()
            + dense::cholesky_log_det(root.as_ref())
            + (component.c.len() + component.b.len()) as f64 * TAU.ln();
        Ok(Self {
            mean_y: component.mean_y(),
            log_peak: component.weight.ln() - 0.5 * log_volume,
            component: component.clone(),
            whiteners: (
                component.gamma.whitener(),
                matches!(component.sigma.form(), Form::Dense { .. })
                    .then(|| component.sigma.whitener()),
            ),
            gain,
        })
    }

    /// δ = ‖Γ^-½ (x − c)‖² + ‖e‖² − ‖v‖², with e = Σ^-½ (y − A_t x − b) and v = R⁻¹ Gᵀ e.
    /// The last term is what Woodbury's identity takes back for the hidden factors.
    pub fn explain(&self, x: MatRef<'_, f64>, y: MatRef<'_, f64>) -> Explained {
        let component = &self.component;
        let (of_x, mut of_y) = (centred(x, &component.c), centred(y, &self.mean_y));
        let slopes = component.slopes();
        dense::multiply(of_y.as_mut(), Accum::Add, slopes, of_x.as_ref(), -1.0);
        let of_x = dense::product(self.whiteners.0.as_ref(), of_x.as_ref());
        match &self.whiteners.1 {
            Some(whitener) => of_y = dense::product(whitener.as_ref(), of_y.as_ref()),
            None => component.sigma.whiten(of_y.as_mut()),
        }
        let factors = dense::product(self.gain.as_ref(), of_y.as_ref());
        let mut distances = vec![0.0; x.ncols()];
        for (sign, part) in [(1.0, &of_x), (1.0, &of_y), (-1.0, &factors)] {
            add_squared_lengths(&mut distances, sign, part);
        }
        Explained { distances, factors }
    }
}

fn add_squared_lengths(totals: &mut [f64], sign: f64, columns: &Mat<f64>) {
    let totals = if columns.nrows() == 0 {
        &mut []
    } else {
        totals
    };
    with_simd!(|simd| for (n, total) in totals.iter_mut().enumerate() {
        let mut squares = simd.zero();
        for part in columns.col_as_slice(n).chunks(LANES) {
            let part = simd.load_partial(part, 0.0);
            squares = part.mul_add(part, squares);
        }
        *total += sign * squares.sum();
    });
}

fn centred(values: MatRef<'_, f64>, centre: &[f64]) -> Mat<f64> {
    let mut out = values.to_owned();
    with_simd!(|_simd| for n in 0..out.ncols() {
        for (value, centre) in out.col_as_slice_mut(n).iter_mut().zip(centre) {
            *value -= centre;
        }
    });
    out
}

/// The Cholesky factor R of I + GᵀG, the posterior precision of the hidden factors, given the
/// whitened loadings G.
pub(crate) fn factor_precision_root(white: MatRef<'_, f64>) -> Result<Mat<f64>, Error> {
    let mut root = Mat::identity(white.ncols(), white.ncols());
    dense::multiply(root.as_mut(), Accum::Add, white.transpose(), white, 1.0);
    dense::cholesky_in_place(root.as_mut()).map_err(|_| Error::Likelihood)?;
    Ok(root)
}

pub(crate) struct Plain {
    components: Vec<PlainComponent>,
    /// Empty for Gaussian components.
    tails: Vec<Student>,
}

/// Some samples, shared among the components.
pub(crate) struct Weighed<'a> {
    x: MatRef<'a, f64>,
    y: MatRef<'a, f64>,
    explained: Vec<Explained>,
    /// For each Student component, each sample's ln(1 + δ/ν).
    log_spreads: Vec<Vec<f64>>,
    /// r (K, n).
    responsibilities: Mat<f64>,
    log_likelihoods: Vec<f64>,
}

impl Plain {
    pub fn new(model: &Gllim) -> Result<Self, Error> {
        let mut components = map_components(model, |_, each| PlainComponent::new(each))?;
        let tails = model.students(model.n_observed() + model.n_bands());
        for (component, student) in components.iter_mut().zip(&tails) {
            component.log_peak += student.log_peak_ratio();
        }
        Ok(Self { components, tails })
    }

    /// r_k ∝ π_k p(x, y | k).
    pub fn weigh<'a>(&self, x: MatRef<'a, f64>, y: MatRef<'a, f64>) -> Weighed<'a> {
        let explained: Vec<_> = self.components.iter().map(|it| it.explain(x, y)).collect();
        let log_spreads = |(student, explained): (&Student, &Explained)| {
            let spread = |distance: &f64| 1.0 + distance.abs() / student.degrees;
            let mut spreads = Vec::from_iter(explained.distances.iter().map(spread));
            vecmath::ln_in_place(&mut spreads);
            spreads
        };
        let log_spreads = Vec::from_iter(self.tails.iter().zip(&explained).map(log_spreads));
        let log_joint = |k: usize, n: usize| {
            let distance = explained[k].distances[n];
            let fall = match self.tails.get(k) {
                Some(student) if distance.is_finite() => student.power() * log_spreads[k][n],
                _ => 0.5 * distance,
            };
            self.components[k].log_peak - fall
        };
        let mut responsibilities = Mat::from_fn(explained.len(), x.ncols(), log_joint);
        let normalise = |n| vecmath::softmax_in_place(responsibilities.col_as_slice_mut(n));
        Weighed {
            log_likelihoods: (0..x.ncols()).map(normalise).collect(),
            x,
            y,
            explained,
            log_spreads,
            responsibilities,
        }
    }

    /// Component k's sums, with the entries of the squares that are in `pattern`.
    pub fn sums_of(&self, k: usize, weighed: &Weighed<'_>, pattern: Pattern) -> ComponentSums {
        let (own, explained) = (&self.components[k], &weighed.explained[k]);
        let (observed, bands) = (weighed.x.nrows(), weighed.y.nrows());
        let features = 1 + observed + explained.factors.nrows();
        let (shares, least) = (weighed.responsibilities.row(k), (-NEGLIGIBLE_NATS).exp());
        let members: Vec<usize> = (0..shares.ncols()).filter(|&n| shares[n] > least).collect();

        // Each column is √(r u) times (1, x − c, v, y − A c − b).
        let (mut scaled, mut tails) = (Mat::zeros(features + bands, members.len()), [0.0; 2]);
        let [x, y] = [weighed.x, weighed.y].map(vecmath::packed_columns);
        with_simd!(|_simd| for (i, &n) in members.iter().enumerate() {
            let mut weight = shares[n];
            if let Some(student) = self.tails.get(k) {
                tails[0] += weight;
                tails[1] += weight * weighed.log_spreads[k][n];
                weight *= student.mean_weight(explained.distances[n]);
            }
            let (root, column) = (weight.sqrt(), scaled.col_as_slice_mut(i));
            let (of_known, rest) = column.split_at_mut(1 + observed);
            let (of_factors, of_y) = rest.split_at_mut(features - 1 - observed);
            of_known[0] = root;
            for (out, values, centre) in [
                (&mut of_known[1..], &x[n * observed..], &own.component.c),
                (of_y, &y[n * bands..], &own.mean_y),
            ] {
                for ((out, value), centre) in out.iter_mut().zip(values).zip(centre) {
                    *out = root * (value - centre);
                }
            }
            for (out, v) in of_factors.iter_mut().zip(explained.factors.col_as_slice(n)) {
                *out = root * v;
            }
        });
        let (of_features, of_y) = scaled.as_ref().split_at_row(features);
        let mut squares = ScatterSum::zeros(pattern);
        squares.add_outer(1.0, of_y);
        ComponentSums {
            cross: dense::product(scaled.as_ref(), of_features.transpose()),
            squares,
            tails: self.tails.get(k).map(|_| tails),
        }
    }

    fn block_len(samples: Samples<'_>) -> usize {
        (BLOCK_VALUES / samples.y.nrows()).clamp(128, 1024)
    }

    pub(super) fn gather(&self, samples: Samples<'_>, sums: &mut Sums) -> Result<(), Error> {
        let block_len = Self::block_len(samples);
        let task = |range: std::ops::Range<usize>| {
            let mut total = sums.clone();
            for first in range.clone().step_by(block_len) {
                let [x, y] = samples.part(first..range.end.min(first + block_len))?;
                let weighed = self.weigh(x, y);
                total.log_likelihood += weighed.log_likelihoods.iter().sum::<f64>();
                for (k, own) in self.components.iter().enumerate() {
                    let pattern = Pattern::of(&own.component.sigma);
                    total.add_component(k, &self.sums_of(k, &weighed, pattern));
                }
            }
            Ok::<_, Error>(total)
        };
        let merge = |mut left: Sums, right| {
            left.add(&right).expect("both come from one model");
            left
        };
        let task_len = samples.task_len(4 * block_len);
        *sums = run_control::reduce_blocks(samples.len(), task_len, task, merge)?;
        Ok(())
    }

    pub(super) fn log_likelihood(&self, samples: Samples<'_>) -> Result<Vec<f64>, Error> {
        let blocks = run_control::map_blocks(samples.len(), Self::block_len(samples), |range| {
            let [x, y] = samples.part(range)?;
            Ok::<_, Error>(self.weigh(x, y).log_likelihoods)
        })?;
        Ok(blocks.concat())
    }
}
