//! The same joint density, written from y to x.

use covariance::Covariance;
use faer::{Accum, Mat};
use vecmath::dense;

use super::shared_noise::orthonormalise;
use super::standardised::StandardisedComponent;
use crate::{Component, Gllim};

/// One component's inverse parameters: y ~ N(c*, Γ*) and x | y ~ N(A* y + b*, Σ*).
///
/// Here x has all L values, the hidden factors last.
#[derive(Clone, Debug, PartialEq)]
pub struct InverseComponent {
    /// π.
    pub weight: f64,
    /// c* = A c + b (D).
    pub c: Vec<f64>,
    /// Γ* = Σ + A Γ Aᵀ (D × D).
    pub gamma: Mat<f64>,
    /// A* = Σ* Aᵀ Σ⁻¹ (L × D).
    pub a: Mat<f64>,
    /// b* = c − A* c* (L).
    pub b: Vec<f64>,
    /// Σ* = (Γ⁻¹ + Aᵀ Σ⁻¹ A)⁻¹ (L × L).
    pub sigma: Mat<f64>,
}

impl<G: Covariance, S: Covariance> Gllim<G, S> {
    /// The inverse parameters of each component.
    pub fn inverse_parameters(&self) -> Vec<InverseComponent> {
        self.components().iter().map(invert_component).collect()
    }
}

/// [`crate::formulas::inverse_component`] by orthogonalisation, which keeps its digits when Σ is small.
fn invert_component<G: Covariance, S: Covariance>(component: &Component<G, S>) -> InverseComponent {
    let StandardisedComponent {
        centre,
        root,
        loadings,
    } = StandardisedComponent::new(component);
    let ((bands, latent), observed) = (loadings.shape(), root.nrows());
    let mut gamma = component.sigma.to_dense();
    dense::multiply(
        gamma.as_mut(),
        Accum::Add,
        loadings.as_ref(),
        loadings.transpose(),
        1.0,
    );

    let mut white = loadings;
    component.sigma.whiten(white.as_mut());
    let (basis, _) = orthonormalise(white.as_ref());
    let mut whole_root = Mat::identity(latent, latent);
    whole_root
        .as_mut()
        .submatrix_mut(0, 0, observed, observed)
        .copy_from(root);
    let posterior_root = dense::product(whole_root.as_ref(), basis.subrows(bands, latent));

    // Σ⁻¹ L = L⁻ᵀ, for Σ = L Lᵀ.
    let mut gain = dense::product(basis.subrows(0, bands), posterior_root.transpose());
    match component.sigma.form() {
        covariance::Form::Dense { factor, .. } => {
            dense::solve_lower_transposed(factor, gain.as_mut())
        }
        covariance::Form::Blocks(_) => {
            gain = dense::product(component.sigma.whitener().transpose(), gain.as_ref());
        }
        _ => component.sigma.whiten(gain.as_mut()),
    }
    let intercept =
        |i: usize| component.c.get(i).unwrap_or(&0.0) - vecmath::dot(gain.col_as_slice(i), &centre);
    InverseComponent {
        weight: component.weight,
        gamma,
        a: gain.transpose().to_owned(),
        b: (0..latent).map(intercept).collect(),
        sigma: dense::product(posterior_root.as_ref(), posterior_root.transpose()),
        c: centre,
    }
}
