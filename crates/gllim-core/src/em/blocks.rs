//! Finding the blocks of Σ (after Devijver, Gallopin and Perthame 2017).
//!
//! Single-linkage clustering on a component's absolute residual correlations gives nested
//! partitions of the bands. The one with the best BIC is kept.

use covariance::{BlockDiagonal, Covariance, Floor, Full, Partition, Pattern, ScatterSum};
use faer::Mat;
use run_control::{Observer, Quiet, child_seed};

use super::Run;
use crate::data::Source;
use crate::error::in_covariance;
use crate::expectation::Plain;
use crate::maximisation::{Maximiser, Moments};
use crate::recipe::Recipe;
use crate::{EmSettings, Error, Gllim, Rows};

/// The samples for each component in which correlations are measured.
const SAMPLES_PER_COMPONENT: usize = 2000;
/// The iterations before each look at the residuals.
const ITERATIONS: usize = 10;
/// A block needs this many samples for each of its bands.
const SAMPLES_PER_BAND: f64 = 3.0;
/// Each merge factors its block afresh, which limits the size.
const LARGEST_BLOCK: usize = 256;

/// Turns a `model` with a diagonal Σ into one with blocks. The `recipes` are for each kind.
pub(super) fn find_blocks(
    mut model: Gllim,
    recipes: [&Recipe; 2],
    seed: u64,
    source: &mut Source<'_>,
    observer: &dyn Observer,
) -> Result<Gllim, Error> {
    let (components, quiet) = (model.n_components(), &Quiet(observer));
    let (wanted, seed) = (SAMPLES_PER_COMPONENT * components, child_seed(seed, 2));
    let rows = source.subsample(wanted, 32 * components, seed, observer)?;
    let em = EmSettings {
        max_iter: ITERATIONS.min(recipes[0].em.max_iter),
        ..recipes[0].em
    };
    // The first blocks improve the responsibilities, and those the second.
    for recipe in recipes {
        let maximiser = recipe.maximiser(&source.summary)?;
        let fitted = Source::of(&rows, quiet, |rows| {
            let mut run = Run::begin((model, Vec::new()), em.floor, rows, quiet)?;
            run.iterate(&maximiser, &em, rows, &mut |_| Ok(()), quiet)?;
            Ok(run.fit.model)
        })?;
        model = with_new_blocks(&fitted, &rows, &maximiser, observer)?;
    }
    Ok(model)
}

fn with_new_blocks(
    model: &Gllim,
    rows: &Rows,
    maximiser: &Maximiser,
    observer: &dyn Observer,
) -> Result<Gllim, Error> {
    let (plain, dense) = (Plain::new(model)?, Pattern::Dense(model.n_bands()));
    let weighed = plain.weigh(rows.x(), rows.y());
    let residuals = |k: usize| {
        observer.check()?;
        let moments = Moments::from_sums(model, k, plain.sums_of(k, &weighed, dense.clone()));
        let freedom = moments.count - (1 + model.dimensions().latent()) as f64;
        Ok::<_, Error>((
            moments.regress(&maximiser.negligible).residual,
            freedom.max(0.0),
        ))
    };
    let floors = maximiser.sigma_floors.values();
    let estimate = |k: usize, scatter: &ScatterSum, freedom: f64| {
        let partition = best_partition(scatter, floors, freedom);
        BlockDiagonal::estimate(&partition, scatter.scatter(), Floor::Clamp(floors))
            .map_err(in_covariance("Sigma", k))
    };
    let mut components = model.components().to_vec();
    if model.tied().sigma() {
        let (mut pooled, mut total) = (ScatterSum::zeros(dense.clone()), 0.0);
        for (k, component) in components.iter().enumerate() {
            let (scatter, freedom) = residuals(k)?;
            pooled.add(component.weight, &scatter);
            total += freedom;
        }
        let sigma = estimate(0, &pooled, total)?;
        (components.iter_mut()).for_each(|component| component.sigma = sigma.clone().into());
    } else {
        for (k, component) in components.iter_mut().enumerate() {
            let (mut scatter, freedom) = residuals(k)?;
            if freedom < SAMPLES_PER_BAND {
                scatter = ScatterSum::of(&component.sigma);
            }
            component.sigma = estimate(k, &scatter, freedom)?.into();
        }
    }
    Gllim::with_attributes(components, model.attributes().clone())
}

/// For residuals with this scatter and so many degrees of `freedom`.
fn best_partition(scatter: &ScatterSum, floors: &[f64], freedom: f64) -> Partition {
    let bands = floors.len();
    let scale = |j: usize| scatter.entry(j, j).max(floors[j]).sqrt().recip();
    let scales: Vec<f64> = (0..bands).map(scale).collect();
    let correlation = |i: usize, j: usize| match i == j {
        // Bands that copy each other are still a block.
        true => 1.0 + 1e-9,
        false => scatter.entry(i, j) * scales[i] * scales[j],
    };
    // Among all the pairs, chance alone seldom gives a larger correlation than this.
    let chance = ((4.0 * (bands as f64).ln() + 6.0) / freedom).sqrt();
    let largest = LARGEST_BLOCK.min((freedom / SAMPLES_PER_BAND) as usize);

    let (mut labels, mut log_dets) = (Vec::from_iter(0..bands), vec![0.0; bands]);
    let (mut best, mut gain) = ((0.0, labels.clone()), 0.0);
    let links = spanning_tree(bands, &|i, j| correlation(i, j).abs());
    for (_, i, j) in links.into_iter().take_while(|link| link.0 > chance) {
        let (kept, merged) = (labels[i], labels[j]);
        let members = Vec::from_iter((0..bands).filter(|&j| [kept, merged].contains(&labels[j])));
        if members.len() > largest {
            continue;
        }
        let block = Mat::from_fn(members.len(), members.len(), |i, j| {
            correlation(members[i], members[j])
        });
        let Ok(block) = Full::from_lower(members.len(), |i, j| block[(i, j)]) else {
            continue;
        };
        let joined = members.iter().filter(|&&j| labels[j] == merged).count();
        let parameters = (joined * (members.len() - joined)) as f64;
        gain += freedom * (log_dets[kept] + log_dets[merged] - block.log_det())
            - parameters * freedom.ln();
        log_dets[kept] = block.log_det();
        members.iter().for_each(|&j| labels[j] = kept);
        if gain > best.0 {
            best = (gain, labels.clone());
        }
    }
    Partition::from_labels(best.1)
}

/// The links of the spanning tree with the greatest `strength` (Prim), the strongest first.
fn spanning_tree(count: usize, strength: &dyn Fn(usize, usize) -> f64) -> Vec<(f64, usize, usize)> {
    let mut outside: Vec<_> = (1..count).map(|j| (strength(0, j), 0, j)).collect();
    let mut links: Vec<(f64, usize, usize)> = Vec::new();
    while let Some(at) = (0..outside.len()).max_by(|&a, &b| outside[a].0.total_cmp(&outside[b].0)) {
        let link = outside.swap_remove(at);
        for other in &mut outside {
            let offered = strength(link.2, other.2);
            if offered > other.0 {
                *other = (offered, link.2, other.2);
            }
        }
        links.insert(links.partition_point(|known| known.0 >= link.0), link);
    }
    links
}
