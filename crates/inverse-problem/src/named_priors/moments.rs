//! The means and standard deviations of priors.

use faer::MatRef;

use super::Priors;
use crate::normal::unit_to_scores;
use crate::{Prior, Sobol};

impl Priors {
    /// The parameters' means under the prior, by quadrature.
    pub fn means(&self) -> &[f64] {
        &self.moments()[0]
    }

    /// Their standard deviations.
    pub fn sds(&self) -> &[f64] {
        &self.moments()[1]
    }

    fn moments(&self) -> &[Vec<f64>; 2] {
        self.0.moments.get_or_init(|| {
            let moments = self.blocks().flat_map(|(_, prior)| block_moments(prior));
            let (means, sds) = moments.unzip();
            [means, sds]
        })
    }
}

/// The trapezoidal rule over the score of one parameter, and Sobol points for a block.
fn block_moments(prior: &dyn Prior) -> Vec<(f64, f64)> {
    const SOBOL_POINTS: usize = 4096;
    let size = prior.n_parameters();
    let (mut values, weights): (Vec<f64>, Vec<f64>) = if size == 1 {
        let scores = (-64..=64).map(|step| f64::from(step) / 8.0);
        scores.map(|z| (z, (-0.5 * z * z).exp())).unzip()
    } else {
        let mut points = vec![0.0; size * SOBOL_POINTS];
        Sobol::new(size, &mut run_control::stream(0, 0)).fill(0, &mut points);
        unit_to_scores(&mut points);
        let axes = MatRef::from_row_major_slice(&points, SOBOL_POINTS, size);
        (
            vecmath::packed_columns(axes).into_owned(),
            vec![1.0; SOBOL_POINTS],
        )
    };
    prior.scores_to_physical(&mut values);
    let total: f64 = weights.iter().sum();
    let moments = |axis: &[f64]| {
        let mean = vecmath::dot(axis, &weights) / total;
        let deviations = axis
            .iter()
            .zip(&weights)
            .map(|(x, w)| (x - mean) * (w / total).sqrt());
        (mean, deviations.fold(0.0, f64::hypot))
    };
    values.chunks_exact(weights.len()).map(moments).collect()
}
