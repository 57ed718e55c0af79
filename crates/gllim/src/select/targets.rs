//! A kernel and a noise variance for targets that come without them.

use faer::MatRef;
use inducing_offline::{Problem, RpCholesky};
use kernels::AnyKernel;
use sparse_gp::{InMemory, Points, Sample, Settings};

/// The rows and the most inducing points of the regression that is fitted.
const ROWS: usize = 8192;
const MOST_POINTS: usize = 512;

/// What a small sparse regression finds for some targets.
#[derive(Clone, Debug, PartialEq)]
pub struct FittedTargets {
    /// The kernel.
    pub kernel: AnyKernel,
    /// The targets less their mean.
    pub values: Vec<f64>,
    /// The variance of their noise.
    pub noise_variance: f64,
}

impl FittedTargets {
    /// Fits the noise of `y`, one value for each of the problem's points. With `fit_kernel` it
    /// also fits a variance and lengthscales for `kernel`, that suit `m` inducing points.
    pub fn new(
        problem: &Problem<'_>,
        y: &[f64],
        (kernel, fit_kernel): (AnyKernel, bool),
        m: Option<usize>,
    ) -> Result<Self, sparse_gp::Error> {
        let mut data = InMemory(
            problem.points,
            MatRef::from_column_major_slice(y, 1, y.len()),
        );
        let sample = Sample::draw(&mut data, problem.seed, problem.observer)?;
        let rows = sample.x.ncols().min(ROWS);
        let selector = RpCholesky::new(
            m.unwrap_or(MOST_POINTS)
                .clamp(64, MOST_POINTS)
                .min(rows.max(1)),
        )?;
        let settings = Settings::new(1)
            .points(Points::Selected(&selector))
            .kernel(kernel);
        let settings = settings
            .fit_kernel(fit_kernel)
            .seed(problem.seed)
            .observer(problem.observer);
        let model = settings.fit(sample.x.subcols(0, rows), sample.y.subcols(0, rows))?;
        let mean = model.prior_means()[0];
        Ok(Self {
            kernel: AnyKernel::from(model.kernel(0)?).simplified(),
            values: y.iter().map(|value| value - mean).collect(),
            noise_variance: model.noise()[0].powi(2),
        })
    }

    /// `problem` with this kernel and these targets.
    pub fn pose<'a>(&'a self, problem: Problem<'a>) -> Problem<'a> {
        problem
            .kernel(&self.kernel)
            .targets(&self.values, self.noise_variance)
    }
}
