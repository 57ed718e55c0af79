//! An ensemble from the trials, by forward selection with replacement (Caruana et al. 2004).

use std::rc::Rc;

use super::trial::{HOPELESS, LEAST_GAIN, Trial, Trials, gain, mean, root_mean_square, scores};
use crate::Error;
use crate::model::Choice;

const MOST_MEMBERS: usize = 6;
/// The members may have this many components in all, since inversion pays for each.
const MOST_COMPONENTS: usize = 512;
/// A member that repeats a trial has a start of its own, which is worth about this in score.
const FRESH_START: f64 = 0.003;
/// An average must gain one standard error, and 1% of the RMSE, for so many samples, up to this many.
const DOUBT: [f64; 2] = [1000.0, 2.0];

/// What each member is to be. Empty if no average beats the `best` single trial.
pub(super) fn members(
    best: &Trial,
    tried: &[Rc<Trial>],
    trials: &Trials<'_>,
) -> Result<Vec<Choice>, Error> {
    let mut candidates = Vec::from_iter(tried.iter().map(Rc::as_ref));
    // Trials share their starts, so only a repeat shows what other starts would add.
    let mixtures = candidates.iter().filter(|it| it.choice.components > 1);
    let repeat = mixtures
        .filter(|trial| best.gain(trial).0 < HOPELESS)
        .max_by(|a, b| mean(&a.scores).total_cmp(&mean(&b.scores)))
        .map(|trial| trials.run(fitted(trial, 0.0), 1))
        .transpose()?;
    candidates.extend(&repeat);

    let (mut members, mut kept) = (Vec::<&Trial>::new(), (0, f64::MIN));
    while members.len() < MOST_MEMBERS {
        let used: usize = members.iter().map(|it| it.choice.components).sum();
        let fitting =
            (candidates.iter()).filter(|it| used + it.choice.components <= MOST_COMPONENTS);
        let scored =
            fitting.map(|&next| (next, average(&[&members[..], &[next]].concat()).score()));
        let Some((next, score)) = scored.max_by(|a, b| a.1.total_cmp(&b.1)) else {
            break;
        };
        members.push(next);
        if members.len() > 1 && score > kept.1 - FRESH_START {
            kept = (members.len(), score.max(kept.1));
        }
    }
    members.truncate(kept.0);
    if members.is_empty() || !average(&members).beats(best, trials.distinct) {
        return Ok(Vec::new());
    }
    // Averaging takes out part of the variance that a mixture's smoothing was there to take out.
    let is_mixture = |trial: &Trial| trial.choice.components > 1;
    let mixtures = members.iter().filter(|trial| is_mixture(trial)).count() as f64;
    let choice = |trial: &&Trial| match is_mixture(trial) {
        true => fitted(trial, trial.smoothing / mixtures.sqrt()),
        false => fitted(trial, trial.smoothing),
    };
    Ok(members.iter().map(choice).collect())
}

fn fitted(trial: &Trial, smoothing: f64) -> Choice {
    Choice {
        hidden: Some(trial.hidden),
        smoothing,
        ..trial.choice
    }
}

/// How the mean of some trials' posteriors does on the held-out samples.
struct Average {
    scores: Vec<f64>,
    /// The RMSE, in units of x's sds.
    error: f64,
}

impl Average {
    fn score(&self) -> f64 {
        mean(&self.scores)
    }

    /// Unlike widths alone raise a density, so the means must gain too. With few of these `distinct`
    /// samples averaging nearly always helps; with many it must show that it does.
    fn beats(&self, single: &Trial, distinct: usize) -> bool {
        let (gain, error) = gain(&self.scores, &single.scores);
        let errors = (distinct as f64 / DOUBT[0]).min(DOUBT[1]);
        let most_error = (1.0 - errors * LEAST_GAIN) * single.error();
        gain > LEAST_GAIN.max(errors * error) && self.error < most_error
    }
}

fn average(members: &[&Trial]) -> Average {
    let (first, share) = (&members[0].held_out, (members.len() as f64).recip());
    let mut errors = vec![0.0; first.errors.len()];
    for member in members {
        vecmath::add_scaled(&mut errors, share, &member.held_out.plain_errors);
    }
    let log_density = |n: usize| {
        let logs = members.iter().map(|it| it.held_out.log_densities[n]);
        let top = logs.clone().fold(f64::MIN, f64::max);
        top + (share * logs.map(|log| (log - top).exp()).sum::<f64>()).ln()
    };
    let log_densities = Vec::from_iter((0..first.log_densities.len()).map(log_density));
    Average {
        scores: scores(&errors, &log_densities),
        error: root_mean_square(&errors),
    }
}
