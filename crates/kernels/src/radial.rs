//! Kernels that depend on distance alone.

use faer::{MatMut, MatRef};
use serde::{Deserialize, Serialize};

use crate::distances::Panels;
use crate::{Kernel, Prepared};

/// A stationary kernel, as a function of the squared distance r² = ‖a − b‖².
///
/// Every profile is a [`Kernel`].
pub trait Profile: Send + Sync {
    /// The kernel's value at r².
    fn at(&self, squared_distance: f64) -> f64;

    /// Replaces each r² by `variance` times the kernel's value. Override it to vectorise.
    fn apply(&self, variance: f64, values: &mut [f64]) {
        for value in values {
            *value = variance * self.at(*value);
        }
    }

    /// Whether the value never rises with distance, which lets selectors search by radius.
    fn is_decreasing(&self) -> bool {
        false
    }

    /// Whether the value is an exponential of r², and so [separable](Kernel::is_separable).
    fn is_gaussian(&self) -> bool {
        false
    }
}

impl<P: Profile> Kernel for P {
    fn value(&self, a: &[f64], b: &[f64]) -> f64 {
        self.at(vecmath::squared_distance(a, b))
    }

    fn radial(&self) -> Option<Radial<'_>> {
        Some(Radial {
            profile: self,
            variance: 1.0,
            lengthscale: Lengthscale::Shared(1.0),
        })
    }

    fn is_separable(&self) -> bool {
        self.is_gaussian()
    }
}

/// What coordinates are divided by.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Lengthscale {
    /// The same in every dimension.
    Shared(f64),
    /// One for each dimension.
    PerDimension(Vec<f64>),
}

impl Lengthscale {
    /// The lengthscale of one dimension.
    pub fn along(&self, axis: usize) -> f64 {
        match self {
            Self::Shared(value) => *value,
            Self::PerDimension(values) => values[axis],
        }
    }

    /// The one value, or all of them.
    pub fn values(&self) -> &[f64] {
        match self {
            Self::Shared(value) => std::slice::from_ref(value),
            Self::PerDimension(values) => values,
        }
    }

    pub(crate) fn times(&self, other: &Self) -> Self {
        let product = |axis| self.along(axis) * other.along(axis);
        match (self, other) {
            (Self::PerDimension(values), _) | (_, Self::PerDimension(values)) => {
                Self::PerDimension((0..values.len()).map(product).collect())
            }
            _ => Self::Shared(product(0)),
        }
    }
}

/// A kernel in the form `variance` · `profile`(‖(a − b) / `lengthscale`‖²).
#[derive(Clone)]
pub struct Radial<'a> {
    /// The function of squared distance.
    pub profile: &'a dyn Profile,
    /// Its factor.
    pub variance: f64,
    /// The unit of distance.
    pub lengthscale: Lengthscale,
}

impl<'a> Radial<'a> {
    /// The kernel's value at a squared distance, in lengthscales.
    pub fn at(&self, squared_distance: f64) -> f64 {
        self.variance * self.profile.at(squared_distance)
    }

    /// The largest squared distance, in lengthscales, whose correlation is at least `correlation`.
    ///
    /// It is infinite if all are, and `None` unless the profile [decreases](Profile::is_decreasing).
    pub fn squared_radius(&self, correlation: f64) -> Option<f64> {
        if !self.profile.is_decreasing() {
            return None;
        }
        let level = correlation * self.profile.at(0.0);
        if self.profile.at(f64::MAX) >= level {
            return Some(f64::INFINITY);
        }
        // Positive doubles are ordered like their bits.
        let (mut inside, mut outside) = (0, f64::MAX.to_bits());
        while outside - inside > 1 {
            let middle = inside.midpoint(outside);
            if self.profile.at(f64::from_bits(middle)) >= level {
                inside = middle;
            } else {
                outside = middle;
            }
        }
        Some(f64::from_bits(inside))
    }

    pub(crate) fn prepare(self, points: MatRef<'_, f64>) -> Box<dyn Prepared + 'a> {
        Box::new(PreparedRadial {
            panels: Panels::new(points, &self.lengthscale),
            profile: self.profile,
            variance: self.variance,
        })
    }
}

struct PreparedRadial<'a> {
    panels: Panels,
    profile: &'a dyn Profile,
    variance: f64,
}

impl Prepared for PreparedRadial<'_> {
    fn block(&self, first: usize, others: MatRef<'_, f64>, out: MatMut<'_, f64>) {
        let apply = |values: &mut [f64]| self.profile.apply(self.variance, values);
        self.panels.map_distances(first, others, &apply, out);
    }
}
