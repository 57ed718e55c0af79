//! A regular grid over the bounds of the data.

mod kronecker;
mod uniform;

use faer::{Mat, MatRef};
use run_control::{Observer, Stage};
use serde::{Deserialize, Serialize};

pub use self::uniform::UniformGrid;
use crate::error::not_zero;
use crate::points::Points;
use crate::{Error, OnlineSelector, OnlineState, batch};

/// A grid of m points per dimension, over the bounds of all that has been seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UniGrid {
    m: usize,
}

impl UniGrid {
    /// The selector with `m` points per dimension.
    pub fn new(m: usize) -> Result<Self, Error> {
        not_zero("m", m).map(|m| Self { m })
    }
}

impl OnlineSelector for UniGrid {
    type State = UniGridState;

    /// The grid spans the given points.
    fn start_from(&self, points: MatRef<'_, f64>, _seed: u64) -> Result<UniGridState, Error> {
        let mut state = UniGridState::try_from(Saved {
            m: self.m,
            corners: Points::empty(points.nrows())?,
            seen: 0,
        })?;
        state.update(points)?;
        state.saved.seen = 0;
        Ok(state)
    }
}

/// The state of [`UniGrid`].
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Saved")]
pub struct UniGridState {
    saved: Saved,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Saved {
    m: usize,
    /// The lower and upper bounds, or nothing before the first point.
    corners: Points,
    seen: u64,
}

impl TryFrom<Saved> for UniGridState {
    type Error = Error;

    fn try_from(saved: Saved) -> Result<Self, Error> {
        let Saved { m, corners, .. } = &saved;
        match corners.len() {
            0 => _ = UniGrid::new(*m)?,
            2 => _ = UniformGrid::new(corners.get(0), corners.get(1), *m)?,
            _ => return Err(Error::Saved("a grid has two corners")),
        }
        Ok(Self { saved })
    }
}

crate::saved::is_its_saved_part!(UniGridState);

impl UniGridState {
    /// The grid, without listing its points. There is none before the first point is seen.
    pub fn grid(&self) -> Option<UniformGrid> {
        let mut corners = self.saved.corners.iter();
        UniformGrid::new(corners.next()?, corners.next()?, self.saved.m).ok()
    }
}

impl OnlineState for UniGridState {
    fn dimension(&self) -> usize {
        self.saved.corners.dimension()
    }

    fn seen(&self) -> u64 {
        self.saved.seen
    }

    fn points(&self) -> Result<Mat<f64>, Error> {
        match self.grid() {
            Some(grid) => grid.points(),
            None => Ok(Mat::zeros(self.dimension(), 0)),
        }
    }

    fn update_observed(
        &mut self,
        batch: MatRef<'_, f64>,
        observer: &dyn Observer,
    ) -> Result<(), Error> {
        batch::check(batch, self.dimension(), None)?;
        Stage::begin(observer, "finding bounds", batch.ncols())?;
        let Saved { corners, seen, .. } = &mut self.saved;
        if corners.len() == 0 && batch.ncols() > 0 {
            *corners = Points::gather(batch, [0, 0].into_iter());
        }
        // Eight points side by side give the compiler whole vectors in any dimension.
        let width = batch.ncols().min(vecmath::LANES);
        for start in (0..batch.ncols()).step_by(batch::BLOCK) {
            let block = batch.subcols(start, batch::BLOCK.min(batch.ncols() - start));
            let values = vecmath::packed_columns(block);
            widen(corners.get_mut(0), &values, width, |a, b| {
                if b < a { b } else { a }
            });
            widen(corners.get_mut(1), &values, width, |a, b| {
                if b > a { b } else { a }
            });
        }
        *seen = seen.saturating_add(batch.ncols() as u64);
        Ok(())
    }
}

/// Moves `bound` out to the points in `values`, taking them `width` at a time.
fn widen(bound: &mut [f64], values: &[f64], width: usize, outer: impl Fn(f64, f64) -> f64) {
    let fold = |bounds: &mut [f64], values: &[f64]| {
        for group in values.chunks(bounds.len()) {
            for (bound, &value) in bounds.iter_mut().zip(group) {
                *bound = outer(*bound, value);
            }
        }
    };
    let mut wide = bound.repeat(width);
    fold(&mut wide, values);
    fold(bound, &wide);
}
