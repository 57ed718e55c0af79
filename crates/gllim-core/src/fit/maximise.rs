//! The M step, and the repair of components with too few samples.

use covariance::{Covariance, Scatter};
use faer::MatRef;

use super::floors::Floors;
use super::moments::{Moments, Regression};
use crate::error::in_covariance;
use crate::expectation::Layout;
use crate::model::map_components;
use crate::{Component, Error, Gllim, RepairKind, Summary, Sums, VarianceFloor};

/// A component with less responsibility than this has lost every sample.
const EMPTY_COUNT: f64 = 1e-6;
/// A component's spread in x under this share of the column's variance is rounding error.
const NEGLIGIBLE_SHARE: f64 = 1e-13;

/// A new model, and what had to be done to which of its components.
pub(crate) type Repaired<G, S> = (Gllim<G, S>, Vec<(usize, RepairKind)>);

/// What the M step knows about the data and the families.
pub(crate) struct Maximiser<G: Covariance, S: Covariance> {
    gamma: G::Structure,
    sigma: S::Structure,
    gamma_floors: Floors,
    pub sigma_floors: Floors,
    pub negligible: Vec<f64>,
    samples: usize,
    freezes: bool,
}

/// The fewest samples that determine each part of a component.
#[derive(Clone, Copy)]
pub(crate) struct Needs {
    pub gamma: f64,
    pub map: f64,
    pub sigma: f64,
}

impl<G: Covariance, S: Covariance> Maximiser<G, S> {
    pub fn new(
        gamma: G::Structure,
        sigma: S::Structure,
        floor: VarianceFloor,
        summary: &Summary,
    ) -> Result<Self, Error> {
        let [of_x, of_y] = summary.variances()?;
        let negligible = |&variance: &f64| match variance > 0.0 {
            true => NEGLIGIBLE_SHARE * variance,
            false => f64::INFINITY,
        };
        Ok(Self {
            gamma_floors: Floors::of_x(floor, &of_x, G::kind(&gamma)),
            sigma_floors: Floors::of_y(floor, &of_y, S::kind(&sigma)),
            gamma,
            sigma,
            negligible: of_x.iter().map(negligible).collect(),
            samples: summary.n_samples(),
            // A floor in the caller's own units is itself the regulariser.
            freezes: matches!(floor, VarianceFloor::Relative(_)),
        })
    }

    pub fn needs(&self, hidden: usize) -> Needs {
        let (observed, bands) = (self.negligible.len(), self.sigma_floors.values().len());
        // What all the data together cannot determine is left to the floor.
        let samples = |count: usize| match count < self.samples {
            true => count as f64 - 0.5,
            false => 0.0,
        };
        let map = samples(observed + hidden + 2).max(samples(observed + 2));
        Needs {
            gamma: samples(if G::kind(&self.gamma).is_diagonal() {
                2
            } else {
                observed + 1
            }),
            map,
            sigma: match S::kind(&self.sigma).is_diagonal() {
                true => map,
                false => samples(observed + bands + 1).max(map),
            },
        }
    }

    pub fn gamma(&self, k: usize, moments: &Moments) -> Result<G, Error> {
        let observed = self.negligible.len();
        let scatter = Scatter::Dense(moments.cross.submatrix(0, 0, observed, observed));
        G::estimate(&self.gamma, scatter, self.gamma_floors.floor())
            .map_err(in_covariance("Gamma", k))
    }

    pub fn sigma(&self, k: usize, regression: &Regression) -> Result<S, Error> {
        S::estimate(&self.sigma, regression.scatter(), self.sigma_floors.floor())
            .map_err(in_covariance("Sigma", k))
    }

    /// The model that follows `model`, given its sums.
    pub fn step(&self, model: &Gllim<G, S>, sums: &Sums) -> Result<Repaired<G, S>, Error> {
        sums.check_layout(Layout::of(model))?;
        self.step_with(model, &|k| Ok(moments_of(model, sums, k)))
    }

    /// The model that follows `model`, given the moments of each component.
    pub fn step_with(
        &self,
        model: &Gllim<G, S>,
        moments: &(dyn Fn(usize) -> Result<Moments, Error> + Sync),
    ) -> Result<Repaired<G, S>, Error> {
        let (count, needs) = (model.n_components(), self.needs(model.n_hidden()));
        let mut components =
            map_components(model, |k, old| self.update(k, old, &moments(k)?, needs))?;

        let mut repairs = Vec::new();
        for k in 0..count {
            if components[k].weight < EMPTY_COUNT {
                reseed(&mut components, k);
                repairs.push((k, RepairKind::Reseeded));
            } else if components[k].weight < needs.sigma {
                repairs.push((k, RepairKind::Regularised));
            }
        }
        Ok((normalised(components)?, repairs))
    }

    /// Each part that too few samples would collapse is left as it was. The others are still
    /// maximised, so the likelihood cannot fall. The weight is left as a count.
    fn update(
        &self,
        k: usize,
        old: &Component<G, S>,
        moments: &Moments,
        needs: Needs,
    ) -> Result<Component<G, S>, Error> {
        let has = |needed: f64| {
            moments.count >= EMPTY_COUNT && (moments.count >= needed || !self.freezes)
        };
        let regression = has(needs.map).then(|| moments.regress(&self.negligible));
        let sigma = match &regression {
            Some(regression) if has(needs.sigma) => self.sigma(k, regression)?,
            _ => old.sigma.clone(),
        };
        let (a, b) = match regression {
            Some(Regression { a, b, .. }) => (vecmath::packed_columns(a.as_ref()).into_owned(), b),
            None => (old.a.clone(), old.b.clone()),
        };
        Ok(Component {
            weight: moments.count,
            c: moments.mean[..old.c.len()].to_vec(),
            gamma: match has(needs.gamma) {
                true => self.gamma(k, moments)?,
                false => old.gamma.clone(),
            },
            a,
            b,
            sigma,
        })
    }
}

pub(crate) fn moments_of<G: Covariance, S: Covariance>(
    model: &Gllim<G, S>,
    sums: &Sums,
    k: usize,
) -> Moments {
    let component = &model.components()[k];
    let centre = [
        &component.c[..],
        &vec![0.0; model.n_hidden()],
        &component.mean_y(),
    ]
    .concat();
    Moments::from_sums(sums.component(k), centre, component.c.len())
}

/// The model of components whose weights are counts.
pub(crate) fn normalised<G: Covariance, S: Covariance>(
    mut components: Vec<Component<G, S>>,
) -> Result<Gllim<G, S>, Error> {
    let total: f64 = components.iter().map(|component| component.weight).sum();
    for component in &mut components {
        component.weight /= total;
    }
    Gllim::new(components)
}

/// Splits the heaviest component in two, half a standard deviation either side of its centre.
fn reseed<G: Covariance, S: Covariance>(components: &mut [Component<G, S>], empty: usize) {
    let heaviest = (0..components.len())
        .max_by(|&i, &j| components[i].weight.total_cmp(&components[j].weight))
        .unwrap_or(empty);
    let observed = components[heaviest].c.len();
    let mut step = faer::Mat::from_fn(observed, 1, |_, _| 0.5 / (observed as f64).sqrt());
    components[heaviest].gamma.colour(step.as_mut());
    components[heaviest].weight /= 2.0;
    components[empty] = components[heaviest].clone();
    let step: MatRef<'_, f64> = step.as_ref();
    for (k, sign) in [(heaviest, 1.0), (empty, -1.0)] {
        vecmath::add_scaled(&mut components[k].c, sign, &vecmath::packed_columns(step));
    }
}
