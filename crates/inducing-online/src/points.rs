//! A growing list of points.

use std::collections::HashSet;

use faer::MatRef;
use kernels::{Kernel, check_points};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::error::require;

/// The largest dimension that a state may have.
pub const MAX_DIMENSION: usize = 1_000_000;

/// Valid points, end to end. It is saved as its dimension and its coordinates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub(crate) struct Points {
    dimension: usize,
    coordinates: Vec<f64>,
}

#[derive(Deserialize)]
struct Unchecked {
    dimension: usize,
    coordinates: Vec<f64>,
}

impl TryFrom<Unchecked> for Points {
    type Error = Error;

    fn try_from(saved: Unchecked) -> Result<Self, Error> {
        let mut points = Self::empty(saved.dimension)?;
        if !saved.coordinates.len().is_multiple_of(saved.dimension) {
            return Err(Error::Saved("its last point lacks coordinates"));
        }
        points.coordinates = saved.coordinates;
        check_points(points.view())?;
        Ok(points)
    }
}

impl Points {
    pub(crate) fn empty(dimension: usize) -> Result<Self, Error> {
        let valid = (1..=MAX_DIMENSION).contains(&dimension);
        require(
            valid,
            "the dimension",
            "from 1 to 1,000,000",
            dimension as f64,
        )?;
        let coordinates = Vec::new();
        Ok(Self {
            dimension,
            coordinates,
        })
    }

    /// The columns, checked, without the repeats.
    pub(crate) fn distinct(columns: MatRef<'_, f64>) -> Result<Self, Error> {
        let mut points = Self::empty(columns.nrows())?;
        check_points(columns)?;
        let mut met = HashSet::new();
        for point in vecmath::packed_columns(columns).chunks(points.dimension) {
            // Adding zero turns −0 into +0.
            if met.insert(Vec::from_iter(point.iter().map(|x| (x + 0.0).to_bits()))) {
                points.push(point);
            }
        }
        Ok(points)
    }

    #[inline]
    pub(crate) fn dimension(&self) -> usize {
        self.dimension
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.coordinates.len() / self.dimension
    }

    pub(crate) fn view(&self) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice(&self.coordinates, self.dimension, self.len())
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &[f64]> {
        self.coordinates.chunks_exact(self.dimension)
    }

    #[inline]
    pub(crate) fn get(&self, index: usize) -> &[f64] {
        &self.coordinates[index * self.dimension..][..self.dimension]
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, index: usize) -> &mut [f64] {
        &mut self.coordinates[index * self.dimension..][..self.dimension]
    }

    #[inline]
    pub(crate) fn push(&mut self, point: &[f64]) {
        self.coordinates.extend_from_slice(point);
    }

    /// Some columns of a matrix that has been checked.
    pub(crate) fn gather(columns: MatRef<'_, f64>, indices: impl Iterator<Item = usize>) -> Self {
        let dimension = columns.nrows();
        let mut coordinates = Vec::with_capacity(dimension * indices.size_hint().0);
        for index in indices {
            match columns.col(index).try_as_col_major() {
                Some(point) => coordinates.extend_from_slice(point.as_slice()),
                None => coordinates.extend(columns.col(index).iter()),
            }
        }
        Self {
            dimension,
            coordinates,
        }
    }

    /// The points whose entry of `kept` is true.
    pub(crate) fn filtered(&self, kept: &[bool]) -> Self {
        Self::gather(self.view(), (0..self.len()).filter(|&i| kept[i]))
    }

    pub(crate) fn scaled(&self, scale: &Scale) -> Self {
        let mut scaled = self.clone();
        for point in scaled.coordinates.chunks_exact_mut(self.dimension) {
            scale.apply(point);
        }
        scaled
    }
}

/// The change of units after which a kernel's correlation falls with Euclidean distance.
#[derive(Clone, Debug)]
pub(crate) struct Scale(Vec<f64>);

impl Scale {
    /// `None` if the kernel has no such units.
    pub(crate) fn of(kernel: &dyn Kernel, dimension: usize) -> Option<Self> {
        let radial = kernel
            .radial()
            .filter(|radial| radial.profile.is_decreasing())?;
        let factor = |axis| radial.lengthscale.along(axis).recip();
        Some(Self((0..dimension).map(factor).collect()))
    }

    #[inline]
    pub(crate) fn apply(&self, point: &mut [f64]) {
        for (coordinate, factor) in point.iter_mut().zip(&self.0) {
            *coordinate *= factor;
        }
    }
}

/// k(x, x) for each column.
pub(crate) fn variances(kernel: &dyn Kernel, points: MatRef<'_, f64>) -> Vec<f64> {
    let mut values = vec![0.0; points.ncols()];
    kernel.diagonal(points, &mut values);
    values
}
