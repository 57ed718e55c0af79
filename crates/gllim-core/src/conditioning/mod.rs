//! What the inverse and the forward density share: errors, noise, and Gaussians with added noise.

pub(crate) mod error;
pub(crate) mod formulas;
pub(crate) mod lanewise_cholesky;
mod large_factor;
pub(crate) mod noise;

use covariance::{AnyCovariance, Covariance};

use crate::{Component, Gllim};

/// The same model with built-in covariances, so that the kernels are compiled once.
pub(crate) fn erase<G: Covariance, S: Covariance>(model: &Gllim<G, S>) -> Gllim {
    fn erase_covariance<C: Covariance>(covariance: &C) -> AnyCovariance {
        let known = (covariance as &dyn std::any::Any).downcast_ref::<AnyCovariance>();
        known.cloned().unwrap_or_else(|| {
            AnyCovariance::from_values(
                C::kind(&covariance.structure()),
                covariance.dim(),
                &covariance.values(),
            )
            .expect("a covariance's values are those of its kind")
        })
    }
    let erase_component = |component: &Component<G, S>| Component {
        weight: component.weight,
        c: component.c.clone(),
        gamma: erase_covariance(&component.gamma),
        a: component.a.clone(),
        b: component.b.clone(),
        sigma: erase_covariance(&component.sigma),
    };
    Gllim::new(model.components().iter().map(erase_component).collect())
        .expect("the model was valid")
}
