//! The model that EM starts from.

mod factors;
mod groups;
mod local;

use covariance::{Covariance, CovarianceKind};
use faer::Mat;
use gmm::Mixture;
use run_control::{Observer, Quiet, Stage, child_seed};

use factors::{Spectrum, choose_hidden};
use groups::{Group, Groups, Standardised};
use local::LocalFit;
pub(crate) use local::regress;

use crate::data::{fetch, subsample};
use crate::error::{expect_len, require};
use crate::fit::maximise::{Maximiser, Repaired, normalised};
use crate::{
    Component, Error, FitSettings, RepairKind, Rows, Summary, TrainingData, VarianceFloor,
};

/// A model with more values than this is refused, before its memory is asked for.
const MOST_VALUES: f64 = (1 << 30) as f64;
/// The automatic choice of L_w looks at the residuals of at most this many groups.
const SURVEYED_GROUPS: usize = 10;
/// It refines the units of their bands at most this many times.
const REFINEMENTS: usize = 3;
/// It asks for this many samples in a component for each factor.
const SAMPLES_PER_FACTOR: f64 = 4.0;
/// It looks at this many directions, and at twice as many whenever it wants nearly all of them.
const FIRST_RANK: usize = 12;
const MOST_FACTORS: usize = 48;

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
    /// Whether another start could differ from the first.
    pub(crate) fn is_random(&self) -> bool {
        matches!(self, Self::KMeans { .. } | Self::Gmm { .. })
    }

    pub(crate) fn n_components(&self) -> Option<usize> {
        match self {
            Self::KMeans { .. } | Self::Gmm { .. } => None,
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

/// Makes the starts of one fit, from a subsample of its data.
pub(crate) struct Starter<'a, G: Covariance, S: Covariance> {
    settings: &'a FitSettings<G, S>,
    maximiser: Maximiser<G, S>,
    rows: Rows,
    points: Standardised,
    components: usize,
    /// Unless it is given, the first start chooses it for all.
    hidden: Option<usize>,
}

impl<'a, G: Covariance, S: Covariance> Starter<'a, G, S> {
    pub fn new(
        settings: &'a FitSettings<G, S>,
        (components, hidden): (usize, Option<usize>),
        summary: &Summary,
        data: &mut dyn TrainingData<G, S>,
        observer: &dyn Observer,
    ) -> Result<Self, Error> {
        let samples = summary.n_samples();
        let given = hidden.unwrap_or(0);
        require(
            given <= summary.n_bands(),
            "n_hidden",
            "at most D",
            given as f64,
        )?;
        if components > samples {
            return Err(Error::TooFewSamples {
                samples,
                components,
            });
        }
        let (latent, bands) = ((summary.n_observed() + given) as f64, summary.n_bands());
        let noise = S::kind(&settings.sigma).n_values(bands) as f64;
        let values = components as f64 * (latent * bands as f64 + noise);
        let rule = "at most 2^30 (use fewer components, or a diagonal Sigma)";
        require(
            values <= MOST_VALUES,
            "the number of values in A and Sigma",
            rule,
            values,
        )?;
        Stage::begin(observer, "initialising", 1)?;
        let rows = match settings.start {
            Start::Responsibilities(_) => {
                fetch(data, summary, &(0..samples).collect::<Vec<_>>(), observer)?
            }
            _ => subsample(data, summary, components, settings.seed, observer)?,
        };
        Ok(Self {
            settings,
            maximiser: settings.maximiser(summary)?,
            points: Standardised::new(rows.x(), summary)?,
            rows,
            components,
            hidden,
        })
    }

    /// Start number `index`.
    pub fn start(
        &mut self,
        index: usize,
        observer: &dyn Observer,
    ) -> Result<Repaired<G, S>, Error> {
        let seed = child_seed(self.settings.seed, index as u64);
        let (start, x) = (&self.settings.start, self.rows.x());
        let mut groups = Groups::new(
            start,
            x,
            &self.points,
            self.components,
            seed,
            &Quiet(observer),
        )?;
        let mut repairs: Vec<_> = groups
            .drop_empty()
            .map(|k| (k, RepairKind::Dropped))
            .collect();
        let hidden = match self.hidden {
            Some(hidden) => hidden,
            None => *self
                .hidden
                .insert(self.choose_hidden(&groups.0, seed, observer)?),
        };
        let widened = groups.widen(&self.points, self.maximiser.needs(hidden).sigma);
        repairs.extend(widened.into_iter().map(|k| (k, RepairKind::Regularised)));
        let components = run_control::map_blocks(groups.0.len(), 1, |k| {
            observer.check()?;
            self.component(k.start, &groups.0[k.start], hidden, seed)
        })?;
        Ok((normalised(components)?, repairs))
    }

    /// The component of a group, with its count for a weight.
    fn component(
        &self,
        k: usize,
        group: &Group,
        hidden: usize,
        seed: u64,
    ) -> Result<Component<G, S>, Error> {
        let mut local = self.local_fit(group);
        if hidden > 0 {
            local.add_factors(&self.spectrum(&local, hidden, 0, seed), hidden);
        }
        Ok(Component {
            weight: group.count,
            c: local.moments.mean[..self.rows.x().nrows()].to_vec(),
            gamma: self.maximiser.gamma(k, &local.moments)?,
            sigma: self.maximiser.sigma(k, &local.regression)?,
            a: vecmath::packed_columns(local.regression.a.as_ref()).into_owned(),
            b: local.regression.b,
        })
    }

    fn local_fit(&self, group: &Group) -> LocalFit {
        let dense_noise = !S::kind(&self.settings.sigma).is_diagonal();
        LocalFit::new(&self.rows, group, dense_noise, &self.maximiser.negligible)
    }

    fn spectrum(&self, local: &LocalFit, rank: usize, refinements: usize, seed: u64) -> Spectrum {
        let floors = self.maximiser.sigma_floors.values();
        local.spectrum(
            rank,
            refinements,
            floors,
            S::kind(&self.settings.sigma),
            seed,
        )
    }

    /// L_w, from the residuals of some of the groups.
    fn choose_hidden(
        &self,
        groups: &[Group],
        seed: u64,
        observer: &dyn Observer,
    ) -> Result<usize, Error> {
        let (observed, bands) = (self.rows.x().nrows(), self.rows.y().nrows());
        // The size of the group that the average sample is in.
        let typical =
            groups.iter().map(|group| group.count.powi(2)).sum::<f64>() / self.rows.len() as f64;
        let most = most_factors(typical, observed, bands);
        if most == 0 || S::kind(&self.settings.sigma) == CovarianceKind::Full {
            return Ok(0);
        }
        let large: Vec<&Group> = groups
            .iter()
            .filter(|group| group.count >= 0.75 * typical)
            .collect();
        let stride = large.len().div_ceil(SURVEYED_GROUPS);
        let mut rank = FIRST_RANK.min(most);
        loop {
            let spectra = run_control::map_blocks(large.len(), stride, |run| {
                observer.check()?;
                let group = large[run.start];
                let spectrum = self.spectrum(&self.local_fit(group), rank, REFINEMENTS, seed);
                Ok::<_, Error>((group.count - (observed + 1) as f64, spectrum))
            })?;
            let hidden = choose_hidden(&spectra, rank);
            if hidden + 1 < rank || rank == most {
                return Ok(hidden);
            }
            rank = (2 * rank).min(most);
        }
    }
}

/// The most factors that are chosen for components of `samples` samples each.
pub(crate) fn most_factors(samples: f64, observed: usize, bands: usize) -> usize {
    let supported = ((samples - (observed + 1) as f64) / SAMPLES_PER_FACTOR) as usize;
    supported.min(MOST_FACTORS).min(bands - 1)
}
