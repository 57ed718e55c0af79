//! A growing set of points that says whether any lies near a query.

use crate::NearestCentres;

/// A growing set of points that says whether any lies within a fixed radius of a query.
#[derive(Clone, Debug)]
pub struct RadiusIndex {
    squared_radius: f64,
    points: NearestCentres,
}

impl RadiusIndex {
    /// No points yet.
    pub fn new(dimension: usize, radius: f64) -> Self {
        Self {
            squared_radius: radius * radius,
            points: NearestCentres::new(dimension),
        }
    }

    /// Adds a point.
    pub fn insert(&mut self, point: &[f64]) {
        self.points.push(point);
    }

    /// Whether some point is at the radius from `query`, or nearer.
    pub fn covers(&self, query: &[f64]) -> bool {
        self.points.nearest(query).squared_distance <= self.squared_radius
    }
}
