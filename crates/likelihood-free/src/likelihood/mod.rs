//! The likelihood that is learnt from simulations.

mod ensemble;
mod laws;
mod local_linear;
mod network;
mod tilted;

use faer::{Mat, MatRef};
use inverse_problem::Error;
use run_control::{Observer, Stream, child_seed, stream};

pub(crate) use ensemble::Effort;
use ensemble::Ensemble;
use laws::Logistic;
use network::{Examples, Network};

use crate::algebra::{Standardiser, select_columns, select_rows, stack};
use crate::coordinates::Coordinates;
use crate::outputs::{Relevance, Summariser};
use crate::proposal::Proposal;

/// One simulation in this many is held back from the fits, up to a limit.
const HELD_BACK_EVERY: usize = 10;
const MOST_HELD_BACK: usize = 3000;

/// Pairs of parameters and outputs. A simulation with an output that is not finite has failed.
#[derive(Debug)]
pub(crate) struct Simulations {
    pub scores: Mat<f64>,
    pub outputs: Mat<f64>,
}

impl Simulations {
    pub fn len(&self) -> usize {
        self.scores.nrows()
    }

    pub fn select(&self, rows: &[usize]) -> Self {
        Self {
            scores: select_rows(self.scores.as_ref(), rows),
            outputs: select_rows(self.outputs.as_ref(), rows),
        }
    }

    /// The same, with only these outputs.
    pub fn of_bands(&self, bands: &[usize]) -> Self {
        Self {
            scores: self.scores.clone(),
            outputs: select_columns(self.outputs.as_ref(), bands),
        }
    }

    pub fn extend(&mut self, more: &Self) {
        self.scores = stack(self.scores.as_ref(), more.scores.as_ref());
        self.outputs = stack(self.outputs.as_ref(), more.outputs.as_ref());
    }

    /// The rows of those that did not fail.
    pub fn successes(&self) -> Vec<usize> {
        let mut finite = vec![true; self.len()];
        for column in self.outputs.col_iter() {
            finite
                .iter_mut()
                .zip(column.iter())
                .for_each(|(all, value)| *all &= value.is_finite());
        }
        (0..self.len()).filter(|&row| finite[row]).collect()
    }

    /// The same, with those that are held back first, and how many those are.
    fn held_back_first(&self) -> (Self, usize) {
        let every = HELD_BACK_EVERY.max(self.len().div_ceil(MOST_HELD_BACK));
        let (mut rows, rest): (Vec<usize>, Vec<usize>) =
            (0..self.len()).partition(|row| row % every == 0);
        let held_back = rows.len();
        rows.extend(rest);
        (self.select(&rows), held_back)
    }
}

/// p(y | x), up to a factor that depends on y alone, where there were simulations.
pub(crate) struct LearntLikelihood {
    coordinates: Coordinates,
    whitening: Standardiser,
    pub summariser: Summariser,
    /// `None` if no output varies.
    ensemble: Option<Ensemble>,
    /// The probability that a simulation does not fail, if some did.
    success: Option<Network>,
    /// The scores and the whitened summaries of the simulations that were held back.
    pub held_back: Simulations,
    /// The law of the scores that were simulated.
    pub design: Proposal,
}

impl LearntLikelihood {
    /// Fits the `nearby` simulations. `all` of them show which outputs matter.
    pub fn fit(
        coordinates: &Coordinates,
        [all, nearby]: [&Simulations; 2],
        effort: Effort,
        seed: u64,
        observer: &dyn Observer,
    ) -> Result<Self, Error> {
        let rng = &mut stream(seed, 0);
        let all = all.select(&all.successes());
        let relevance = Relevance::find(
            coordinates.inputs(all.scores.as_ref()).as_ref(),
            all.outputs.as_ref(),
        )?;
        observer.check()?;

        let (good, held_back) = nearby.select(&nearby.successes()).held_back_first();
        let raw_inputs = coordinates.inputs(good.scores.as_ref());
        let whitening = Standardiser::whitening(raw_inputs.as_ref(), 1e-9)?;
        let inputs = whitening.apply(raw_inputs.as_ref());
        let (summariser, [summaries, sharp]) = Summariser::fit(
            &relevance,
            inputs.as_ref(),
            [good.outputs.as_ref(), all.outputs.as_ref()],
            held_back,
            rng,
        )?;
        let examples = Examples {
            inputs: inputs.as_ref(),
            targets: summaries.as_ref(),
            held_back,
        };
        let fit = || {
            Ensemble::fit(
                examples,
                sharp.as_ref(),
                effort,
                child_seed(seed, 0),
                observer,
            )
        };
        let mut likelihood = Self {
            coordinates: coordinates.clone(),
            whitening,
            summariser,
            ensemble: (summaries.ncols() > 0).then(fit).transpose()?,
            success: None,
            held_back: Simulations {
                scores: good.scores.subrows(0, held_back).to_owned(),
                outputs: Mat::new(),
            },
            design: Proposal::fit(nearby.scores.as_ref(), rng)?,
        };
        likelihood.held_back.outputs = likelihood.whiten(sharp.subrows(0, held_back));
        if good.len() < nearby.len() {
            likelihood.success = Some(likelihood.learn_success(nearby, effort, rng, observer)?);
        }
        Ok(likelihood)
    }

    fn learn_success(
        &self,
        simulations: &Simulations,
        effort: Effort,
        rng: &mut Stream,
        observer: &dyn Observer,
    ) -> Result<Network, Error> {
        let (simulations, held_back) = simulations.held_back_first();
        let mut signs = Mat::full(simulations.len(), 1, -1.0);
        simulations
            .successes()
            .into_iter()
            .for_each(|row| signs[(row, 0)] = 1.0);
        let inputs = self.inputs(simulations.scores.as_ref());
        let examples = Examples {
            inputs: inputs.as_ref(),
            targets: signs.as_ref(),
            held_back,
        };
        Ok(Network::train(
            Box::new(Logistic),
            examples,
            effort.schedule(signs.nrows()),
            rng,
            observer,
        )?)
    }

    fn inputs(&self, scores: MatRef<f64>) -> Mat<f64> {
        self.whitening
            .apply(self.coordinates.inputs(scores).as_ref())
    }

    fn whiten(&self, summaries: MatRef<f64>) -> Mat<f64> {
        match &self.ensemble {
            Some(ensemble) => ensemble.whiten(summaries),
            None => summaries.to_owned(),
        }
    }

    /// The whitened summaries of some outputs.
    pub fn summarise(&self, outputs: MatRef<f64>) -> Mat<f64> {
        self.whiten(self.summariser.apply(outputs).as_ref())
    }

    /// The log likelihood at each row of `scores`, of one row of whitened `summaries`.
    pub fn log_likelihood(&self, scores: MatRef<f64>, summaries: MatRef<f64>) -> Vec<f64> {
        const BLOCK: usize = 1024;
        let of_block = |block: usize| {
            let rows = block * BLOCK..scores.nrows().min((block + 1) * BLOCK);
            let inputs = self.inputs(scores.get(rows.clone(), ..));
            let summaries = Mat::from_fn(rows.len(), summaries.ncols(), |_, j| summaries[(0, j)]);
            let mut logs = match &self.ensemble {
                Some(ensemble) => ensemble.log_likelihood(inputs.as_ref(), summaries.as_ref()),
                None => vec![0.0; rows.len()],
            };
            if let Some(success) = &self.success {
                let of_success =
                    success.log_density(inputs.as_ref(), Mat::ones(rows.len(), 1).as_ref());
                vecmath::add_scaled(&mut logs, 1.0, &of_success);
            }
            logs
        };
        run_control::map_items(scores.nrows().div_ceil(BLOCK), 1, of_block).concat()
    }

    /// The log density of each row of whitened `summaries` at that row of `scores`, given success.
    pub fn log_density(&self, scores: MatRef<f64>, summaries: MatRef<f64>) -> Vec<f64> {
        match &self.ensemble {
            Some(ensemble) => ensemble.log_density(self.inputs(scores).as_ref(), summaries),
            None => vec![0.0; scores.nrows()],
        }
    }

    /// A proposal that covers the posterior of one row of whitened `summaries`.
    pub fn first_proposal(
        &self,
        summaries: MatRef<f64>,
        rng: &mut Stream,
    ) -> Result<Proposal, Error> {
        const DRAWS: usize = 500;
        let Some(ensemble) = &self.ensemble else {
            return Ok(self.design.clone());
        };
        let inputs = self
            .whitening
            .undo(ensemble.likely_inputs(summaries, DRAWS, rng)?);
        let closed_form = Proposal::fit(self.coordinates.scores_of_inputs(inputs).as_ref(), rng)?;
        Proposal::blend(&[(&closed_form, 0.6, 1.3), (&self.design, 0.4, 1.0)])
    }
}
