//! A covariance whose kind is chosen at run time.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::expect_len;
use crate::{Covariance, CovarianceError, Diag, Floor, Form, Full, Iso, Scatter};

/// The built-in families. They parse from, and print as, `full`, `diag` and `iso`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CovarianceKind {
    /// [`Full`].
    Full,
    /// [`Diag`].
    Diag,
    /// [`Iso`].
    Iso,
}

impl CovarianceKind {
    /// Every kind.
    pub const ALL: [Self; 3] = [Self::Full, Self::Diag, Self::Iso];

    /// `full`, `diag` or `iso`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Full => "full",
            Self::Diag => "diag",
            Self::Iso => "iso",
        }
    }

    /// Whether a scatter's diagonal is all that estimation needs.
    pub fn is_diagonal(self) -> bool {
        self != Self::Full
    }

    /// How many [`values`](Covariance::values) this kind has in `dim` dimensions.
    pub fn n_values(self, dim: usize) -> usize {
        match self {
            Self::Full => dim.saturating_mul(dim),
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
            _ => Err(CovarianceError::UnknownKind(name.to_owned())),
        }
    }
}

/// Any built-in covariance.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AnyCovariance {
    /// Unconstrained.
    Full(Full),
    /// Diagonal.
    Diag(Diag),
    /// Isotropic.
    Iso(Iso),
}

impl AnyCovariance {
    /// From `dim²` entries, `dim` variances or one variance, as the kind requires.
    pub fn from_values(
        kind: CovarianceKind,
        dim: usize,
        values: &[f64],
    ) -> Result<Self, CovarianceError> {
        expect_len("covariance values", kind.n_values(dim), values.len())?;
        match kind {
            CovarianceKind::Full => Full::try_from(values.to_vec()).map(Self::Full),
            CovarianceKind::Diag => Diag::new(values.to_vec()).map(Self::Diag),
            CovarianceKind::Iso => Iso::new(dim, values[0]).map(Self::Iso),
        }
    }
}

impl Covariance for AnyCovariance {
    type Structure = CovarianceKind;

    fn kind(structure: &CovarianceKind) -> CovarianceKind {
        *structure
    }

    fn estimate(
        kind: &CovarianceKind,
        scatter: Scatter<'_>,
        floor: Floor<'_>,
    ) -> Result<Self, CovarianceError> {
        match kind {
            CovarianceKind::Full => Full::estimate(&(), scatter, floor).map(Self::Full),
            CovarianceKind::Diag => Diag::estimate(&(), scatter, floor).map(Self::Diag),
            CovarianceKind::Iso => Iso::estimate(&(), scatter, floor).map(Self::Iso),
        }
    }

    fn structure(&self) -> CovarianceKind {
        match self {
            Self::Full(_) => CovarianceKind::Full,
            Self::Diag(_) => CovarianceKind::Diag,
            Self::Iso(_) => CovarianceKind::Iso,
        }
    }

    #[inline]
    fn dim(&self) -> usize {
        match self {
            Self::Full(full) => full.dim(),
            Self::Diag(diag) => diag.dim(),
            Self::Iso(iso) => iso.dim(),
        }
    }

    #[inline]
    fn form(&self) -> Form<'_> {
        match self {
            Self::Full(full) => full.form(),
            Self::Diag(diag) => diag.form(),
            Self::Iso(iso) => iso.form(),
        }
    }
}

impl From<Full> for AnyCovariance {
    fn from(full: Full) -> Self {
        Self::Full(full)
    }
}

impl From<Diag> for AnyCovariance {
    fn from(diag: Diag) -> Self {
        Self::Diag(diag)
    }
}

impl From<Iso> for AnyCovariance {
    fn from(iso: Iso) -> Self {
        Self::Iso(iso)
    }
}
