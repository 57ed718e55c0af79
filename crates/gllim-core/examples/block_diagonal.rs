//! A covariance of your own: bands are correlated within an instrument, and not between
//! instruments. It passes the conformance suite, and trains and inverts a GLLiM.

use std::ops::Range;

use gllim_core::covariance::{CovarianceError, Floor, Form, Scatter, conformance};
use gllim_core::faer::Mat;
use gllim_core::run_control::{Silent, stream};
use gllim_core::{Covariance, CovarianceKind, FitSettings, Full, Noise};
use rand::RngExt;

#[derive(Clone, Debug)]
struct BlockDiagonal {
    sizes: Vec<usize>,
    whole: Full,
}

fn ranges(sizes: &[usize]) -> impl Iterator<Item = Range<usize>> {
    sizes.iter().scan(0, |end, size| {
        *end += size;
        Some(*end - size..*end)
    })
}

impl Covariance for BlockDiagonal {
    /// The size of each block.
    type Structure = Vec<usize>;

    fn kind(_: &Vec<usize>) -> CovarianceKind {
        CovarianceKind::Full
    }

    /// The likelihood factorises, so each block is a full covariance of its part of the scatter.
    fn estimate(
        sizes: &Vec<usize>,
        scatter: Scatter<'_>,
        floor: Floor<'_>,
    ) -> Result<Self, CovarianceError> {
        let (expected, found) = (sizes.iter().sum(), scatter.dim());
        if expected != found {
            return Err(CovarianceError::Shape {
                what: "dimensions",
                expected,
                found,
            });
        }
        let (scatter, mut whole) = (scatter.to_dense(), Mat::zeros(found, found));
        for block in ranges(sizes) {
            let part = Scatter::Dense(scatter.get(block.clone(), block.clone()));
            let fitted = Full::estimate(&(), part, floor.part(block.clone()))?;
            whole
                .get_mut(block.clone(), block)
                .copy_from(fitted.matrix());
        }
        Ok(Self {
            sizes: sizes.clone(),
            whole: Full::new(whole.as_ref())?,
        })
    }

    fn structure(&self) -> Vec<usize> {
        self.sizes.clone()
    }

    fn dim(&self) -> usize {
        self.whole.dim()
    }

    fn form(&self) -> Form<'_> {
        self.whole.form()
    }

    fn n_parameters(&self) -> usize {
        self.sizes.iter().map(|size| size * (size + 1) / 2).sum()
    }
}

/// Two instruments, of three bands and of two, each with an error that its bands share.
fn measure(count: usize, seed: u64) -> (Mat<f64>, Mat<f64>) {
    let mut rng = stream(seed, 0);
    let mut error = |size: f64| size * rng.random_range(-1.0..1.0);
    let x = Mat::from_fn(1, count, |_, _| error(1.0));
    let shared = Mat::from_fn(2, count, |_, _| error(0.2));
    let y = Mat::from_fn(5, count, |band, n| {
        (x[(0, n)] * (band as f64 - 1.5)).sin() + shared[(band / 3, n)] + error(0.02)
    });
    (x, y)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let sizes = vec![3, 2];
    conformance::check::<BlockDiagonal>(&sizes, 5);

    let (x, y) = measure(4000, 1);
    let settings = FitSettings::<Full, BlockDiagonal> {
        n_components: Some(8),
        n_hidden: Some(0),
        ..FitSettings::with_structures((), sizes)
    };
    let model = settings.fit(x.as_ref(), y.as_ref(), &Silent)?.model;
    let sigma = &model.components()[0].sigma;
    assert!(sigma.entry(1, 0) > 0.0 && sigma.entry(3, 0) == 0.0);

    let (truth, fresh) = measure(500, 2);
    let posterior = model.invert(fresh.as_ref(), Noise::None, &Silent)?;
    let squares = (0..500).map(|n| (posterior.mean()[(0, n)] - truth[(0, n)]).powi(2));
    let rmse = (squares.sum::<f64>() / 500.0).sqrt();
    println!("{} parameters, RMSE {rmse:.4}", model.n_parameters());
    assert!(rmse < 0.03);
    Ok(())
}
