//! The parameters as six plain arrays.

use covariance::{AnyCovariance, Covariance, CovarianceKind};
use serde::{Deserialize, Serialize};

use crate::error::{expect_len, in_covariance, require};
use crate::{Component, Dimensions, Error, Gllim};

/// How far the hidden part of C and Gamma may be from 0 and I.
const HIDDEN_TOLERANCE: f64 = 1e-9;

/// A model as row-major arrays, as NumPy holds them. L counts the hidden factors.
///
/// A covariance array is (K, n, n) when full or in blocks, (K, n) when diagonal and (K) when isotropic. The
/// hidden part of `c` is 0 and that of `gamma` is I; an isotropic `gamma` is the variance of x.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parameters {
    /// The sizes.
    pub dimensions: Dimensions,
    /// The type of `gamma`.
    pub gamma_kind: CovarianceKind,
    /// The type of `sigma`.
    pub sigma_kind: CovarianceKind,
    /// `Pi` (K).
    pub pi: Vec<f64>,
    /// `A` (K, D, L).
    pub a: Vec<f64>,
    /// `B` (K, D).
    pub b: Vec<f64>,
    /// `C` (K, L).
    pub c: Vec<f64>,
    /// `Gamma`, with n = L.
    pub gamma: Vec<f64>,
    /// `Sigma`, with n = D.
    pub sigma: Vec<f64>,
}

impl Parameters {
    fn check_shapes(&self) -> Result<(), Error> {
        let size = self.dimensions;
        let counts = [
            ("components", size.components),
            ("observed values in x", size.observed),
            ("values in y", size.bands),
        ];
        if let Some((what, _)) = counts.into_iter().find(|(_, count)| *count == 0) {
            return Err(Error::Empty(what));
        }
        let hidden = size.hidden as f64;
        require(size.hidden <= size.bands, "n_hidden", "at most D", hidden)?;
        let latent = size.observed.saturating_add(size.hidden);
        let (gamma, sigma) = (self.gamma_kind, self.sigma_kind);
        let arrays = [
            ("values in Pi", 1, &self.pi),
            ("values in A", size.bands.saturating_mul(latent), &self.a),
            ("values in B", size.bands, &self.b),
            ("values in C", latent, &self.c),
            ("values in Gamma", gamma.n_values(latent), &self.gamma),
            ("values in Sigma", sigma.n_values(size.bands), &self.sigma),
        ];
        arrays.into_iter().try_for_each(|(what, each, values)| {
            expect_len(what, size.components.saturating_mul(each), values.len())
        })
    }

    fn component(&self, k: usize) -> Result<Component, Error> {
        let size = self.dimensions;
        let (observed, latent, bands) = (size.observed, size.latent(), size.bands);
        let [a, b, c, gamma, sigma] =
            [&self.a, &self.b, &self.c, &self.gamma, &self.sigma].map(|values| {
                &values[k * (values.len() / size.components)..][..values.len() / size.components]
            });

        let mut observed_gamma = Vec::new();
        let mut is_standard = true;
        for (&value, (i, j)) in gamma.iter().zip(positions(self.gamma_kind, latent)) {
            if i.max(j) < observed {
                observed_gamma.push(value);
            } else {
                is_standard &= (value - f64::from(i == j)).abs() <= HIDDEN_TOLERANCE;
            }
        }
        let fault = |name, problem| Error::Parameter {
            name,
            component: k,
            problem,
        };
        if !is_standard {
            return Err(fault("Gamma", "must be the identity in its hidden part"));
        }
        if !c[observed..].iter().all(|c| c.abs() <= HIDDEN_TOLERANCE) {
            return Err(fault("C", "must be 0 in its hidden part"));
        }
        Ok(Component {
            weight: self.pi[k],
            c: c[..observed].to_vec(),
            gamma: AnyCovariance::from_values(self.gamma_kind, observed, &observed_gamma)
                .map_err(in_covariance("Gamma", k))?,
            a: (0..a.len())
                .map(|at| a[at % bands * latent + at / bands])
                .collect(),
            b: b.to_vec(),
            sigma: AnyCovariance::from_values(self.sigma_kind, bands, sigma)
                .map_err(in_covariance("Sigma", k))?,
        })
    }
}

/// Where in the matrix each stored value of a covariance lies.
fn positions(kind: CovarianceKind, dim: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..kind.n_values(dim)).map(move |at| match kind {
        CovarianceKind::Full | CovarianceKind::Blocks => (at / dim, at % dim),
        _ => (at, at),
    })
}

impl Gllim {
    /// The model with these parameters.
    pub fn from_parameters(parameters: &Parameters) -> Result<Self, Error> {
        parameters.check_shapes()?;
        let components = (0..parameters.dimensions.components).map(|k| parameters.component(k));
        Self::new(components.collect::<Result<_, _>>()?)
    }
}

impl<G: Covariance, S: Covariance> Gllim<G, S> {
    /// The parameters. A covariance type of your own appears as the kind that holds it.
    pub fn parameters(&self) -> Parameters {
        let size = self.dimensions();
        let mut out = Parameters {
            dimensions: size,
            gamma_kind: G::kind(&self.gamma_structure()),
            sigma_kind: S::kind(&self.sigma_structure()),
            pi: Vec::new(),
            a: Vec::new(),
            b: Vec::new(),
            c: Vec::new(),
            gamma: Vec::new(),
            sigma: Vec::new(),
        };
        for component in self.components() {
            out.pi.push(component.weight);
            out.a
                .extend_from_slice(&vecmath::packed_columns(component.a().transpose()));
            out.b.extend(&component.b);
            out.c.extend(&component.c);
            out.c.extend(std::iter::repeat_n(0.0, size.hidden));
            let entry = |(i, j): (usize, usize)| match i.max(j) < size.observed {
                true => component.gamma.entry(i, j),
                false => f64::from(i == j),
            };
            out.gamma
                .extend(positions(out.gamma_kind, size.latent()).map(entry));
            out.sigma.extend(component.sigma.values());
        }
        out
    }
}
