//! A covariance of your own: within each instrument, all bands have one variance and one correlation.
//! It passes the conformance suite, and trains and inverts a GLLiM at the cost of its blocks.

use gllim_core::covariance::{
    BlockDiagonal, CovarianceError, Floor, Form, Partition, Scatter, conformance,
};
use gllim_core::faer::Mat;
use gllim_core::run_control::{Silent, stream};
use gllim_core::{Covariance, CovarianceKind, FitSettings, Full, Noise};
use rand::RngExt;

#[derive(Clone, Debug)]
struct Instruments(BlockDiagonal);

impl Covariance for Instruments {
    /// Each band's instrument.
    type Structure = Partition;

    fn kind(_: &Partition) -> CovarianceKind {
        CovarianceKind::Blocks
    }

    /// The likelihood factorises by instrument. Within one, the likeliest member has the means of
    /// the scatter's diagonal and of its other entries.
    fn estimate(
        partition: &Partition,
        scatter: Scatter<'_>,
        floor: Floor<'_>,
    ) -> Result<Self, CovarianceError> {
        let block = |bands: &Vec<usize>| {
            let size = bands.len() as f64;
            let mean = |of: &dyn Fn(usize) -> f64| bands.iter().map(|&i| of(i)).sum::<f64>() / size;
            let variance = mean(&|i| scatter.entry(i, i));
            let row_total = mean(&|i| size * mean(&|j| scatter.entry(i, j)));
            let shared = (row_total - variance) / (size - 1.0).max(1.0);
            let entry = |i, j| if i == j { variance } else { shared };
            let matrix = Mat::from_fn(bands.len(), bands.len(), entry);
            let even = |floors: &[f64]| vec![mean(&|i| floors[i]); bands.len()];
            let with =
                |floor: Floor<'_>| Full::estimate(&(), Scatter::Dense(matrix.as_ref()), floor);
            match floor {
                Floor::None => with(Floor::None),
                Floor::Clamp(floors) => with(Floor::Clamp(&even(floors))),
                Floor::Add(floors) => with(Floor::Add(&even(floors))),
            }
        };
        let blocks = partition.blocks().iter().map(block);
        BlockDiagonal::new(partition.clone(), blocks.collect::<Result<_, _>>()?).map(Self)
    }

    fn structure(&self) -> Partition {
        self.0.partition().clone()
    }

    fn dim(&self) -> usize {
        self.0.dim()
    }

    fn form(&self) -> Form<'_> {
        Form::Blocks(&self.0)
    }

    fn n_parameters(&self) -> usize {
        self.0.blocks().map(|(bands, _)| bands.len().min(2)).sum()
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
    let instruments = Partition::from_sizes(&[3, 2]);
    conformance::check::<Instruments>(&instruments, 5);

    let (x, y) = measure(4000, 1);
    let settings = FitSettings::<Full, Instruments> {
        n_components: Some(8),
        n_hidden: Some(0),
        ..FitSettings::with_structures((), instruments)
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
