//! One choice, cross-validated.

use covariance::Covariance;
use run_control::{Observer, child_seed};
use vecmath::order::quantile;

use crate::calibration::{Folds, Scores};
use crate::model::Choice;
use crate::recipe::Recipe;
use crate::{Error, Gllim, Noise, Rows};

/// A trial runs this many iterations, the more the fewer its bands.
const ITERATIONS: [usize; 2] = [3, 12];
/// A change must raise the score by this.
pub(super) const LEAST_GAIN: f64 = 0.01;
/// A trial that scores this far below another is not pursued.
pub(super) const HOPELESS: f64 = 0.5;
/// A mixture must also beat a single map by this many standard errors.
const LEAST_ERRORS: f64 = 0.7;
/// Errors are held to this quantile, so that one or two wild ones do not make the choice.
const WILDEST: f64 = 0.99;
/// Smoothings are tried this many times apart, up to the second.
const SMOOTHING: [f64; 2] = [4.0, 4.0];
/// Squared errors within this share of each other count as equal.
const SAME_ERROR: f64 = 0.004;
/// Smoothing must raise a mixture's score by this, since a fold's smaller components need it more.
const SMOOTHED_GAIN: f64 = 0.03;

/// What the trials share.
pub(super) struct Trials<'a> {
    pub recipe: &'a Recipe,
    pub folds: Folds,
    /// The number of distinct samples.
    pub distinct: usize,
    /// Of x, and of y.
    pub variances: [Vec<f64>; 2],
    pub observer: &'a dyn Observer,
}

pub(super) struct Trial {
    /// Without its smoothing, which the trial finds.
    pub choice: Choice,
    /// L_w as it was fitted.
    pub hidden: usize,
    pub smoothing: f64,
    pub held_out: Scores,
    /// From [`scores`].
    pub scores: Vec<f64>,
}

impl Trials<'_> {
    /// Each `repeat` has starts of its own.
    pub fn run(&self, choice: Choice, repeat: u64) -> Result<Trial, Error> {
        let components = choice.components.min(self.folds.least_training());
        let mut recipe = self.recipe.with_choices(&[choice]).for_a_fold(components);
        recipe.em.max_iter = (400 / self.variances[1].len()).clamp(ITERATIONS[0], ITERATIONS[1]);
        (recipe.n_models, recipe.seed) = (1, child_seed(recipe.seed, repeat));
        let most = Rows::ample_for(components);
        let (models, hidden) = self.folds.fit(&recipe, most, self.observer)?;

        let units = recipe.smoothing_units(&self.variances[1]);
        let with_smoothing = |smoothing: f64| {
            let noise = Noise::PerBand(&sds(smoothing, &units));
            let held_out = (self.folds).test_models(&models, &recipe, noise, self.observer)?;
            let held_out = held_out.scores(self.distinct, &self.variances[0]);
            Ok::<_, Error>(Trial {
                choice,
                hidden,
                smoothing,
                scores: scores(&held_out.errors, &held_out.log_densities),
                held_out,
            })
        };
        if !recipe.free_factors || self.recipe.em.is_plain() {
            return with_smoothing(0.0);
        }
        let smoothing = self.best_smoothing(&models, &units)?;
        let smoothed = with_smoothing(smoothing)?;
        if smoothing == 0.0 {
            return Ok(smoothed);
        }
        // Better means may not be worth the wider posteriors.
        let plain = with_smoothing(0.0)?;
        let least = if components > 1 { SMOOTHED_GAIN } else { 0.0 };
        Ok(if smoothed.gain(&plain).0 > least {
            smoothed
        } else {
            plain
        })
    }

    /// The multiple of `units` to add to Σ.
    ///
    /// For one component that is ridge regression of x on y. In a mixture it also softens the
    /// weights, and keeps a band that hardly varied in a component's samples from ruling them.
    fn best_smoothing(&self, models: &[Gllim], units: &[f64]) -> Result<f64, Error> {
        let error = |smoothing: f64| {
            let noise = Noise::PerBand(&sds(smoothing, units));
            (self.folds).squared_error(models, noise, &self.variances[0], self.observer)
        };
        let mut shares = Vec::new();
        for component in models[0].components() {
            let bands = (0..units.len()).filter(|&j| units[j] > 0.0);
            shares.extend(bands.map(|j| component.sigma.entry(j, j) / units[j]));
        }
        if shares.is_empty() {
            return Ok(0.0);
        }
        let (typical, unsmoothed) = (quantile(shares, 0.5).min(1.0), error(0.0)?);
        let (mut smoothing, mut best) = (typical, (0.0, unsmoothed));
        let (mut last, mut found) = (unsmoothed, error(typical)?);
        // Upward while that does no harm, for Σ may be far below what matters.
        while found <= last * (1.0 + SAME_ERROR) {
            if found < best.1 {
                best = (smoothing, found);
            }
            smoothing *= SMOOTHING[0];
            if smoothing > SMOOTHING[1] {
                break;
            }
            (last, found) = (found, error(smoothing)?);
        }
        // If a little already did harm, less may do good: other bands have far less than is typical.
        if best.0 <= typical {
            smoothing = typical;
            for _ in 0..3 {
                smoothing /= SMOOTHING[0];
                found = error(smoothing)?;
                if found < best.1 {
                    best = (smoothing, found);
                } else if best.0 > 0.0 || found < unsmoothed * 1.1 {
                    break;
                }
            }
        }
        let helps = best.1 < unsmoothed * (1.0 - SAME_ERROR);
        Ok(if helps { best.0 } else { 0.0 })
    }
}

fn sds(smoothing: f64, units: &[f64]) -> Vec<f64> {
    units.iter().map(|unit| (smoothing * unit).sqrt()).collect()
}

pub(super) fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len().max(1) as f64
}

/// Each held-out sample's share of the score: −ln RMSE, plus half of ln p(x | y) for each
/// parameter. The first rewards the mean, and the second sharp modes where there are several.
pub(super) fn scores(errors: &[f64], log_densities: &[f64]) -> Vec<f64> {
    let width = errors.len() / log_densities.len();
    let per_column = (width.max(1) as f64).recip();
    let square = |n: usize| {
        let own = &errors[n * width..][..width];
        own.iter().map(|error| error * error).sum::<f64>() * per_column
    };
    let mut squares = Vec::from_iter((0..log_densities.len()).map(square));
    let wildest = quantile(squares.iter().copied(), WILDEST);
    // Below this share of x's variance, an error is only rounding.
    (squares.iter_mut()).for_each(|square| *square = square.min(wildest) + 1e-14);
    let (typical, pairs) = (mean(&squares), squares.iter().zip(log_densities));
    let log_typical = typical.ln();
    let score =
        |(square, log): (&f64, &f64)| 0.5 * (log * per_column - log_typical - square / typical);
    pairs.map(score).collect()
}

pub(super) fn root_mean_square(values: &[f64]) -> f64 {
    (vecmath::dot(values, values) / values.len().max(1) as f64).sqrt()
}

/// The mean gain of some `scores` over `others`, and the standard error of that.
pub(super) fn gain(scores: &[f64], others: &[f64]) -> (f64, f64) {
    let gains = scores.iter().zip(others).map(|(own, other)| own - other);
    let count = scores.len() as f64;
    let mean = gains.clone().sum::<f64>() / count;
    let squares: f64 = gains.map(|gain| (gain - mean).powi(2)).sum();
    (mean, squares.sqrt() / count)
}

impl Trial {
    /// The RMSE, in units of x's sds.
    pub fn error(&self) -> f64 {
        root_mean_square(&self.held_out.errors)
    }

    pub fn gain(&self, other: &Self) -> (f64, f64) {
        gain(&self.scores, &other.scores)
    }

    pub fn clearly_beats(&self, other: &Self) -> bool {
        let (gain, error) = self.gain(other);
        gain > LEAST_GAIN.max(LEAST_ERRORS * error)
    }
}
