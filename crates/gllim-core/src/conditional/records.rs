//! What a kernel found for each pair of a component and an observation.

use gmm::panels::{Buffer, Lanes};
use vecmath::{LANES, Simd, Vector};

/// The field with the squared Mahalanobis distance of y.
pub(super) const DISTANCE: usize = 0;
/// The first field of the posterior mean. A covariance of the pair's own follows the mean, as its
/// lower triangle row by row.
pub(super) const MEAN: usize = 1;

/// Lanes where `distance`, found by subtracting from `whole`, has lost digits that weights need.
#[inline(always)]
pub(super) fn cancels<S: Simd>(
    simd: S,
    whole: S::F64,
    distance: S::F64,
) -> <S::F64 as Vector<f64, LANES>>::Mask {
    distance.mul_add(simd.splat(1e3), simd.splat(1e6)).lt(whole)
}

/// Panels of `fields` rows, and where each pair's lane is.
#[derive(Debug, Default)]
pub(super) struct Records {
    fields: usize,
    points: usize,
    panels: usize,
    values: Buffer,
    places: Vec<u32>,
}

impl Records {
    pub fn reset(&mut self, components: usize, points: usize, fields: usize) {
        (self.fields, self.points, self.panels) = (fields, points, 0);
        self.places.resize(components * points, 0);
    }

    /// The number of lanes handed out.
    pub fn lanes(&self) -> usize {
        self.panels * LANES
    }

    /// Room for one component's records of the `chosen` points.
    pub fn append(&mut self, component: usize, chosen: &[u32]) -> &mut [Lanes] {
        let places = &mut self.places[component * self.points..][..self.points];
        for (place, &point) in ((self.panels * LANES) as u32..).zip(chosen) {
            places[point as usize] = place;
        }
        let first = self.panels * self.fields;
        self.panels += chosen.len().div_ceil(LANES);
        &mut self.values.grow(self.panels * self.fields)[first..]
    }

    /// The panel and the lane of a pair that was appended.
    #[inline]
    pub fn find(&self, component: usize, point: usize) -> (&[Lanes], usize) {
        let place = self.places[component * self.points + point] as usize;
        (
            &self.values.rows()[place / LANES * self.fields..][..self.fields],
            place % LANES,
        )
    }
}
