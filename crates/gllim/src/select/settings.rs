//! The settings of every algorithm, and their defaults.

use inducing_offline::{GreedyVarSelection, KMeans};
use inducing_online::Oips;

use super::{Algorithm, Error};

/// The settings of any [`Algorithm`]. One that is `None` takes its default, if it has one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Settings {
    /// The number of points; for `UniGrid`, per dimension.
    pub m: Option<usize>,
    /// The candidates that `Greedy` scores at each step.
    pub s: Option<usize>,
    /// The most iterations of `KMeans`.
    pub max_iter: Option<usize>,
    /// Where `KMeans` or `GreedyVarSelection` stops early.
    pub tol: Option<f64>,
    /// The resolution of `CoverTree`.
    pub eps: Option<f64>,
    /// Whether `CoverTree` centres its points.
    pub lloyd: Option<bool>,
    /// Whether `CoverTree` gives each data point to its nearest centre.
    pub voronoi: Option<bool>,
    /// The correlation under which `Oips` adds a point.
    pub rho: Option<f64>,
    /// The fewest points that a removal by `Oips` may leave.
    pub kmin: Option<usize>,
    /// The most points of `Oips`.
    pub kmax: Option<usize>,
    /// The factor by which `Oips` lowers its thresholds.
    pub eta: Option<f64>,
}

impl Settings {
    /// The default of [`s`](Self::s).
    pub const CANDIDATES: usize = 50;

    /// Refuses what `algorithm` would ignore, and fills in its defaults.
    pub(super) fn completed(mut self, algorithm: Algorithm) -> Result<Self, Error> {
        let given = [
            ("m", self.m.is_some()),
            ("s", self.s.is_some()),
            ("max_iter", self.max_iter.is_some()),
            ("tol", self.tol.is_some()),
            ("eps", self.eps.is_some()),
            ("lloyd", self.lloyd.is_some()),
            ("voronoi", self.voronoi.is_some()),
            ("rho", self.rho.is_some()),
            ("kmin", self.kmin.is_some()),
            ("kmax", self.kmax.is_some()),
            ("eta", self.eta.is_some()),
        ];
        for (setting, is_given) in given {
            let is_used = algorithm.settings().contains(&setting);
            if is_given && !is_used {
                let owner = algorithm.name();
                return Err(Error::Unused { owner, setting });
            }
            if is_used && !is_given && ["m", "eps"].contains(&setting) {
                return Err(Error::Missing { algorithm, setting });
            }
        }
        match algorithm {
            Algorithm::KMeans => {
                self.max_iter.get_or_insert(KMeans::MAX_ITERATIONS);
                self.tol.get_or_insert(KMeans::TOLERANCE);
            }
            Algorithm::Greedy => _ = self.s.get_or_insert(Self::CANDIDATES),
            Algorithm::GreedyVarSelection => {
                _ = self.tol.get_or_insert(GreedyVarSelection::TOLERANCE)
            }
            Algorithm::CoverTree => {
                self.lloyd.get_or_insert(true);
                self.voronoi.get_or_insert(true);
            }
            Algorithm::Oips => {
                self.rho.get_or_insert(Oips::RHO);
                self.kmin
                    .get_or_insert(Oips::KMIN.min(self.kmax.unwrap_or(usize::MAX)));
                self.eta.get_or_insert(Oips::ETA);
            }
            _ => {}
        }
        Ok(self)
    }
}
