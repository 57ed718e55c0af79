//! Parameters that were sampled at a few levels, as in a look-up table.
//!
//! The likeliest components sit on one level each, with no slope and no variance there, so every
//! posterior would name a level with certainty. Each is spread over the gaps beside its level, and
//! takes its slope and curvature from what the model predicts at the neighbouring ones.

use covariance::{Covariance, Floor, Scatter};
use faer::{Mat, MatRef};
use run_control::Silent;

use crate::error::in_covariance;
use crate::recipe::Recipe;
use crate::samples::levels_of;
use crate::{Error, Gllim, Noise};

/// A component is on one level if its variance is under this share of the gap's square.
const COLLAPSED: f64 = 0.01;
/// It then gets this share. Evenly filling the gaps would take 1/12, but leave their middles in its tails.
const SPREAD: f64 = 0.125;
/// Under this share it is on two or so. It has a slope, but has seen nothing of the curve between.
const ON_TWO_LEVELS: f64 = 0.5;
/// A hidden factor stands for the curvature. Its sd is what that adds in the middle of a gap.
const CURVATURE_SPREAD: f64 = 0.25 / SPREAD;
/// Another lies along the slope, for what the parabola misses. Its sd in gaps is this times the
/// ratio of y's second difference to its first.
const DOUBT: f64 = 0.1;
/// Levels are unrelated classes if y's squared second difference is this many times its first. For
/// unrelated ones it is 3 times.
const ROUGH: f64 = 1.5;

/// Each column of x that has levels, and those levels.
pub(super) struct Levels(Vec<(usize, Vec<f64>)>);

impl Levels {
    pub fn of(x: MatRef<'_, f64>) -> Self {
        let of_column = |l: usize| Some((l, levels_of(x, l)?));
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
            let mut loadings = Mat::zeros(size.bands, 2 * size.components);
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
                let width = component.gamma.entry(*l, *l) / (gap * gap);
                if width >= ON_TWO_LEVELS {
                    continue;
                }
                let x = Mat::from_fn(size.observed, 3, |j, i| {
                    if j == *l { near[i] } else { component.c[j] }
                });
                let y = predictor.forward(x.as_ref(), Noise::None)?.mean(&Silent)?;
                let variance = SPREAD * gap * gap;
                let differences = |j: usize| {
                    [0, 1].map(|i| {
                        (y[(i + 1) * size.bands + j] - y[i * size.bands + j])
                            / (near[i + 1] - near[i])
                    })
                };
                let (mut first, mut second) = (0.0, 0.0);
                for j in 0..size.bands {
                    let [low, high] = differences(j).map(|slope| slope * gap);
                    let square = 0.5 * (low * low + high * high);
                    let unit = square + component.sigma.entry(j, j);
                    (first, second) = (first + square / unit, second + (high - low).powi(2) / unit);
                }
                let doubt = DOUBT * gap * (second / first.max(1e-300)).sqrt();
                for j in 0..size.bands {
                    // The parabola through the three predictions, by divided differences.
                    let [low, high] = if second <= ROUGH * first {
                        differences(j)
                    } else {
                        [0.0; 2]
                    };
                    let curvature = (high - low) / (near[2] - near[0]);
                    if width < COLLAPSED {
                        component.a[l * size.bands + j] =
                            low + curvature * (2.0 * centre - near[0] - near[1]);
                    }
                    loadings[(j, 2 * k)] = CURVATURE_SPREAD * curvature * variance;
                    loadings[(j, 2 * k + 1)] = doubt * component.a[l * size.bands + j];
                }
                changed = true;
                if width >= COLLAPSED {
                    continue;
                }
                component.set_mean_y(&mean_y);
                let mut gamma = component.gamma.to_dense();
                gamma[(*l, *l)] += variance;
                let gamma = recipe
                    .gamma
                    .estimate(Scatter::Dense(gamma.as_ref()), Floor::None);
                component.gamma = gamma.map_err(in_covariance("Gamma", k))?;
            }
            for (k, component) in components.iter_mut().enumerate() {
                component.add_factors(loadings.subcols(2 * k, 2));
            }
        }
        let spread = || Gllim::with_attributes(components, model.attributes().clone());
        changed.then(spread).transpose()
    }
}
