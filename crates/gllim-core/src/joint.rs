//! The model as a Gaussian mixture of the joint vector (x, y).

use covariance::{Covariance, CovarianceKind, Floor, Full, Scatter};
use faer::{Accum, Mat};
use gmm::Mixture;
use vecmath::dense;

use crate::error::{in_covariance, require};
use crate::model::map_components;
use crate::{Component, Error, Gllim};

impl<G: Covariance, S: Covariance> Gllim<G, S> {
    /// The same density as a mixture in L_t + D dimensions, x first. Student components
    /// have no such form.
    pub fn to_joint(&self) -> Result<Mixture, Error> {
        self.erased().joint_mixture()
    }
}

impl Gllim {
    fn joint_mixture(&self) -> Result<Mixture, Error> {
        if self.degrees_of_freedom().is_some() {
            return Err(Error::Mismatch(
                "a model with Student tails is not a Gaussian mixture",
            ));
        }
        let (observed, bands) = (self.n_observed(), self.n_bands());
        let covariances = map_components(self, |k, component| {
            // (x, y) is this matrix times the standardised (x, w), plus the noise.
            let root = component.gamma_root();
            let mut spread = Mat::zeros(observed + bands, component.a().ncols());
            let (mut of_x, _, of_slopes, mut of_factors) = spread.split_at_mut(observed, observed);
            of_x.copy_from(&root);
            of_factors.copy_from(component.loadings());
            dense::multiply(
                of_slopes,
                Accum::Replace,
                component.slopes(),
                root.as_ref(),
                1.0,
            );
            let mut joint = dense::product(spread.as_ref(), spread.transpose());
            component
                .sigma
                .add_into(joint.get_mut(observed.., observed..), 1.0);
            // Noise below the rounding of that sum is lost in it, and only then is it raised.
            Full::mended(observed + bands, |i, j| joint[(i, j)]).map_err(in_covariance("Sigma", k))
        })?;
        let mut means = Mat::zeros(observed + bands, self.n_components());
        for (k, component) in self.components().iter().enumerate() {
            let mean = [&component.c[..], &component.mean_y()].concat();
            means.col_as_slice_mut(k).copy_from_slice(&mean);
        }
        let weights = self.components().iter().map(|component| component.weight);
        Ok(Mixture::new(
            weights.collect(),
            means.as_ref(),
            covariances,
        )?)
    }

    /// The model, with full Γ and Σ, of a joint mixture whose first `n_observed` coordinates are x.
    pub fn from_joint<C: Covariance>(joint: &Mixture<C>, n_observed: usize) -> Result<Self, Error> {
        let rule = "at least 1 and less than the mixture's dimension";
        require(
            (1..joint.dim()).contains(&n_observed),
            "n_observed",
            rule,
            n_observed as f64,
        )?;
        let component = |(k, covariance): (usize, &C)| {
            let mut factor = Mat::identity(joint.dim(), joint.dim());
            covariance.colour(factor.as_mut());
            let (of_x, _, cross, of_y) = factor.split_at(n_observed, n_observed);
            let mut slopes = cross.transpose().to_owned();
            dense::solve_lower_transposed(of_x, slopes.as_mut());
            let a = vecmath::packed_columns(slopes.transpose()).into_owned();
            let (c, mean_y) = joint.component_mean(k).split_at(n_observed);
            let square = |root: faer::MatRef<'_, f64>| {
                let matrix = dense::product(root, root.transpose());
                Covariance::estimate(
                    &CovarianceKind::Full,
                    Scatter::Dense(matrix.as_ref()),
                    Floor::None,
                )
            };
            let mut component = Component {
                weight: joint.weights()[k],
                c: c.to_vec(),
                gamma: square(of_x).map_err(in_covariance("Gamma", k))?,
                a,
                b: mean_y.to_vec(),
                sigma: square(of_y).map_err(in_covariance("Sigma", k))?,
            };
            component.set_mean_y(mean_y);
            Ok(component)
        };
        let components = joint.covariances().iter().enumerate().map(component);
        Self::new(components.collect::<Result<_, Error>>()?)
    }
}
