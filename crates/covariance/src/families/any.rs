//! A covariance whose kind is chosen at run time.

use serde::{Deserialize, Serialize};

use crate::error::expect_len;
use crate::{
    BlockDiagonal, Covariance, CovarianceError, CovarianceKind, Diag, Floor, Form, Full, Iso,
    Partition, Pattern, Scatter,
};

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
    /// Block-diagonal.
    Blocks(BlockDiagonal),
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
            CovarianceKind::Blocks => {
                BlockDiagonal::from_dense(faer::MatRef::from_column_major_slice(values, dim, dim))
                    .map(Self::Blocks)
            }
        }
    }

    /// The built-in covariance with the same numbers as `other`.
    pub fn copy_of<C: Covariance>(other: &C) -> Self {
        if let Some(same) = (other as &dyn std::any::Any).downcast_ref::<Self>() {
            return same.clone();
        }
        match other.form() {
            Form::Blocks(blocks) => Self::Blocks(blocks.clone()),
            _ => Self::from_values(C::kind(&other.structure()), other.dim(), &other.values())
                .expect("a covariance's values are those of its kind"),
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
            CovarianceKind::Blocks => {
                let partition = match scatter {
                    Scatter::Partial(sum) => match sum.pattern() {
                        Pattern::Blocks(partition) => partition.clone(),
                        _ => return Self::estimate(kind, sum.scatter(), floor),
                    },
                    Scatter::Diagonal(values) => Partition::from_labels(0..values.len()),
                    _ => Partition::from_sizes(&[scatter.dim()]),
                };
                BlockDiagonal::estimate(&partition, scatter, floor).map(Self::Blocks)
            }
        }
    }

    fn structure(&self) -> CovarianceKind {
        match self {
            Self::Full(_) => CovarianceKind::Full,
            Self::Diag(_) => CovarianceKind::Diag,
            Self::Iso(_) => CovarianceKind::Iso,
            Self::Blocks(_) => CovarianceKind::Blocks,
        }
    }

    #[inline]
    fn dim(&self) -> usize {
        match self {
            Self::Full(full) => full.dim(),
            Self::Diag(diag) => diag.dim(),
            Self::Iso(iso) => iso.dim(),
            Self::Blocks(blocks) => blocks.dim(),
        }
    }

    #[inline]
    fn form(&self) -> Form<'_> {
        match self {
            Self::Full(full) => full.form(),
            Self::Diag(diag) => diag.form(),
            Self::Iso(iso) => iso.form(),
            Self::Blocks(blocks) => blocks.form(),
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

impl From<BlockDiagonal> for AnyCovariance {
    fn from(blocks: BlockDiagonal) -> Self {
        Self::Blocks(blocks)
    }
}

impl From<Iso> for AnyCovariance {
    fn from(iso: Iso) -> Self {
        Self::Iso(iso)
    }
}
