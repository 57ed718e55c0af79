//! Online facility location (Liberty, Sriharsha and Sviridenko 2016), held near a given size.

use faer::{Mat, MatRef};
use kernels::{AnyKernel, Kernel};
use rand::RngExt;
use run_control::{Observer, stream};
use serde::{Deserialize, Serialize};

use super::clusters::Clusters;
use super::merge::merge_down;
use super::search::{Metric, Search};
use crate::batch::{self, BLOCK, Scattered};
use crate::error::not_zero;
use crate::points::Points;
use crate::{Error, OnlineSelector, OnlineState};

/// A new centre costs this many times the squared distances of an average one's points.
const PRICE: f64 = 2.0;
/// A point this many times the mean squared distance from its centre is in new territory.
const UNUSUAL: f64 = 4.0;

/// Opens a centre at a point with probability min(1, d² / f), where d is its distance from the
/// nearest centre. Otherwise that centre moves to the mean of its points.
///
/// A phase ends when there are a tenth more than m centres: the cheapest pairs merge until m are
/// left, and f rises. So after m different points there are always from m to 1.1 m centres, and
/// they follow a stream that moves.
#[derive(Clone, Debug, PartialEq)]
pub struct StreamKMeans<K = AnyKernel> {
    m: usize,
    kernel: Option<K>,
}

impl StreamKMeans {
    /// The selector of about `m` centres, in Euclidean distance.
    pub fn new(m: usize) -> Result<Self, Error> {
        not_zero("m", m).map(|m| Self { m, kernel: None })
    }

    /// Measures d² = k(x, x) + k(z, z) − 2 k(x, z) instead.
    ///
    /// Unless the kernel falls with distance, centres stay at the points that opened them.
    pub fn kernel<K: Kernel>(self, kernel: K) -> StreamKMeans<K> {
        StreamKMeans {
            m: self.m,
            kernel: Some(kernel),
        }
    }
}

impl<K: Kernel + Clone> OnlineSelector for StreamKMeans<K> {
    type State = StreamKMeansState<K>;

    /// Each given point counts once. More than 1.1 m are reduced as a batch would be.
    fn start_from(&self, points: MatRef<'_, f64>, seed: u64) -> Result<Self::State, Error> {
        let mut phases = Phases {
            m: self.m,
            clusters: Clusters::of(points)?,
            facility_cost: 0.0,
            total_cost: 0.0,
            seed,
            seen: 0,
        };
        let mut surplus = points.subcols(0, 0);
        if phases.clusters.len() > phases.most() {
            (phases.clusters, surplus) = (Clusters::of(surplus)?, points);
        }
        let kernel = self.kernel.clone();
        let mut state = StreamKMeansState::try_from(Saved { kernel, phases })?;
        state.update(surplus)?;
        state.saved.phases.seen = 0;
        Ok(state)
    }
}

/// The state of [`StreamKMeans`].
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Saved<K>", bound = "K: Kernel + Deserialize<'de>")]
pub struct StreamKMeansState<K = AnyKernel> {
    saved: Saved<K>,
    search: Search,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Saved<K> {
    kernel: Option<K>,
    phases: Phases,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Phases {
    m: usize,
    clusters: Clusters,
    /// f.
    facility_cost: f64,
    /// The squared distances of all points from their centres, as they were then.
    total_cost: f64,
    seed: u64,
    seen: u64,
}

impl<K: Kernel> TryFrom<Saved<K>> for StreamKMeansState<K> {
    type Error = Error;

    fn try_from(saved: Saved<K>) -> Result<Self, Error> {
        let phases = &saved.phases;
        not_zero("m", phases.m)?;
        phases.clusters.check(phases.most())?;
        if ![phases.facility_cost, phases.total_cost]
            .iter()
            .all(|cost| (0.0..=f64::MAX).contains(cost))
        {
            return Err(Error::Saved("its costs are negative or not finite"));
        }
        let (kernel, centres) = (erased(&saved.kernel), &phases.clusters.centres);
        batch::check(centres.view(), centres.dimension(), kernel)?;
        let search = Search::new(&Metric::new(kernel), centres);
        Ok(Self { saved, search })
    }
}

crate::saved::is_its_saved_part!(StreamKMeansState<K>);

impl<K> StreamKMeansState<K> {
    /// The kernel, if distances are measured with one.
    pub fn kernel(&self) -> Option<&K> {
        self.saved.kernel.as_ref()
    }
}

fn erased<K: Kernel>(kernel: &Option<K>) -> Option<&dyn Kernel> {
    kernel.as_ref().map(|kernel| kernel as &dyn Kernel)
}

impl<K: Kernel + Clone> OnlineState for StreamKMeansState<K> {
    fn dimension(&self) -> usize {
        self.saved.phases.clusters.centres.dimension()
    }

    fn seen(&self) -> u64 {
        self.saved.phases.seen
    }

    fn points(&self) -> Result<Mat<f64>, Error> {
        self.saved.phases.clusters.listed()
    }

    fn update_observed(
        &mut self,
        batch: MatRef<'_, f64>,
        observer: &dyn Observer,
    ) -> Result<(), Error> {
        batch::check(batch, self.dimension(), erased(&self.saved.kernel))?;
        let order = Scattered::new(batch);
        batch::feed(
            self,
            batch.ncols(),
            observer,
            |Self { saved, search }, left| {
                // The centres that a block is compared with must not be far out of date.
                let length = (saved.phases.seen / 4).clamp(1, BLOCK as u64);
                let block = order.take(left, length as usize);
                saved
                    .phases
                    .learn(search, &Metric::new(erased(&saved.kernel)), &block);
                Ok(block.len())
            },
        )
    }
}

impl Phases {
    fn most(&self) -> usize {
        self.m.saturating_add(self.m / 10)
    }

    fn learn(&mut self, search: &mut Search, metric: &Metric<'_>, block: &Points) {
        let mut rng = stream(self.seed, self.seen);
        let (old_len, mut joined) = (self.clusters.len(), Vec::with_capacity(block.len()));
        let unusual = UNUSUAL * self.total_cost / self.seen.max(1) as f64;
        for (point, mut nearest) in block.iter().zip(search.nearest_each(metric, block)) {
            let price = rng.random::<f64>() * self.facility_cost;
            if nearest.squared_distance > price.min(unusual) && self.clusters.len() > old_len {
                // A centre opened within this block may be nearer.
                nearest = nearest.or_nearer(search.nearest_from(metric, old_len, point));
            }
            if nearest.squared_distance > price {
                search.set(metric, self.clusters.len(), point);
                self.clusters.open(point);
                continue;
            }
            self.total_cost += nearest.squared_distance;
            if search.suits_means() {
                self.clusters.absorb(nearest.index, point, 1.0);
                joined.push(nearest.index);
            } else {
                self.clusters.counts[nearest.index] += 1.0;
            }
        }
        search.refresh(metric, &self.clusters.centres, &joined);
        self.seen = self.seen.saturating_add(block.len() as u64);
        if self.clusters.len() > self.most() {
            self.total_cost += merge_down(&mut self.clusters, search, metric, self.m);
            self.facility_cost = (PRICE * self.total_cost / self.m as f64).min(f64::MAX);
        }
        self.total_cost = self.total_cost.min(f64::MAX);
    }
}
