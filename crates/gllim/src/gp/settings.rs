//! The settings of a regression, and its fit.

use std::sync::Mutex;

use faer::{Mat, MatRef};
use inducing_offline::{Problem, RandomSubset, Selection, Selector};
use inducing_online::OnlineState;
use kernels::{AnyKernel, Kernel};
use run_control::{Cancelled, Observer};
use sparse_gp::{Blocks, Error, InMemory, Points, Sample, Settings, SparseGp};

use super::held_out::{HeldOut, scores};
use super::regression::Regression;
use crate::select::{self, Algorithm, AnySelector, AnyState, Scaling};

/// A tenth of the rows is held out, if that is within these limits.
const HELD_OUT_ROWS: [usize; 2] = [5, 4096];
/// The models that are scored see at most this many rows, or 64 for each point if that is more.
/// Further rows would lower their error by under 1%.
const SCORED_ROWS: usize = 1 << 15;

/// Where a regression's inducing points come from.
#[derive(Clone, Debug, Default)]
pub enum PointSource {
    /// See [`Points::Optimised`].
    #[default]
    Optimised,
    /// Any algorithm. One that is online goes on choosing as batches arrive.
    Selector(AnySelector),
    /// An online selector that has already begun.
    State(Box<AnyState>),
    /// These columns.
    Given(Mat<f64>),
}

/// How to fit a [`Regression`].
#[derive(Clone, Debug)]
pub struct RegressionSettings {
    /// The most points, unless they are given or the selector has a number of its own.
    pub m: usize,
    /// Where the points come from.
    pub points: PointSource,
    /// The kernel, before its fitted variance and lengthscales.
    pub kernel: AnyKernel,
    /// Whether those are fitted.
    pub fit_kernel: bool,
    /// The noise's standard deviation. By default it is fitted.
    pub noise: Option<f64>,
    /// Whether to [score](Regression::held_out) the fit. The rows that are held out join it afterwards.
    pub score: bool,
    /// Fixes every random choice.
    pub seed: u64,
}

impl Default for RegressionSettings {
    fn default() -> Self {
        Self {
            m: Self::POINTS,
            points: PointSource::default(),
            kernel: AnyKernel::default(),
            fit_kernel: true,
            noise: None,
            score: false,
            seed: 0,
        }
    }
}

impl RegressionSettings {
    /// The default of [`m`](Self::m).
    pub const POINTS: usize = 512;

    /// Refuses a setting that is out of its range.
    pub fn check(&self) -> Result<(), Error> {
        self.typed(Points::Optimised(self.m), &run_control::Silent)
            .check()
    }

    /// Reads the rows twice, and holds only a sample of them.
    pub fn fit(&self, data: &mut dyn Blocks, observer: &dyn Observer) -> Result<Regression, Error> {
        self.check()?;
        let sample = Sample::draw(data, self.seed, observer)?;
        let mut regression = self.design(&sample, observer)?;
        let settings = self.typed(Points::Optimised(self.m), observer);
        settings.take_in(&mut regression.model, data, sample.total)?;
        Ok(regression)
    }

    /// The first half of a fit: the kernel's lengthscales and the points, with no rows yet.
    pub fn design(&self, sample: &Sample, observer: &dyn Observer) -> Result<Regression, Error> {
        let held = (sample.x.ncols() / 10).min(HELD_OUT_ROWS[1]);
        if !self.score || held < HELD_OUT_ROWS[0] {
            return self.design_on(sample, observer);
        }
        let (x, test_x) = sample.x.split_at_col(sample.x.ncols() - held);
        let (y, test_y) = sample.y.split_at_col(x.ncols());
        let mut regression = self.design_on(&Sample::of(x, y), observer)?;
        let rows = SCORED_ROWS.max(64 * regression.model.points().ncols());
        let [x, y] = [x, y].map(|all| all.subcols(0, rows.min(all.ncols())));
        let training = Sample::of(x, y);
        let random = RandomSubset::new(regression.model.points().ncols().min(x.ncols()))?;
        let settings = self.typed(Points::Selected(&random), observer);
        let score = |mut model: SparseGp| {
            settings.take_in(&mut model, &mut InMemory(x, y), training.total)?;
            scores(&model, test_x, test_y)
        };
        regression.held_out = Some(HeldOut {
            rows: held,
            chosen: score(regression.model.clone())?,
            random: score(settings.design(&training)?)?,
        });
        Ok(regression)
    }

    /// The last step of a fit, once every row's sums are [added](Regression::add).
    pub fn finish(&self, regression: &mut Regression) -> Result<(), Error> {
        self.typed(Points::Optimised(self.m), &run_control::Silent)
            .finish(&mut regression.model)
    }

    fn design_on(&self, sample: &Sample, observer: &dyn Observer) -> Result<Regression, Error> {
        let design = |points: Points| self.typed(points, observer).design(sample);
        let x = sample.x.as_ref();
        match &self.points {
            PointSource::Optimised => {
                let mut regression = Regression::new(design(Points::Optimised(self.m))?, None);
                regression.most_points = self.m;
                Ok(regression)
            }
            PointSource::Given(points) => Ok(Regression::new(
                design(Points::Given(points.as_ref()))?,
                None,
            )),
            PointSource::State(state) => {
                let mut state = AnyState::clone(state);
                state.update_observed(x, observer)?;
                Ok(Regression::new(
                    design(Points::Given(state.points()?.as_ref()))?,
                    Some(state),
                ))
            }
            PointSource::Selector(selector) => {
                let selector = selector.capped(self.m, x.ncols()).map_err(failed)?;
                let chooser = Chooser {
                    selector,
                    failure: Mutex::default(),
                };
                let model = design(Points::Selected(&chooser));
                if let Ok(Some(failure)) = chooser.failure.into_inner() {
                    return Err(failed(failure));
                }
                let mut model = model?;
                let state = (selector.algorithm().is_online())
                    .then(|| self.start(&selector, &model, x, observer))
                    .transpose()?;
                if let Some(state) = &state {
                    model.move_to(state.points()?.as_ref(), observer)?;
                }
                Ok(Regression::new(model, state))
            }
        }
    }

    fn start(
        &self,
        selector: &AnySelector,
        model: &SparseGp,
        x: MatRef<f64>,
        observer: &dyn Observer,
    ) -> Result<AnyState, Error> {
        let kernel = AnyKernel::from(model.shared_kernel().clone()).simplified();
        let state = match metric(selector, Some(&kernel), x) {
            Some(scaling) => (selector.start(scaling.apply(x).as_ref(), None, self.seed, observer))
                .map(|state| state.scaled(scaling)),
            None => selector.start(x, Some(kernel), self.seed, observer),
        };
        state.map_err(failed)
    }

    fn typed<'a>(&self, points: Points<'a>, observer: &'a dyn Observer) -> Settings<'a> {
        let settings = Settings::new(self.m)
            .points(points)
            .kernel(self.kernel.clone());
        let mut settings = settings
            .fit_kernel(self.fit_kernel)
            .seed(self.seed)
            .observer(observer);
        settings.noise = self.noise;
        settings
    }
}

/// An [`AnySelector`] as a [`Selector`], whose errors are kept aside since they are of another type.
struct Chooser {
    selector: AnySelector,
    failure: Mutex<Option<select::Error>>,
}

impl Selector for Chooser {
    fn select(&self, problem: &Problem) -> Result<Selection, inducing_offline::Error> {
        let chosen = match metric(&self.selector, problem.kernel, problem.points) {
            Some(scaling) => self.selector.select_scaled(problem, &scaling),
            None => self.selector.select(problem),
        };
        chosen.map_err(|error| {
            *self.failure.lock().expect("no holder panics") = Some(error);
            Cancelled.into()
        })
    }
}

/// The k-means that ignore the kernel measure distances in its lengthscales.
fn metric(selector: &AnySelector, kernel: Option<&dyn Kernel>, x: MatRef<f64>) -> Option<Scaling> {
    let is_euclidean = matches!(
        selector.algorithm(),
        Algorithm::KMeans | Algorithm::Webscale
    );
    is_euclidean.then(|| match kernel.and_then(Kernel::radial) {
        Some(radial) => Scaling(
            (0..x.nrows())
                .map(|axis| radial.lengthscale.along(axis))
                .collect(),
        ),
        None => Scaling::of(x),
    })
}

fn failed(error: select::Error) -> Error {
    match error {
        select::Error::Offline(error) => error.into(),
        select::Error::Online(error) => error.into(),
        other => Error::Source(Box::new(other)),
    }
}
