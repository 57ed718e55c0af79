//! Parameters that were sampled at a few levels, as in a look-up table.
//!
//! The likeliest components sit on one level each, with no slope and no variance there, so every
//! posterior would name a level with certainty. Each is spread over the gaps beside its level, and
//! takes its slope and curvature from what the model predicts at the neighbouring ones.

use covariance::{Covariance, Floor, Scatter};
use faer::{Mat, MatRef};
use run_control::Silent;

use crate::error::in_covariance;
use crate::order::sorted;
use crate::recipe::Recipe;
use crate::{Error, Gllim, Noise};

/// Two values are classes, with nothing between them. More than this are as good as continuous.
const LEVELS: std::ops::RangeInclusive<usize> = 3..=32;
/// The values at a level are this share of the column's range apart, at most.
const JITTER: f64 = 2e-3;
const LEAST_REPEATS: usize = 3;
/// A component is on one level if its variance is under this share of the gap's square.
const COLLAPSED: f64 = 0.01;
/// It then gets this share. Evenly filling the gaps would take 1/12, but leave their middles in its tails.
const SPREAD: f64 = 0.125;

/// Each column of x that has levels, and those levels.
pub(super) struct Levels(Vec<(usize, Vec<f64>)>);

impl Levels {
    pub fn of(x: MatRef<'_, f64>) -> Self {
        let of_column = |l: usize| {
            let values = sorted(x.row(l).iter().copied().collect());
            let jitter = JITTER * (values.last()? - values[0]);
            let groups = values.chunk_by(|low, high| high - low <= jitter);
            let level = |group: &[f64]| {
                let is_level = group[group.len() - 1] - group[0] <= 4.0 * jitter;
                is_level.then_some(group[group.len() / 2])
            };
            let levels: Vec<f64> = groups.map(level).collect::<Option<_>>()?;
            let repeat = values.len() >= LEAST_REPEATS * levels.len();
            (repeat && LEVELS.contains(&levels.len())).then_some((l, levels))
        };
        Self((0..x.nrows()).filter_map(of_column).collect())
    }

    /// `model` with its collapsed components spread. `None` if it has none, or may not change.
    pub fn spread(&self, model: &Gllim, recipe: &Recipe) -> Result<Option<Gllim>, Error> {
        if !recipe.free_factors || self.0.is_empty() {
            return Ok(None);
        }
        let (size, predictor) = (model.dimensions(), model.predictor());
        let (mut components, mut changed) = (model.components().to_vec(), false);
        for (l, levels) in &self.0 {
            let mut curvatures = Mat::zeros(size.bands, size.components);
            for (k, component) in components.iter_mut().enumerate() {
                let (centre, mean_y) = (component.c[*l], component.mean_y());
                let after = levels
                    .partition_point(|level| *level < centre)
                    .clamp(1, levels.len() - 1);
                let nearest =
                    after - usize::from(centre - levels[after - 1] < levels[after] - centre);
                let near = &levels[nearest.clamp(1, levels.len() - 2) - 1..][..3];
                let beside = &levels[nearest.saturating_sub(1)..levels.len().min(nearest + 2)];
                let gap = (beside[beside.len() - 1] - beside[0]) / (beside.len() - 1) as f64;
                if component.gamma.entry(*l, *l) >= COLLAPSED * gap * gap {
                    continue;
                }
                let x = Mat::from_fn(size.observed, 3, |j, i| {
                    if j == *l { near[i] } else { component.c[j] }
                });
                let y = predictor.forward(x.as_ref(), Noise::None)?.mean(&Silent)?;
                let variance = SPREAD * gap * gap;
                for j in 0..size.bands {
                    // The parabola through the three predictions, by divided differences.
                    let [low, high] = [0, 1].map(|i| {
                        (y[(i + 1) * size.bands + j] - y[i * size.bands + j])
                            / (near[i + 1] - near[i])
                    });
                    let curvature = (high - low) / (near[2] - near[0]);
                    component.a[l * size.bands + j] =
                        low + curvature * (2.0 * centre - near[0] - near[1]);
                    curvatures[(j, k)] = 2.0 * curvature * variance;
                }
                component.set_mean_y(&mean_y);
                let mut gamma = component.gamma.to_dense();
                gamma[(*l, *l)] += variance;
                let gamma = recipe
                    .gamma
                    .estimate(Scatter::Dense(gamma.as_ref()), Floor::None);
                (component.gamma, changed) = (gamma.map_err(in_covariance("Gamma", k))?, true);
            }
            for (k, component) in components.iter_mut().enumerate() {
                component.add_factors(curvatures.subcols(k, 1));
            }
        }
        let spread = || Gllim::with_attributes(components, model.attributes().clone());
        changed.then(spread).transpose()
    }
}
