//! The posterior, equation by equation (Deleforge, Forbes and Horaud 2015).

use covariance::{Covariance, CovarianceError, Full};
use faer::Mat;
use gmm::Components;
use vecmath::dense::product;

use super::parameters::InverseComponent;
use crate::conditioning::formulas::{affine, conditional_mixture, inverse, log_normal, sum};
use crate::{Component, Gllim};

/// θ\* from θ: equations 8 to 13. The hidden factors are the last values of x, with mean 0 and
/// covariance I.
pub fn inverse_component(component: &Component) -> Result<InverseComponent, CovarianceError> {
    let (a, b, sigma) = (component.a(), &component.b, component.sigma.to_dense());
    let (observed, latent) = (component.c.len(), a.ncols());
    let mut c = component.c.clone();
    c.resize(latent, 0.0);
    let mut gamma = Mat::identity(latent, latent);
    (gamma.get_mut(..observed, ..observed)).copy_from(component.gamma.to_dense());
    let gamma_inverse = inverse(&gamma)?;
    let a_t_sigma_inverse = product(a.transpose(), inverse(&sigma)?.as_ref());

    // (8) c* = A c + b
    let c_star = affine(a, &c, b);
    // (9) Γ* = Σ + A Γ Aᵀ
    let a_gamma = product(a, gamma.as_ref());
    let gamma_star = sum(sigma, &product(a_gamma.as_ref(), a.transpose()));
    // (13) Σ* = (Γ⁻¹ + Aᵀ Σ⁻¹ A)⁻¹
    let sigma_star = inverse(&sum(product(a_t_sigma_inverse.as_ref(), a), &gamma_inverse))?;
    // (11) A* = Σ* Aᵀ Σ⁻¹
    let a_star = product(sigma_star.as_ref(), a_t_sigma_inverse.as_ref());
    // (12) b* = Σ* (Γ⁻¹ c − Aᵀ Σ⁻¹ b)
    let (zeros, minus_b) = (vec![0.0; latent], b.iter().map(|b| -b).collect::<Vec<_>>());
    let of_prior = affine(gamma_inverse.as_ref(), &c, &zeros);
    let information = affine(a_t_sigma_inverse.as_ref(), &minus_b, &of_prior);
    let b_star = affine(sigma_star.as_ref(), &information, &zeros);
    Ok(InverseComponent {
        // (10) π* = π
        weight: component.weight,
        c: c_star,
        gamma: gamma_star,
        a: a_star,
        b: b_star,
        sigma: sigma_star,
    })
}

/// Equation 6, over the observed values of x. Its mean is equation 15.
///
/// p(x | y) = Σₖ wₖ N(x; A\*ₖ y + b\*ₖ, Σ\*ₖ), with wₖ ∝ π\*ₖ N(y; c\*ₖ, Γ\*ₖ).
///
/// Noise with these `sds` is added to each Σ (Kugler, Forbes and Douté 2022). Panics unless there
/// is one value of `y` and of `sds` for each band.
pub fn posterior(model: &Gllim, y: &[f64], sds: &[f64]) -> Result<Components, CovarianceError> {
    let (observed, mut terms) = (model.n_observed(), Vec::new());
    for component in model.components() {
        let noisy = |i, j| component.sigma.entry(i, j) + if i == j { sds[i] * sds[i] } else { 0.0 };
        let star = inverse_component(&Component {
            sigma: Full::from_lower(y.len(), noisy)?.into(),
            ..component.clone()
        })?;
        let gate = Full::from_lower(y.len(), |i, j| star.gamma[(i, j)])?;
        terms.push((
            star.weight.ln() + log_normal(y, &star.c, &gate),
            affine(star.a.subrows(0, observed), y, &star.b[..observed]),
            star.sigma.get(..observed, ..observed).to_owned(),
        ));
    }
    Ok(conditional_mixture(terms))
}
