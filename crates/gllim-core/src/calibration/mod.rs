//! What is done to a fitted model, so that its posteriors are as wide as its errors.

mod correction;
mod held_out;
mod levels;
mod recent;

use run_control::{Observer, Quiet, Stage, child_seed};

pub(crate) use held_out::{Folds, Scores};
use held_out::{HeldOut, Widening};
use levels::Levels;
pub(crate) use recent::RecentCases;

use crate::data::Source;
use crate::recipe::Recipe;
use crate::{Error, Gllim, Rows};

/// The likeliest model needs no correction with this many distinct samples in each component for
/// each regressor, and this many for each band.
const AMPLE: [usize; 2] = [25, 6];
/// Fewer samples cannot be cross-validated.
pub(crate) const LEAST_SAMPLES: usize = 4;
/// The sets of replicates to hold out, and those for an ensemble, whose folds are dearer.
const HELD_OUT: [usize; 2] = [800, 300];
/// A fit of ample samples is tempered until its intervals cover this much on average, and at worst.
/// Its own samples flatter its weights.
const TEMPERED_UNTIL: [f64; 2] = [0.9, 0.87];
/// If it chose its factors, its parameters change only if they then cover less than this.
const AMPLE_PASSING: [f64; 2] = [0.85, 0.82];
/// The powers of the weights that are tried, and what the first must add to ln p(x | y).
const POWERS: [f64; 4] = [0.5, 0.25, 0.12, 0.06];
const LEAST_GAIN: f64 = 0.05;
/// The members that stand for an ensemble.
const MOST_MEMBERS: usize = 4;
/// The samples on which usual distances are measured, when none are held out.
const MEASURED_SAMPLES: usize = 1500;

/// Whether each of so many `components` has few of these distinct samples for its `regressors`.
pub(crate) fn are_few(distinct: usize, components: usize, regressors: usize, bands: usize) -> bool {
    distinct / components < (AMPLE[0] * regressors).max(AMPLE[1] * bands)
}

/// The `model` that `recipe` gave, with its usual distances, and corrected if need be. The flag
/// says whether its parameters have changed.
pub(crate) fn calibrate(
    mut model: Gllim,
    recipe: &Recipe,
    source: &mut Source<'_>,
    observer: &dyn Observer,
) -> Result<(Gllim, bool), Error> {
    let (size, quiet) = (model.dimensions(), &Quiet(observer));
    let seed = child_seed(recipe.seed, 3);
    let are_few = |distinct| are_few(distinct, recipe.components, 1 + size.latent(), size.bands);
    let mut rows = source.subsample(Rows::ample_for(1), 0, seed, observer)?;
    let mut sets = rows.replicates();
    // Replicates show in a subsample long before it has every distinct x.
    let has_replicates = 5 * sets.len() < 4 * rows.len();
    let is_small = are_few(source.len()) || has_replicates && are_few(sets.len());
    // A full Σ from fewer samples than bands is singular, and beyond correction.
    let is_singular =
        !recipe.sigma.kind.is_diagonal() && !recipe.finds_blocks() && source.len() <= size.bands;
    let validates = is_small && source.len() >= LEAST_SAMPLES && !is_singular;

    let mut changed = false;
    if let Some(spread) = Levels::of(rows.x()).spread(&model, recipe)? {
        (model, changed) = (spread, true);
    }
    let (mut tested, mut correction) = (None, None);
    if validates {
        if rows.len() < source.len() {
            rows = source.subsample(source.len(), 32 * recipe.components, seed, observer)?;
            sets = rows.replicates();
        }
        let enough = HELD_OUT[usize::from(recipe.has_unlike_members())];
        let folds = Folds::new(&rows, &sets, enough, seed)?;
        // A subsample gets as many samples for each component as the whole has.
        let components = (recipe.components * rows.len()).div_ceil(source.len());
        let mut refit = recipe.for_a_fold(components.min(folds.least_training()));
        if !refit.has_unlike_members() {
            refit.n_models = refit.n_models.min(MOST_MEMBERS);
        }
        let stage = Stage::begin(observer, "calibrating", 1)?;
        let held_out = folds.test(&refit, quiet)?;
        let trained_share = folds.least_training() as f64 / rows.len() as f64;
        correction = (held_out.correction(sets.len()))
            .map(|found| found.for_all_samples(trained_share, sets.len()));
        stage.advance(1)?;
        tested = Some(held_out);
    } else if !is_small {
        // So many samples are as good as unseen ones.
        let seen = tempered(&mut model, &rows.thinned(MEASURED_SAMPLES), quiet)?;
        correction = match recipe.free_factors {
            true => seen.correction_unless(AMPLE_PASSING, sets.len()),
            // Too few factors count correlated residuals as independent evidence.
            false => seen.correction(sets.len()),
        };
        tested = Some(seen);
    }
    let widening = Widening::of(&model, is_small, recipe.free_factors);
    match tested {
        Some(tested) => tested.set_distances(&mut model, sets.len(), widening),
        None => model.attributes_mut().distance_allowance = None,
    }
    if let Some(correction) = correction {
        model = correction.apply(&model, recipe)?;
        changed |= recipe.free_factors;
    }
    Ok((model, changed))
}

/// What the `model` makes of these `rows`, once its weights are tempered if need be.
///
/// Components that are coarse for the noise explain mirror solutions unequally, by many nats, and
/// the posterior then has only one. Wider components would cover the others, but blur them all.
fn tempered(model: &mut Gllim, rows: &Rows, observer: &dyn Observer) -> Result<HeldOut, Error> {
    let mut best = HeldOut::of(model, rows, observer)?;
    let mut least_gain = LEAST_GAIN;
    for power in POWERS {
        if model.n_components() == 1 || correction::cover(&best.cases, TEMPERED_UNTIL) {
            break;
        }
        let mut trial = model.clone();
        trial.attributes_mut().weight_power = Some(power);
        let tested = HeldOut::of(&trial, rows, observer)?;
        if tested.mean_log_density() < best.mean_log_density() + least_gain {
            break;
        }
        // The weights are at fault, so from here on a step need only do little harm.
        (best, *model, least_gain) = (tested, trial, -LEAST_GAIN);
    }
    Ok(best)
}
