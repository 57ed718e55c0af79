//! What the rounds have learnt, and the posteriors that follow from it.

use std::collections::BTreeMap;
use vecmath::order::{quantile, sorted};

use faer::{Mat, MatRef};
use inverse_problem::normal::unit_to_scores;
use inverse_problem::{Design, Error};
use rand::seq::SliceRandom;
use run_control::{Observer, Stream, child_seed, map_blocks, stream};

use crate::algebra::{select_columns, select_rows};
use crate::checks::{Doubt, Moments, is_calibrated, least_log_likelihood};
use crate::coordinates::Coordinates;
use crate::likelihood::{Effort, LearntLikelihood, Simulations};
use crate::proposal::Proposal;
use crate::sampler::{Sample, effective_size, resample, sample};
use crate::strays::Likeness;

/// Simulations are placed by prior × likelihood to this power, which is wider than the posterior.
const DESIGN_POWER: f64 = 0.4;
/// The effective draws that place the next round.
const DESIGN_DRAWS: usize = 2500;
/// The effective draws of all the posteriors together, and the limits for each.
const TOTAL_DRAWS: usize = 200_000;
const DRAWS_RANGE: [usize; 2] = [1000, 25_000];
/// A posterior with fewer effective draws is unreliable.
const LEAST_DRAWS: f64 = 200.0;

/// Weighted draws from one observation's posterior.
#[derive(Clone, Debug)]
pub struct Draws {
    /// Normal scores (L, n), which [`Priors::scores_to_physical`] converts. None for no data.
    pub scores: Mat<f64>,
    /// Their weights, which sum to 1.
    pub weights: Vec<f64>,
    /// Why not to trust them.
    pub doubt: Option<Doubt>,
}

/// Where the latest simulations were drawn. The likelihood is learnt, and trusted, only there.
struct Region {
    proposal: Proposal,
    least_log_density: f64,
}

impl Region {
    /// It reaches a little beyond nearly all of the proposal's draws.
    fn new(proposal: Proposal, rng: &mut Stream) -> Self {
        let logs = proposal.log_density(proposal.draw(4000, rng).as_ref());
        Self {
            least_log_density: quantile(logs, 0.001) - 2.0,
            proposal,
        }
    }

    fn contains(&self, scores: MatRef<f64>) -> Vec<bool> {
        let logs = self.proposal.log_density(scores);
        logs.into_iter()
            .map(|log| log >= self.least_log_density)
            .collect()
    }
}

/// The observations that have the same outputs, and the likelihood of those outputs.
struct Group {
    bands: Vec<usize>,
    /// `None` while too few simulations have succeeded.
    likelihood: Option<LearntLikelihood>,
    least_log_likelihood: f64,
    calibrated: bool,
}

/// What the rounds have learnt, which gives each observation's posterior.
pub struct Learnt {
    coordinates: Coordinates,
    prior: Proposal,
    seed: u64,
    observations: Mat<f64>,
    /// Each observation's group, unless it has no data.
    memberships: Vec<Option<usize>>,
    groups: Vec<Group>,
    /// The outputs that no simulation gave.
    never_finite: Vec<bool>,
    region: Option<Region>,
    /// Each observation's posterior before the last round, unless there is only one round.
    earlier: Option<Vec<Option<Moments>>>,
}

fn least_successes(dim: usize) -> usize {
    30 + 4 * dim
}

impl Learnt {
    pub(crate) fn new(
        coordinates: Coordinates,
        y: MatRef<f64>,
        in_rounds: bool,
        seed: u64,
    ) -> Result<Self, Error> {
        Ok(Self {
            prior: Proposal::standard_normal(coordinates.dim())?,
            coordinates,
            seed,
            observations: y.transpose().to_owned(),
            memberships: vec![None; y.ncols()],
            groups: Vec::new(),
            never_finite: Vec::new(),
            region: None,
            earlier: in_rounds.then(|| vec![None; y.ncols()]),
        })
    }

    pub(crate) fn has_likelihood(&self) -> bool {
        self.groups.iter().any(|group| group.likelihood.is_some())
    }

    /// The physical points (L, n) of the next round.
    pub(crate) fn next_points(&self, count: usize, seed: u64) -> Result<Mat<f64>, Error> {
        if let Some(region) = &self.region {
            let scores = region.proposal.draw(count, &mut stream(seed, 0));
            return Ok(self.coordinates.physical(scores.as_ref()));
        }
        let dim = self.coordinates.dim();
        let mut points = Design::Sobol.points(count, dim, seed)?;
        // In order, every tenth point of the sequence would not be a fair sample to hold back.
        let (mut order, rng): (Vec<usize>, _) = ((0..count).collect(), &mut stream(seed, 1));
        order.shuffle(rng);
        unit_to_scores(&mut points);
        let scores = Mat::from_fn(count, dim, |i, j| {
            points[order[i] * dim + j].clamp(-8.0, 8.0)
        });
        Ok(self.coordinates.physical(scores.as_ref()))
    }

    /// Sorts the observations into groups by the outputs that they and some simulations have.
    fn find_groups(&mut self, all: &Simulations) -> Vec<Vec<usize>> {
        let columns = all.outputs.col_iter();
        self.never_finite = columns
            .map(|column| !column.iter().any(|value| value.is_finite()))
            .collect();
        let (mut patterns, mut places) = (Vec::new(), BTreeMap::new());
        for (row, membership) in self.observations.row_iter().zip(&mut self.memberships) {
            let usable = |&band: &usize| row[band].is_finite() && !self.never_finite[band];
            let bands: Vec<usize> = (0..row.ncols()).filter(usable).collect();
            *membership = (!bands.is_empty()).then(|| {
                *places.entry(bands.clone()).or_insert_with(|| {
                    patterns.push(bands);
                    patterns.len() - 1
                })
            });
        }
        patterns
    }

    /// Learns each group's likelihood from the simulations in the region, which is first widened
    /// if it holds under half as many as the `latest` round made.
    pub(crate) fn fit(
        &mut self,
        all: &Simulations,
        latest: usize,
        effort: Effort,
        seed: u64,
        observer: &dyn Observer,
    ) -> Result<(), Error> {
        let mut nearby: Vec<usize> = (0..all.len()).collect();
        if let Some(region) = &mut self.region {
            let logs = sorted(region.proposal.log_density(all.scores.as_ref()));
            let good = sorted(
                region
                    .proposal
                    .log_density(all.select(&all.successes()).scores.as_ref()),
            );
            for (logs, wanted) in [
                (logs, latest / 2),
                (good, 2 * least_successes(self.coordinates.dim())),
            ] {
                let enough = logs
                    .get(logs.len().saturating_sub(wanted))
                    .unwrap_or(&f64::INFINITY);
                region.least_log_density = region.least_log_density.min(*enough);
            }
            let inside = region.contains(all.scores.as_ref());
            nearby.retain(|row| inside[*row]);
        }
        let patterns = self.find_groups(all);
        self.groups = map_blocks(patterns.len(), 1, |index| {
            let (bands, seed) = (
                patterns[index.start].clone(),
                child_seed(seed, index.start as u64),
            );
            let all = all.of_bands(&bands);
            let nearby = all.select(&nearby);
            let mut group = Group {
                bands,
                likelihood: None,
                least_log_likelihood: f64::NEG_INFINITY,
                calibrated: true,
            };
            if nearby.successes().len() >= least_successes(self.coordinates.dim()) {
                let likelihood = LearntLikelihood::fit(
                    &self.coordinates,
                    [&all, &nearby],
                    effort,
                    seed,
                    observer,
                )?;
                if effort == Effort::Final {
                    group.least_log_likelihood = least_log_likelihood(&likelihood);
                    group.calibrated = is_calibrated(&likelihood, child_seed(seed, 1), observer)?;
                }
                group.likelihood = Some(likelihood);
            }
            Ok::<_, Error>(group)
        })?;
        Ok(())
    }

    /// An observation's group and likelihood, and its outputs as those take them.
    fn observation(&self, row: usize) -> Option<(&Group, &LearntLikelihood, Mat<f64>)> {
        let group = &self.groups[self.memberships[row]?];
        let outputs = select_columns(self.observations.subrows(row, 1), &group.bands);
        Some((group, group.likelihood.as_ref()?, outputs))
    }

    /// Draws from prior × likelihood^power in the region, as [`sample`] does.
    fn sample(
        &self,
        (likelihood, outputs): (&LearntLikelihood, MatRef<f64>),
        (power, effective): (f64, usize),
        rng: &mut Stream,
        observer: &dyn Observer,
    ) -> Result<Sample, Error> {
        let summaries = likelihood.summarise(outputs);
        let target = |scores: MatRef<f64>| {
            let mut log_priors = self.prior.log_density(scores);
            if let Some(region) = &self.region {
                let both = log_priors.iter_mut().zip(region.contains(scores));
                both.filter(|(_, inside)| !inside)
                    .for_each(|(log, _)| *log = f64::NEG_INFINITY);
            }
            [
                log_priors,
                likelihood.log_likelihood(scores, summaries.as_ref()),
            ]
        };
        let start = likelihood.first_proposal(summaries.as_ref(), rng)?;
        sample(&target, &start, (power, effective), rng, observer)
    }

    /// Moves the region to where the posteriors now lie, and to any [strays](crate::strays).
    pub(crate) fn follow_posteriors(
        &mut self,
        strays_among: Option<&Simulations>,
        seed: u64,
        observer: &dyn Observer,
    ) -> Result<(), Error> {
        let (mut proposals, mut moments) = (Vec::new(), vec![None; self.memberships.len()]);
        for row in (0..self.memberships.len()).filter(|row| self.memberships[*row].is_some()) {
            let Some((group, likelihood, outputs)) = self.observation(row) else {
                // Its posterior may lie anywhere.
                self.region = None;
                return Ok(());
            };
            let rng = &mut stream(seed, row as u64);
            let found = self.sample(
                (likelihood, outputs.as_ref()),
                (DESIGN_POWER, DESIGN_DRAWS),
                rng,
                observer,
            )?;
            moments[row] = Some(Moments::new(&found));
            let mut proposal = found.fit_proposal(DESIGN_POWER, rng)?;
            if let (Some(all), Some(own)) = (strays_among, &mut proposal) {
                let likeness =
                    Likeness::new(likelihood, &all.of_bands(&group.bands), outputs.as_ref());
                likeness.follow_strays(own, rng)?;
            }
            proposals.extend(proposal);
        }
        self.earlier = Some(moments);
        if !proposals.is_empty() {
            let parts: Vec<_> = proposals
                .iter()
                .map(|proposal| (proposal, 1.0, 1.1))
                .collect();
            self.region = Some(Region::new(
                Proposal::blend(&parts)?,
                &mut stream(child_seed(seed, 0), 0),
            ));
        }
        Ok(())
    }

    /// The posterior of one observation. Panics if there is no such observation.
    pub fn posterior(&self, row: usize, observer: &dyn Observer) -> Result<Draws, Error> {
        let values = self.observations.row(row);
        let nothing = |doubt| Draws {
            scores: self
                .coordinates
                .all_scores(Mat::zeros(0, self.coordinates.dim()).as_ref()),
            weights: Vec::new(),
            doubt: Some(doubt),
        };
        let Some((group, likelihood, outputs)) = self.observation(row) else {
            let has_data = values.iter().any(|value| value.is_finite());
            return Ok(nothing(if has_data {
                Doubt::Unmatched
            } else {
                Doubt::NoData
            }));
        };
        let effective =
            (TOTAL_DRAWS / self.memberships.len()).clamp(DRAWS_RANGE[0], DRAWS_RANGE[1]);
        let rng = &mut stream(child_seed(self.seed, 0), row as u64);
        let found = self.sample(
            (likelihood, outputs.as_ref()),
            (1.0, effective),
            rng,
            observer,
        )?;
        let (weights, moments) = (found.weights(1.0), Moments::new(&found));
        let size = effective_size(&weights);
        if size == 0.0 {
            return Ok(nothing(Doubt::Unmatched));
        }
        let typical = select_rows(found.scores.as_ref(), &resample(&weights, 200, rng));
        let summaries = likelihood.summarise(outputs.as_ref());
        let summaries = select_rows(summaries.as_ref(), &vec![0; typical.nrows()]);
        let logs = likelihood.log_density(typical.as_ref(), summaries.as_ref());
        let explained = logs.iter().any(|log| *log >= group.least_log_likelihood);
        let impossible = values
            .iter()
            .zip(&self.never_finite)
            .any(|(value, never)| *never && value.is_finite());
        let settled = self.earlier.as_ref().is_none_or(|all| {
            all[row]
                .as_ref()
                .is_some_and(|earlier| moments.agree_with(earlier))
        });
        let doubts = [
            (
                impossible || !explained || likelihood.summariser.is_novel(outputs.as_ref()),
                Doubt::Unmatched,
            ),
            (moments.conflict_with_prior(), Doubt::PriorConflict),
            (!settled, Doubt::Unsettled),
            (!group.calibrated, Doubt::Miscalibrated),
            (size < LEAST_DRAWS, Doubt::FewDraws),
        ];
        Ok(Draws {
            scores: self.coordinates.all_scores(found.scores.as_ref()),
            weights,
            doubt: doubts
                .into_iter()
                .find(|(holds, _)| *holds)
                .map(|(_, doubt)| doubt),
        })
    }
}
