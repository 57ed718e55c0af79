//! One parameter's posterior from GLLiM alone, in the units that users see.

use forward_models::ForwardModel;
use gmm::{Components, Marginal};

/// What a reported interval leaves on each side, and the normal score of its upper end.
pub(crate) const TAIL: f64 = 0.05;
const TAIL_SCORE: f64 = 1.6448536269514722;

/// With a forward model, the marginal is cut to the unit interval and read in physical units.
pub(crate) struct ParameterPosterior<'a> {
    marginal: Marginal,
    is_normal: bool,
    parameter: usize,
    forward: Option<&'a dyn ForwardModel>,
}

impl<'a> ParameterPosterior<'a> {
    pub fn new(
        components: &Components,
        parameter: usize,
        forward: Option<&'a dyn ForwardModel>,
    ) -> Self {
        let marginal = match forward {
            Some(_) => components.truncated_marginal(parameter, 0.0, 1.0),
            None => components.marginal(parameter),
        };
        Self {
            marginal,
            is_normal: forward.is_none() && components.weights().len() == 1,
            parameter,
            forward,
        }
    }

    /// A value of GLLiM's x in the units that users see.
    pub fn physical(&self, x: f64) -> f64 {
        self.forward
            .map_or(x, |model| model.to_physical(self.parameter, x))
    }

    pub fn mean_and_sd(&self) -> (f64, f64) {
        if self.forward.is_none() {
            return self.marginal.mean_and_sd();
        }
        let rule = self.marginal.gauss_rule();
        let rule = rule.map(|(node, weight)| (self.physical(node), weight));
        let mean: f64 = rule.iter().map(|(value, weight)| weight * value).sum();
        let squares = rule
            .iter()
            .map(|(value, weight)| weight * (value - mean).powi(2));
        (mean, squares.sum::<f64>().sqrt())
    }

    /// The ends of the central interval that leaves [`TAIL`] on each side.
    pub fn interval(&self) -> [f64; 2] {
        if self.is_normal {
            let (mean, sd) = self.mean_and_sd();
            return [mean - TAIL_SCORE * sd, mean + TAIL_SCORE * sd];
        }
        let [a, b] = [TAIL, 1.0 - TAIL].map(|level| self.physical(self.marginal.quantile(level)));
        // Physical units may run against the cube's.
        if a <= b { [a, b] } else { [b, a] }
    }

    /// The probability of the narrowest central interval that holds this value of GLLiM's x.
    pub fn level_of(&self, x: f64) -> f64 {
        (2.0 * self.marginal.cdf(x) - 1.0).abs()
    }
}
