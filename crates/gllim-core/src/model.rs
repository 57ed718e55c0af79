//! The model and its components.

use std::any::Any;
use std::borrow::Cow;
use std::ops::Range;

use covariance::{AnyCovariance, Covariance, Floor, ScatterSum};
use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use crate::error::{expect_len, in_covariance, require};
use crate::student::Student;
use crate::{Error, Tails, Tied};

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
    fn with_covariances<H, T>(&self, gamma: H, sigma: T) -> Component<H, T> {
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
    attributes: Attributes,
}

/// What a model has besides its components.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Attributes {
    /// In an ensemble, each member's number of components.
    pub members: Vec<usize>,
    /// With Student tails, each component's ν.
    pub degrees_of_freedom: Vec<f64>,
    pub tied: Tied,
    /// Whether x is known to lie in the unit cube.
    pub in_unit_cube: bool,
    /// How many times a bound on χ² the distance of y may be, as the fit measured it.
    pub distance_allowance: Option<f64>,
    /// Each Γ before calibration widened it, and flattened the slopes to match.
    pub fitted_gammas: Vec<AnyCovariance>,
}

#[derive(Deserialize)]
struct Unchecked<G, S> {
    components: Vec<Component<G, S>>,
    #[serde(default)]
    attributes: Attributes,
}

impl<G: Covariance, S: Covariance> TryFrom<Unchecked<G, S>> for Gllim<G, S> {
    type Error = Error;

    fn try_from(unchecked: Unchecked<G, S>) -> Result<Self, Error> {
        Self::with_attributes(unchecked.components, unchecked.attributes)
    }
}

impl<G: Covariance, S: Covariance> Gllim<G, S> {
    /// A model of these components, which must agree in shape and have weights that sum to 1.
    pub fn new(components: Vec<Component<G, S>>) -> Result<Self, Error> {
        Self::with_attributes(components, Attributes::default())
    }

    pub(crate) fn with_attributes(
        mut components: Vec<Component<G, S>>,
        attributes: Attributes,
    ) -> Result<Self, Error> {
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
        let weights = Vec::from_iter(components.iter().map(|component| component.weight));
        attributes.check(&weights)?;
        if !attributes.fitted_gammas.is_empty() {
            expect_len(
                "fitted Gammas",
                weights.len(),
                attributes.fitted_gammas.len(),
            )?;
        }
        for (gamma, component) in attributes.fitted_gammas.iter().zip(&components) {
            expect_len(
                "dimensions in a fitted Gamma",
                component.c.len(),
                gamma.dim(),
            )?;
        }
        Ok(Self {
            components,
            attributes,
        })
    }

    pub(crate) fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    pub(crate) fn with_distance_allowance(mut self, allowance: Option<f64>) -> Self {
        self.attributes.distance_allowance = allowance;
        self
    }

    /// The same model with Student components, each with its degrees of freedom ν. Γ, Σ and the
    /// loadings are then scales: the covariances are ν/(ν − 2) times as large.
    pub fn with_degrees_of_freedom(self, degrees_of_freedom: Vec<f64>) -> Result<Self, Error> {
        let found = degrees_of_freedom.len();
        expect_len("degrees of freedom", self.n_components(), found)?;
        let attributes = Attributes {
            degrees_of_freedom,
            ..self.attributes
        };
        Self::with_attributes(self.components, attributes)
    }

    /// The same model, whose further fitting ties these covariances.
    pub fn with_tied(mut self, tied: Tied) -> Self {
        self.attributes.tied = tied;
        self
    }

    /// Says whether x is known to lie in the unit cube, as it does when a forward model was
    /// simulated. If so, the posteriors' summaries, densities and draws are cut to the cube.
    pub fn in_unit_cube(mut self, is_inside: bool) -> Self {
        self.attributes.in_unit_cube = is_inside;
        self
    }

    /// Whether its posteriors are cut to the unit cube.
    pub fn is_in_unit_cube(&self) -> bool {
        self.attributes.in_unit_cube
    }

    /// The law of the components.
    pub fn tails(&self) -> Tails {
        (self.degrees_of_freedom()).map_or(Tails::Gaussian, |_| Tails::Student)
    }

    /// Each component's ν, if they are Student ones.
    pub fn degrees_of_freedom(&self) -> Option<&[f64]> {
        Some(&self.attributes.degrees_of_freedom[..]).filter(|all| !all.is_empty())
    }

    /// Each component's law in `dim` dimensions, or none if they are Gaussian.
    pub(crate) fn students(&self, dim: usize) -> Vec<Student> {
        let degrees = self.attributes.degrees_of_freedom.iter();
        degrees.map(|&degrees| Student::new(degrees, dim)).collect()
    }

    /// The covariances that the components share.
    pub fn tied(&self) -> Tied {
        self.attributes.tied
    }

    /// The components of each member of an ensemble, and otherwise all of them.
    pub(crate) fn member_ranges(&self) -> Vec<Range<usize>> {
        self.attributes.member_ranges(self.n_components())
    }

    /// The same model with built-in covariances, for which alone the numerical code is compiled.
    pub(crate) fn erased(&self) -> Cow<'_, Gllim> {
        if let Some(same) = (self as &dyn Any).downcast_ref() {
            return Cow::Borrowed(same);
        }
        let erase = |component: &Component<G, S>| {
            let gamma = AnyCovariance::copy_of(&component.gamma);
            component.with_covariances(gamma, AnyCovariance::copy_of(&component.sigma))
        };
        Cow::Owned(Gllim {
            components: self.components.iter().map(erase).collect(),
            attributes: self.attributes.clone(),
        })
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
        let (size, tied) = (self.dimensions(), self.tied());
        let loadings = size.hidden * size.bands - size.hidden * size.hidden.saturating_sub(1) / 2;
        let of_member = |members: Range<usize>| {
            let of_component = |(k, component): (usize, &Component<G, S>)| {
                let [gamma, sigma] = [
                    (tied.gamma(), component.gamma.n_parameters()),
                    (tied.sigma(), component.sigma.n_parameters()),
                ]
                .map(|(shared, count)| if shared && k > 0 { 0 } else { count });
                let noise = (sigma + loadings).min(size.bands * (size.bands + 1) / 2);
                1 + size.observed + gamma + size.bands * (size.observed + 1) + noise
            };
            let own = self.components[members].iter().enumerate();
            own.map(of_component).sum::<usize>() - 1
        };
        let members = self.member_ranges().into_iter().map(of_member);
        members.sum::<usize>() + self.attributes.degrees_of_freedom.len()
    }
}

impl Gllim {
    /// The model with the Γ and slopes A that EM found, which predict y best. Calibration left Γ'
    /// and A Γ Γ'⁻¹ in their place.
    pub(crate) fn with_fitted_maps(mut self) -> Self {
        let gammas = std::mem::take(&mut self.attributes.fitted_gammas);
        for (component, gamma) in self.components.iter_mut().zip(gammas) {
            let (mean_y, mut widening) = (component.mean_y(), component.gamma.to_dense());
            gamma.solve(widening.as_mut());
            let slopes = vecmath::dense::product(component.slopes(), widening.transpose());
            let slopes = vecmath::packed_columns(slopes.as_ref());
            component.a[..slopes.len()].copy_from_slice(&slopes);
            component.gamma = gamma;
            component.set_mean_y(&mean_y);
        }
        self
    }

    /// The reverse of [`erased`](Self::erased), for covariances of these families.
    pub(crate) fn typed<G: Covariance, S: Covariance>(
        &self,
        (gamma, sigma): &(G::Structure, S::Structure),
    ) -> Result<Cow<'_, Gllim<G, S>>, Error> {
        if let Some(same) = (self as &dyn Any).downcast_ref() {
            return Ok(Cow::Borrowed(same));
        }
        let restore = |(k, component): (usize, &Component)| {
            let [of_x, of_y] = [&component.gamma, &component.sigma].map(ScatterSum::of);
            Ok(component.with_covariances(
                G::estimate(gamma, of_x.scatter(), Floor::None)
                    .map_err(in_covariance("Gamma", k))?,
                S::estimate(sigma, of_y.scatter(), Floor::None)
                    .map_err(in_covariance("Sigma", k))?,
            ))
        };
        let components = self.components.iter().enumerate().map(restore);
        let components = components.collect::<Result<_, Error>>()?;
        Gllim::with_attributes(components, self.attributes.clone()).map(Cow::Owned)
    }
}

impl Attributes {
    fn member_ranges(&self, components: usize) -> Vec<Range<usize>> {
        let sizes = match self.members.is_empty() {
            true => &[components][..],
            false => &self.members,
        };
        let range = |end: &mut usize, size: &usize| {
            let start = std::mem::replace(end, end.saturating_add(*size));
            Some(start..*end)
        };
        sizes.iter().scan(0, range).collect()
    }

    fn check(&self, weights: &[f64]) -> Result<(), Error> {
        let (members, degrees) = (self.member_ranges(weights.len()), &self.degrees_of_freedom);
        let listed = members.last().map_or(0, |last| last.end);
        expect_len("components in the members", weights.len(), listed)?;
        for member in &members {
            let total = weights[member.clone()].iter().sum::<f64>() * members.len() as f64;
            let is_whole = (total - 1.0).abs() <= WEIGHT_TOLERANCE;
            require(is_whole, "the sum of a member's Pi", "1", total)?;
        }
        if !degrees.is_empty() {
            expect_len("degrees of freedom", weights.len(), degrees.len())?;
        }
        for &value in degrees {
            let rule = "positive and at most 1e6";
            require(
                value > 0.0 && value <= 1e6,
                "degrees_of_freedom",
                rule,
                value,
            )?;
        }
        let allowance = self.distance_allowance.unwrap_or(1.0);
        require(allowance > 0.0, "the allowance", "positive", allowance)
    }
}

/// `map` of `0..count`, in parallel if the `work` of each, in values touched, is worth it.
pub(crate) fn map_in_tasks<T: Send>(
    count: usize,
    work: usize,
    map: impl Fn(usize) -> T + Sync,
) -> Vec<T> {
    // Behind `dyn`, the parallel loop is compiled once for each `T`, not for each closure.
    let map: &(dyn Fn(usize) -> T + Sync) = &map;
    const WORK_PER_TASK: usize = 1 << 12;
    const OVERHEAD: usize = 200;
    run_control::map_items(count, WORK_PER_TASK.div_ceil(work + OVERHEAD), map)
}

/// `map` of each component and its index.
pub(crate) fn map_components<T: Send>(
    model: &Gllim,
    map: impl Fn(usize, &Component) -> Result<T, Error> + Sync,
) -> Result<Vec<T>, Error> {
    let (count, components) = (model.n_components(), model.components());
    let work = components[0].a.len() + components[0].sigma.n_parameters();
    let mapped = map_in_tasks(count, work, |k| map(k, &components[k]));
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
