//! A rising function of the normal score, from its values on an even grid.

use std::f64::consts::TAU;

use crate::normal::cdf;

/// Knots for each unit of the score.
pub(super) const DENSITY: f64 = 32.0;
/// The grid ends this many knots from 0: at scores of ±12.
pub(super) const REACH: usize = 384;

/// Monotone cubic pieces (Fritsch and Carlson 1980), and straight lines beyond the last knots.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Spline {
    first_score: f64,
    /// Powers of the position in each piece. The first and last are the straight lines.
    pieces: Vec<[f64; 4]>,
}

impl Spline {
    /// Through at least two strictly rising `knots`.
    pub fn new(first_score: f64, knots: &[f64]) -> Self {
        let last = knots.len() - 1;
        let rise = |i: usize| knots[i + 1] - knots[i];
        let slope = |i: usize| {
            let (left, right) = (rise(i.max(1) - 1), rise(i.min(last - 1)));
            let estimate = match i >= 2 && i + 2 <= last {
                true => (7.0 * (left + right) - rise(i - 2) - rise(i + 1)) / 12.0,
                false => 0.5 * (left + right),
            };
            estimate.clamp(0.25 * left.min(right), 2.75 * left.min(right))
        };
        let cubic = |i: usize| {
            let (start, end) = (slope(i), slope(i + 1));
            let third = start + end - 2.0 * rise(i);
            [knots[i], start, rise(i) - start - third, third]
        };
        let mut pieces = vec![[knots[0] - slope(0), slope(0), 0.0, 0.0]];
        pieces.extend((0..last).map(cubic));
        pieces.push([knots[last], slope(last), 0.0, 0.0]);
        Self {
            first_score,
            pieces,
        }
    }

    /// The quantiles of a log-concave density p, given its logarithm, and roughly its mode and
    /// width.
    ///
    /// They solve dt/dz = φ(z) / p(t). That is stable from a tail inwards, so a rough start far
    /// beyond the grid is forgotten before the grid begins.
    pub fn of_density(log_density: &dyn Fn(f64) -> f64, mode: f64, width: f64) -> Self {
        const RUN_UP: usize = 48;
        const SUBSTEPS: usize = 2;
        let slope = |z: f64, t: f64| (-0.5 * (z * z + TAU.ln()) - log_density(t)).exp();
        let mut knots = vec![0.0; 2 * REACH + 1];
        for side in [-1.0, 1.0] {
            let start = (REACH + RUN_UP) as f64 / DENSITY;
            let (mut z, step) = (side * start, -side / (DENSITY * SUBSTEPS as f64));
            let mut t = tail_point(log_density, mode, side * width, cdf(-start).ln());
            for knot in (0..REACH + RUN_UP).rev() {
                for _ in 0..SUBSTEPS {
                    let a = slope(z, t);
                    let b = slope(z + 0.5 * step, t + 0.5 * step * a);
                    let c = slope(z + 0.5 * step, t + 0.5 * step * b);
                    let d = slope(z + step, t + step * c);
                    (z, t) = (z + step, t + step * (a + 2.0 * (b + c) + d) / 6.0);
                }
                if knot <= REACH {
                    knots[if side < 0.0 {
                        REACH - knot
                    } else {
                        REACH + knot
                    }] = t;
                }
            }
        }
        Self::new(-(REACH as f64) / DENSITY, &knots)
    }

    /// Replaces scores by the function's values.
    pub fn apply(&self, values: &mut [f64]) {
        let last = self.pieces.len() as i32 - 1;
        let offset = 1.0 - self.first_score * DENSITY;
        for value in values {
            // Infinite scores must not meet the zeros in the straight pieces.
            let position = (*value * DENSITY + offset).clamp(-1e300, 1e300);
            let piece = (position as i32).clamp(0, last);
            *value = cubic(&self.pieces[piece as usize], position - f64::from(piece));
        }
    }

    /// The inverse of [`apply`](Self::apply).
    pub fn invert(&self, values: &mut [f64]) {
        const NEWTON_STEPS: usize = 8;
        for value in values {
            let index = self.pieces[1..].partition_point(|piece| piece[0] <= *value);
            let piece @ [start, first, second, third] = &self.pieces[index];
            let mut s = (*value - start) / (first + second + third);
            for _ in 0..NEWTON_STEPS {
                if (0.0..=1.0).contains(&s) {
                    let slope = first + s * (2.0 * second + 3.0 * s * third);
                    s = (s - (cubic(piece, s) - *value) / slope).clamp(0.0, 1.0);
                }
            }
            *value = self.first_score + (index as f64 - 1.0 + s) / DENSITY;
        }
    }
}

#[inline]
fn cubic([start, first, second, third]: &[f64; 4], s: f64) -> f64 {
    start + s * (first + s * (second + s * third))
}

/// Where the tail on the side of `stride` holds about exp(`log_mass`), which is p² / |p′|.
fn tail_point(log_density: &dyn Fn(f64) -> f64, mode: f64, stride: f64, log_mass: f64) -> f64 {
    let inside = |distance: f64| {
        let (t, step) = (mode + distance * stride, 1e-4 * distance * stride);
        let decay = (log_density(t) - log_density(t + step)) / step.abs();
        log_density(t) - decay.ln() > log_mass
    };
    let mut far = 1.0;
    while inside(far) {
        far *= 2.0;
    }
    let mut near = 0.0;
    for _ in 0..50 {
        let middle = 0.5 * (near + far);
        *(if inside(middle) { &mut near } else { &mut far }) = middle;
    }
    mode + near * stride
}
