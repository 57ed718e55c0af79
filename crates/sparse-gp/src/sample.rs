//! The rows that the kernel and the points are fitted on.

use faer::{Mat, MatRef};
use run_control::{Observer, child_seed};

use crate::data::{Blocks, check_rows};
use crate::error::{Error, require_count};

const MOST_ROWS: usize = 1 << 17;
/// Wide rows are fewer, down to the least that a fit wants.
const MOST_VALUES: usize = 1 << 22;
const LEAST_ROWS: usize = 1 << 13;

/// A uniform sample of bounded size, in random order: the rows whose numbers hash lowest.
///
/// So it does not depend on how the rows are cut into blocks.
#[derive(Clone, Debug)]
pub struct Sample {
    /// The inputs (d, n).
    pub x: Mat<f64>,
    /// The outputs (D, n).
    pub y: Mat<f64>,
    /// How many rows it was drawn from.
    pub total: u64,
}

impl Sample {
    /// Reads and checks every row.
    pub fn draw(data: &mut dyn Blocks, seed: u64, observer: &dyn Observer) -> Result<Self, Error> {
        let (mut shape, mut total) = (None, 0);
        let mut lowest = Lowest::<Box<[f64]>>::new(seed);
        data.for_each_block(&mut |x, y| {
            check_rows(x, y, total)?;
            let (inputs, outputs) = *shape.get_or_insert((x.nrows(), y.nrows()));
            require_count("columns of x", inputs, x.nrows())?;
            require_count("columns of y", outputs, y.nrows())?;
            for (x, y) in x.col_iter().zip(y.col_iter()) {
                let values = || x.iter().chain(y.iter()).copied().collect();
                lowest.offer(total, inputs + outputs, values);
                total += 1;
            }
            Ok(observer.check()?)
        })?;
        let (inputs, outputs) = shape.ok_or(Error::TooFewRows(0))?;
        let rows = lowest.finish(inputs + outputs);
        Ok(Self {
            x: Mat::from_fn(inputs, rows.len(), |i, j| rows[j][i]),
            y: Mat::from_fn(outputs, rows.len(), |i, j| rows[j][inputs + i]),
            total,
        })
    }

    /// The numbers of the rows that [`draw`](Self::draw) takes, in its order, of `total` rows that
    /// hold `width` values in x and y together.
    pub fn row_numbers(total: u64, width: usize, seed: u64) -> Vec<u64> {
        let mut lowest = Lowest::new(seed);
        (0..total).for_each(|row| lowest.offer(row, width, || row));
        lowest.finish(width)
    }

    /// The sample that is these rows, such as those of [`row_numbers`](Self::row_numbers).
    pub fn of(x: MatRef<f64>, y: MatRef<f64>) -> Self {
        Self {
            x: x.to_owned(),
            y: y.to_owned(),
            total: x.ncols() as u64,
        }
    }
}

struct Lowest<T> {
    offset: u64,
    /// No higher key can be among the lowest.
    ceiling: u64,
    kept: Vec<(u64, T)>,
}

impl<T> Lowest<T> {
    fn new(seed: u64) -> Self {
        Self {
            offset: child_seed(seed, 0),
            ceiling: u64::MAX,
            kept: Vec::new(),
        }
    }

    fn offer(&mut self, row: u64, width: usize, item: impl FnOnce() -> T) {
        let key = split_mix(self.offset, row);
        if key <= self.ceiling {
            self.kept.push((key, item()));
            let size = capacity(width);
            if self.kept.len() > size + size / 2 {
                self.ceiling = self
                    .kept
                    .select_nth_unstable_by_key(size, |kept| kept.0)
                    .1
                    .0;
                self.kept.truncate(size);
            }
        }
    }

    fn finish(mut self, width: usize) -> Vec<T> {
        self.kept.sort_unstable_by_key(|kept| kept.0);
        self.kept.truncate(capacity(width));
        self.kept.into_iter().map(|kept| kept.1).collect()
    }
}

fn capacity(width: usize) -> usize {
    (MOST_VALUES / width.max(1)).clamp(LEAST_ROWS, MOST_ROWS)
}

/// Output number `step` of the SplitMix64 generator. No two steps give the same value.
fn split_mix(offset: u64, step: u64) -> u64 {
    let z = offset.wrapping_add(step.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}
