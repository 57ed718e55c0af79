//! Training data that arrive in blocks.

use covariance::Covariance;
use run_control::Observer;

use super::{TrainingData, VisitBlock};
use crate::{Error, Expectation, Gllim, Rows, Summary, Sums};

/// Samples that can be read again and again, in the same order.
///
/// Blocks may be uneven or empty. Tens of thousands of samples in each keep every thread busy.
pub trait BlockSource {
    /// Hands each block to `visit`, and stops at its first error. An error of the source's own
    /// goes in [`Error::Source`].
    fn for_each_block(&mut self, visit: &mut VisitBlock<'_>) -> Result<(), Error>;
}

impl<B: BlockSource + ?Sized> BlockSource for &mut B {
    fn for_each_block(&mut self, visit: &mut VisitBlock<'_>) -> Result<(), Error> {
        (**self).for_each_block(visit)
    }
}

/// A [`BlockSource`] as [`TrainingData`]. Each question reads it once, a block at a time.
#[derive(Clone, Debug)]
pub struct Streamed<B>(pub B);

impl<G: Covariance, S: Covariance, B: BlockSource> TrainingData<G, S> for Streamed<B> {
    fn summary(&mut self, observer: &dyn Observer) -> Result<Summary, Error> {
        let mut total: Option<Summary> = None;
        self.0.for_each_block(&mut |x, y| {
            observer.check()?;
            Summary::extend(&mut total, x, y)
        })?;
        total.ok_or(Error::Empty("samples"))
    }

    fn rows(&mut self, numbers: &[usize], observer: &dyn Observer) -> Result<Rows, Error> {
        let (mut rows, mut seen) = (None, 0);
        self.0.for_each_block(&mut |x, y| {
            observer.check()?;
            rows.get_or_insert_with(|| Rows::new(x.nrows(), y.nrows()))
                .pick(x, y, seen, numbers)?;
            seen += x.ncols();
            Ok(())
        })?;
        rows.ok_or(Error::Empty("samples"))
    }

    fn sums(&mut self, model: &Gllim<G, S>, observer: &dyn Observer) -> Result<Sums, Error> {
        let expectation = Expectation::new(model)?;
        let mut total = expectation.no_sums();
        self.0
            .for_each_block(&mut |x, y| total.add(&expectation.sums(x, y, observer)?))?;
        Ok(total)
    }

    fn visit_blocks(
        &mut self,
        _: usize,
        visit: &mut VisitBlock<'_>,
        _: &dyn Observer,
    ) -> Result<(), Error> {
        self.0.for_each_block(visit)
    }
}
