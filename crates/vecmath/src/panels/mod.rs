//! Register tiles, factorisations and Gaussian densities on several points at once.
//!
//! A *panel* holds [`LANES`] points side by side: one [`Lanes`] for each coordinate. A point's
//! result never depends on its lane or on its neighbours, so any split of the points into blocks
//! gives the same bits.

pub mod cholesky;
mod product;
mod scores;
mod tiles;
mod whitening;

use crate::{Aligned, LANES, Simd, Vector, with_simd};

pub use cholesky::log_normal;
pub use product::{Table, panels_per_step};
pub use scores::{NEGLIGIBLE_NATS, Scores};
pub use whitening::{Projection, Whitening};

/// One value for each point of a panel.
pub type Lanes = [f64; LANES];

/// The number of entries in the first `rows` rows of a lower triangle.
#[inline(always)]
pub const fn triangle(rows: usize) -> usize {
    rows * (rows + 1) / 2
}

/// Reusable, aligned room for panels.
#[derive(Clone, Debug, Default)]
pub struct Buffer(Aligned);

impl Buffer {
    /// The first `len` rows. What they hold is unspecified if the buffer had to grow.
    #[inline]
    pub fn take(&mut self, len: usize) -> &mut [Lanes] {
        if self.0.len() < len * LANES {
            self.0 = Aligned::zeros(len * LANES);
        }
        &mut self.0.as_chunks_mut().0[..len]
    }

    /// Makes room for `len` rows, keeping what the buffer holds, and returns them.
    #[inline]
    pub fn grow(&mut self, len: usize) -> &mut [Lanes] {
        if self.0.len() < len * LANES {
            let old = std::mem::replace(&mut self.0, Aligned::zeros(2 * len * LANES));
            self.0[..old.len()].copy_from_slice(&old);
        }
        self.take(len)
    }

    /// Every row.
    #[inline]
    pub fn rows(&self) -> &[Lanes] {
        self.0.as_chunks().0
    }
}

/// Lays the `chosen` points side by side. Point `i` is `points[i * dim..][..dim]`.
///
/// Spare lanes of the last panel repeat the last point.
pub fn gather(points: &[f64], dim: usize, chosen: &[u32], panels: &mut [Lanes]) {
    with_simd!(
        |simd| for (chosen, panel) in chosen.chunks(LANES).zip(panels.chunks_exact_mut(dim)) {
            let mut sources = [&points[..dim]; LANES];
            for (lane, source) in sources.iter_mut().enumerate() {
                *source = &points[chosen[lane.min(chosen.len() - 1)] as usize * dim..][..dim];
            }
            transpose(simd, sources, panel);
        }
    );
}

#[inline(always)]
fn transpose<S: Simd>(simd: S, sources: [&[f64]; LANES], panel: &mut [Lanes]) {
    let len = panel.len();
    if len < LANES {
        for (j, row) in panel.iter_mut().enumerate() {
            for (value, source) in row.iter_mut().zip(sources) {
                *value = source[j];
            }
        }
        return;
    }
    for start in square_starts(len) {
        let mut square = [[0.0; LANES]; LANES];
        for (row, source) in square.iter_mut().zip(sources) {
            *row = simd.load(&source[start..]).to_array();
        }
        panel[start..][..LANES].copy_from_slice(&simd.transpose(square));
    }
}

/// Undoes [`gather`] for one panel: its leading lanes become the `chosen` points.
pub fn scatter(panel: &[Lanes], chosen: &[u32], points: &mut [f64]) {
    let dim = panel.len();
    if dim < LANES {
        for (lane, &point) in (0..LANES).zip(chosen) {
            for (value, row) in points[point as usize * dim..].iter_mut().zip(panel) {
                *value = row[lane];
            }
        }
        return;
    }
    with_simd!(|simd| for start in square_starts(dim) {
        let square = *panel[start..].first_chunk().expect("a whole square");
        for (values, &point) in simd.transpose(square).iter().zip(chosen) {
            simd.vector(*values)
                .store(&mut points[point as usize * dim + start..]);
        }
    });
}

/// Where squares must start to cover `len` rows. The last overlaps the one before it.
#[inline(always)]
fn square_starts(len: usize) -> impl Iterator<Item = usize> {
    (0..len)
        .step_by(LANES)
        .map(move |start| start.min(len - LANES))
}

/// The squared length of each point of a panel.
#[inline(always)]
pub fn squared_norms<S: Simd>(simd: S, panel: &[Lanes]) -> S::F64 {
    let mut totals = [simd.zero(); 4];
    let (groups, rest) = panel.as_chunks::<4>();
    for group in groups {
        for (total, row) in totals.iter_mut().zip(group) {
            let row = simd.vector(*row);
            *total = row.mul_add(row, *total);
        }
    }
    let mut total = (totals[0] + totals[1]) + (totals[2] + totals[3]);
    for row in rest {
        let row = simd.vector(*row);
        total = row.mul_add(row, total);
    }
    total
}
