//! Cross-validation.

use std::f64::consts::TAU;

use faer::{Mat, MatRef};
use gmm::Components;
use run_control::{Observer, map_blocks};

use super::correction::{Case, Correction};
use super::levels::Levels;
use crate::data::Source;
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
    /// The models' L_w, before any factors were added.
    pub hidden: usize,
    /// Whether each model is one linear map with a full Γ.
    pub(super) is_linear: bool,
}

/// How well a recipe does on each held-out sample.
pub(crate) struct Scores {
    /// ln p(x | y), for each of x's columns that vary.
    pub log_densities: Vec<f64>,
    /// The squared error of the posterior mean, as a share of x's variance.
    pub errors: Vec<f64>,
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

    /// Fits each fold on at `most` so many samples, and tests it. If the recipe leaves L_w open,
    /// the first fold chooses it for all.
    pub fn test(
        &self,
        recipe: &Recipe,
        most: usize,
        observer: &dyn Observer,
    ) -> Result<HeldOut, Error> {
        let test = |fold: &Fold, recipe: &Recipe| {
            let training = fold.training.thinned(most);
            let model = Source::of(&training, observer, |rows| recipe.fit_model(rows, observer))?;
            let spread = self.levels.spread(&model, recipe)?;
            let cases = cases(spread.as_ref().unwrap_or(&model), &fold.held_out, observer)?;
            Ok::<_, Error>((model.n_hidden(), cases))
        };
        let (mut recipe, mut tested) = (recipe.clone(), Vec::new());
        if recipe.hidden.is_none() {
            tested.push(test(&self.folds[0], &recipe)?);
            recipe.hidden = Some(tested[0].0);
        }
        let others = &self.folds[tested.len()..];
        tested.extend(map_blocks(others.len(), 1, |at| {
            test(&others[at.start], &recipe)
        })?);
        Ok(HeldOut {
            hidden: tested[0].0,
            cases: tested.into_iter().flat_map(|(_, cases)| cases).collect(),
            is_linear: recipe.components == 1 && !recipe.gamma.kind.is_diagonal(),
        })
    }
}

fn cases(model: &Gllim, rows: &Rows, observer: &dyn Observer) -> Result<Vec<Case>, Error> {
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
            relative_distance: row.relative_distance,
        }
    };
    Ok((model.inverter(Noise::None)?).map_rows(rows.y(), None, observer, case)?)
}

impl HeldOut {
    pub(super) fn relative_distances(&self) -> Vec<f64> {
        self.cases
            .iter()
            .map(|case| case.relative_distance)
            .collect()
    }

    /// What would make the posteriors match the errors, if they do not. The samples came in
    /// `distinct` sets.
    pub(super) fn correction(&self, distinct: usize) -> Option<Correction> {
        Correction::measure(&self.cases, self.is_linear, distinct.min(self.cases.len()))
    }

    /// The mean of ln p(x | y).
    pub fn mean_log_density(&self) -> f64 {
        let log_density = |case: &Case| case.posterior.log_density(&case.truth);
        self.cases.iter().map(log_density).sum::<f64>() / self.cases.len() as f64
    }

    /// The scores, after the correction if the fit may make one. x's columns have these `variances`.
    pub fn scores(mut self, corrects: bool, distinct: usize, variances: &[f64]) -> Scores {
        if let Some(correction) = corrects.then(|| self.correction(distinct)).flatten() {
            (self.cases.iter_mut()).for_each(|case| case.posterior = correction.posterior_of(case));
        }
        let varying = Vec::from_iter((0..variances.len()).filter(|&l| variances[l] > 0.0));
        let count = varying.len().max(1) as f64;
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
            found.map_or(least, |found| found.max(least)) / count
        };
        let error = |case: &Case| {
            let mean = case.mean();
            let squares = varying
                .iter()
                .map(|&l| (mean[l] - case.truth[l]).powi(2) / variances[l]);
            squares.sum::<f64>() / count
        };
        Scores {
            log_densities: self.cases.iter().map(log_density).collect(),
            errors: self.cases.iter().map(error).collect(),
        }
    }
}
