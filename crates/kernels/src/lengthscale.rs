//! The unit of distance.

use serde::{Deserialize, Serialize};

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
