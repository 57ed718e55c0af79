//! The E step as the papers state it, for any covariance and any tails.
//!
//! It runs whatever the faster passes cannot, and the tests hold those equal to it. The equations
//! are those of Deleforge, Forbes and Horaud (2015): the E-Z and E-W steps of their section 5.

use std::f64::consts::TAU;

use covariance::{AnyCovariance, Covariance, Form, Pattern, ScatterSum};
use faer::{Accum, Mat, MatRef};
use vecmath::panels::{
    Buffer, Lanes, NEGLIGIBLE_NATS, Projection, Table, Whitening, gather, panels_per_step,
    squared_norms,
};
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
    /// Takes x to z = Γ^-½ (x − c).
    of_x: Whitening,
    /// Takes z to A_t (x − c).
    slopes: Table,
    /// Whitens y less that, and applies R⁻¹ Gᵀ. Here G = Σ^-½ A_w, and I + GᵀG = R Rᵀ is the
    /// posterior precision of w.
    of_y: Projection,
}

/// What one component makes of some samples.
pub(crate) struct Explained {
    /// The squared Mahalanobis distance δ of each (x, y).
    pub distances: Vec<f64>,
    /// Each v = Rᵀ E[w | x, y], whose posterior covariance is I, panel by panel.
    factors: Vec<Lanes>,
}

/// Memory for [`PlainComponent::explain`].
#[derive(Default)]
pub(crate) struct Room {
    panels: [Buffer; 5],
    stages_of_x: [Buffer; 2],
    stages_of_y: [Buffer; 2],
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
        let mean_y = component.mean_y();
        let (whitening, order) = whitening(&component.sigma, mean_y.clone());
        // A projection needs a row, even with no factors.
        let gain = Mat::from_fn(gain.nrows().max(1), order.len(), |h, j| {
            if h < gain.nrows() {
                gain[(h, order[j])]
            } else {
                0.0
            }
        });
        let slopes = dense::product(component.slopes(), component.gamma_root().as_ref());
        Ok(Self {
            mean_y,
            log_peak: component.weight.ln() - 0.5 * log_volume,
            component: component.clone(),
            of_x: component.gamma.whitening(component.c.clone()),
            slopes: Table::new(slopes.as_ref()),
            of_y: Projection::new(whitening, gain.as_ref()),
        })
    }

    /// Of the `chosen` samples of x and y, which lie end to end.
    ///
    /// δ = ‖Γ^-½ (x − c)‖² + ‖e‖² − ‖v‖², with e = Σ^-½ (y − A_t x − b) and v = R⁻¹ Gᵀ e.
    /// The last term is what Woodbury's identity takes back for the hidden factors.
    pub fn explain(&self, [x, y]: [&[f64]; 2], chosen: &[u32], room: &mut Room) -> Explained {
        let (observed, (bands, hidden)) =
            (self.component.c.len(), self.component.loadings().shape());
        let (step, height) = (panels_per_step(bands) * LANES, hidden.max(1));
        let (mut distances, mut factors) = (Vec::new(), Vec::new());
        for chosen in chosen.chunks(step) {
            let (count, [of_x, of_y, mapped, found, norms]) =
                (chosen.len().div_ceil(LANES), &mut room.panels);
            let (of_x, of_y) = (of_x.take(count * observed), of_y.take(count * bands));
            let (mapped, found) = (mapped.take(count * bands), found.take(count * height));
            let norms = norms.take(count);
            gather(x, observed, chosen, of_x);
            gather(y, bands, chosen, of_y);
            let white = self.of_x.apply(of_x, observed, &mut room.stages_of_x);
            self.slopes.multiply(white, mapped);
            vecmath::add_scaled(of_y.as_flattened_mut(), -1.0, mapped.as_flattened());
            self.of_y.apply(of_y, &mut room.stages_of_y, found, norms);
            with_simd!(|simd| for (panel, norm) in norms.iter_mut().enumerate() {
                let of_x = squared_norms(simd, &white[panel * observed..][..observed]);
                let taken_back = squared_norms(simd, &found[panel * height..][..height]);
                *norm = (of_x + simd.vector(*norm) - taken_back).to_array();
            });
            distances.extend(&norms.as_flattened()[..chosen.len()]);
            factors.extend_from_slice(found);
        }
        Explained { distances, factors }
    }
}

/// The map y ↦ Σ^-½ (y − `mean`), and the band that each of its results stands for.
fn whitening(sigma: &AnyCovariance, mean: Vec<f64>) -> (Whitening, Vec<usize>) {
    let Form::Blocks(blocks) = sigma.form() else {
        return (sigma.whitening(mean), (0..sigma.dim()).collect());
    };
    let whiteners = Vec::from_iter(blocks.blocks().map(|(own, block)| (own, block.whitener())));
    let groups = Vec::from_iter(whiteners.iter().map(|(own, map)| (*own, map.as_ref())));
    (
        Whitening::blocks(mean, &groups),
        blocks.partition().blocks().concat(),
    )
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
        let (everyone, room) = (Vec::from_iter(0..x.ncols() as u32), &mut Room::default());
        let packed = [x, y].map(vecmath::packed_columns);
        let explain = |own: &PlainComponent| own.explain([&packed[0], &packed[1]], &everyone, room);
        let explained: Vec<_> = self.components.iter().map(explain).collect();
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
        let hidden = own.component.loadings().ncols();
        let features = 1 + observed + hidden;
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
            for (out, v) in of_factors
                .iter_mut()
                .zip(&explained.factors[n / LANES * hidden..])
            {
                *out = root * v[n % LANES];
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
