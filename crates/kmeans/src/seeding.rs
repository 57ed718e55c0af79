//! Greedy k-means++: draw a few points in proportion to their squared distance from the centres,
//! and make a centre of the one that lowers the error most.
//!
//! A large sample is stood in for by a pool drawn from all of it in that same proportion, and
//! drawn again once most of the pool's error is gone.

use std::convert::Infallible;
use std::hint::select_unpredictable;

use rand::RngExt;
use run_control::{Cancelled, Observer, Stream, for_each_chunk, map_blocks, stream};

use crate::NearestCentres;
use crate::pool::{Member, Plan, choose_centres};
use crate::sample::Sample;

/// The points in one thread's task.
const BLOCK: usize = 2048;
/// A pool is drawn again when this share of its error is left.
const SPENT: f64 = 0.125;

/// At most `clusters` distinct centres, and each point's nearest.
pub(crate) fn seed_centres(
    sample: &Sample,
    clusters: usize,
    seed: u64,
    observer: &dyn Observer,
) -> Result<(NearestCentres, Vec<u32>), Cancelled> {
    let mut rng = stream(seed, 0);
    // More trials pay only where the iterations that follow cost far more than they do.
    let trial_groups = if clusters >= 16 && sample.len() >= 16_384.max(32 * clusters) {
        2
    } else {
        1
    };
    let pool_size = (4 * clusters).clamp(1024, 4096);
    let mut centres = NearestCentres::new(sample.dimension);
    // Until there is a centre, equal distances make the draw follow the weights alone.
    let mut coverage = Coverage::new(sample);
    let first = coverage.draw(sample, 1, &mut rng)[0].0;
    centres.push(sample.point(first));
    coverage.update(sample, &centres, observer)?;
    while centres.len() < clusters {
        let whole = sample.len() <= pool_size;
        let (weighted, spent, most) = match whole {
            true => {
                let all = (0..sample.len()).map(|point| (point, sample.weight(point)));
                (all.collect(), 0.0, clusters)
            }
            false => (
                coverage.draw(sample, pool_size, &mut rng),
                SPENT,
                pool_size / 4,
            ),
        };
        let members = Vec::from_iter(weighted.into_iter().map(|(point, weight)| Member {
            point,
            weight,
            squared_distance: coverage.squared_distance(point),
        }));
        let before = centres.len();
        let plan = Plan {
            most: most.min(clusters - before),
            spent,
            trial_groups,
        };
        choose_centres(sample, &members, &plan, &mut rng, &mut |point| {
            centres.push(sample.point(point));
            observer.check()
        })?;
        if centres.len() == before {
            break;
        }
        coverage.update(sample, &centres, observer)?;
    }
    let labels: Vec<_> = coverage
        .blocks
        .into_iter()
        .map(|block| block.labels)
        .collect();
    Ok((centres, labels.concat()))
}

/// Every point's nearest centre, among those seen so far.
struct Coverage {
    blocks: Vec<Block>,
    seen: usize,
}

struct Block {
    labels: Vec<u32>,
    squared_distances: Vec<f64>,
    /// The weighted sum of the squared distances.
    error: f64,
}

impl Coverage {
    fn new(sample: &Sample) -> Self {
        let Ok(blocks) = map_blocks(sample.len(), BLOCK, |block| {
            Ok::<_, Infallible>(Block {
                labels: vec![0; block.len()],
                squared_distances: vec![1.0; block.len()],
                error: block.map(|point| sample.weight(point)).sum(),
            })
        });
        Self { blocks, seen: 0 }
    }

    fn squared_distance(&self, point: usize) -> f64 {
        self.blocks[point / BLOCK].squared_distances[point % BLOCK]
    }

    fn update(
        &mut self,
        sample: &Sample,
        centres: &NearestCentres,
        observer: &dyn Observer,
    ) -> Result<(), Cancelled> {
        let seen = std::mem::replace(&mut self.seen, centres.len());
        let new = NearestCentres::from_centres(centres.centres().get(.., seen..));
        for_each_chunk(&mut self.blocks, 1, |at, blocks| {
            let Block {
                labels,
                squared_distances,
                error,
            } = &mut blocks[0];
            let start = at * BLOCK;
            let found = new.nearest_each(sample.columns(start..start + labels.len()));
            let mut total = 0.0;
            let known = labels.iter_mut().zip(squared_distances);
            for (point, ((label, distance), nearest)) in (start..).zip(known.zip(found)) {
                let nearer = (seen == 0) | (nearest.squared_distance < *distance);
                *label = select_unpredictable(nearer, (seen + nearest.index) as u32, *label);
                *distance = select_unpredictable(nearer, nearest.squared_distance, *distance);
                total += sample.weight(point) * *distance;
            }
            *error = total;
            observer.check()
        })
    }

    /// One point from each of `count` equal shares of the error, with weights that undo the bias.
    fn draw(&self, sample: &Sample, count: usize, rng: &mut Stream) -> Vec<(usize, f64)> {
        let mut ends = Vec::with_capacity(self.blocks.len());
        let mut total = 0.0;
        for block in &self.blocks {
            total += block.error;
            ends.push(total);
        }
        let marks: Vec<f64> = (0..count)
            .map(|share| {
                ((share as f64 + rng.random::<f64>()) / count as f64 * total).min(total.next_down())
            })
            .collect();
        let Ok(drawn) = map_blocks(ends.len(), 1, |at| {
            let (at, mut drawn) = (at.start, Vec::new());
            let start = if at == 0 { 0.0 } else { ends[at - 1] };
            let before = |end: f64| marks.partition_point(|&mark| mark < end);
            let mut marks = &marks[before(start)..before(ends[at])];
            let mut reached = 0.0;
            for (point, &distance) in (at * BLOCK..).zip(&self.blocks[at].squared_distances) {
                if marks.is_empty() {
                    break;
                }
                reached += sample.weight(point) * distance;
                while marks.first().is_some_and(|&mark| mark < start + reached) {
                    drawn.push((point, distance.recip().min(f64::MAX)));
                    marks = &marks[1..];
                }
            }
            Ok::<_, Infallible>(drawn)
        });
        drawn.concat()
    }
}
