//! Nets of halving radius (Terenin et al. 2022).

use std::ops::Range;

use kmeans::RadiusIndex;
use rand::RngExt;
use run_control::{Cancelled, Observer, Stage, map_blocks, stream};
use vecmath::{packed_columns, squared_distance};

use crate::error::positive;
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
            true => Selection::from_points(leaves.nodes.points().to_owned()),
            false => Selection::from_indices(problem.points, leaves.founders),
        })
    }
}

struct Level {
    radius: f64,
    nodes: RadiusIndex,
    /// The data point that each node was made to cover.
    founders: Vec<usize>,
}

impl Level {
    fn new(dimension: usize, radius: f64) -> Self {
        Self {
            radius,
            nodes: RadiusIndex::new(dimension, radius),
            founders: Vec::new(),
        }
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

    fn leaves(&self) -> Result<Level, Cancelled> {
        let resolution = self.settings.resolution;
        let halvings = (self.extent() / resolution).log2().floor() as i32;
        let halvings = halvings.clamp(0, MOST_HALVINGS);
        let stage = Stage::begin(self.observer, "selecting", halvings as usize + 1)?;
        let mut parents = Level::new(self.dimension, 0.0);
        for height in (1..=halvings).rev() {
            parents = self.level(resolution * 2f64.powi(height), &parents, false)?;
            stage.advance(1)?;
            // Smaller cells would hold too few points to matter.
            if parents.nodes.len() * 8 > self.count {
                break;
            }
        }
        let leaves = self.level(resolution, &parents, true)?;
        stage.advance(1)?;
        Ok(leaves)
    }

    /// About the radius of the data.
    fn extent(&self) -> f64 {
        let sample = (0..self.count).step_by(self.count.div_ceil(FIRST_ROUND));
        let distances =
            sample.map(|index| squared_distance(self.point(index), self.point(self.offset)));
        distances.fold(0.0, f64::max).sqrt() / 2.0
    }

    /// Covers ever denser samples, so that most points need only a search, which threads can share.
    ///
    /// Upper levels only shape the cells, and stop when a fresh sample is nearly covered already.
    fn level(&self, radius: f64, parents: &Level, is_last: bool) -> Result<Level, Cancelled> {
        let mut level = Level::new(self.dimension, radius);
        let mut stride = GROWTH.pow((self.count / FIRST_ROUND).max(1).ilog(GROWTH));
        while stride > 0 {
            let start = self.offset % stride;
            let size = (self.count - start).div_ceil(stride);
            let is_fresh = |step: &usize| {
                level.nodes.is_empty() || step % GROWTH != self.offset / stride % GROWTH
            };
            let uncovered_of = |steps: Range<usize>| {
                let indices = steps.filter(is_fresh).map(|step| start + step * stride);
                let uncovered = indices.filter(|&index| !level.nodes.covers(self.point(index)));
                let with_cells = uncovered.map(|index| (self.cell(parents, index), index));
                self.observer
                    .check()
                    .map(|()| with_cells.collect::<Vec<_>>())
            };
            let mut uncovered = map_blocks(size, BLOCK, uncovered_of)?.concat();
            uncovered.sort_by_key(|(cell, _)| *cell);
            for cell in uncovered.chunk_by(|a, b| a.0 == b.0) {
                for group in cell.chunks(CENTRING_GROUP) {
                    self.cover(&mut level, group.iter().map(|(_, index)| *index).collect());
                    self.observer.check()?;
                }
            }
            if !is_last && uncovered.len() * 16 < size {
                break;
            }
            stride /= GROWTH;
        }
        Ok(level)
    }

    /// The node of the level above that a point belongs to, if any covers it.
    fn cell(&self, parents: &Level, index: usize) -> Option<usize> {
        let point = self.point(index);
        let covering = parents.nodes.within(point, parents.radius).into_iter();
        if !self.settings.voronoi {
            return covering.min();
        }
        let distances =
            covering.map(|node| (node, squared_distance(point, parents.nodes.point(node))));
        distances
            .min_by(|a, b| a.1.total_cmp(&b.1))
            .map(|(node, _)| node)
    }

    /// Adds nodes until these points are covered.
    fn cover(&self, level: &mut Level, mut uncovered: Vec<usize>) {
        let limit = level.radius * level.radius;
        let is_near =
            |node: &[f64], index: usize| squared_distance(node, self.point(index)) <= limit;
        uncovered.retain(|&index| !level.nodes.covers(self.point(index)));
        let mut mean = vec![0.0; self.dimension];
        while let Some((&founder, others)) = uncovered.split_first() {
            let mut node = self.point(founder);
            if self.settings.lloyd {
                let near = others.iter().filter(|&&index| is_near(node, index));
                let moved = centre(node, near.map(|&index| self.point(index)), &mut mean);
                if moved && is_near(&mean, founder) && !level.nodes.covers(&mean) {
                    node = &mean;
                }
            }
            level.nodes.insert(node);
            level.founders.push(founder);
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
