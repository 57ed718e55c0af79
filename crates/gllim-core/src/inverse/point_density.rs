//! ln p(x | y) for a panel of observations, at one x each.

use std::f64::consts::TAU;
use std::sync::OnceLock;

use covariance::{Covariance, Full};
use vecmath::panels::{Buffer, Lanes, Whitening, gather, log_normal};
use vecmath::{LANES, Simd, Vector, exp, ln, with_simd};

use super::panel::Panel;
use super::posterior::Posterior;
use vecmath::panels::triangle;

pub(super) struct PointDensity {
    dim: usize,
    /// Each shared covariance V, factored when it is first needed, and −½ ln |2π V|.
    shared: Vec<OnceLock<Option<(Whitening, f64)>>>,
}

impl PointDensity {
    pub fn new(posterior: &Posterior) -> Self {
        Self {
            dim: posterior.dim(),
            shared: vec![OnceLock::new(); posterior.n_components()],
        }
    }

    /// `x` holds every observation's point, end to end.
    pub fn evaluate<'b>(&self, panel: &Panel<'_>, x: &[f64], room: &'b mut Buffer) -> &'b [Lanes] {
        let (dim, components) = (self.dim, self.shared.len());
        let (logs, rest) = room
            .take(components + 2 * dim + triangle(dim + 1))
            .split_at_mut(components);
        let (point, rows) = rest.split_at_mut(dim);
        gather(
            &x[panel.rows[0] * dim..],
            dim,
            &panel.places(panel.rows[0]),
            point,
        );
        logs[0] = with_simd!(|simd| {
            let (mut top, mut count) = (simd.splat(f64::MIN), 0);
            let narrowing = simd.splat(1.0) / simd.vector(panel.widening).sqrt();
            for k in (0..components).filter(|k| panel.weights(*k) != [0.0; LANES]) {
                let (lower, residual) = rows.split_at_mut(triangle(dim));
                for ((residual, x), mean) in
                    residual.iter_mut().zip(&*point).zip(panel.mean(k, dim))
                {
                    *residual = ((simd.vector(*x) - simd.vector(*mean)) * narrowing).to_array();
                }
                let log = if let Some(own) = panel.own_covariance(k, dim) {
                    lower.copy_from_slice(own);
                    log_normal(simd, rows, dim)
                } else {
                    simd.vector(self.with_shared(panel, k, &residual[..dim]))
                };
                let weight = simd.vector(panel.weights(k));
                let log = (ln(simd, weight) + log)
                    .keep(simd.zero().lt(weight), simd.splat(f64::NEG_INFINITY));
                (logs[count], top, count) = (log.to_array(), top.max(log), count + 1);
            }
            let mut total = simd.zero();
            for log in &logs[..count] {
                total += exp(simd, simd.vector(*log) - top);
            }
            (top + ln(simd, total) + ln(simd, narrowing) * simd.splat(dim as f64)).to_array()
        });
        &logs[..1]
    }

    fn with_shared(&self, panel: &Panel<'_>, k: usize, residual: &[Lanes]) -> Lanes {
        let dim = self.dim;
        let factor = || {
            let matrix = &panel.shared[k].covariance;
            let covariance = Full::mended(dim, |i, j| matrix[i + j * dim]).ok()?;
            let log_peak = -0.5 * (covariance.log_det() + dim as f64 * TAU.ln());
            Some((covariance.whitening(vec![0.0; dim]), log_peak))
        };
        // A variance that underflows leaves a point mass, which has no density.
        let mut log = [[f64::NEG_INFINITY; LANES]];
        if let Some((whitening, log_peak)) = self.shared[k].get_or_init(factor) {
            whitening.log_densities(*log_peak, residual, dim, &mut Default::default(), &mut log);
        }
        log[0]
    }
}
