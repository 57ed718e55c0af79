//! The first proposal: a component at each optimum, and along each ridge that leaves it.
//!
//! It keeps a share of every later proposal, so that no refit can lose a tail.

use gmm::Mixture;

use super::{Target, leading_components};
use crate::cloud::{Points, Student, StudentMixture};
use crate::error::Error;
use crate::optimise::{Local, NEGLIGIBLE_COST, trace_profiles};

const MAX_OPTIMA: usize = 96;
const MAX_PROFILED_OPTIMA: usize = 3;
const MAX_GIVEN_COMPONENTS: usize = 3;
const GIVEN_SHARE: f64 = 0.03;
const PRIOR_SHARE: f64 = 0.01;

pub(super) struct Scaffold {
    dim: usize,
    local: Vec<(f64, Student)>,
    /// From the caller's proposal.
    given: Vec<(f64, Student)>,
    /// The component at each optimum that matters, with its posterior mass.
    pub optima: Vec<(f64, Student)>,
}

impl Scaffold {
    pub fn build(target: &mut Target, proposal: Option<&Mixture>) -> Result<Self, Error> {
        let dim = target.n_parameters();
        let best = target.optima.first().map_or(0.0, |best| best.cost);
        let matters = |at: &&Local| at.cost < best + NEGLIGIBLE_COST;
        let optima: Vec<Local> = (target.optima.iter().filter(matters).take(MAX_OPTIMA))
            .cloned()
            .collect();
        let component = |at: &Local, slab| {
            let (centre, covariance) = at.gaussian(slab)?;
            let student = Student::plain(centre, covariance.as_ref())?;
            Some((best - at.cost + student.log_volume(), student))
        };
        let mut local: Vec<_> = optima.iter().filter_map(|at| component(at, None)).collect();
        let at_optima = local.len();
        let largest = local.iter().map(|part| part.0).fold(f64::MIN, f64::max);
        (local.iter_mut()).for_each(|part| part.0 = (part.0 - largest).exp().max(1e-30));

        let profiles = trace_profiles(target, &optima[..optima.len().min(MAX_PROFILED_OPTIMA)])?;
        let places = (optima.iter().take(1)).chain(profiles.iter().map(|point| &point.at));
        let places: Vec<f64> = places.flat_map(|at| at.x.iter().copied()).collect();
        let mut cover = Cover::new(Points::from_packed(dim, &places).with_logits());
        local.iter().for_each(|part| cover.add(part));
        for (index, point) in profiles.iter().enumerate() {
            if cover.falls_short(index + 1, point.at.cost - best) {
                let slab = Some((point.axis, point.stride.abs() * 0.6));
                if let Some((log_mass, student)) = component(&point.at, slab) {
                    let part = ((log_mass - largest).clamp(-60.0, 5.0).exp(), student);
                    cover.add(&part);
                    local.push(part);
                }
            }
        }
        let optima = local[..at_optima].to_vec();
        // A light, distant component matters to the variance far beyond its mass.
        (local.iter_mut()).for_each(|part| part.0 = part.0.powf(0.4));
        Ok(Self {
            dim,
            local,
            given: proposal.map_or(Vec::new(), given_components),
            optima,
        })
    }

    /// A proposal that gives `fitted_share` of its draws to `fitted`, if that has components.
    pub fn proposal(&self, fitted: &StudentMixture, fitted_share: f64) -> StudentMixture {
        let mut mixture = StudentMixture::uniform(self.dim);
        let fitted_share = f64::from(!fitted.components.is_empty()) * fitted_share;
        let rest = 1.0 - PRIOR_SHARE - fitted_share;
        let given_share = match (self.given.is_empty(), self.local.is_empty()) {
            (true, _) => 0.0,
            (false, true) => rest / 2.0,
            (false, false) => GIVEN_SHARE,
        };
        mixture.add(fitted_share, &fitted.components);
        mixture.add(given_share, &self.given);
        mixture.add(rest - given_share, &self.local);
        mixture
    }
}

fn given_components(proposal: &Mixture) -> Vec<(f64, Student)> {
    let component = |k: usize| {
        let centre = proposal.component_mean(k).iter().map(|x| x.clamp(0.0, 1.0));
        let student = Student::plain(centre.collect(), proposal.covariances()[k].matrix())?;
        Some((proposal.weights()[k].sqrt(), student))
    };
    let leading = leading_components(proposal, MAX_GIVEN_COMPONENTS);
    leading.into_iter().filter_map(component).collect()
}

/// The density of the components so far, at the best optimum and then at each profile point.
struct Cover {
    places: Points,
    densities: Vec<f64>,
}

impl Cover {
    fn new(places: Points) -> Self {
        let densities = vec![f64::NEG_INFINITY; places.len()];
        Self { places, densities }
    }

    fn add(&mut self, part: &(f64, Student)) {
        let mut alone = StudentMixture::uniform(self.places.dim() / 2);
        alone.add(1.0, std::slice::from_ref(part));
        for (sum, term) in (self.densities.iter_mut()).zip(alone.log_density(&self.places)) {
            *sum = sum.max(term + part.0.ln());
        }
    }

    /// Whether a draw there would weigh more than a draw at the optimum.
    fn falls_short(&self, place: usize, cost_above_best: f64) -> bool {
        self.densities[0] - self.densities[place] > cost_above_best + 0.5
    }
}
