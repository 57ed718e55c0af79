//! Lloyd's iteration: move each centre to the mean of its points, then relabel the points.

use run_control::{Cancelled, Observer, for_each_chunk};
use vecmath::squared_distance;

use crate::groups::Groups;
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
        self.sums.move_centres(&mut self.centres);
        self.iterations += 1;
        // The centres leave their balls ever more slowly: regroup at iterations 1, 4, 16, …
        let due = self.iterations == 1 << (self.iterations.ilog2() & !1);
        if due && self.sample.len() >= FEWEST_GROUPED * self.centres.len() {
            self.groups = None;
            self.groups = Some(Groups::new(self.sample, &self.centres, &self.labels)?);
        }
        self.relabel(due)?;
        while self.revive_an_empty_cluster() {
            self.relabel(true)?;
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

    fn relabel(&mut self, sum_afresh: bool) -> Result<(), Cancelled> {
        let Self {
            sample,
            observer,
            centres,
            labels,
            sums,
            ..
        } = self;
        if let Some(groups) = &mut self.groups {
            let changes = groups.relabel(sample, centres, *observer)?;
            // Counts can be taken away exactly, which weights cannot.
            let amend = !sum_afresh && !sample.is_weighted() && changes.len() * 32 < labels.len();
            for (point, label) in changes {
                let old = std::mem::replace(&mut labels[point], label);
                if amend {
                    sums.add(centres, old as usize, sample.point(point), -1.0);
                    sums.add(centres, label as usize, sample.point(point), 1.0);
                }
            }
            if amend && !sums.has_lost_digits() {
                return Ok(());
            }
        } else {
            for_each_chunk(labels, SEARCH_BLOCK, |block, labels| {
                let start = block * SEARCH_BLOCK;
                let found = centres.nearest_each(sample.columns(start..start + labels.len()));
                for (label, nearest) in labels.iter_mut().zip(found) {
                    *label = nearest.index as u32;
                }
                observer.check()
            })?;
        }
        *sums = Sums::new(sample, centres, labels);
        Ok(())
    }

    /// Moves a centre that has no points, if there is one, onto the worst served point.
    fn revive_an_empty_cluster(&mut self) -> bool {
        let Some(empty) = self.sums.empty_cluster() else {
            return false;
        };
        let error = |point: usize| {
            let centre = self.centres.centre(self.labels[point] as usize);
            self.sample.weight(point) * squared_distance(self.sample.point(point), centre)
        };
        let errors = (0..self.sample.len()).map(|point| (point, error(point)));
        match errors.max_by(|a, b| a.1.total_cmp(&b.1)) {
            Some((worst, error)) if error > 0.0 => {
                self.centres.set(empty, self.sample.point(worst));
                true
            }
            _ => false,
        }
    }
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
