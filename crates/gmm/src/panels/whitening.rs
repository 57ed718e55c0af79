//! One Gaussian, applied to panels.

use covariance::Covariance;
use faer::MatRef;
use vecmath::{Simd, Vector, with_simd};

use super::{Buffer, Lanes, Table, squared_norms};

/// Panel rows that stay in the first-level cache through the stages of an evaluation.
const CACHED_ROWS: usize = 160;
/// The diagonal Gaussians that are evaluated together.
const TOGETHER: usize = 3;

/// How many panels of `rows` rows to take through all the stages of a kernel at once.
#[inline]
pub fn panels_per_step(rows: usize) -> usize {
    (CACHED_ROWS / rows).max(1).next_multiple_of(2)
}

/// The map x ↦ L⁻¹ (x − μ) of a Gaussian with mean μ and covariance L Lᵀ.
#[derive(Clone, Debug)]
pub struct Whitening {
    mean: Vec<f64>,
    map: Map,
}

#[derive(Clone, Debug)]
enum Map {
    Diagonal(Vec<f64>),
    Dense(Table),
}

impl Whitening {
    /// For this mean and covariance.
    pub fn new(mean: Vec<f64>, covariance: &impl Covariance) -> Self {
        if covariance.is_diagonal() {
            let scales = covariance
                .variances()
                .iter()
                .map(|v| v.sqrt().recip())
                .collect();
            return Self::diagonal(mean, scales);
        }
        Self::dense(mean, covariance.whitener().as_ref())
    }

    /// For a diagonal L⁻¹.
    pub fn diagonal(mean: Vec<f64>, scales: Vec<f64>) -> Self {
        Self {
            mean,
            map: Map::Diagonal(scales),
        }
    }

    /// For a lower triangular L⁻¹.
    pub fn dense(mean: Vec<f64>, whitener: MatRef<'_, f64>) -> Self {
        Self {
            mean,
            map: Map::Dense(Table::lower_triangular(whitener)),
        }
    }

    /// μ.
    pub fn mean(&self) -> &[f64] {
        &self.mean
    }

    /// Whitens the leading coordinates of panels of `dim` rows, in one of the two `stages`.
    pub fn apply<'a>(
        &self,
        panels: &[Lanes],
        dim: usize,
        stages: &'a mut [Buffer; 2],
    ) -> &'a [Lanes] {
        let [centred, white] = stages;
        let centred = centred.take(panels.len() / dim * self.mean.len());
        with_simd!(|simd| self.centre(simd, panels, dim, centred));
        let Map::Dense(table) = &self.map else {
            return centred;
        };
        let white = white.take(centred.len());
        table.multiply(centred, white);
        white
    }

    /// x − μ, which a diagonal map scales at once.
    #[inline(always)]
    fn centre<S: Simd>(&self, simd: S, panels: &[Lanes], dim: usize, out: &mut [Lanes]) {
        for (panel, out) in panels
            .chunks_exact(dim)
            .zip(out.chunks_exact_mut(self.mean.len()))
        {
            let rows = out.iter_mut().zip(panel).zip(&self.mean);
            if let Map::Diagonal(scales) = &self.map {
                for (((out, row), mean), scale) in rows.zip(scales) {
                    *out = ((simd.vector(*row) - *mean) * *scale).to_array();
                }
            } else {
                for ((out, row), mean) in rows {
                    *out = (simd.vector(*row) - *mean).to_array();
                }
            }
        }
    }

    /// `log_peak` − ½ ‖L⁻¹ (x − μ)‖², with one row of `out` for each panel of `dim` rows.
    pub fn log_densities(
        &self,
        log_peak: f64,
        panels: &[Lanes],
        dim: usize,
        stages: &mut [Buffer; 2],
        out: &mut [Lanes],
    ) {
        if let Map::Dense(table) = &self.map {
            return table.log_densities(log_peak, &self.mean, panels, dim, out);
        }
        let step = panels_per_step(self.mean.len());
        for (panels, out) in panels.chunks(step * dim).zip(out.chunks_mut(step)) {
            let white = self
                .apply(panels, dim, stages)
                .chunks_exact(self.mean.len());
            with_simd!(|simd| for (out, panel) in out.iter_mut().zip(white) {
                *out = (squared_norms(simd, panel) * -0.5 + log_peak).to_array();
            });
        }
    }
}

/// [`Whitening::log_densities`] for several diagonal Gaussians, which share each pass over a panel.
///
/// `out` holds each one's results in turn.
pub(crate) fn diagonal_log_densities(
    gaussians: &[(f64, &Whitening)],
    panels: &[Lanes],
    out: &mut [Lanes],
) {
    let (dim, count) = (gaussians[0].1.mean.len(), out.len() / gaussians.len());
    let step = panels_per_step(dim);
    with_simd!(|simd| for first in (0..count).step_by(step) {
        let panels = &panels[first * dim..count.min(first + step) * dim];
        for (gaussians, out) in gaussians
            .chunks(TOGETHER)
            .zip(out.chunks_mut(TOGETHER * count))
        {
            diagonal_tiles(simd, gaussians, panels, &mut out[first..], count);
        }
    });
}

/// Up to [`TOGETHER`] Gaussians on two panels at a time. A short list repeats its last.
#[inline(always)]
fn diagonal_tiles<S: Simd>(
    simd: S,
    gaussians: &[(f64, &Whitening)],
    panels: &[Lanes],
    out: &mut [Lanes],
    stride: usize,
) {
    let dim = gaussians[0].1.mean.len();
    let mut parts = [[&gaussians[0].1.mean[..dim]; 2]; TOGETHER];
    for (g, part) in parts.iter_mut().enumerate() {
        let Whitening {
            mean,
            map: Map::Diagonal(scales),
        } = gaussians[g.min(gaussians.len() - 1)].1
        else {
            unreachable!("the Gaussians are diagonal");
        };
        *part = [&mean[..dim], &scales[..dim]];
    }
    for (pair, panels) in panels.chunks(2 * dim).enumerate() {
        let rows = [&panels[..dim], &panels[panels.len() - dim..][..dim]];
        let mut totals = [[simd.zero(); 2]; TOGETHER];
        for j in 0..dim {
            for (totals, [mean, scales]) in totals.iter_mut().zip(parts) {
                for (total, rows) in totals.iter_mut().zip(rows) {
                    let white = (simd.vector(rows[j]) - mean[j]) * scales[j];
                    *total = white.mul_add(white, *total);
                }
            }
        }
        for (g, ((log_peak, _), [first, last])) in gaussians.iter().zip(totals).enumerate() {
            let out = &mut out[g * stride + 2 * pair..];
            out[0] = (first * -0.5 + *log_peak).to_array();
            out[usize::from(panels.len() > dim)] = (last * -0.5 + *log_peak).to_array();
        }
    }
}

/// A [`Whitening`] and then a matrix, which a diagonal one takes in a single pass over the points.
#[derive(Clone, Debug)]
pub struct Projection {
    whitening: Whitening,
    /// The matrix, times L⁻¹ if that is diagonal.
    table: Table,
    /// The squares of a diagonal L⁻¹.
    precisions: Vec<f64>,
}

impl Projection {
    /// `matrix` has a column for each coordinate, and at least one row.
    pub fn new(whitening: Whitening, matrix: MatRef<'_, f64>) -> Self {
        let (table, precisions) = match &whitening.map {
            Map::Diagonal(scales) => (
                Table::from_fn(matrix.nrows(), scales.len(), |i, j| {
                    matrix[(i, j)] * scales[j]
                }),
                scales.iter().map(|scale| scale * scale).collect(),
            ),
            Map::Dense(_) => (Table::new(matrix), Vec::new()),
        };
        Self {
            whitening,
            table,
            precisions,
        }
    }

    /// The first of the two maps.
    pub fn whitening(&self) -> &Whitening {
        &self.whitening
    }

    /// Writes each panel's image to `out`, and its whitened points' squared lengths to `norms`.
    pub fn apply(
        &self,
        panels: &[Lanes],
        stages: &mut [Buffer; 2],
        out: &mut [Lanes],
        norms: &mut [Lanes],
    ) {
        let mean = self.whitening.mean();
        if let Map::Diagonal(_) = self.whitening.map {
            return self
                .table
                .multiply_centred([mean, &self.precisions], panels, out, norms);
        }
        let white = self.whitening.apply(panels, mean.len(), stages);
        self.table.multiply(white, out);
        with_simd!(
            |simd| for (norm, panel) in norms.iter_mut().zip(white.chunks_exact(mean.len())) {
                *norm = squared_norms(simd, panel).to_array();
            }
        );
    }
}
