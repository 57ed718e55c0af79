//! From log joint densities to weights, for Student components, ensembles and tempered models.

use std::ops::Range;

use vecmath::LANES;
use vecmath::panels::{Lanes, NEGLIGIBLE_NATS, Scores};

use crate::student::Student;

/// A Gaussian's log density at this squared `distance`, turned into that of the Student with the
/// same scale matrix. `peak_ratio` is the Student's [`log_peak_ratio`](Student::log_peak_ratio).
pub(crate) fn student_log_density(
    gaussian: f64,
    distance: f64,
    student: Student,
    peak_ratio: f64,
) -> f64 {
    // Farther out, rounding has left nothing of the Gaussian's peak.
    const FARTHEST: f64 = 1e14;
    match distance < FARTHEST {
        true => {
            gaussian + 0.5 * distance + peak_ratio - student.power() * student.log_spread(distance)
        }
        false => gaussian,
    }
}

/// Writes one component's exact scores of the listed points.
type Evaluate<'a> = dyn FnMut(usize, &[u32], &mut [Lanes]) + 'a;

/// [`Scores::resolve`] for `count` points, within each of an ensemble's `members`.
pub(crate) fn resolve_members(
    scores: &mut Scores,
    members: &[Range<usize>],
    count: usize,
    evaluate: &mut Evaluate<'_>,
) {
    if members.len() == 1 {
        return scores.resolve(evaluate);
    }
    let mut own = Scores::default();
    for member in members {
        own.reshape(member.len(), count);
        let pooled = scores.components_mut(member.clone());
        own.components_mut(0..member.len()).copy_from_slice(pooled);
        own.resolve(&mut |k, chosen, logs| evaluate(member.start + k, chosen, logs));
        pooled.copy_from_slice(own.components_mut(0..member.len()));
    }
}

/// [`Scores::normalise`] for `count` points, in which each of an ensemble's `members` gets an equal
/// share. Pooled, they would be weighed by their evidence, and with many bands one would take all.
pub(crate) fn normalise_members(
    scores: &mut Scores,
    members: &[Range<usize>],
    (count, cut): (usize, f64),
    log_densities: &mut Vec<f64>,
) {
    log_densities.clear();
    if members.len() == 1 {
        return log_densities.extend(scores.normalise(cut));
    }
    let (mut own, mut each) = (Scores::default(), vec![0.0; count * members.len()]);
    for (m, member) in members.iter().enumerate() {
        own.reshape(member.len(), count);
        let pooled = scores.components_mut(member.clone());
        own.components_mut(0..member.len()).copy_from_slice(pooled);
        for (point, log) in own.normalise(cut).iter().enumerate() {
            each[point * members.len() + m] = *log;
        }
        let weights = own.components_mut(0..member.len()).as_flattened();
        for (out, weight) in pooled.as_flattened_mut().iter_mut().zip(weights) {
            *out = weight / members.len() as f64;
        }
    }
    let total = |logs: &[f64]| match vecmath::first_non_finite(logs) {
        Some(_) => f64::NEG_INFINITY,
        None => vecmath::log_sum_exp(logs),
    };
    log_densities.extend(each.chunks(members.len()).map(total));
}

/// Raises one point's weights among a `member`'s components to this `power`, and keeps their total.
/// They fall to 0 where they were negligible, so it does not matter whether those were computed.
pub(crate) fn temper(weights: &mut Scores, member: Range<usize>, point: usize, power: f64) {
    let stride = weights.component(0).len() * LANES;
    let own = &mut weights.components_mut(member).as_flattened_mut()[point..];
    let (top, before) = (own.iter().step_by(stride)).fold((0.0, 0.0), |(top, total), weight| {
        (weight.max(top), total + weight)
    });
    if !f64::is_normal(top) {
        return;
    }
    let (least, mut after) = ((-power * NEGLIGIBLE_NATS).exp(), 0.0);
    for weight in own.iter_mut().step_by(stride).filter(|it| **it > 0.0) {
        *weight = ((*weight / top).powf(power) - least).max(0.0);
        after += *weight;
    }
    (own.iter_mut().step_by(stride)).for_each(|weight| *weight *= before / after);
}
