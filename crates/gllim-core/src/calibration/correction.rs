//! Making posteriors as wide as the held-out errors.
//!
//! The likeliest model takes its own estimates as exact, so with few samples its posteriors are too
//! narrow, and with many bands their means are pulled toward the centre. The correction says that
//! the true x is c + G (x − c) + e, where x is the model's and e ~ N(0, E) is unrelated to y. That
//! is again a GLLiM, with L_t more hidden factors. They lie along the slopes, so y cannot tell them
//! from a change in x. The slopes are rescaled so that y keeps its law, and the components their
//! weights. A single linear map has no weights to keep: it keeps its slopes, unless it is given a G.
//! A given L_w allows no more factors, so that model only records its wider Γs, for the inverter.

use covariance::{Covariance, CovarianceKind, Floor, Full, Pattern, Scatter};
use faer::{Accum, Mat, MatRef};
use gmm::Components;
use serde::{Deserialize, Serialize};
use vecmath::dense::{self, product};
use vecmath::order::quantile;
use vecmath::packed_columns;

use crate::error::in_covariance;
use crate::local_fit::LocalFit;
use crate::model::{rescale_slopes, spectral_map};
use crate::recipe::Recipe;
use crate::{Component, Error, Gllim, Noise, Rows};

/// The central intervals that are made to cover.
const LEVEL: f64 = 0.9;
/// With this many distinct samples, posteriors that cover this much on average, and this much at
/// worst, are left as they are.
const ENOUGH_TO_PASS: usize = 100;
pub(super) const PASSING: [f64; 2] = [0.885, 0.86];
/// The shares of E that are tried as a constant, the rest being in proportion to the posterior's variance.
const CONSTANT_SHARES: [f64; 3] = [0.0, 0.5, 1.0];
/// The range in which E is sought, in posterior variances.
const EXCESS: [f64; 2] = [0.02, 1e16];
/// In a direction where y leaves more of the variance than this, it counts as leaving this.
const MOST_LEFT: f64 = 0.9;
/// With fewer distinct samples, the errors are too uncertain to count on the held-out ones' help.
const ENOUGH_TO_DISCOUNT: usize = 40;

/// One held-out sample.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Case {
    pub truth: Vec<f64>,
    pub posterior: Components,
    /// The mean of x in the model's first component.
    pub centre: Vec<f64>,
    /// The least squared distance, as a share of what χ² seldom exceeds.
    pub relative_distance: f64,
    /// The posterior mean of the squared distance, for each band.
    pub mean_distance: f64,
}

impl Case {
    pub fn mean(&self) -> Vec<f64> {
        let mut mean = vec![0.0; self.truth.len()];
        (self.posterior.iter())
            .for_each(|(weight, own, _)| vecmath::add_scaled(&mut mean, weight, own));
        mean
    }
}

/// For a component with posterior covariance V, E = T V T + diag(`constant`), where T² = diag(`relative`).
pub(super) struct Correction {
    /// G.
    gain: Option<Mat<f64>>,
    relative: Vec<f64>,
    constant: Vec<f64>,
}

/// A weight, a mean and a covariance.
type Gaussian<'a> = (f64, &'a [f64], &'a [f64]);

/// One component of one parameter's posterior.
struct Part {
    weight: f64,
    /// The truth less the mean.
    error: f64,
    /// The variance before and after the gain.
    variances: [f64; 2],
}

impl Correction {
    /// `None` if the posteriors of these `cases`, which come in `distinct` sets, need none.
    pub fn measure(
        cases: &[Case],
        is_linear: bool,
        distinct: usize,
        passing: [f64; 2],
    ) -> Option<Self> {
        let observed = cases[0].truth.len();
        let mut correction = Self {
            gain: is_linear.then(|| measure_gain(cases, distinct)).flatten(),
            relative: vec![0.0; observed],
            constant: vec![0.0; observed],
        };
        let gained = Vec::from_iter(cases.iter().map(|case| correction.posterior_of(case)));
        let wanted = wanted_coverage(distinct);
        let marginals = |l: usize| marginals(cases, gained.iter(), l);
        let coverages = Vec::from_iter((0..observed).map(|l| coverage(&marginals(l), [0.0; 2])));
        let passes = distinct >= ENOUGH_TO_PASS && reach(&coverages, passing);
        if correction.gain.is_none() && (passes || reach(&coverages, [wanted; 2])) {
            return None;
        }
        for l in (0..observed).filter(|&l| coverages[l] < wanted) {
            [correction.relative[l], correction.constant[l]] = excess(&marginals(l), wanted);
        }
        Some(correction)
    }

    /// The correction for a model of all the samples, when this one is for a `share` of them.
    pub fn for_all_samples(mut self, share: f64, distinct: usize) -> Self {
        if distinct >= ENOUGH_TO_DISCOUNT {
            (self.relative.iter_mut()).for_each(|value| *value *= share);
            (self.constant.iter_mut()).for_each(|value| *value *= share);
        }
        self
    }

    fn excess_for(&self, posterior: MatRef<'_, f64>) -> Mat<f64> {
        Mat::from_fn(posterior.nrows(), posterior.nrows(), |i, j| {
            let constant = if i == j { self.constant[i] } else { 0.0 };
            (self.relative[i] * self.relative[j]).sqrt() * posterior[(i, j)] + constant
        })
    }

    /// G C Gᵀ + `excess`.
    fn transform(&self, covariance: MatRef<'_, f64>, mut excess: Mat<f64>) -> Mat<f64> {
        match &self.gain {
            Some(gain) => {
                let half = product(gain.as_ref(), covariance);
                dense::multiply(
                    excess.as_mut(),
                    Accum::Add,
                    half.as_ref(),
                    gain.transpose(),
                    1.0,
                );
            }
            None => add_into(&mut excess, 1.0, covariance),
        }
        excess
    }

    /// The posterior that the correction aims at.
    pub fn posterior_of(&self, case: &Case) -> Components {
        let size = case.truth.len();
        let mut corrected = Components::new(size);
        for (weight, mean, covariance) in case.posterior.iter() {
            let moved = |i: usize| match &self.gain {
                Some(gain) => {
                    let terms = (0..size).map(|j| gain[(i, j)] * (mean[j] - case.centre[j]));
                    case.centre[i] + terms.sum::<f64>()
                }
                None => mean[i],
            };
            let covariance = MatRef::from_column_major_slice(covariance, size, size);
            let covariance = self.transform(covariance, self.excess_for(covariance));
            corrected.push_from(
                weight,
                (0..size).map(moved),
                &packed_columns(covariance.as_ref()),
            );
        }
        corrected
    }

    /// Each component's E.
    pub fn excesses(&self, model: &Gllim) -> Result<Vec<Mat<f64>>, Error> {
        let size = model.n_observed();
        let posteriors = model.inverter(Noise::None)?.shared_covariances();
        let excess = |matrix| self.excess_for(MatRef::from_column_major_slice(matrix, size, size));
        let mut excesses = Vec::from_iter(posteriors.chunks(size * size).map(excess));
        if model.tied().gamma() {
            let mut mean = Mat::zeros(size, size);
            for (component, excess) in model.components().iter().zip(&excesses) {
                add_into(&mut mean, component.weight, excess.as_ref());
            }
            excesses.fill(mean);
        }
        Ok(excesses)
    }

    pub fn apply(&self, model: &Gllim, recipe: &Recipe) -> Result<Gllim, Error> {
        let (size, excesses) = (model.n_observed(), self.excesses(model)?);
        if !recipe.free_factors {
            return widen_gammas(model, excesses);
        }
        let mut components = model.components().to_vec();
        let (is_mixture, mut attributes) = (components.len() > 1, model.attributes().clone());
        if is_mixture {
            attributes.fitted_gammas = components.iter().map(|it| it.gamma.clone()).collect();
        }
        let into_sigma = recipe.sigma.kind == CovarianceKind::Full
            && recipe.sigma.is_built_in()
            && !model.tied().sigma();
        for (k, (component, excess)) in components.iter_mut().zip(excesses).enumerate() {
            let before = component.clone();
            let gamma = self.transform(before.gamma.to_dense().as_ref(), excess.clone());
            let (scatter, no_floor) = (Scatter::Dense(gamma.as_ref()), vec![0.0; size]);
            component.gamma = (recipe.gamma.estimate(scatter, Floor::Clamp(&no_floor)))
                .map_err(in_covariance("Gamma", k))?;
            let spread = match &self.gain {
                Some(gain) => rescale_slopes(component, &before, gain)?,
                None if is_mixture => {
                    rescale_slopes(component, &before, &Mat::identity(size, size))?
                }
                None => {
                    let posterior = model.inverter(Noise::None)?.shared_covariances();
                    let posterior = MatRef::from_column_major_slice(&posterior, size, size);
                    noise_along_slopes(&before, posterior, excess.as_ref())?
                }
            };
            let loadings = before.along_slopes(spread.as_ref());
            if into_sigma {
                let mut sigma = product(loadings.as_ref(), loadings.transpose());
                component.sigma.add_into(sigma.as_mut(), 1.0);
                let sigma = Full::mended(sigma.nrows(), |i, j| sigma[(i, j)]);
                component.sigma = sigma.map_err(in_covariance("Sigma", k))?.into();
            } else {
                component.add_factors(loadings.as_ref());
            }
        }
        Gllim::with_attributes(components, attributes)
    }
}

/// The share of so many `distinct` cases to cover: the rank of split conformal prediction, and half
/// a standard error more, unless that alone would let the worst case set the width.
fn wanted_coverage(distinct: usize) -> f64 {
    let count = distinct as f64;
    let (rank, all_but_one) = (LEVEL * (1.0 + 1.0 / count), (count - 1.0) / count);
    let most = if rank < all_but_one { all_but_one } else { 1.0 };
    (rank + 0.15 / count.sqrt()).min(most)
}

/// The same components, to be inverted with these `excesses`, if any, added to their Γs.
pub(super) fn widen_gammas(model: &Gllim, excesses: Vec<Mat<f64>>) -> Result<Gllim, Error> {
    let (mut widened, mut gammas) = (model.clone(), Vec::new());
    for (k, (component, mut gamma)) in model.components().iter().zip(excesses).enumerate() {
        component.gamma.add_into(gamma.as_mut(), 1.0);
        let gamma = Full::mended(gamma.nrows(), |i, j| gamma[(i, j)]);
        gammas.push(gamma.map_err(in_covariance("Gamma", k))?.into());
    }
    widened.attributes_mut().widened_gammas = gammas;
    Ok(widened)
}

/// The root of the noise N along the slopes that adds E to the `posterior` covariance V, once E has
/// been added to Γ. Where Γ = I, let Q = (I − V)⁻¹. Then N = S E S + E Q E, with S² = 2 Q − I. That
/// is exact if E and V commute, and is a covariance even if they do not.
fn noise_along_slopes(
    component: &Component,
    posterior: MatRef<'_, f64>,
    excess: MatRef<'_, f64>,
) -> Result<Mat<f64>, Error> {
    let congruence = |outer: &Mat<f64>, inner: MatRef<'_, f64>| {
        product(product(outer.as_ref(), inner).as_ref(), outer.transpose())
    };
    let whitener = component.gamma.whitener();
    let [posterior, excess] = [posterior, excess].map(|matrix| congruence(&whitener, matrix));
    let q = |left: f64| (1.0 - left.min(MOST_LEFT)).recip();
    let root = spectral_map(&posterior, &|left| (2.0 * q(left) - 1.0).sqrt())?;
    let mut noise = congruence(&root, excess.as_ref());
    add_into(
        &mut noise,
        1.0,
        congruence(&excess, spectral_map(&posterior, &q)?.as_ref()).as_ref(),
    );
    spectral_map(&noise, &|value| value.max(0.0).sqrt())
}

fn add_into(total: &mut Mat<f64>, share: f64, matrix: MatRef<'_, f64>) {
    for j in 0..total.ncols() {
        vecmath::add_scaled(
            total.col_as_slice_mut(j),
            share,
            &packed_columns(matrix.subcols(j, 1)),
        );
    }
}

/// I, plus the regression of the errors on the posterior means, in which each row is shrunk by its
/// own significance. `None` if no row is significant.
fn measure_gain(cases: &[Case], distinct: usize) -> Option<Mat<f64>> {
    let (size, means) = (
        cases[0].truth.len(),
        Vec::from_iter(cases.iter().map(Case::mean)),
    );
    let freedom = distinct as f64 - (size + 1) as f64;
    if freedom < 8.0 {
        return None;
    }
    let shifts = Mat::from_fn(size, cases.len(), |l, n| means[n][l] - cases[n].centre[l]);
    let errors = Mat::from_fn(size, cases.len(), |l, n| cases[n].truth[l] - means[n][l]);
    let rows = Rows::copy_of(shifts.as_ref(), errors.as_ref()).ok()?;
    let everyone = Vec::from_iter((0..rows.len()).map(|n| (n, 1.0)));
    // Means that hardly move, as those of a constant, predict nothing.
    let square = |l: usize| means.iter().map(|mean| mean[l] * mean[l]).sum::<f64>();
    let negligible = Vec::from_iter((0..size).map(|l| 1e-24 * square(l) / cases.len() as f64));
    let fit = LocalFit::new(&rows, &everyone, Pattern::Diagonal(size), &negligible);
    let share = |l: usize| {
        let (before, after) = (
            fit.moments.squares.entry(l, l),
            fit.regression.residual.entry(l, l),
        );
        let chi_square = freedom * (before - after) / after.max(1e-12 * before);
        let by_chance = size as f64 + 2.0 * (2.0 * size as f64).sqrt();
        if before > negligible[l] && chi_square > by_chance {
            1.0 - size as f64 / chi_square
        } else {
            0.0
        }
    };
    let shares = Vec::from_iter((0..size).map(share));
    let entry = |i: usize, j: usize| f64::from(i == j) + shares[i] * fit.regression.a[(i, j)];
    (shares.iter().any(|share| *share > 0.0)).then(|| Mat::from_fn(size, size, entry))
}

impl Part {
    /// The error in sds, and the sd, with this relative and constant excess.
    fn standardised(&self, [relative, constant]: [f64; 2]) -> (f64, f64) {
        let sd = (self.variances[1] + relative * self.variances[0] + constant).sqrt();
        (self.error / sd, sd)
    }
}

/// Parameter `l` of each case, whose posterior the gain has made as `gained`.
fn marginals<'a>(
    cases: &[Case],
    gained: impl Iterator<Item = &'a Components>,
    l: usize,
) -> Vec<Vec<Part>> {
    let marginal = |(case, gained): (&Case, &Components)| {
        let part = |(before, after): (Gaussian<'_>, Gaussian<'_>)| Part {
            weight: after.0,
            error: case.truth[l] - after.1[l],
            variances: [before.2, after.2].map(|matrix| matrix[l * (gained.dim() + 1)]),
        };
        Vec::from_iter(case.posterior.iter().zip(gained.iter()).map(part))
    };
    cases.iter().zip(gained).map(marginal).collect()
}

/// Whether the `cases`' intervals, as they are, have this coverage on average and at worst.
pub(super) fn cover(cases: &[Case], passing: [f64; 2]) -> bool {
    let posteriors = || cases.iter().map(|case| &case.posterior);
    let of = |l: usize| coverage(&marginals(cases, posteriors(), l), [0.0; 2]);
    reach(&Vec::from_iter((0..cases[0].truth.len()).map(of)), passing)
}

fn reach(coverages: &[f64], [mean, worst]: [f64; 2]) -> bool {
    coverages.iter().sum::<f64>() >= mean * coverages.len() as f64
        && coverages.iter().all(|each| *each >= worst)
}

/// The share of truths in their central intervals.
fn coverage(marginals: &[Vec<Part>], excess: [f64; 2]) -> f64 {
    let is_covered = |parts: &&Vec<Part>| {
        let central = |part: &Part| {
            part.weight * libm::erf(part.standardised(excess).0 * std::f64::consts::FRAC_1_SQRT_2)
        };
        parts.iter().map(central).sum::<f64>().abs() <= LEVEL
    };
    marginals.iter().filter(is_covered).count() as f64 / marginals.len() as f64
}

/// The relative and constant excess variance that cover as is `wanted`, in the likeliest proportion.
fn excess(marginals: &[Vec<Part>], wanted: f64) -> [f64; 2] {
    let variance = |parts: &Vec<Part>| parts.iter().map(|it| it.weight * it.variances[0]).sum();
    let typical = quantile(marginals.iter().map(variance), 0.5);
    let least_that_covers = |share: f64| {
        let of_size = |size: f64| [size * (1.0 - share), size * share * typical];
        let [mut low, mut high] = EXCESS;
        for _ in 0..11 {
            let middle = (low * high).sqrt();
            match coverage(marginals, of_size(middle)) >= wanted {
                true => high = middle,
                false => low = middle,
            }
        }
        of_size(high)
    };
    // Cauchy tails keep a few wild errors from deciding.
    let log_likelihood = |excess: [f64; 2]| -> f64 {
        let density = |part: &Part| {
            let (score, sd) = part.standardised(excess);
            part.weight / (sd * (1.0 + score * score))
        };
        let of = |parts: &Vec<Part>| parts.iter().map(density).sum::<f64>().ln();
        marginals.iter().map(of).sum()
    };
    let tried = CONSTANT_SHARES
        .map(least_that_covers)
        .map(|it| (log_likelihood(it), it));
    let best = tried.into_iter().max_by(|a, b| a.0.total_cmp(&b.0));
    best.expect("there are three").1
}
