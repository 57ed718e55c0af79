//! The Cholesky factor C of I + L, where L is the whole kernel matrix of a draw.

use faer::{Accum, Mat, MatRef, unzip, zip};
use run_control::{Stage, for_each_chunk, map_blocks};
use vecmath::dense;

use crate::DppError;
use crate::ground::Ground;

/// Columns in a panel.
const WIDTH: usize = 128;
/// Covariances under this share of the variances are dropped: subnormal numbers are slow.
const VANISHING: f64 = 1e-60;

/// Some columns of C, from their diagonal down.
struct Panel {
    values: Mat<f64>,
    /// Cᵢᵢ² − 1, computed without the 1 so that a small L keeps its digits.
    excess: Vec<f64>,
}

/// The lower triangle of C, in panels that threads update side by side.
pub(crate) struct Triangle {
    panels: Vec<Panel>,
}

impl Triangle {
    /// Factors I + L for L = `scale` · (K − F Fᵀ), where F is `features`.
    pub(crate) fn new(
        ground: &Ground<'_>,
        features: MatRef<'_, f64>,
        scale: f64,
    ) -> Result<Self, DppError> {
        let count = ground.len();
        let stage = Stage::begin(ground.observer, "factoring the kernel matrix", count)?;
        let prepared = ground.kernel.prepare(ground.points());
        let mut panels = map_blocks(count, WIDTH, |columns| {
            ground.observer.check()?;
            let (first, width) = (columns.start, columns.len());
            let mut values = kernels::zero_matrix(count - first, width)?;
            prepared.block(
                first,
                ground.points().subcols(first, width),
                values.as_mut(),
            );
            let variances = ground.variances[columns].iter().copied();
            let floor = VANISHING * variances.fold(f64::INFINITY, f64::min);
            zip!(&mut values).for_each(|unzip!(value)| {
                *value = if value.abs() < floor {
                    0.0
                } else {
                    *value * scale
                };
            });
            let excess = Vec::new();
            let mut panel = Panel { values, excess };
            if features.ncols() > 0 {
                panel.subtract(features.subrows(first, count - first), scale);
            }
            if first == 0 {
                panel.factor()?;
            }
            Ok::<_, DppError>(panel)
        })?;

        for done in 0..panels.len() {
            let (finished, rest) = panels.split_at_mut(done + 1);
            let source = &finished[done].values;
            for_each_chunk(rest, 1, |offset, panel| {
                ground.observer.check()?;
                let (panel, top) = (&mut panel[0], (offset + 1) * WIDTH);
                panel.subtract(source.subrows(top, source.nrows() - top), 1.0);
                // The next panel is finished while other threads update the later ones.
                if offset == 0 { panel.factor() } else { Ok(()) }
            })?;
            stage.advance(source.ncols())?;
        }
        Ok(Self { panels })
    }

    /// Cᵢᵢ² − 1: the odds that point `i` is drawn, given that no later one is.
    #[inline]
    pub(crate) fn excess(&self, i: usize) -> f64 {
        self.panels[i / WIDTH].excess[i % WIDTH]
    }

    /// Column `i` of C, from the diagonal down.
    #[inline]
    pub(crate) fn column(&self, i: usize) -> &[f64] {
        &self.panels[i / WIDTH].values.col_as_slice(i % WIDTH)[i % WIDTH..]
    }
}

impl Panel {
    /// Subtracts this panel's part of `scale` · R Rᵀ, where R is `rows`.
    fn subtract(&mut self, rows: MatRef<'_, f64>, scale: f64) {
        let right = rows.subrows(0, self.values.ncols()).transpose();
        dense::multiply(self.values.as_mut(), Accum::Add, rows, right, -scale);
    }

    /// Adds the identity and factors, once every earlier panel has been subtracted.
    fn factor(&mut self) -> Result<(), DppError> {
        let width = self.values.ncols();
        let (mut square, below) = self.values.as_mut().split_at_row_mut(width);
        self.excess = (0..width).map(|i| square[(i, i)]).collect();
        for i in 0..width {
            square[(i, i)] += 1.0;
        }
        dense::cholesky_in_place(square.as_mut()).map_err(|_| DppError::Indefinite)?;
        for j in 0..width {
            for i in j + 1..width {
                self.excess[i] -= square[(i, j)] * square[(i, j)];
            }
        }
        if vecmath::first_non_finite(&self.excess).is_some() {
            return Err(DppError::Indefinite);
        }
        dense::solve_lower(square.as_ref(), below.transpose_mut());
        Ok(())
    }
}
