//! One Gaussian, applied to panels.

use crate::{Simd, Vector, with_simd};
use faer::MatRef;

use super::{Buffer, Lanes, Table, squared_norms};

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
    /// The coordinates are first put in this order, in which L⁻¹ is block-diagonal.
    Blocks(Vec<usize>, Table),
}

impl Whitening {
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

    /// For groups of coordinates that are independent of each other, each with its own lower
    /// triangular L⁻¹. Whitened coordinates come group by group.
    pub fn blocks(mean: Vec<f64>, groups: &[(&[usize], MatRef<'_, f64>)]) -> Self {
        let order: Vec<usize> = groups.iter().flat_map(|group| group.0).copied().collect();
        assert_eq!(
            order.len(),
            mean.len(),
            "the groups share out the coordinates"
        );
        let whiteners: Vec<_> = groups.iter().map(|group| group.1).collect();
        Self {
            mean,
            map: Map::Blocks(order, Table::block_triangular(&whiteners)),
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
        let (Map::Dense(table) | Map::Blocks(_, table)) = &self.map else {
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
            if let Map::Blocks(order, _) = &self.map {
                for (out, &j) in out.iter_mut().zip(order) {
                    *out = (simd.vector(panel[j]) - self.mean[j]).to_array();
                }
                continue;
            }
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
        let len = self.mean.len();
        if let Map::Diagonal(scales) = &self.map {
            let (mean, scales) = (&self.mean[..len], &scales[..len]);
            return with_simd!(
                |simd| for (out, panel) in out.iter_mut().zip(panels.chunks(dim)) {
                    let mut total = simd.zero();
                    for (j, row) in panel[..len].iter().enumerate() {
                        let white = (simd.vector(*row) - mean[j]) * scales[j];
                        total = white.mul_add(white, total);
                    }
                    *out = (total * -0.5 + log_peak).to_array();
                }
            );
        }
        write_squared_norms(self.apply(panels, dim, stages), len, out);
        for value in out.as_flattened_mut() {
            *value = log_peak - 0.5 * *value;
        }
    }
}

fn write_squared_norms(panels: &[Lanes], dim: usize, norms: &mut [Lanes]) {
    with_simd!(
        |simd| for (norm, panel) in norms.iter_mut().zip(panels.chunks_exact(dim)) {
            *norm = squared_norms(simd, panel).to_array();
        }
    );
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
            Map::Dense(_) | Map::Blocks(..) => (Table::new(matrix), Vec::new()),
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
        write_squared_norms(white, mean.len(), norms);
    }
}
