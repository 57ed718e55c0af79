//! The variance floor of each column.

use covariance::{CovarianceKind, Floor};

use crate::VarianceFloor;

/// A constant band's floor, as a share of a typical band's variance. It is the same in every
/// component, and wide enough that an observation which strays in that band costs the weights no
/// digits.
const CONSTANT_BAND_SHARE: f64 = 1e-6;
/// A floor of 0 stands for this share of a column's variance, which is lost in rounding.
const LEAST_SHARE: f64 = 1e-20;

/// The floors of one of Γ and Σ.
#[derive(Clone, Debug)]
pub(crate) struct Floors {
    values: Vec<f64>,
    added: bool,
}

impl Floors {
    pub fn of_x(floor: VarianceFloor, variances: &[f64], kind: CovarianceKind) -> Self {
        Self::new(floor, variances, kind, LEAST_SHARE)
    }

    pub fn of_y(floor: VarianceFloor, variances: &[f64], kind: CovarianceKind) -> Self {
        Self::new(floor, variances, kind, CONSTANT_BAND_SHARE)
    }

    fn new(floor: VarianceFloor, variances: &[f64], kind: CovarianceKind, constant: f64) -> Self {
        let logs: Vec<f64> = variances
            .iter()
            .filter(|v| **v > 0.0)
            .map(|v| v.ln())
            .collect();
        let typical = (logs.iter().sum::<f64>() / logs.len().max(1) as f64).exp();
        // One isotropic variance serves all columns, so a constant one must not raise its floor.
        let constant = if kind == CovarianceKind::Iso {
            0.0
        } else {
            constant
        };
        let relative = |share: f64, variance: f64| match variance > 0.0 {
            true => share.max(LEAST_SHARE) * variance,
            false => share.max(LEAST_SHARE).max(constant) * typical,
        };
        let of_column = |&variance: &f64| match floor {
            VarianceFloor::Relative(share) => relative(share, variance),
            VarianceFloor::Absolute(value) | VarianceFloor::Added(value) if value > 0.0 => value,
            _ => relative(0.0, variance),
        };
        Self {
            values: variances.iter().map(of_column).collect(),
            added: matches!(floor, VarianceFloor::Added(_)),
        }
    }

    pub fn floor(&self) -> Floor<'_> {
        match self.added {
            true => Floor::Add(&self.values),
            false => Floor::Clamp(&self.values),
        }
    }

    pub fn values(&self) -> &[f64] {
        &self.values
    }
}
