//! Pivoting on the largest residual, with every point's features kept.
//!
//! No kernel value is computed twice. A tile of points waits until its old residuals could be the
//! largest, and then catches up with several pivots in one pass over its features. Neighbours
//! have like residuals, so a tile of them can wait longest.

use std::collections::BinaryHeap;

use faer::{MatMut, MatRef};
use kernels::{Kernel, KernelError, Prepared};
use run_control::{Stage, for_each_chunk};
use vecmath::{LANES, Mask, Simd, Vector, packed_columns, with_simd};

use super::basis::PANEL;
use super::nearby::nearby_order;
use super::rank::Rank;
use super::{NEGLIGIBLE, checked_variances, is_among};
use crate::selection::gather_packed;
use crate::{Error, Problem};

/// The limit on N × m. Larger factors are read from memory more slowly than they are recomputed.
pub(crate) const MOST_VALUES: usize = 1 << 21;
/// The points in a tile.
const WIDTH: usize = 64;
/// Tiles are shared among at most this many tasks, each of at least about this many.
const MOST_TASKS: usize = 8;
const FEWEST_TASK_TILES: usize = 32;
/// The tiles that are brought up to date before the tasks begin.
const SCOUTS: usize = 2;

type Lanes = [f64; WIDTH];

/// At most `most` pivots, as [`pivot_on_largest`](super::pivot_on_largest) takes them.
pub(crate) fn pivots(
    problem: &Problem,
    kernel: &dyn Kernel,
    most: usize,
    tolerance: f64,
) -> Result<Vec<usize>, Error> {
    let stage = Stage::begin(problem.observer, "selecting", most)?;
    let variances = checked_variances(kernel, problem.points)?;
    let order = nearby_order(problem.points);
    let variances = Vec::from_iter(order.iter().map(|&index| variances[index]));
    let count = variances.len().div_ceil(WIDTH);
    let too_large = KernelError::TooLarge {
        rows: variances.len(),
        columns: most,
    };
    let mut storage = vecmath::try_zero_vec(count * most * WIDTH + LANES).ok_or(too_large)?;
    let start = storage
        .as_ptr()
        .align_offset(size_of::<[f64; LANES]>())
        .min(LANES);
    let features = storage[start..].as_chunks_mut().0.chunks_mut(most);
    let task_count = 1 << (count / FEWEST_TASK_TILES).clamp(1, MOST_TASKS).ilog2();
    let mut tasks = Vec::from_iter((0..task_count).map(|_| Task::default()));
    let points = order.chunks(WIDTH).zip(variances.chunks(WIDTH));
    for (at, (features, (indices, variances))) in features.zip(points).enumerate() {
        tasks[at % task_count].push(Tile::new(at, indices, variances, features));
    }

    let largest = tasks.iter().map(Task::top).max().map_or(0.0, Rank::bound);
    let lowest = Rank::lowest(tolerance * largest);
    let mut factor = Factor {
        prepared: prepared_in_order(kernel, problem.points, &order),
        dimension: problem.points.nrows(),
        points: Vec::new(),
        rows: Vec::new(),
    };
    let mut pivots = Vec::new();
    while pivots.len() < most {
        // An exact residual near the top spares the tasks all that is under it.
        let mut floor = lowest;
        for _ in 0..SCOUTS {
            let task = tasks.iter_mut().max_by_key(|task| task.top());
            floor = floor.max(task.expect("there is a point").renew_top(&factor)?);
        }
        if tasks.iter().any(|task| task.top() > floor) {
            for_each_chunk(&mut tasks, 1, |_, task| task[0].settle(&factor, floor))?;
        }
        let task = tasks.iter_mut().max_by_key(|task| task.top());
        let Some(task) = task.filter(|task| task.top() >= lowest) else {
            break;
        };
        let (top, features) = (task.top(), task.remove_top());
        let (index, point) = (
            top.index(),
            packed_columns(problem.points.subcols(top.index(), 1)),
        );
        if !is_among(&point, &factor.points) {
            factor.push(&point, features, top.bound());
            pivots.push(index);
            stage.advance(1)?;
        }
    }
    Ok(pivots)
}

fn prepared_in_order<'a>(
    kernel: &'a dyn Kernel,
    points: MatRef<f64>,
    order: &[usize],
) -> Box<dyn Prepared + 'a> {
    if order.is_sorted() {
        return kernel.prepare(points);
    }
    let values = gather_packed(&packed_columns(points), points.nrows(), order);
    kernel.prepare(MatRef::from_column_major_slice(
        &values,
        points.nrows(),
        order.len(),
    ))
}

/// The pivots, and the rows of L with the inverse in place of each diagonal entry.
struct Factor<'a> {
    prepared: Box<dyn Prepared + 'a>,
    dimension: usize,
    points: Vec<f64>,
    rows: Vec<Vec<f64>>,
}

impl Factor<'_> {
    fn push(&mut self, point: &[f64], mut features: Vec<f64>, residual: f64) {
        features.push(residual.sqrt().recip());
        self.rows.push(features);
        self.points.extend_from_slice(point);
    }
}

/// Tiles from all over the space, and the top rank and position of each.
#[derive(Default)]
struct Task<'a> {
    tiles: Vec<Tile<'a>>,
    tops: BinaryHeap<(Rank, usize)>,
}

impl<'a> Task<'a> {
    fn push(&mut self, tile: Tile<'a>) {
        self.tops
            .push((with_simd!(|simd| tile.top(simd)), self.tiles.len()));
        self.tiles.push(tile);
    }

    fn top(&self) -> Rank {
        self.tops.peek().expect("a task has a tile").0
    }

    /// Brings the top tile up to date, and returns its new top rank.
    fn renew_top(&mut self, factor: &Factor) -> Result<Rank, Error> {
        let mut top = self.tops.peek_mut().expect("a task has a tile");
        let tile = &mut self.tiles[top.1];
        if tile.level < factor.rows.len() {
            top.0 = tile.catch_up(factor)?;
        }
        Ok(top.0)
    }

    /// Renews tiles until no residual that is out of date is above both `floor` and the exact ones.
    fn settle(&mut self, factor: &Factor, mut floor: Rank) -> Result<(), Error> {
        while self.top() > floor {
            floor = floor.max(self.renew_top(factor)?);
        }
        Ok(())
    }

    /// Sets the top residual to zero, and returns that point's features.
    fn remove_top(&mut self) -> Vec<f64> {
        let mut top = self.tops.peek_mut().expect("a task has a tile");
        let tile = &mut self.tiles[top.1];
        let lane = tile
            .indices
            .iter()
            .position(|&index| index == top.0.index());
        let lane = lane.expect("the top point is in its tile");
        tile.residuals[lane] = 0.0;
        top.0 = with_simd!(|simd| tile.top(simd));
        tile.features[..tile.level]
            .iter()
            .map(|feature| feature[lane])
            .collect()
    }
}

struct Tile<'a> {
    /// The place of its first point among the prepared ones.
    first: usize,
    indices: &'a [usize],
    variances: &'a [f64],
    features: &'a mut [Lanes],
    residuals: Lanes,
    /// How many pivots the features and residuals take account of.
    level: usize,
}

impl<'a> Tile<'a> {
    fn new(
        number: usize,
        indices: &'a [usize],
        variances: &'a [f64],
        features: &'a mut [Lanes],
    ) -> Self {
        let mut residuals = [0.0; WIDTH];
        residuals[..variances.len()].copy_from_slice(variances);
        Self {
            first: number * WIDTH,
            indices,
            variances,
            features,
            residuals,
            level: 0,
        }
    }

    /// Takes account of every pivot, and returns the new top rank.
    fn catch_up(&mut self, factor: &Factor) -> Result<Rank, Error> {
        let new = self.level..factor.rows.len();
        let pivots = MatRef::from_column_major_slice(&factor.points, factor.dimension, new.end);
        let out = self.features[new.clone()].as_flattened_mut();
        let out = MatMut::from_column_major_slice_mut(out, WIDTH, new.len());
        let out = out.subrows_mut(0, self.variances.len());
        factor
            .prepared
            .block(self.first, pivots.get(.., new.clone()), out);
        with_simd!(|simd| {
            for rows in factor.rows[new].chunks(PANEL) {
                match rows.len() {
                    1 => self.substitute::<_, 1>(simd, rows),
                    2 => self.substitute::<_, 2>(simd, rows),
                    3 => self.substitute::<_, 3>(simd, rows),
                    4 => self.substitute::<_, 4>(simd, rows),
                    5 => self.substitute::<_, 5>(simd, rows),
                    _ => self.substitute::<_, PANEL>(simd, rows),
                }
            }
            self.clear_negligible(simd)?;
            Ok(self.top(simd))
        })
    }

    /// Turns the next `R` covariances into features, given their rows of L.
    #[inline(always)]
    fn substitute<S: Simd, const R: usize>(&mut self, simd: S, rows: &[Vec<f64>]) {
        if S::REGISTERS >= 32 {
            self.substitute_by::<S, R, 4>(simd, rows);
        } else {
            self.substitute_by::<S, R, 1>(simd, rows);
        }
        self.level += R;
    }

    /// The same, `V` vectors of points at a time.
    #[inline(always)]
    fn substitute_by<S: Simd, const R: usize, const V: usize>(
        &mut self,
        simd: S,
        rows: &[Vec<f64>],
    ) {
        let (known, new) = self.features.split_at_mut(self.level);
        let (new, rows) = (&mut new[..R], &rows[..R]);
        let mut weights = [&[][..]; R];
        for (weights, row) in weights.iter_mut().zip(rows) {
            *weights = &row[..known.len()];
        }
        for strip in 0..WIDTH / (V * LANES) {
            let lane = |v: usize| (strip * V + v) * LANES;
            let mut sums = [[simd.zero(); V]; R];
            for r in 0..R {
                for v in 0..V {
                    sums[r][v] = simd.load(&new[r][lane(v)..]);
                }
            }
            for (pivot, feature) in known.iter().enumerate() {
                for (sums, weights) in sums.iter_mut().zip(weights) {
                    let weight = simd.splat(weights[pivot]);
                    for (v, sum) in sums.iter_mut().enumerate() {
                        *sum = simd.load(&feature[lane(v)..]).neg_mul_add(weight, *sum);
                    }
                }
            }
            for r in 0..R {
                for v in 0..V {
                    sums[r][v].store(&mut new[r][lane(v)..]);
                }
            }
        }
        for (r, row) in rows.iter().enumerate() {
            let weights = &row[known.len()..][..=r];
            for lane in (0..WIDTH).step_by(LANES) {
                let mut sum = simd.load(&new[r][lane..]);
                for (feature, &weight) in new[..r].iter().zip(weights) {
                    sum = simd
                        .load(&feature[lane..])
                        .neg_mul_add(simd.splat(weight), sum);
                }
                let (feature, residuals) = (sum * weights[r], &mut self.residuals[lane..]);
                feature.store(&mut new[r][lane..]);
                feature
                    .neg_mul_add(feature, simd.load(residuals))
                    .store(residuals);
            }
        }
    }

    #[inline(always)]
    fn clear_negligible<S: Simd>(&mut self, simd: S) -> Result<(), Error> {
        let vectors = self
            .residuals
            .chunks_exact_mut(LANES)
            .zip(self.variances.chunks(LANES));
        for (v, (residuals, variances)) in vectors.enumerate() {
            let values = simd.load(residuals);
            let invalid = !values.abs().lt(simd.splat(f64::INFINITY));
            // Unused lanes fail only when every lane does, so the first is a point's.
            if invalid.any() {
                let point = self.indices[v * LANES + invalid.bits().trailing_zeros() as usize];
                return Err(Error::InvalidKernel { point });
            }
            let floors = simd.load_partial(variances, 0.0) * NEGLIGIBLE;
            values.keep(floors.lt(values), simd.zero()).store(residuals);
        }
        Ok(())
    }

    #[inline(always)]
    fn top<S: Simd>(&self, simd: S) -> Rank {
        let mut largest = simd.zero();
        for residuals in self.residuals.chunks_exact(LANES) {
            largest = largest.max(simd.load(residuals));
        }
        let (largest, mut lanes) = (largest.largest().abs(), 0);
        for (v, residuals) in self.residuals.chunks_exact(LANES).enumerate() {
            lanes |= u64::from(simd.load(residuals).eq(simd.splat(largest)).bits()) << (v * LANES);
        }
        let mut lowest = usize::MAX;
        while let Some(&index) = self.indices.get(lanes.trailing_zeros() as usize) {
            (lowest, lanes) = (lowest.min(index), lanes & (lanes - 1));
        }
        Rank::new(largest, lowest)
    }
}
