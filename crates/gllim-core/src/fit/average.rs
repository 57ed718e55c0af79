//! A weighted mean of two models that have the same components.

use covariance::{Covariance, Floor, Scatter};
use faer::MatRef;

use crate::model::map_components;
use crate::{Component, Error, Gllim};

/// `old`, moved this `share` of the way to `new`.
pub(super) fn average<G: Covariance, S: Covariance>(
    old: &Gllim<G, S>,
    new: &Gllim<G, S>,
    share: f64,
) -> Result<Gllim<G, S>, Error> {
    Gllim::new(map_components(old, |k, old| {
        let new = &new.components()[k];
        let mut component = Component {
            weight: old.weight + share * (new.weight - old.weight),
            c: between(&old.c, &new.c, share),
            gamma: covariance_between(&old.gamma, &new.gamma, share),
            a: between(&old.a, &new.a, share),
            b: old.b.clone(),
            sigma: covariance_between(&old.sigma, &new.sigma, share),
        };
        // Unlike b, the mean of y does not depend on where x has its origin.
        component.set_mean_y(&between(&old.mean_y(), &new.mean_y(), share));
        Ok(component)
    })?)
}

fn between(old: &[f64], new: &[f64], share: f64) -> Vec<f64> {
    let pairs = old.iter().zip(new);
    pairs.map(|(old, new)| old + share * (new - old)).collect()
}

fn covariance_between<C: Covariance>(old: &C, new: &C, share: f64) -> C {
    let (dim, is_diagonal) = (new.dim(), new.is_diagonal());
    let [from, to] = [old, new].map(|of| match is_diagonal {
        true => of.variances(),
        false => of.values(),
    });
    let values = between(&from, &to, share);
    let scatter = match is_diagonal {
        true => Scatter::Diagonal(&values),
        false => Scatter::Dense(MatRef::from_column_major_slice(&values, dim, dim)),
    };
    // Only rounding can spoil a mean of positive definite matrices.
    C::estimate(&new.structure(), scatter, Floor::None).unwrap_or_else(|_| new.clone())
}
