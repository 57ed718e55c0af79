//! Training data that stay on disk.

use std::path::Path;

use gllim::faer::MatRef;
use gllim::gllim_core::{self, BlockSource, VisitBlock};
use gllim::sparse_gp;
use tables::{Error, ReadOptions, Result, RowReader, Side, Table, Wanted};

const BLOCK_VALUES: usize = 1 << 21;
/// A block of very wide rows still has enough of them to be worth its own sums.
const LEAST_BLOCK_ROWS: usize = 1024;

/// Pairs (x, y) in NPY, NPZ or ENVI files, which a fit reads again at each iteration.
///
/// Pass `&mut Streamed(pairs)` to [`FitSettings::fit_data`](gllim::FitSettings::fit_data).
pub struct PairsOnDisk {
    readers: [RowReader; 2],
    blocks: [Vec<f64>; 2],
    len: usize,
}

impl PairsOnDisk {
    /// Every column of two NPY files with one sample per row. An NPZ file may be given for both.
    pub fn open(x: &Path, y: &Path) -> Result<Self> {
        let open = |path, side| {
            let wanted = Wanted {
                side,
                ..Wanted::default()
            };
            let table = Table::open(path, &wanted, &ReadOptions::default())?;
            let selection = table.selection(table.value_columns(), false);
            table.read(selection)
        };
        Self::new(open(x, Side::X)?, open(y, Side::Y)?)
    }

    /// The columns that these readers select.
    pub fn new(x: RowReader, y: RowReader) -> Result<Self> {
        let (len, y_len) = (row_count(&x)?, row_count(&y)?);
        if len != y_len {
            let message =
                format!("y has {y_len} rows and x has {len}: each must have one row per sample");
            return Err(Error::mismatch(message).in_file(&y.table().path));
        }
        Ok(Self {
            readers: [x, y],
            blocks: Default::default(),
            len,
        })
    }

    /// The number of pairs.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }
}

fn row_count(reader: &RowReader) -> Result<usize> {
    reader.table().row_count().ok_or_else(|| {
        Error::mismatch("only NPY, NPZ and ENVI files can be trained on from disk")
            .in_file(&reader.table().path)
    })
}

fn read_block<'a>(
    reader: &RowReader,
    first: usize,
    len: usize,
    block: &'a mut Vec<f64>,
) -> Result<MatRef<'a, f64>> {
    let width = reader.width();
    block.resize(len * width, 0.0);
    reader.read_values_at(first, block)?;
    Ok(MatRef::from_column_major_slice(block, width, len))
}

impl PairsOnDisk {
    /// Visits every block. `failed` turns a reading error into the visitor's kind.
    fn visit_blocks<E>(
        &mut self,
        mut visit: impl FnMut(MatRef<f64>, MatRef<f64>) -> Result<(), E>,
        failed: fn(Box<dyn std::error::Error + Send + Sync>) -> E,
    ) -> Result<(), E> {
        let ([x, y], [x_block, y_block]) = (&self.readers, &mut self.blocks);
        let block_rows = (BLOCK_VALUES / (x.width() + y.width()).max(1)).max(LEAST_BLOCK_ROWS);
        let failed = |error| failed(Box::new(error));
        for first in (0..self.len).step_by(block_rows) {
            let len = block_rows.min(self.len - first);
            let x = read_block(x, first, len, x_block).map_err(failed)?;
            visit(x, read_block(y, first, len, y_block).map_err(failed)?)?;
        }
        Ok(())
    }
}

impl BlockSource for PairsOnDisk {
    fn for_each_block(&mut self, visit: &mut VisitBlock<'_>) -> Result<(), gllim_core::Error> {
        self.visit_blocks(visit, gllim_core::Error::Source)
    }
}

impl sparse_gp::Blocks for PairsOnDisk {
    fn for_each_block(
        &mut self,
        visit: &mut sparse_gp::VisitBlock<'_>,
    ) -> Result<(), sparse_gp::Error> {
        self.visit_blocks(visit, sparse_gp::Error::Source)
    }
}
