//! Lloyd's iteration: move each centre to the mean of its points, then relabel the points.

use faer::MatRef;
use run_control::{Cancelled, Observer, map_blocks};

use crate::groups::{Change, Groups};
use crate::sample::Sample;
use crate::sums::Sums;
use crate::{Clustering, NearestCentres};

/// With fewer points per cluster, balls would be mostly padding.
const FEWEST_GROUPED: usize = 32;
/// The points in one thread's task when every centre is searched.
const SEARCH_BLOCK: usize = 1024;

/// Centres, with labels and sums that agree with them.
pub(crate) struct Lloyd<'a> {
    sample: &'a Sample<'a>,
    observer: &'a dyn Observer,
    centres: NearestCentres,
    labels: Vec<u32>,
    sums: Sums,
    /// The clusters whose points have changed. The other centres could only move by rounding.
    changed: Vec<bool>,
    groups: Option<Groups>,
    iterations: usize,
}

impl<'a> Lloyd<'a> {
    pub fn new(
        sample: &'a Sample,
        centres: NearestCentres,
        labels: Vec<u32>,
        observer: &'a dyn Observer,
    ) -> Self {
        let sums = Sums::new(sample, &centres, &labels);
        Self {
            sample,
            observer,
            changed: vec![true; centres.len()],
            centres,
            labels,
            sums,
            groups: None,
            iterations: 0,
        }
    }

    pub fn iterations(&self) -> usize {
        self.iterations
    }

    pub fn mse(&self) -> f64 {
        self.sums.mse()
    }

    pub fn step(&mut self) -> Result<(), Cancelled> {
        let moved = self.sums.move_centres(&mut self.centres, &self.changed);
        self.changed.fill(false);
        self.iterations += 1;
        // The centres leave their balls ever more slowly: regroup at iterations 1, 4, 16, …
        let due = self.iterations == 1 << (self.iterations.ilog2() & !1);
        if due && self.sample.len() >= FEWEST_GROUPED * self.centres.len() {
            self.groups = None;
            self.groups = Some(Groups::new(self.sample, &self.centres, &self.labels)?);
        }
        self.relabel(&moved, due)?;
        while let Some(revived) = self.revive_an_empty_cluster() {
            self.relabel(&[revived], true)?;
        }
        Ok(())
    }

    pub fn finish(self, converged: bool) -> Clustering {
        Clustering {
            centres: self.centres.centres().to_owned(),
            labels: self.labels.iter().map(|&label| label as usize).collect(),
            mse: Sums::new(self.sample, &self.centres, &self.labels).mse(),
            iterations: self.iterations,
            converged,
        }
    }

    fn relabel(&mut self, moved: &[usize], sum_afresh: bool) -> Result<(), Cancelled> {
        let (sample, centres) = (self.sample, &self.centres);
        let changes = match &mut self.groups {
            Some(groups) => groups.relabel(sample, centres, self.observer)?,
            None => changes_after_moves(sample, centres, moved, &self.labels, self.observer)?,
        };
        for &Change { point, old, new } in &changes {
            self.labels[point] = new;
            (self.changed[old as usize], self.changed[new as usize]) = (true, true);
        }
        // Counts can be taken away exactly, which weights cannot.
        if !sum_afresh && !sample.is_weighted() && changes.len() * 16 < sample.len() {
            self.sums.amend(sample, centres, &changes);
            if !self.sums.has_lost_digits() {
                return Ok(());
            }
        }
        self.sums = Sums::new(sample, centres, &self.labels);
        Ok(())
    }

    /// Moves a centre that has no points, if there is one, onto the worst served point.
    fn revive_an_empty_cluster(&mut self) -> Option<usize> {
        let empty = self.sums.empty_cluster()?;
        let error = |point: usize| {
            let label = self.labels[point] as usize;
            self.sample.weight(point)
                * self
                    .centres
                    .squared_distance(label, self.sample.point(point))
        };
        let errors = (0..self.sample.len()).map(|point| (point, error(point)));
        let (worst, _) = errors
            .max_by(|a, b| a.1.total_cmp(&b.1))
            .filter(|worst| worst.1 > 0.0)?;
        self.centres.set(empty, self.sample.point(worst));
        Some(empty)
    }
}

/// Some of the centres, in the order of their labels.
struct Subset {
    labels: Vec<usize>,
    centres: NearestCentres,
}

impl Subset {
    fn new(all: &NearestCentres, labels: Vec<usize>) -> Self {
        let mut centres = NearestCentres::new(all.centres().nrows());
        labels
            .iter()
            .for_each(|&label| centres.push(all.centre(label)));
        Self { labels, centres }
    }

    /// Each point's squared distance to the nearest, and its label: lower pairs win.
    fn nearest_each(&self, points: MatRef<f64>) -> Vec<(f64, usize)> {
        let label = |index: usize| self.labels.get(index).copied().unwrap_or(usize::MAX);
        let found = self.centres.nearest_each(points).into_iter();
        found
            .map(|nearest| (nearest.squared_distance, label(nearest.index)))
            .collect()
    }
}

/// The new labels, without balls. A point whose centre stood still can only be won by one that moved.
fn changes_after_moves(
    sample: &Sample,
    centres: &NearestCentres,
    moved: &[usize],
    labels: &[u32],
    observer: &dyn Observer,
) -> Result<Vec<Change>, Cancelled> {
    let mut is_still = vec![true; centres.len()];
    moved.iter().for_each(|&label| is_still[label] = false);
    let still = Subset::new(
        centres,
        (0..centres.len())
            .filter(|&label| is_still[label])
            .collect(),
    );
    let moved = Subset::new(centres, moved.to_vec());
    let changes = map_blocks(labels.len(), SEARCH_BLOCK, |block| {
        let (start, labels) = (block.start, &labels[block.clone()]);
        let rivals = moved.nearest_each(sample.columns(block));
        let mut adrift = Vec::new();
        for (point, &label) in (start..).zip(labels) {
            if !is_still[label as usize] {
                adrift.extend_from_slice(sample.point(point));
            }
        }
        let adrift = MatRef::from_column_major_slice(
            &adrift,
            sample.dimension,
            adrift.len() / sample.dimension,
        );
        let mut nearest_still = still.nearest_each(adrift).into_iter();
        let mut changes = Vec::new();
        for (point, (&old, rival)) in (start..).zip(labels.iter().zip(rivals)) {
            let own = old as usize;
            let other = match is_still[own] {
                true => (centres.squared_distance(own, sample.point(point)), own),
                false => nearest_still.next().expect("one for each point adrift"),
            };
            let new = if rival < other { rival.1 } else { other.1 } as u32;
            if new != old {
                changes.push(Change { point, old, new });
            }
        }
        observer.check().map(|()| changes)
    })?;
    Ok(changes.concat())
}

#[cfg(test)]
mod tests {
    use faer::mat;
    use run_control::Silent;

    use super::*;

    #[test]
    fn an_emptied_cluster_takes_the_worst_served_point() {
        // The middle cluster loses both its points once the outer centres move in.
        let points = mat![[-1.2, -1.0, 1.0, 1.4]];
        let sample = Sample::new(points.as_ref(), None);
        let centres = NearestCentres::from_centres(mat![[-2.2, 0.0, 2.2]].as_ref());
        let mut lloyd = Lloyd::new(&sample, centres, vec![0, 1, 1, 2], &Silent);
        lloyd.step().unwrap();
        assert_eq!(lloyd.finish(false).labels, [0, 0, 1, 2]);
    }
}
