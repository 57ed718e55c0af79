//! A component in the coordinates that inversion works in.

use covariance::Covariance;
use faer::Mat;

use crate::Component;

/// With (x − c, w) = F ξ, a component reads ξ ~ N(0, I) and y ~ N(μ + Ã ξ, Σ).
///
/// The precision of ξ given y is then at least I, whatever the units of x.
#[derive(Debug)]
pub(super) struct StandardisedComponent {
    /// μ = A c + b.
    pub centre: Vec<f64>,
    /// The observed block of F: the lower Cholesky factor of Γ. The hidden block is I.
    pub root: Mat<f64>,
    /// Ã = A F.
    pub loadings: Mat<f64>,
}

impl StandardisedComponent {
    pub fn new<G: Covariance, S>(component: &Component<G, S>) -> Self {
        let observed = component.c.len();
        let root = component.gamma_root();
        let mut loadings = component.a().to_owned();
        let slopes = loadings.as_mut().subcols_mut(0, observed);
        vecmath::dense::multiply(
            slopes,
            faer::Accum::Replace,
            component.slopes(),
            root.as_ref(),
            1.0,
        );
        Self {
            centre: component.mean_y(),
            root,
            loadings,
        }
    }
}

/// diag(`scales`) `matrix`.
pub(super) fn scale_rows(mut matrix: Mat<f64>, scales: &[f64]) -> Mat<f64> {
    for j in 0..matrix.ncols() {
        matrix
            .col_as_slice_mut(j)
            .iter_mut()
            .zip(scales)
            .for_each(|(value, scale)| *value *= scale);
    }
    matrix
}
