//! Making posteriors as wide as the held-out errors.
//!
//! The likeliest model takes its own estimates as exact, so with few samples its posteriors are too
//! narrow. L_t more hidden factors that lie along the slopes widen them, for y cannot tell such a
//! factor from a change in x. They leave the law of y almost as it was.

use covariance::Covariance;
use faer::{Mat, MatRef};
use vecmath::dense::{self, product};
use vecmath::packed_columns;

use crate::{Component, Error, Gllim, Noise};

/// y says nothing about a direction of x in which it removes under this share of the variance.
const LEAST_INFORMATION: f64 = 1e-6;

pub(crate) enum Correction {
    /// What y says about x is to be divided by this.
    Dilution(f64),
    /// The regression of held-out posterior means on the true x, for a model of one component.
    Regression { slopes: Mat<f64>, noise: Mat<f64> },
}

impl Correction {
    pub fn apply<G: Covariance, S: Covariance>(
        &self,
        model: &Gllim<G, S>,
    ) -> Result<Gllim<G, S>, Error> {
        let observed = model.n_observed();
        let posteriors = model.inverter(Noise::None)?.shared_covariances();
        let mut components = model.components().to_vec();
        for (component, posterior) in components
            .iter_mut()
            .zip(posteriors.chunks(observed.pow(2)))
        {
            let posterior = MatRef::from_column_major_slice(posterior, observed, observed);
            self.correct(component, posterior)?;
        }
        Gllim::new(components)
    }

    /// In coordinates where Γ = I, let V be the posterior covariance and J = I − V. The model says
    /// that the posterior mean is J x plus noise of covariance J V. Slopes A J⁻¹ B and loadings
    /// A J⁻¹ (E − J V)^½ make that B x plus noise of covariance E.
    fn correct<G: Covariance, S>(
        &self,
        component: &mut Component<G, S>,
        posterior: MatRef<f64>,
    ) -> Result<(), Error> {
        let (root, whitener) = (component.gamma_root(), component.gamma.whitener());
        let whitened = |covariance: MatRef<f64>| {
            let half = product(whitener.as_ref(), covariance);
            product(half.as_ref(), whitener.transpose())
        };
        let posterior = whitened(posterior);
        let inverse_gain = spectral_map(&posterior, &|v| match 1.0 - v > LEAST_INFORMATION {
            true => (1.0 - v).recip(),
            false => 0.0,
        })?;
        let white_slopes = product(component.slopes(), root.as_ref());
        let along = product(white_slopes.as_ref(), inverse_gain.as_ref());

        let claimed = spectral_map(&posterior, &|v| v * (1.0 - v))?;
        let size = claimed.nrows();
        let excess = match self {
            Self::Dilution(ratio) => {
                Mat::from_fn(size, size, |i, j| (ratio - 1.0) * claimed[(i, j)])
            }
            Self::Regression { slopes, noise } => {
                let measured = product(whitener.as_ref(), slopes.as_ref());
                let (slopes, mean) = (
                    product(along.as_ref(), measured.as_ref()),
                    component.mean_y(),
                );
                component.a[..mean.len() * size].copy_from_slice(&packed_columns(slopes.as_ref()));
                component.set_mean_y(&mean);
                let noise = whitened(noise.as_ref());
                Mat::from_fn(size, size, |i, j| noise[(i, j)] - claimed[(i, j)])
            }
        };
        let spread = spectral_map(&excess, &|v| v.max(0.0).sqrt())?;
        add_factors(component, product(along.as_ref(), spread.as_ref()).as_ref());
        Ok(())
    }
}

/// A component has at most D factors, so any more are rotated into those.
fn add_factors<G, S>(component: &mut Component<G, S>, loadings: MatRef<f64>) {
    let (observed, bands) = (component.c.len(), component.b.len());
    component.a.extend_from_slice(&packed_columns(loadings));
    let all = &mut component.a[observed * bands..];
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
    component.a.truncate((observed + bands) * bands);
}

/// The symmetric matrix with each eigenvalue mapped.
fn spectral_map(matrix: &Mat<f64>, map: &dyn Fn(f64) -> f64) -> Result<Mat<f64>, Error> {
    let (values, vectors) = dense::symmetric_eigen(matrix.as_ref()).ok_or(Error::Likelihood)?;
    let scaled = Mat::from_fn(values.len(), values.len(), |i, j| {
        vectors[(i, j)] * map(values[j])
    });
    Ok(product(scaled.as_ref(), vectors.transpose()))
}
