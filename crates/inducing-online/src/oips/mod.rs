//! Online inducing point selection (Galy-Fajou and Opper 2021).

mod cover;
mod prune;

use faer::{Mat, MatRef};
use kernels::{AnyKernel, Kernel};
use run_control::Observer;
use serde::{Deserialize, Serialize};

use self::cover::{Cover, Threshold};
use self::prune::Limits;
use crate::batch::{self, BLOCK};
use crate::error::{not_zero, require};
use crate::points::Points;
use crate::{Error, OnlineSelector, OnlineState};

/// Adds a point when its largest correlation with the points so far is under ρ.
///
/// Past [`kmax`](Self::kmax) points, a removal threshold is set at η times the largest correlation
/// among them. Those with most neighbours above it are removed, at least one and never below
/// [`kmin`](Self::kmin), and ρ falls to at most η times the threshold.
///
/// Nothing is random, and the result does not depend on where the stream is cut into batches.
#[derive(Clone, Debug, PartialEq)]
pub struct Oips<K = AnyKernel> {
    kernel: K,
    rho: f64,
    kmin: Option<usize>,
    kmax: Option<usize>,
    eta: f64,
}

impl Oips {
    /// The default ρ.
    pub const RHO: f64 = 0.8;
    /// The default [`kmin`](Self::kmin), unless [`kmax`](Self::kmax) is smaller.
    pub const KMIN: usize = 10;
    /// The default η.
    pub const ETA: f64 = 0.95;
}

impl<K: Kernel> Oips<K> {
    /// The selector for this kernel, with no limit on the number of points.
    pub fn new(kernel: K) -> Self {
        Self {
            kernel,
            rho: Oips::RHO,
            kmin: None,
            kmax: None,
            eta: Oips::ETA,
        }
    }

    /// Sets ρ. A larger one gives more points.
    pub fn rho(self, rho: f64) -> Result<Self, Error> {
        require(rho > 0.0 && rho <= 1.0, "rho", "above 0 and at most 1", rho)?;
        Ok(Self { rho, ..self })
    }

    /// Sets the fewest points that a removal may leave.
    pub fn kmin(self, kmin: usize) -> Result<Self, Error> {
        let kmin = Some(kmin);
        let changed = Self { kmin, ..self };
        changed.limits().map(|_| changed)
    }

    /// Sets the most points.
    pub fn kmax(self, kmax: usize) -> Result<Self, Error> {
        let kmax = Some(not_zero("kmax", kmax)?);
        let changed = Self { kmax, ..self };
        changed.limits().map(|_| changed)
    }

    /// Sets η. A smaller one removes more points at a time.
    pub fn eta(self, eta: f64) -> Result<Self, Error> {
        let changed = Self { eta, ..self };
        changed.limits().map(|_| changed)
    }

    fn limits(&self) -> Result<Limits, Error> {
        let usual = Oips::KMIN.min(self.kmax.unwrap_or(usize::MAX));
        let limits = Limits {
            kmin: self.kmin.unwrap_or(usual),
            kmax: self.kmax,
            eta: self.eta,
        };
        limits.check().map(|()| limits)
    }
}

impl<K: Kernel + Clone> OnlineSelector for Oips<K> {
    type State = OipsState<K>;

    /// More than `kmax` points are thinned as a batch would be.
    fn start_from(&self, points: MatRef<'_, f64>, _seed: u64) -> Result<Self::State, Error> {
        let (limits, given) = (self.limits()?, Points::distinct(points)?);
        let (points, surplus) = if given.len() > limits.most() {
            (Points::empty(given.dimension())?, Some(given))
        } else {
            (given, None)
        };
        let mut state = OipsState::try_from(Saved {
            kernel: self.kernel.clone(),
            limits,
            threshold: Threshold {
                rho: self.rho,
                squared_distance: 0.0,
            },
            points,
            seen: 0,
        })?;
        if let Some(surplus) = surplus {
            state.update(surplus.view())?;
            state.saved.seen = 0;
        }
        Ok(state)
    }
}

/// The state of [`Oips`].
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Saved<K>", bound = "K: Kernel + Deserialize<'de>")]
pub struct OipsState<K = AnyKernel> {
    saved: Saved<K>,
    cover: Cover,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Saved<K> {
    kernel: K,
    limits: Limits,
    threshold: Threshold,
    points: Points,
    seen: u64,
}

impl<K: Kernel> TryFrom<Saved<K>> for OipsState<K> {
    type Error = Error;

    fn try_from(saved: Saved<K>) -> Result<Self, Error> {
        let Saved {
            kernel,
            limits,
            threshold,
            points,
            ..
        } = &saved;
        limits.check()?;
        threshold.check()?;
        batch::check(points.view(), points.dimension(), Some(kernel))?;
        if points.len() > limits.most() {
            return Err(Error::Saved("it has more than kmax points"));
        }
        let cover = Cover::new(kernel, points, *threshold);
        Ok(Self { saved, cover })
    }
}

crate::saved::is_its_saved_part!(OipsState<K>);

impl<K> OipsState<K> {
    /// The kernel.
    pub fn kernel(&self) -> &K {
        &self.saved.kernel
    }

    /// ρ as it now is, after any removals.
    pub fn rho(&self) -> f64 {
        self.saved.threshold.rho
    }
}

impl<K: Kernel + Clone> OnlineState for OipsState<K> {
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
        batch::check(batch, self.dimension(), Some(self.kernel()))?;
        batch::feed(
            self,
            batch.ncols(),
            observer,
            |Self { saved, cover }, left| {
                let Saved {
                    kernel,
                    limits,
                    threshold,
                    points,
                    seen,
                } = saved;
                let block = batch.subcols(left.start, left.len().min(BLOCK));
                let taken = cover.extend(kernel, points, block, limits.most());
                if points.len() > limits.most() {
                    prune::prune(kernel, points, threshold, limits);
                    *cover = Cover::new(kernel, points, *threshold);
                }
                *seen = seen.saturating_add(taken as u64);
                Ok(taken)
            },
        )
    }
}
