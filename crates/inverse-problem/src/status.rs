//! One status for results with and without refinement.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How far one observation's result can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// Nothing is known to be wrong.
    Ok,
    /// The sampler converged, but the residuals are too large for the given errors, or have a pattern.
    Misfit,
    /// The sampler did not converge. The values are still its best estimate.
    Unreliable,
    /// GLLiM alone: the observation is unlike anything in the training data.
    Outside,
    /// Every band is missing. The values are NaN, or in a GLLiM's posterior the prior's.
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

    /// The same as [`as_str`](Self::as_str).
    pub fn name(self) -> &'static str {
        self.as_str()
    }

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
