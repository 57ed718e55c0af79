//! The points on which k-means++ compares its trial centres.

use rand::RngExt;
use run_control::{Cancelled, Stream};
use vecmath::{LANES, LANES_F32, Simd, Vector, squared_distance, with_simd};

use crate::precision::Precision;
use crate::sample::Sample;
use crate::tiles::VECTORS;

/// The trial centres that are measured at once.
const TRIALS: usize = 4;
/// Single precision will do while the mean squared distance is this share of the squared extent.
const COARSEST: f64 = 1e-8;

/// A point of the pool.
pub(crate) struct Member {
    pub point: usize,
    pub weight: f64,
    /// From the nearest centre.
    pub squared_distance: f64,
}

/// How to choose centres from a pool.
pub(crate) struct Plan {
    pub most: usize,
    /// Choosing ends when this share of the pool's error is left.
    pub spent: f64,
    /// Each centre is the best of this many times [`TRIALS`].
    pub trial_groups: usize,
}

/// Tells `take` of each new centre. There is one at least, unless the members have no error.
pub(crate) fn choose_centres(
    sample: &Sample,
    members: &[Member],
    plan: &Plan,
    rng: &mut Stream,
    take: &mut dyn FnMut(usize) -> Result<(), Cancelled>,
) -> Result<(), Cancelled> {
    let Some(origin) = members.first().map(|first| sample.point(first.point)) else {
        return Ok(());
    };
    let (mut squared_extent, mut weight, mut error) = (0.0, 0.0, 0.0);
    for member in members {
        let from_origin = squared_distance(sample.point(member.point), origin);
        squared_extent = from_origin.max(member.squared_distance).max(squared_extent);
        weight += member.weight;
        error += member.weight * member.squared_distance;
    }
    if squared_extent > 1e-280 && error / weight > 2.0 * COARSEST * squared_extent {
        let units = Units {
            origin,
            length: squared_extent.sqrt(),
            weight,
        };
        Pool::<f32, LANES_F32>::new(sample, members, &units).choose(plan, COARSEST, rng, take)
    } else {
        let units = Units {
            origin: &vec![0.0; origin.len()],
            length: 1.0,
            weight: 1.0,
        };
        Pool::<f64, LANES>::new(sample, members, &units).choose(plan, 0.0, rng, take)
    }
}

struct Units<'a> {
    origin: &'a [f64],
    length: f64,
    weight: f64,
}

/// One value for each member of a tile.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Row<T, const N: usize>([[T; N]; VECTORS]);

/// The members by tiles. Unused places have no weight.
struct Pool<'a, T, const N: usize> {
    members: &'a [Member],
    dimension: usize,
    /// For each tile, a row for each axis.
    coordinates: Vec<Row<T, N>>,
    weights: Vec<Row<T, N>>,
    squared_distances: Vec<Row<T, N>>,
    /// The running sum of the error, at the end of each tile.
    ends: Vec<f64>,
    /// What the squared distances would be with each trial centre, and with the best so far.
    tried: [Vec<Row<T, N>>; TRIALS],
    best: Vec<Row<T, N>>,
}

impl<'a, T: Precision<N>, const N: usize> Pool<'a, T, N> {
    const WIDTH: usize = VECTORS * N;

    fn new(sample: &Sample, members: &'a [Member], units: &Units) -> Self {
        let (dimension, tiles) = (sample.dimension, members.len().div_ceil(Self::WIDTH));
        let zeros = |rows| vec![Row([[T::rounded(0.0); N]; VECTORS]); rows];
        let mut pool = Self {
            members,
            dimension,
            coordinates: zeros(tiles * dimension),
            weights: zeros(tiles),
            squared_distances: zeros(tiles),
            ends: vec![0.0; tiles],
            tried: std::array::from_fn(|_| zeros(tiles)),
            best: zeros(tiles),
        };
        let scale = units.length.recip();
        for (at, member) in members.iter().enumerate() {
            let (tile, v, lane) = Self::place(at);
            let values = sample.point(member.point).iter().zip(units.origin);
            for (row, (value, origin)) in
                pool.coordinates[tile * dimension..].iter_mut().zip(values)
            {
                row.0[v][lane] = T::rounded((value - origin) * scale);
            }
            pool.weights[tile].0[v][lane] = T::rounded(member.weight / units.weight);
            pool.squared_distances[tile].0[v][lane] =
                T::rounded(member.squared_distance * scale * scale);
        }
        pool
    }

    /// A member's tile, vector and lane.
    #[inline(always)]
    fn place(at: usize) -> (usize, usize, usize) {
        (at / Self::WIDTH, at / N % VECTORS, at % N)
    }

    /// Chooses centres by the plan, while the error is above `floor`.
    fn choose(
        mut self,
        plan: &Plan,
        floor: f64,
        rng: &mut Stream,
        take: &mut dyn FnMut(usize) -> Result<(), Cancelled>,
    ) -> Result<(), Cancelled> {
        with_simd!(|simd| self.sum_errors(simd));
        let floor = floor.max(plan.spent * self.error());
        let mut trials = vec![[T::rounded(0.0); TRIALS]; self.dimension];
        for _ in 0..plan.most {
            if self.error() <= floor {
                break;
            }
            let best = self.take_best(plan.trial_groups, &mut trials, rng);
            take(self.members[best].point)?;
        }
        Ok(())
    }

    fn error(&self) -> f64 {
        self.ends.last().copied().unwrap_or(0.0)
    }

    /// A member drawn in proportion to its error, which must not be zero for all.
    fn draw(&self, rng: &mut Stream) -> usize {
        let mark = (rng.random::<f64>() * self.error()).min(self.error().next_down());
        let tile = self.ends.partition_point(|&end| end <= mark);
        let mut left = mark - if tile == 0 { 0.0 } else { self.ends[tile - 1] };
        let weights = self.weights[tile].0.as_flattened();
        let distances = self.squared_distances[tile].0.as_flattened();
        let mut drawn = 0;
        for (at, (&weight, &distance)) in weights.iter().zip(distances).enumerate() {
            let error = weight.into() * distance.into();
            drawn = if error > 0.0 { at } else { drawn };
            left -= error;
            if left < 0.0 {
                break;
            }
        }
        tile * Self::WIDTH + drawn
    }

    /// Makes a centre of the best of some drawn members, and returns it. `trials` is scratch.
    fn take_best(&mut self, groups: usize, trials: &mut [[T; TRIALS]], rng: &mut Stream) -> usize {
        let mut best: Option<(f64, usize)> = None;
        for _ in 0..groups {
            let drawn: [usize; TRIALS] = std::array::from_fn(|_| self.draw(rng));
            for (trial, &at) in drawn.iter().enumerate() {
                let (tile, v, lane) = Self::place(at);
                for (out, row) in trials
                    .iter_mut()
                    .zip(&self.coordinates[tile * self.dimension..])
                {
                    out[trial] = row.0[v][lane];
                }
            }
            let errors = with_simd!(|simd| self.try_centres(simd, trials));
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

    /// The pool's error, were each trial centre added. `trials` holds their values on each axis.
    #[inline(always)]
    fn try_centres<S: Simd>(&mut self, simd: S, trials: &[[T; TRIALS]]) -> [f64; TRIALS] {
        if S::REGISTERS > TRIALS * VECTORS {
            return self.try_together(simd, trials, 0);
        }
        let mut errors = [0.0; TRIALS];
        for (trial, error) in errors.iter_mut().enumerate() {
            [*error] = self.try_together(simd, trials, trial);
        }
        errors
    }

    /// The same for as many trials as fit in the registers, from number `first` on.
    #[inline(always)]
    fn try_together<S: Simd, const Q: usize>(
        &mut self,
        simd: S,
        trials: &[[T; TRIALS]],
        first: usize,
    ) -> [f64; Q] {
        let zero = T::rounded(0.0).splat(simd);
        let mut errors = [zero; Q];
        for (tile, rows) in self.coordinates.chunks_exact(self.dimension).enumerate() {
            let mut sums = [[zero; VECTORS]; Q];
            for (row, trials) in rows.iter().zip(trials) {
                for q in 0..Q {
                    for (sum, values) in sums[q].iter_mut().zip(row.0) {
                        let difference = T::vector(simd, values) - trials[first + q];
                        *sum = difference.mul_add(difference, *sum);
                    }
                }
            }
            let (known, weights) = (&self.squared_distances[tile].0, &self.weights[tile].0);
            for q in 0..Q {
                let tried = &mut self.tried[first + q][tile].0;
                for v in 0..VECTORS {
                    let least = sums[q][v].min(T::vector(simd, known[v]));
                    tried[v] = least.to_array();
                    errors[q] = least.mul_add(T::vector(simd, weights[v]), errors[q]);
                }
            }
        }
        let mut totals = [0.0; Q];
        for (total, error) in totals.iter_mut().zip(errors) {
            *total = error.sum().into();
        }
        totals
    }

    #[inline(always)]
    fn sum_errors<S: Simd>(&mut self, simd: S) {
        let tiles = self.squared_distances.iter().zip(&self.weights);
        let mut total = 0.0;
        for (end, (distances, weights)) in self.ends.iter_mut().zip(tiles) {
            let mut error = T::rounded(0.0).splat(simd);
            for (distances, weights) in distances.0.into_iter().zip(weights.0) {
                error += T::vector(simd, distances) * T::vector(simd, weights);
            }
            total += error.sum().into();
            *end = total;
        }
    }
}
