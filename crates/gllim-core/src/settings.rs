//! What a fit can be told.

use covariance::{AnyCovariance, Covariance, CovarianceKind};
use faer::Mat;
use gmm::Mixture;
use serde::{Deserialize, Serialize};

use crate::error::{expect_len, require};
use crate::maximisation::Family;
use crate::{Error, Tails, Tied, VarianceFloor};

/// An ensemble may have this many members.
const MOST_MODELS: usize = 1000;

pub(crate) fn check_floor(floor: VarianceFloor) -> Result<(), Error> {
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
    /// EM stops when an iteration raises the mean log-likelihood by no more than this. Default
    /// 1e-3. A fit widens it after a warm-up, and for a large model whose L_w it chooses.
    ///
    /// With 0 it is plain EM: every iteration is run, on every sample, with no warm-up.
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
    /// Whether the caller asks for the start and so many iterations, and nothing else.
    pub fn is_plain(&self) -> bool {
        self.tol == 0.0 || self.max_iter == 0
    }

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
    /// Whether a fit that chooses both K and L_w may make a diagonal Σ isotropic. Default true,
    /// but false from [`with_structures`](Self::with_structures).
    pub choose_sigma: bool,
    /// The law of each component. Default Gaussian.
    pub tails: Tails,
    /// The covariances that all components share. Default none.
    pub tied: Tied,
    /// The number of models, each from its own start, whose posteriors are averaged. Default 1.
    pub n_models: usize,
    /// Whether a fit that chooses K, with `n_models` at 1, may average several unlike models if that
    /// predicts better. Default true, but false from [`with_structures`](Self::with_structures).
    pub choose_models: bool,
    /// Whether to fit gross errors and fill values too. By default they are left out, and reported.
    pub keep_outliers: bool,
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
        Self {
            choose_sigma: true,
            choose_models: true,
            ..Self::with_structures(CovarianceKind::Full, CovarianceKind::Diag)
        }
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
            choose_sigma: false,
            tails: Tails::default(),
            tied: Tied::default(),
            n_models: 1,
            choose_models: false,
            keep_outliers: false,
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
        let some_models = (1..=MOST_MODELS).contains(&self.n_models);
        require(
            some_models,
            "n_models",
            "from 1 to 1000",
            self.n_models as f64,
        )?;
        if G::kind(&self.gamma) == CovarianceKind::Blocks
            && Family::of::<G>(&self.gamma).is_built_in()
        {
            return Err(Error::Mismatch(
                "only Sigma's blocks can be found: gamma must be full, diag or iso",
            ));
        }
        self.start.check(self.n_components)?;
        self.em.check()
    }

    /// K, if it is given or the start fixes it.
    pub(crate) fn given_components(&self) -> Option<usize> {
        self.n_components.or(self.start.n_components())
    }
}

/// How the samples are first shared among the components. One M step then gives the parameters.
///
/// To start from parameters, [`resume`](crate::Gllim::resume) their model.
#[derive(Clone, Debug)]
pub enum Start {
    /// k-means++ on standardised x.
    KMeans {
        /// The most Lloyd iterations. Default 10.
        iterations: usize,
    },
    /// k-means++ on x and y together, for a y that depends on more than x. A fit that chooses K
    /// tries it in place of [`KMeans`](Self::KMeans).
    Joint {
        /// The most Lloyd iterations.
        iterations: usize,
    },
    /// k-means, then a Gaussian mixture of x with full covariances.
    Gmm {
        /// The most Lloyd iterations.
        kmeans_iterations: usize,
        /// The most iterations of the mixture's EM.
        em_iterations: usize,
        /// The mixture's floor.
        floor: VarianceFloor,
    },
    /// Each sample is weighed by this mixture of x.
    Mixture(Mixture),
    /// Each sample goes to the nearest of these points (L_t, K), in standardised x.
    Centres(Mat<f64>),
    /// Each sample's weight in each component (K, N).
    Responsibilities(Mat<f64>),
}

impl Default for Start {
    fn default() -> Self {
        Self::KMeans { iterations: 10 }
    }
}

impl Start {
    /// [`Joint`](Self::Joint), with the default iterations.
    pub fn joint() -> Self {
        Self::Joint { iterations: 10 }
    }

    /// Whether another start could differ from the first.
    pub(crate) fn is_random(&self) -> bool {
        matches!(
            self,
            Self::KMeans { .. } | Self::Joint { .. } | Self::Gmm { .. }
        )
    }

    pub(crate) fn n_components(&self) -> Option<usize> {
        match self {
            Self::KMeans { .. } | Self::Joint { .. } | Self::Gmm { .. } => None,
            Self::Mixture(mixture) => Some(mixture.n_components()),
            Self::Centres(centres) => Some(centres.ncols()),
            Self::Responsibilities(weights) => Some(weights.nrows()),
        }
    }

    pub(crate) fn check(&self, n_components: Option<usize>) -> Result<(), Error> {
        match (self.n_components(), n_components) {
            (Some(0), _) => Err(Error::Empty("components in the start")),
            (Some(found), Some(wanted)) => expect_len("components in the start", wanted, found),
            _ => Ok(()),
        }
    }
}
