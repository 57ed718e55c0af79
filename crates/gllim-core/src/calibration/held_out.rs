//! Cross-validation.

use std::f64::consts::TAU;

use faer::{Mat, MatRef};
use gmm::Components;
use run_control::{Observer, map_blocks};

use super::correction::{Case, Correction, PASSING};
use super::levels::Levels;
use crate::data::Source;
use crate::model::{UsualDistances, allowance, hides_noise, relative_distance, strict_allowance};
use crate::recipe::Recipe;
use crate::{Error, Fold, Gllim, Noise, RowPosterior, Rows};

/// A lighter component is left out of a held-out posterior.
const LEAST_WEIGHT: f64 = 1e-4;

pub(crate) struct Folds {
    folds: Vec<Fold>,
    levels: Levels,
}

/// What the folds' models make of the samples that they did not see.
pub(crate) struct HeldOut {
    pub(super) cases: Vec<Case>,
    /// Whether each model is one linear map, whose slopes a correction may rescale.
    pub(super) is_linear: bool,
}

/// When posteriors are widened by their distance.
#[derive(Clone, Copy)]
pub(super) enum Widening {
    Always,
    IfNoiseIsHidden,
    /// If the bar for `outside` would hide noise, it is lowered instead.
    Never,
}

impl Widening {
    /// With ample samples, a single map and a mixture that is allowed no factors keep the papers' posterior.
    pub fn of(model: &Gllim, few_samples: bool, free_factors: bool) -> Self {
        if few_samples {
            Self::Always
        } else if model.n_components() > 1 && (free_factors || model.n_hidden() > 0) {
            Self::IfNoiseIsHidden
        } else {
            Self::Never
        }
    }
}

/// How well a recipe does on each held-out sample.
pub(crate) struct Scores {
    /// ln p(x | y), over x's columns that vary.
    pub log_densities: Vec<f64>,
    /// The errors of the posterior mean in those columns, in units of their sds, end to end.
    pub errors: Vec<f64>,
    /// The same before any correction, as a member of an ensemble would have them.
    pub plain_errors: Vec<f64>,
}

impl Folds {
    /// The folds that hold out `enough` of these `sets` of replicates.
    pub fn new(rows: &Rows, sets: &[Vec<usize>], enough: usize, seed: u64) -> Result<Self, Error> {
        let mut folds = rows.folds_of(sets, enough, seed)?;
        // Replicates and large data can make a fold hold out far more samples than are needed.
        let tested = 5 * enough / (2 * folds.len());
        for fold in &mut folds {
            fold.held_out = fold.held_out.thinned(tested).into_owned();
        }
        let levels = Levels::of(rows.x());
        Ok(Self { folds, levels })
    }

    /// The fewest samples that a fold trains on.
    pub fn least_training(&self) -> usize {
        let lens = self.folds.iter().map(|fold| fold.training.len());
        lens.min().unwrap_or(0)
    }

    /// Fits each fold on at `most` so many samples. If the recipe leaves L_w open, the first fold
    /// chooses it for all. That L_w is returned too, since factors may have been added.
    pub fn fit(
        &self,
        recipe: &Recipe,
        most: usize,
        observer: &dyn Observer,
    ) -> Result<(Vec<Gllim>, usize), Error> {
        let fit = |fold: &Fold, recipe: &Recipe| {
            let training = fold.training.thinned(most);
            let model = Source::of(&training, observer, |rows| recipe.fit_model(rows, observer))?;
            let hidden = model.n_hidden();
            Ok::<_, Error>((self.levels.spread(&model, recipe)?.unwrap_or(model), hidden))
        };
        let (mut recipe, mut fitted) = (recipe.clone(), Vec::new());
        if recipe.hidden.is_none() {
            fitted.push(fit(&self.folds[0], &recipe)?);
            recipe.hidden = Some(fitted[0].1);
        }
        let others = &self.folds[fitted.len()..];
        fitted.extend(map_blocks(others.len(), 1, |at| {
            fit(&others[at.start], &recipe)
        })?);
        let hidden = fitted[0].1;
        Ok((fitted.into_iter().map(|(model, _)| model).collect(), hidden))
    }

    pub fn test(&self, recipe: &Recipe, observer: &dyn Observer) -> Result<HeldOut, Error> {
        let (models, _) = self.fit(recipe, usize::MAX, observer)?;
        self.test_models(&models, recipe, Noise::None, observer)
    }

    /// Tests the `models` that `recipe` gave for the folds, with this further `noise` in Σ.
    pub fn test_models(
        &self,
        models: &[Gllim],
        recipe: &Recipe,
        noise: Noise<'_>,
        observer: &dyn Observer,
    ) -> Result<HeldOut, Error> {
        let mut all = Vec::new();
        for (model, fold) in models.iter().zip(&self.folds) {
            all.extend(cases(model, &fold.held_out, noise, observer)?);
        }
        let is_one_map = models[0].n_components() == 1;
        Ok(HeldOut {
            cases: all,
            is_linear: is_one_map && recipe.free_factors && !recipe.gamma.kind.is_diagonal(),
        })
    }

    /// The total squared error of their posterior means, in units of x's `variances`.
    pub fn squared_error(
        &self,
        models: &[Gllim],
        noise: Noise<'_>,
        variances: &[f64],
        observer: &dyn Observer,
    ) -> Result<f64, Error> {
        let mut total = 0.0;
        for (model, Fold { held_out, .. }) in models.iter().zip(&self.folds) {
            let posterior = model.invert(held_out.y(), noise, observer)?;
            let (means, truths) = (posterior.mean(), held_out.x());
            for l in (0..variances.len()).filter(|&l| variances[l] > 0.0) {
                let square = |n: usize| (means[(l, n)] - truths[(l, n)]).powi(2);
                total += (0..held_out.len()).map(square).sum::<f64>() / variances[l];
            }
        }
        Ok(total)
    }
}

fn cases(
    model: &Gllim,
    rows: &Rows,
    noise: Noise<'_>,
    observer: &dyn Observer,
) -> Result<Vec<Case>, Error> {
    let case = |row: RowPosterior<'_>| {
        let mut posterior = Components::new(model.n_observed());
        let heaviest = row.components.weights().iter().copied().fold(0.0, f64::max);
        let weighty = row
            .components
            .iter()
            .filter(|part| part.0 >= LEAST_WEIGHT * heaviest);
        let total: f64 = weighty.clone().map(|part| part.0).sum();
        for (weight, mean, covariance) in weighty {
            posterior.push_from(weight / total, mean.iter().copied(), covariance);
        }
        Case {
            truth: rows.sample(row.index).0.to_vec(),
            posterior,
            centre: model.components()[0].c.clone(),
            relative_distance: relative_distance(row.least_distance, model.n_bands()),
            mean_distance: row.mean_distance / model.n_bands() as f64,
        }
    };
    Ok((model.inverter(noise)?).map_rows(rows.y(), None, observer, case)?)
}

impl HeldOut {
    /// What one model makes of these `rows`.
    pub(super) fn of(model: &Gllim, rows: &Rows, observer: &dyn Observer) -> Result<Self, Error> {
        Ok(Self {
            cases: cases(model, rows, Noise::None, observer)?,
            is_linear: false,
        })
    }

    /// Gives the `model`, of so many `distinct` samples, its bar for `outside`, and the distances
    /// beyond which its posteriors are widened.
    pub(super) fn set_distances(&self, model: &mut Gllim, distinct: usize, widening: Widening) {
        let each = |of: fn(&Case) -> f64| Vec::from_iter(self.cases.iter().map(of));
        let (size, relative) = (model.dimensions(), each(|case| case.relative_distance));
        let mut allowance = allowance(relative.clone());
        let is_hidden = allowance.is_some_and(|it| hides_noise(it, size));
        let widens = match widening {
            Widening::Always => true,
            Widening::IfNoiseIsHidden => is_hidden,
            Widening::Never => false,
        };
        if is_hidden && !widens && size.bands > model.n_observed() {
            allowance = Some(strict_allowance(relative, size.bands));
        }
        let usual = UsualDistances::of(&each(|case| case.mean_distance), distinct);
        let attributes = model.attributes_mut();
        attributes.distance_allowance = allowance;
        attributes.usual_distances = usual.filter(|_| widens);
    }

    /// What would make the posteriors match the errors, if they do not. The samples came in
    /// `distinct` sets.
    pub(super) fn correction(&self, distinct: usize) -> Option<Correction> {
        self.correction_unless(PASSING, distinct)
    }

    /// The same, unless they have this `passing` coverage on average and at worst.
    pub(super) fn correction_unless(
        &self,
        passing: [f64; 2],
        distinct: usize,
    ) -> Option<Correction> {
        Correction::measure(
            &self.cases,
            self.is_linear,
            distinct.min(self.cases.len()),
            passing,
        )
    }

    /// The mean of ln p(x | y).
    pub fn mean_log_density(&self) -> f64 {
        let log_density = |case: &Case| case.posterior.log_density(&case.truth);
        self.cases.iter().map(log_density).sum::<f64>() / self.cases.len() as f64
    }

    /// The scores, after the correction. x's columns have these `variances`.
    pub fn scores(mut self, distinct: usize, variances: &[f64]) -> Scores {
        let varying = Vec::from_iter((0..variances.len()).filter(|&l| variances[l] > 0.0));
        let errors = |cases: &[Case]| {
            let mut errors = Vec::new();
            for case in cases {
                let mean = case.mean();
                let error = |&l: &usize| (mean[l] - case.truth[l]) / variances[l].sqrt();
                errors.extend(varying.iter().map(error));
            }
            errors
        };
        let plain_errors = errors(&self.cases);
        if let Some(correction) = self.correction(distinct) {
            (self.cases.iter_mut()).for_each(|case| case.posterior = correction.posterior_of(case));
        }
        // A truth that the posterior misses counts as one in a hundred guesses made without y.
        let guess = varying
            .iter()
            .map(|&l| -0.5 * ((TAU * variances[l]).ln() + 1.0));
        let least = guess.sum::<f64>() + 0.01f64.ln();
        let log_density = |case: &Case| {
            let mut posterior = Components::new(varying.len().max(1));
            for (weight, mean, covariance) in case.posterior.iter().filter(|_| !varying.is_empty())
            {
                let all = MatRef::from_column_major_slice(covariance, mean.len(), mean.len());
                let part = Mat::from_fn(varying.len(), varying.len(), |i, j| {
                    all[(varying[i], varying[j])]
                });
                let mean = varying.iter().map(|&l| mean[l]);
                posterior.push_from(weight, mean, &vecmath::packed_columns(part.as_ref()));
            }
            let truth = Vec::from_iter(varying.iter().map(|&l| case.truth[l]));
            let found = (!truth.is_empty()).then(|| posterior.log_density(&truth));
            found.map_or(least, |found| found.max(least))
        };
        Scores {
            log_densities: self.cases.iter().map(log_density).collect(),
            errors: errors(&self.cases),
            plain_errors,
        }
    }
}
