//! The nearest of a changing set of centres.

use faer::MatRef;
use vecmath::{packed_columns, squared_distance};

/// The centre nearest to a point.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Nearest {
    /// The centre's index; the lowest, if several are equally near.
    pub index: usize,
    /// The squared distance to it; infinite if there are no centres.
    pub squared_distance: f64,
}

/// Centres that can be added and moved, and searched exactly.
#[derive(Clone, Debug)]
pub struct NearestCentres {
    dimension: usize,
    centres: Vec<f64>,
}

impl NearestCentres {
    /// No centres yet.
    pub fn new(dimension: usize) -> Self {
        Self {
            dimension,
            centres: Vec::new(),
        }
    }

    /// These centres.
    pub fn from_centres(centres: MatRef<f64>) -> Self {
        Self {
            dimension: centres.nrows(),
            centres: packed_columns(centres).into_owned(),
        }
    }

    /// The number of centres.
    pub fn len(&self) -> usize {
        self.centres.len() / self.dimension
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.centres.is_empty()
    }

    /// The centres, as columns.
    pub fn centres(&self) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice(&self.centres, self.dimension, self.len())
    }

    /// One centre.
    pub fn centre(&self, index: usize) -> &[f64] {
        &self.centres[index * self.dimension..][..self.dimension]
    }

    /// Adds a centre.
    pub fn push(&mut self, centre: &[f64]) {
        self.centres.extend_from_slice(centre);
    }

    /// Moves a centre.
    pub fn set(&mut self, index: usize, centre: &[f64]) {
        self.centres[index * self.dimension..][..self.dimension].copy_from_slice(centre);
    }

    /// The centre nearest to one point.
    pub fn nearest(&self, point: &[f64]) -> Nearest {
        let mut best = Nearest {
            index: 0,
            squared_distance: f64::INFINITY,
        };
        for (index, centre) in self.centres.chunks(self.dimension).enumerate() {
            let squared_distance = squared_distance(point, centre);
            if squared_distance < best.squared_distance {
                best = Nearest {
                    index,
                    squared_distance,
                };
            }
        }
        best
    }

    /// The centre nearest to each point.
    pub fn nearest_each(&self, points: MatRef<f64>) -> Vec<Nearest> {
        packed_columns(points)
            .chunks(self.dimension)
            .map(|point| self.nearest(point))
            .collect()
    }
}
