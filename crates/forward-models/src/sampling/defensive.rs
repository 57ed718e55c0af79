//! The first proposal: the caller's, or a component at each optimum and along each ridge.
//!
//! It keeps a share of every later proposal, spent where the fitted mixture is thinnest, so that
//! no refit can lose a tail (defensive importance sampling, Hesterberg 1995).

use std::rc::Rc;

use gmm::Mixture;

use crate::draws::{Points, VarianceInfluence};
use crate::error::Error;
use crate::optimise::{
    GaussNewtonModel, LaplaceApproximation, NEGLIGIBLE_COST, Optima, ProfilePoint,
    laplace_approximations, leading_components, sharpen, trace_profiles,
};
use crate::proposal::{Component, Student, StudentMixture};
use crate::small::Cholesky;
use crate::target::Target;

/// The most components of a proposal that are used when it stands in for the search.
pub const GUIDING_COMPONENTS: usize = 8;
const MAX_OPTIMA: usize = 256;
const MAX_PROFILED_OPTIMA: usize = 3;
/// How many of the caller's components are used as they are, beside those of the optima.
const GIVEN_BESIDE_LAPLACE: usize = 3;
/// The caller's components are left out below this weight.
const LEAST_GIVEN_WEIGHT: f64 = 1e-4;
/// The spread of a component along a profile, which lets it overlap its neighbours.
const SLAB_PER_STRIDE: f64 = 0.6;
/// The fewest Laplace components that stay in a proposal.
const LEAST_KEPT: usize = 12;
/// The log importance weight, relative to the mean, under which a point needs little help.
const COVERED: f64 = 1.5;
/// A Laplace component with a larger log need than this always stays.
const LOG_NEEDED: f64 = -5.0;
/// How far the caller's weights count beside the heights that the model gives.
const GIVEN_WEIGHT_POWER: f64 = 0.25;
const FITTED_SHARE: f64 = 0.8;
const GIVEN_SHARE: f64 = 0.02;
const PRIOR_SHARE: f64 = 0.01;

pub(super) struct DefensiveProposal {
    dim: usize,
    laplace: Vec<LaplaceComponent>,
    /// The optima that have a component of their own.
    origins: Vec<GaussNewtonModel>,
    /// From the caller's proposal, heaviest first.
    given: Vec<Component>,
}

/// A component that is as high as the posterior at one point.
struct LaplaceComponent {
    x: Vec<f64>,
    log_density: f64,
    student: Rc<Student>,
    /// What the weight that the caller gave it adds to its log mass.
    log_share: f64,
}

impl LaplaceComponent {
    fn log_mass(&self) -> f64 {
        let gaussian = 0.5 * std::f64::consts::TAU.ln() * self.x.len() as f64;
        self.log_density + self.student.log_volume() + gaussian
    }
}

impl DefensiveProposal {
    pub fn new(target: &Target, proposal: Option<&Mixture>) -> Self {
        let given = proposal.map_or(Vec::new(), |proposal| {
            given_components(target, proposal, GIVEN_BESIDE_LAPLACE)
        });
        let student = |(weight, (centre, scale)): (f64, (_, _))| {
            (weight.sqrt(), Student::plain(centre, &scale).into())
        };
        Self {
            dim: target.n_parameters(),
            laplace: Vec::new(),
            origins: Vec::new(),
            given: given.into_iter().map(student).collect(),
        }
    }

    /// From the caller's components alone, each narrowed by the model's slopes.
    pub async fn sharpened(target: &mut Target<'_>, proposal: &Mixture) -> Result<Self, Error> {
        let (weights, given): (Vec<f64>, Vec<_>) =
            given_components(target, proposal, GUIDING_COMPONENTS)
                .into_iter()
                .unzip();
        let mut defensive = Self::new(target, None);
        for (sharpened, weight) in sharpen(target, &given).await?.into_iter().zip(weights) {
            defensive
                .laplace
                .extend(sharpened.map(|one| LaplaceComponent {
                    log_density: target.log_density_at_cost(one.cost),
                    student: Student::plain(one.centre, &one.covariance).into(),
                    x: one.x.iter().map(|x| x.clamp(1e-3, 1.0 - 1e-3)).collect(),
                    log_share: GIVEN_WEIGHT_POWER * weight.ln(),
                }));
        }
        Ok(defensive)
    }

    pub async fn add_optima(
        &mut self,
        target: &mut Target<'_>,
        optima: &Optima,
    ) -> Result<(), Error> {
        let limit = optima.best_cost() + NEGLIGIBLE_COST;
        let places = optima
            .points()
            .take(MAX_OPTIMA)
            .filter(|at| at.cost < limit);
        let places: Vec<_> = places.map(|at| (at, None)).collect();
        for approximation in laplace_approximations(target, &places)
            .await?
            .into_iter()
            .flatten()
        {
            let at = approximation.at;
            if self.cover(target, approximation) {
                self.origins.push(at.clone());
            }
        }
        Ok(())
    }

    /// Covers the ridges that leave the optima.
    pub async fn add_ridges(&mut self, target: &mut Target<'_>) -> Result<(), Error> {
        let profiles = trace_profiles(target, &far_apart(&self.origins)).await?;
        let slab = |point: &ProfilePoint| Some((point.axis, SLAB_PER_STRIDE * point.stride.abs()));
        let needed = profiles
            .iter()
            .filter(|point| self.falls_short(target, &point.at));
        let places: Vec<_> = needed.map(|point| (&point.at, slab(point))).collect();
        for approximation in laplace_approximations(target, &places)
            .await?
            .into_iter()
            .flatten()
        {
            self.cover(target, approximation);
        }
        Ok(())
    }

    /// Whether any ridge needed a component, beside the one of each optimum.
    pub fn has_ridges(&self) -> bool {
        !self.origins.is_empty() && self.laplace.len() > self.origins.len()
    }

    fn falls_short(&self, target: &Target, at: &GaussNewtonModel) -> bool {
        let wanted = target.log_density_at_cost(at.cost) - 0.7;
        (self.laplace.iter()).all(|one| {
            one.log_density < wanted || one.log_density - one.student.fall(&at.x) < wanted
        })
    }

    /// Adds the approximation if the components so far fall short there, and says whether it did.
    fn cover(&mut self, target: &Target, approximation: LaplaceApproximation) -> bool {
        let needed = self.falls_short(target, approximation.at);
        if needed {
            self.laplace.push(LaplaceComponent {
                x: approximation.inner_point(),
                log_share: 0.0,
                log_density: target.log_density_at_cost(approximation.at.cost),
                student: Student::plain(approximation.centre, &approximation.covariance).into(),
            });
        }
        needed
    }

    /// The proposal before anything is drawn.
    pub fn first_proposal(&self) -> StudentMixture {
        let needs = self
            .laplace
            .iter()
            .map(|one| (one.log_mass() + one.log_share, one));
        self.proposal(&StudentMixture::uniform(self.dim), needs.collect())
    }

    /// A mixture fitted to draws with this evidence, and the components that it still needs.
    pub fn around(
        &self,
        fitted: &StudentMixture,
        influence: &VarianceInfluence,
        log_evidence: f64,
    ) -> StudentMixture {
        let places: Vec<f64> = self
            .laplace
            .iter()
            .flat_map(|one| &one.x)
            .copied()
            .collect();
        let places = Points::from_packed(self.dim, &places);
        let tail_factors = influence.favouring_tails(&places, &vec![1.0; places.len()]);
        let mut needs: Vec<(f64, &LaplaceComponent)> = Vec::new();
        let mut uncovered = 0;
        for ((one, log_fitted), factor) in self
            .laplace
            .iter()
            .zip(fitted.log_density(&places))
            .zip(tail_factors)
        {
            let shortfall = one.log_density - log_evidence + factor.ln() - log_fitted - COVERED;
            let log_need = one.log_mass() - log_evidence + factor.ln() + 2.0 * shortfall.min(0.0);
            uncovered += usize::from(log_need > LOG_NEEDED);
            needs.push((log_need, one));
        }
        vecmath::order::sort_by_key(&mut needs, |need| -need.0);
        needs.truncate(uncovered.max(LEAST_KEPT));
        self.proposal(fitted, needs)
    }

    fn proposal(
        &self,
        fitted: &StudentMixture,
        log_needs: Vec<(f64, &LaplaceComponent)>,
    ) -> StudentMixture {
        // Shares go by a root of the needs, which are rough.
        let largest = log_needs.iter().map(|need| need.0).fold(f64::MIN, f64::max);
        let with_share = |(need, one): (f64, &LaplaceComponent)| {
            let share = (0.5 * (need - largest)).exp();
            (share > 0.01).then(|| (share, one.student.clone()))
        };
        let laplace: Vec<_> = log_needs.into_iter().filter_map(with_share).collect();
        let fitted_share = f64::from(!fitted.components.is_empty()) * FITTED_SHARE;
        let rest = 1.0 - PRIOR_SHARE - fitted_share;
        let given_share = match (self.given.is_empty(), laplace.is_empty()) {
            (true, _) => 0.0,
            (false, true) => rest / 2.0,
            (false, false) => GIVEN_SHARE,
        };
        let mut mixture = StudentMixture::uniform(self.dim);
        mixture.add(fitted_share, &fitted.components);
        mixture.add(given_share, &self.given);
        mixture.add(rest - given_share, &laplace);
        mixture
    }
}

/// The first optimum, then each time the one furthest from those chosen.
fn far_apart(optima: &[GaussNewtonModel]) -> Vec<&GaussNewtonModel> {
    let mut chosen = Vec::from_iter(optima.first());
    while chosen.len() < optima.len().min(MAX_PROFILED_OPTIMA) {
        let gap = |at| (chosen.iter().map(|c| c.squared_distance(at))).fold(f64::MAX, f64::min);
        chosen.extend(optima.iter().max_by(|a, b| gap(a).total_cmp(&gap(b))));
    }
    chosen
}

/// The leading components of a mixture on the cube, carried to the target's coordinates.
fn given_components(
    target: &Target,
    proposal: &Mixture,
    count: usize,
) -> Vec<(f64, (Vec<f64>, Cholesky))> {
    let coordinates = target.coordinates();
    let component = |k: usize| {
        let covariance = proposal.covariances()[k].matrix();
        let place = |(axis, &mean): (usize, &f64)| {
            let sd = covariance[(axis, axis)].sqrt();
            if !coordinates.scored.contains(&axis) {
                return (mean.clamp(-sd, 1.0 + sd), 1.0);
            }
            let margin = (sd / 2.0).min(0.25);
            let mean = mean.clamp(margin, 1.0 - margin);
            let at = |unit: f64| {
                coordinates.axis_from_cube(axis, unit.clamp(margin / 8.0, 1.0 - margin / 8.0))
            };
            (at(mean), (at(mean + sd) - at(mean - sd)) / (2.0 * sd))
        };
        let (centre, stretch): (Vec<f64>, Vec<f64>) = proposal
            .component_mean(k)
            .iter()
            .enumerate()
            .map(place)
            .unzip();
        let scale = Cholesky::new(centre.len(), |i, j| {
            covariance[(i, j)] * stretch[i] * stretch[j]
        })?;
        Some((proposal.weights()[k], (centre, scale)))
    };
    let mut leading = leading_components(proposal, count);
    leading.retain(|&k| proposal.weights()[k] >= LEAST_GIVEN_WEIGHT);
    leading.into_iter().filter_map(component).collect()
}
