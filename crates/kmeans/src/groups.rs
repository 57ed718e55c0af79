//! Points sorted into balls, so that each is compared only with the centres near its ball.
//!
//! If a point is within R of a ball's origin, and some centre within δ, then the point's nearest
//! centre is within 2R + δ of the origin. A ball's points go outwards, so its candidates only grow.

use std::ops::Range;

use run_control::{Cancelled, Observer, for_each_chunk, map_blocks};
use vecmath::{LANES, Mask, Simd, Vector, with_simd};

use crate::NearestCentres;
use crate::sample::Sample;
use crate::screen::{BATCH, Candidates, Frame, Row};
use crate::tiles::{WIDTH, set_bits, squared_distance};

/// The most points in a ball.
const BALL_POINTS: usize = 4096;
/// About how many tasks the work is cut into, unless they would be too small.
const TASKS: usize = 64;
const FEWEST_TASK_POINTS: usize = 512;
/// The points that one thread sorts by label.
const SORT_BLOCK: usize = 1 << 15;
/// Points are ordered outwards only to within one of this many shells.
const SHELLS: usize = 64;
/// The labels of entering centres that are written at once.
const UNROLLED: usize = 8;

/// Every point, in a ball about the centre that it had when the balls were made.
pub(crate) struct Groups {
    balls: Vec<Ball>,
}

/// A point that has a new label.
#[derive(Clone, Copy)]
pub(crate) struct Change {
    pub point: usize,
    pub old: u32,
    pub new: u32,
}

struct Ball {
    frame: Frame,
    members: Vec<usize>,
    labels: Vec<u32>,
    batches: Vec<Row>,
    /// For each batch, a radius that holds it and those before it.
    radii: Vec<f64>,
}

impl Groups {
    pub fn new(
        sample: &Sample,
        centres: &NearestCentres,
        labels: &[u32],
    ) -> Result<Self, Cancelled> {
        let clusters = centres.len();
        let sorted = map_blocks(labels.len(), SORT_BLOCK.max(32 * clusters), |block| {
            Ok(CountingSort::new(block, clusters, |point| {
                labels[point] as usize
            }))
        })?;
        let balls = map_blocks(clusters, clusters.div_ceil(task_count(sample)), |block| {
            let mut balls = Vec::new();
            for label in block {
                let parts: Vec<_> = sorted.iter().map(|part| part.with_key(label)).collect();
                let members = parts.concat();
                balls.extend(map_blocks(members.len(), BALL_POINTS, |part| {
                    Ok(Ball::new(
                        sample,
                        centres.centre(label),
                        label as u32,
                        &members[part],
                    ))
                })?);
            }
            Ok(balls)
        })?;
        Ok(Self {
            balls: balls.into_iter().flatten().collect(),
        })
    }

    /// The points whose nearest centre is no longer the same.
    pub fn relabel(
        &mut self,
        sample: &Sample,
        centres: &NearestCentres,
        observer: &dyn Observer,
    ) -> Result<Vec<Change>, Cancelled> {
        let balls_per_task = self.balls.len().div_ceil(task_count(sample));
        let chunks = self.balls.chunks_mut(balls_per_task);
        let mut tasks: Vec<_> = chunks.map(|balls| (balls, Vec::new())).collect();
        for_each_chunk(&mut tasks, 1, |_, tasks| {
            let (balls, changes) = &mut tasks[0];
            let mut nearby = Nearby::default();
            for ball in balls.iter_mut() {
                with_simd!(|simd| ball.relabel(simd, sample, centres, &mut nearby, changes));
            }
            observer.check()
        })?;
        let changes: Vec<_> = tasks.into_iter().map(|(_, changes)| changes).collect();
        Ok(changes.concat())
    }
}

fn task_count(sample: &Sample) -> usize {
    (sample.len() / FEWEST_TASK_POINTS).clamp(1, TASKS)
}

impl Ball {
    fn new(sample: &Sample, origin: &[f64], label: u32, members: &[usize]) -> Self {
        let mut distances = vec![0.0; members.len()];
        with_simd!(
            |simd| for (distance, &point) in distances.iter_mut().zip(members) {
                *distance = squared_distance(simd, sample.point(point), origin);
            }
        );
        let largest = distances
            .iter()
            .fold(0.0, |top, &d| if d > top { d } else { top });
        let per_shell = SHELLS as f64 / largest;
        let shell = |at: usize| ((distances[at] * per_shell) as u32 as usize).min(SHELLS - 1);
        let outwards = CountingSort::new(0..members.len(), SHELLS, shell).order;

        let frame = Frame::new(origin.to_vec(), largest.sqrt());
        let mut batches = vec![Row::default(); members.len().div_ceil(BATCH) * origin.len()];
        let (mut radii, mut reached) = (Vec::new(), 0.0);
        for (batch, places) in batches.chunks_mut(origin.len()).zip(outwards.chunks(BATCH)) {
            let point = |lane: usize| sample.values_from(members[places[lane]]);
            with_simd!(|simd| frame.place(simd, places.len(), point, batch));
            for &at in places {
                reached = if distances[at] > reached {
                    distances[at]
                } else {
                    reached
                };
            }
            radii.push(f64::sqrt(reached));
        }
        Self {
            frame,
            members: outwards.iter().map(|&at| members[at]).collect(),
            labels: vec![label; members.len()],
            batches,
            radii,
        }
    }

    #[inline(always)]
    fn relabel<S: Simd>(
        &mut self,
        simd: S,
        sample: &Sample,
        centres: &NearestCentres,
        nearby: &mut Nearby,
        changes: &mut Vec<Change>,
    ) {
        let closest = nearby.start(simd, centres, &self.frame.origin);
        for (at, labels) in self.labels.chunks_mut(BATCH).enumerate() {
            // The slack covers rounding.
            let reach = (2.0 * self.radii[at] + closest) * (1.0 + 1e-9);
            nearby.widen(simd, centres, &self.frame, reach * reach);
            let batch = &self.batches[at * sample.dimension..][..sample.dimension];
            let verdict = nearby.candidates.search(simd, batch);
            let last = nearby.labels.len() - 1;
            let mut suspects = verdict.unsure & (u32::MAX >> (BATCH - labels.len()));
            for (lane, (&label, &position)) in labels.iter().zip(&verdict.positions).enumerate() {
                suspects |= u32::from(nearby.labels[last.min(position as usize)] != label) << lane;
            }
            for lane in set_bits(suspects) {
                let point = self.members[at * BATCH + lane];
                let new = match verdict.unsure >> lane & 1 {
                    0 => nearby.labels[verdict.positions[lane] as usize],
                    _ => centres.nearest_index(simd, sample.point(point)) as u32,
                };
                let old = std::mem::replace(&mut labels[lane], new);
                if old != new {
                    changes.push(Change { point, old, new });
                }
            }
        }
    }
}

/// The centres within a growing distance of a ball's origin.
#[derive(Default)]
struct Nearby {
    squared_distances: Vec<f64>,
    squared_reach: f64,
    candidates: Candidates,
    /// Starts with the candidates' labels.
    labels: Vec<u32>,
}

impl Nearby {
    /// Starts again with no centres, and returns the distance to the closest.
    #[inline(always)]
    fn start<S: Simd>(&mut self, simd: S, centres: &NearestCentres, origin: &[f64]) -> f64 {
        self.squared_reach = -1.0;
        self.candidates.clear();
        centres
            .tiles()
            .all_squared_distances(simd, origin, &mut self.squared_distances)
            .sqrt()
    }

    #[inline(always)]
    fn widen<S: Simd>(
        &mut self,
        simd: S,
        centres: &NearestCentres,
        frame: &Frame,
        squared_reach: f64,
    ) {
        if self.candidates.len() == centres.len() {
            return;
        }
        let (inner, outer) = (simd.splat(self.squared_reach), simd.splat(squared_reach));
        let known = self.candidates.len();
        self.labels.resize(centres.len() + UNROLLED, 0);
        let mut end = known;
        for (tile, distances) in self
            .squared_distances
            .as_chunks::<WIDTH>()
            .0
            .iter()
            .enumerate()
        {
            let mut entering = 0;
            for (v, distances) in distances.chunks_exact(LANES).enumerate() {
                let distances = simd.load(distances);
                entering |= (inner.lt(distances) & distances.le(outer)).bits() << (v * LANES);
            }
            // Writing a few labels too many is cheaper than mispredicting how many there are.
            while entering != 0 {
                let count = (entering.count_ones() as usize).min(UNROLLED);
                for label in &mut self.labels[end..end + UNROLLED] {
                    *label = (tile * WIDTH) as u32 + entering.trailing_zeros();
                    entering &= entering.wrapping_sub(1);
                }
                end += count;
            }
        }
        let entered = &self.labels[known..end];
        self.candidates.extend(
            simd,
            frame,
            centres.values(),
            &self.squared_distances,
            entered,
        );
        self.squared_reach = squared_reach;
    }
}

/// Items in the order of their small whole keys.
struct CountingSort {
    order: Vec<usize>,
    ends: Vec<usize>,
}

impl CountingSort {
    fn new(items: Range<usize>, keys: usize, key: impl Fn(usize) -> usize) -> Self {
        let mut next = vec![0; keys];
        items.clone().for_each(|item| next[key(item)] += 1);
        let mut total = 0;
        for slot in &mut next {
            total += std::mem::replace(slot, total);
        }
        let mut order = vec![0; items.len()];
        for item in items {
            let slot = &mut next[key(item)];
            order[*slot] = item;
            *slot += 1;
        }
        Self { order, ends: next }
    }

    fn with_key(&self, key: usize) -> &[usize] {
        let start = if key == 0 { 0 } else { self.ends[key - 1] };
        &self.order[start..self.ends[key]]
    }
}
