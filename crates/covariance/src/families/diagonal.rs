//! Covariances without correlations.

use serde::{Deserialize, Serialize};

use crate::{Covariance, CovarianceError, CovarianceKind, Floor, Form, Scatter};

/// One variance for each dimension.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<f64>", into = "Vec<f64>")]
pub struct Diag {
    variances: Vec<f64>,
}

/// One variance for all dimensions.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "(usize, f64)", into = "(usize, f64)")]
pub struct Iso {
    dim: usize,
    variance: f64,
}

fn check_variances(dim: usize, variances: &[f64]) -> Result<(), CovarianceError> {
    if dim == 0 {
        return Err(CovarianceError::Empty);
    }
    // A subnormal variance has no finite reciprocal.
    match variances.iter().position(|v| !(v.is_normal() && *v > 0.0)) {
        Some(index) => Err(CovarianceError::Variance {
            index,
            value: variances[index],
        }),
        None => Ok(()),
    }
}

impl Diag {
    /// The covariance with this diagonal.
    pub fn new(variances: Vec<f64>) -> Result<Self, CovarianceError> {
        check_variances(variances.len(), &variances)?;
        Ok(Self { variances })
    }
}

impl Iso {
    /// `variance` times the identity in `dim` dimensions.
    pub fn new(dim: usize, variance: f64) -> Result<Self, CovarianceError> {
        check_variances(dim, &[variance])?;
        Ok(Self { dim, variance })
    }
}

impl Covariance for Diag {
    type Structure = ();

    fn kind(_: &()) -> CovarianceKind {
        CovarianceKind::Diag
    }

    fn estimate(_: &(), scatter: Scatter<'_>, floor: Floor<'_>) -> Result<Self, CovarianceError> {
        scatter.check(floor)?;
        let variance = |i| floor.apply(scatter.entry(i, i), |floors| floors[i]);
        Self::new((0..scatter.dim()).map(variance).collect())
    }

    fn structure(&self) {}

    fn dim(&self) -> usize {
        self.variances.len()
    }

    #[inline]
    fn form(&self) -> Form<'_> {
        Form::Diagonal(&self.variances)
    }
}

impl Covariance for Iso {
    type Structure = ();

    fn kind(_: &()) -> CovarianceKind {
        CovarianceKind::Iso
    }

    fn estimate(_: &(), scatter: Scatter<'_>, floor: Floor<'_>) -> Result<Self, CovarianceError> {
        scatter.check(floor)?;
        let dim = scatter.dim();
        let mean = (0..dim).map(|i| scatter.entry(i, i)).sum::<f64>() / dim as f64;
        let mean_floor = |floors: &[f64]| floors.iter().sum::<f64>() / dim as f64;
        Self::new(dim, floor.apply(mean, mean_floor))
    }

    fn structure(&self) {}

    fn dim(&self) -> usize {
        self.dim
    }

    #[inline]
    fn form(&self) -> Form<'_> {
        Form::Isotropic(self.variance)
    }
}

impl TryFrom<Vec<f64>> for Diag {
    type Error = CovarianceError;

    fn try_from(variances: Vec<f64>) -> Result<Self, CovarianceError> {
        Self::new(variances)
    }
}

impl From<Diag> for Vec<f64> {
    fn from(diag: Diag) -> Self {
        diag.variances
    }
}

impl TryFrom<(usize, f64)> for Iso {
    type Error = CovarianceError;

    fn try_from((dim, variance): (usize, f64)) -> Result<Self, CovarianceError> {
        Self::new(dim, variance)
    }
}

impl From<Iso> for (usize, f64) {
    fn from(iso: Iso) -> Self {
        (iso.dim, iso.variance)
    }
}
