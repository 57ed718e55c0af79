//! The other kernels and noise levels that few rows allow, and the intervals that follow.
//!
//! A Markov chain draws lengthscales from their posterior under the exact Gaussian process. Each
//! draw gives a regression of its own, and a prediction's variance is the mean square of its error
//! under those.

use faer::{Mat, MatMut, MatRef};
use inducing_offline::regression::FeatureMap;
use kernels::Kernel;
use rand::RngExt;
use run_control::{Observer, Quiet, Stage, Stream, map_blocks, stream};
use serde::{Deserialize, Serialize};
use vecmath::dense::{cholesky_in_place, cholesky_log_det, solve_lower};

use crate::error::Error;
use crate::posterior::{Held, NOISE_RATIOS, Posterior, Variances, log_ratio_prior};
use crate::sums::Sums;

/// The chains, and the draws that each gives.
const CHAINS: usize = 4;
const DRAWS: usize = 8;
/// The steps between two draws for each parameter, and their limit.
const STEPS: usize = 4;
const MOST_STEPS: usize = 100;
/// The sd of the normal prior on a log lengthscale, about the typical one.
const PRIOR_SD: f64 = 1.5;

/// The settings of a fit on rows too few to settle the kernel and the noise.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Unsettled {
    pub held: Held,
    /// The logarithms of the fitted lengthscales over the typical ones, where a chain starts.
    pub offsets: Vec<f64>,
    pub seed: u64,
}

/// A regression that the rows allow as well as the fitted one.
#[derive(Clone, Debug)]
pub(crate) struct Alternative {
    /// The factors on the inputs, before the fitted kernel sees them.
    stretch: Vec<f64>,
    map: FeatureMap,
    posterior: Posterior,
    variances: Vec<Variances>,
}

impl Unsettled {
    /// Draws, while the sums hold their rows. With more rows than that, only the fitted kernel is
    /// left, with the variances that suit them all, widened as in Akaike's final prediction error.
    pub fn alternatives(
        &self,
        (kernel, map): (&dyn Kernel, &FeatureMap),
        sums: &Sums,
        observer: &dyn Observer,
    ) -> Result<Vec<Alternative>, Error> {
        let Some([x, y]) = &sums.rows else {
            let stretch = vec![1.0; self.offsets.len()];
            let mut only = self.alternative(stretch, map.clone(), sums, None)?;
            let fitted = self.held[0].map_or(self.offsets.len(), |_| 0);
            let share = (fitted as f64 / sums.regression.count as f64).min(0.5);
            for own in &mut only.variances {
                *own = own.times((1.0 + share) / (1.0 - share));
            }
            return Ok(vec![only]);
        };
        let (quiet, means) = (Quiet(observer), sums.means());
        let varies = |&i: &usize| y.row(i).iter().any(|&value| value != y[(i, 0)]);
        let varying = Vec::from_iter((0..y.nrows()).filter(varies));
        let chain = Chain {
            fit: self,
            kernel,
            x: x.as_ref(),
            y: Mat::from_fn(y.ncols(), varying.len(), |j, i| {
                y[(varying[i], j)] - means[varying[i]]
            }),
            unit: sums.mean_variance(),
        };
        let (stage, origins) = (Stage::begin(&quiet, "", 0)?, vec![0.0; y.nrows()]);
        let chains = map_blocks(CHAINS, 1, |number| {
            let rng = &mut stream(self.seed, number.start as u64);
            let mut found = Vec::new();
            for stretch in chain.draws(rng, observer)? {
                let x = stretched(x.as_ref(), &stretch);
                let map = FeatureMap::new(kernel, x.as_ref(), &quiet)?;
                let sums = Sums::of(kernel, &map, &origins, [x.as_ref(), y.as_ref()], &stage)?;
                found.push(self.alternative(stretch, map, &sums, Some(rng.random()))?);
            }
            Ok::<_, Error>(found)
        })?;
        Ok(chains.into_iter().flatten().collect())
    }

    /// Its noise ratios lie at this `level` of their posteriors, or else at their peaks.
    fn alternative(
        &self,
        stretch: Vec<f64>,
        map: FeatureMap,
        sums: &Sums,
        level: Option<f64>,
    ) -> Result<Alternative, Error> {
        let spectrum = sums.centred().spectrum().ok_or(Error::Indefinite)?;
        let variances = Variances::of_outputs(sums, &spectrum, self.held, level);
        Ok(Alternative {
            posterior: Posterior::new(&map, &spectrum, &variances),
            stretch,
            map,
            variances,
        })
    }
}

/// Writes the mean squared errors (D, n) of `means`, which are less the outputs' own means.
pub(crate) fn squared_errors(
    alternatives: &[Alternative],
    kernel: &dyn Kernel,
    (first, x): (usize, MatRef<f64>),
    (means, noise_share): (MatRef<f64>, f64),
    mut out: MatMut<f64>,
) -> Result<(), Error> {
    let [mut own, mut left] = [(); 2].map(|()| Mat::zeros(out.nrows(), out.ncols()));
    out.fill(0.0);
    for other in alternatives {
        let x = stretched(x, &other.stretch);
        let (at, room) = ((first, x.as_ref()), Some(left.as_mut()));
        (other.posterior).predict(kernel, &other.map, at, own.as_mut(), room)?;
        for j in 0..out.ncols() {
            for (i, Variances { factor, noise }) in other.variances.iter().enumerate() {
                let gap = own[(i, j)] - means[(i, j)];
                let square = gap * gap + factor * left[(i, j)] + noise_share * noise;
                out[(i, j)] += square / alternatives.len() as f64;
            }
        }
    }
    Ok(())
}

fn stretched(x: MatRef<f64>, stretch: &[f64]) -> Mat<f64> {
    Mat::from_fn(x.nrows(), x.ncols(), |axis, j| x[(axis, j)] * stretch[axis])
}

/// Metropolis steps in one parameter at a time: the logarithms of the lengthscales over the typical
/// ones, and last that of a noise ratio which the outputs share.
struct Chain<'a> {
    fit: &'a Unsettled,
    kernel: &'a dyn Kernel,
    x: MatRef<'a, f64>,
    /// The outputs that vary (N, D), less their means.
    y: Mat<f64>,
    /// The kernel's typical variance.
    unit: f64,
}

impl Chain<'_> {
    /// Each draw's stretch.
    fn draws(&self, rng: &mut Stream, observer: &dyn Observer) -> Result<Vec<Vec<f64>>, Error> {
        let dimension = self.x.nrows();
        if self.fit.held[0].is_some() || self.y.ncols() == 0 {
            return Ok(vec![vec![1.0; dimension]; DRAWS]);
        }
        let mut at = self.fit.offsets.clone();
        at.push(-4.0);
        let (mut density, mut draws) = (self.log_density(&at), Vec::new());
        let steps = (STEPS * at.len()).min(MOST_STEPS);
        // The first steps only leave the start behind.
        for step in 0..(DRAWS + 2) * steps {
            let (axis, mut next) = (step % at.len(), at.clone());
            // Steps of many sizes suit a parameter that is well known, and one that is not.
            let size = 0.2 * 25f64.powf(rng.random()) * if axis < dimension { 1.0 } else { 3.0 };
            next[axis] += size * rng.random_range(-1.0..1.0);
            let found = self.log_density(&next);
            if found - density > rng.random::<f64>().ln() {
                (at, density) = (next, found);
            }
            if (step + 1) % steps == 0 && step >= 2 * steps {
                draws.push(self.stretch(&at));
                observer.check()?;
            }
        }
        Ok(draws)
    }

    fn stretch(&self, at: &[f64]) -> Vec<f64> {
        let both = self.fit.offsets.iter().zip(at);
        both.map(|(fitted, own)| (fitted - own).exp()).collect()
    }

    /// The outputs count as one together, since they may well repeat each other.
    fn log_density(&self, at: &[f64]) -> f64 {
        let (count, log_ratio) = (self.x.ncols(), at[self.x.nrows()]);
        let (x, ratio) = (stretched(self.x, &self.stretch(at)), log_ratio.exp());
        let mut lower = Mat::zeros(count, count);
        self.kernel.block(x.as_ref(), x.as_ref(), lower.as_mut());
        (0..count).for_each(|i| lower[(i, i)] += ratio * self.unit);
        let is_possible = (NOISE_RATIOS[0]..NOISE_RATIOS[1]).contains(&ratio);
        if !is_possible || cholesky_in_place(lower.as_mut()).is_err() {
            return f64::NEG_INFINITY;
        }
        let mut white = self.y.clone();
        solve_lower(lower.as_ref(), white.as_mut());
        let deviance = |j: usize| {
            let misfit = vecmath::dot(white.col_as_slice(j), white.col_as_slice(j));
            let factor = self.fit.held[1].map_or(misfit, |noise| noise / (ratio * self.unit));
            (count - 1) as f64 * factor.ln() + misfit / factor
        };
        let deviance = (0..white.ncols()).map(deviance).sum::<f64>() / white.ncols() as f64;
        let lengths = at[..x.nrows()].iter().map(|at| (at / PRIOR_SD).powi(2));
        log_ratio_prior(log_ratio)
            - 0.5 * (deviance + cholesky_log_det(lower.as_ref()) + lengths.sum::<f64>())
    }
}
