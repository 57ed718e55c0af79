//! Which dimensions share a block.

use std::collections::HashMap;
use std::sync::Arc;

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

/// The dimensions, shared out among blocks. A block's members need not be neighbours.
///
/// Blocks are numbered in the order of their first members. Clones share their memory.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<usize>", into = "Vec<usize>")]
pub struct Partition(Arc<Members>);

#[derive(Debug, PartialEq, Eq)]
struct Members {
    blocks: Vec<Vec<usize>>,
    /// Each dimension's block, and its place in that block.
    places: Vec<(usize, usize)>,
}

impl Partition {
    /// Dimensions with equal labels share a block.
    pub fn from_labels(labels: impl IntoIterator<Item = usize>) -> Self {
        let (mut numbers, mut blocks) = (HashMap::new(), Vec::<Vec<usize>>::new());
        let place = |(dimension, label)| {
            let block = *numbers.entry(label).or_insert(blocks.len());
            blocks.resize(blocks.len().max(block + 1), Vec::new());
            blocks[block].push(dimension);
            (block, blocks[block].len() - 1)
        };
        let places = labels.into_iter().enumerate().map(place).collect();
        Self(Arc::new(Members { blocks, places }))
    }

    /// Runs of consecutive dimensions, of these sizes.
    pub fn from_sizes(sizes: &[usize]) -> Self {
        let run = |(block, &size)| std::iter::repeat_n(block, size);
        Self::from_labels(sizes.iter().enumerate().flat_map(run))
    }

    /// The finest partition in which each `linked` pair `(row, column)`, with `row > column`,
    /// shares a block.
    pub fn connecting(dim: usize, linked: impl Fn(usize, usize) -> bool) -> Self {
        let mut labels: Vec<usize> = (0..dim).collect();
        for (row, column) in (0..dim).flat_map(|row| (0..row).map(move |column| (row, column))) {
            let (kept, merged) = (labels[column], labels[row]);
            if kept != merged && linked(row, column) {
                let members = labels.iter_mut().filter(|label| **label == merged);
                members.for_each(|label| *label = kept);
            }
        }
        Self::from_labels(labels)
    }

    /// A copy of `columns` with its rows block by block. Columns are copied in turn: going along
    /// the rows would miss the cache at every value.
    pub(crate) fn grouped(&self, columns: MatRef<'_, f64>) -> Mat<f64> {
        let order = self.0.blocks.concat();
        Mat::from_fn(order.len(), columns.ncols(), |i, j| columns[(order[i], j)])
    }

    /// The number of dimensions.
    pub fn dim(&self) -> usize {
        self.0.places.len()
    }

    /// Each block's dimensions, in rising order.
    pub fn blocks(&self) -> &[Vec<usize>] {
        &self.0.blocks
    }

    /// Each dimension's block.
    pub fn labels(&self) -> Vec<usize> {
        self.0.places.iter().map(|(block, _)| *block).collect()
    }

    /// The block that holds entry `(row, column)`, and the entry's row and column within it.
    pub(crate) fn locate(&self, row: usize, column: usize) -> Option<(usize, usize, usize)> {
        let ((block, i), (other, j)) = (self.0.places[row], self.0.places[column]);
        (block == other).then_some((block, i, j))
    }
}

impl From<Vec<usize>> for Partition {
    fn from(labels: Vec<usize>) -> Self {
        Self::from_labels(labels)
    }
}

impl From<Partition> for Vec<usize> {
    fn from(partition: Partition) -> Self {
        partition.labels()
    }
}
