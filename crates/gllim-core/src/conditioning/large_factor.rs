//! The Cholesky factor of a large C + diag(s²), for one lane's noise at a time.

use std::f64::consts::TAU;

use covariance::Full;
use faer::{Mat, MatRef};
use vecmath::panels::Lanes;
use vecmath::{LANES, dense};

/// An infinite variance removes its coordinate: all that is whitened is 0 there.
#[derive(Debug)]
pub(super) struct LargeFactor {
    /// The variances of the present factor.
    noise: Vec<f64>,
    factor: Mat<f64>,
    /// L⁻¹ B, and then L⁻¹ r.
    white: Mat<f64>,
    log_volume: f64,
}

impl Default for LargeFactor {
    fn default() -> Self {
        Self {
            noise: Vec::new(),
            factor: Mat::new(),
            white: Mat::new(),
            log_volume: 0.0,
        }
    }
}

impl LargeFactor {
    pub fn forget(&mut self) {
        self.noise.clear();
    }

    /// Fills `rows`, which lie `stride` apart, with the columns of L⁻¹ B and then L⁻¹ r, given r in
    /// that last row. Returns ln |2π (C + diag s²)|.
    pub fn whiten(
        &mut self,
        source: [MatRef<'_, f64>; 2],
        variances: &[Lanes],
        rows: &mut [Lanes],
        stride: usize,
    ) -> Lanes {
        let (dim, extra) = source[1].shape();
        let (mut log_volumes, mut first) = ([0.0; LANES], 0);
        while first < LANES {
            let noise = variances.iter().map(|row| row[first]);
            if !noise.clone().eq(self.noise.iter().copied()) {
                self.noise = noise.collect();
                self.refactor(source);
            }
            // A panel's spare lanes repeat the one before them.
            let residual = &rows[extra * stride..][..dim];
            let differs = |lane: &usize| {
                residual
                    .iter()
                    .chain(variances)
                    .any(|row| row[*lane] != row[first])
            };
            let end = (first + 1..LANES).find(differs).unwrap_or(LANES);
            self.solve(extra..extra + 1, |i, _| residual[i][first]);
            for (j, out) in rows.chunks_mut(stride).enumerate() {
                for (out, value) in out.iter_mut().zip(self.white.col_as_slice(j)) {
                    out[first..end].fill(*value);
                }
            }
            log_volumes[first..end].fill(self.log_volume);
            first = end;
        }
        log_volumes
    }

    fn refactor(&mut self, [matrix, border]: [MatRef<'_, f64>; 2]) {
        let (dim, extra) = border.shape();
        self.factor.resize_with(dim, dim, |_, _| 0.0);
        self.white.resize_with(dim, extra + 1, |_, _| 0.0);
        self.add_noise(matrix);
        if dense::cholesky_in_place(self.factor.as_mut()).is_err() {
            self.add_noise(matrix);
            let mended = Full::mended(dim, |i, j| self.factor[(i, j)]);
            let mended = mended.expect("a covariance with more on its diagonal is one");
            self.factor.copy_from(mended.factor());
        }
        let mut logs: Vec<f64> = (0..dim).map(|i| self.factor[(i, i)]).collect();
        vecmath::ln_in_place(&mut logs);
        let present = self
            .noise
            .iter()
            .filter(|variance| variance.is_finite())
            .count();
        self.log_volume = 2.0 * logs.iter().sum::<f64>() + present as f64 * TAU.ln();
        self.solve(0..extra, |i, j| border[(i, j)]);
    }

    /// Puts the lower triangle of the sum in `factor`. A removed coordinate has that of I.
    fn add_noise(&mut self, matrix: MatRef<'_, f64>) {
        let (sum, values) = (&mut self.factor, vecmath::packed_columns(matrix));
        for (j, column) in values.chunks_exact(matrix.nrows()).enumerate() {
            sum.col_as_slice_mut(j)[j..].copy_from_slice(&column[j..]);
        }
        for (i, variance) in self.noise.iter().enumerate() {
            if variance.is_finite() {
                sum[(i, i)] = (sum[(i, i)] + variance).min(f64::MAX);
            } else {
                sum.row_mut(i).fill(0.0);
                sum.col_mut(i).fill(0.0);
                sum[(i, i)] = 1.0;
            }
        }
    }

    /// Whitens `entry(row, column)` into some columns of `white`.
    fn solve(&mut self, columns: std::ops::Range<usize>, entry: impl Fn(usize, usize) -> f64) {
        for j in columns.clone() {
            let values = self.white.col_as_slice_mut(j).iter_mut().zip(&self.noise);
            for (i, (value, variance)) in values.enumerate() {
                *value = if variance.is_finite() {
                    entry(i, j)
                } else {
                    0.0
                };
            }
        }
        dense::solve_lower(
            self.factor.as_ref(),
            self.white.subcols_mut(columns.start, columns.len()),
        );
    }
}
