//! The rounds of simulation and fitting.

use faer::{Mat, MatRef};
use inverse_problem::checks::{require, require_count};
use inverse_problem::{Error, Priors};
use run_control::{Observer, child_seed};

use crate::coordinates::Coordinates;
use crate::learnt::Learnt;
use crate::likelihood::{Effort, Simulations};

/// The least budget.
const MIN_BUDGET: usize = 100;
/// The most outputs of a simulator.
const MAX_OUTPUTS: usize = 2000;
const MAX_PARAMETERS: usize = 100;
/// The most values in all the simulations together.
const MAX_VALUES: usize = 1 << 28;

const MOST_ROUNDS: usize = 5;
/// For more observations than this, every simulation is drawn from the prior.
const MOST_FOLLOWED: usize = 8;
/// What decides an inference, besides the problem.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InferSettings {
    /// The number of simulations. Default 10,000.
    pub budget: usize,
    /// Decides every random choice, the simulator's too. Default 0.
    pub seed: u64,
}

impl InferSettings {
    /// Checks the budget, and the sizes of a problem with this many `outputs`.
    pub fn check(&self, priors: &Priors, outputs: usize) -> Result<(), Error> {
        let (dim, budget) = (priors.n_free(), self.budget);
        require(
            (1..=MAX_PARAMETERS).contains(&dim),
            "the number of free parameters",
            "from 1 to 100",
            dim,
        )?;
        require(
            (1..=MAX_OUTPUTS).contains(&outputs),
            "the number of outputs",
            "from 1 to 2,000",
            outputs,
        )?;
        let rule = "at least 100, and at least 10 for each parameter";
        require(budget >= MIN_BUDGET.max(10 * dim), "budget", rule, budget)?;
        let rule = "at most 2^28 divided by the number of parameters and outputs";
        require(
            budget <= MAX_VALUES / (dim + outputs),
            "budget",
            rule,
            budget,
        )
    }
}

impl Default for InferSettings {
    fn default() -> Self {
        Self {
            budget: 10_000,
            seed: 0,
        }
    }
}

/// Runs simulations at physical points (L, n), and returns points (L, n) with their outputs (D, n).
/// The points may differ from those asked for, as stored ones do.
pub type Simulate<'a> = dyn FnMut(Mat<f64>) -> Result<[Mat<f64>; 2], Error> + 'a;

/// Spends the budget on the observations `y` (D, n), in which a value that is not finite is missing.
///
/// `earlier` holds points (L, m) and outputs (D, m) that were simulated before. With some of those,
/// the budget may be under the least that [`InferSettings::check`] allows.
pub fn learn(
    simulate: &mut Simulate,
    earlier: [MatRef<f64>; 2],
    priors: &Priors,
    y: MatRef<f64>,
    InferSettings { budget, seed }: InferSettings,
    observer: &dyn Observer,
) -> Result<Learnt, Error> {
    let coordinates = Coordinates::new(priors);
    let (dim, total) = (coordinates.dim(), budget + earlier[0].ncols());
    let as_simulations = |[x, outputs]: [MatRef<f64>; 2]| {
        require_count(
            "parameters in each simulation",
            priors.n_parameters(),
            x.nrows(),
        )?;
        require_count(
            "outputs in each simulation, as in y",
            y.nrows(),
            outputs.nrows(),
        )?;
        require_count(
            "simulated outputs, one for each point",
            x.ncols(),
            outputs.ncols(),
        )?;
        let all = Simulations {
            scores: coordinates.scores_of_physical(x),
            outputs: outputs.transpose().to_owned(),
        };
        let possible = (0..all.len()).filter(|&row| all.scores.row(row).is_all_finite());
        Ok::<_, Error>(all.select(&Vec::from_iter(possible)))
    };
    let earlier = as_simulations(earlier)?;
    let with_data = y
        .col_iter()
        .filter(|row| row.iter().any(|value| value.is_finite()));
    let rounds = match with_data.count() {
        0 => 0,
        1..=MOST_FOLLOWED => (total / (20 * dim).max(150)).clamp(2, MOST_ROUNDS),
        _ => 1,
    };
    let mut learnt = Learnt::new(coordinates.clone(), y, rounds > 1, seed)?;
    let mut all = earlier.select(&[]);
    for round in 1..=rounds {
        let (seed, before) = (child_seed(seed, round as u64), all.len());
        let share = |whole: usize| whole * (round - 1) / rounds..whole * round / rounds;
        if budget < MIN_BUDGET {
            // With next to nothing new, the old ones come in turn, to show whether they settle.
            all.extend(&earlier.select(&Vec::from_iter(share(earlier.len()))));
        } else if round == 1 {
            all.extend(&earlier);
        }
        if !share(budget).is_empty() {
            let [x, outputs] = simulate(learnt.next_points(share(budget).len(), seed)?)?;
            all.extend(&as_simulations([x.as_ref(), outputs.as_ref()])?);
        }
        let effort = if round < rounds {
            Effort::Guide
        } else {
            Effort::Final
        };
        learnt.fit(
            &all,
            all.len() - before,
            effort,
            child_seed(seed, 0),
            observer,
        )?;
        if round < rounds {
            // Strays that have not proved to be modes by the last round would only blur its fit.
            let strays_among = (round + 1 < rounds).then_some(&all);
            learnt.follow_posteriors(strays_among, child_seed(seed, 1), observer)?;
        }
    }
    if rounds > 0 && !learnt.has_likelihood() {
        let found = all.successes().len();
        let problem = format!(
            "only {found} of {total} simulations gave finite outputs, too few to learn from: \
             narrow the prior, or raise the budget"
        );
        return Err(Error::Model(problem.into()));
    }
    Ok(learnt)
}
