//! The nodes of one level, in slabs along one axis.
//!
//! Slabs are wider than the radius, so every other slab can take new nodes at the same time.

use kmeans::RadiusIndex;
use run_control::{Cancelled, for_each_chunk};

/// The values on one axis at which slabs meet.
#[derive(Clone, Default)]
pub(super) struct Cuts {
    axis: usize,
    edges: Vec<f64>,
}

impl Cuts {
    /// At most `slabs` even shares of a sample, along the axis where it is most spread out.
    pub fn even(sample: &[&[f64]], slabs: usize) -> Self {
        if slabs < 3 {
            return Self::default();
        }
        let along = |axis: usize| {
            let mut values = Vec::from_iter(sample.iter().map(|point| point[axis]));
            vecmath::order::sort(&mut values);
            let edges = (1..slabs)
                .map(|share| values[share * values.len() / slabs])
                .collect();
            Self { axis, edges }
        };
        let spread = |cuts: &Self| cuts.edges[slabs - 2] - cuts.edges[0];
        let all = (0..sample[0].len().min(16)).map(along);
        all.max_by(|a, b| spread(a).total_cmp(&spread(b)))
            .unwrap_or_default()
    }

    /// The number of the slab that holds a point.
    pub fn slab_of(&self, point: &[f64]) -> usize {
        self.edges.partition_point(|&edge| edge <= point[self.axis])
    }

    /// The slabs beside `slab` that come within `radius` of one of its points.
    fn beside(&self, slab: usize, point: &[f64], radius: f64) -> impl Iterator<Item = usize> {
        let is_near = |edge: usize| {
            let gap = self.edges.get(edge).map(|edge| edge - point[self.axis]);
            gap.is_some_and(|gap| gap * gap <= radius * radius)
        };
        let below = slab.checked_sub(1).filter(|&edge| is_near(edge));
        below.into_iter().chain(is_near(slab).then_some(slab + 1))
    }
}

pub(super) struct Slab {
    pub nodes: RadiusIndex,
    /// The data point that each node was made to cover.
    pub founders: Vec<usize>,
}

pub(super) struct Net {
    pub cuts: Cuts,
    radius: f64,
    /// The even slabs, and the odd ones.
    slabs: [Vec<Slab>; 2],
}

/// A node's slab, and its number there.
pub(super) type Node = (usize, usize);

impl Net {
    /// No nodes yet. It keeps those of `cuts` that are far enough apart.
    pub fn new(dimension: usize, radius: f64, mut cuts: Cuts) -> Self {
        cuts.edges
            .dedup_by(|edge, kept| *edge - *kept <= 2.0 * radius);
        if cuts.edges.len() == 1 {
            // Two slabs would only take turns.
            cuts.edges.clear();
        }
        let empty = |_| Slab {
            nodes: RadiusIndex::new(dimension, radius),
            founders: Vec::new(),
        };
        let slabs = [0, 1].map(|first| (first..=cuts.edges.len()).step_by(2).map(empty).collect());
        Self {
            cuts,
            radius,
            slabs,
        }
    }

    pub fn slab_count(&self) -> usize {
        self.cuts.edges.len() + 1
    }

    pub fn slabs(&self) -> impl Iterator<Item = &Slab> {
        (0..self.slab_count()).map(|slab| self.slab(slab))
    }

    fn slab(&self, slab: usize) -> &Slab {
        &self.slabs[slab % 2][slab / 2]
    }

    /// The number of nodes.
    pub fn len(&self) -> usize {
        self.slabs().map(|slab| slab.nodes.len()).sum()
    }

    pub fn point(&self, (slab, number): Node) -> &[f64] {
        self.slab(slab).nodes.point(number)
    }

    /// The nodes that cover a point.
    pub fn covering<'a>(&'a self, point: &'a [f64]) -> impl Iterator<Item = Node> + 'a {
        let own = self.cuts.slab_of(point);
        let slabs = self.cuts.beside(own, point, self.radius).chain([own]);
        slabs.flat_map(move |slab| {
            let numbers = self.slab(slab).nodes.within(point, self.radius);
            numbers.into_iter().map(move |number| (slab, number))
        })
    }

    /// Lets `grow` add nodes to each slab: to the even ones side by side, then to the odd ones.
    pub fn grow(
        &mut self,
        grow: impl Fn(Growing) -> Result<(), Cancelled> + Sync,
    ) -> Result<(), Cancelled> {
        let (cuts, radius) = (&self.cuts, self.radius);
        for parity in [0, 1] {
            let [own, others] = self
                .slabs
                .get_disjoint_mut([parity, 1 - parity])
                .expect("two lists");
            for_each_chunk(own, 1, |at, slab| {
                grow(Growing {
                    number: 2 * at + parity,
                    radius,
                    slab: &mut slab[0],
                    others,
                    cuts,
                })
            })?;
        }
        Ok(())
    }
}

/// A slab that takes new nodes while its neighbours stay as they are.
pub(super) struct Growing<'a> {
    pub number: usize,
    pub radius: f64,
    slab: &'a mut Slab,
    others: &'a [Slab],
    cuts: &'a Cuts,
}

impl Growing<'_> {
    /// Whether any node covers a point of this slab.
    pub fn covers(&self, point: &[f64]) -> bool {
        self.slab.nodes.covers(point) || {
            let mut beside = self.cuts.beside(self.number, point, self.radius);
            beside.any(|slab| self.others[slab / 2].nodes.covers(point))
        }
    }

    /// Adds a node that lies in this slab.
    pub fn insert(&mut self, node: &[f64], founder: usize) {
        self.slab.nodes.insert(node);
        self.slab.founders.push(founder);
    }
}
