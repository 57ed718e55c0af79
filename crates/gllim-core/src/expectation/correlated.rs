//! The pass for a full Σ: that of the joint Gaussian mixture of (x, y).

use covariance::Covariance;
use faer::{Accum, Mat};
use gmm::Density;
use vecmath::dense;

use super::{Samples, Sums, factor_precision_root};
use crate::model::map_components;
use crate::{Component, Error, Gllim};

/// The observer is asked after this many samples.
const CHECKED_SAMPLES: usize = 4096;
const LEAST_TASK_SAMPLES: usize = 2048;

pub(super) struct Correlated {
    density: Density,
    /// For each component, the matrix that takes (x − c, y − A c − b) to v.
    gains: Vec<Mat<f64>>,
}

impl Correlated {
    pub fn new(model: &Gllim) -> Result<Self, Error> {
        Ok(Self {
            density: model.to_joint()?.density(),
            gains: map_components(model, |_, component| gain(component))?,
        })
    }

    pub fn gather(&self, samples: Samples<'_>, sums: &mut Sums) -> Result<(), Error> {
        let task = |range: std::ops::Range<usize>| {
            let mut joint = self.density.empty_sums();
            for first in range.clone().step_by(CHECKED_SAMPLES) {
                let part = samples.part(first..range.end.min(first + CHECKED_SAMPLES))?;
                self.density.accumulate(&part, &mut joint)?;
            }
            Ok::<_, Error>(joint)
        };
        let task_len = samples.task_len(LEAST_TASK_SAMPLES);
        let joint =
            run_control::reduce_blocks(samples.len(), task_len, task, |mut left, right| {
                left.add(&right).expect("both come from one density");
                left
            })?;
        sums.log_likelihood = joint.log_likelihood();

        let (observed, bands) = (samples.x.nrows(), samples.y.nrows());
        for (k, (mut out, mut squares)) in sums.components_mut().enumerate() {
            let gain = &self.gains[k];
            let (known, hidden) = (1 + observed, gain.nrows());
            let moment = |i: usize, j: usize| match (i.min(j), i.max(j)) {
                (0, 0) => joint.weight(k),
                (0, other) => joint.first_moment(k)[other - 1],
                _ => joint.second_moment(k, i - 1, j - 1),
            };
            let moments = Mat::from_fn(known + bands, known + bands, moment);
            // The columns, and then the rows, go from (1, x, y) to (1, x, v).
            let mut cross = Mat::zeros(known + bands, known + hidden);
            cross
                .subcols_mut(0, known)
                .copy_from(moments.subcols(0, known));
            let (of_factors, deviations) = (cross.subcols_mut(known, hidden), moments.get(.., 1..));
            dense::multiply(
                of_factors,
                Accum::Replace,
                deviations,
                gain.transpose(),
                1.0,
            );
            out.as_mut()
                .subrows_mut(0, known)
                .copy_from(cross.subrows(0, known));
            out.as_mut()
                .subrows_mut(known + hidden, bands)
                .copy_from(cross.subrows(known, bands));
            dense::multiply(
                out.subrows_mut(known, hidden),
                Accum::Replace,
                gain.as_ref(),
                cross.get(1.., ..),
                1.0,
            );
            squares.copy_from(moments.get(known.., known..));
        }
        Ok(())
    }

    pub fn log_likelihood(&self, samples: Samples<'_>) -> Result<Vec<f64>, Error> {
        let tasks = run_control::map_blocks(samples.len(), CHECKED_SAMPLES, |range| {
            Ok::<_, Error>(self.density.log_density(&samples.part(range)?)?)
        })?;
        Ok(tasks.concat())
    }
}

/// R⁻¹ A_wᵀ Σ⁻¹ (−A_t, I).
fn gain(component: &Component) -> Result<Mat<f64>, Error> {
    let (observed, (bands, hidden)) = (component.c.len(), component.loadings().shape());
    let mut gain = Mat::zeros(hidden, observed + bands);
    if hidden > 0 {
        let [mut white, mut solved] = [(); 2].map(|()| component.loadings().to_owned());
        component.sigma.whiten(white.as_mut());
        component.sigma.solve(solved.as_mut());
        let (of_x, mut of_y) = gain.as_mut().split_at_col_mut(observed);
        of_y.copy_from(solved.transpose());
        dense::multiply(
            of_x,
            Accum::Replace,
            solved.transpose(),
            component.slopes(),
            -1.0,
        );
        dense::solve_lower(
            factor_precision_root(white.as_ref())?.as_ref(),
            gain.as_mut(),
        );
    }
    Ok(gain)
}
