//! A scatter that is being added up.

use faer::{Accum, MatMut, MatRef};
use vecmath::{dense, packed_columns};

use crate::{Partition, Scatter};

/// The entries of a symmetric matrix that a family of covariances reads.
#[derive(Clone, Debug, PartialEq)]
pub enum Pattern {
    /// The diagonal, in this many dimensions.
    Diagonal(usize),
    /// The lower triangle, within the whole square.
    Dense(usize),
    /// The same for each block in turn.
    Blocks(Partition),
}

impl Pattern {
    /// The number of values that are stored.
    pub fn n_values(&self) -> usize {
        match self {
            Self::Diagonal(dim) => *dim,
            Self::Dense(dim) => dim * dim,
            Self::Blocks(partition) => partition.blocks().iter().map(|b| b.len().pow(2)).sum(),
        }
    }
}

/// A sum of outer products, of which only the entries in a [`Pattern`] are kept.
#[derive(Clone, Debug)]
pub struct ScatterSum {
    pattern: Pattern,
    values: Vec<f64>,
    /// Where each block's values start.
    starts: Vec<usize>,
}

impl ScatterSum {
    /// The sum of nothing.
    pub fn zeros(pattern: Pattern) -> Self {
        Self::from_values(vec![0.0; pattern.n_values()], pattern)
    }

    /// From [`values`](Self::values). Panics if their number is not the pattern's.
    pub fn from_values(values: Vec<f64>, pattern: Pattern) -> Self {
        assert_eq!(values.len(), pattern.n_values());
        let mut starts = Vec::new();
        if let Pattern::Blocks(partition) = &pattern {
            starts.push(0);
            for members in partition.blocks() {
                starts.push(starts[starts.len() - 1] + members.len().pow(2));
            }
        }
        Self {
            pattern,
            values,
            starts,
        }
    }

    /// Which entries are kept.
    pub fn pattern(&self) -> &Pattern {
        &self.pattern
    }

    /// The stored values: the diagonal, or each square column by column.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// As a covariance is estimated from it.
    pub fn scatter(&self) -> Scatter<'_> {
        match self.pattern {
            Pattern::Diagonal(_) => Scatter::Diagonal(&self.values),
            Pattern::Dense(dim) => {
                Scatter::Dense(MatRef::from_column_major_slice(&self.values, dim, dim))
            }
            Pattern::Blocks(_) => Scatter::Partial(self),
        }
    }

    pub(crate) fn dim(&self) -> usize {
        match &self.pattern {
            Pattern::Diagonal(dim) | Pattern::Dense(dim) => *dim,
            Pattern::Blocks(partition) => partition.dim(),
        }
    }

    /// The entry at `(row, column)`, in either triangle, or 0 if it is not kept.
    pub fn entry(&self, row: usize, column: usize) -> f64 {
        let Pattern::Blocks(partition) = &self.pattern else {
            return self.scatter().entry(row, column);
        };
        let place = partition.locate(row.max(column), row.min(column));
        place.map_or(0.0, |(block, i, j)| {
            self.values[self.starts[block] + i + j * partition.blocks()[block].len()]
        })
    }

    /// Its diagonal alone.
    pub fn diagonal(&self) -> Self {
        let values = (0..self.dim()).map(|i| self.entry(i, i)).collect();
        Self::from_values(values, Pattern::Diagonal(self.dim()))
    }

    /// Multiplies every entry.
    pub fn scale(&mut self, factor: f64) {
        self.values.iter_mut().for_each(|value| *value *= factor);
    }

    /// Adds `factor` times another sum. Panics unless it has the same pattern.
    pub fn add(&mut self, factor: f64, other: &Self) {
        assert_eq!(self.pattern, other.pattern);
        vecmath::add_scaled(&mut self.values, factor, &other.values);
    }

    /// Adds `factor · columns columnsᵀ`. Panics if the columns are of another dimension.
    pub fn add_outer(&mut self, factor: f64, columns: MatRef<'_, f64>) {
        assert_eq!(columns.nrows(), self.dim());
        let add_square = |values: &mut [f64], columns: MatRef<'_, f64>| {
            let size = columns.nrows();
            let square = MatMut::from_column_major_slice_mut(values, size, size);
            dense::multiply_lower(square, Accum::Add, columns, columns.transpose(), factor);
        };
        match &self.pattern {
            Pattern::Diagonal(_) => {
                for j in 0..columns.ncols() {
                    let column = packed_columns(columns.subcols(j, 1));
                    for (square, value) in self.values.iter_mut().zip(&*column) {
                        *square += factor * value * value;
                    }
                }
            }
            Pattern::Dense(_) => add_square(&mut self.values, columns),
            Pattern::Blocks(partition) => {
                let (grouped, mut first) = (partition.grouped(columns), 0);
                for (members, start) in partition.blocks().iter().zip(&self.starts) {
                    let values = &mut self.values[*start..][..members.len().pow(2)];
                    add_square(values, grouped.subrows(first, members.len()));
                    first += members.len();
                }
            }
        }
    }
}
