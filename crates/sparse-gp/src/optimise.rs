//! L-BFGS for exact gradients, and Adam for those of random batches.

use std::collections::VecDeque;

use vecmath::{add_scaled, dot};

use crate::error::Error;

/// The pairs of steps and gradient changes that L-BFGS remembers.
const MEMORY: usize = 12;
/// The longest move along an axis. The parameters are logarithms.
const LONGEST_STEP: f64 = 2.0;

type Function<'a> = dyn FnMut(&[f64]) -> Result<(f64, Vec<f64>), Error> + 'a;

/// Lowers a function that gives its value and gradient, by L-BFGS with a backtracking search.
///
/// It stops after `evaluations`, or once two steps in a row gain under `tolerance`. Past the start,
/// [`Error::Indefinite`] only shortens a step.
pub fn minimise(
    function: &mut Function<'_>,
    mut at: Vec<f64>,
    evaluations: usize,
    tolerance: f64,
) -> Result<Vec<f64>, Error> {
    let (mut value, mut gradient) = function(&at)?;
    let mut history: VecDeque<[Vec<f64>; 2]> = VecDeque::new();
    let (mut direction, mut length, mut stalls) = (descent(&history, &gradient), 1.0, 0);
    for _ in 1..evaluations {
        let slope = length * dot(&direction, &gradient);
        if slope.is_nan() || slope >= 0.0 || length < 1e-3 || stalls == 2 {
            break;
        }
        let step = Vec::from_iter(direction.iter().map(|value| length * value));
        let mut next = at.clone();
        add_scaled(&mut next, 1.0, &step);
        match function(&next) {
            Ok((found, found_gradient)) if found <= value + 1e-4 * slope => {
                let mut change = found_gradient.clone();
                add_scaled(&mut change, -1.0, &gradient);
                if dot(&change, &step) > 0.0 {
                    history.truncate(MEMORY - 1);
                    history.push_front([step, change]);
                }
                stalls = if value - found < tolerance {
                    stalls + 1
                } else {
                    0
                };
                (at, value, gradient) = (next, found, found_gradient);
                (direction, length) = (descent(&history, &gradient), 1.0);
            }
            Ok(_) | Err(Error::Indefinite) => length *= 0.3,
            Err(error) => return Err(error),
        }
    }
    Ok(at)
}

/// The two-loop recursion, over a history that has the newest pair first.
fn descent(history: &VecDeque<[Vec<f64>; 2]>, gradient: &[f64]) -> Vec<f64> {
    let largest = |values: &[f64]| {
        values
            .iter()
            .fold(f64::MIN_POSITIVE, |top, value| top.max(value.abs()))
    };
    let mut direction = gradient.to_vec();
    let mut shares = Vec::new();
    for [step, change] in history {
        shares.push(dot(step, &direction) / dot(step, change));
        add_scaled(&mut direction, -shares[shares.len() - 1], change);
    }
    let scale = match history.front() {
        Some([step, change]) => dot(step, change) / dot(change, change),
        None => 0.5 / largest(gradient),
    };
    direction.iter_mut().for_each(|value| *value *= scale);
    for ([step, change], share) in history.iter().zip(shares).rev() {
        let correction = share - dot(change, &direction) / dot(step, change);
        add_scaled(&mut direction, correction, step);
    }
    let scale = -(LONGEST_STEP / largest(&direction)).min(1.0);
    direction.iter().map(|value| scale * value).collect()
}

/// Running means of gradients and of their squares. Its memory is short, as its runs are.
#[derive(Default)]
pub(crate) struct Adam {
    moments: Vec<[f64; 2]>,
    steps: i32,
}

impl Adam {
    const DECAYS: [f64; 2] = [0.8, 0.95];

    /// The next step downhill, of about unit length along each axis.
    pub fn step(&mut self, gradient: &[f64]) -> Vec<f64> {
        self.moments.resize(gradient.len(), [0.0; 2]);
        self.steps += 1;
        let [first, second] = Self::DECAYS;
        let filled = Self::DECAYS.map(|decay| 1.0 - decay.powi(self.steps));
        let of_axis = |([mean, square], slope): (&mut [f64; 2], &f64)| {
            *mean = first * *mean + (1.0 - first) * slope;
            *square = second * *square + (1.0 - second) * slope * slope;
            -*mean / filled[0] / ((*square / filled[1]).sqrt() + 1e-6)
        };
        self.moments.iter_mut().zip(gradient).map(of_axis).collect()
    }
}
