//! Pivoting on the largest residual, a tile of points at a time.
//!
//! A tile waits until its old residuals could be the largest. Neighbours have like residuals, so a
//! tile of them can wait longest. If its features are kept, it then catches up with several pivots
//! in one pass over them; if not, it starts again from the first pivot.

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

/// The most features that are kept. More would be read from memory more slowly than they are made.
const MOST_KEPT: usize = 1 << 22;
/// The points in a tile.
const WIDTH: usize = 64;
/// Tiles are shared among at most this many tasks, each of at least about this many.
const MOST_TASKS: usize = 8;
const FEWEST_TASK_TILES: usize = 32;
/// The tiles that are brought up to date before the tasks begin.
const SCOUTS: usize = 2;

type Lanes = [f64; WIDTH];

/// Whether this beats [`pivot_on_largest`](super::pivot_on_largest), which does less arithmetic
/// but has more to do for each point.
pub(crate) fn suits(points: MatRef<f64>, most: usize) -> bool {
    let (dimension, count) = points.shape();
    let values = count.saturating_mul(most);
    if values > MOST_KEPT {
        // Tiles then start again and again, which pays only while that is little work.
        return most.saturating_mul(dimension) <= 128;
    }
    // The other way is slow where residuals fall fast, and where many points become pivots.
    let is_slow = dimension <= 2 || count / 8 <= most;
    is_slow || values <= MOST_KEPT / 2 || (most <= 100 && dimension <= 32)
}

/// At most `most` pivots, as [`pivot_on_largest`](super::pivot_on_largest) takes them.
pub(crate) fn pivots(
    problem: &Problem,
    kernel: &dyn Kernel,
    most: usize,
    tolerance: f64,
) -> Result<Vec<usize>, Error> {
    let stage = Stage::begin(problem.observer, "selecting", most)?;
    let mut variances = checked_variances(kernel, problem.points)?;
    let order = nearby_order(problem.points);
    if variances.iter().any(|&variance| variance != variances[0]) {
        variances = gather_packed(&variances, 1, &order);
    }
    let count = variances.len().div_ceil(WIDTH);
    let keeps = variances.len() * most <= MOST_KEPT;
    let task_count = 1 << (count / FEWEST_TASK_TILES).clamp(1, MOST_TASKS).ilog2();
    let rooms = if keeps { count } else { task_count };
    let too_large = KernelError::TooLarge {
        rows: rooms * WIDTH,
        columns: most,
    };
    let mut storage = vecmath::try_zero_vec(rooms * most * WIDTH + LANES).ok_or(too_large)?;
    let start = storage
        .as_ptr()
        .align_offset(size_of::<[f64; LANES]>())
        .min(LANES);
    let mut rooms = storage[start..].as_chunks_mut().0.chunks_mut(most);
    // Short runs of tiles share the work evenly, and long ones read memory in order.
    let run = count.div_ceil(32 * task_count);
    let mut tasks = Vec::from_iter((0..task_count).map(|_| Task::default()));
    for (at, (indices, variances)) in order.chunks(WIDTH).zip(variances.chunks(WIDTH)).enumerate() {
        let task = &mut tasks[at / run % task_count];
        task.push(Tile::new(at, indices, variances));
        if keeps || task.rooms.is_empty() {
            task.rooms.extend(rooms.next());
        }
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
        let (top, features) = (task.top(), task.remove_top(&factor)?);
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
    /// Room for the features of each tile, or else one that they take turns in.
    rooms: Vec<&'a mut [Lanes]>,
    last_renewed: usize,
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
        let &(_, at) = self.tops.peek().expect("a task has a tile");
        if self.tiles[at].level < factor.rows.len() {
            let top = self.renew(at, factor)?;
            self.tops.peek_mut().expect("a task has a tile").0 = top;
            return Ok(top);
        }
        Ok(self.top())
    }

    fn renew(&mut self, at: usize, factor: &Factor) -> Result<Rank, Error> {
        let takes_turns = self.rooms.len() < self.tiles.len();
        let (tile, features) = (
            &mut self.tiles[at],
            &mut *self.rooms[if takes_turns { 0 } else { at }],
        );
        if takes_turns && self.last_renewed != at {
            tile.restart(features);
        }
        self.last_renewed = at;
        tile.catch_up(factor, features)
    }

    /// Renews tiles until no residual that is out of date is above both `floor` and the exact ones.
    fn settle(&mut self, factor: &Factor, mut floor: Rank) -> Result<(), Error> {
        for _ in 0..self.tiles.len() / 32 + 16 {
            if self.top() <= floor {
                return Ok(());
            }
            floor = floor.max(self.renew_top(factor)?);
        }
        // So many are due that it pays to take them in the order of memory.
        let mut due = Vec::new();
        self.tops.retain(|&(top, at)| {
            due.extend((top > floor).then_some((at, top)));
            top <= floor
        });
        due.sort_unstable_by_key(|&(at, _)| at);
        for (at, mut top) in due {
            if top > floor {
                top = self.renew(at, factor)?;
                floor = floor.max(top);
            }
            self.tops.push((top, at));
        }
        Ok(())
    }

    /// Sets the top residual to zero, and returns that point's features.
    fn remove_top(&mut self, factor: &Factor) -> Result<Vec<f64>, Error> {
        let (top, at) = self.tops.pop().expect("a task has a tile");
        self.renew(at, factor)?;
        let (tile, features) = (&mut self.tiles[at], &self.rooms[at % self.rooms.len()]);
        let lane = tile.indices.iter().position(|&index| index == top.index());
        let lane = lane.expect("the top point is in its tile");
        tile.residuals[lane] = 0.0;
        self.tops.push((with_simd!(|simd| tile.top(simd)), at));
        Ok(features[..tile.level]
            .iter()
            .map(|feature| feature[lane])
            .collect())
    }
}

struct Tile<'a> {
    /// The place of its first point among the prepared ones.
    first: usize,
    indices: &'a [usize],
    variances: &'a [f64],
    residuals: Lanes,
    /// How many pivots the features and residuals take account of.
    level: usize,
}

impl<'a> Tile<'a> {
    fn new(number: usize, indices: &'a [usize], variances: &'a [f64]) -> Self {
        let mut residuals = [0.0; WIDTH];
        residuals[..variances.len()].copy_from_slice(variances);
        Self {
            first: number * WIDTH,
            indices,
            variances,
            residuals,
            level: 0,
        }
    }

    /// Goes back to before the first pivot, in room that another tile has used.
    fn restart(&mut self, features: &mut [Lanes]) {
        for (residual, &variance) in self.residuals.iter_mut().zip(self.variances) {
            *residual = if *residual > 0.0 { variance } else { 0.0 };
        }
        if self.indices.len() < WIDTH {
            features.fill([0.0; WIDTH]);
        }
        self.level = 0;
    }

    /// Takes account of every pivot, and returns the new top rank.
    fn catch_up(&mut self, factor: &Factor, features: &mut [Lanes]) -> Result<Rank, Error> {
        let new = self.level..factor.rows.len();
        let pivots = MatRef::from_column_major_slice(&factor.points, factor.dimension, new.end);
        let out = features[new.clone()].as_flattened_mut();
        let out = MatMut::from_column_major_slice_mut(out, WIDTH, new.len());
        let out = out.subrows_mut(0, self.variances.len());
        factor
            .prepared
            .block(self.first, pivots.get(.., new.clone()), out);
        with_simd!(|simd| {
            for rows in factor.rows[new].chunks(PANEL) {
                match rows.len() {
                    1 => self.substitute::<_, 1>(simd, rows, features),
                    2 => self.substitute::<_, 2>(simd, rows, features),
                    3 => self.substitute::<_, 3>(simd, rows, features),
                    4 => self.substitute::<_, 4>(simd, rows, features),
                    5 => self.substitute::<_, 5>(simd, rows, features),
                    _ => self.substitute::<_, PANEL>(simd, rows, features),
                }
            }
            self.clear_negligible(simd)?;
            Ok(self.top(simd))
        })
    }

    /// Turns the next `R` covariances into features, given their rows of L.
    #[inline(always)]
    fn substitute<S: Simd, const R: usize>(
        &mut self,
        simd: S,
        rows: &[Vec<f64>],
        features: &mut [Lanes],
    ) {
        if S::REGISTERS >= 32 {
            self.substitute_by::<S, R, 4>(simd, rows, features);
        } else {
            self.substitute_by::<S, R, 1>(simd, rows, features);
        }
        self.level += R;
    }

    /// The same, `V` vectors of points at a time.
    #[inline(always)]
    fn substitute_by<S: Simd, const R: usize, const V: usize>(
        &mut self,
        simd: S,
        rows: &[Vec<f64>],
        features: &mut [Lanes],
    ) {
        let (known, new) = features.split_at_mut(self.level);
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
