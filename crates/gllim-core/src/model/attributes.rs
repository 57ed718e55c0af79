//! What a model has besides its components.

use std::ops::Range;

use covariance::{AnyCovariance, Covariance};
use serde::{Deserialize, Serialize};

use super::UsualDistances;
use crate::error::{expect_len, require};
use crate::{Error, Tied};

/// Weights may miss a total of 1 by this much, as after rounding to single precision.
pub(super) const WEIGHT_TOLERANCE: f64 = 1e-5;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Attributes {
    /// In an ensemble, each member's number of components.
    pub members: Vec<usize>,
    /// With Student tails, each component's ν.
    pub degrees_of_freedom: Vec<f64>,
    pub tied: Tied,
    /// Whether x is known to lie in the unit cube.
    pub in_unit_cube: bool,
    /// How many times a bound on χ² the distance of y may be, as the fit measured it.
    pub distance_allowance: Option<f64>,
    /// The power to which a posterior's weights are raised, if they were too sure of one solution.
    pub weight_power: Option<f64>,
    /// The distances beyond which a posterior is widened, if the allowance could hide noise.
    pub usual_distances: Option<UsualDistances>,
    /// What format version 2 had in their place. It is converted as a model is read.
    #[serde(skip_serializing)]
    pub scatter_allowance: Option<f64>,
    /// Each Γ before calibration widened it, and flattened the slopes to match.
    pub fitted_gammas: Vec<AnyCovariance>,
    /// Each Γ as calibration widened it, if a given L_w kept it from changing the components.
    pub widened_gammas: Vec<AnyCovariance>,
    /// What the fit chose for the model, or for each member of an ensemble that it chose to make.
    pub choices: Vec<Choice>,
}

/// What a fit may choose for one model.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Choice {
    pub components: usize,
    /// `None` for the number that the start's residuals suggest.
    pub hidden: Option<usize>,
    pub isotropic: bool,
    pub joint_start: bool,
    /// The share of each band's variance that is added to Σ after EM.
    pub smoothing: f64,
}

impl Attributes {
    pub(super) fn member_ranges(&self, components: usize) -> Vec<Range<usize>> {
        let sizes = match self.members.is_empty() {
            true => &[components][..],
            false => &self.members,
        };
        let range = |end: &mut usize, size: &usize| {
            let start = std::mem::replace(end, end.saturating_add(*size));
            Some(start..*end)
        };
        sizes.iter().scan(0, range).collect()
    }

    pub(super) fn check(&self, weights: &[f64], observed: usize) -> Result<(), Error> {
        let (members, degrees) = (self.member_ranges(weights.len()), &self.degrees_of_freedom);
        let listed = members.last().map_or(0, |last| last.end);
        expect_len("components in the members", weights.len(), listed)?;
        for member in &members {
            let total = weights[member.clone()].iter().sum::<f64>() * members.len() as f64;
            let is_whole = (total - 1.0).abs() <= WEIGHT_TOLERANCE;
            require(is_whole, "the sum of a member's Pi", "1", total)?;
        }
        if !degrees.is_empty() {
            expect_len("degrees of freedom", weights.len(), degrees.len())?;
        }
        for &value in degrees {
            let rule = "positive and at most 1e6";
            require(
                value > 0.0 && value <= 1e6,
                "degrees_of_freedom",
                rule,
                value,
            )?;
        }
        for gammas in [&self.fitted_gammas, &self.widened_gammas] {
            if !gammas.is_empty() {
                expect_len("calibrated Gammas", weights.len(), gammas.len())?;
            }
            for gamma in gammas {
                expect_len("dimensions in a calibrated Gamma", observed, gamma.dim())?;
            }
        }
        if let Some(power) = self.weight_power {
            require(
                (0.01..=1.0).contains(&power),
                "the weights' power",
                "from 0.01 to 1",
                power,
            )?;
        }
        if let Some(UsualDistances { typical, high }) = self.usual_distances {
            let (rise, rule) = (typical > 0.0 && typical <= high, "positive and rising");
            require(rise, "the usual distances", rule, typical)?;
        }
        (self.distance_allowance.into_iter())
            .try_for_each(|value| require(value > 0.0, "the allowance", "positive", value))
    }
}
