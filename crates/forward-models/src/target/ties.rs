//! Equal values, which share one error.
//!
//! Where a flat stretch is rounded more coarsely than its noise, or clipped, every band has the same
//! error. Their mean is then known no better than one of them, and their scatter says nothing.

use inverse_problem::Row;
use vecmath::order::{quantile, sort_by_key};

use crate::draws::Points;

/// Equal values are no chance if there are so many of them, and one in so many bands, and half
/// of them follow another.
const MANY_TIES: [usize; 2] = [4, 8];
/// Noise averages the rounding out unless a value is over this many times as common as the two
/// next to it together.
const DOMINANT: usize = 2;
/// A value that noise moved by one step holds the scatter of about this many that it did not.
const BANDS_PER_STEP: usize = 4;
/// Rounding does not make values equal that differ by this many steps.
const BEYOND_ROUNDING: f64 = 2.0;
/// In squared steps. It is 1/12 on average.
const MOST_ROUNDING_VARIANCE: f64 = 0.2;
/// Fewer distinct values than this may be round because someone chose them.
const LEAST_DISTINCT: usize = 4;
/// Rounded values that were saved in single precision are whole to within this.
const WHOLE: f64 = 1e-3;

#[derive(Default)]
pub(crate) struct Ties {
    /// The bands at or next to each common value.
    groups: Vec<Vec<usize>>,
    /// The least difference between two values.
    step: f64,
    /// How many bands say nothing of the errors' size.
    pub surplus: usize,
}

impl Ties {
    /// Zeros are left out, since a row of low counts has as many.
    pub fn of(row: &Row) -> Self {
        let value = |band: usize| row.bands[band].value;
        let mut order: Vec<usize> = (0..row.bands.len()).collect();
        sort_by_key(&mut order, |&band| value(band));
        let levels: Vec<&[usize]> = order.chunk_by(|&a, &b| value(a) == value(b)).collect();
        if !may_be_rounded(row, levels.len()) {
            return Self::default();
        }
        let gap = |pair: &[&[usize]]| value(pair[1][0]) - value(pair[0][0]);
        let step = levels.windows(2).map(gap).fold(f64::INFINITY, f64::min);
        let (least, mut first_free) = (MANY_TIES[0].max(order.len() / MANY_TIES[1]), 0);
        let mut ties = Self {
            step,
            ..Self::default()
        };
        for (index, equal) in levels.iter().enumerate() {
            if index < first_free || equal.len() < least || value(equal[0]) == 0.0 {
                continue;
            }
            let follows = |&&band: &&usize| band > 0 && value(band - 1) == value(band);
            let is_flat = 2 * equal.iter().filter(follows).count() >= equal.len();
            let end = levels.len().min(index + 2);
            let near = levels[first_free.max(index.saturating_sub(1))..end].concat();
            let is_near = |&band: &usize| (value(band) - value(equal[0])).abs() < 1.5 * step;
            let group: Vec<usize> = near.into_iter().filter(is_near).collect();
            let moved = group.len() - equal.len();
            if is_flat && equal.len() > DOMINANT * moved {
                ties.surplus += (equal.len() - 1).saturating_sub(BANDS_PER_STEP * moved);
                first_free = end - usize::from(levels[end - 1].iter().all(|band| !is_near(band)));
                ties.groups.push(group);
            }
        }
        ties
    }

    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    pub fn bands(&self) -> impl Iterator<Item = usize> {
        self.groups.iter().flatten().copied()
    }

    /// Whether there are ties, and errors of this variance may come from their rounding alone.
    pub fn explain(&self, variance: f64) -> bool {
        !self.is_empty() && variance < MOST_ROUNDING_VARIANCE * self.step * self.step
    }

    /// Whether the `fitted` values vary where the observed ones do not, as when those were clipped.
    pub fn are_missed_by(&self, fitted: &[f64]) -> bool {
        self.groups.iter().any(|bands| {
            let quartile = |at| quantile(bands.iter().map(|&band| fitted[band]), at);
            quartile(0.75) - quartile(0.25) > BEYOND_ROUNDING * self.step
        })
    }

    /// Makes residuals independent that have the covariance I + 11ᵀ within each group. They have an
    /// axis for each band.
    pub fn whiten(&self, residuals: &mut Points) {
        for bands in &self.groups {
            let count = bands.len() as f64;
            let share = (1.0 - (count + 1.0).sqrt().recip()) / count;
            let mut common = vec![0.0; residuals.len()];
            for &band in bands {
                vecmath::add_scaled(&mut common, share, residuals.axis(band));
            }
            for &band in bands {
                vecmath::add_scaled(residuals.axis_mut(band), -1.0, &common);
            }
        }
    }

    /// Half the log determinant of that covariance.
    pub fn log_volume(&self) -> f64 {
        let of_group = |bands: &Vec<usize>| 0.5 * (bands.len() as f64).ln_1p();
        self.groups.iter().map(of_group).sum()
    }
}

/// Under a noise that was given, only values that end at a decimal place above it were rounded.
/// Others that are equal were simulated without their noise.
fn may_be_rounded(row: &Row, distinct: usize) -> bool {
    let noise = (row.bands.iter()).fold(0.0, |most, band| band.level.max(most));
    let place = 10f64.powf(noise.log10().ceil());
    let is_whole = |count: f64| (count - count.round()).abs() < WHOLE;
    let is_rounded = || (row.bands.iter()).all(|band| is_whole(band.value / place));
    noise == 0.0 || (distinct >= LEAST_DISTINCT && is_rounded())
}
