//! What a fit can be told.

use covariance::{AnyCovariance, Covariance, CovarianceKind};
use serde::{Deserialize, Serialize};

use crate::error::require;
use crate::{Error, Gllim, Start, VarianceFloor};

pub(super) fn check_floor(floor: VarianceFloor) -> Result<(), Error> {
    use VarianceFloor::{Absolute, Added, Relative};
    let (Relative(value) | Absolute(value) | Added(value)) = floor;
    let valid = value.is_finite() && value >= 0.0;
    require(valid, "floor", "finite and not negative", value)
}

/// How EM runs, and when it stops.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct EmSettings {
    /// The most iterations. Default 100.
    pub max_iter: usize,
    /// EM stops when an iteration raises the mean log-likelihood by no more than this. With 0 it
    /// runs every iteration. Default 1e-3.
    ///
    /// A fit that chooses L_w widens it for a model with over 8 factors, or over two parameters for
    /// each sample.
    pub tol: f64,
    /// Default `Relative(1e-10)`.
    pub floor: VarianceFloor,
}

impl Default for EmSettings {
    fn default() -> Self {
        Self {
            max_iter: 100,
            tol: 1e-3,
            floor: VarianceFloor::default(),
        }
    }
}

impl EmSettings {
    /// Checks the settings, as a fit does before it reads any data.
    pub fn check(&self) -> Result<(), Error> {
        require(self.tol >= 0.0, "tol", "0 or more", self.tol)?;
        check_floor(self.floor)
    }
}

/// Everything that decides a fit.
#[derive(Clone, Debug)]
pub struct FitSettings<G: Covariance = AnyCovariance, S: Covariance = AnyCovariance> {
    /// K. By default the fit chooses, unless the start fixes it.
    pub n_components: Option<usize>,
    /// L_w, from 0 to D. By default the fit chooses.
    pub n_hidden: Option<usize>,
    /// The family of Γ. Default full.
    pub gamma: G::Structure,
    /// The family of Σ. Default diagonal.
    pub sigma: S::Structure,
    /// Where EM starts. Default k-means.
    pub start: Start,
    /// The number of starts. Each is run to its end, and the likeliest is kept. Default 1.
    pub n_init: usize,
    /// Decides the subsample and the starts. Default 0.
    pub seed: u64,
    /// How each start is run.
    pub em: EmSettings,
}

impl Default for FitSettings {
    fn default() -> Self {
        Self::with_structures(CovarianceKind::Full, CovarianceKind::Diag)
    }
}

impl<G: Covariance, S: Covariance> FitSettings<G, S> {
    /// The default settings for these families of Γ and Σ.
    pub fn with_structures(gamma: G::Structure, sigma: S::Structure) -> Self {
        Self {
            n_components: None,
            n_hidden: None,
            gamma,
            sigma,
            start: Start::default(),
            n_init: 1,
            seed: 0,
            em: EmSettings::default(),
        }
    }

    /// Checks the settings, as a fit does before it reads any data.
    pub fn check(&self) -> Result<(), Error> {
        let some_components = self.n_components != Some(0);
        require(some_components, "n_components", "at least 1", 0.0)?;
        require(self.n_init > 0, "n_init", "at least 1", 0.0)?;
        self.start.check(self.n_components)?;
        self.em.check()
    }

    /// Whether the fit may have as many factors as it sees fit.
    pub(crate) fn chooses_factors(&self) -> bool {
        self.n_hidden.is_none() && S::kind(&self.sigma).is_diagonal()
    }

    /// How to run EM from this model. One that was free to grow needs a wider tolerance.
    pub(super) fn em_for(&self, model: &Gllim<G, S>, n_samples: usize) -> EmSettings {
        if !self.chooses_factors() {
            return self.em;
        }
        // Fitting the samples' own noise gains about this much in all.
        let chance = 0.5 * model.n_parameters() as f64 / n_samples as f64;
        // Many factors mean little noise, and a likelihood that feels what no posterior does.
        let sharpness = (model.n_hidden() as f64 / 8.0).clamp(1.0, 6.0).powi(2);
        EmSettings {
            tol: self.em.tol * chance.max(1.0) * sharpness,
            ..self.em
        }
    }
}
