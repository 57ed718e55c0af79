//! EM as the textbook states it, with dense matrices and every pair of sample and component.

use gllim_core::covariance::{Floor, Scatter};
use gllim_core::faer::{Mat, MatRef};
use gllim_core::{Component, Covariance, Full, Gllim};
use vecmath::dense::product;

use super::Data;

fn log_normal(covariance: &impl Covariance, residual: &[f64]) -> f64 {
    let volume = covariance.log_det() + residual.len() as f64 * std::f64::consts::TAU.ln();
    -0.5 * (volume + covariance.mahalanobis_squared(residual))
}

fn solved(matrix: &Mat<f64>, right: MatRef<'_, f64>) -> Mat<f64> {
    let mut out = right.to_owned();
    Full::new(matrix.as_ref()).unwrap().solve(out.as_mut());
    out
}

/// Σ + A_w A_wᵀ, and y − A_t x − b.
fn noise_and_residuals(component: &Component, data: &Data) -> (Mat<f64>, Mat<f64>) {
    let mut noise = product(component.loadings(), component.loadings().transpose());
    component.sigma.add_into(noise.as_mut(), 1.0);
    let linear = product(component.slopes(), data.x.as_ref());
    let residual = |j: usize, n| data.y[(j, n)] - linear[(j, n)] - component.b[j];
    (
        noise,
        Mat::from_fn(data.y.nrows(), data.y.ncols(), residual),
    )
}

/// Each sample's log-likelihood, and the responsibilities (K, N).
pub fn expect(model: &Gllim, data: &Data) -> (Vec<f64>, Mat<f64>) {
    let mut logs = Mat::zeros(model.n_components(), data.x.ncols());
    for (k, component) in model.components().iter().enumerate() {
        let (noise, residuals) = noise_and_residuals(component, data);
        let noise = Full::new(noise.as_ref()).unwrap();
        for n in 0..data.x.ncols() {
            let pairs = data.x.col_as_slice(n).iter().zip(&component.c);
            let gap: Vec<f64> = pairs.map(|(x, c)| x - c).collect();
            logs[(k, n)] = component.weight.ln()
                + log_normal(&component.gamma, &gap)
                + log_normal(&noise, residuals.col_as_slice(n));
        }
    }
    let each = (0..logs.ncols()).map(|n| vecmath::softmax_in_place(logs.col_as_slice_mut(n)));
    (each.collect(), logs)
}

/// One parameter-expanded step, without floors.
pub fn step(model: &Gllim, data: &Data) -> Gllim {
    let (observed, hidden, samples) = (model.n_observed(), model.n_hidden(), data.x.ncols());
    let (latent, weights) = (observed + hidden, expect(model, data).1);
    let update = |(k, old): (usize, &Component)| {
        let (noise, residuals) = noise_and_residuals(old, data);
        let gain = solved(&noise, old.loadings());
        let factors = product(gain.transpose(), residuals.as_ref());
        let explained = product(gain.transpose(), old.loadings());
        let joint = |j: usize, n| match j {
            _ if j < observed => data.x[(j, n)],
            _ if j < latent => factors[(j - observed, n)],
            _ => data.y[(j - latent, n)],
        };
        let (count, size) = (weights.row(k).iter().sum::<f64>(), latent + old.b.len());
        let mean_of = |j| {
            (0..samples)
                .map(|n| weights[(k, n)] * joint(j, n))
                .sum::<f64>()
                / count
        };
        let mean: Vec<f64> = (0..size).map(mean_of).collect();
        let scaled = |j: usize, n| (joint(j, n) - mean[j]) * (weights[(k, n)] / count).sqrt();
        let centred = Mat::from_fn(size, samples, scaled);
        let mut cov = product(centred.as_ref(), centred.transpose());
        for (i, j) in (0..hidden * hidden).map(|at| (at / hidden, at % hidden)) {
            cov[(observed + i, observed + j)] += f64::from(i == j) - explained[(i, j)];
        }

        // What remains of the covariance of (w, y) or y, given the first so many coordinates.
        let given = |first: usize| {
            let (top, right, _, rest) = cov.split_at(first, first);
            let slopes = solved(&top.to_owned(), right);
            let known = product(right.transpose(), slopes.as_ref());
            let left = Mat::from_fn(size - first, size - first, |i, j| {
                rest[(i, j)] - known[(i, j)]
            });
            (slopes, left)
        };
        let ((on_x, given_x), (on_both, given_both)) = (given(observed), given(latent));
        let slopes = on_x.get(.., hidden..).transpose();
        let mut a = vecmath::packed_columns(slopes).into_owned();
        if hidden > 0 {
            let spread = Full::from_lower(hidden, |i, j| given_x[(i, j)]).unwrap();
            let loadings = product(on_both.get(observed.., ..).transpose(), spread.factor());
            a.extend_from_slice(&vecmath::packed_columns(loadings.as_ref()));
        }
        let shift = |j: usize| (0..observed).map(|l| slopes[(j, l)] * mean[l]).sum::<f64>();
        let estimate =
            |kind, matrix| Covariance::estimate(&kind, Scatter::Dense(matrix), Floor::None);
        Component {
            weight: count / samples as f64,
            c: mean[..observed].to_vec(),
            gamma: estimate(model.gamma_structure(), cov.get(..observed, ..observed)).unwrap(),
            a,
            b: (0..old.b.len())
                .map(|j| mean[latent + j] - shift(j))
                .collect(),
            sigma: estimate(model.sigma_structure(), given_both.as_ref()).unwrap(),
        }
    };
    Gllim::new(model.components().iter().enumerate().map(update).collect()).unwrap()
}
