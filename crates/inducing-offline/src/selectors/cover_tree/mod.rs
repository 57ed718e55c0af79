//! Nets of halving radius (Terenin et al. 2022).

mod net;

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use faer::MatRef;
use rand::RngExt;
use run_control::{Cancelled, Observer, Stage, map_blocks, stream};
use vecmath::{packed_columns, squared_distance};

use self::net::{Cuts, Growing, Net, Node};
use crate::error::positive;
use crate::selection::gather_packed;
use crate::{Error, Problem, Selection, Selector};

/// Larger radii than 2¹⁶ ε would add time, and no longer shape the result.
const MOST_HALVINGS: i32 = 16;
/// The fewest points in a level's first round.
const FIRST_ROUND: usize = 64;
/// Each round takes every point of an evenly spaced sample this many times denser than the last.
const GROWTH: usize = 4;
/// The points of a cell that are averaged together.
const CENTRING_GROUP: usize = 32;
/// The points in one thread's task.
const BLOCK: usize = 512;
/// The points that one thread deals into slabs.
const DEALT: usize = 1 << 14;
/// There are at most this many slabs, each for at least about [`BLOCK`] points.
const MOST_SLABS: usize = 32;

/// Points more than ε apart, with every data point within ε of one. Their number follows from ε.
///
/// Each level of the tree halves the radius, and covers the cells of the level above, one after
/// another, with nodes that far apart. The last level is the result. Distances are Euclidean.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CoverTree {
    resolution: f64,
    lloyd: bool,
    voronoi: bool,
}

impl CoverTree {
    /// Sets ε, with both options on.
    pub fn new(resolution: f64) -> Result<Self, Error> {
        Ok(Self {
            resolution: positive("the resolution", resolution)?,
            lloyd: true,
            voronoi: true,
        })
    }

    /// Whether a node moves to the mean of the uncovered points near it in its cell, where that
    /// keeps the separation. Without this the nodes are data points, and have indices.
    pub fn lloyd(self, lloyd: bool) -> Self {
        Self { lloyd, ..self }
    }

    /// Whether a point is in the cell of its nearest node, or of the first that covered it.
    pub fn voronoi(self, voronoi: bool) -> Self {
        Self { voronoi, ..self }
    }
}

impl Selector for CoverTree {
    fn select(&self, problem: &Problem) -> Result<Selection, Error> {
        problem.check_unweighted(1)?;
        let (dimension, count) = problem.points.shape();
        let tree = Builder {
            settings: self,
            values: &packed_columns(problem.points),
            dimension,
            count,
            offset: stream(problem.seed, 0).random_range(0..count),
            observer: problem.observer,
        };
        let leaves = problem.run(|| tree.leaves())?;
        Ok(match self.lloyd {
            true => {
                let nodes = leaves
                    .slabs()
                    .map(|slab| packed_columns(slab.nodes.points()));
                let nodes = Vec::from_iter(nodes).concat();
                let nodes = MatRef::from_column_major_slice(&nodes, dimension, leaves.len());
                Selection::from_points(nodes.to_owned())
            }
            false => {
                let founders = leaves.slabs().flat_map(|slab| &slab.founders);
                Selection::from_indices(problem.points, founders.copied().collect())
            }
        })
    }
}

struct Builder<'a> {
    settings: &'a CoverTree,
    values: &'a [f64],
    dimension: usize,
    count: usize,
    /// The point that is in every round's sample.
    offset: usize,
    observer: &'a dyn Observer,
}

impl Builder<'_> {
    fn point(&self, index: usize) -> &[f64] {
        &self.values[index * self.dimension..][..self.dimension]
    }

    fn leaves(&self) -> Result<Net, Cancelled> {
        let resolution = self.settings.resolution;
        let halvings = (self.extent() / resolution).log2().floor() as i32;
        let halvings = halvings.clamp(0, MOST_HALVINGS);
        let stage = Stage::begin(self.observer, "selecting", halvings as usize + 1)?;
        let slabs = (self.count / BLOCK).min(MOST_SLABS);
        let cuts = Cuts::even(
            &Vec::from_iter(self.sample(FIRST_ROUND.max(16 * slabs))),
            slabs,
        );
        let empty = |height| Net::new(self.dimension, resolution * 2f64.powi(height), cuts.clone());
        let mut parents = empty(halvings + 1);
        for height in (1..=halvings).rev() {
            parents = self.level(empty(height), &parents, false)?;
            stage.advance(1)?;
            // Smaller cells would hold too few points to matter.
            if parents.len() * 8 > self.count {
                break;
            }
        }
        let leaves = self.level(empty(0), &parents, true)?;
        stage.advance(1)?;
        Ok(leaves)
    }

    /// About this many evenly spaced points.
    fn sample(&self, size: usize) -> impl Iterator<Item = &[f64]> {
        let indices = (0..self.count).step_by(self.count.div_ceil(size));
        indices.map(|index| self.point(index))
    }

    /// About the radius of the data.
    fn extent(&self) -> f64 {
        let from_offset = |point| squared_distance(point, self.point(self.offset));
        self.sample(FIRST_ROUND)
            .map(from_offset)
            .fold(0.0, f64::max)
            .sqrt()
            / 2.0
    }

    /// Covers ever denser samples, so that most points need only a search, which threads can share.
    ///
    /// Upper levels only shape the cells, and stop when a fresh sample is nearly covered already.
    fn level(&self, mut net: Net, parents: &Net, is_last: bool) -> Result<Net, Cancelled> {
        let mut stride = GROWTH.pow((self.count / FIRST_ROUND).max(1).ilog(GROWTH));
        while stride > 0 {
            let start = self.offset % stride;
            let size = (self.count - start).div_ceil(stride);
            let seen = (net.len() > 0).then_some(self.offset / stride % GROWTH);
            let dealt = map_blocks(size, DEALT, |steps| {
                let mut members = vec![Vec::new(); net.slab_count()];
                for step in steps.filter(|step| Some(step % GROWTH) != seen) {
                    let index = start + step * stride;
                    members[net.cuts.slab_of(self.point(index))].push(index);
                }
                Ok(members)
            })?;
            let missed = AtomicUsize::new(0);
            net.grow(|mut slab| {
                let members = Vec::from_iter(dealt.iter().map(|part| &part[slab.number][..]));
                let uncovered = self.uncovered(&slab, &members.concat(), parents)?;
                missed.fetch_add(uncovered.len(), Relaxed);
                for cell in uncovered.chunk_by(|a, b| a.0 == b.0) {
                    for group in cell.chunks(CENTRING_GROUP) {
                        self.cover(&mut slab, group.iter().map(|(_, index)| *index).collect());
                        self.observer.check()?;
                    }
                }
                Ok(())
            })?;
            if !is_last && missed.into_inner() * 16 < size {
                break;
            }
            stride /= GROWTH;
        }
        Ok(net)
    }

    /// Those of a slab's `members` that no node covers, with their cells and in the order of those.
    fn uncovered(
        &self,
        slab: &Growing,
        members: &[usize],
        parents: &Net,
    ) -> Result<Vec<(Option<Node>, usize)>, Cancelled> {
        let of_block = |block: Range<usize>| {
            // Fetching the points first lets their cache misses overlap.
            let points = gather_packed(self.values, self.dimension, &members[block.clone()]);
            let points = points.chunks(self.dimension).zip(&members[block]);
            let uncovered = points.filter(|(point, _)| !slab.covers(point));
            let with_cells = uncovered.map(|(point, &index)| (self.cell(parents, point), index));
            self.observer.check().map(|()| Vec::from_iter(with_cells))
        };
        let mut uncovered = map_blocks(members.len(), BLOCK, of_block)?.concat();
        uncovered.sort_by_key(|(cell, _)| *cell);
        Ok(uncovered)
    }

    /// The node of the level above that a point belongs to, if any covers it.
    fn cell(&self, parents: &Net, point: &[f64]) -> Option<Node> {
        let covering = parents.covering(point);
        if !self.settings.voronoi {
            return covering.min();
        }
        let distances = covering.map(|node| (node, squared_distance(point, parents.point(node))));
        distances
            .min_by(|a, b| a.1.total_cmp(&b.1))
            .map(|(node, _)| node)
    }

    /// Adds nodes until these points of a slab are covered.
    fn cover(&self, slab: &mut Growing, mut uncovered: Vec<usize>) {
        let limit = slab.radius * slab.radius;
        let is_near =
            |node: &[f64], index: usize| squared_distance(node, self.point(index)) <= limit;
        uncovered.retain(|&index| !slab.covers(self.point(index)));
        let mut mean = vec![0.0; self.dimension];
        while let Some((&founder, others)) = uncovered.split_first() {
            let mut node = self.point(founder);
            if self.settings.lloyd {
                let near = others.iter().filter(|&&index| is_near(node, index));
                let moved = centre(node, near.map(|&index| self.point(index)), &mut mean);
                if moved && is_near(&mean, founder) && !slab.covers(&mean) {
                    node = &mean;
                }
            }
            slab.insert(node, founder);
            uncovered.retain(|&index| !is_near(node, index));
        }
    }
}

/// Writes the mean of `first` and `others`, and says whether there were any others.
fn centre<'a>(first: &[f64], others: impl Iterator<Item = &'a [f64]>, mean: &mut [f64]) -> bool {
    mean.copy_from_slice(first);
    let mut count = 1.0;
    for point in others {
        count += 1.0;
        for (mean, value) in mean.iter_mut().zip(point) {
            *mean += (value - *mean) / count;
        }
    }
    count > 1.0
}
