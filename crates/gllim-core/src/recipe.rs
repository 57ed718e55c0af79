//! Everything that decides one run of EM, whatever the types of its covariances.

use covariance::{Covariance, CovarianceKind};

use crate::maximisation::{Family, Maximiser};
use crate::{EmSettings, Error, FitSettings, Start, Summary, Tails, Tied};

#[derive(Clone)]
pub(crate) struct Recipe {
    pub components: usize,
    /// `None` leaves the choice to the first start.
    pub hidden: Option<usize>,
    /// Whether the caller left L_w to the fit, which may then add factors as it sees fit.
    pub free_factors: bool,
    pub gamma: Family,
    pub sigma: Family,
    pub tails: Tails,
    pub tied: Tied,
    pub start: Start,
    pub n_init: usize,
    pub n_models: usize,
    pub seed: u64,
    pub em: EmSettings,
}

impl Recipe {
    /// With one component, if the settings leave K open.
    pub fn of<G: Covariance, S: Covariance>(settings: &FitSettings<G, S>) -> Self {
        Self {
            components: settings.given_components().unwrap_or(1),
            hidden: settings.n_hidden,
            free_factors: settings.n_hidden.is_none(),
            gamma: Family::of::<G>(&settings.gamma),
            sigma: Family::of::<S>(&settings.sigma),
            tails: settings.tails,
            tied: settings.tied,
            start: settings.start.clone(),
            n_init: settings.n_init,
            n_models: settings.n_models,
            seed: settings.seed,
            em: settings.em,
        }
    }

    pub fn maximiser(&self, summary: &Summary) -> Result<Maximiser, Error> {
        let families = (self.gamma.clone(), self.sigma.clone());
        Maximiser::new(families, self.em.floor, summary)
    }

    /// Whether Σ has blocks that are still to be found.
    pub fn finds_blocks(&self) -> bool {
        self.sigma.kind == CovarianceKind::Blocks && self.sigma.is_built_in()
    }

    /// The same for part of the samples: one start, and none that names samples or needs them all.
    pub fn for_a_fold(&self, components: usize) -> Self {
        Self {
            components,
            start: match self.start {
                Start::Joint { .. } => self.start.clone(),
                _ => Start::default(),
            },
            n_init: 1,
            ..self.clone()
        }
    }
}
