//! One status for results with and without refinement.

use std::fmt;

/// How far one observation's result can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Status {
    /// Nothing is known to be wrong.
    Ok,
    /// The sampler converged, but the forward model does not fit within the given errors.
    Misfit,
    /// The sampler did not converge.
    Unreliable,
    /// GLLiM alone: the observation is unlike anything in the training data.
    Outside,
    /// No band has both a value and, if refined, an error. The values are NaN.
    NoData,
}

impl Status {
    /// Every status, in the order of their discriminants.
    pub const ALL: [Self; 5] = [
        Self::Ok,
        Self::Misfit,
        Self::Unreliable,
        Self::Outside,
        Self::NoData,
    ];

    /// The name in result tables.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Misfit => "misfit",
            Self::Unreliable => "unreliable",
            Self::Outside => "outside",
            Self::NoData => "no_data",
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

impl From<gllim_core::Status> for Status {
    fn from(status: gllim_core::Status) -> Self {
        match status {
            gllim_core::Status::Ok => Self::Ok,
            gllim_core::Status::Outside => Self::Outside,
            gllim_core::Status::NoData => Self::NoData,
        }
    }
}

impl From<forward_models::Status> for Status {
    fn from(status: forward_models::Status) -> Self {
        match status {
            forward_models::Status::Ok => Self::Ok,
            forward_models::Status::Misfit => Self::Misfit,
            forward_models::Status::Unreliable => Self::Unreliable,
            forward_models::Status::NoData => Self::NoData,
        }
    }
}
