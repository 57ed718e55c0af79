//! GLLiM's own posteriors in physical units.

use faer::MatRef;
use gllim_core::Posterior;
use gmm::Components;
use inverse_problem::Priors;
use run_control::{Observer, map_blocks};

use crate::error::expect_len;
use crate::marginals::PhysicalUnits;
use crate::summaries::row_of_mixture;
use crate::{Error, Status, Summaries};

/// A [`Posterior`] over a prior's unit cube, cut to that cube and read in the prior's units.
///
/// Arrays are row-major, with the observation first.
pub struct PhysicalPosterior<'a> {
    posterior: &'a Posterior,
    units: PhysicalUnits,
}

impl<'a> PhysicalPosterior<'a> {
    /// With no prior, GLLiM's x is taken to be physical already.
    pub fn new(posterior: &'a Posterior, priors: Option<&Priors>) -> Result<Self, Error> {
        if let Some(priors) = priors {
            expect_len(
                "parameters in the prior",
                posterior.dim(),
                priors.n_parameters(),
            )?;
        }
        let units = PhysicalUnits::new(priors.cloned());
        Ok(Self { posterior, units })
    }

    /// The result table.
    pub fn table(&self, observer: &dyn Observer) -> Result<Summaries, Error> {
        let (statuses, evidences) = (self.posterior.status(), self.posterior.log_evidence());
        let values = self.gather(observer, &|row, components| {
            row_of_mixture(&self.units, components, statuses[row], evidences[row])
        })?;
        Ok(Summaries::alone(self.posterior.dim(), values))
    }

    /// The means (N, L).
    pub fn mean(&self, observer: &dyn Observer) -> Result<Vec<f64>, Error> {
        self.estimates(observer, &|_, components| {
            let parameters = self.units.parameters(components);
            parameters
                .map(|parameter| parameter.mean_and_sd().0)
                .collect()
        })
    }

    /// The covariances (N, L, L). The correlations are the cube's, unless parameters share a prior.
    pub fn covariances(&self, observer: &dyn Observer) -> Result<Vec<f64>, Error> {
        self.estimates(observer, &|_, components| {
            let draws = self.units.joint_draws(components);
            let shape = draws.as_ref().map_or_else(
                || components.covariance(),
                |draws| {
                    let mean = |i: usize| draws.row(i).sum() / draws.ncols() as f64;
                    let means: Vec<f64> = (0..draws.nrows()).map(mean).collect();
                    faer::Mat::from_fn(means.len(), means.len(), |i, j| {
                        draws
                            .col_iter()
                            .map(|x| (x[i] - means[i]) * (x[j] - means[j]))
                            .sum()
                    })
                },
            );
            let parameters = self.units.parameters(components).enumerate();
            let scales: Vec<f64> = parameters
                .map(|(i, parameter)| {
                    let sign = if draws.is_none() && parameter.is_reversed() {
                        -1.0
                    } else {
                        1.0
                    };
                    sign * parameter.mean_and_sd().1 / shape[(i, i)].sqrt().max(f64::MIN_POSITIVE)
                })
                .collect();
            let entry = |at: usize| {
                let (i, j) = (at / scales.len(), at % scales.len());
                scales[i] * shape[(i, j)] * scales[j]
            };
            (0..scales.len().pow(2)).map(entry).collect()
        })
    }

    /// The marginal quantiles at each of the `levels`: (N, levels, L).
    pub fn quantiles(&self, levels: &[f64], observer: &dyn Observer) -> Result<Vec<f64>, Error> {
        if let Some(&level) = levels.iter().find(|level| !(0.0..=1.0).contains(*level)) {
            return Err(Error::Level(level));
        }
        self.estimates(observer, &|_, components| {
            let parameters: Vec<_> = self.units.parameters(components).collect();
            let at = |&level| {
                parameters
                    .iter()
                    .map(move |parameter| parameter.quantile(level))
            };
            levels.iter().flat_map(at).collect()
        })
    }

    /// Draws of the [`Posterior`], end to end, to physical units in place.
    pub fn convert_draws(&self, draws: &mut [f64]) {
        let dim = self.posterior.dim();
        for block in draws.chunks_mut(1024 * dim) {
            let points = MatRef::from_column_major_slice(block, dim, block.len() / dim);
            let physical = self.units.points(points);
            block.copy_from_slice(&vecmath::packed_columns(physical.as_ref()));
        }
    }

    /// The prior is no estimate, so a row with no data has NaN.
    fn estimates(&self, observer: &dyn Observer, of_row: &OfRow) -> Result<Vec<f64>, Error> {
        self.gather(observer, &|row, components| {
            let mut values = of_row(row, components);
            if self.posterior.status()[row] == Status::NoData {
                values.fill(f64::NAN);
            }
            values
        })
    }

    fn gather(&self, observer: &dyn Observer, of_row: &OfRow) -> Result<Vec<f64>, Error> {
        let blocks = map_blocks(self.posterior.len(), 128, |rows| {
            observer.check()?;
            let mixtures = self.posterior.mixtures(rows.clone())?;
            let values = rows
                .zip(mixtures)
                .flat_map(|(row, it)| of_row(row, &it.to_components()));
            Ok::<Vec<f64>, Error>(values.collect())
        })?;
        Ok(blocks.concat())
    }
}

type OfRow<'a> = dyn Fn(usize, &Components) -> Vec<f64> + Sync + 'a;
