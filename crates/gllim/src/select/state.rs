//! The state of any online algorithm.

use faer::{Mat, MatRef};
use inducing_online::{
    Error, OipsState, OnlineState, SeqDppState, StreamKMeansState, UniGridState, WebscaleState,
};
use kernels::AnyKernel;
use run_control::Observer;
use serde::{Deserialize, Serialize};

use super::Algorithm;

/// The state of any online algorithm, with its settings and kernel. Use it as an [`OnlineState`].
// Files hold a variant's position: add new ones at the end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum AnyState {
    Oips(OipsState),
    UniGrid(UniGridState),
    SeqDpp(SeqDppState),
    StreamKMeans(StreamKMeansState),
    Webscale(WebscaleState),
}

macro_rules! each_state {
    ($any:expr, |$state:ident| $body:expr) => {
        match $any {
            AnyState::Oips($state) => $body,
            AnyState::UniGrid($state) => $body,
            AnyState::SeqDpp($state) => $body,
            AnyState::StreamKMeans($state) => $body,
            AnyState::Webscale($state) => $body,
        }
    };
}

impl AnyState {
    /// Whose state it is.
    pub fn algorithm(&self) -> Algorithm {
        match self {
            Self::Oips(_) => Algorithm::Oips,
            Self::UniGrid(_) => Algorithm::UniGrid,
            Self::SeqDpp(_) => Algorithm::SeqDpp,
            Self::StreamKMeans(_) => Algorithm::StreamKMeans,
            Self::Webscale(_) => Algorithm::Webscale,
        }
    }

    /// The kernel, if the algorithm uses one.
    pub fn kernel(&self) -> Option<&AnyKernel> {
        match self {
            Self::Oips(state) => Some(state.kernel()),
            Self::SeqDpp(state) => Some(state.kernel()),
            Self::StreamKMeans(state) => state.kernel(),
            Self::UniGrid(_) | Self::Webscale(_) => None,
        }
    }

    /// Whether some determinantal draw followed its law only approximately.
    pub fn is_approximate(&self) -> bool {
        matches!(self, Self::SeqDpp(state) if !state.is_exact())
    }
}

impl OnlineState for AnyState {
    fn dimension(&self) -> usize {
        each_state!(self, |state| state.dimension())
    }

    fn seen(&self) -> u64 {
        each_state!(self, |state| state.seen())
    }

    fn points(&self) -> Result<Mat<f64>, Error> {
        each_state!(self, |state| state.points())
    }

    fn update_observed(
        &mut self,
        batch: MatRef<'_, f64>,
        observer: &dyn Observer,
    ) -> Result<(), Error> {
        each_state!(self, |state| state.update_observed(batch, observer))
    }
}
