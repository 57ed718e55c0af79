//! The Cholesky factor C of I + L, where L is the whole kernel matrix of a draw.

use std::ops::Range;
use std::sync::Mutex;

use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, MatMut, MatRef, unzip, zip};
use kernels::KernelError;
use run_control::{Stage, for_each_chunk, map_blocks};
use vecmath::{LANES, dense, padded};

use crate::DppError;
use crate::ground::Ground;

/// Columns in a panel.
const WIDTH: usize = 128;
/// Covariances under this share of the variances are dropped: subnormal numbers are slow.
const VANISHING: f64 = 1e-60;

/// The lower triangle of C, in panels of columns that threads update side by side.
pub(crate) struct Triangle {
    values: Vec<f64>,
    /// Where each panel lies in `values`, and the distance between its columns.
    layout: Vec<(Range<usize>, usize)>,
    /// Cᵢᵢ² − 1, computed without the 1 so that a small L keeps its digits.
    excess: Vec<f64>,
}

/// Some columns of C, from their diagonal down.
struct Panel<'a> {
    values: MatMut<'a, f64>,
    excess: &'a mut [f64],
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
        let mut triangle = Self::zeros(count)?;
        let mut panels = triangle.panels();
        let prepared = ground.kernel.prepare(ground.points());
        for_each_chunk(&mut panels, 1, |index, panel| {
            ground.observer.check()?;
            let panel = &mut panel[0];
            let (first, width) = (index * WIDTH, panel.values.ncols());
            prepared.block(
                first,
                ground.points().subcols(first, width),
                panel.values.rb_mut(),
            );
            let variances = ground.variances[first..][..width].iter().copied();
            let floor = VANISHING * variances.fold(f64::INFINITY, f64::min);
            zip!(panel.values.rb_mut()).for_each(|unzip!(value)| {
                *value *= if value.abs() < floor { 0.0 } else { scale };
            });
            if features.ncols() > 0 {
                panel.subtract(features.subrows(first, count - first), scale);
            }
            if index == 0 { panel.factor() } else { Ok(()) }
        })?;

        for done in 0..panels.len() {
            let (finished, rest) = panels.split_at_mut(done + 1);
            let source = finished[done].values.rb();
            // Threads take panels from the longest down, so that they end together.
            let (tasks, queue) = (rest.len(), Mutex::new(rest.iter_mut().enumerate()));
            map_blocks(tasks, 1, |_| {
                let next = queue.lock().expect("nothing panics under the lock").next();
                let (offset, panel) = next.expect("there is a panel for each task");
                ground.observer.check()?;
                let top = (offset + 1) * WIDTH;
                panel.subtract(source.subrows(top, source.nrows() - top), 1.0);
                // The next panel is finished while other threads update the later ones.
                if offset == 0 { panel.factor() } else { Ok(()) }
            })?;
            stage.advance(source.ncols())?;
        }
        Ok(triangle)
    }

    fn zeros(count: usize) -> Result<Self, KernelError> {
        let shapes = (0..count)
            .step_by(WIDTH)
            .map(|first| (padded(count - first), WIDTH.min(count - first)));
        let len = shapes
            .clone()
            .map(|(stride, width)| stride * width)
            .sum::<usize>();
        let too_large = KernelError::TooLarge {
            rows: count,
            columns: count,
        };
        let values = vecmath::try_zero_vec(len + LANES).ok_or(too_large)?;
        let mut end = values
            .as_ptr()
            .align_offset(size_of::<[f64; LANES]>())
            .min(LANES);
        let place = |(stride, width)| {
            end += stride * width;
            (end - stride * width..end, stride)
        };
        Ok(Self {
            layout: shapes.map(place).collect(),
            values,
            excess: vec![0.0; count],
        })
    }

    fn panels(&mut self) -> Vec<Panel<'_>> {
        let (count, start) = (
            self.excess.len(),
            self.layout.first().map_or(0, |(place, _)| place.start),
        );
        let mut rest = &mut self.values[start..];
        let parts = self
            .layout
            .iter()
            .zip(self.excess.chunks_mut(WIDTH))
            .enumerate();
        Vec::from_iter(parts.map(|(index, ((place, stride), excess))| {
            let values = rest.split_off_mut(..place.len()).expect("the layout fits");
            let values = MatMut::from_column_major_slice_mut(values, *stride, excess.len());
            Panel {
                values: values.subrows_mut(0, count - index * WIDTH),
                excess,
            }
        }))
    }

    /// Cᵢᵢ² − 1: the odds that point `i` is drawn, given that no later one is.
    #[inline]
    pub(crate) fn excess(&self, i: usize) -> f64 {
        self.excess[i]
    }

    /// Column `i` of C, from the diagonal down.
    #[inline]
    pub(crate) fn column(&self, i: usize) -> &[f64] {
        let (place, stride) = &self.layout[i / WIDTH];
        &self.values[place.start + i % WIDTH * (stride + 1)..][..self.excess.len() - i]
    }
}

impl Panel<'_> {
    /// Subtracts this panel's part of `scale` · R Rᵀ, where R is `rows`.
    fn subtract(&mut self, rows: MatRef<'_, f64>, scale: f64) {
        let right = rows.subrows(0, self.values.ncols()).transpose();
        dense::multiply(self.values.rb_mut(), Accum::Add, rows, right, -scale);
    }

    /// Adds the identity and factors, once every earlier panel has been subtracted.
    fn factor(&mut self) -> Result<(), DppError> {
        let width = self.values.ncols();
        let (mut square, below) = self.values.rb_mut().split_at_row_mut(width);
        for (i, excess) in self.excess.iter_mut().enumerate() {
            *excess = square[(i, i)];
            square[(i, i)] += 1.0;
        }
        dense::cholesky_in_place(square.rb_mut()).map_err(|_| DppError::Indefinite)?;
        for j in 0..width {
            for i in j + 1..width {
                self.excess[i] -= square[(i, j)] * square[(i, j)];
            }
        }
        if vecmath::first_non_finite(self.excess).is_some() {
            return Err(DppError::Indefinite);
        }
        dense::solve_lower(square.rb(), below.transpose_mut());
        Ok(())
    }
}
