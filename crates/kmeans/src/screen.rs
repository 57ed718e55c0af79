//! A single-precision search for nearest centres that knows when it cannot be sure.
//!
//! The nearest centre has the lowest score ‖c‖²/2 − x·c. The search keeps the two lowest, and is
//! sure when their gap exceeds what rounding can explain.

use std::ops::Range;

use vecmath::{LANES, LANES_F32, Mask, Simd, Vector, padded};

/// The points searched at once.
pub(crate) const BATCH: usize = 2 * LANES_F32;
/// The centres scored at once.
const STEP: usize = 4;
/// Stands for the score of a centre too distant for single precision.
const DISTANT: f32 = 1e30;
/// Coordinates are clamped to this, which touches only centres that are [`DISTANT`] anyway.
const FARTHEST: f64 = 2e15;

/// One coordinate of a batch of points.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(64))]
pub(crate) struct Row([f32; BATCH]);

/// Coordinates in which the points of interest are near the origin and about 1 in size.
pub(crate) struct Frame {
    pub origin: Vec<f64>,
    scale: f64,
}

impl Frame {
    pub fn new(origin: Vec<f64>, radius: f64) -> Self {
        let scale = if radius > 1e-150 { radius.recip() } else { 1.0 };
        Self { origin, scale }
    }

    /// Fills a batch with the `count` points that start at the beginning of each `point(lane)`.
    #[inline(always)]
    pub fn place<'a, S: Simd>(
        &self,
        simd: S,
        count: usize,
        point: impl Fn(usize) -> &'a [f64],
        batch: &mut [Row],
    ) {
        for (v, (origin, rows)) in self
            .origin
            .chunks(LANES)
            .zip(batch.chunks_mut(LANES))
            .enumerate()
        {
            let origin = simd.load_partial(origin, 0.0);
            for first in (0..count.min(BATCH)).step_by(LANES) {
                let mut square = [[0.0; LANES]; LANES];
                for (lane, out) in (first..).zip(&mut square) {
                    // Lanes that run on into the next point are never read.
                    let values = simd.load_partial(&point(lane.min(count - 1))[v * LANES..], 0.0);
                    *out = ((values - origin) * self.scale).to_array();
                }
                for (row, values) in rows.iter_mut().zip(simd.transpose(square)) {
                    for (out, value) in row.0[first..first + LANES].iter_mut().zip(values) {
                        *out = value as f32;
                    }
                }
            }
        }
    }
}

/// The centres to search, in a [`Frame`].
#[derive(Default)]
pub(crate) struct Candidates {
    len: usize,
    /// Each centre's negated coordinates, in whole vectors. Only a leading part is in use.
    coordinates: Vec<[f32; LANES]>,
    /// Padded to a whole step.
    half_norms: Vec<f32>,
}

/// What the search found for a batch.
pub(crate) struct Verdict {
    /// Each point's nearest candidate, counted in the order of their pushing.
    pub positions: [u32; BATCH],
    /// Bit `i` is set when point `i` must be searched again in double precision.
    pub unsure: u32,
}

impl Candidates {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn clear(&mut self) {
        self.len = 0;
        self.half_norms.clear();
    }

    /// Searches without the candidates in these positions.
    #[inline(always)]
    pub fn search_without<S: Simd>(
        &mut self,
        simd: S,
        batch: &[Row],
        hidden: Range<usize>,
    ) -> Verdict {
        let half_norms = self.half_norms[hidden.clone()].to_vec();
        self.half_norms[hidden.clone()].fill(DISTANT);
        let verdict = self.search(simd, batch);
        self.half_norms[hidden].copy_from_slice(&half_norms);
        verdict
    }

    /// Adds the centres with these labels, given all their squared distances from the origin.
    #[inline(always)]
    pub fn extend<S: Simd>(
        &mut self,
        simd: S,
        frame: &Frame,
        centres: &[f64],
        squared_distances: &[f64],
        labels: &[u32],
    ) {
        let dimension = frame.origin.len();
        let vectors = dimension.div_ceil(LANES);
        let (start, end) = (self.len, self.len + labels.len());
        let places = end.next_multiple_of(STEP);
        self.len = end;
        self.half_norms.resize(places, DISTANT);
        if self.coordinates.len() < places * vectors {
            self.coordinates.resize(places * vectors, [0.0; LANES]);
        }
        let half_square = 0.5 * frame.scale * frame.scale;
        for (out, &label) in self.half_norms[start..].iter_mut().zip(labels) {
            *out = ((squared_distances[label as usize] * half_square) as f32).min(DISTANT);
        }
        let (low, high) = (simd.splat(-FARTHEST), simd.splat(FARTHEST));
        for (v, origin) in frame.origin.chunks(LANES).enumerate() {
            let origin = simd.load_partial(origin, 0.0);
            for (place, &label) in (start..).zip(labels) {
                // Lanes that run on into the next centre are never read.
                let centre =
                    simd.load_partial(&centres[label as usize * dimension + v * LANES..], 0.0);
                let values = ((origin - centre) * frame.scale)
                    .max(low)
                    .min(high)
                    .to_array();
                for (out, value) in self.coordinates[place * vectors + v].iter_mut().zip(values) {
                    *out = value as f32;
                }
            }
        }
    }

    #[inline(always)]
    pub fn search<S: Simd>(&self, simd: S, batch: &[Row]) -> Verdict {
        let mut verdict = Verdict {
            positions: [0; BATCH],
            unsure: 0,
        };
        if S::REGISTERS >= 32 {
            self.search_lanes::<S, 2>(simd, batch, 0, &mut verdict);
        } else {
            self.search_lanes::<S, 1>(simd, batch, 0, &mut verdict);
            self.search_lanes::<S, 1>(simd, batch, LANES_F32, &mut verdict);
        }
        // Single precision counts exactly only this far.
        if self.len >= 1 << 23 {
            verdict.unsure = u32::MAX;
        }
        verdict
    }

    /// Searches `V` vectors of the batch's points, from `first_lane` on.
    #[inline(always)]
    fn search_lanes<S: Simd, const V: usize>(
        &self,
        simd: S,
        batch: &[Row],
        first_lane: usize,
        verdict: &mut Verdict,
    ) {
        let dimension = batch.len();
        let mut best = [simd.splat_f32(DISTANT); V];
        let mut second = best;
        let mut position = simd.splat_f32(0.0);
        let mut winner = [position; V];
        let mut rest = self.coordinates.as_flattened();
        for half_norms in self.half_norms.as_chunks::<STEP>().0 {
            let mut centres = [rest; STEP];
            let mut scores = [best; STEP];
            for i in 0..STEP {
                scores[i] = [simd.splat_f32(half_norms[i]); V];
                (centres[i], rest) = (&rest[..dimension], &rest[padded(dimension)..]);
            }
            for (axis, row) in batch.iter().enumerate() {
                for (centre, scores) in centres.iter().zip(&mut scores) {
                    let coordinate = simd.splat_f32(centre[axis]);
                    for (v, score) in scores.iter_mut().enumerate() {
                        let points = simd.load_f32(&row.0[first_lane + v * LANES_F32..]);
                        *score = points.mul_add(coordinate, *score);
                    }
                }
            }
            for scores in scores {
                for (v, score) in scores.into_iter().enumerate() {
                    winner[v] = position.keep(score.lt(best[v]), winner[v]);
                    second[v] = second[v].min(score.max(best[v]));
                    best[v] = best[v].min(score);
                }
                position = position + 1.0;
            }
        }
        for v in 0..V {
            let lane = first_lane + v * LANES_F32;
            let mut norm = simd.splat_f32(0.0);
            for row in batch {
                let points = simd.load_f32(&row.0[lane..]);
                norm = points.mul_add(points, norm);
            }
            // A score errs by at most γ (‖c‖² + ‖x‖²/2), and a centre that could win has
            // ‖c‖² ≤ 4 (‖x‖² + best). The constant covers underflow.
            let gamma = (dimension + 6) as f32 * f32::EPSILON / 2.0;
            let margin = (norm * 10.0 + best[v] * 8.0) * gamma + 1e-30;
            let in_range = (norm + best[v].abs()).lt(simd.splat_f32(DISTANT * 1e-10));
            let sure = margin.lt(second[v] - best[v]) & in_range;
            verdict.unsure |= (!sure.bits() & 0xffff) << lane;
            // Adding 2²³ leaves a whole number in the low bits.
            let shifted = (winner[v] + 8_388_608.0).to_array();
            for (out, value) in verdict.positions[lane..].iter_mut().zip(shifted) {
                *out = value.to_bits() & 0x7f_ffff;
            }
        }
    }
}
