//! The model.

mod attributes;
mod component;
mod usual;
mod widening;

use std::any::Any;
use std::borrow::Cow;
use std::ops::Range;

use covariance::{AnyCovariance, Covariance, Floor, ScatterSum};
use serde::{Deserialize, Serialize};

pub(crate) use attributes::{Attributes, Choice};
pub use component::Component;
pub(crate) use usual::{
    UsualDistances, allowance, chi_square_bound, hides_noise, relative_distance, strict_allowance,
};
pub(crate) use widening::{rescale_slopes, spectral_map};

use attributes::WEIGHT_TOLERANCE;
use component::check_component;

use crate::error::{expect_len, in_covariance};
use crate::student::Student;
use crate::{Error, Tails, Tied};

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

#[derive(Deserialize)]
struct Unchecked<G, S> {
    components: Vec<Component<G, S>>,
    #[serde(default)]
    attributes: Attributes,
}

impl<G: Covariance, S: Covariance> TryFrom<Unchecked<G, S>> for Gllim<G, S> {
    type Error = Error;

    fn try_from(unchecked: Unchecked<G, S>) -> Result<Self, Error> {
        let (components, mut attributes) = (unchecked.components, unchecked.attributes);
        if let (Some(bar), Some(first)) = (attributes.scatter_allowance.take(), components.first())
        {
            attributes.usual_distances = Some(UsualDistances::from_bar(bar, first.b.len()));
        }
        Self::with_attributes(components, attributes)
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
        attributes.check(&weights, components[0].c.len())?;
        Ok(Self {
            components,
            attributes,
        })
    }

    pub(crate) fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    pub(crate) fn attributes_mut(&mut self) -> &mut Attributes {
        &mut self.attributes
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
