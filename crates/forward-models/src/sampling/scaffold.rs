//! The first proposal: a component at each optimum, and along each ridge that leaves it.
//!
//! It keeps a share of every later proposal, spent where the fitted mixture is thinnest, so that
//! no refit can lose a tail.

use gmm::Mixture;

use super::spread::Spread;
use super::{Target, leading_components};
use crate::cloud::{Points, Student, StudentMixture};
use crate::error::Error;
use crate::optimise::{
    Footprint, Local, NEGLIGIBLE_COST, ProfilePoint, footprints, trace_profiles,
};

const MAX_OPTIMA: usize = 256;
const MAX_PROFILED_OPTIMA: usize = 3;
const MAX_GIVEN_COMPONENTS: usize = 3;
/// The spread of a component along a profile, which lets it overlap its neighbours.
const SLAB_PER_STRIDE: f64 = 0.6;
/// The fewest posts that stay in a proposal.
const LEAST_POSTS: usize = 12;
/// The log importance weight, relative to the mean, under which a post needs little help.
const COVERED: f64 = 1.5;
/// A post with a larger log need than this always stays.
const LOG_NEEDED: f64 = -5.0;
const FITTED_SHARE: f64 = 0.8;
const GIVEN_SHARE: f64 = 0.02;
const PRIOR_SHARE: f64 = 0.01;

pub(super) struct Scaffold {
    dim: usize,
    posts: Vec<Post>,
    /// From the caller's proposal.
    given: Vec<(f64, Student)>,
}

/// A component that is as high as the posterior at one point.
struct Post {
    x: Vec<f64>,
    log_density: f64,
    component: Student,
}

impl Post {
    fn log_mass(&self) -> f64 {
        let gaussian = 0.5 * std::f64::consts::TAU.ln() * self.x.len() as f64;
        self.log_density + self.component.log_volume() + gaussian
    }
}

impl Scaffold {
    pub fn build(target: &mut Target, proposal: Option<&Mixture>) -> Result<Self, Error> {
        let mut scaffold = Self {
            dim: target.n_parameters(),
            posts: Vec::new(),
            given: proposal.map_or(Vec::new(), given_components),
        };
        let best = target.optima.best_cost();
        let optima = target.optima.points.iter().take(MAX_OPTIMA);
        let optima: Vec<Local> = optima
            .filter(|at| at.cost < best + NEGLIGIBLE_COST)
            .cloned()
            .collect();
        let mut origins: Vec<&Local> = Vec::new();
        for footprint in footprints(target, optima.iter().map(|at| (at, None)))?
            .into_iter()
            .flatten()
        {
            let at = footprint.at;
            if scaffold.cover(target, footprint) {
                origins.push(at);
            }
        }
        let profiles = trace_profiles(target, &far_apart(&origins))?;
        let slab = |point: &ProfilePoint| Some((point.axis, SLAB_PER_STRIDE * point.stride.abs()));
        let needed = |point: &&ProfilePoint| scaffold.falls_short(target, &point.at);
        let places = profiles
            .iter()
            .filter(needed)
            .map(|point| (&point.at, slab(point)));
        for footprint in footprints(target, places.collect::<Vec<_>>().into_iter())?
            .into_iter()
            .flatten()
        {
            scaffold.cover(target, footprint);
        }
        Ok(scaffold)
    }

    fn falls_short(&self, target: &Target, at: &Local) -> bool {
        let wanted = target.log_density_at_cost(at.cost) - 0.7;
        (self.posts.iter()).all(|post| post.log_density - post.component.fall(&at.x) < wanted)
    }

    /// Adds the footprint if the posts so far fall short there, and says whether it did.
    fn cover(&mut self, target: &Target, footprint: Footprint) -> bool {
        let needed = self.falls_short(target, footprint.at);
        if needed {
            self.posts.push(Post {
                x: footprint.inner_point(),
                log_density: target.log_density_at_cost(footprint.at.cost),
                component: Student::plain(footprint.centre, &footprint.covariance),
            });
        }
        needed
    }

    /// The proposal before anything is drawn.
    pub fn first_proposal(&self) -> StudentMixture {
        let needs = self.posts.iter().map(|post| (post.log_mass(), post));
        self.proposal(&StudentMixture::uniform(self.dim), needs.collect())
    }

    /// A mixture fitted to draws with this spread and evidence, and the posts that it still needs.
    pub fn around(
        &self,
        fitted: &StudentMixture,
        spread: &Spread,
        log_evidence: f64,
    ) -> StudentMixture {
        let places: Vec<f64> = self
            .posts
            .iter()
            .flat_map(|post| &post.x)
            .copied()
            .collect();
        let places = Points::from_packed(self.dim, &places).with_logits();
        let mut needs: Vec<(f64, &Post)> = Vec::new();
        let mut uncovered = 0;
        for (post, log_fitted) in self.posts.iter().zip(fitted.log_density(&places)) {
            let lean = spread.lean_at(&post.x).ln();
            let shortfall = post.log_density - log_evidence + lean - log_fitted - COVERED;
            let log_need = post.log_mass() - log_evidence + lean + 2.0 * shortfall.min(0.0);
            uncovered += usize::from(log_need > LOG_NEEDED);
            needs.push((log_need, post));
        }
        needs.sort_by(|a, b| b.0.total_cmp(&a.0));
        needs.truncate(uncovered.max(LEAST_POSTS));
        self.proposal(fitted, needs)
    }

    fn proposal(&self, fitted: &StudentMixture, log_needs: Vec<(f64, &Post)>) -> StudentMixture {
        // Shares go by a root of the needs, which are rough.
        let largest = log_needs.iter().map(|need| need.0).fold(f64::MIN, f64::max);
        let with_share = |(need, post): (f64, &Post)| {
            let share = (0.5 * (need - largest)).exp();
            (share > 0.01).then(|| (share, post.component.clone()))
        };
        let posts: Vec<_> = log_needs.into_iter().filter_map(with_share).collect();
        let fitted_share = f64::from(!fitted.components.is_empty()) * FITTED_SHARE;
        let rest = 1.0 - PRIOR_SHARE - fitted_share;
        let given_share = match (self.given.is_empty(), posts.is_empty()) {
            (true, _) => 0.0,
            (false, true) => rest / 2.0,
            (false, false) => GIVEN_SHARE,
        };
        let mut mixture = StudentMixture::uniform(self.dim);
        mixture.add(fitted_share, &fitted.components);
        mixture.add(given_share, &self.given);
        mixture.add(rest - given_share, &posts);
        mixture
    }
}

/// The first optimum, then each time the one furthest from those chosen.
fn far_apart<'a>(optima: &[&'a Local]) -> Vec<&'a Local> {
    let mut chosen = Vec::from_iter(optima.first().copied());
    while chosen.len() < optima.len().min(MAX_PROFILED_OPTIMA) {
        let gap =
            |at: &Local| (chosen.iter().map(|c| c.squared_distance(at))).fold(f64::MAX, f64::min);
        chosen.extend(
            optima
                .iter()
                .max_by(|a, b| gap(a).total_cmp(&gap(b)))
                .copied(),
        );
    }
    chosen
}

fn given_components(proposal: &Mixture) -> Vec<(f64, Student)> {
    let component = |k: usize| {
        let centre = proposal.component_mean(k).iter().map(|x| x.clamp(0.0, 1.0));
        let student = Student::plain(centre.collect(), &proposal.covariances()[k]);
        (proposal.weights()[k].sqrt(), student)
    };
    let leading = leading_components(proposal, MAX_GIVEN_COMPONENTS);
    leading.into_iter().map(component).collect()
}
