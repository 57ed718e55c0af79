//! One parameter's posterior from GLLiM alone, in the units that users see.

use faer::{Mat, MatRef};
use gllim_core::InUnitCube;
use gmm::{Components, Marginal};
use inverse_problem::Priors;
use inverse_problem::normal::scores_to_unit;
use run_control::stream;

/// What a reported interval leaves on each side, and the normal score of its upper end.
pub(crate) const TAIL: f64 = 0.05;
const TAIL_SCORE: f64 = 1.6448536269514722;
/// The draws behind the summaries of parameters that share a prior.
const JOINT_DRAWS: usize = 2048;

/// How GLLiM's x is read: as it is, or as the unit cube of a prior.
#[derive(Clone, Debug, Default)]
pub(crate) struct PhysicalUnits {
    priors: Option<Priors>,
    /// For each axis, whether physical values are at most quadratic in the cube's.
    is_quadratic: Vec<bool>,
}

impl PhysicalUnits {
    pub fn new(priors: Option<Priors>) -> Self {
        let is_quadratic = priors.iter().flat_map(|priors| {
            (0..priors.n_parameters()).map(|axis| {
                let mut v = [0.0, 0.2, 0.4, 0.6, 0.8, 1.0];
                priors.axis_to_physical(axis, &mut v);
                let slack = 1e-9 * (v[4] - v[1]).abs();
                let third_difference = |v: &[f64]| v[3] - v[0] - 3.0 * (v[2] - v[1]);
                v.windows(4).all(|v| third_difference(v).abs() <= slack)
            })
        });
        Self {
            is_quadratic: is_quadratic.collect(),
            priors,
        }
    }

    /// Points (L, n) of GLLiM's x in physical units. Any outside the cube are moved to its face.
    pub fn points(&self, x: MatRef<f64>) -> Mat<f64> {
        let Some(priors) = &self.priors else {
            return x.to_owned();
        };
        // An unbounded prior has no value on the face itself.
        let inside = |i, j| f64::clamp(x[(i, j)], f64::EPSILON, 1.0 - f64::EPSILON);
        let mut points = Mat::from_fn(x.nrows(), x.ncols(), inside);
        priors.to_physical(points.as_mut());
        points
    }

    /// Physical draws (L, m), if some parameters share a prior and so have no map of their own.
    pub fn joint_draws(&self, components: &Components) -> Option<Mat<f64>> {
        let (priors, dim) = (self.priors.as_ref()?, components.dim());
        (0..dim).find(|&axis| priors.is_joint(axis))?;
        let mut draws = vec![0.0; JOINT_DRAWS * dim];
        if (InUnitCube::new(components).sample_into(&mut draws, &mut stream(0, 0))).is_err() {
            draws.fill(f64::NAN);
        }
        Some(self.points(MatRef::from_column_major_slice(
            &draws,
            dim,
            draws.len() / dim,
        )))
    }

    /// The posterior of each parameter.
    pub fn parameters<'a>(
        &'a self,
        components: &'a Components,
    ) -> impl Iterator<Item = ParameterPosterior<'a>> {
        let draws = self.joint_draws(components);
        let cut = (self.priors.as_ref()).map(|priors| (priors, InUnitCube::new(components)));
        (0..components.dim()).map(move |axis| match (&cut, &draws) {
            (Some((priors, _)), Some(draws)) if priors.is_joint(axis) => {
                let mut values: Vec<f64> = draws.row(axis).iter().copied().collect();
                vecmath::order::sort(&mut values);
                ParameterPosterior::Drawn(values)
            }
            (Some((priors, cut)), _) => ParameterPosterior::Mapped {
                marginal: cut.marginal(axis),
                priors,
                axis,
                is_quadratic: self.is_quadratic[axis],
            },
            (None, _) => ParameterPosterior::Plain {
                marginal: components.marginal(axis),
                is_normal: components.weights().len() == 1,
            },
        })
    }
}

pub(crate) enum ParameterPosterior<'a> {
    /// GLLiM's x is the parameter itself.
    Plain { marginal: Marginal, is_normal: bool },
    /// Cut to the unit interval, and read through the prior.
    Mapped {
        marginal: Marginal,
        priors: &'a Priors,
        axis: usize,
        is_quadratic: bool,
    },
    /// Physical draws, in rising order.
    Drawn(Vec<f64>),
}

impl ParameterPosterior<'_> {
    pub fn mean_and_sd(&self) -> (f64, f64) {
        match self {
            Self::Plain { marginal, .. } => marginal.mean_and_sd(),
            Self::Drawn(values) => moments(values.iter().map(|&value| (value, 1.0))),
            Self::Mapped {
                marginal,
                priors,
                axis,
                is_quadratic: true,
            } => {
                let rule = marginal.gauss_rule();
                let mut values = rule.map(|(node, _)| node);
                priors.axis_to_physical(*axis, &mut values);
                moments(values.into_iter().zip(rule.map(|(_, weight)| weight)))
            }
            // The trapezoid rule over the normal scores of the quantiles.
            Self::Mapped { .. } => {
                let scores: [f64; 45] = std::array::from_fn(|at| 0.2 * (at as f64 - 22.0));
                let mut levels = scores;
                scores_to_unit(&mut levels);
                let values = levels.map(|level| self.quantile(level));
                moments(values.into_iter().zip(scores.map(|z| (-0.5 * z * z).exp())))
            }
        }
    }

    pub fn quantile(&self, level: f64) -> f64 {
        match self {
            Self::Plain { marginal, .. } => marginal.quantile(level),
            Self::Drawn(values) => values[(level * (values.len() - 1) as f64).round() as usize],
            Self::Mapped {
                marginal,
                priors,
                axis,
                ..
            } => {
                // Physical units may run against the cube's.
                let level = if falls(priors, *axis) {
                    1.0 - level
                } else {
                    level
                };
                let mut value = [marginal
                    .quantile(level)
                    .clamp(f64::EPSILON, 1.0 - f64::EPSILON)];
                priors.axis_to_physical(*axis, &mut value);
                value[0]
            }
        }
    }

    /// Whether the parameter falls as GLLiM's x rises.
    pub fn is_reversed(&self) -> bool {
        matches!(self, Self::Mapped { priors, axis, .. } if falls(priors, *axis))
    }

    /// The ends of the central interval that leaves [`TAIL`] on each side.
    pub fn interval(&self) -> [f64; 2] {
        if let Self::Plain {
            is_normal: true, ..
        } = self
        {
            let (mean, sd) = self.mean_and_sd();
            return [mean - TAIL_SCORE * sd, mean + TAIL_SCORE * sd];
        }
        [TAIL, 1.0 - TAIL].map(|level| self.quantile(level))
    }

    /// The probability of the narrowest central interval that holds a value, which is given both as
    /// GLLiM's `x` and in `physical` units.
    pub fn level_of(&self, x: f64, physical: f64) -> f64 {
        let below = match self {
            Self::Plain { marginal, .. } | Self::Mapped { marginal, .. } => marginal.cdf(x),
            Self::Drawn(values) => {
                values.partition_point(|&value| value < physical) as f64 / values.len() as f64
            }
        };
        (2.0 * below - 1.0).abs()
    }
}

fn falls(priors: &Priors, axis: usize) -> bool {
    let mut ends = [0.25, 0.75];
    priors.axis_to_physical(axis, &mut ends);
    ends[0] > ends[1]
}

/// The mean and sd of (value, weight) pairs.
fn moments(rule: impl Iterator<Item = (f64, f64)> + Clone) -> (f64, f64) {
    let total: f64 = rule.clone().map(|(_, weight)| weight).sum();
    let mean = rule
        .clone()
        .map(|(value, weight)| weight * value)
        .sum::<f64>()
        / total;
    let squares = rule.map(|(value, weight)| weight * (value - mean).powi(2));
    (mean, (squares.sum::<f64>() / total).sqrt())
}
