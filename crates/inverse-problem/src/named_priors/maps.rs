//! Maps of points between the cube, scores, coordinates and physical values.

use std::f64::consts::TAU;

use faer::{Mat, MatMut, MatRef};

use super::{Entry, Law, Priors};
use crate::checks::require_count;
use crate::normal::{scores_to_unit, unit_to_scores};
use crate::{Coordinate, Error, Prior};

/// Maps of points.
impl Priors {
    /// From the unit cube to physical values.
    pub fn to_physical(&self, points: MatMut<f64>) {
        self.map(points, &|prior, values| prior.to_physical(values));
    }

    /// From physical values to the unit cube.
    pub fn to_unit(&self, points: MatMut<f64>) {
        self.map(points, &|prior, values| prior.to_unit(values));
    }

    /// From normal scores on every axis to physical values.
    pub fn scores_to_physical(&self, points: MatMut<f64>) {
        self.map(points, &|prior, values| prior.scores_to_physical(values));
    }

    /// From physical values to normal scores on every axis.
    pub fn to_scores(&self, points: MatMut<f64>) {
        self.map(points, &|prior, values| prior.to_scores(values));
    }

    /// From each axis's own [`Coordinate`] to physical values.
    pub fn coordinates_to_physical(&self, points: MatMut<f64>) {
        self.map(points, &|prior, values| match prior.coordinate() {
            Coordinate::Score => prior.scores_to_physical(values),
            _ => prior.to_physical(values),
        });
    }

    /// From each axis's own [`Coordinate`] to the unit cube.
    pub fn coordinates_to_unit(&self, points: MatMut<f64>) {
        self.map_scores(points, scores_to_unit);
    }

    /// From the unit cube to each axis's own [`Coordinate`].
    pub fn unit_to_coordinates(&self, points: MatMut<f64>) {
        self.map_scores(points, unit_to_scores);
    }

    /// One axis of the cube to physical values; NaN if it [is joint](Self::is_joint).
    pub fn axis_to_physical(&self, parameter: usize, values: &mut [f64]) {
        match self.is_joint(parameter) {
            true => values.fill(f64::NAN),
            false => self.0.axes[parameter].prior.to_physical(values),
        }
    }

    /// The inverse of [`axis_to_physical`](Self::axis_to_physical).
    pub fn axis_to_unit(&self, parameter: usize, values: &mut [f64]) {
        match self.is_joint(parameter) {
            true => values.fill(f64::NAN),
            false => self.0.axes[parameter].prior.to_unit(values),
        }
    }

    /// The physical values of points (L, n) of the cube, with a **row** for each point: (n, L).
    pub fn physical_points(&self, unit: MatRef<f64>) -> Result<Mat<f64>, Error> {
        require_count(
            "parameters in each point",
            self.n_parameters(),
            unit.nrows(),
        )?;
        let mut points = unit.transpose().to_owned();
        self.to_physical(points.as_mut().transpose_mut());
        Ok(points)
    }

    /// Physical points (L, n) end to end, with the fixed values put in their places.
    pub fn complete(&self, physical: MatRef<f64>) -> Vec<f64> {
        let mut blank = Vec::with_capacity(self.n_columns());
        for Entry { names, law } in &self.0.entries {
            match law {
                Law::Fixed(value) => blank.push(*value),
                Law::Random(_) => blank.resize(blank.len() + names.len(), 0.0),
            }
        }
        let mut points = blank.repeat(physical.ncols());
        for (axis, values) in self.0.axes.iter().zip(physical.row_iter()) {
            let places = points.chunks_exact_mut(blank.len());
            (places.zip(values.iter())).for_each(|(point, value)| point[axis.column] = *value);
        }
        points
    }

    /// The derivatives (L, L) of the physical values (rows) in the [`Coordinate`]s (columns), by
    /// central differences.
    pub fn derivatives(&self, coordinates: &[f64]) -> Mat<f64> {
        const STEP: f64 = 1e-6;
        let size = coordinates.len();
        let moved = |i: usize, side: usize| {
            let value = coordinates[i] + [-STEP, STEP][side];
            match self.coordinate(i) {
                Coordinate::Unit => value.clamp(0.0, 1.0),
                _ => value,
            }
        };
        let mut points = Mat::from_fn(2 * size, size, |point, i| match point / 2 == i {
            true => moved(i, point % 2),
            false => coordinates[i],
        });
        self.coordinates_to_physical(points.as_mut().transpose_mut());
        Mat::from_fn(size, size, |i, j| {
            (points[(2 * j + 1, i)] - points[(2 * j, i)]) / (moved(j, 1) - moved(j, 0))
        })
    }

    /// [`derivatives`](Self::derivatives) in the axes of the unit cube.
    pub fn unit_derivatives(&self, unit: &[f64]) -> Mat<f64> {
        let mut coordinates = unit.to_vec();
        self.unit_to_coordinates(MatMut::from_column_major_slice_mut(
            &mut coordinates,
            unit.len(),
            1,
        ));
        let slopes = self.derivatives(&coordinates);
        Mat::from_fn(unit.len(), unit.len(), |i, j| match self.coordinate(j) {
            Coordinate::Score => slopes[(i, j)] * TAU.sqrt() * (0.5 * coordinates[j].powi(2)).exp(),
            _ => slopes[(i, j)],
        })
    }

    fn map_scores(&self, points: MatMut<f64>, change: fn(&mut [f64])) {
        self.map(points, &|prior, values| {
            if prior.coordinate() == Coordinate::Score {
                change(values);
            }
        });
    }

    fn map(&self, mut points: MatMut<f64>, change: &dyn Fn(&dyn Prior, &mut [f64])) {
        const TILE: usize = 512;
        assert_eq!(
            points.nrows(),
            self.n_parameters(),
            "a row for each parameter"
        );
        let mut packed = Vec::new();
        for (first, prior) in self.blocks() {
            let size = prior.n_parameters();
            if size == 1
                && let Some(row) = points.as_mut().row_mut(first).try_as_row_major_mut()
            {
                change(prior, row.as_slice_mut());
                continue;
            }
            for start in (0..points.ncols()).step_by(TILE) {
                let count = TILE.min(points.ncols() - start);
                let mut tile = points.as_mut().submatrix_mut(first, start, size, count);
                packed.resize(size * count, 0.0);
                MatMut::from_row_major_slice_mut(&mut packed, size, count).copy_from(&tile);
                change(prior, &mut packed);
                tile.copy_from(MatRef::from_row_major_slice(&packed, size, count));
            }
        }
    }
}
