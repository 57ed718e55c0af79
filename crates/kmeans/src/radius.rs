//! A growing k-d tree that says whether any of its points lies near a query.

use faer::MatRef;
use vecmath::{LANES, Mask, Simd, Vector, with_simd};

use crate::tiles::{Tiles, WIDTH, set_bits};

/// The most points in a leaf. Scanning one costs about as much as a mispredicted branch.
const LEAF: usize = 2 * WIDTH;
/// No child holds over 3/4 of its parent's points, so no tree that fits in memory is deeper.
const DEPTH: usize = 80;

/// A growing set of points that says whether any lies within a fixed radius of a query.
///
/// Answers are exact. Coordinates must be finite, and every method panics on a point of another
/// dimension.
#[derive(Clone, Debug)]
pub struct RadiusIndex {
    dimension: usize,
    radius: f64,
    values: Vec<f64>,
    root: Node,
}

#[derive(Clone, Debug)]
enum Node {
    Leaf {
        indices: Vec<usize>,
        tiles: Tiles,
    },
    /// The first child's points are at most `value` on `axis`, and the second's at least that.
    Split {
        len: usize,
        axis: usize,
        value: f64,
        children: Box<[Node; 2]>,
    },
}

impl RadiusIndex {
    /// No points yet.
    pub fn new(dimension: usize, radius: f64) -> Self {
        let root = Node::build(&[], dimension, &mut []);
        Self {
            dimension,
            radius,
            values: Vec::new(),
            root,
        }
    }

    /// The number of points.
    pub fn len(&self) -> usize {
        self.root.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The points, as columns, in the order of their insertion.
    pub fn points(&self) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice(&self.values, self.dimension, self.len())
    }

    /// One point.
    #[inline]
    pub fn point(&self, index: usize) -> &[f64] {
        &self.values[index * self.dimension..][..self.dimension]
    }

    /// Adds a point.
    pub fn insert(&mut self, point: &[f64]) {
        assert_eq!(point.len(), self.dimension);
        let index = self.len();
        self.values.extend_from_slice(point);
        self.root.insert(&self.values, point, index);
    }

    /// Whether some point is at the radius from `query`, or nearer.
    pub fn covers(&self, query: &[f64]) -> bool {
        self.covering(query).is_some()
    }

    /// The index of some point at the radius from `query`, or nearer.
    pub fn covering(&self, query: &[f64]) -> Option<usize> {
        with_simd!(|simd| self.search(simd, query, self.radius, None))
    }

    /// The indices of all points at `distance` from `query` or nearer, in no set order.
    pub fn within(&self, query: &[f64], distance: f64) -> Vec<usize> {
        let mut all = Vec::new();
        with_simd!(|simd| self.search(simd, query, distance, Some(&mut all)));
        all
    }

    /// Returns the first point found in range, unless there is a list to put them all in.
    #[inline(always)]
    fn search<S: Simd>(
        &self,
        simd: S,
        query: &[f64],
        distance: f64,
        mut all: Option<&mut Vec<usize>>,
    ) -> Option<usize> {
        assert_eq!(query.len(), self.dimension);
        // Finite, so that a tile's unused places stay out of range.
        let limit = (distance * distance).min(f64::MAX);
        let mut pending = [None; DEPTH];
        let (mut node, mut waiting) = (&self.root, 0);
        loop {
            match node {
                Node::Split {
                    axis,
                    value,
                    children,
                    ..
                } => {
                    let gap = query[*axis] - value;
                    let side = usize::from(gap >= 0.0);
                    pending[waiting] = Some(&children[1 - side]);
                    waiting += usize::from(gap * gap <= limit);
                    node = &children[side];
                }
                Node::Leaf { indices, tiles } => {
                    for tile in 0..tiles.tile_count() {
                        let mut hits = 0;
                        for (v, distances) in tiles
                            .squared_distances(simd, tile, query)
                            .into_iter()
                            .enumerate()
                        {
                            hits |= distances.le(simd.splat(limit)).bits() << (v * LANES);
                        }
                        for lane in set_bits(hits) {
                            let index = indices[tile * WIDTH + lane];
                            match &mut all {
                                Some(all) => all.push(index),
                                None => return Some(index),
                            }
                        }
                    }
                    waiting = waiting.checked_sub(1)?;
                    node = pending[waiting]?;
                }
            }
        }
    }
}

impl Node {
    /// A balanced tree of these points.
    fn build(values: &[f64], dimension: usize, indices: &mut [usize]) -> Self {
        let point = |index: usize| &values[index * dimension..][..dimension];
        if indices.len() <= LEAF || dimension == 0 {
            let mut tiles = Tiles::new(dimension);
            indices.iter().for_each(|&index| tiles.push(point(index)));
            return Self::Leaf {
                indices: indices.to_vec(),
                tiles,
            };
        }
        let mut bounds = vec![(f64::INFINITY, f64::NEG_INFINITY); dimension];
        for &index in &*indices {
            for ((low, high), &value) in bounds.iter_mut().zip(point(index)) {
                (*low, *high) = (low.min(value), high.max(value));
            }
        }
        let width = |axis: &usize| bounds[*axis].1 - bounds[*axis].0;
        let axis = (0..dimension)
            .max_by(|a, b| width(a).total_cmp(&width(b)))
            .unwrap_or(0);
        let (len, middle) = (indices.len(), indices.len() / 2);
        indices.select_nth_unstable_by(middle, |&a, &b| point(a)[axis].total_cmp(&point(b)[axis]));
        let value = point(indices[middle])[axis];
        let halves: [_; 2] = indices.split_at_mut(middle).into();
        let children = Box::new(halves.map(|half| Self::build(values, dimension, half)));
        Self::Split {
            len,
            axis,
            value,
            children,
        }
    }

    fn len(&self) -> usize {
        match self {
            Self::Leaf { indices, .. } => indices.len(),
            Self::Split { len, .. } => *len,
        }
    }

    /// Rebuilds the highest node that the point would overfill or unbalance, as sorted input does.
    fn insert(&mut self, values: &[f64], point: &[f64], index: usize) {
        match self {
            Self::Leaf { indices, tiles } if indices.len() < LEAF => {
                indices.push(index);
                return tiles.push(point);
            }
            Self::Split {
                len,
                axis,
                value,
                children,
            } => {
                let child = &mut children[usize::from(point[*axis] >= *value)];
                if 4 * child.len() < 3 * *len {
                    *len += 1;
                    return child.insert(values, point, index);
                }
            }
            Self::Leaf { .. } => {}
        }
        let mut indices = vec![index];
        self.collect(&mut indices);
        *self = Self::build(values, point.len(), &mut indices);
    }

    fn collect(&self, all: &mut Vec<usize>) {
        match self {
            Self::Leaf { indices, .. } => all.extend(indices),
            Self::Split { children, .. } => children.iter().for_each(|child| child.collect(all)),
        }
    }
}
