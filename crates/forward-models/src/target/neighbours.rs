//! Which bands lie next to which, for errors that are correlated between them.
//!
//! The bands form a tree, and each error is ρ times its parent's plus an independent part. Along a
//! chain that is a first-order autoregression.

use inverse_problem::{ForwardModel, Row};

/// The positions of two of an observation's bands.
#[derive(Clone, Copy)]
pub(crate) struct Link {
    pub child: usize,
    pub parent: usize,
}

/// The links between all of a model's bands, parents before their children.
pub(crate) struct Neighbours(Vec<Link>);

impl Neighbours {
    /// The minimum spanning tree of the bands' positions (Prim 1957), or else their order.
    pub fn new(model: &dyn ForwardModel) -> Self {
        let links = (1..model.n_bands()).map(|child| Link {
            child,
            parent: child - 1,
        });
        let Some(positions) = model.band_positions() else {
            return Self(links.collect());
        };
        let mut outside: Vec<(f64, Link)> = links.map(|link| (f64::INFINITY, link)).collect();
        let (mut tree, mut latest) = (Vec::new(), 0);
        while !outside.is_empty() {
            for (least, link) in &mut outside {
                let (from, to) = (
                    positions.col_as_slice(latest),
                    positions.col_as_slice(link.child),
                );
                let distance = vecmath::squared_distance(from, to);
                if distance < *least {
                    (*least, link.parent) = (distance, latest);
                }
            }
            let nearest = (0..outside.len()).min_by(|&a, &b| outside[a].0.total_cmp(&outside[b].0));
            let (_, link) = outside.swap_remove(nearest.unwrap_or(0));
            latest = link.child;
            tree.push(link);
        }
        Self(tree)
    }

    /// The links among the bands that an observation has. They pass over missing ones.
    pub fn among(&self, row: &Row) -> Vec<Link> {
        let mut nearest = vec![None; row.n_bands];
        for (position, band) in row.bands.iter().enumerate() {
            nearest[band.index] = Some(position);
        }
        let link = |link: &Link| match (nearest[link.child], nearest[link.parent]) {
            (Some(child), parent) => Some(Link {
                child,
                parent: parent?,
            }),
            (None, parent) => {
                nearest[link.child] = parent;
                None
            }
        };
        self.0.iter().filter_map(link).collect()
    }
}
