//! One parameter's posterior from GLLiM alone, in the units that users see.

use std::cell::OnceCell;

use forward_models::ForwardModel;
use gmm::{Components, Marginal};

/// What a reported interval leaves on each side, and the normal score of its upper end.
pub(crate) const TAIL: f64 = 0.05;
const TAIL_SCORE: f64 = 1.6448536269514722;

/// With a forward model, the marginal is cut to the unit interval and read in physical units.
pub(crate) struct ParameterPosterior<'a> {
    components: &'a Components,
    parameter: usize,
    forward: Option<&'a dyn ForwardModel>,
    marginal: OnceCell<Marginal>,
}

impl<'a> ParameterPosterior<'a> {
    pub fn new(
        components: &'a Components,
        parameter: usize,
        forward: Option<&'a dyn ForwardModel>,
    ) -> Self {
        Self {
            components,
            parameter,
            forward,
            marginal: OnceCell::new(),
        }
    }

    fn marginal(&self) -> &Marginal {
        self.marginal.get_or_init(|| match self.forward {
            Some(_) => self.components.truncated_marginal(self.parameter, 0.0, 1.0),
            None => self.components.marginal(self.parameter),
        })
    }

    /// A value of GLLiM's x in the units that users see.
    pub fn physical(&self, x: f64) -> f64 {
        self.forward
            .map_or(x, |model| model.to_physical(self.parameter, x))
    }

    pub fn mean_and_sd(&self) -> (f64, f64) {
        if self.forward.is_none() {
            let (i, on_diagonal) = (self.parameter, self.parameter * (self.components.dim() + 1));
            let parts = self.components.iter();
            let mean: f64 = parts.clone().map(|(weight, at, _)| weight * at[i]).sum();
            let squares = parts.map(|(weight, at, matrix)| {
                weight * (matrix[on_diagonal] + (at[i] - mean).powi(2))
            });
            return (mean, squares.sum::<f64>().sqrt());
        }
        let rule = self.marginal().gauss_rule();
        let rule = rule.map(|(node, weight)| (self.physical(node), weight));
        let mean: f64 = rule.iter().map(|(value, weight)| weight * value).sum();
        let squares = rule
            .iter()
            .map(|(value, weight)| weight * (value - mean).powi(2));
        (mean, squares.sum::<f64>().sqrt())
    }

    /// The ends of the central interval that leaves [`TAIL`] on each side.
    pub fn interval(&self) -> [f64; 2] {
        if self.forward.is_none() && self.components.weights().len() == 1 {
            let (mean, sd) = self.mean_and_sd();
            return [mean - TAIL_SCORE * sd, mean + TAIL_SCORE * sd];
        }
        let [a, b] = [TAIL, 1.0 - TAIL].map(|level| self.physical(self.marginal().quantile(level)));
        // Physical units may run against the cube's.
        if a <= b { [a, b] } else { [b, a] }
    }

    /// The probability of the narrowest central interval that holds this value of GLLiM's x.
    pub fn level_of(&self, x: f64) -> f64 {
        (2.0 * self.marginal().cdf(x) - 1.0).abs()
    }
}
