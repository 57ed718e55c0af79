//! The tests of many observations' residuals.

use vecmath::dot;
use vecmath::order::quantile;

use super::residuals::RowResiduals;
use crate::refinement::goodness::chance_of_more;

/// The chance that white noise fails one test.
const NOT_WHITE: f64 = 5e-5;
/// Residuals are systematic if a usual observation has this share of them in common with the others,
/// and this much more over its spare bands: with few, the edge of the model gives them a side.
const SYSTEMATIC_SHARE: [f64; 2] = [0.25, 0.5];
/// The test of a structure ends under this log likelihood ratio (Wald 1945), or if the observations'
/// own ratios have a smaller mean square than this, so that hundreds of them could not decide it.
const REFUTED: f64 = -3.0;
const LEAST_INFORMATION: f64 = 0.03;

#[derive(Clone, Copy)]
pub(super) enum Test {
    Systematic,
    /// For the kind of structure at this position of [`RowResiduals::log_ratios`].
    Structured(usize),
}

impl Test {
    pub const ALL: [Self; 3] = [Self::Systematic, Self::Structured(0), Self::Structured(1)];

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
            Self::Structured(kind) => are_structured(&passing, kind),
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

/// Whether most observations favour the strong structure of this kind over the weak one.
fn are_structured(rows: &[&RowResiduals], kind: usize) -> Option<bool> {
    let ratios = || rows.iter().filter_map(|row| Some(row.log_ratios?[kind]));
    let gain = quantile(ratios().map(|[weak, strong]| strong - weak), 0.5);
    // White noise passes a log likelihood ratio r with a chance under e⁻ʳ.
    let log_ratio: f64 = ratios().map(|[_, strong]| strong).sum();
    let information: f64 = ratios().map(|[_, strong]| strong * strong).sum();
    if 2 * ratios().count() <= rows.len()
        || information < LEAST_INFORMATION * rows.len() as f64
        || log_ratio < REFUTED
    {
        return Some(false);
    }
    (gain > 0.0 && log_ratio > -NOT_WHITE.ln()).then_some(true)
}
