//! Defines a periodic kernel outside the `kernels` crate, and selects inducing points with it.
//!
//! The data are a month of readings of a daily cycle. Under this kernel every day is the same day,
//! so a few points at different hours stand for the whole month.

use std::f64::consts::PI;

use gllim::faer::{Mat, MatRef};
use gllim::inducing_offline::{
    Greedy, GreedyVarSelection, KDpp, Problem, Quality, RpCholesky, Selector, StdDpp,
};
use gllim::inducing_online::{Oips, OnlineSelector, OnlineState, SeqDpp, StreamKMeans};
use gllim::kernels::{Kernel, conformance};

const DAY: f64 = 24.0;
const READINGS_PER_DAY: usize = 37;

/// exp(−2 Σ sin²(π (a − b) / period) / width²).
#[derive(Clone)]
struct Periodic {
    period: f64,
    width: f64,
}

impl Kernel for Periodic {
    fn value(&self, a: &[f64], b: &[f64]) -> f64 {
        let sine = |(a, b): (&f64, &f64)| (PI * (a - b) / self.period).sin() / self.width;
        (-2.0 * a.iter().zip(b).map(|pair| sine(pair).powi(2)).sum::<f64>()).exp()
    }

    fn is_separable(&self) -> bool {
        true
    }
}

fn day_by_day(
    selector: &impl OnlineSelector,
    hours: MatRef<f64>,
) -> Result<Mat<f64>, gllim::inducing_online::Error> {
    let mut state = selector.start(hours.subcols(0, READINGS_PER_DAY), 0)?;
    for first in (READINGS_PER_DAY..hours.ncols()).step_by(READINGS_PER_DAY) {
        state.update(hours.subcols(first, READINGS_PER_DAY))?;
    }
    state.points()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let kernel = Periodic {
        period: DAY,
        width: 0.7,
    };
    conformance::check(&kernel, 1);

    let hours = Mat::from_fn(1, 30 * READINGS_PER_DAY, |_, j| 0.65 * j as f64);
    let readings = Vec::from_iter(
        hours
            .row(0)
            .iter()
            .map(|hour| (2.0 * PI * hour / DAY).sin()),
    );
    let problem = Problem::new(hours.as_ref())
        .kernel(&kernel)
        .targets(&readings, 0.01);
    let hours = hours.as_ref();

    let chosen = [
        (
            "GreedyVarSelection",
            GreedyVarSelection::new(12)?.select(&problem)?.points,
        ),
        ("RpCholesky", RpCholesky::new(12)?.select(&problem)?.points),
        ("Greedy", Greedy::new(12, 20)?.select(&problem)?.points),
        ("KDpp", KDpp::new(12)?.select(&problem)?.points),
        ("StdDpp", StdDpp.select(&problem)?.points),
        ("Oips", day_by_day(&Oips::new(kernel.clone()), hours)?),
        ("SeqDpp", day_by_day(&SeqDpp::new(kernel.clone()), hours)?),
        (
            "StreamKMeans",
            day_by_day(&StreamKMeans::new(12)?.kernel(kernel.clone()), hours)?,
        ),
    ];
    for (name, points) in chosen {
        let quality = Quality::measure(&problem, points.as_ref())?;
        let left = quality.residual_variance.map_or(f64::NAN, |left| left.mean);
        println!(
            "{name:>18}: {:2} points leave {left:.4} of the variance",
            points.ncols()
        );
        assert!(left < 0.1);
    }
    Ok(())
}
