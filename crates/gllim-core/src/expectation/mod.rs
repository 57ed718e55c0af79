//! The E step: one pass that weighs every sample and gathers the M step's sums.

mod blocked;
mod bound;
mod correlated;
mod diagonal;
mod kernels;
mod plain;
mod pruned;
mod sums;
mod tables;

use std::ops::Range;

use covariance::{Covariance, CovarianceKind};
use faer::MatRef;
use run_control::{Observer, Silent};
use vecmath::panels::NEGLIGIBLE_NATS;

use correlated::Correlated;
use diagonal::Diagonal;
pub(crate) use plain::{Plain, PlainComponent, Room, factor_precision_root};
pub use sums::Sums;
pub(crate) use sums::{ComponentSums, Layout};

use crate::samples::{check_finite, check_shapes};
use crate::{Error, Gllim};

/// A rough pass may leave out components this far below a sample's best.
const ROUGH_NATS: f64 = 7.0;

/// A model made ready for passes over data.
pub struct Expectation {
    layout: Layout,
    pass: Pass,
}

enum Pass {
    Diagonal(Box<Diagonal>),
    Correlated(Correlated),
    Plain(Plain),
}

/// The samples of one pass.
#[derive(Clone, Copy)]
struct Samples<'a> {
    x: MatRef<'a, f64>,
    y: MatRef<'a, f64>,
    observer: &'a dyn Observer,
}

impl<'a> Samples<'a> {
    fn len(&self) -> usize {
        self.x.ncols()
    }

    /// Some of them, unless the observer has cancelled.
    fn part(&self, range: Range<usize>) -> Result<[MatRef<'a, f64>; 2], Error> {
        self.observer.check()?;
        Ok([self.x, self.y].map(|values| values.subcols(range.start, range.len())))
    }

    /// The length of equal tasks of `least` samples or more. A power of two of them keeps any
    /// usual number of threads evenly busy.
    fn task_len(&self, least: usize) -> usize {
        self.len()
            .div_ceil(1 << (self.len() / least).max(1).ilog2())
    }
}

impl Expectation {
    /// Factors the model once, for any number of chunks.
    pub fn new<G: Covariance, S: Covariance>(model: &Gllim<G, S>) -> Result<Self, Error> {
        Self::fastest(&model.erased(), NEGLIGIBLE_NATS)
    }

    /// The same for a warm-up, whose small batches are far noisier than the weights that it drops.
    pub(crate) fn rough(model: &Gllim) -> Result<Self, Error> {
        Self::fastest(model, ROUGH_NATS)
    }

    /// The same by the papers' formulas as they stand, with nothing skipped or rearranged. It is
    /// several times slower, and is there to check the other against.
    pub fn plain<G: Covariance, S: Covariance>(model: &Gllim<G, S>) -> Result<Self, Error> {
        Ok(Self {
            layout: Layout::of(model),
            pass: Pass::Plain(Plain::new(&model.erased())?),
        })
    }

    fn fastest(model: &Gllim, cut: f64) -> Result<Self, Error> {
        let gaussian = model.degrees_of_freedom().is_none();
        let pass = match model.sigma_structure() {
            CovarianceKind::Diag | CovarianceKind::Iso => {
                Diagonal::new(model, cut)?.map(|pass| Pass::Diagonal(Box::new(pass)))
            }
            CovarianceKind::Full if gaussian => Some(Pass::Correlated(Correlated::new(model)?)),
            _ => None,
        };
        let layout = Layout::of(model);
        pass.map_or_else(|| Self::plain(model), |pass| Ok(Self { layout, pass }))
    }

    /// The sums of no samples.
    pub fn no_sums(&self) -> Sums {
        Sums::zeros(self.layout.clone())
    }

    /// The sums of these samples.
    pub fn sums(
        &self,
        x: MatRef<'_, f64>,
        y: MatRef<'_, f64>,
        observer: &dyn Observer,
    ) -> Result<Sums, Error> {
        let samples = self.samples(x, y, observer)?;
        let mut sums = self.no_sums();
        match &self.pass {
            _ if samples.len() == 0 => {}
            Pass::Diagonal(pass) => pass.gather(samples, &mut sums)?,
            Pass::Correlated(pass) => pass.gather(samples, &mut sums)?,
            Pass::Plain(pass) => pass.gather(samples, &mut sums)?,
        }
        sums.samples = samples.len();
        if !sums.log_likelihood.is_finite() {
            check_finite(x, y, 0)?;
            return Err(Error::Likelihood);
        }
        Ok(sums)
    }

    /// ln p(x, y) of each sample.
    pub fn log_likelihood(
        &self,
        x: MatRef<'_, f64>,
        y: MatRef<'_, f64>,
        observer: &dyn Observer,
    ) -> Result<Vec<f64>, Error> {
        let samples = self.samples(x, y, observer)?;
        let each = match &self.pass {
            _ if samples.len() == 0 => Vec::new(),
            Pass::Diagonal(pass) => pass.log_likelihood(samples)?,
            Pass::Correlated(pass) => pass.log_likelihood(samples)?,
            Pass::Plain(pass) => pass.log_likelihood(samples)?,
        };
        if vecmath::first_non_finite(&each).is_some() {
            check_finite(x, y, 0)?;
        }
        Ok(each)
    }

    fn samples<'a>(
        &self,
        x: MatRef<'a, f64>,
        y: MatRef<'a, f64>,
        observer: &'a dyn Observer,
    ) -> Result<Samples<'a>, Error> {
        check_shapes(x, y, self.layout.size.observed, self.layout.size.bands)?;
        Ok(Samples { x, y, observer })
    }
}

impl<G: Covariance, S: Covariance> Gllim<G, S> {
    /// One pass of EM over a chunk of x (L_t, n) and y (D, n), which may be empty.
    pub fn sums(&self, x: MatRef<'_, f64>, y: MatRef<'_, f64>) -> Result<Sums, Error> {
        Expectation::new(self)?.sums(x, y, &Silent)
    }

    /// ln p(x, y) of each sample.
    pub fn log_likelihood(
        &self,
        x: MatRef<'_, f64>,
        y: MatRef<'_, f64>,
    ) -> Result<Vec<f64>, Error> {
        Expectation::new(self)?.log_likelihood(x, y, &Silent)
    }

    /// The Bayesian information criterion, −2 ln p(data) + (free parameters) ln N. Lower is better.
    pub fn bic(&self, x: MatRef<'_, f64>, y: MatRef<'_, f64>) -> Result<f64, Error> {
        let each = self.log_likelihood(x, y)?;
        if each.is_empty() {
            return Err(Error::Empty("samples"));
        }
        Ok(self.bic_of(each.iter().sum(), each.len()))
    }

    pub(crate) fn bic_of(&self, log_likelihood: f64, samples: usize) -> f64 {
        self.n_parameters() as f64 * (samples as f64).ln() - 2.0 * log_likelihood
    }
}
