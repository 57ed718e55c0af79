//! The model and its components.

use covariance::{AnyCovariance, Covariance};
use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::error::expect_len;

/// Weights may miss a total of 1 by this much, as after rounding to single precision.
const WEIGHT_TOLERANCE: f64 = 1e-5;

/// The sizes of a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dimensions {
    /// K.
    pub components: usize,
    /// L_t, the number of values in x.
    pub observed: usize,
    /// L_w, the number of hidden factors.
    pub hidden: usize,
    /// D, the number of values in y.
    pub bands: usize,
}

impl Dimensions {
    /// L = L_t + L_w.
    pub fn latent(self) -> usize {
        self.observed + self.hidden
    }
}

/// One local map: x ~ N(c, Γ), hidden factors w ~ N(0, I), and y ~ N(A (x, w) + b, Σ).
///
/// The fields are checked when components become a [`Gllim`].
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
    /// Sets b so that y has this mean.
    pub(crate) fn set_mean_y(&mut self, mean: &[f64]) {
        self.b.copy_from_slice(mean);
        for (slope, c) in self.a.chunks_exact(mean.len()).zip(&self.c) {
            vecmath::add_scaled(&mut self.b, -c, slope);
        }
    }

    /// The lower Cholesky factor of Γ.
    pub(crate) fn gamma_root(&self) -> Mat<f64> {
        let mut root = Mat::identity(self.c.len(), self.c.len());
        self.gamma.colour(root.as_mut());
        root
    }
}

/// A mixture of local linear maps, with covariances of type `G` for x and `S` for y.
///
/// Plain `Gllim` has both chosen at run time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(
    try_from = "Unchecked<G, S>",
    bound(deserialize = "G: Covariance + Deserialize<'de>, S: Covariance + Deserialize<'de>")
)]
pub struct Gllim<G = AnyCovariance, S = AnyCovariance> {
    components: Vec<Component<G, S>>,
}

#[derive(Deserialize)]
struct Unchecked<G, S> {
    components: Vec<Component<G, S>>,
}

impl<G: Covariance, S: Covariance> TryFrom<Unchecked<G, S>> for Gllim<G, S> {
    type Error = Error;

    fn try_from(unchecked: Unchecked<G, S>) -> Result<Self, Error> {
        Self::new(unchecked.components)
    }
}

impl<G: Covariance, S: Covariance> Gllim<G, S> {
    /// A model of these components, which must agree in shape and have weights that sum to 1.
    pub fn new(mut components: Vec<Component<G, S>>) -> Result<Self, Error> {
        let first = components.first().ok_or(Error::Empty("components"))?;
        for (k, component) in components.iter().enumerate() {
            check_component(k, component, first)?;
        }
        let total: f64 = components.iter().map(|component| component.weight).sum();
        if (total - 1.0).abs() > WEIGHT_TOLERANCE {
            return Err(Error::Setting {
                name: "the sum of Pi",
                rule: "1",
                value: total,
            });
        }
        // Weights that are right to rounding keep their bits, so a stored model loads unchanged.
        if (total - 1.0).abs() > 1e-12 {
            for component in &mut components {
                component.weight /= total;
            }
        }
        Ok(Self { components })
    }

    /// The components.
    pub fn components(&self) -> &[Component<G, S>] {
        &self.components
    }

    /// All the sizes.
    pub fn dimensions(&self) -> Dimensions {
        let first = &self.components[0];
        Dimensions {
            components: self.components.len(),
            observed: first.c.len(),
            hidden: first.a.len() / first.b.len() - first.c.len(),
            bands: first.b.len(),
        }
    }

    /// K.
    pub fn n_components(&self) -> usize {
        self.components.len()
    }

    /// L_t, the number of values in x.
    pub fn n_observed(&self) -> usize {
        self.dimensions().observed
    }

    /// L_w, the number of hidden factors.
    pub fn n_hidden(&self) -> usize {
        self.dimensions().hidden
    }

    /// D, the number of values in y.
    pub fn n_bands(&self) -> usize {
        self.dimensions().bands
    }

    /// The family of Γ: a [`CovarianceKind`](crate::CovarianceKind) for a plain `Gllim`.
    pub fn gamma_structure(&self) -> G::Structure {
        self.components[0].gamma.structure()
    }

    /// The family of Σ.
    pub fn sigma_structure(&self) -> S::Structure {
        self.components[0].sigma.structure()
    }

    /// The number of free parameters. Rotations of the hidden factors do not count.
    pub fn n_parameters(&self) -> usize {
        let (size, first) = (self.dimensions(), &self.components[0]);
        let loadings = size.hidden * size.bands - size.hidden * size.hidden.saturating_sub(1) / 2;
        let noise = (first.sigma.n_parameters() + loadings).min(size.bands * (size.bands + 1) / 2);
        let of_x = size.observed + first.gamma.n_parameters();
        size.components * (1 + of_x + size.bands * (size.observed + 1) + noise) - 1
    }
}

/// `map` of `0..count`, in parallel if the `work` of each, in values touched, is worth it.
pub(crate) fn map_in_tasks<T: Send>(
    count: usize,
    work: usize,
    map: impl Fn(usize) -> T + Sync,
) -> Vec<T> {
    const WORK_PER_TASK: usize = 1 << 12;
    const OVERHEAD: usize = 200;
    run_control::map_items(count, WORK_PER_TASK.div_ceil(work + OVERHEAD), map)
}

/// `map` of each component and its index.
pub(crate) fn map_components<G: Covariance, S: Covariance, T: Send>(
    model: &Gllim<G, S>,
    map: impl Fn(usize, &Component<G, S>) -> Result<T, Error> + Sync,
) -> Result<Vec<T>, Error> {
    let (count, components) = (model.n_components(), model.components());
    let mapped = map_in_tasks(count, model.n_parameters() / count, |k| {
        map(k, &components[k])
    });
    mapped.into_iter().collect()
}

fn check_component<G: Covariance, S: Covariance>(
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
