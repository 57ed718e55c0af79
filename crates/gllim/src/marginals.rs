//! One parameter's posterior from GLLiM alone, in the units that users see.

use forward_models::ForwardModel;
use gmm::{Components, Marginal};

/// With a forward model, the marginal is cut to the unit interval and read in physical units.
pub(crate) struct ParameterPosterior<'a> {
    marginal: Marginal,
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
        let rule = self
            .marginal
            .gauss_rule()
            .map(|(node, weight)| (self.physical(node), weight));
        let mean: f64 = rule.iter().map(|(value, weight)| weight * value).sum();
        let squares = rule
            .iter()
            .map(|(value, weight)| weight * (value - mean).powi(2));
        (mean, squares.sum::<f64>().sqrt())
    }

    /// The ends of the central interval that leaves `tail` on each side.
    pub fn interval(&self, tail: f64) -> [f64; 2] {
        let [a, b] = [tail, 1.0 - tail].map(|level| self.physical(self.marginal.quantile(level)));
        // Physical units may run against the cube's.
        if a <= b { [a, b] } else { [b, a] }
    }

    /// The probability of the narrowest central interval that holds this value of GLLiM's x.
    pub fn level_of(&self, x: f64) -> f64 {
        (2.0 * self.marginal.cdf(x) - 1.0).abs()
    }
}
