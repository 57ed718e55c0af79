//! The prediction, as Deleforge, Forbes and Horaud (2015) write it.

use covariance::Covariance;
use gmm::Components;
use vecmath::dense::product;

use crate::conditioning::formulas::{affine, conditional_mixture, log_normal, sum};
use crate::{Component, Gllim};

/// Equation 5, with the hidden factors integrated out. Its mean is equation 14.
///
/// p(y | x) = Σₖ wₖ N(y; Aₖ x + bₖ, Σₖ + A_w A_wᵀ), with wₖ ∝ πₖ N(x; cₖ, Γₖ).
///
/// Panics unless `x` has L_t values.
pub fn prediction(model: &Gllim, x: &[f64]) -> Components {
    let term = |component: &Component| {
        let of_factors = product(component.loadings(), component.loadings().transpose());
        (
            component.weight.ln() + log_normal(x, &component.c, &component.gamma),
            affine(component.slopes(), x, &component.b),
            sum(component.sigma.to_dense(), &of_factors),
        )
    };
    conditional_mixture(model.components().iter().map(term).collect())
}
