//! The rules of [`Likelihood`].

use faer::{Mat, MatRef};
use run_control::stream;

use crate::{Likelihood, Noise, Observations, Row, RowLikelihood};

const DRAWS: usize = 2000;
/// Rows that get the checks of batches and residuals.
const CLOSELY_CHECKED: usize = 20;

/// Checks a likelihood that can simulate against its own draws at the prediction `truth`, with one
/// noise level for each band. Some of the observations miss a band.
///
/// The truth must be in the likelihood's domain, and stay there when it moves by 2%.
pub fn check_likelihood(likelihood: &dyn Likelihood, truth: &[f64], levels: &[f64]) {
    let (bands, mut rng) = (truth.len(), stream(0, 0));
    let mut values = truth.repeat(DRAWS);
    (likelihood.simulate(&mut values, levels, &mut rng)).expect("the likelihood must simulate");
    if bands > 1 {
        (0..DRAWS)
            .step_by(3)
            .for_each(|row| values[row * bands + row / 3 % bands] = f64::NAN);
    }
    let values = MatRef::from_column_major_slice(&values, bands, DRAWS);
    let observations = Observations::new(values, Noise::PerBand(levels), likelihood, None, 0)
        .expect("the likelihood must accept its own draws");
    let points = Mat::from_fn(11, bands, |i, band| truth[band] * (0.98 + 0.004 * i as f64));
    let (mut slopes, mut scores) = (Vec::new(), Vec::new());
    for index in 0..DRAWS {
        let row = observations.row(index);
        let conditioned = likelihood
            .condition(&row, 0.0)
            .expect("a valid observation");
        let logs = log_likelihoods(&*conditioned, points.as_ref());
        slopes.push(logs[6] - logs[4]);
        if index < CLOSELY_CHECKED {
            check_batches(&*conditioned, &row, points.as_ref(), &logs);
        }
        if conditioned.has_residuals() {
            let first = scores.len();
            scores.resize(first + row.bands.len(), f64::NAN);
            conditioned.normal_scores(truth, &mut rng, &mut scores[first..]);
        }
    }
    let mean = |values: &[f64], power| {
        values.iter().map(|x| x.powi(power)).sum::<f64>() / values.len() as f64
    };
    // The slope has mean zero only if the density is that of the draws, and integrates to a constant.
    assert!(
        mean(&slopes, 1).abs() < 4.5 * (mean(&slopes, 2) / DRAWS as f64).sqrt(),
        "the mean slope of the log-likelihood at the truth must be zero"
    );
    let tolerance = 4.5 / (scores.len() as f64).sqrt();
    assert!(
        scores.is_empty()
            || mean(&scores, 1).abs() < tolerance
                && (mean(&scores, 2).sqrt() - 1.0).abs() < tolerance,
        "normal scores must have mean 0 and variance 1 at the truth"
    );
}

fn log_likelihoods(likelihood: &dyn RowLikelihood, points: MatRef<f64>) -> Vec<f64> {
    let mut logs = vec![f64::NAN; points.nrows()];
    (likelihood.log_likelihood(points, &mut logs)).expect("the likelihood must evaluate");
    logs
}

fn check_batches(likelihood: &dyn RowLikelihood, row: &Row, points: MatRef<f64>, logs: &[f64]) {
    let near = |a: f64, b: f64| (a - b).abs() <= 1e-8 * (1.0 + a.abs());
    let mut changed = Mat::full(row.n_bands, points.nrows(), f64::NAN);
    for band in &row.bands {
        changed
            .row_mut(band.index)
            .copy_from(points.col(band.index).transpose());
    }
    changed[(row.bands[0].index, 0)] = f64::NAN;
    let found = log_likelihoods(likelihood, changed.transpose());
    assert!(
        found[0] == f64::NEG_INFINITY,
        "a NaN prediction must give −∞"
    );
    assert!(
        (1..logs.len()).all(|i| near(found[i], logs[i])),
        "strides, missing bands and other points must change nothing"
    );
    if let Some(saturated) = likelihood.saturated() {
        let mut residuals = Mat::full(points.nrows(), row.bands.len(), f64::NAN);
        likelihood.residuals(points, residuals.as_mut());
        assert!(
            (0..logs.len()).all(|i| near(
                saturated - 0.5 * residuals.row(i).squared_norm_l2(),
                logs[i]
            )),
            "the log-likelihood must be the saturated one less half the squared residuals"
        );
    }
}
