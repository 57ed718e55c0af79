//! A likelihood of the form h(y) exp(η(x)·y + a(x)), learnt by telling each simulation's own
//! parameters from those of others (Durkan, Murray and Papamakarios 2020).
//!
//! A posterior does not depend on h, so nothing is spent on the shape of the noise. That makes this
//! the most exact model for sums of counts or of trials, and for any other natural exponential family.

use faer::{Accum, Mat, MatRef};
use vecmath::dense;
use vecmath::panels::Lanes;

use super::network::{BATCH, Law, Outputs, Sizes, as_matrix};

/// The targets are y, and then a linear prediction m(x) of it whose errors have covariance I.
/// The network adds to that Gaussian's η = m and a = −‖m‖² / 2: its direct output to a, and its
/// shared ones to η.
pub(super) struct Tilted {
    pub dim: usize,
    pub codes: usize,
}

impl Tilted {
    /// Completes a and η in the `outputs`, and returns y.
    fn complete<'a>(&self, outputs: &mut Outputs, targets: &'a [Lanes]) -> &'a [f64] {
        let (y, linear) = targets.as_flattened().split_at(self.dim * BATCH);
        vecmath::add_scaled(outputs.shared.as_flattened_mut(), 1.0, linear);
        for column in linear.chunks_exact(BATCH) {
            let offsets = outputs.direct.as_flattened_mut().iter_mut();
            offsets
                .zip(column)
                .for_each(|(offset, mean)| *offset -= 0.5 * mean * mean);
        }
        y
    }
}

impl Law for Tilted {
    fn sizes(&self) -> Sizes {
        Sizes {
            direct: 1,
            codes: self.codes,
            shared: self.dim,
            free: 0,
        }
    }

    /// The log probability of each y's own x, among those of the batch.
    fn evaluate(
        &self,
        mut outputs: Outputs,
        targets: &[Lanes],
        logs: &mut [Lanes],
        derivatives: Option<Outputs>,
    ) {
        let y =
            MatRef::from_column_major_slice(self.complete(&mut outputs, targets), BATCH, self.dim);
        let natural = as_matrix(outputs.shared.as_flattened_mut());
        // A row for each x, and a column for each y.
        let mut table = outputs.direct.as_flattened().repeat(BATCH);
        dense::multiply(
            as_matrix(&mut table),
            Accum::Add,
            natural.as_ref(),
            y.transpose(),
            1.0,
        );
        for (own, (column, log)) in table
            .chunks_exact_mut(BATCH)
            .zip(logs.as_flattened_mut())
            .enumerate()
        {
            *log = column[own];
            *log -= vecmath::softmax_in_place(column);
            column[own] -= 1.0;
        }
        let Some(derivatives) = derivatives else {
            return;
        };
        let (excess, ones) = (as_matrix(&mut table), Mat::ones(BATCH, 1));
        for (out, right) in [(derivatives.direct, ones.as_ref()), (derivatives.shared, y)] {
            let out = as_matrix(out.as_flattened_mut());
            dense::multiply(out, Accum::Replace, excess.as_ref(), right, -1.0);
        }
    }

    fn predict(&self, mut outputs: Outputs, targets: &[Lanes], logs: &mut [Lanes]) {
        let y = self.complete(&mut outputs, targets);
        logs.copy_from_slice(outputs.direct);
        for (natural, y) in outputs
            .shared
            .as_flattened()
            .chunks(BATCH)
            .zip(y.chunks(BATCH))
        {
            let products = natural.iter().zip(y).map(|(natural, y)| natural * y);
            logs.as_flattened_mut()
                .iter_mut()
                .zip(products)
                .for_each(|(log, product)| *log += product);
        }
    }
}

#[test]
fn the_gradient_is_that_of_the_contrast() {
    super::network::tests::check_gradient(Box::new(Tilted { dim: 3, codes: 2 }), 6);
}
