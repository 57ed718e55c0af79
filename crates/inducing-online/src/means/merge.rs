//! Merging centres into their nearest neighbours, cheapest first.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use kmeans::Nearest;

use super::clusters::Clusters;
use super::search::{Metric, Search};

/// Merges until `target` centres are left, and returns the rise in the sum of squared distances.
pub(super) fn merge_down(
    clusters: &mut Clusters,
    search: &mut Search,
    metric: &Metric<'_>,
    target: usize,
) -> f64 {
    let count = clusters.len();
    let neighbours = search.nearest_others(metric, &clusters.centres);
    let mut merger = Merger {
        clusters,
        search,
        metric,
        kept: vec![true; count],
        changed_at: vec![0; count],
        merges: 0,
    };
    let offer = |(centre, nearest)| Reverse(merger.offer(centre, nearest));
    let mut offers: BinaryHeap<_> = neighbours.into_iter().enumerate().map(offer).collect();
    let mut rise = 0.0;
    while count - merger.merges > target {
        let Reverse(offer) = offers.pop().expect("each centre left has an offer");
        if !merger.kept[offer.centre] {
            continue;
        }
        if merger.changed_at[offer.centre].max(merger.changed_at[offer.partner]) <= offer.made_at {
            merger.merge(offer.centre, offer.partner);
            rise += f64::from_bits(offer.cost_bits);
        } else {
            let point = merger.clusters.centres.get(offer.centre);
            let nearest = merger.search.nearest_other(metric, offer.centre, point);
            offers.push(Reverse(merger.offer(offer.centre, nearest)));
        }
    }

    let mut kept = merger.kept.iter();
    merger
        .clusters
        .counts
        .retain(|_| kept.next() == Some(&true));
    merger.clusters.centres = merger.clusters.centres.filtered(&merger.kept);
    *search = Search::new(metric, &clusters.centres);
    rise
}

/// A centre's way to disappear.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Offer {
    /// Costs are not negative, so their bits are in the same order.
    cost_bits: u64,
    centre: usize,
    partner: usize,
    /// The number of merges before it.
    made_at: usize,
}

struct Merger<'a> {
    clusters: &'a mut Clusters,
    search: &'a mut Search,
    metric: &'a Metric<'a>,
    kept: Vec<bool>,
    changed_at: Vec<usize>,
    merges: usize,
}

impl Merger<'_> {
    fn offer(&self, centre: usize, nearest: Nearest) -> Offer {
        // When every distance overflows, the search may name a hidden centre.
        let is_other = |&other: &usize| other != centre && self.kept[other];
        let mut others = [nearest.index].into_iter().chain(0..self.kept.len());
        let partner = others
            .find(is_other)
            .expect("at least two centres are left");
        let (own, theirs) = (self.clusters.counts[centre], self.clusters.counts[partner]);
        let weight = if self.search.suits_means() {
            own * theirs / (own + theirs)
        } else {
            own
        };
        Offer {
            cost_bits: (weight * nearest.squared_distance).to_bits(),
            centre,
            partner,
            made_at: self.merges,
        }
    }

    fn merge(&mut self, centre: usize, partner: usize) {
        let count = self.clusters.counts[centre];
        if self.search.suits_means() {
            let point = self.clusters.centres.get(centre).to_vec();
            self.clusters.absorb(partner, &point, count);
            self.search
                .set(self.metric, partner, self.clusters.centres.get(partner));
        } else {
            self.clusters.counts[partner] += count;
        }
        self.search.hide(centre);
        self.kept[centre] = false;
        self.merges += 1;
        (self.changed_at[centre], self.changed_at[partner]) = (self.merges, self.merges);
    }
}
