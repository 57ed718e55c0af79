//! Equal values, which share one error.
//!
//! Where a flat stretch is rounded more coarsely than its noise, or clipped, every band has nearly the
//! same error. Their mean is then known no better than one of them, and their scatter says nothing.

use std::f64::consts::{PI, TAU};

use inverse_problem::{Band, Row, normal};
use vecmath::order::{quantile, sort_by_key};

use crate::draws::Points;

/// Equal values are no chance if there are so many of them, and one in so many bands, and half
/// of them follow another.
const MANY_TIES: [usize; 2] = [4, 8];
/// A run of equal values goes on across so many other bands, or one in so many of its own.
const LONGEST_GAP: [usize; 2] = [3, 8];
/// One in so many bands at each end of a run may flicker because the signal leaves it.
const END_OF_RUN: usize = 8;
/// A shared error is ignored unless it adds this share to the variance of its bands' mean.
const LEAST_EFFECT: f64 = 0.5;
/// The terms of the error that a group shares: a constant, and cosines.
const TERMS: usize = 8;
/// A signal may slide by up to a step beneath equal values. This is the variance of the first cosine,
/// over that of the constant.
const SLIDE: f64 = 2.0;
/// A value that noise moved by one step holds the scatter of about this many that it did not.
const BANDS_PER_STEP: usize = 4;
/// Rounding does not make values equal that differ by this many steps.
const BEYOND_ROUNDING: f64 = 2.0;
/// In squared steps. It is 1/12 on average.
const MOST_ROUNDING_VARIANCE: f64 = 0.2;
/// A noise does not move a rounded value by a step that is this many times as large.
const MOST_FLICKER: f64 = 6.0;
/// Fewer distinct values than this may be round because someone chose them.
const LEAST_DISTINCT: usize = 4;
/// They are taken to be so if the noise is this share of their last place, and would have moved them.
const MOVING_NOISE: f64 = 0.45;
/// Rounded values that were saved in single precision are whole to within this.
const WHOLE: f64 = 1e-3;

struct Group {
    /// In order, the bands that hold a common value, and those among them that are a step from it.
    bands: Vec<usize>,
    /// Orthonormal vectors over them, each with the residuals' variance along it.
    terms: Vec<(Vec<f64>, f64)>,
}

impl Group {
    /// `shared` is the variance of the constant term, over that of a band's own error. Those of the
    /// cosines fall as a random walk's do.
    fn new(bands: Vec<usize>, shared: f64) -> Self {
        let count = bands.len() as f64;
        let term = |order: usize| {
            let frequency = PI * order as f64 / count;
            let (mean_square, share) = match order {
                0 => (1.0, 1.0),
                _ => (0.5, SLIDE / order.pow(2) as f64),
            };
            let norm = (mean_square * count).sqrt();
            let cosine = (0..bands.len()).map(|at| (frequency * (at as f64 + 0.5)).cos() / norm);
            (cosine.collect(), 1.0 + share * shared * count)
        };
        let terms = (0..bands.len().min(TERMS)).map(term).collect();
        Self { bands, terms }
    }
}

#[derive(Default)]
pub(crate) struct Ties {
    groups: Vec<Group>,
    /// The least difference between two values.
    pub step: f64,
    /// How many bands say nothing of the errors' size.
    pub surplus: usize,
}

impl Ties {
    /// Zeros are left out, since a row of low counts has as many.
    pub fn of(row: &Row) -> Self {
        let value = |band: usize| row.bands[band].value;
        let mut order: Vec<usize> = (0..row.bands.len()).collect();
        // The sort is stable, so each level has its bands in order.
        sort_by_key(&mut order, |&band| value(band));
        let mut levels: Vec<&[usize]> = order.chunk_by(|&a, &b| value(a) == value(b)).collect();
        let gap = |pair: &[&[usize]]| value(pair[1][0]) - value(pair[0][0]);
        let step = levels.windows(2).map(gap).fold(f64::INFINITY, f64::min);
        if !may_be_rounded(row, levels.len(), step) {
            return Self::default();
        }
        let mut ties = Self {
            step,
            ..Self::default()
        };
        levels.retain(|equal| equal.len() >= MANY_TIES[0] && value(equal[0]) != 0.0);
        levels.sort_by_key(|equal| std::cmp::Reverse(equal.len()));
        let (mut is_free, mut shared) = (vec![true; order.len()], 0.0);
        for equal in levels {
            let equal = Vec::from_iter(equal.iter().copied().filter(|&band| is_free[band]));
            let following = equal.windows(2).filter(|pair| pair[0] + 1 == pair[1]);
            if equal.len() < MANY_TIES[0] || 2 * following.count() < equal.len() {
                continue;
            }
            let steps = |band: usize| ((value(band) - value(equal[0])) / step).round();
            let runs = runs(&equal, |band| is_free[band] && steps(band).abs() <= 1.0);
            let group = runs.concat();
            // The commonest value tells the noise, which is the same at the others.
            if ties.is_empty() {
                let inner = runs.iter().flat_map(|run| {
                    let end = run.len() / END_OF_RUN;
                    run[end..run.len() - end].iter().map(|&band| steps(band))
                });
                shared = shared_variance(&Vec::from_iter(inner));
                let is_rare = equal.len() < order.len() / MANY_TIES[1];
                if is_rare || shared * (group.len() as f64) < LEAST_EFFECT {
                    break;
                }
            }
            let moved = group.len() - equal.len();
            ties.surplus += (equal.len() - 1).saturating_sub(BANDS_PER_STEP * moved);
            group.iter().for_each(|&band| is_free[band] = false);
            ties.groups.push(Group::new(group, shared));
        }
        ties
    }

    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    pub fn bands(&self) -> impl Iterator<Item = usize> {
        self.groups.iter().flat_map(|group| &group.bands).copied()
    }

    /// Whether there are ties, and errors of this variance may come from their rounding alone.
    pub fn explain(&self, variance: f64) -> bool {
        !self.is_empty() && variance < MOST_ROUNDING_VARIANCE * self.step * self.step
    }

    /// Whether the `fitted` values vary where the observed ones do not, as when those were clipped.
    pub fn are_missed_by(&self, fitted: &[f64]) -> bool {
        self.groups.iter().any(|Group { bands, .. }| {
            let quartile = |at| quantile(bands.iter().map(|&band| fitted[band]), at);
            quartile(0.75) - quartile(0.25) > BEYOND_ROUNDING * self.step
        })
    }

    /// Makes residuals independent, by shrinking their part along each term of a shared error. They
    /// have an axis for each band.
    pub fn whiten(&self, residuals: &mut Points) {
        for Group { bands, terms } in &self.groups {
            for (cosine, variance) in terms {
                let mut part = vec![0.0; residuals.len()];
                for (&band, &weight) in bands.iter().zip(cosine) {
                    vecmath::add_scaled(&mut part, weight, residuals.axis(band));
                }
                let change = variance.sqrt().recip() - 1.0;
                for (&band, &weight) in bands.iter().zip(cosine) {
                    vecmath::add_scaled(residuals.axis_mut(band), change * weight, &part);
                }
            }
        }
    }

    /// Half the log determinant of the residuals' covariance.
    pub fn log_volume(&self) -> f64 {
        let terms = self.groups.iter().flat_map(|group| &group.terms);
        terms.map(|(_, variance)| 0.5 * variance.ln()).sum()
    }
}

/// The stretches that `equal` bands span. They take in the bands between that are `near`, since to leave
/// those out would pick bands by their errors.
fn runs(equal: &[usize], near: impl Fn(usize) -> bool) -> Vec<Vec<usize>> {
    let gap = LONGEST_GAP[0].max(equal.len() / LONGEST_GAP[1]);
    let span = |run: &[usize]| {
        (run[0]..=run[run.len() - 1])
            .filter(|&band| near(band))
            .collect()
    };
    equal.chunk_by(|a, b| b - a <= gap + 1).map(span).collect()
}

/// The variance of the error that a flat stretch shares, over a band's own, from the `steps` that its
/// values are above the commonest.
///
/// A noise of σ steps shrinks the mean error of rounding by exp(−2π²σ²) (Widrow, Kollár and Liu 1996), and
/// values that moved both ways tell σ. Those that moved one way show the level to be that much nearer an edge.
fn shared_variance(steps: &[f64]) -> f64 {
    let share = |way| steps.iter().filter(|&&step| step == way).count() as f64 / steps.len() as f64;
    let (up, down) = (share(1.0), share(-1.0));
    let noise = match up > 0.0 && down > 0.0 {
        true => (normal::quantile(up) + normal::quantile(down)).recip(),
        false => 0.0,
    };
    let reach = (1.0 - 2.0 * (up - down).abs()).max(0.0);
    let scatter = up + down - (up - down).powi(2);
    reach * reach * (-(TAU * noise).powi(2)).exp() / (12.0 * scatter).max(1.0)
}

/// Under a noise that was given, values were rounded if they flicker, or end at a decimal place above it.
/// Others that are equal were simulated without their noise.
fn may_be_rounded(row: &Row, distinct: usize, step: f64) -> bool {
    let noise = (row.bands.iter()).fold(0.0, |most, band| band.level.max(most));
    let place = 10f64.powf(noise.log10().ceil());
    let is_whole = |count: f64| (count - count.round()).abs() < WHOLE;
    let is_rounded = || (row.bands.iter()).all(|band| is_whole(band.value / place));
    let flickers = |three: &[Band]| {
        let moved = (three[1].value - three[0].value).abs();
        three[0].value == three[2].value && (moved / step).round() == 1.0
    };
    noise == 0.0
        || (step < MOST_FLICKER * noise && row.bands.windows(3).any(flickers))
        || ((distinct >= LEAST_DISTINCT || noise < MOVING_NOISE * place) && is_rounded())
}
