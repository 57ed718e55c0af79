//! Draws from determinantal point processes.

use crate::error::at_least_one;
use crate::{Error, Problem, Selection, Selector};

/// A non-empty subset S, drawn with probability in proportion to det K_S.
///
/// Its size is random, and grows with the kernel's variance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StdDpp;

impl Selector for StdDpp {
    fn select(&self, problem: &Problem) -> Result<Selection, Error> {
        let kernel = problem.checked_kernel(1)?;
        let draw = dpp::sample(kernel, problem.points, problem.seed, problem.observer)?;
        Ok(selection(problem, draw))
    }
}

/// A subset S of size `m`, drawn with probability in proportion to det K_S.
///
/// It is an error if the kernel matrix's rank is under `m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KDpp {
    m: usize,
}

impl KDpp {
    /// Selects `m` points.
    pub fn new(m: usize) -> Result<Self, Error> {
        at_least_one("m", m).map(|m| Self { m })
    }
}

impl Selector for KDpp {
    fn select(&self, problem: &Problem) -> Result<Selection, Error> {
        let kernel = problem.checked_kernel(self.m)?;
        let draw = dpp::sample_k(
            kernel,
            problem.points,
            self.m,
            problem.seed,
            problem.observer,
        )?;
        Ok(selection(problem, draw))
    }
}

fn selection(problem: &Problem, draw: dpp::Draw) -> Selection {
    Selection {
        approximate: !draw.exact,
        ..Selection::from_indices(problem.points, draw.indices)
    }
}
