//! A choice of sampler at run time.

use std::str::FromStr;

use gmm::Mixture;
use run_control::Stream;
use serde::{Deserialize, Serialize};

use super::{Adaptive, Imis, Plain, Sample, Sampler};
use crate::error::Error;
use crate::target::Target;

/// Any of the samplers that can be saved and loaded. The default is adaptive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AnySampler {
    /// See [`Adaptive`].
    #[default]
    Adaptive,
    /// See [`Plain`].
    Plain(Plain),
    /// See [`Imis`].
    Imis(Imis),
}

impl AnySampler {
    /// `adaptive`, `plain` or `imis`, which [`FromStr`] reads back with default settings.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Adaptive => "adaptive",
            Self::Plain(_) => "plain",
            Self::Imis(_) => "imis",
        }
    }

    fn inner(&self) -> &dyn Sampler {
        match self {
            Self::Adaptive => &Adaptive,
            Self::Plain(sampler) => sampler,
            Self::Imis(sampler) => sampler,
        }
    }
}

impl FromStr for AnySampler {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let (plain, imis) = (Plain::default(), Imis::default());
        [Self::Adaptive, Self::Plain(plain), Self::Imis(imis)]
            .into_iter()
            .find(|known| known.name() == name)
            .ok_or_else(|| Error::setting("sampler", "adaptive, plain or imis", name))
    }
}

impl Sampler for AnySampler {
    fn check(&self) -> Result<(), Error> {
        self.inner().check()
    }

    fn sample(
        &self,
        target: &mut Target,
        proposal: Option<&Mixture>,
        rng: &mut Stream,
    ) -> Result<Sample, Error> {
        self.inner().sample(target, proposal, rng)
    }
}
