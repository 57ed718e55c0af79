//! Kernels that depend on distance alone.

use crate::Lengthscale;

/// A stationary kernel, as a function of the squared distance r² = ‖a − b‖².
///
/// Every profile is a [`Kernel`](crate::Kernel).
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

    /// Whether the value is an exponential of r², and so [separable](crate::Kernel::is_separable).
    fn is_gaussian(&self) -> bool {
        false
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
}
