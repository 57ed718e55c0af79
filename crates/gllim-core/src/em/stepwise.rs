//! Stepwise EM (Cappé and Moulines 2009), which takes an M step after each small batch.
//!
//! Each step blends a batch's moments with those that the last iterate implies. The iterates have a
//! short memory, so they move quickly but are noisy. The model is their running mean.

use covariance::{AnyCovariance, Covariance, Floor, Pattern, ScatterSum};
use faer::{Accum, Mat};
use run_control::{Observer, Stage, child_seed};
use vecmath::dense;

use crate::data::Source;
use crate::expectation::factor_precision_root;
use crate::maximisation::{Maximiser, Moments, Weights};
use crate::model::{Attributes, map_components};
use crate::recipe::Recipe;
use crate::student::Student;
use crate::{Component, Error, Expectation, Gllim, RepairKind, Rows, Sums, VarianceFloor};

/// An iterate remembers so many samples for each regressor, besides its [`Pace::remembered`] share.
const SAMPLES_PER_REGRESSOR: f64 = 2.5;
/// A warm-up's steps have at least about this many samples.
const SHORT_WARM_UP_STEP: usize = 256;
/// A warm-up needs this many samples in all, and this many times what an iterate remembers.
const LEAST_WARMED: [f64; 2] = [8192.0, 3.0];
/// It takes each sample this often at most, and at most so many for each component.
const MOST_PASSES: usize = 5;
const MOST_PER_COMPONENT: usize = 32_000;
/// It asks the source for at most this many subsamples.
const MOST_SUBSAMPLES: usize = 8;

/// How quickly the iterates move.
#[derive(Clone, Copy)]
pub(crate) struct Pace {
    /// An iterate remembers this share of the samples seen.
    remembered: f64,
    /// A batch is taken in steps of this many times the memory.
    step: f64,
    /// The model is a mean of the iterates, each weighed by this power of the samples seen by then.
    recency: i32,
}

impl Pace {
    /// Each doubling of the stream is worth some thirty iterations of EM.
    pub const ONLINE: Self = Self {
        remembered: 0.02,
        step: 0.5,
        recency: 4,
    };
    /// Quicker and noisier, since a step on all the samples follows.
    const WARM_UP: Self = Self {
        remembered: 0.003,
        step: 1.25,
        recency: 8,
    };
}

pub(crate) struct Stepwise {
    pub pace: Pace,
    pub model: Gllim,
    pub iterate: Gllim,
    pub seen: usize,
}

/// Whether a warm-up is quicker than the passes over all the samples that it saves.
pub(super) fn repays(model: &Gllim, n_samples: usize) -> bool {
    let is_iterative = model.n_components() > 1 || model.n_hidden() > 0;
    let least = LEAST_WARMED[0].max(LEAST_WARMED[1] * least_memory(model));
    is_iterative && n_samples as f64 >= least
}

/// Takes a start most of the way to its optimum, through shuffled subsamples.
pub(super) fn warm_up(
    model: Gllim,
    recipe: &Recipe,
    seed: u64,
    source: &mut Source<'_>,
    observer: &dyn Observer,
) -> Result<Gllim, Error> {
    let mut recipe = recipe.clone();
    recipe.em.floor = Stepwise::floor(recipe.em.floor);
    let (maximiser, components) = (recipe.maximiser(&source.summary)?, model.n_components());
    let passes = MOST_PASSES.min(recipe.em.max_iter);
    let total = (passes.saturating_mul(source.len())).min(MOST_PER_COMPONENT * components);
    let stage = Stage::begin(observer, "warming up", total)?;
    let mut stepwise = Stepwise {
        seen: (Rows::ample_for(components) / 2).min(source.len()),
        pace: Pace::WARM_UP,
        iterate: model.clone(),
        model,
    };
    let (mut pool, mut done, mut fetched) = (Rows::new(0, 0), 0, 0);
    while done < total {
        let seed = child_seed(child_seed(seed, 1), done as u64);
        if pool.len() < source.len() && done * MOST_SUBSAMPLES >= fetched * total {
            pool = source.subsample(total, 200 * components, seed, observer)?;
            pool.shuffle(seed);
            fetched += 1;
        }
        let (end, mut first) = (pool.len().min(total - done), 0);
        while first < end {
            let len = stepwise.step_len(end - first, SHORT_WARM_UP_STEP);
            let [x, y] = [pool.x(), pool.y()].map(|values| values.subcols(first, len));
            let sums = Expectation::rough(&stepwise.iterate)?.sums(x, y, observer)?;
            stepwise.step(&maximiser, &sums)?;
            first += len;
            stage.advance(len)?;
        }
        done += end;
    }
    Ok(stepwise.model)
}

impl Stepwise {
    /// An iterate already holds an added floor, which would otherwise be added again at every step.
    pub fn floor(floor: VarianceFloor) -> VarianceFloor {
        match floor {
            VarianceFloor::Added(variance) => VarianceFloor::Absolute(variance),
            other => other,
        }
    }

    /// How many samples an iterate counts for.
    fn memory(&self) -> f64 {
        let seen = self.seen as f64;
        (least_memory(&self.iterate) + self.pace.remembered * seen).min(seen)
    }

    /// The length of the next of equal steps through the samples that are `left`. It is at least
    /// half of `short` if there are so many.
    pub fn step_len(&self, left: usize, short: usize) -> usize {
        let longest = (1 + (self.pace.step * self.memory()) as usize).max(short);
        left.div_ceil(left.div_ceil(longest))
    }

    /// Learns from a batch's `sums` under the iterate.
    pub fn step(&mut self, maximiser: &Maximiser, sums: &Sums) -> Result<(), Error> {
        let (iterate, memory, len) = (&self.iterate, self.memory(), sums.n_samples() as f64);
        let total = self.seen as f64 + len;
        let blend = |k: usize| {
            let (weight, batch) = (
                iterate.components()[k].weight,
                Moments::of_component(iterate, sums, k),
            );
            // A light component remembers as many samples as a typical one, and counts all that
            // it has had. It would otherwise grow noisy or be held still, and never recover.
            let share = weight.max(1.0 / iterate.n_components() as f64);
            let mut moments = implied_moments(iterate, k, memory * share)?;
            moments.absorb(&batch);
            moments.count = total * (memory * weight + batch.count) / (memory + len);
            Ok(moments)
        };
        let (next, repairs) = maximiser.step_with(iterate, &blend)?;
        // A reseeded component has nothing to do with its earlier self.
        let reseeded = repairs
            .iter()
            .any(|(_, kind)| *kind == RepairKind::Reseeded);
        let share = 1.0 - (self.seen as f64 / total).powi(self.pace.recency + 1);
        self.model = match reseeded {
            true => next.clone(),
            false => average(&self.model, &next, share)?,
        };
        (self.iterate, self.seen) = (next, self.seen + sums.n_samples());
        Ok(())
    }
}

fn least_memory(model: &Gllim) -> f64 {
    let size = model.dimensions();
    let correlated = match Pattern::of(&model.components()[0].sigma) {
        Pattern::Dense(bands) => bands,
        _ => 0,
    };
    SAMPLES_PER_REGRESSOR * ((1 + size.latent() + correlated) * size.components) as f64
}

/// The moments of `count` samples of component k itself.
pub(crate) fn implied_moments(model: &Gllim, k: usize, count: f64) -> Result<Moments, Error> {
    let component = &model.components()[k];
    let (observed, (bands, latent)) = (component.c.len(), component.a().shape());
    let mut white = component.loadings().to_owned();
    component.sigma.whiten(white.as_mut());
    // (x, Rᵀ w, y) less the noise is this matrix times standard normals; the sums speak of Rᵀ w.
    let (mut spread, root) = (Mat::zeros(latent + bands, latent), component.gamma_root());
    spread.get_mut(..observed, ..observed).copy_from(&root);
    (spread.get_mut(observed..latent, observed..))
        .copy_from(factor_precision_root(white.as_ref())?.transpose());
    (spread.get_mut(latent.., observed..)).copy_from(component.loadings());
    let (of_slopes, slopes) = (spread.get_mut(latent.., ..observed), component.slopes());
    dense::multiply(of_slopes, Accum::Replace, slopes, root.as_ref(), 1.0);

    let (of_z, of_y) = spread.split_at_row(latent);
    let mut squares = ScatterSum::of(&component.sigma);
    squares.add_outer(1.0, of_y);
    let weights = |degrees: &[f64]| Weights {
        mean: 1.0,
        mean_log: Student::new(degrees[k], 0).mean_log_weight(0.0),
    };
    Ok(Moments {
        count,
        mean: [
            component.c.clone(),
            vec![0.0; latent - observed],
            component.mean_y(),
        ]
        .concat(),
        cross: dense::product(spread.as_ref(), of_z.transpose()),
        squares,
        weights: model.degrees_of_freedom().map(weights),
    })
}

/// `old`, moved this `share` of the way to `new`.
fn average(old: &Gllim, new: &Gllim, share: f64) -> Result<Gllim, Error> {
    let between = |old: &[f64], new: &[f64]| {
        Vec::from_iter((old.iter().zip(new)).map(|(old, new)| old + share * (new - old)))
    };
    let covariance_between = |old: &AnyCovariance, new: &AnyCovariance| {
        let [from, to] = [old, new].map(ScatterSum::of);
        let mean = ScatterSum::from_values(between(from.values(), to.values()), Pattern::of(new));
        // Only rounding can spoil a mean of positive definite matrices.
        AnyCovariance::estimate(&new.structure(), mean.scatter(), Floor::None)
            .unwrap_or_else(|_| new.clone())
    };
    let components = map_components(old, |k, old| {
        let new = &new.components()[k];
        let mut component = Component {
            weight: old.weight + share * (new.weight - old.weight),
            c: between(&old.c, &new.c),
            gamma: covariance_between(&old.gamma, &new.gamma),
            a: between(&old.a, &new.a),
            b: old.b.clone(),
            sigma: covariance_between(&old.sigma, &new.sigma),
        };
        // Unlike b, the mean of y does not depend on where x has its origin.
        component.set_mean_y(&between(&old.mean_y(), &new.mean_y()));
        Ok(component)
    })?;
    let [from, to] = [old, new].map(|model| model.degrees_of_freedom().unwrap_or_default());
    let attributes = Attributes {
        degrees_of_freedom: between(from, to),
        ..new.attributes().clone()
    };
    Gllim::with_attributes(components, attributes)
}
