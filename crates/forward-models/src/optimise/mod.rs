//! Best fits inside the cube, and the ridges that lead away from them.

mod descent;
mod gauss_newton;
mod laplace;
mod linearise;
mod optima;
mod profile;
mod rough;
mod search;
mod sharpen;

pub(crate) use gauss_newton::{GaussNewtonModel, PRIOR_PRECISION};
pub(crate) use laplace::{LaplaceApproximation, laplace_approximations};
pub(crate) use linearise::residuals_and_slopes_at;
pub(crate) use optima::Optima;
pub(crate) use profile::{ProfilePoint, trace_profiles};
pub use rough::LocalFit;
pub(crate) use rough::local_fits;
pub(crate) use search::{find_optima, leading_components, leading_means, search_harder};
pub(crate) use sharpen::sharpen;

/// A point whose cost is this far above the best one's carries no weight worth sampling.
pub(crate) const NEGLIGIBLE_COST: f64 = 16.0;
