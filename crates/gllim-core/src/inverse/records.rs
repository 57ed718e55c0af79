//! What a kernel found for each pair of a component and an observation.

use vecmath::panels::{Buffer, Lanes};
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
    distance.mul_add(simd.splat(2e4), simd.splat(1e7)).lt(whole)
}

/// Panels of `fields` rows, and where each pair's lane is.
#[derive(Debug, Default)]
pub(super) struct Records {
    fields: usize,
    points: usize,
    panels: usize,
    values: Buffer,
    places: Vec<u32>,
    /// Whether every component has all the points, in order. `places` is then not filled.
    complete: bool,
}

impl Records {
    pub fn reset(&mut self, components: usize, points: usize, fields: usize) {
        (self.fields, self.points, self.panels) = (fields, points, 0);
        self.places.resize(components * points, 0);
        self.complete = false;
    }

    pub fn fields(&self) -> usize {
        self.fields
    }

    pub fn is_complete(&self) -> bool {
        self.complete
    }

    /// The number of lanes handed out.
    pub fn lanes(&self) -> usize {
        self.panels * LANES
    }

    /// Room for the next component's records of all the points. Every one must have a turn.
    pub fn append_all(&mut self) -> &mut [Lanes] {
        self.complete = true;
        self.extend(self.points)
    }

    /// Room for one component's records of the `chosen` points.
    pub fn append(&mut self, component: usize, chosen: &[u32]) -> &mut [Lanes] {
        let places = &mut self.places[component * self.points..][..self.points];
        for (place, &point) in ((self.panels * LANES) as u32..).zip(chosen) {
            places[point as usize] = place;
        }
        self.extend(chosen.len())
    }

    fn extend(&mut self, points: usize) -> &mut [Lanes] {
        let first = self.panels * self.fields;
        self.panels += points.div_ceil(LANES);
        &mut self.values.grow(self.panels * self.fields)[first..]
    }

    /// Every panel's rows.
    #[inline(always)]
    pub fn rows(&self) -> &[Lanes] {
        self.values.rows()
    }

    /// The first row and the lane of a pair that was appended.
    #[inline(always)]
    pub fn find(&self, component: usize, point: usize) -> (usize, usize) {
        let place = match self.complete {
            true => component * vecmath::padded(self.points) + point,
            false => self.places[component * self.points + point] as usize,
        };
        (place / LANES * self.fields, place % LANES)
    }
}
