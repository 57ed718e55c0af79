//! A small model with two solutions.

use faer::{MatMut, MatRef};
use serde::{Deserialize, Serialize};
use vecmath::{Simd, Vector, exp};

use super::lanes::{LaneKernel, MAX_PARAMETERS, evaluate_by_lanes};
use crate::{ForwardModel, ModelError};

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
        evaluate_by_lanes(self, (self.n_parameters(), self.n_bands()), x, y)
    }

    fn to_physical(&self, _: usize, unit: f64) -> f64 {
        2.0 * unit
    }

    fn to_unit(&self, _: usize, physical: f64) -> f64 {
        physical / 2.0
    }
}
