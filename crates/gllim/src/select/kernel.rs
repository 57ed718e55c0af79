//! A kernel from its name and settings.

use std::fmt;

use faer::MatRef;
use kernels::{AnyKernel, Kernel, RationalQuadratic};

use super::error::Error;
use super::lengthscale::guess_lengthscales;

/// A built-in stationary kernel. Each is documented under the same name in [`kernels`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum KernelFamily {
    #[default]
    SqExponential,
    Matern12,
    Matern32,
    Matern52,
    RationalQuadratic,
}

impl KernelFamily {
    /// Every family.
    pub const ALL: [Self; 5] = [
        Self::SqExponential,
        Self::Matern12,
        Self::Matern32,
        Self::Matern52,
        Self::RationalQuadratic,
    ];

    /// Its name. Parsing ignores letter case, hyphens and underscores.
    pub fn name(self) -> &'static str {
        match self {
            Self::SqExponential => "sq-exponential",
            Self::Matern12 => "matern12",
            Self::Matern32 => "matern32",
            Self::Matern52 => "matern52",
            Self::RationalQuadratic => "rational-quadratic",
        }
    }
}

impl fmt::Display for KernelFamily {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A stationary kernel whose lengthscale may be left to the data.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct KernelSettings {
    /// The kernel's profile.
    pub family: KernelFamily,
    /// One, or one per dimension. With none, each is its column's standard deviation, times the
    /// median distance between the points in those units.
    pub lengthscale: Vec<f64>,
    /// By default 1.
    pub variance: Option<f64>,
    /// The shape of a rational quadratic kernel.
    pub alpha: Option<f64>,
}

impl KernelSettings {
    /// The kernel for these points, which matter only when no lengthscale is given.
    pub fn build(&self, points: MatRef<'_, f64>) -> Result<AnyKernel, Error> {
        let base = match (self.family, self.alpha) {
            (KernelFamily::RationalQuadratic, Some(alpha)) => RationalQuadratic::new(alpha)?.into(),
            (KernelFamily::RationalQuadratic, None) => RationalQuadratic::default().into(),
            (family, Some(_)) => {
                return Err(Error::Unused {
                    owner: family.name(),
                    setting: "alpha",
                });
            }
            (KernelFamily::SqExponential, None) => AnyKernel::SqExponential,
            (KernelFamily::Matern12, None) => AnyKernel::Matern12,
            (KernelFamily::Matern32, None) => AnyKernel::Matern32,
            (KernelFamily::Matern52, None) => AnyKernel::Matern52,
        };
        let scaled = match self.lengthscale[..] {
            [] => base.with_lengthscales(guess_lengthscales(points)?)?,
            [shared] => base.with_lengthscale(shared)?,
            _ => base.with_lengthscales(self.lengthscale.clone())?,
        };
        Ok(match self.variance.filter(|&variance| variance != 1.0) {
            Some(variance) => scaled.with_variance(variance)?.into(),
            None => scaled.into(),
        })
    }
}
