//! The automatic choice of K, L_w, Σ's type and the start, by short fits to a subsample.
//!
//! Two climbs are made, one among single linear maps and one among mixtures. Each changes one
//! choice at a time while the held-out score rises. The better end is taken, or an average of
//! several of the trials if that scores better still.

mod averaging;
mod trial;

use std::rc::Rc;

use covariance::CovarianceKind;
use run_control::{Observer, Quiet, Stage};

use trial::{HOPELESS, LEAST_GAIN, Trial, Trials};

use crate::calibration::{Folds, LEAST_SAMPLES};
use crate::data::Source;
use crate::model::Choice;
use crate::recipe::{Open, Recipe};
use crate::{Error, Rows, Start};

const MOST_COMPONENTS: usize = 256;
/// The climb among mixtures starts here, if the samples allow.
const FIRST_COMPONENTS: usize = 16;
const MOST_FACTORS: usize = 64;
/// Least squares is tried up to this many bands.
const MOST_REGRESSED_BANDS: usize = 256;
/// A fine mixture is tried with this many components, since the climb may stop short of it.
const FINE_COMPONENTS: usize = 128;
/// The sets of replicates to hold out, and those when there are too many bands for least squares.
const HELD_OUT: [usize; 2] = [400, 200];
/// If y leaves this much of x's spread, it varies with much else, and a fine start must follow it.
const UNSETTLED: f64 = 0.4;
/// A type of Σ, or a start, that scored this much worse is not tried again.
const LOST: f64 = 0.3;
/// A mixture of all the samples takes this share of the smoothing that its folds did.
const WHOLE_SMOOTHING: f64 = 0.6;
const MOST_TRIALS: usize = 40;

struct Chooser<'a> {
    recipe: &'a Recipe,
    open: Open,
    trials: Trials<'a>,
    /// The numbers of distinct samples, of parameters and of bands.
    sizes: [usize; 3],
    tried: Vec<Rc<Trial>>,
    stage: Stage<'a>,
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
    let held_out = HELD_OUT[usize::from(bands > MOST_REGRESSED_BANDS)];
    let mut chooser = Chooser {
        recipe,
        open,
        trials: Trials {
            recipe,
            folds: Folds::new(&rows, &sets, held_out, recipe.seed)?,
            distinct: sets.len(),
            variances: source.summary.variances()?,
            observer: &Quiet(observer),
        },
        sizes: [sets.len(), observed, bands],
        tried: Vec::new(),
        stage: Stage::begin(observer, "choosing the components", MOST_TRIALS)?,
    };
    // Repeats of one x do not determine a component's slopes, but they do determine its noise.
    let most = most.min(most_components(recipe, [rows.len(), observed, bands]));
    let most = most.min((sets.len() / (observed + 2)).max(1));
    drop(rows);
    let best = chooser.search(most)?;
    let mut choices = Vec::new();
    if open.models {
        choices = averaging::members(&best, &chooser.tried, &chooser.trials)?;
    }
    if choices.is_empty() {
        let share = if best.choice.components > 1 {
            WHOLE_SMOOTHING
        } else {
            1.0
        };
        choices.push(Choice {
            smoothing: share * best.smoothing,
            ..best.choice
        });
    }
    (chooser.stage).advance(MOST_TRIALS.saturating_sub(chooser.tried.len()))?;
    Ok(recipe.with_choices(&choices))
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

impl Chooser<'_> {
    fn search(&mut self, most: usize) -> Result<Rc<Trial>, Error> {
        let first = Choice {
            components: 1,
            hidden: self.recipe.hidden,
            isotropic: false,
            joint_start: false,
            smoothing: 0.0,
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
            return self.climb(linear, 1);
        }
        let components = FIRST_COMPONENTS.min(most.div_ceil(2)).max(2);
        let mut mixture = self.trial(Choice {
            components,
            ..first
        })?;
        if linear.gain(&mixture).0 < 2.0 * HOPELESS {
            for choice in self.other_kinds(mixture.choice) {
                mixture = self.better(mixture, choice)?;
            }
        }
        if most >= 3 * components && linear.gain(&mixture).0 < HOPELESS {
            let fine = Choice {
                components: most.min(FINE_COMPONENTS),
                ..mixture.choice
            };
            let joint_start = matches!(self.recipe.start, Start::KMeans { .. })
                && (fine.joint_start || mixture.error() > UNSETTLED);
            mixture = self.better(
                mixture,
                Choice {
                    joint_start,
                    ..fine
                },
            )?;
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
            mixture
        } else {
            linear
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
            4 | 5 => {
                let other = self.other_kinds(choice).get(step - 4).copied();
                return other.filter(|other| !self.has_lost(choice, *other));
            }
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

    /// Whether the change of kind `from` one choice `to` another did much harm at other sizes.
    fn has_lost(&self, from: Choice, to: Choice) -> bool {
        let of_kind = |like: Choice| {
            let kind = |of: Choice| (of.isotropic, of.joint_start, of.components == 1);
            (self.tried.iter()).filter(move |trial| kind(trial.choice) == kind(like))
        };
        of_kind(to).any(|loser| {
            of_kind(from).any(|winner| {
                winner.choice.components == loser.choice.components && winner.gain(loser).0 > LOST
            })
        })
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
        let is_same = |known: &&Rc<Trial>| {
            let hidden = Some(known.hidden);
            known.choice == choice
                || Choice {
                    hidden,
                    ..known.choice
                } == choice
        };
        if let Some(known) = self.tried.iter().find(is_same) {
            return Ok(known.clone());
        }
        let trial = Rc::new(self.trials.run(choice, 0)?);
        self.tried.push(trial.clone());
        (self.stage).advance(usize::from(self.tried.len() <= MOST_TRIALS))?;
        Ok(trial)
    }
}
