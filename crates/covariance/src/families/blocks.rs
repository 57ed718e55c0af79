//! Covariances that are zero between blocks of dimensions.

use faer::{Mat, MatMut, MatRef};
use serde::{Deserialize, Serialize};

use crate::error::expect_len;
use crate::{Covariance, CovarianceError, CovarianceKind, Floor, Form, Full, Partition, Scatter};

/// A full covariance within each block of a [`Partition`], and zero between blocks.
///
/// Storage and work follow the blocks' sizes, not the whole dimension's square.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct BlockDiagonal {
    partition: Partition,
    blocks: Vec<Full>,
}

#[derive(Deserialize)]
struct Unchecked {
    partition: Partition,
    blocks: Vec<Full>,
}

impl TryFrom<Unchecked> for BlockDiagonal {
    type Error = CovarianceError;

    fn try_from(parts: Unchecked) -> Result<Self, CovarianceError> {
        Self::new(parts.partition, parts.blocks)
    }
}

impl BlockDiagonal {
    /// From one covariance for each block of `partition`.
    pub fn new(partition: Partition, blocks: Vec<Full>) -> Result<Self, CovarianceError> {
        if partition.dim() == 0 {
            return Err(CovarianceError::Empty);
        }
        expect_len("blocks", partition.blocks().len(), blocks.len())?;
        for (members, block) in partition.blocks().iter().zip(&blocks) {
            expect_len("dimensions in a block", members.len(), block.dim())?;
        }
        Ok(Self { partition, blocks })
    }

    /// This symmetric matrix, in the smallest blocks that hold its entries other than zero.
    pub fn from_dense(matrix: MatRef<'_, f64>) -> Result<Self, CovarianceError> {
        expect_len("columns", matrix.nrows(), matrix.ncols())?;
        let linked = |i, j| matrix[(i, j)] != 0.0 || matrix[(j, i)] != 0.0;
        let partition = Partition::connecting(matrix.nrows(), linked);
        let block = |members: &Vec<usize>| {
            let entry = |i: usize, j: usize| matrix[(members[i], members[j])];
            Full::new(Mat::from_fn(members.len(), members.len(), entry).as_ref())
        };
        let blocks = partition.blocks().iter().map(block);
        Self::new(partition.clone(), blocks.collect::<Result<_, _>>()?)
    }

    /// Which dimensions share a block.
    pub fn partition(&self) -> &Partition {
        &self.partition
    }

    /// Each block's dimensions and covariance.
    pub fn blocks(&self) -> impl Iterator<Item = (&[usize], &Full)> {
        let members = self.partition.blocks().iter().map(Vec::as_slice);
        members.zip(&self.blocks)
    }

    pub(crate) fn value_at(&self, row: usize, column: usize) -> f64 {
        let place = self.partition.locate(row, column);
        place.map_or(0.0, |(block, i, j)| self.blocks[block].matrix()[(i, j)])
    }

    /// Lets each block `change` its own rows of `columns`.
    pub(crate) fn apply(&self, mut columns: MatMut<'_, f64>, change: fn(&Full, MatMut<'_, f64>)) {
        assert_eq!(columns.nrows(), self.dim());
        let (mut grouped, mut first) = (self.partition.grouped(columns.as_ref()), 0);
        for block in &self.blocks {
            change(block, grouped.subrows_mut(first, block.dim()));
            first += block.dim();
        }
        for j in 0..columns.ncols() {
            let rows = self.partition.blocks().iter().flatten();
            for (&row, value) in rows.zip(grouped.col_as_slice(j)) {
                columns[(row, j)] = *value;
            }
        }
    }
}

impl Covariance for BlockDiagonal {
    type Structure = Partition;

    fn kind(_: &Partition) -> CovarianceKind {
        CovarianceKind::Blocks
    }

    /// The likelihood factorises, so each block is the full covariance of its part of the scatter.
    fn estimate(
        partition: &Partition,
        scatter: Scatter<'_>,
        floor: Floor<'_>,
    ) -> Result<Self, CovarianceError> {
        scatter.check(floor)?;
        expect_len("dimensions", partition.dim(), scatter.dim())?;
        let block = |members: &Vec<usize>| {
            let entry = |i: usize, j: usize| scatter.entry(members[i], members[j]);
            let part = Mat::from_fn(members.len(), members.len(), entry);
            let of = |floors: &[f64]| Vec::from_iter(members.iter().map(|&i| floors[i]));
            let part = Scatter::Dense(part.as_ref());
            match floor {
                Floor::None => Full::estimate(&(), part, Floor::None),
                Floor::Clamp(floors) => Full::estimate(&(), part, Floor::Clamp(&of(floors))),
                Floor::Add(floors) => Full::estimate(&(), part, Floor::Add(&of(floors))),
            }
        };
        let blocks = partition.blocks().iter().map(block);
        Self::new(partition.clone(), blocks.collect::<Result<_, _>>()?)
    }

    fn structure(&self) -> Partition {
        self.partition.clone()
    }

    fn dim(&self) -> usize {
        self.partition.dim()
    }

    fn form(&self) -> Form<'_> {
        Form::Blocks(self)
    }
}
