//! Mini-batch k-means (Sculley 2010).

use faer::{Mat, MatRef};
use kmeans::KMeans;
use run_control::{Observer, Quiet, Silent};
use serde::{Deserialize, Serialize};

use super::clusters::Clusters;
use super::search::{Metric, Search};
use crate::batch::{self, BLOCK, Scattered};
use crate::error::not_zero;
use crate::points::Points;
use crate::{Error, OnlineSelector, OnlineState};

/// The first centres are placed among up to this many points each, when a batch has them.
const SEEDING_POINTS: usize = 3;
const SEEDING_ITERATIONS: usize = 2;

/// Moves the nearest centre towards each point, by one over the number of points that it has had.
///
/// Until there are m different points, they are the centres. The batch that brings more places
/// the centres by k-means++, and counts like any other. Centres slow down as they age, so for a
/// stream that moves, use [`StreamKMeans`](crate::StreamKMeans).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Webscale {
    m: usize,
}

impl Webscale {
    /// The selector of `m` centres.
    pub fn new(m: usize) -> Result<Self, Error> {
        not_zero("m", m).map(|m| Self { m })
    }
}

impl OnlineSelector for Webscale {
    type State = WebscaleState;

    /// Each given point counts once. There may be at most m.
    fn start_from(&self, points: MatRef<'_, f64>, seed: u64) -> Result<WebscaleState, Error> {
        WebscaleState::try_from(Saved {
            m: self.m,
            clusters: Clusters::of(points)?,
            seed,
            seen: 0,
        })
    }
}

/// The state of [`Webscale`].
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Saved")]
pub struct WebscaleState {
    saved: Saved,
    search: Search,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Saved {
    m: usize,
    clusters: Clusters,
    seed: u64,
    seen: u64,
}

impl TryFrom<Saved> for WebscaleState {
    type Error = Error;

    fn try_from(saved: Saved) -> Result<Self, Error> {
        saved.clusters.check(not_zero("m", saved.m)?)?;
        let search = Search::new(&Metric::new(None), &saved.clusters.centres);
        Ok(Self { saved, search })
    }
}

crate::saved::is_its_saved_part!(WebscaleState);

impl OnlineState for WebscaleState {
    fn dimension(&self) -> usize {
        self.saved.clusters.centres.dimension()
    }

    fn seen(&self) -> u64 {
        self.saved.seen
    }

    fn points(&self) -> Result<Mat<f64>, Error> {
        self.saved.clusters.listed()
    }

    fn update_observed(
        &mut self,
        batch: MatRef<'_, f64>,
        observer: &dyn Observer,
    ) -> Result<(), Error> {
        batch::check(batch, self.dimension(), None)?;
        let order = Scattered::new(batch);
        // Only a long batch is learnt by a copy, and so can be cancelled half way.
        let quiet = Quiet(if batch.ncols() > BLOCK {
            observer
        } else {
            &Silent
        });
        batch::feed(self, batch.ncols(), observer, |state, left| {
            let (m, waiting) = (state.saved.m, state.saved.clusters.len() < state.saved.m);
            let length = if waiting {
                m.saturating_mul(SEEDING_POINTS)
            } else {
                0
            };
            let block = order.take(left, length.max(BLOCK));
            if !waiting {
                state.step(&block);
            } else if state.saved.clusters.len() + block.len() <= m {
                state.gather(&block, &quiet)?;
            } else {
                // Clustering may refuse the points.
                let mut copy = state.clone();
                copy.gather(&block, &quiet)?;
                *state = copy;
            }
            state.saved.seen = state.saved.seen.saturating_add(block.len() as u64);
            Ok(block.len())
        })
    }
}

impl WebscaleState {
    /// Sculley's step: every point finds its centre before any centre moves.
    fn step(&mut self, block: &Points) {
        let (metric, clusters) = (Metric::new(None), &mut self.saved.clusters);
        let found = self.search.nearest_each(&metric, block);
        let labels: Vec<usize> = found.iter().map(|nearest| nearest.index).collect();
        for (point, &label) in block.iter().zip(&labels) {
            clusters.absorb(label, point, 1.0);
        }
        self.search.refresh(&metric, &clusters.centres, &labels);
    }

    /// Makes each new point a centre, then clusters the centres if there are too many.
    fn gather(&mut self, block: &Points, observer: &dyn Observer) -> Result<(), Error> {
        let (
            metric,
            Saved {
                m, clusters, seed, ..
            },
        ) = (Metric::new(None), &mut self.saved);
        for point in block.iter() {
            let nearest = self.search.nearest_from(&metric, 0, point);
            if nearest.squared_distance == 0.0 {
                clusters.counts[nearest.index] += 1.0;
            } else {
                observer.check()?;
                self.search.set(&metric, clusters.len(), point);
                clusters.open(point);
            }
        }
        if clusters.len() <= *m {
            return Ok(());
        }
        let kmeans = KMeans::new(*m)
            .seed(*seed)
            .max_iterations(SEEDING_ITERATIONS);
        let labels = kmeans
            .weights(&clusters.counts)
            .fit(clusters.centres.view(), observer)?
            .labels;
        let mut merged = Clusters::of(block.view().subcols(0, 0))?;
        let mut places = vec![None; *m];
        for ((point, &count), label) in clusters.centres.iter().zip(&clusters.counts).zip(labels) {
            match places[label] {
                Some(place) => merged.absorb(place, point, count),
                None => {
                    places[label] = Some(merged.len());
                    merged.centres.push(point);
                    merged.counts.push(count);
                }
            }
        }
        self.search = Search::new(&metric, &merged.centres);
        *clusters = merged;
        Ok(())
    }
}
