//! What is done to a fitted model, so that its posteriors are as wide as its errors.

mod correction;
mod held_out;
mod levels;

use run_control::{Observer, Quiet, Stage, child_seed};

use held_out::HeldOut;
pub(crate) use held_out::{Folds, Scores};
use levels::Levels;

use crate::data::Source;
use crate::order::quantile;
use crate::recipe::Recipe;
use crate::{Error, Gllim, Rows};

/// The likeliest model needs no correction with this many distinct samples in each component for
/// each regressor, and this many for each band.
const AMPLE: [usize; 2] = [25, 6];
/// Fewer samples cannot be cross-validated.
pub(crate) const LEAST_SAMPLES: usize = 4;
/// The sets of replicates to hold out, and those for an ensemble, whose folds are dearer.
const HELD_OUT: [usize; 2] = [800, 300];
/// Fewer held-out samples say too little about the usual scatter.
const LEAST_FOR_SCATTER: usize = 80;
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
    let (mut distances, mut correction) = (Vec::new(), None);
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
        distances = held_out.relative_distances();
        model.attributes_mut().scatter_allowance = scatter_allowance(held_out.scatters());
    } else if !is_small {
        // So many samples are as good as unseen ones.
        let seen = HeldOut::of(&model, &rows.thinned(MEASURED_SAMPLES), quiet)?;
        // Too few factors count correlated residuals as independent evidence.
        if !recipe.free_factors {
            correction = seen.correction(sets.len());
        }
        distances = seen.relative_distances();
    }
    if let Some(correction) = correction {
        model = correction.apply(&model, recipe)?;
        changed |= recipe.free_factors;
    }
    model.attributes_mut().distance_allowance = allowance(distances);
    Ok((model, changed))
}

/// The scatter that well under 1% of new samples will exceed. The farthest few of some hundreds
/// are too uncertain a guide, so the tail is continued as a power law, to one sample in 125.
fn scatter_allowance(scatters: Vec<f64>) -> Option<f64> {
    if scatters.len() < LEAST_FOR_SCATTER {
        return None;
    }
    let [high, higher] = [0.8, 0.96].map(|at| quantile(scatters.iter().copied(), at));
    let margin = 1.0 + 35.0 / scatters.len() as f64;
    let found = margin * higher * (higher / high);
    Some(found).filter(|found| found.is_normal())
}

/// The relative distance that under 1% of new samples will exceed.
fn allowance(distances: Vec<f64>) -> Option<f64> {
    let margin = 1.25 + 50.0 / distances.len() as f64;
    let found = (!distances.is_empty()).then(|| margin * quantile(distances, 0.995));
    found
        .filter(|found| found.is_finite())
        .map(|found| found.max(1.0))
}
