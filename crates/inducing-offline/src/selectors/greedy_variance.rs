//! Pivoted Cholesky (Burt et al. 2020).

use crate::error::{at_least_one, fraction};
use crate::nystrom::{Residuals, pivot_on_largest};
use crate::{Error, Problem, Selection, Selector};

/// Adds the point of largest residual variance, the lowest index among equals, until there are `m`
/// or that variance is under the tolerance. Nothing is random, and memory is O(N + m²).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GreedyVarSelection {
    m: usize,
    tolerance: f64,
}

impl GreedyVarSelection {
    /// The default tolerance, a little above rounding error.
    pub const TOLERANCE: f64 = 1e-12;

    /// Selects at most `m` points.
    pub fn new(m: usize) -> Result<Self, Error> {
        Ok(Self {
            m: at_least_one("m", m)?,
            tolerance: Self::TOLERANCE,
        })
    }

    /// Stops when the largest residual is under this fraction of the largest variance.
    pub fn tolerance(self, tolerance: f64) -> Result<Self, Error> {
        let tolerance = fraction("the tolerance", tolerance)?;
        Ok(Self { tolerance, ..self })
    }
}

impl Selector for GreedyVarSelection {
    fn select(&self, problem: &Problem) -> Result<Selection, Error> {
        let kernel = problem.checked_kernel(self.m)?;
        let mut residuals = Residuals::new(kernel, problem.points, problem.observer)?;
        problem.run(|| pivot_on_largest(&mut residuals, self.m, self.tolerance))?;
        Ok(Selection::from_indices(problem.points, residuals.pivots))
    }
}
