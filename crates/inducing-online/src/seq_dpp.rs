//! Sequential determinantal sampling.

use dpp::Given;
use faer::{Mat, MatRef};
use kernels::{AnyKernel, Kernel};
use run_control::{Observer, child_seed};
use serde::{Deserialize, Serialize};

use crate::points::Points;
use crate::{Error, OnlineSelector, OnlineState, batch};

/// Adds a draw from the determinantal point process on each batch, given the points so far.
///
/// For a batch X and points Z, P(S) ∝ det (K_XX − K_XZ K_ZZ⁻¹ K_ZX)_S. While Z is empty, the draw
/// is conditioned on not being so. A larger variance or a shorter lengthscale gives more points.
#[derive(Clone, Debug, PartialEq)]
pub struct SeqDpp<K = AnyKernel> {
    kernel: K,
}

impl SeqDpp {
    /// The most points that a state may hold: it keeps the Cholesky factor of their kernel matrix.
    pub const MAX_POINTS: usize = 20_000;
}

impl<K: Kernel> SeqDpp<K> {
    /// The selector for this kernel.
    pub fn new(kernel: K) -> Self {
        Self { kernel }
    }
}

impl<K: Kernel + Clone> OnlineSelector for SeqDpp<K> {
    type State = SeqDppState<K>;

    fn start_from(&self, points: MatRef<'_, f64>, seed: u64) -> Result<Self::State, Error> {
        SeqDppState::try_from(Saved {
            kernel: self.kernel.clone(),
            points: Points::distinct(points)?,
            seed,
            seen: 0,
            exact: true,
        })
    }
}

/// The state of [`SeqDpp`].
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Saved<K>", bound = "K: Kernel + Deserialize<'de>")]
pub struct SeqDppState<K = AnyKernel> {
    saved: Saved<K>,
    given: Given,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Saved<K> {
    kernel: K,
    points: Points,
    seed: u64,
    seen: u64,
    exact: bool,
}

impl<K: Kernel> TryFrom<Saved<K>> for SeqDppState<K> {
    type Error = Error;

    fn try_from(saved: Saved<K>) -> Result<Self, Error> {
        check_size(saved.points.len())?;
        let given = Given::new(&saved.kernel, saved.points.view())?;
        Ok(Self { saved, given })
    }
}

crate::saved::is_its_saved_part!(SeqDppState<K>);

impl<K> SeqDppState<K> {
    /// The kernel.
    pub fn kernel(&self) -> &K {
        &self.saved.kernel
    }

    /// Whether every draw was exact, as it is from a batch of up to [`dpp::EXACT_LIMIT`] points.
    pub fn is_exact(&self) -> bool {
        self.saved.exact
    }
}

impl<K: Kernel> OnlineState for SeqDppState<K> {
    fn dimension(&self) -> usize {
        self.saved.points.dimension()
    }

    fn seen(&self) -> u64 {
        self.saved.seen
    }

    fn points(&self) -> Result<Mat<f64>, Error> {
        Ok(self.saved.points.view().to_owned())
    }

    fn update_observed(
        &mut self,
        batch: MatRef<'_, f64>,
        observer: &dyn Observer,
    ) -> Result<(), Error> {
        batch::check(batch, self.dimension(), None)?;
        let Self { saved, given } = self;
        let seed = child_seed(saved.seed, saved.seen);
        let draw = match (batch.ncols(), saved.points.len()) {
            (0, _) => return Ok(()),
            (_, 0) => dpp::sample(&saved.kernel, batch, seed, observer)?,
            _ => dpp::sample_given(&saved.kernel, given, batch, seed, observer)?,
        };
        let drawn = Points::gather(batch, draw.indices.into_iter());
        check_size(saved.points.len() + drawn.len())?;
        given.extend(&saved.kernel, drawn.view())?;
        drawn.iter().for_each(|point| saved.points.push(point));
        saved.seen = saved.seen.saturating_add(batch.ncols() as u64);
        saved.exact &= draw.exact;
        Ok(())
    }
}

fn check_size(count: usize) -> Result<(), Error> {
    let most = SeqDpp::MAX_POINTS;
    if count > most {
        return Err(Error::TooManyPoints { count, most });
    }
    Ok(())
}
