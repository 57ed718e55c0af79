//! One local linear map.

use covariance::{AnyCovariance, Covariance};
use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::error::expect_len;

/// One local map: x ~ N(c, Γ), hidden factors w ~ N(0, I), and y ~ N(A (x, w) + b, Σ).
///
/// The fields are checked when components become a [`Gllim`](crate::Gllim).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Component<G = AnyCovariance, S = AnyCovariance> {
    /// π.
    pub weight: f64,
    /// The mean of x (L_t).
    pub c: Vec<f64>,
    /// The covariance of x (L_t × L_t).
    pub gamma: G,
    /// A (D × L), column by column: the slopes, then the loadings of the hidden factors.
    pub a: Vec<f64>,
    /// The intercept (D).
    pub b: Vec<f64>,
    /// The covariance of the noise (D × D).
    pub sigma: S,
}

impl<G, S> Component<G, S> {
    /// A (D × L).
    pub fn a(&self) -> MatRef<'_, f64> {
        let bands = self.b.len();
        MatRef::from_column_major_slice(&self.a, bands, self.a.len() / bands.max(1))
    }

    /// A_t (D × L_t), the columns of A that multiply x.
    pub fn slopes(&self) -> MatRef<'_, f64> {
        self.a().split_at_col(self.c.len()).0
    }

    /// A_w (D × L_w), the columns of A that multiply the hidden factors.
    pub fn loadings(&self) -> MatRef<'_, f64> {
        self.a().split_at_col(self.c.len()).1
    }

    /// A_t c + b, the mean of y.
    pub fn mean_y(&self) -> Vec<f64> {
        let mut mean = self.b.clone();
        for (slope, c) in self.a.chunks_exact(self.b.len().max(1)).zip(&self.c) {
            vecmath::add_scaled(&mut mean, *c, slope);
        }
        mean
    }
}

impl<G: Covariance, S> Component<G, S> {
    pub(super) fn with_covariances<H, T>(&self, gamma: H, sigma: T) -> Component<H, T> {
        Component {
            weight: self.weight,
            c: self.c.clone(),
            gamma,
            a: self.a.clone(),
            b: self.b.clone(),
            sigma,
        }
    }

    /// Sets b so that y has this mean.
    pub(crate) fn set_mean_y(&mut self, mean: &[f64]) {
        self.b.copy_from_slice(mean);
        for (slope, c) in self.a.chunks_exact(mean.len()).zip(&self.c) {
            vecmath::add_scaled(&mut self.b, -c, slope);
        }
    }

    /// Appends hidden factors. A component has at most D, so any more are rotated into those.
    pub(crate) fn add_factors(&mut self, loadings: MatRef<'_, f64>) {
        let (observed, bands) = (self.c.len(), self.b.len());
        self.a.extend_from_slice(&vecmath::packed_columns(loadings));
        let all = &mut self.a[observed * bands..];
        if all.len() <= bands * bands {
            return;
        }
        for band in 0..bands {
            let (kept, later) = all[band * bands..].split_at_mut(bands);
            for other in later.chunks_exact_mut(bands) {
                let length = kept[band].hypot(other[band]);
                if length > 0.0 {
                    let (cos, sin) = (kept[band] / length, other[band] / length);
                    for (a, b) in kept[band..].iter_mut().zip(&mut other[band..]) {
                        (*a, *b) = (cos * *a + sin * *b, cos * *b - sin * *a);
                    }
                    other[band] = 0.0;
                }
            }
        }
        self.a.truncate((observed + bands) * bands);
    }

    /// A_t R `spread`, where Γ = R Rᵀ: loadings that y cannot tell from a change in x.
    pub(crate) fn along_slopes(&self, spread: MatRef<'_, f64>) -> Mat<f64> {
        let in_x = vecmath::dense::product(self.gamma_root().as_ref(), spread);
        vecmath::dense::product(self.slopes(), in_x.as_ref())
    }

    /// The lower Cholesky factor of Γ.
    pub(crate) fn gamma_root(&self) -> Mat<f64> {
        let mut root = Mat::identity(self.c.len(), self.c.len());
        self.gamma.colour(root.as_mut());
        root
    }
}

pub(super) fn check_component<G: Covariance, S: Covariance>(
    k: usize,
    component: &Component<G, S>,
    first: &Component<G, S>,
) -> Result<(), Error> {
    let (observed, bands) = (first.gamma.dim(), first.sigma.dim());
    if observed == 0 || bands == 0 {
        return Err(Error::Empty("dimensions"));
    }
    let latent = (first.a.len() / bands).clamp(observed, observed.saturating_add(bands));
    expect_len("values in each C", observed, component.c.len())?;
    expect_len("values in each B", bands, component.b.len())?;
    expect_len("values in each A", bands * latent, component.a.len())?;
    expect_len("dimensions in each Gamma", observed, component.gamma.dim())?;
    expect_len("dimensions in each Sigma", bands, component.sigma.dim())?;

    let finite = |values: &[f64]| vecmath::first_non_finite(values).is_none();
    let same_gamma = component.gamma.structure() == first.gamma.structure();
    let same_sigma = component.sigma.structure() == first.sigma.structure();
    let weighs = component.weight.is_finite() && component.weight >= 0.0;
    let checks = [
        (weighs, "Pi", "is negative or not finite"),
        (finite(&component.a), "A", "is not finite"),
        (finite(&component.b), "B", "is not finite"),
        (finite(&component.c), "C", "is not finite"),
        (same_gamma, "Gamma", "is not of the first one's type"),
        (same_sigma, "Sigma", "is not of the first one's type"),
    ];
    match checks.into_iter().find(|(holds, ..)| !holds) {
        Some((_, name, problem)) => Err(Error::Parameter {
            name,
            component: k,
            problem,
        }),
        None => Ok(()),
    }
}
