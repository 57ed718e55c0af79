//! Centres, each with the number of points that it stands for.

use faer::{Mat, MatRef};
use kernels::MAX_MAGNITUDE;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::points::Points;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Clusters {
    pub(super) centres: Points,
    pub(super) counts: Vec<f64>,
}

impl Clusters {
    /// One centre, counting once, for each different point.
    pub(super) fn of(points: MatRef<'_, f64>) -> Result<Self, Error> {
        let centres = Points::distinct(points)?;
        let counts = vec![1.0; centres.len()];
        Ok(Self { centres, counts })
    }

    pub(super) fn check(&self, most: usize) -> Result<(), Error> {
        let count = self.centres.len();
        if count > most {
            return Err(Error::TooManyPoints { count, most });
        }
        let plausible = |count: &f64| (1.0..=u64::MAX as f64).contains(count);
        if self.len() != count || !self.counts.iter().all(plausible) {
            return Err(Error::Saved("each centre needs a count of at least 1"));
        }
        Ok(())
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.counts.len()
    }

    pub(super) fn open(&mut self, point: &[f64]) {
        self.centres.push(point);
        self.counts.push(1.0);
    }

    /// Moves a centre to the mean of its points and `count` more at `point`.
    #[inline]
    pub(super) fn absorb(&mut self, index: usize, point: &[f64], count: f64) {
        self.counts[index] += count;
        let step = count / self.counts[index];
        for (centre, x) in self.centres.get_mut(index).iter_mut().zip(point) {
            *centre = (*centre + step * (x - *centre)).clamp(-MAX_MAGNITUDE, MAX_MAGNITUDE);
        }
    }

    /// The centres. On a lattice, two means can meet exactly; they are listed once.
    pub(super) fn listed(&self) -> Result<Mat<f64>, Error> {
        Ok(Points::distinct(self.centres.view())?.view().to_owned())
    }
}
