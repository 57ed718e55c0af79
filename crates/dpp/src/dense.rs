//! Cholesky factors made on every thread, above all C with C Cᵀ = I + L, where L is the whole
//! kernel matrix of a draw.

use std::ops::Range;
use std::sync::Mutex;

use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, MatMut, MatRef, unzip, zip};
use kernels::KernelError;
use run_control::{Observer, Stage, for_each_chunk, map_blocks};
use vecmath::{LANES, dense, padded};

use crate::DppError;
use crate::ground::Ground;

/// Covariances under this share of the variances are dropped: subnormal numbers are slow.
const VANISHING: f64 = 1e-60;

#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub(crate) size: usize,
    /// Rows under the square, which come out multiplied by C⁻ᵀ.
    pub(crate) extra_rows: usize,
    /// The columns in a panel.
    pub(crate) width: usize,
}

/// The lower triangle of C, in panels of columns that threads update side by side.
pub(crate) struct Triangle {
    shape: Shape,
    values: Vec<f64>,
    /// Where each panel lies in `values`, and the distance between its columns.
    layout: Vec<(Range<usize>, usize)>,
    /// Cᵢᵢ² less the shift, computed without it so that a small L keeps its digits.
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
        let size = ground.len();
        // Wide panels multiply faster, and narrow ones share out more evenly.
        let width = if size < 1500 { 64 } else { 128 };
        let shape = Shape {
            size,
            extra_rows: 0,
            width,
        };
        let prepared = ground.kernel.prepare(ground.points());
        Self::factor(shape, 1.0, ground.observer, |first, mut out| {
            let width = out.ncols();
            prepared.block(first, ground.points().subcols(first, width), out.rb_mut());
            let variances = ground.variances[first..][..width].iter().copied();
            let floor = VANISHING * variances.fold(f64::INFINITY, f64::min);
            zip!(out.rb_mut()).for_each(|unzip!(value)| {
                *value *= if value.abs() < floor { 0.0 } else { scale };
            });
            if features.ncols() > 0 {
                subtract(out, features.get(first.., ..), scale);
            }
        })
    }

    /// Factors `shift` · I plus the matrix that `fill` writes, a panel from column `first` at a time.
    pub(crate) fn factor(
        shape: Shape,
        shift: f64,
        observer: &dyn Observer,
        fill: impl Fn(usize, MatMut<'_, f64>) + Sync,
    ) -> Result<Self, DppError> {
        let stage = Stage::begin(observer, "factoring the kernel matrix", shape.size)?;
        let mut triangle = Self::zeros(shape)?;
        let mut panels = triangle.panels();
        for_each_chunk(&mut panels, 1, |index, panel| {
            observer.check()?;
            fill(index * shape.width, panel[0].values.rb_mut());
            if index == 0 {
                panel[0].factor(shift)
            } else {
                Ok(())
            }
        })?;

        for done in 0..panels.len() {
            let (finished, rest) = panels.split_at_mut(done + 1);
            let source = finished[done].values.rb();
            // Threads take panels from the longest down, so that they end together.
            let (tasks, queue) = (rest.len(), Mutex::new(rest.iter_mut().enumerate()));
            map_blocks(tasks, 1, |_| {
                let next = queue.lock().expect("nothing panics under the lock").next();
                let (offset, panel) = next.expect("there is a panel for each task");
                observer.check()?;
                let top = (offset + 1) * shape.width;
                subtract(panel.values.rb_mut(), source.get(top.., ..), 1.0);
                // The next panel is finished while other threads update the later ones.
                if offset == 0 {
                    panel.factor(shift)
                } else {
                    Ok(())
                }
            })?;
            stage.advance(source.ncols())?;
        }
        Ok(triangle)
    }

    fn zeros(shape: Shape) -> Result<Self, KernelError> {
        let Shape {
            size: count,
            extra_rows,
            width,
        } = shape;
        let shapes = (0..count)
            .step_by(width)
            .map(|first| (padded(count + extra_rows - first), width.min(count - first)));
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
            shape,
            layout: shapes.map(place).collect(),
            values,
            excess: vec![0.0; count],
        })
    }

    fn panels(&mut self) -> Vec<Panel<'_>> {
        let Shape {
            size,
            extra_rows,
            width,
        } = self.shape;
        let start = self.layout.first().map_or(0, |(place, _)| place.start);
        let mut rest = &mut self.values[start..];
        let parts = self
            .layout
            .iter()
            .zip(self.excess.chunks_mut(width))
            .enumerate();
        Vec::from_iter(parts.map(|(index, ((place, stride), excess))| {
            let values = rest.split_off_mut(..place.len()).expect("the layout fits");
            let values = MatMut::from_column_major_slice_mut(values, *stride, excess.len());
            Panel {
                values: values.subrows_mut(0, size + extra_rows - index * width),
                excess,
            }
        }))
    }

    /// Each Cᵢᵢ² − 1: the odds that point `i` is drawn, given that no later one is.
    #[inline]
    pub(crate) fn excess(&self) -> &[f64] {
        &self.excess
    }

    /// Column `i` of C, from the diagonal down.
    #[inline]
    pub(crate) fn column(&self, i: usize) -> &[f64] {
        let Shape { size, width, .. } = self.shape;
        let (place, stride) = &self.layout[i / width];
        &self.values[place.start + i % width * (stride + 1)..][..size - i]
    }

    /// One panel's part of the rows under the square.
    pub(crate) fn extra_rows(&self, panel: usize) -> MatRef<'_, f64> {
        let Shape {
            size,
            extra_rows,
            width,
        } = self.shape;
        let (place, stride) = self.layout[panel].clone();
        let columns = place.len() / stride;
        let values = MatRef::from_column_major_slice(&self.values[place], stride, columns);
        values.subrows(size - panel * width, extra_rows)
    }
}

/// Subtracts from a panel its part of `scale` · R Rᵀ, where R is `rows`.
fn subtract(panel: MatMut<'_, f64>, rows: MatRef<'_, f64>, scale: f64) {
    let right = rows.subrows(0, panel.ncols()).transpose();
    dense::multiply(panel, Accum::Add, rows, right, -scale);
}

impl Panel<'_> {
    /// Adds `shift` to the diagonal and factors, once every earlier panel has been subtracted.
    fn factor(&mut self, shift: f64) -> Result<(), DppError> {
        let width = self.values.ncols();
        let (mut square, below) = self.values.rb_mut().split_at_row_mut(width);
        for (i, excess) in self.excess.iter_mut().enumerate() {
            *excess = square[(i, i)];
            square[(i, i)] += shift;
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
