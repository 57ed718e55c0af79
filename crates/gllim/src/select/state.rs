//! The state of any online algorithm.

use faer::{Mat, MatRef};
use inducing_online::{
    Error, OipsState, OnlineState, SeqDppState, StreamKMeansState, UniGridState, WebscaleState,
};
use kernels::AnyKernel;
use run_control::Observer;
use serde::{Deserialize, Serialize};

use super::{Algorithm, Scaling};

/// The state of any online algorithm, with its settings and kernel. Use it as an [`OnlineState`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum AnyState {
    Oips(OipsState),
    UniGrid(UniGridState),
    SeqDpp(SeqDppState),
    StreamKMeans(StreamKMeansState),
    Webscale(WebscaleState),
    Scaled(Box<ScaledState>),
}

/// A state that sees scaled batches, and gives its points in their own units.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScaledState {
    /// What each coordinate is divided by.
    pub scaling: Scaling,
    /// The state, with its points and kernel in scaled units.
    pub state: AnyState,
}

impl OnlineState for ScaledState {
    fn dimension(&self) -> usize {
        self.state.dimension()
    }

    fn seen(&self) -> u64 {
        self.state.seen()
    }

    fn points(&self) -> Result<Mat<f64>, Error> {
        Ok(self.scaling.undo(self.state.points()?.as_ref()))
    }

    fn update_observed(
        &mut self,
        batch: MatRef<'_, f64>,
        observer: &dyn Observer,
    ) -> Result<(), Error> {
        self.state
            .update_observed(self.scaling.apply(batch).as_ref(), observer)
    }
}

macro_rules! each_state {
    ($any:expr, |$state:ident| $body:expr) => {
        match $any {
            AnyState::Oips($state) => $body,
            AnyState::UniGrid($state) => $body,
            AnyState::SeqDpp($state) => $body,
            AnyState::StreamKMeans($state) => $body,
            AnyState::Webscale($state) => $body,
            AnyState::Scaled($state) => $body,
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
            Self::Scaled(scaled) => scaled.state.algorithm(),
        }
    }

    /// The kernel, if the algorithm uses one.
    pub fn kernel(&self) -> Option<&AnyKernel> {
        match self {
            Self::Oips(state) => Some(state.kernel()),
            Self::SeqDpp(state) => Some(state.kernel()),
            Self::StreamKMeans(state) => state.kernel(),
            Self::UniGrid(_) | Self::Webscale(_) => None,
            Self::Scaled(scaled) => scaled.state.kernel(),
        }
    }

    /// Whether some determinantal draw followed its law only approximately.
    pub fn is_approximate(&self) -> bool {
        match self {
            Self::SeqDpp(state) => !state.is_exact(),
            Self::Scaled(scaled) => scaled.state.is_approximate(),
            _ => false,
        }
    }

    /// The algorithm's own state, in the units that it sees.
    pub fn unscaled(&self) -> &Self {
        match self {
            Self::Scaled(scaled) => scaled.state.unscaled(),
            _ => self,
        }
    }

    /// A state that was started on scaled points, made to take and give points in their own units.
    pub fn scaled(self, scaling: Scaling) -> Self {
        Self::Scaled(Box::new(ScaledState {
            scaling,
            state: self,
        }))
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
