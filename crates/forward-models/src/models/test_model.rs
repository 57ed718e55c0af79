//! A small model with two solutions.

use std::sync::LazyLock;

use faer::{Mat, MatMut, MatRef};
use inverse_problem::lanes::{LaneKernel, MAX_PARAMETERS, evaluate_by_lanes};
use inverse_problem::{ForwardModel, ModelError, Priors, check_call, no_given, numbered_names};
use serde::{Deserialize, Serialize};
use vecmath::{Simd, Vector, exp};

const MIXING: [[f64; 4]; 9] = [
    [1.0, 2.0, 2.0, 1.0],
    [0.0, 0.5, 0.0, 0.0],
    [0.0, 0.0, 1.0, 0.0],
    [0.0, 0.0, 0.0, 3.0],
    [0.2, 0.0, 0.0, 0.0],
    [0.0, -0.5, 0.0, 0.0],
    [-0.2, 0.0, -1.0, 0.0],
    [-1.0, 0.0, 2.0, 0.0],
    [0.0, 0.0, 0.0, -0.7],
];

/// y = ½ M exp(x₁, x₂, 4 (x₃ − ½)², x₄) for a fixed 9 × 4 matrix M. Physical units are 2x.
///
/// Every y has two solutions, x₃ and 1 − x₃.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TestModel;

impl LaneKernel for TestModel {
    #[inline(always)]
    fn compute<S: Simd>(
        &self,
        simd: S,
        x: &[S::F64; MAX_PARAMETERS],
        y: &mut [S::F64],
        _: &mut [S::F64],
    ) {
        let mut terms = [x[0], x[1], (x[2] - 0.5) * (x[2] - 0.5) * 4.0, x[3]];
        for term in &mut terms {
            *term = exp(simd, *term) * 0.5;
        }
        for (y, row) in y.iter_mut().zip(&MIXING) {
            *y = simd.zero();
            for (term, &weight) in terms.iter().zip(row) {
                *y = term.mul_add(simd.splat(weight), *y);
            }
        }
    }
}

impl ForwardModel for TestModel {
    fn n_parameters(&self) -> usize {
        MIXING[0].len()
    }

    fn n_bands(&self) -> usize {
        MIXING.len()
    }

    fn evaluate_into(&self, x: MatRef<f64>, y: MatMut<f64>) -> Result<(), ModelError> {
        check_call(self, x, no_given(x.ncols()), y.as_ref())?;
        evaluate_by_lanes(self, x, y);
        Ok(())
    }

    fn evaluate_physical_into(
        &self,
        x: MatRef<f64>,
        _: MatRef<f64>,
        y: MatMut<f64>,
    ) -> Result<(), ModelError> {
        let unit = Mat::from_fn(x.ncols(), x.nrows(), |point, i| 0.5 * x[(i, point)]);
        self.evaluate_into(unit.transpose(), y)
    }

    fn prior(&self) -> Option<&Priors> {
        static PRIOR: LazyLock<Option<Priors>> =
            LazyLock::new(|| Priors::uniform(numbered_names(4), &[[0.0, 2.0]; 4]).ok());
        PRIOR.as_ref()
    }
}
