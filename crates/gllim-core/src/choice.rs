//! The automatic choice of K, L_w, Σ's type and the start, by short fits to a subsample.
//!
//! Two climbs are made, one among single linear maps and one among mixtures. Each changes one
//! choice at a time while the held-out score rises. The better end is taken.

use std::collections::HashMap;
use std::rc::Rc;

use covariance::CovarianceKind;
use run_control::{Observer, Quiet, Stage};

use crate::calibration::{Folds, LEAST_SAMPLES};
use crate::data::Source;
use crate::order::quantile;
use crate::recipe::Recipe;
use crate::{Error, Rows, Start};

const MOST_COMPONENTS: usize = 256;
/// The climb among mixtures starts here, if the samples allow.
const FIRST_COMPONENTS: usize = 16;
const MOST_FACTORS: usize = 64;
/// Least squares is tried up to this many bands.
const MOST_REGRESSED_BANDS: usize = 256;
/// The sets of replicates to hold out.
const HELD_OUT: usize = 400;
/// A trial runs this many iterations, the more the fewer its bands.
const ITERATIONS: [usize; 2] = [3, 12];
/// A change must raise the score by this.
const LEAST_GAIN: f64 = 0.01;
/// A mixture must also beat a single map by this many standard errors.
const LEAST_ERRORS: f64 = 0.7;
/// Errors are held to this quantile, so that one or two wild ones do not make the choice.
const WILDEST: f64 = 0.99;
/// A climb is not made from this far below the other's start.
const HOPELESS: f64 = 0.5;
const MOST_TRIALS: usize = 40;

/// What the caller left open, besides L_w.
#[derive(Clone, Copy)]
pub(crate) struct Open {
    pub components: bool,
    pub sigma: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Choice {
    components: usize,
    /// `None` for the number that the start's residuals suggest.
    hidden: Option<usize>,
    isotropic: bool,
    joint_start: bool,
}

struct Trial {
    choice: Choice,
    /// L_w as it was fitted.
    hidden: usize,
    /// Each held-out sample's share of the score: −ln RMSE, plus half of ln p(x | y) for each
    /// parameter. The first rewards the mean, and the second sharp modes where there are several.
    scores: Vec<f64>,
}

struct Chooser<'a> {
    recipe: &'a Recipe,
    open: Open,
    folds: Folds,
    /// The numbers of distinct samples, of parameters and of bands.
    sizes: [usize; 3],
    variances: Vec<f64>,
    tried: HashMap<Choice, Rc<Trial>>,
    stage: Stage<'a>,
    observer: &'a dyn Observer,
}

/// `recipe`, with what is `open` chosen.
pub(crate) fn choose(
    recipe: &Recipe,
    open: Open,
    source: &mut Source<'_>,
    observer: &dyn Observer,
) -> Result<Recipe, Error> {
    let (observed, bands) = (source.summary.n_observed(), source.summary.n_bands());
    let most = match open.components {
        true => most_components(recipe, [source.len(), observed, bands]),
        false => 1,
    };
    let is_settled = most == 1 && !chooses_factors(recipe);
    if is_settled || source.len() < LEAST_SAMPLES.max(observed + 4) {
        return Ok(recipe.clone());
    }
    let rows = source.subsample(Rows::ample_for(most), 0, recipe.seed, observer)?;
    let sets = rows.replicates();
    let mut chooser = Chooser {
        recipe,
        open,
        folds: Folds::new(&rows, &sets, HELD_OUT, recipe.seed)?,
        sizes: [sets.len(), observed, bands],
        variances: std::mem::take(&mut source.summary.variances()?[0]),
        tried: HashMap::new(),
        stage: Stage::begin(observer, "choosing the components", MOST_TRIALS)?,
        observer,
    };
    // Repeats of one x do not determine a component's slopes, but they do determine its noise.
    let most = most.min(most_components(recipe, [rows.len(), observed, bands]));
    let most = most.min((sets.len() / (observed + 2)).max(1));
    drop(rows);
    let best = chooser.search(most)?;
    (chooser.stage).advance(MOST_TRIALS.saturating_sub(chooser.tried.len()))?;
    Ok(best.apply(recipe))
}

fn chooses_factors(recipe: &Recipe) -> bool {
    recipe.free_factors && recipe.sigma.kind.is_diagonal()
}

/// The most components that so many samples can support.
fn most_components(recipe: &Recipe, [samples, observed, bands]: [usize; 3]) -> usize {
    let for_noise = match recipe.sigma.kind {
        CovarianceKind::Full if !recipe.tied.sigma() => bands,
        _ => 0,
    };
    let per_component = 3 * (observed + recipe.hidden.unwrap_or(0).min(bands) + 2) + for_noise;
    (samples / per_component).clamp(1, MOST_COMPONENTS)
}

impl Choice {
    fn apply(self, recipe: &Recipe) -> Recipe {
        let mut chosen = Recipe {
            components: self.components,
            hidden: self.hidden,
            ..recipe.clone()
        };
        if self.isotropic {
            chosen.sigma = CovarianceKind::Iso.into();
        }
        if let (true, &Start::KMeans { iterations }) = (self.joint_start, &recipe.start) {
            chosen.start = Start::Joint { iterations };
        }
        chosen
    }
}

impl Trial {
    /// Its mean gain over `other`, and the standard error of that.
    fn gain(&self, other: &Self) -> (f64, f64) {
        let gains = (self.scores.iter().zip(&other.scores)).map(|(own, other)| own - other);
        let count = self.scores.len() as f64;
        let mean = gains.clone().sum::<f64>() / count;
        let squares: f64 = gains.map(|gain| (gain - mean).powi(2)).sum();
        (mean, squares.sqrt() / count)
    }

    fn clearly_beats(&self, other: &Self) -> bool {
        let (gain, error) = self.gain(other);
        gain > LEAST_GAIN.max(LEAST_ERRORS * error)
    }
}

impl Chooser<'_> {
    fn search(&mut self, most: usize) -> Result<Choice, Error> {
        let first = Choice {
            components: 1,
            hidden: self.recipe.hidden,
            isotropic: false,
            joint_start: false,
        };
        let mut linear = self.trial(first)?;
        let [distinct, _, bands] = self.sizes;
        // With D − 1 factors the posterior mean is the least-squares regression of x on y. When x
        // is a sum of unrelated bands, it lies in the residuals' smallest direction, which no
        // fewer factors reach.
        let regresses = (2..=MOST_REGRESSED_BANDS).contains(&bands) && 2 * distinct > 3 * bands;
        if regresses && chooses_factors(self.recipe) {
            let hidden = Some(bands - 1);
            linear = self.better(linear, Choice { hidden, ..first })?;
        }
        if most == 1 {
            return Ok(self.climb(linear, 1)?.choice);
        }
        let components = FIRST_COMPONENTS.min(most.div_ceil(2)).max(2);
        let mut mixture = self.trial(Choice {
            components,
            ..first
        })?;
        for choice in self.other_kinds(mixture.choice) {
            mixture = self.better(mixture, choice)?;
        }
        if mixture.gain(&linear).0 < HOPELESS {
            linear = self.climb(linear, 1)?;
        }
        // Far too many components can hide the gain of a few.
        if !mixture.clearly_beats(&linear) && components > 3 {
            let components = components / 4 + 1;
            mixture = self.better(
                mixture.clone(),
                Choice {
                    components,
                    ..mixture.choice
                },
            )?;
        }
        if linear.gain(&mixture).0 < HOPELESS {
            mixture = self.climb(mixture, most)?;
        }
        Ok(if mixture.clearly_beats(&linear) {
            mixture.choice
        } else {
            linear.choice
        })
    }

    /// Moves to a better neighbour, and then tries the same move first, until none is better.
    fn climb(&mut self, mut best: Rc<Trial>, most: usize) -> Result<Rc<Trial>, Error> {
        const MOVES: usize = 6;
        let (mut next, mut failures) = (0, 0);
        while failures < MOVES && self.tried.len() < MOST_TRIALS {
            let before = best.choice;
            if let Some(choice) = self.neighbour(&best, next, most) {
                best = self.better(best, choice)?;
            }
            (next, failures) = match best.choice == before {
                true => ((next + 1) % MOVES, failures + 1),
                false => (next, 0),
            };
        }
        Ok(best)
    }

    /// Twice or half the components, twice or half the factors, or another kind.
    fn neighbour(&self, from: &Trial, step: usize, most: usize) -> Option<Choice> {
        let (mut choice, [distinct, observed, bands]) = (from.choice, self.sizes);
        let free = chooses_factors(self.recipe);
        match step {
            0 => choice.components = (2 * choice.components).min(most),
            1 if choice.components > 2 => choice.components = choice.components.div_ceil(2),
            2 if free => choice.hidden = Some((2 * from.hidden).max(from.hidden + 2)),
            3 if free => choice.hidden = Some(from.hidden / 2),
            4 | 5 => return self.other_kinds(choice).get(step - 4).copied(),
            _ => return None,
        }
        if free {
            let supported = (distinct / choice.components).saturating_sub(observed + 1) / 2;
            let most_factors = supported.min(MOST_FACTORS).min(bands - 1);
            choice.hidden = choice.hidden.map(|hidden| hidden.min(most_factors));
        }
        let sizes = (choice.components, choice.hidden.unwrap_or(from.hidden));
        (sizes != (from.choice.components, from.hidden)).then_some(choice)
    }

    /// The same sizes with the other type of Σ, and with the other start.
    fn other_kinds(&self, choice: Choice) -> Vec<Choice> {
        let (isotropic, joint_start) = (!choice.isotropic, !choice.joint_start);
        let may_start = matches!(self.recipe.start, Start::KMeans { .. }) && choice.components > 1;
        let others = [
            (self.open.sigma && self.sizes[2] > 1).then_some(Choice {
                isotropic,
                ..choice
            }),
            may_start.then_some(Choice {
                joint_start,
                ..choice
            }),
        ];
        others.into_iter().flatten().collect()
    }

    fn better(&mut self, best: Rc<Trial>, choice: Choice) -> Result<Rc<Trial>, Error> {
        let other = self.trial(choice)?;
        Ok(if other.gain(&best).0 > LEAST_GAIN {
            other
        } else {
            best
        })
    }

    fn trial(&mut self, choice: Choice) -> Result<Rc<Trial>, Error> {
        if let Some(known) = self.tried.get(&choice) {
            return Ok(known.clone());
        }
        let [distinct, _, bands] = self.sizes;
        let components = choice.components.min(self.folds.least_training());
        let mut recipe = choice.apply(self.recipe).for_a_fold(components);
        recipe.em.max_iter = (400 / bands).clamp(ITERATIONS[0], ITERATIONS[1]);
        recipe.n_models = 1;
        let most = Rows::ample_for(components);
        let held_out = self.folds.test(&recipe, most, &Quiet(self.observer))?;
        let hidden = held_out.hidden;
        let mut found = held_out.scores(recipe.free_factors, distinct, &self.variances);
        let wildest = quantile(found.errors.iter().copied(), WILDEST);
        (found.errors.iter_mut()).for_each(|error| *error = error.min(wildest));
        // Below this share of x's variance, an error is only rounding.
        let mean_error = found.errors.iter().sum::<f64>() / found.errors.len() as f64 + 1e-14;
        let score = |(error, log_density): (&f64, &f64)| {
            0.5 * (log_density - mean_error.ln() - (error + 1e-14) / mean_error)
        };
        let scores = Vec::from_iter(found.errors.iter().zip(&found.log_densities).map(score));
        let trial = Rc::new(Trial {
            choice,
            hidden,
            scores,
        });
        self.tried.insert(choice, trial.clone());
        self.stage
            .advance(usize::from(self.tried.len() <= MOST_TRIALS))?;
        Ok(trial)
    }
}
