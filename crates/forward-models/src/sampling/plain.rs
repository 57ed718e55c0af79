//! Importance sampling from the proposal as it is.

use faer::MatRef;
use gmm::{Density, Mixture};
use run_control::Stream;
use serde::{Deserialize, Serialize};
use vecmath::variates::fill_uniform;

use super::{MAX_DRAWS, Sample, Sampler};
use crate::error::{Error, allocate, require};
use crate::target::Target;

/// A fixed number of draws from the proposal. It suits only a proposal that is already close.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plain {
    /// From 1 to 10⁸; 2,000 by default.
    pub draws: usize,
    /// Draw from this component of the proposal alone.
    pub component: Option<usize>,
}

impl Default for Plain {
    fn default() -> Self {
        Self {
            draws: 2000,
            component: None,
        }
    }
}

impl Sampler for Plain {
    fn check(&self) -> Result<(), Error> {
        let valid = (1..=MAX_DRAWS).contains(&self.draws);
        require(valid, "the number of draws", "from 1 to 10^8", self.draws)
    }

    fn sample(
        &self,
        target: &mut Target,
        proposal: Option<&Mixture>,
        rng: &mut Stream,
    ) -> Result<Sample, Error> {
        let dim = target.n_parameters();
        let source = Source::new(dim, proposal, self.component)?;
        // The draws are copied on their way, where running out of memory would be no error.
        drop(allocate(self.draws, 4 * dim + 8)?);
        let values = source.draw(self.draws, rng)?;
        let draws = MatRef::from_column_major_slice(&values, dim, self.draws);
        let mut log_weights = target.log_density(draws)?;
        vecmath::add_scaled(&mut log_weights, -1.0, &source.log_density(draws)?);
        Sample::from_log_weights(draws, &log_weights)
    }
}

/// A Gaussian mixture ready for use, or else the prior.
pub(super) struct Source {
    dim: usize,
    mixture: Option<(Mixture, Density)>,
}

impl Source {
    pub fn new(
        dim: usize,
        proposal: Option<&Mixture>,
        component: Option<usize>,
    ) -> Result<Self, Error> {
        let mixture = match (proposal, component) {
            (Some(whole), Some(k)) => {
                let valid = k < whole.n_components();
                require(valid, "component", "one of the proposal's", k)?;
                let covariance = vec![whole.covariances()[k].clone()];
                let mean = whole.means().subcols(k, 1);
                Some(Mixture::new(vec![1.0], mean, covariance).map_err(Error::mixture)?)
            }
            _ => proposal.cloned(),
        };
        let mixture = mixture.map(|mixture| {
            let density = mixture.density();
            (mixture, density)
        });
        Ok(Self { dim, mixture })
    }

    pub fn mixture(&self) -> Option<&Mixture> {
        self.mixture.as_ref().map(|(mixture, _)| mixture)
    }

    /// Draws, end to end.
    pub fn draw(&self, count: usize, rng: &mut Stream) -> Result<Vec<f64>, Error> {
        let mut values = allocate(count, self.dim)?;
        match self.mixture() {
            Some(mixture) => mixture.sample_into(&mut values, rng),
            None => fill_uniform(rng, &mut values),
        }
        Ok(values)
    }

    /// Right inside the cube, where alone it matters.
    pub fn log_density(&self, points: MatRef<f64>) -> Result<Vec<f64>, Error> {
        match &self.mixture {
            Some((_, density)) => density.log_density(&[points]).map_err(Error::mixture),
            None => Ok(vec![0.0; points.ncols()]),
        }
    }
}
