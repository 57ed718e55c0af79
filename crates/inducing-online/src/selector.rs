//! What every online selector does.

use faer::{Mat, MatRef};
use run_control::{Observer, Silent};

use crate::Error;

/// The settings of an online algorithm. They never change: all that is learnt is in the state.
pub trait OnlineSelector {
    /// What it learns.
    type State: OnlineState;

    /// A state whose inducing points are `points`, such as an offline selector's, less repeats.
    ///
    /// There may be none, which fixes only the dimension.
    fn start_from(&self, points: MatRef<'_, f64>, seed: u64) -> Result<Self::State, Error>;

    /// The state after one batch.
    fn start(&self, batch: MatRef<'_, f64>, seed: u64) -> Result<Self::State, Error> {
        let mut state = self.start_from(batch.subcols(0, 0), seed)?;
        state.update(batch)?;
        Ok(state)
    }

    /// A one-off set: the inducing points after one batch.
    fn select(&self, points: MatRef<'_, f64>, seed: u64) -> Result<Mat<f64>, Error> {
        if points.ncols() == 0 {
            return Err(Error::NoPoints);
        }
        self.start(points, seed)?.points()
    }
}

/// What an online selector has learnt. Its size follows the inducing points, not the stream.
pub trait OnlineState {
    /// The dimension of the points.
    fn dimension(&self) -> usize;

    /// How many points the batches have held so far.
    fn seen(&self) -> u64;

    /// The inducing points, no two alike. It fails only for a grid too large to list.
    fn points(&self) -> Result<Mat<f64>, Error>;

    /// [`update`](Self::update), with an observer that sees progress and may cancel.
    fn update_observed(
        &mut self,
        batch: MatRef<'_, f64>,
        observer: &dyn Observer,
    ) -> Result<(), Error>;

    /// Learns from a batch of any size. An error leaves the state as it was.
    fn update(&mut self, batch: MatRef<'_, f64>) -> Result<(), Error> {
        self.update_observed(batch, &Silent)
    }

    /// A copy that has learnt from `batch`.
    fn updated(&self, batch: MatRef<'_, f64>) -> Result<Self, Error>
    where
        Self: Clone,
    {
        let mut copy = self.clone();
        copy.update(batch)?;
        Ok(copy)
    }
}
