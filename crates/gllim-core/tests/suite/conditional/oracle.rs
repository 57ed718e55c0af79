//! Random models, and their conditional densities by conditioning the dense joint Gaussian.

use gllim_core::covariance::{Floor, Scatter};
use gllim_core::faer::Mat;
use gllim_core::gmm::{Components, Mixture};
use gllim_core::run_control::stream;
use gllim_core::{AnyCovariance, Component, Covariance, CovarianceKind, Full, Gllim};
use rand::RngExt;
use vecmath::dense::product;

/// A model with `[K, L_t, L_w, D]` whose noise has about this `sd`. Its components lie in a few
/// directions of y, as those of a smooth function do.
pub fn random_model(sizes: [usize; 4], kinds: [CovarianceKind; 2], sd: f64) -> Gllim {
    let [components, observed, hidden, bands] = sizes;
    let mut rng = stream(5, sizes.iter().sum::<usize>() as u64);
    let mut matrix = |rows, columns, scale: f64| {
        Mat::from_fn(rows, columns, |_, _| scale * rng.random_range(-1.0..1.0))
    };
    let directions = matrix(bands, observed + hidden + 2, 1.0);
    let component = |k: usize| {
        let [gamma, sigma] = [(0, observed, 1.0), (1, bands, sd)].map(|(which, dim, scale)| {
            let root = matrix(dim, 2 * dim + 2, scale / (dim as f64).sqrt());
            let scatter = product(root.as_ref(), root.transpose());
            AnyCovariance::estimate(&kinds[which], Scatter::Dense(scatter.as_ref()), Floor::None)
                .unwrap()
        });
        let map = product(
            directions.as_ref(),
            matrix(directions.ncols(), observed + hidden + 1, 1.0).as_ref(),
        );
        Component {
            weight: (2 * k + 1) as f64 / (components * components) as f64,
            c: super::flat(matrix(observed, 1, 3.0).as_ref()),
            gamma,
            a: super::flat(map.subcols(1, observed + hidden)),
            b: map.col_as_slice(0).to_vec(),
            sigma,
        }
    };
    Gllim::new((0..components).map(component).collect()).unwrap()
}

/// The mean and covariance of (x, y).
fn joint(part: &Component) -> (Vec<f64>, Mat<f64>) {
    let (observed, (bands, latent)) = (part.c.len(), part.a().shape());
    let map = Mat::from_fn(observed + bands, latent, |i, j| {
        match i.checked_sub(observed) {
            Some(band) => part.a()[(band, j)],
            None => f64::from(i == j),
        }
    });
    let prior = Mat::from_fn(latent, latent, |i, j| match i.max(j) < observed {
        true => part.gamma.entry(i, j),
        false => f64::from(i == j),
    });
    let mut covariance = product(
        product(map.as_ref(), prior.as_ref()).as_ref(),
        map.transpose(),
    );
    part.sigma.add_into(
        covariance
            .as_mut()
            .submatrix_mut(observed, observed, bands, bands),
        1.0,
    );
    ([part.c.clone(), part.mean_y()].concat(), covariance)
}

/// Draws of x and of y, each end to end.
pub fn simulate(model: &Gllim, count: usize) -> (Vec<f64>, Vec<f64>) {
    let (means, matrices): (Vec<_>, Vec<_>) = model.components().iter().map(joint).unzip();
    let weights = model.components().iter().map(|part| part.weight).collect();
    let covariances = matrices
        .iter()
        .map(|matrix| Full::new(matrix.as_ref()).unwrap())
        .collect();
    let mixture = Mixture::new(
        weights,
        super::columns(&means.concat(), means[0].len()),
        covariances,
    );
    let draws = mixture.unwrap().sample(count, &mut stream(6, 0));
    let (x, y) = draws.split_at_row(model.n_observed());
    (super::flat(x), super::flat(y))
}

/// The law of the `wanted` coordinates of (x, y) and the log evidence, given `values` with noise
/// `sds` at the coordinates from `first`.
pub fn condition(
    model: &Gllim,
    wanted: std::ops::Range<usize>,
    first: usize,
    values: &[f64],
    sds: &[f64],
) -> (Components, f64) {
    let seen: Vec<usize> = (0..values.len()).filter(|&i| !values[i].is_nan()).collect();
    let (mut logs, mut laws) = (Vec::new(), Vec::new());
    for part in model.components() {
        let (mean, matrix) = joint(part);
        let total = Full::from_lower(seen.len(), |i, j| {
            matrix[(first + seen[i], first + seen[j])]
                + if i == j { sds[seen[i]].powi(2) } else { 0.0 }
        })
        .unwrap();
        let residual: Vec<f64> = seen.iter().map(|&i| values[i] - mean[first + i]).collect();
        let log_volume = total.log_det() + seen.len() as f64 * std::f64::consts::TAU.ln();
        logs.push(part.weight.ln() - 0.5 * (log_volume + total.mahalanobis_squared(&residual)));
        let cross = Mat::from_fn(seen.len(), wanted.len(), |i, j| {
            matrix[(first + seen[i], wanted.start + j)]
        });
        let mut gain = cross.clone();
        total.solve(gain.as_mut());
        let explained = product(cross.transpose(), gain.as_ref());
        let centre =
            |j: usize| mean[wanted.start + j] + vecmath::dot(gain.col_as_slice(j), &residual);
        let spread = Mat::from_fn(wanted.len(), wanted.len(), |i, j| {
            matrix[(wanted.start + i, wanted.start + j)] - explained[(i, j)]
        });
        laws.push((
            (0..wanted.len()).map(centre).collect::<Vec<_>>(),
            super::flat(spread.as_ref()),
        ));
    }
    let log_evidence = vecmath::softmax_in_place(&mut logs);
    let mut components = Components::new(wanted.len());
    for (weight, (mean, matrix)) in logs.into_iter().zip(laws) {
        components.push_from(weight, mean.into_iter(), &matrix);
    }
    (components, log_evidence)
}

pub fn moments(components: &Components) -> (Vec<f64>, Vec<f64>) {
    let dim = components.dim();
    let (mut mean, mut covariance) = (vec![0.0; dim], vec![0.0; dim * dim]);
    components.moments_into(&mut mean, &mut covariance);
    (mean, covariance)
}

/// Noise that differs everywhere, and a copy of `y` in which every third row lacks some bands.
pub fn untidy(y: &[f64], bands: usize, sd: f64) -> (Vec<f64>, Vec<f64>) {
    let mut rng = stream(7, 0);
    let sds = y.iter().map(|_| sd * rng.random::<f64>()).collect();
    let mut holed = y.to_vec();
    for value in holed
        .chunks_mut(bands)
        .step_by(3)
        .flat_map(|row| &mut row[1..])
    {
        if rng.random_bool(0.2) {
            *value = f64::NAN;
        }
    }
    (sds, holed)
}
