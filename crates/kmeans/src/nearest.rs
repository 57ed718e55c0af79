//! The nearest of a changing set of centres.

use std::ops::Range;

use faer::MatRef;
use vecmath::{LANES, Simd, Vector, packed_columns, with_simd};

use crate::screen::{BATCH, Candidates, Frame, Row};
use crate::tiles::{Tiles, VECTORS, WIDTH, squared_distance};

/// With fewer points than this, preparing the single-precision screen costs more than it saves.
const FEWEST_SCREENED: usize = 16;

/// The centre nearest to a point.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Nearest {
    /// The centre's index; the lowest, if several are equally near.
    pub index: usize,
    /// The squared distance to it; infinite if there are no centres.
    pub squared_distance: f64,
}

impl Nearest {
    pub(crate) const NONE: Self = Self {
        index: 0,
        squared_distance: f64::INFINITY,
    };

    /// The nearer of the two; the lower index, if they are equally near.
    pub fn or_nearer(self, other: Self) -> Self {
        let key = |nearest: Self| (nearest.squared_distance, nearest.index);
        if key(other) < key(self) { other } else { self }
    }
}

/// Centres that can be added and moved, and searched exactly, on the calling thread.
///
/// Coordinates must be finite. Every method panics on a point of another dimension.
#[derive(Clone, Debug)]
pub struct NearestCentres {
    dimension: usize,
    centres: Vec<f64>,
    tiles: Tiles,
}

impl NearestCentres {
    /// No centres yet.
    pub fn new(dimension: usize) -> Self {
        Self {
            dimension,
            centres: Vec::new(),
            tiles: Tiles::new(dimension),
        }
    }

    /// These centres.
    pub fn from_centres(centres: MatRef<f64>) -> Self {
        let mut all = Self::new(centres.nrows());
        for centre in packed_columns(centres).chunks(centres.nrows().max(1)) {
            all.push(centre);
        }
        all
    }

    /// The number of centres.
    pub fn len(&self) -> usize {
        self.tiles.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The centres, as columns.
    pub fn centres(&self) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice(&self.centres, self.dimension, self.len())
    }

    /// One centre.
    #[inline(always)]
    pub fn centre(&self, index: usize) -> &[f64] {
        &self.centres[index * self.dimension..][..self.dimension]
    }

    /// Adds a centre.
    pub fn push(&mut self, centre: &[f64]) {
        assert_eq!(centre.len(), self.dimension);
        self.centres.extend_from_slice(centre);
        self.tiles.push(centre);
    }

    /// Moves a centre.
    pub fn set(&mut self, index: usize, centre: &[f64]) {
        self.centres[index * self.dimension..][..self.dimension].copy_from_slice(centre);
        self.tiles.set(index, centre);
    }

    /// The centres, end to end.
    #[inline(always)]
    pub(crate) fn values(&self) -> &[f64] {
        &self.centres
    }

    #[inline(always)]
    pub(crate) fn tiles(&self) -> &Tiles {
        &self.tiles
    }

    /// From a point to one centre, rounded as in the searches.
    pub(crate) fn squared_distance(&self, index: usize, point: &[f64]) -> f64 {
        with_simd!(|simd| self.measure(simd, index, point).squared_distance)
    }

    /// The centre nearest to one point.
    pub fn nearest(&self, point: &[f64]) -> Nearest {
        self.nearest_from(0, point)
    }

    /// The nearest to one point of the centres from number `first` on, and perhaps of a few before.
    pub fn nearest_from(&self, first: usize, point: &[f64]) -> Nearest {
        assert_eq!(point.len(), self.dimension);
        self.nearest_in(first / WIDTH..self.tiles.tile_count(), point)
    }

    /// For each centre, the nearest of the others.
    pub fn nearest_others(&self) -> Vec<Nearest> {
        let mut found = vec![Nearest::NONE; self.len()];
        if self.len() > 1 && self.dimension > 0 {
            let frame = self.frame_for(&self.centres);
            with_simd!(|simd| self.screen_others(simd, &frame, &mut found));
        }
        found
    }

    /// [`nearest`](Self::nearest) for each column, several times faster.
    pub fn nearest_each(&self, points: MatRef<f64>) -> Vec<Nearest> {
        assert_eq!(points.nrows(), self.dimension);
        let (count, values) = (points.ncols(), packed_columns(points));
        if count < FEWEST_SCREENED || self.is_empty() || self.dimension == 0 {
            let point = |i: usize| &values[i * self.dimension..][..self.dimension];
            return (0..count).map(|i| self.nearest(point(i))).collect();
        }
        let frame = self.frame_for(&values);
        let mut found = vec![Nearest::NONE; count];
        with_simd!(|simd| self.screen(simd, &frame, &values, &mut found));
        found
    }

    /// A frame around the mean of a few of the points: centres are more often outliers.
    fn frame_for(&self, values: &[f64]) -> Frame {
        let step = (values.len() / self.dimension / FEWEST_SCREENED).max(1);
        let few = || {
            values
                .chunks(self.dimension)
                .step_by(step)
                .take(FEWEST_SCREENED)
        };
        let mut mean = vec![0.0; self.dimension];
        for point in few() {
            for (mean, value) in mean.iter_mut().zip(point) {
                *mean += value / FEWEST_SCREENED as f64;
            }
        }
        let radius = vecmath::squared_distance(&mean, self.centre(0)).sqrt();
        Frame::new(mean, radius)
    }

    #[inline(never)]
    fn candidates(&self, frame: &Frame) -> Candidates {
        let (mut candidates, mut distances) = (Candidates::default(), Vec::new());
        let labels: Vec<_> = (0..self.len() as u32).collect();
        with_simd!(|simd| {
            (self.tiles).all_squared_distances(simd, &frame.origin, &mut distances);
            candidates.extend(simd, frame, &self.centres, &distances, &labels);
        });
        candidates
    }

    /// Each tile's centres are searched for among the other tiles, and then in their own.
    #[inline(always)]
    fn screen_others<S: Simd>(&self, simd: S, frame: &Frame, found: &mut [Nearest]) {
        const { assert!(BATCH == WIDTH) };
        let mut candidates = self.candidates(frame);
        let mut batch = vec![Row::default(); self.dimension];
        for (tile, found) in found.chunks_mut(WIDTH).enumerate() {
            let own = tile * WIDTH..tile * WIDTH + found.len();
            let values = &self.centres[own.start * self.dimension..];
            frame.place(
                simd,
                own.len(),
                |lane| &values[lane * self.dimension..],
                &mut batch,
            );
            let verdict = candidates.search_without(simd, &batch, own.clone());
            for (lane, (point, found)) in values.chunks(self.dimension).zip(found).enumerate() {
                let elsewhere = match verdict.unsure >> lane & 1 {
                    0 => self.measure(simd, verdict.positions[lane] as usize, point),
                    _ => (self.nearest_in(0..tile, point))
                        .or_nearer(self.nearest_in(tile + 1..self.tiles.tile_count(), point)),
                };
                let mut distances = [0.0; WIDTH];
                let vectors = self.tiles.squared_distances(simd, tile, point);
                for (out, vector) in distances.chunks_mut(LANES).zip(vectors) {
                    vector.store(out);
                }
                let others = own.clone().filter(|&index| index != own.start + lane);
                let beside = others.min_by_key(|index| distances[index - own.start].to_bits());
                *found = match beside {
                    Some(index) => elsewhere.or_nearer(self.measure(simd, index, point)),
                    None => elsewhere,
                };
            }
        }
    }

    #[inline(always)]
    fn screen<S: Simd>(&self, simd: S, frame: &Frame, values: &[f64], found: &mut [Nearest]) {
        let candidates = self.candidates(frame);
        let mut batch = vec![Row::default(); self.dimension];
        for (at, found) in found.chunks_mut(BATCH).enumerate() {
            let values = &values[at * BATCH * self.dimension..];
            frame.place(
                simd,
                found.len(),
                |lane| &values[lane * self.dimension..],
                &mut batch,
            );
            let verdict = candidates.search(simd, &batch);
            for (lane, (point, found)) in values.chunks(self.dimension).zip(found).enumerate() {
                *found = match verdict.unsure >> lane & 1 {
                    0 => self.measure(simd, verdict.positions[lane] as usize, point),
                    _ => self.nearest(point),
                };
            }
        }
    }

    #[inline(always)]
    fn measure<S: Simd>(&self, simd: S, index: usize, point: &[f64]) -> Nearest {
        let squared_distance = squared_distance(simd, point, self.centre(index));
        Nearest {
            index,
            squared_distance,
        }
    }

    /// The screens seldom need it, so they call it and hold no copy of their own.
    #[inline(never)]
    fn nearest_in(&self, tiles: Range<usize>, point: &[f64]) -> Nearest {
        if tiles.is_empty() {
            return Nearest::NONE;
        }
        with_simd!(|simd| self.measure(simd, self.nearest_index_in(simd, tiles, point), point))
    }

    /// The search in double precision.
    #[inline(always)]
    pub(crate) fn nearest_index<S: Simd>(&self, simd: S, point: &[f64]) -> usize {
        self.nearest_index_in(simd, 0..self.tiles.tile_count(), point)
    }

    #[inline(always)]
    fn nearest_index_in<S: Simd>(&self, simd: S, tiles: Range<usize>, point: &[f64]) -> usize {
        let far = simd.splat(f64::INFINITY);
        let mut start = simd.splat((tiles.start * WIDTH) as f64);
        let (mut best, mut tile_start) = ([far; VECTORS], [start; VECTORS]);
        for tile in tiles {
            let distances = self.tiles.squared_distances(simd, tile, point);
            for v in 0..VECTORS {
                tile_start[v] = start.keep(distances[v].lt(best[v]), tile_start[v]);
                best[v] = best[v].min(distances[v]);
            }
            start = start + WIDTH as f64;
        }
        let least = simd.splat(best[0].min(best[1]).min(best[2].min(best[3])).smallest());
        let lanes = simd.vector([0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);
        let mut lowest = far;
        for v in 0..VECTORS {
            let indices = tile_start[v] + lanes + (v * LANES) as f64;
            lowest = lowest.min(indices.keep(best[v].eq(least), far));
        }
        (lowest.smallest() as usize).min(self.len() - 1)
    }
}
