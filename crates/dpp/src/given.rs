//! Points that a draw is conditioned on.

use faer::MatRef;
use kernels::{Kernel, KernelError, check_points};

use crate::DppError;
use crate::factor::Factor;

/// The share of its variance added at each given point, so that any set can be factored.
const JITTER: f64 = 5e-12;

/// Points Z that later draws keep away from, with the Cholesky factor of K_ZZ.
///
/// Every call on it must be given the same kernel.
#[derive(Clone, Debug)]
pub struct Given {
    pub(crate) factor: Factor,
}

impl Given {
    /// These points, of which there may be none. They may be arbitrarily close, or repeat.
    pub fn new(kernel: &dyn Kernel, points: MatRef<'_, f64>) -> Result<Self, DppError> {
        check_points(points)?;
        kernel.check_dimension(points.nrows())?;
        let factor = Factor::new(points.nrows());
        let mut given = Self { factor };
        given.extend(kernel, points)?;
        Ok(given)
    }

    /// The points, as columns.
    pub fn points(&self) -> MatRef<'_, f64> {
        self.factor.points()
    }

    /// Adds points. An error adds none.
    pub fn extend(&mut self, kernel: &dyn Kernel, points: MatRef<'_, f64>) -> Result<(), DppError> {
        self.check_dimension(points)?;
        check_points(points)?;
        if points.ncols() == 0 {
            return Ok(());
        }
        self.factor.extend(kernel, points, JITTER)
    }

    pub(crate) fn check_dimension(&self, points: MatRef<'_, f64>) -> Result<(), KernelError> {
        let (expected, found) = (self.points().nrows(), points.nrows());
        if expected == found {
            Ok(())
        } else {
            Err(KernelError::Dimension { expected, found })
        }
    }
}
