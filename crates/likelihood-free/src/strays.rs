//! Simulations that resemble an observation, from places that the learnt likelihood passes over.
//!
//! A fit takes the few simulations in a narrow mode for outliers. Further ones about them let it
//! learn that mode, or rule it out.

use faer::{Mat, MatRef};
use inverse_problem::Error;
use run_control::Stream;
use vecmath::order::{quantile, sort_by_key};

use crate::likelihood::{LearntLikelihood, Simulations};
use crate::proposal::Proposal;

/// A place is passed over if only this share of a proposal's draws have a lower density.
const RARE: f64 = 0.02;
/// A simulation is near enough to follow if it is among the nearest so many, or within this many
/// times the distance that is usual where the proposal lies. The nearest so many of those are tried.
const NEAREST: usize = 8;
const REACH: f64 = 6.0;
const MOST_CANDIDATES: usize = 200;
/// It is also within this share of the distance of remote ones, or its likeness may be mere luck.
const TELLING: f64 = 0.4;
/// A stray is nearer to the observation than so many of its neighbours all are.
const NEIGHBOURS: usize = 15;
/// The most strays that are followed, and the share of the next round that each gets.
const MOST_STRAYS: usize = 3;
const SHARE: f64 = 0.08;

/// The simulations that did not fail, by their likeness to one observation.
pub(crate) struct Likeness {
    scores: Mat<f64>,
    /// From each one's whitened summaries to the observation's.
    distances: Vec<f64>,
    /// The nearest first.
    order: Vec<usize>,
}

impl Likeness {
    pub fn new(likelihood: &LearntLikelihood, all: &Simulations, observed: MatRef<f64>) -> Self {
        let Simulations { scores, outputs } = all.select(&all.successes());
        let [own, summaries] = [observed, outputs.as_ref()].map(|y| likelihood.summarise(y));
        let distance = |row| squared_gap(summaries.subrows(row, 1), own.as_ref()).sqrt();
        let distances = Vec::from_iter((0..scores.nrows()).map(distance));
        let mut order = Vec::from_iter(0..distances.len());
        sort_by_key(&mut order, |&row| distances[row]);
        Self {
            scores,
            distances,
            order,
        }
    }

    /// Gives the `proposal` a further component on each stray.
    pub fn follow_strays(&self, proposal: &mut Proposal, rng: &mut Stream) -> Result<(), Error> {
        let rare = quantile(
            proposal.log_density(proposal.draw(2000, rng).as_ref()),
            RARE,
        );
        let logs = proposal.log_density(self.scores.as_ref());
        let served = (0..logs.len()).filter(|&row| logs[row] >= rare);
        let usual = quantile(served.map(|row| self.distances[row]), 0.5);
        let passed_over = (0..logs.len()).filter(|&row| logs[row] < rare);
        let remote = quantile(passed_over.map(|row| self.distances[row]), 0.75);
        let is_near = |&(rank, &row): &(usize, &usize)| {
            (rank < NEAREST || self.distances[row] < REACH * usual)
                && self.distances[row] < TELLING * remote
        };
        let near = self.order.iter().enumerate().take_while(is_near);
        let mut followed = 0;
        for (rank, &row) in near
            .filter(|(_, row)| logs[**row] < rare)
            .take(MOST_CANDIDATES)
        {
            let place = self.scores.subrows(row, 1);
            if followed < MOST_STRAYS
                && self.stands_out(rank)
                && proposal.log_density(place)[0] < rare
            {
                let about = proposal.component_at(place)?;
                *proposal = Proposal::blend(&[(proposal, 1.0 - SHARE, 1.0), (&about, SHARE, 1.0)])?;
                followed += 1;
            }
        }
        Ok(())
    }

    /// Whether many worse simulations lie nearer to the one of this rank than any better one does.
    fn stands_out(&self, rank: usize) -> bool {
        let place = self.scores.subrows(self.order[rank], 1);
        let square = |&row: &usize| squared_gap(self.scores.subrows(row, 1), place);
        let to_better = (self.order[..rank].iter().map(square)).fold(f64::INFINITY, f64::min);
        let mut worse = self.order[rank + 1..]
            .iter()
            .filter(|row| square(row) < to_better);
        worse.nth(NEIGHBOURS - 1).is_some()
    }
}

/// Between two matrices of one row.
fn squared_gap(a: MatRef<f64>, b: MatRef<f64>) -> f64 {
    (0..a.ncols())
        .map(|j| (a[(0, j)] - b[(0, j)]).powi(2))
        .sum()
}
