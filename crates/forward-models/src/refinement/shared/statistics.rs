//! The tests of many observations' residuals.

use vecmath::dot;
use vecmath::order::quantile;

use super::faults::Support;
use super::residuals::RowResiduals;
use crate::refinement::goodness::chance_of_more;

/// The chance that white noise fails one test.
const NOT_WHITE: f64 = 5e-5;
/// Residuals are systematic if a usual observation has this share of them in common with the others,
/// and this much more over its spare bands: with few, the edge of the model gives them a side.
const SYSTEMATIC_SHARE: [f64; 2] = [0.25, 0.5];
/// The test of a fault ends under this log likelihood ratio (Wald 1945), or if the observations'
/// own ratios have a smaller mean square than this, so that hundreds of them could not decide it.
const REFUTED: f64 = -3.0;
const LEAST_INFORMATION: f64 = 0.03;
/// Observations that pass their own tests are few if they are under one in this many.
const FEW_PASSING: usize = 8;

#[derive(Clone, Copy)]
pub(super) enum Test {
    Systematic,
    /// The one at this position of [`RowResiduals::support`].
    Fault(usize),
}

impl Test {
    pub const ALL: [Self; 5] = [
        Self::Systematic,
        Self::Fault(0),
        Self::Fault(1),
        Self::Fault(2),
        Self::Fault(3),
    ];

    /// Whether the observations share the pattern; `None` if more of them are needed to tell.
    ///
    /// Its size is the median over those that pass their own tests, so that bad observations do not
    /// condemn good ones.
    pub fn answer(self, rows: &[RowResiduals]) -> Option<bool> {
        let passing: Vec<&RowResiduals> = rows.iter().filter(|row| !row.patterned).collect();
        passing.first()?;
        match self {
            // Errors that were given may be meant to cover a systematic part.
            Self::Systematic if passing.iter().any(|row| row.stated) => Some(false),
            Self::Systematic => are_systematic(rows, &passing),
            Self::Fault(kind) => are_faulty(rows, &passing, kind),
        }
    }
}

/// Whether the same bands are too high in most observations.
fn are_systematic(rows: &[RowResiduals], passing: &[&RowResiduals]) -> Option<bool> {
    let products = |row: &RowResiduals| -> Vec<f64> {
        let others = rows.iter().filter(|other| !std::ptr::eq(*other, row));
        others
            .map(|other| dot(&row.direction, &other.direction))
            .collect()
    };
    let excess = |row: &&RowResiduals| {
        let share = products(row).iter().sum::<f64>() / (rows.len() - 1).max(1) as f64;
        share / (SYSTEMATIC_SHARE[0] + SYSTEMATIC_SHARE[1] / row.spare_bands as f64)
    };
    let excess = quantile(passing.iter().map(excess), 0.5);
    // Rayleigh's test, in as many dimensions as the directions fill.
    let all: Vec<f64> = rows.iter().flat_map(products).collect();
    let freedom = (all.len() as f64 / dot(&all, &all)).floor().max(1.0);
    let score = all.iter().sum::<f64>() / dot(&all, &all).sqrt();
    let chance = chance_of_more(freedom + score * freedom.sqrt(), freedom as usize);
    (excess < 0.5 || (excess > 1.0 && chance < NOT_WHITE)).then_some(excess > 1.0)
}

/// Whether most observations have a strong fault of this kind.
fn are_faulty(rows: &[RowResiduals], passing: &[&RowResiduals], kind: usize) -> Option<bool> {
    let counted: Vec<Support> = passing.iter().filter_map(|row| row.support[kind]).collect();
    // Where nearly all are misfits by themselves, the rest are too few to be significant alone.
    let ratios: Vec<f64> = match rows.len() > FEW_PASSING * passing.len() {
        true => Vec::from_iter(
            rows.iter()
                .filter_map(|row| Some(row.support[kind]?.log_ratio)),
        ),
        false => counted.iter().map(|row| row.log_ratio).collect(),
    };
    // White noise passes a log likelihood ratio r with a chance under e⁻ʳ.
    let log_ratio: f64 = ratios.iter().sum();
    if 2 * counted.len() <= passing.len()
        || dot(&ratios, &ratios) < LEAST_INFORMATION * ratios.len() as f64
        || log_ratio < REFUTED
    {
        return Some(false);
    }
    let mostly_strong = 2 * counted.iter().filter(|row| row.is_strong).count() > counted.len();
    (mostly_strong && log_ratio > -NOT_WHITE.ln()).then_some(true)
}
