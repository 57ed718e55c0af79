//! The points on which k-means++ compares its trial centres.

use rand::RngExt;
use run_control::Stream;
use vecmath::{Aligned, LANES, Simd, Vector, with_simd};

use crate::sample::Sample;
use crate::tiles::{Tiles, VECTORS, WIDTH};

/// The trial centres that are measured at once.
const TRIALS: usize = 4;

/// Weighted points, with their squared distances from the centres.
pub(crate) struct Pool {
    members: Vec<usize>,
    tiles: Tiles,
    weights: Aligned,
    squared_distances: Aligned,
    /// The running sum of the error, at the end of each tile.
    ends: Vec<f64>,
    /// What the squared distances would be with each trial centre, and with the best so far.
    tried: [Aligned; TRIALS],
    best: Aligned,
}

impl Pool {
    pub fn new(
        sample: &Sample,
        members: Vec<(usize, f64)>,
        squared_distance: impl Fn(usize) -> f64,
    ) -> Self {
        let places = members.len().next_multiple_of(WIDTH);
        let mut pool = Self {
            members: members.iter().map(|member| member.0).collect(),
            tiles: Tiles::new(sample.dimension),
            weights: Aligned::zeros(places),
            squared_distances: Aligned::zeros(places),
            ends: vec![0.0; places / WIDTH],
            tried: std::array::from_fn(|_| Aligned::zeros(places)),
            best: Aligned::zeros(places),
        };
        for (at, (point, weight)) in members.into_iter().enumerate() {
            pool.tiles.push(sample.point(point));
            pool.weights[at] = weight;
            pool.squared_distances[at] = squared_distance(point);
        }
        with_simd!(|simd| pool.sum_errors(simd));
        pool
    }

    pub fn error(&self) -> f64 {
        self.ends.last().copied().unwrap_or(0.0)
    }

    /// A point drawn in proportion to its error, which must not be zero for all.
    fn draw(&self, rng: &mut Stream) -> usize {
        let mark = (rng.random::<f64>() * self.error()).min(self.error().next_down());
        let tile = self.ends.partition_point(|&end| end <= mark);
        let mut left = mark - if tile == 0 { 0.0 } else { self.ends[tile - 1] };
        let mut drawn = tile * WIDTH;
        for at in tile * WIDTH..(tile + 1) * WIDTH {
            let error = self.weights[at] * self.squared_distances[at];
            if error > 0.0 && left >= 0.0 {
                (drawn, left) = (at, left - error);
            }
        }
        self.members[drawn]
    }

    /// Makes a centre of the best of some drawn points, and returns it.
    pub fn take_best(&mut self, sample: &Sample, trial_groups: usize, rng: &mut Stream) -> usize {
        let mut best: Option<(f64, usize)> = None;
        for _ in 0..trial_groups {
            let drawn: [usize; TRIALS] = std::array::from_fn(|_| self.draw(rng));
            let centres = drawn.map(|point| sample.point(point));
            let errors = with_simd!(|simd| self.try_centres(simd, centres));
            for trial in 0..TRIALS {
                if best.is_none_or(|(least, _)| errors[trial] < least) {
                    best = Some((errors[trial], drawn[trial]));
                    std::mem::swap(&mut self.best, &mut self.tried[trial]);
                }
            }
        }
        std::mem::swap(&mut self.squared_distances, &mut self.best);
        with_simd!(|simd| self.sum_errors(simd));
        best.expect("there is a trial").1
    }

    /// The pool's error, were each of these centres added.
    #[inline(always)]
    fn try_centres<S: Simd>(&mut self, simd: S, centres: [&[f64]; TRIALS]) -> [f64; TRIALS] {
        if S::REGISTERS > TRIALS * VECTORS {
            return self.try_together(simd, 0, centres);
        }
        let mut errors = [0.0; TRIALS];
        for (trial, centre) in centres.into_iter().enumerate() {
            [errors[trial]] = self.try_together(simd, trial, [centre]);
        }
        errors
    }

    /// The same for as many trials as fit in the registers, from number `first` on.
    #[inline(always)]
    fn try_together<S: Simd, const Q: usize>(
        &mut self,
        simd: S,
        first: usize,
        centres: [&[f64]; Q],
    ) -> [f64; Q] {
        let known = self.squared_distances.as_chunks::<WIDTH>().0;
        let weights = self.weights.as_chunks::<WIDTH>().0;
        let tried = self
            .tried
            .each_mut()
            .map(|tried| tried.as_chunks_mut::<WIDTH>().0);
        let mut errors = [simd.zero(); Q];
        for (tile, (known, weights)) in known.iter().zip(weights).enumerate() {
            let distances = self.tiles.squared_distances_from(simd, tile, centres);
            for q in 0..Q {
                for (v, distances) in distances[q].into_iter().enumerate() {
                    let least = distances.min(simd.load(&known[v * LANES..]));
                    least.store(&mut tried[first + q][tile][v * LANES..]);
                    errors[q] = least.mul_add(simd.load(&weights[v * LANES..]), errors[q]);
                }
            }
        }
        let mut totals = [0.0; Q];
        for (total, error) in totals.iter_mut().zip(errors) {
            *total = error.sum();
        }
        totals
    }

    #[inline(always)]
    fn sum_errors<S: Simd>(&mut self, simd: S) {
        let distances = self.squared_distances.as_chunks::<WIDTH>().0;
        let weights = self.weights.as_chunks::<WIDTH>().0;
        let mut total = 0.0;
        for ((end, distances), weights) in self.ends.iter_mut().zip(distances).zip(weights) {
            let mut error = simd.zero();
            for lane in (0..WIDTH).step_by(LANES) {
                error += simd.load(&distances[lane..]) * simd.load(&weights[lane..]);
            }
            total += error.sum();
            *end = total;
        }
    }
}
