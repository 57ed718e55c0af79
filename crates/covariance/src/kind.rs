//! The names of the built-in families.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::CovarianceError;

/// The built-in families. They parse from, and print as, `full`, `diag`, `iso` and `blocks`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CovarianceKind {
    /// [`Full`](crate::Full).
    Full,
    /// [`Diag`](crate::Diag).
    Diag,
    /// [`Iso`](crate::Iso).
    Iso,
    /// [`BlockDiagonal`](crate::BlockDiagonal). The blocks are those of the scatter that it is estimated from.
    Blocks,
}

impl CovarianceKind {
    /// The kinds that need no [`Partition`](crate::Partition).
    pub const ALL: [Self; 3] = [Self::Full, Self::Diag, Self::Iso];

    /// `full`, `diag`, `iso` or `blocks`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Full => "full",
            Self::Diag => "diag",
            Self::Iso => "iso",
            Self::Blocks => "blocks",
        }
    }

    /// Whether a scatter's diagonal is all that estimation needs.
    pub fn is_diagonal(self) -> bool {
        matches!(self, Self::Diag | Self::Iso)
    }

    /// How many [`values`](crate::Covariance::values) this kind has in `dim` dimensions.
    pub fn n_values(self, dim: usize) -> usize {
        match self {
            Self::Full | Self::Blocks => dim.saturating_mul(dim),
            Self::Diag => dim,
            Self::Iso => 1,
        }
    }
}

impl fmt::Display for CovarianceKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for CovarianceKind {
    type Err = CovarianceError;

    fn from_str(name: &str) -> Result<Self, CovarianceError> {
        match name.to_ascii_lowercase().as_str() {
            "full" => Ok(Self::Full),
            "diag" | "diagonal" => Ok(Self::Diag),
            "iso" | "isotropic" | "spherical" => Ok(Self::Iso),
            "blocks" => Ok(Self::Blocks),
            _ => Err(CovarianceError::UnknownKind(name.to_owned())),
        }
    }
}
