//! The M step, and the repair of components with too few samples.
//!
//! These are the M-GMM and M-mapping steps of Deleforge, Forbes and Horaud (2015, section 5). With
//! each sample weighed by its responsibility: π is the mean weight; c and Γ are the mean and
//! covariance of x; A and b are the least-squares regression of y on (x, w), in
//! [`Moments::regress`]; and Σ is the covariance of its residuals. A tied covariance is the mean of
//! the free ones, weighted by π. Each covariance is then the nearest member of its family.

mod family;
mod floors;
mod moments;

use covariance::{AnyCovariance, Covariance, Pattern, Scatter, ScatterSum};
use faer::Mat;
use run_control::Observer;

pub(crate) use family::Family;
use floors::Floors;
pub(crate) use moments::{Moments, Regression, Weights};

use crate::error::in_covariance;
use crate::expectation::Layout;
use crate::model::{Attributes, map_components};
use crate::student::likeliest_degrees;
use crate::{Component, Error, Gllim, RepairKind, Summary, Sums, Tied, VarianceFloor};

/// A component with less responsibility than this has lost every sample.
const EMPTY_COUNT: f64 = 1e-6;
/// A component's spread in x under this share of the column's variance is rounding error.
const NEGLIGIBLE_SHARE: f64 = 1e-13;

/// A new model, and what had to be done to which of its components.
pub(crate) type Repaired = (Gllim, Vec<(usize, RepairKind)>);

/// What the M step knows about the data and the families.
pub(crate) struct Maximiser {
    gamma: Family,
    sigma: Family,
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

/// A component after the M step, with its count for a weight.
pub(crate) struct Update {
    pub component: Component,
    /// Its scatters of x and of the residuals, for those covariances that are tied.
    pub tied: (Option<Mat<f64>>, Option<ScatterSum>),
    pub degrees: Option<f64>,
}

impl Maximiser {
    pub fn new(
        (gamma, sigma): (Family, Family),
        floor: VarianceFloor,
        summary: &Summary,
    ) -> Result<Self, Error> {
        let [of_x, of_y] = summary.variances()?;
        let negligible = |&variance: &f64| match variance > 0.0 {
            true => NEGLIGIBLE_SHARE * variance,
            false => f64::INFINITY,
        };
        Ok(Self {
            gamma_floors: Floors::of_x(floor, &of_x, gamma.kind),
            sigma_floors: Floors::of_y(floor, &of_y, sigma.kind),
            gamma,
            sigma,
            negligible: of_x.iter().map(negligible).collect(),
            samples: summary.n_samples(),
            // A floor in the caller's own units is itself the regulariser.
            freezes: matches!(floor, VarianceFloor::Relative(_)),
        })
    }

    /// For so many `hidden` factors, and a Σ with this `pattern`.
    pub fn needs(&self, hidden: usize, pattern: &Pattern) -> Needs {
        let observed = self.negligible.len();
        // What all the data together cannot determine is left to the floor.
        let samples = |count: usize| match count < self.samples {
            true => count as f64 - 0.5,
            false => 0.0,
        };
        let map = samples(observed + hidden + 2).max(samples(observed + 2));
        let correlated = match pattern {
            Pattern::Diagonal(_) => 1,
            Pattern::Dense(bands) => *bands,
            Pattern::Blocks(partition) => {
                partition.blocks().iter().map(Vec::len).fold(1, usize::max)
            }
        };
        Needs {
            gamma: samples(match self.gamma.kind.is_diagonal() {
                true => 2,
                false => observed + 1,
            }),
            map,
            sigma: samples(observed + correlated + 1).max(map),
        }
    }

    pub fn gamma(&self, k: usize, scatter: &Mat<f64>) -> Result<AnyCovariance, Error> {
        let (scatter, floor) = (Scatter::Dense(scatter.as_ref()), self.gamma_floors.floor());
        (self.gamma.estimate(scatter, floor)).map_err(in_covariance("Gamma", k))
    }

    pub fn sigma(&self, k: usize, scatter: &ScatterSum) -> Result<AnyCovariance, Error> {
        let (scatter, floor) = (scatter.scatter(), self.sigma_floors.floor());
        (self.sigma.estimate(scatter, floor)).map_err(in_covariance("Sigma", k))
    }

    /// The model that follows `model`, given its sums.
    pub fn step(
        &self,
        model: &Gllim,
        sums: &Sums,
        observer: &dyn Observer,
    ) -> Result<Repaired, Error> {
        sums.check_layout(&Layout::of(model))?;
        self.step_with(model, &|k| {
            observer.check()?;
            Ok(Moments::of_component(model, sums, k))
        })
    }

    /// The model that follows `model`, given the moments of each component.
    pub fn step_with(
        &self,
        model: &Gllim,
        moments: &(dyn Fn(usize) -> Result<Moments, Error> + Sync),
    ) -> Result<Repaired, Error> {
        let needs = |old: &Component| self.needs(model.n_hidden(), &Pattern::of(&old.sigma));
        let mut updates = map_components(model, |k, old| {
            self.update(k, old, moments(k)?, needs(old), model.tied())
        })?;

        let mut repairs = Vec::new();
        for (k, old) in model.components().iter().enumerate() {
            let count = updates[k].component.weight;
            if count < EMPTY_COUNT {
                reseed(&mut updates, k);
                repairs.push((k, RepairKind::Reseeded));
            } else if count < needs(old).sigma && !model.tied().sigma() {
                repairs.push((k, RepairKind::Regularised));
            }
        }
        Ok((self.assemble(updates, model.attributes())?, repairs))
    }

    /// Each part that too few samples would collapse is left as it was. The others are still
    /// maximised, so the likelihood cannot fall.
    fn update(
        &self,
        k: usize,
        old: &Component,
        mut moments: Moments,
        needs: Needs,
        tied: Tied,
    ) -> Result<Update, Error> {
        let count = moments.count;
        let has = |needed: f64| count >= EMPTY_COUNT && (count >= needed || !self.freezes);
        // Student weights may have a free mean, folded back into the scales (Kent, Tyler and Vardi
        // 1994), only if every scale is free to take it up.
        let expands = tied == Tied::None && has(needs.gamma.max(needs.sigma));
        let degrees = moments.weights.map(|Weights { mean, mean_log }| {
            if expands {
                return likeliest_degrees(mean.ln() - mean_log);
            }
            moments.scale(mean);
            likeliest_degrees(mean - 1.0 - mean_log)
        });

        let mut component = Component {
            weight: count,
            c: moments.mean[..old.c.len()].to_vec(),
            ..old.clone()
        };
        let (of_x, mut shared) = (moments.of_x(old.c.len()), (None, None));
        if tied.gamma() {
            shared.0 = Some(of_x);
        } else if has(needs.gamma) {
            component.gamma = self.gamma(k, &of_x)?;
        }
        if has(needs.map) || tied.sigma() {
            let Regression { a, b, residual } = moments.regress(&self.negligible);
            (component.a, component.b) = (vecmath::packed_columns(a.as_ref()).into_owned(), b);
            if tied.sigma() {
                shared.1 = Some(residual);
            } else if has(needs.sigma) {
                component.sigma = self.sigma(k, &residual)?;
            }
        }
        Ok(Update {
            component,
            tied: shared,
            degrees,
        })
    }

    /// The model of these components, with their tied covariances pooled.
    pub fn assemble(&self, updates: Vec<Update>, like: &Attributes) -> Result<Gllim, Error> {
        let total: f64 = updates.iter().map(|update| update.component.weight).sum();
        let (mut of_x, mut of_y) = (None::<Mat<f64>>, None::<ScatterSum>);
        let (mut components, mut degrees_of_freedom) = (Vec::new(), Vec::new());
        for mut update in updates {
            update.component.weight /= total;
            let share = update.component.weight;
            if let Some(own) = &update.tied.0 {
                let pooled = of_x.get_or_insert_with(|| Mat::zeros(own.nrows(), own.ncols()));
                for j in 0..own.ncols() {
                    vecmath::add_scaled(pooled.col_as_slice_mut(j), share, own.col_as_slice(j));
                }
            }
            if let Some(own) = &update.tied.1 {
                if of_y
                    .as_ref()
                    .is_some_and(|it| it.pattern() != own.pattern())
                {
                    return Err(Error::Mismatch("a tied Sigma must have one set of blocks"));
                }
                let pooled = of_y.get_or_insert_with(|| ScatterSum::zeros(own.pattern().clone()));
                pooled.add(share, own);
            }
            components.push(update.component);
            degrees_of_freedom.extend(update.degrees);
        }
        if let Some(gamma) = of_x.map(|pooled| self.gamma(0, &pooled)).transpose()? {
            (components.iter_mut()).for_each(|component| component.gamma = gamma.clone());
        }
        if let Some(sigma) = of_y.map(|pooled| self.sigma(0, &pooled)).transpose()? {
            (components.iter_mut()).for_each(|component| component.sigma = sigma.clone());
        }
        let attributes = Attributes {
            degrees_of_freedom,
            // These belong to other parameters.
            distance_allowance: None,
            usual_distances: None,
            weight_power: None,
            fitted_gammas: Vec::new(),
            widened_gammas: Vec::new(),
            ..like.clone()
        };
        Gllim::with_attributes(components, attributes)
    }
}

/// Splits the heaviest component in two, half a standard deviation either side of its centre.
fn reseed(updates: &mut [Update], empty: usize) {
    let count = |k: &usize| updates[*k].component.weight;
    let heaviest = (0..updates.len())
        .max_by(|i, j| count(i).total_cmp(&count(j)))
        .unwrap_or(empty);
    let parent = &mut updates[heaviest];
    let observed = parent.component.c.len();
    let mut step = Mat::from_fn(observed, 1, |_, _| 0.5 / (observed as f64).sqrt());
    parent.component.gamma.colour(step.as_mut());
    parent.component.weight /= 2.0;
    updates[empty] = Update {
        component: parent.component.clone(),
        tied: parent.tied.clone(),
        degrees: parent.degrees,
    };
    for (k, sign) in [(heaviest, 1.0), (empty, -1.0)] {
        vecmath::add_scaled(&mut updates[k].component.c, sign, step.col_as_slice(0));
    }
}
