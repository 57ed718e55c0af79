//! Checking a batch, and feeding it to a state in blocks.

use std::ops::Range;

use faer::MatRef;
use kernels::{Kernel, check_points};
use run_control::{Observer, Stage};

use crate::Error;
use crate::points::{Points, variances};

/// The most points that a state takes at once.
pub(crate) const BLOCK: usize = 1024;

pub(crate) fn check(
    batch: MatRef<'_, f64>,
    dimension: usize,
    kernel: Option<&dyn Kernel>,
) -> Result<(), Error> {
    if batch.nrows() != dimension {
        return Err(Error::Dimension {
            expected: dimension,
            found: batch.nrows(),
        });
    }
    check_points(batch)?;
    let Some(kernel) = kernel else { return Ok(()) };
    kernel.check_dimension(dimension)?;
    let invalid = |variance: &f64| !(0.0..f64::INFINITY).contains(variance);
    match variances(kernel, batch).iter().position(invalid) {
        Some(point) => Err(Error::Variance(point)),
        None => Ok(()),
    }
}

/// Feeds `0..count` to `learn`, which takes a leading part of what is left and says how much.
///
/// `learn` must change nothing when it fails. A batch of several blocks is learnt by a copy, so
/// that cancelling it leaves `state` as it was.
pub(crate) fn feed<S: Clone>(
    state: &mut S,
    count: usize,
    observer: &dyn Observer,
    mut learn: impl FnMut(&mut S, Range<usize>) -> Result<usize, Error>,
) -> Result<(), Error> {
    let stage = Stage::begin(observer, "selecting points", count)?;
    let mut copy = (count > BLOCK).then(|| state.clone());
    let mut done = 0;
    while done < count {
        let taken = learn(copy.as_mut().unwrap_or(state), done..count)?;
        done += taken;
        if copy.is_some() {
            stage.advance(taken)?;
        }
    }
    if let Some(copy) = copy {
        *state = copy;
    }
    Ok(())
}

/// An order of a long batch in which every stretch samples all of it, even if it is sorted.
pub(crate) struct Scattered<'a> {
    batch: MatRef<'a, f64>,
    step: usize,
}

impl<'a> Scattered<'a> {
    pub(crate) fn new(batch: MatRef<'a, f64>) -> Self {
        let count = batch.ncols();
        let mut step = 1;
        if count > BLOCK {
            // Steps of the golden ratio spread most evenly. A coprime one visits every point.
            step = (count as f64 * (5f64.sqrt() - 1.0) / 2.0) as usize;
            while greatest_common_divisor(count, step) > 1 {
                step += 1;
            }
        }
        Self { batch, step }
    }

    /// At most `most` leading points of `places` in this order.
    pub(crate) fn take(&self, places: Range<usize>, most: usize) -> Points {
        let count = self.batch.ncols();
        let mut next = (places.start as u128 * self.step as u128 % count as u128) as usize;
        let indices = places.take(most).map(|_| {
            let index = next;
            next += self.step;
            next -= if next >= count { count } else { 0 };
            index
        });
        Points::gather(self.batch, indices)
    }
}

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 {
        a
    } else {
        greatest_common_divisor(b, a % b)
    }
}
