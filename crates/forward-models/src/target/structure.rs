//! How errors differ from independent ones of the stated sizes.

use super::Link;
use crate::draws::Points;

/// The default is white noise.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Structure {
    /// A factor of the error of each band that is present, unless all are 1.
    pub scales: Vec<f64>,
    /// Between the scaled errors of neighbouring bands.
    pub correlation: f64,
}

impl Structure {
    pub fn is_white(&self) -> bool {
        self.correlation == 0.0 && self.scales.is_empty()
    }

    /// Makes residuals with this structure white. They have an axis for each band.
    pub fn whiten(&self, residuals: &mut Points, links: &[Link]) {
        for (band, scale) in self.scales.iter().enumerate() {
            let factor = scale.recip();
            (residuals.axis_mut(band).iter_mut()).for_each(|residual| *residual *= factor);
        }
        let (correlation, scale) = (self.correlation, self.fresh_variance().sqrt().recip());
        for link in links.iter().rev().filter(|_| correlation != 0.0) {
            let (child, parent) = residuals.axis_pair(link.child, link.parent);
            for (child, parent) in child.iter_mut().zip(parent) {
                *child = (*child - correlation * parent) * scale;
            }
        }
    }

    /// Half the log determinant of the errors' covariance.
    pub fn log_volume(&self, links: &[Link]) -> f64 {
        let scales: f64 = self.scales.iter().map(|scale| scale.ln()).sum();
        scales + links.len() as f64 / 2.0 * self.fresh_variance().ln()
    }

    /// The share of an error's variance that its neighbour's does not explain.
    fn fresh_variance(&self) -> f64 {
        1.0 - self.correlation * self.correlation
    }
}
