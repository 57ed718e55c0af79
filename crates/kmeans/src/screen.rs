//! A single-precision search for nearest centres that knows when it cannot be sure.
//!
//! The nearest centre has the lowest score ‖c‖²/2 − x·c. The search keeps the two lowest, and is
//! sure when their gap exceeds what rounding can explain.

use vecmath::{LANES_F32, Mask, Simd, Vector};

/// The points searched at once.
pub(crate) const BATCH: usize = 2 * LANES_F32;
/// The centres scored at once.
const STEP: usize = 4;
/// Stands for the score of a centre too distant for single precision.
const DISTANT: f32 = 1e30;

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
        let scale = if radius.is_normal() {
            radius.recip()
        } else {
            1.0
        };
        Self { origin, scale }
    }

    /// Writes a point into one lane of a batch.
    #[inline(always)]
    pub fn place(&self, point: &[f64], batch: &mut [Row], lane: usize) {
        for ((row, value), origin) in batch.iter_mut().zip(point).zip(&self.origin) {
            row.0[lane] = ((value - origin) * self.scale) as f32;
        }
    }
}

/// The centres to search, in a [`Frame`].
#[derive(Default)]
pub(crate) struct Candidates {
    len: usize,
    /// For each centre its negated coordinates, then half its squared norm; padded to a whole step.
    values: Vec<f32>,
}

/// What the search found for a batch.
pub(crate) struct Verdict {
    /// Each point's nearest candidate, counted in the order of their pushing.
    pub positions: [u32; BATCH],
    /// Bit `i` is set when point `i` must be searched again in double precision.
    pub unsure: u32,
}

impl Candidates {
    pub fn clear(&mut self) {
        self.len = 0;
        self.values.clear();
    }

    /// Adds a centre, given its squared distance from the frame's origin.
    #[inline(always)]
    pub fn push(&mut self, frame: &Frame, centre: &[f64], squared_distance: f64) {
        let stride = centre.len() + 1;
        if self.len.is_multiple_of(STEP) {
            self.values.resize((self.len + STEP) * stride, 0.0);
            for slot in self.len + 1..=self.len + STEP {
                self.values[slot * stride - 1] = DISTANT;
            }
        }
        let half_norm = (0.5 * squared_distance * frame.scale * frame.scale) as f32;
        if half_norm < DISTANT {
            let slot = &mut self.values[self.len * stride..][..stride];
            for ((out, value), origin) in slot.iter_mut().zip(centre).zip(&frame.origin) {
                *out = ((origin - value) * frame.scale) as f32;
            }
            slot[stride - 1] = half_norm;
        }
        self.len += 1;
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
        let mut rest = &self.values[..];
        while !rest.is_empty() {
            let mut centres = [rest; STEP];
            let mut scores = [best; STEP];
            for (centre, scores) in centres.iter_mut().zip(&mut scores) {
                *scores = [simd.splat_f32(rest[dimension]); V];
                (*centre, rest) = (&rest[..dimension], &rest[dimension + 1..]);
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
            let in_range = (norm + best[v].abs()).lt(simd.splat_f32(DISTANT * 1e-3));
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
