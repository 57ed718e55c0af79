//! An algorithm with its settings.

use faer::MatRef;
use inducing_offline::{
    CoverTree, Greedy, GreedyVarSelection, KDpp, KMeans, Problem, RandomSubset, RpCholesky,
    Selection, Selector, StdDpp,
};
use inducing_online::{Oips, OnlineSelector, OnlineState, SeqDpp, StreamKMeans, UniGrid, Webscale};
use kernels::{AnyKernel, Kernel, SqExponential};
use run_control::Observer;

use super::lengthscale::{guess_lengthscales, shortened};
use super::{Algorithm, AnyState, Error, Scaling, Settings};

/// Any algorithm, with settings that have been checked.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AnySelector {
    algorithm: Algorithm,
    settings: Settings,
}

impl AnySelector {
    /// Refuses settings that are missing, out of range, or of no use to the algorithm.
    pub fn new(algorithm: Algorithm, settings: Settings) -> Result<Self, Error> {
        let settings = settings.completed(algorithm)?;
        let selector = Self {
            algorithm,
            settings,
        };
        if selector.offline()?.is_none() {
            let nothing = MatRef::from_column_major_slice(&[], 1, 0);
            let kernel = algorithm.needs_kernel().then(AnyKernel::default);
            selector.start_from(nothing, kernel, 0)?;
        }
        Ok(selector)
    }

    /// The algorithm.
    pub fn algorithm(&self) -> Algorithm {
        self.algorithm
    }

    /// The settings, with the defaults filled in.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// `given`, or else the [default kernel](Self::default_kernel) for these points.
    pub fn kernel_for(
        &self,
        given: Option<AnyKernel>,
        points: MatRef<'_, f64>,
    ) -> Result<Option<AnyKernel>, Error> {
        match given {
            None => self.default_kernel(&Problem::new(points)),
            given => Ok(given),
        }
    }

    /// The kernel that [`select`](Self::select) makes, if it needs one and `problem` has none.
    ///
    /// It is `SqExponential`, with lengthscales in proportion to the columns' standard deviations:
    /// at the median distance, halved as often as it takes to tell m points apart.
    pub fn default_kernel(&self, problem: &Problem<'_>) -> Result<Option<AnyKernel>, Error> {
        if problem.kernel.is_some() || !self.algorithm.needs_kernel() {
            return Ok(None);
        }
        let mut lengthscales = guess_lengthscales(problem.points)?;
        if let Some(m) = self.settings.m {
            lengthscales = shortened(lengthscales, m, problem);
        }
        Ok(Some(
            AnyKernel::from(SqExponential.with_lengthscales(lengthscales)?).simplified(),
        ))
    }

    /// A one-off set. An online algorithm takes the points as one batch.
    pub fn select(&self, problem: &Problem<'_>) -> Result<Selection, Error> {
        let default = self.default_kernel(problem)?;
        let problem = default
            .as_ref()
            .map_or(*problem, |kernel| problem.kernel(kernel));
        if let Some(selector) = self.offline()? {
            return Ok(selector.select(&problem)?);
        }
        problem.check(1)?;
        if problem.weights.is_some() {
            return Err(inducing_offline::Error::UnusedWeights.into());
        }
        let mut approximate = false;
        let points = match (self.algorithm, problem.kernel) {
            (Algorithm::Oips, Some(kernel)) => one_batch(&self.oips(kernel)?, &problem)?.points(),
            (Algorithm::StreamKMeans, Some(kernel)) => {
                one_batch(&StreamKMeans::new(self.m())?.kernel(kernel), &problem)?.points()
            }
            (Algorithm::SeqDpp, Some(kernel)) => {
                let state = one_batch(&SeqDpp::new(kernel), &problem)?;
                approximate = !state.is_exact();
                state.points()
            }
            _ => self
                .start(problem.points, None, problem.seed, problem.observer)?
                .points(),
        };
        let mut selection = Selection::from_points(points?);
        selection.approximate = approximate;
        Ok(selection)
    }

    /// [`select`](Self::select) on the scaled points, which the kernel and `eps` then apply to.
    /// The result is in the points' own units.
    pub fn select_scaled(
        &self,
        problem: &Problem<'_>,
        scaling: &Scaling,
    ) -> Result<Selection, Error> {
        let (points, mut scaled) = (scaling.apply(problem.points), *problem);
        scaled.points = points.as_ref();
        let mut selection = self.select(&scaled)?;
        selection.points = match &selection.indices {
            Some(indices) => Selection::from_indices(problem.points, indices.clone()).points,
            None => scaling.undo(selection.points.as_ref()),
        };
        Ok(selection)
    }

    /// The same, but `Oips` stops at `most` points unless it has a limit, and an offline algorithm
    /// asks for no more than there are `rows`.
    pub(crate) fn capped(mut self, most: usize, rows: usize) -> Result<Self, Error> {
        let settings = &mut self.settings;
        if self.algorithm == Algorithm::Oips && settings.kmax.is_none() {
            settings.kmax = Some(most);
            settings.kmin = settings.kmin.map(|kmin| kmin.min(most));
        } else if !self.algorithm.is_online() {
            settings.m = settings.m.map(|m| m.min(rows.max(1)));
        }
        Self::new(self.algorithm, self.settings)
    }

    /// The state of an online algorithm after its first batch.
    pub fn start(
        &self,
        batch: MatRef<'_, f64>,
        kernel: Option<AnyKernel>,
        seed: u64,
        observer: &dyn Observer,
    ) -> Result<AnyState, Error> {
        let kernel = self.kernel_of_stream(kernel, batch)?;
        let mut state = self.start_from(batch.subcols(0, 0), kernel, seed)?;
        state.update_observed(batch, observer)?;
        Ok(state)
    }

    /// The state of an online algorithm whose inducing points are `points`.
    pub fn start_from(
        &self,
        points: MatRef<'_, f64>,
        kernel: Option<AnyKernel>,
        seed: u64,
    ) -> Result<AnyState, Error> {
        let m = self.m();
        Ok(
            match (self.algorithm, self.kernel_of_stream(kernel, points)?) {
                (Algorithm::Oips, Some(kernel)) => {
                    AnyState::Oips(self.oips(kernel)?.start_from(points, seed)?)
                }
                (Algorithm::UniGrid, _) => {
                    AnyState::UniGrid(UniGrid::new(m)?.start_from(points, seed)?)
                }
                (Algorithm::SeqDpp, Some(kernel)) => {
                    AnyState::SeqDpp(SeqDpp::new(kernel).start_from(points, seed)?)
                }
                (Algorithm::StreamKMeans, kernel) => {
                    let euclidean = StreamKMeans::new(m)?;
                    let selector =
                        kernel.map_or(euclidean.clone(), |kernel| euclidean.kernel(kernel));
                    AnyState::StreamKMeans(selector.start_from(points, seed)?)
                }
                (Algorithm::Webscale, _) => {
                    AnyState::Webscale(Webscale::new(m)?.start_from(points, seed)?)
                }
                (algorithm, _) => return Err(Error::NotOnline(algorithm)),
            },
        )
    }

    /// Refuses to guess the kernel of a whole stream from first `points` that show no distance.
    pub fn check_guess(&self, points: MatRef<'_, f64>) -> Result<(), Error> {
        let varies = points.col_iter().any(|point| point != points.col(0));
        (varies || !self.algorithm.needs_kernel())
            .then_some(())
            .ok_or(Error::NoLengthscale)
    }

    fn kernel_of_stream(
        &self,
        given: Option<AnyKernel>,
        first: MatRef<'_, f64>,
    ) -> Result<Option<AnyKernel>, Error> {
        if given.is_none() {
            self.check_guess(first)?;
        }
        self.kernel_for(given, first)
    }

    fn m(&self) -> usize {
        self.settings.m.unwrap_or_default()
    }

    /// `None` for an online algorithm.
    fn offline(&self) -> Result<Option<Box<dyn Selector>>, Error> {
        // Every setting that the algorithm reads has been filled in.
        let (settings, m) = (self.settings, self.m());
        let tolerance = settings.tol.unwrap_or_default();
        Ok(Some(match self.algorithm {
            Algorithm::KMeans => {
                let iterations = settings.max_iter.unwrap_or_default();
                Box::new(
                    KMeans::new(m)?
                        .max_iterations(iterations)
                        .tolerance(tolerance)?,
                )
            }
            Algorithm::RandomSubset => Box::new(RandomSubset::new(m)?),
            Algorithm::StdDpp => Box::new(StdDpp),
            Algorithm::KDpp => Box::new(KDpp::new(m)?),
            Algorithm::Greedy => Box::new(Greedy::new(m, settings.s.unwrap_or_default())?),
            Algorithm::GreedyVarSelection => {
                Box::new(GreedyVarSelection::new(m)?.tolerance(tolerance)?)
            }
            Algorithm::CoverTree => Box::new(
                CoverTree::new(settings.eps.unwrap_or_default())?
                    .lloyd(settings.lloyd.unwrap_or_default())
                    .voronoi(settings.voronoi.unwrap_or_default()),
            ),
            Algorithm::RpCholesky => Box::new(RpCholesky::new(m)?),
            _ => return Ok(None),
        }))
    }

    fn oips<K: Kernel>(&self, kernel: K) -> Result<Oips<K>, Error> {
        let Settings {
            rho,
            kmin,
            kmax,
            eta,
            ..
        } = self.settings;
        let mut oips = Oips::new(kernel).rho(rho.unwrap_or_default())?;
        if let Some(kmax) = kmax {
            oips = oips.kmax(kmax)?;
        }
        Ok(oips
            .kmin(kmin.unwrap_or_default())?
            .eta(eta.unwrap_or_default())?)
    }
}

fn one_batch<S: OnlineSelector>(selector: &S, problem: &Problem<'_>) -> Result<S::State, Error> {
    let mut state = selector.start_from(problem.points.subcols(0, 0), problem.seed)?;
    state.update_observed(problem.points, problem.observer)?;
    Ok(state)
}
