//! Widening Γ while y keeps its law, which widens the posteriors and leaves their means.

use covariance::Covariance;
use faer::Mat;
use vecmath::dense::{self, product};
use vecmath::packed_columns;

use super::{Component, Gllim};
use crate::Error;

impl Gllim {
    /// The model to invert: with the widened Γs that its components could not take.
    pub(crate) fn widened(mut self) -> Self {
        let gammas = std::mem::take(&mut self.attributes.widened_gammas);
        for (component, gamma) in self.components.iter_mut().zip(gammas) {
            let (before, size) = (component.clone(), component.c.len());
            component.gamma = gamma;
            // Only values that overflow have no root, and those invert to the prior anyway.
            let spread = rescale_slopes(component, &before, &Mat::identity(size, size))
                .unwrap_or_else(|_| Mat::zeros(size, size));
            component.add_factors(before.along_slopes(spread.as_ref()).as_ref());
        }
        self
    }

    /// The model with the Γ and slopes A that EM found, which predict y best. Calibration left Γ'
    /// and A Γ Γ'⁻¹ in their place.
    pub(crate) fn with_fitted_maps(mut self) -> Self {
        let gammas = std::mem::take(&mut self.attributes.fitted_gammas);
        for (component, gamma) in self.components.iter_mut().zip(gammas) {
            let (mean_y, mut widening) = (component.mean_y(), component.gamma.to_dense());
            gamma.solve(widening.as_mut());
            let slopes = product(component.slopes(), widening.transpose());
            let slopes = packed_columns(slopes.as_ref());
            component.a[..slopes.len()].copy_from_slice(&slopes);
            component.gamma = gamma;
            component.set_mean_y(&mean_y);
        }
        self
    }
}

/// For a `component` that has its new Γ' = G Γ Gᵀ + E, and is to keep the law of y that it had
/// `before`. With Γ = R Rᵀ and B = Γ'^-½ G R, its slopes become A R Bᵀ Γ'^-½. What they no longer
/// explain has the loadings A R (I − BᵀB)^½, and that root is returned.
pub(crate) fn rescale_slopes(
    component: &mut Component,
    before: &Component,
    gain: &Mat<f64>,
) -> Result<Mat<f64>, Error> {
    let (root, mean_y) = (before.gamma_root(), before.mean_y());
    let mut kept = product(gain.as_ref(), root.as_ref());
    component.gamma.whiten(kept.as_mut());
    let back = product(kept.transpose(), component.gamma.whitener().as_ref());
    let slopes = product(
        before.slopes(),
        product(root.as_ref(), back.as_ref()).as_ref(),
    );
    component.a[..mean_y.len() * kept.nrows()].copy_from_slice(&packed_columns(slopes.as_ref()));
    component.set_mean_y(&mean_y);
    spectral_map(&product(kept.transpose(), kept.as_ref()), &|kept| {
        (1.0 - kept).max(0.0).sqrt()
    })
}

/// The symmetric matrix with each eigenvalue mapped.
pub(crate) fn spectral_map(matrix: &Mat<f64>, map: &dyn Fn(f64) -> f64) -> Result<Mat<f64>, Error> {
    let (values, vectors) = dense::symmetric_eigen(matrix.as_ref()).ok_or(Error::Likelihood)?;
    let scaled = Mat::from_fn(values.len(), values.len(), |i, j| {
        vectors[(i, j)] * map(values[j])
    });
    Ok(product(scaled.as_ref(), vectors.transpose()))
}
