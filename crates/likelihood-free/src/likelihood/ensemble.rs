//! p(y | x) as a weighted mean of GLLiMs and of networks.
//!
//! GLLiMs follow noise of any shape, and are exact for a linear simulator. Networks need far fewer
//! simulations where the mean bends, or the noise's covariance varies, in many dimensions. The
//! held-back simulations decide the weights (stacking; Smyth and Wolpert 1999). The log of that
//! density is then blended with a [`Tilted`] likelihood, if that helps to tell them apart.

use std::ops::Range;

use faer::{Mat, MatRef};
use gllim_core::{Gllim, Inverter, Noise};
use inverse_problem::Error;
use run_control::{Observer, Silent, Stream, child_seed, map_blocks, stream};
use vecmath::dense::product;

use super::laws::SkewStudent;
use super::local_linear::LocalLinear;
use super::network::{Examples, Network, Schedule};
use super::tilted::Tilted;
use crate::algebra::{
    Standardiser, beside, linear_features, mean, regress, residuals, select_rows, subtract_fit,
};

/// A family of models with less weight than this is left out.
const LEAST_WEIGHT: f64 = 0.15;

/// How much work a fit is worth.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Effort {
    /// It only places the next simulations.
    Guide,
    /// It gives the posterior.
    Final,
}

impl Effort {
    fn members(self) -> usize {
        match self {
            Self::Guide => 2,
            Self::Final => 4,
        }
    }

    /// A network's steps grow as the root of the number of examples.
    pub(super) fn schedule(self, examples: usize) -> Schedule {
        let factor = match self {
            Self::Guide => 16.0,
            Self::Final => 64.0,
        };
        Schedule {
            steps: (factor * (examples as f64).sqrt()) as usize,
            rate: 0.01,
        }
    }
}

/// The codes through which a network's shared outputs depend on this many inputs.
fn codes(inputs: usize) -> usize {
    (inputs + 2).min(12)
}

pub(super) struct Ensemble {
    /// Whitens what a linear map of the inputs leaves of the summaries.
    whitening: Standardiser,
    /// That map, for the whitened summaries. The networks model its residuals.
    linear: Mat<f64>,
    networks: Vec<Network>,
    gllims: Vec<LocalLinear>,
    /// The networks' share.
    weight: f64,
    /// Networks of the [`Tilted`] law, and their share of the log likelihood.
    tilted: Vec<Network>,
    tilted_share: f64,
    inverter: Inverter,
}

impl Ensemble {
    /// `sharp` has the targets without their blur.
    pub fn fit(
        examples: Examples,
        sharp: MatRef<f64>,
        effort: Effort,
        seed: u64,
        observer: &dyn Observer,
    ) -> Result<Self, Error> {
        let Examples {
            inputs,
            targets: summaries,
            held_back,
        } = examples;
        let features = linear_features(inputs);
        let rough = residuals(features.as_ref(), summaries.to_owned())?;
        let whitening = Standardiser::whitening(rough.as_ref(), 1e-9)?;
        let white = whitening.apply(summaries);
        let linear = regress(features.get(held_back.., ..), white.get(held_back.., ..))?;
        let left = subtract_fit(white.clone(), features.as_ref(), linear.as_ref());
        let [of_white, of_residuals] = [&white, &left].map(|targets| Examples {
            targets: targets.as_ref(),
            ..examples
        });

        let networks = map_blocks(effort.members(), 1, |member| {
            let law = SkewStudent {
                dim: summaries.ncols(),
                codes: codes(inputs.ncols()),
            };
            let rng = &mut stream(seed, member.start as u64);
            Network::train(
                Box::new(law),
                of_residuals,
                effort.schedule(inputs.nrows()),
                rng,
                observer,
            )
        })?;
        let of_held_back = |network: &Network| {
            network.log_density(inputs.subrows(0, held_back), left.subrows(0, held_back))
        };
        let first = LocalLinear::search(
            of_white,
            mean(&of_held_back(&networks[0])),
            child_seed(seed, 0),
            observer,
        )?;
        let components = first.joint.n_components();
        let model = Gllim::from_joint(&first.joint, inputs.ncols()).map_err(Error::mixture)?;
        let mut ensemble = Self {
            whitening,
            linear,
            networks,
            gllims: vec![first],
            weight: 0.5,
            tilted: Vec::new(),
            tilted_share: 0.0,
            inverter: model.inverter(Noise::None).map_err(Error::mixture)?,
        };
        let (inputs, white) = (inputs.subrows(0, held_back), white.subrows(0, held_back));
        ensemble.weight = stacking_weight(&ensemble.by_family(inputs, white));
        if components > 1 && ensemble.weight < 0.5 {
            // Averaging removes much of the overfitting that limited K.
            let sizes = [components * 3 / 2, 100];
            let more = |member: Range<usize>| {
                LocalLinear::fit(
                    of_white,
                    sizes,
                    child_seed(seed, member.end as u64),
                    observer,
                )
            };
            ensemble
                .gllims
                .extend(map_blocks(2 * effort.members() - 1, 1, more)?);
            ensemble.weight = stacking_weight(&ensemble.by_family(inputs, white));
        } else if components > 1 {
            // One GLLiM alone is too rough to help networks that beat it.
            ensemble.weight = 1.0;
        }
        if ensemble.weight < LEAST_WEIGHT {
            (ensemble.weight, ensemble.networks) = (0.0, Vec::new());
        } else if ensemble.weight > 1.0 - LEAST_WEIGHT {
            (ensemble.weight, ensemble.gllims) = (1.0, Vec::new());
        }
        if effort == Effort::Final {
            // It needs no density, and the blur would only hide what discrete outputs say.
            let sharp = ensemble.whiten(sharp);
            ensemble.add_tilted(
                Examples {
                    targets: sharp.as_ref(),
                    ..examples
                },
                child_seed(seed, 1 << 32),
                observer,
            )?;
        }
        Ok(ensemble)
    }

    fn tilted_targets(&self, inputs: MatRef<f64>, white: MatRef<f64>) -> Mat<f64> {
        let predicted = product(linear_features(inputs).as_ref(), self.linear.as_ref());
        beside(white, predicted.as_ref())
    }

    /// Trains one tilted network, and more if the held-back examples are better told apart with it.
    fn add_tilted(
        &mut self,
        examples: Examples,
        seed: u64,
        observer: &dyn Observer,
    ) -> Result<(), Error> {
        let Examples {
            inputs,
            targets: white,
            held_back,
        } = examples;
        let targets = self.tilted_targets(inputs, white);
        let train = |member: usize| {
            let law = Tilted {
                dim: white.ncols(),
                codes: codes(inputs.ncols()),
            };
            let schedule = Schedule {
                steps: Effort::Final.schedule(inputs.nrows()).steps / 3,
                rate: 0.003,
            };
            let rng = &mut stream(seed, member as u64);
            Network::train(
                Box::new(law),
                Examples {
                    targets: targets.as_ref(),
                    ..examples
                },
                schedule,
                rng,
                observer,
            )
        };
        // Each held-back y is paired with its own x, and then with those of other simulations.
        let (cases, rivals) = (held_back.min(1000), inputs.nrows().min(64));
        let x_rows = (0..cases)
            .flat_map(|case| (0..rivals).map(move |rival| (case + rival) % inputs.nrows()));
        let y_rows = (0..cases).flat_map(|case| std::iter::repeat_n(case, rivals));
        let (x, y) = (
            select_rows(inputs, &x_rows.collect::<Vec<_>>()),
            select_rows(white, &y_rows.collect::<Vec<_>>()),
        );
        let densities = self.log_density(x.as_ref(), y.as_ref());
        for members in [0..1, 1..Effort::Final.members()] {
            self.tilted.extend(map_blocks(members.len(), 1, |block| {
                train(members.start + block.start)
            })?);
            self.tilted_share = best_share(
                &densities,
                &self.tilted_logs(x.as_ref(), y.as_ref()),
                rivals,
            );
            if self.tilted_share == 0.0 {
                self.tilted.clear();
                break;
            }
        }
        Ok(())
    }

    fn tilted_logs(&self, inputs: MatRef<f64>, white: MatRef<f64>) -> Vec<f64> {
        let (targets, mut logs) = (
            self.tilted_targets(inputs, white),
            vec![0.0; inputs.nrows()],
        );
        for network in &self.tilted {
            let own = network.log_density(inputs, targets.as_ref());
            vecmath::add_scaled(&mut logs, 1.0 / self.tilted.len() as f64, &own);
        }
        logs
    }

    /// [`log_density`](Self::log_density) at its best, but only up to a term in y alone.
    pub fn log_likelihood(&self, inputs: MatRef<f64>, white: MatRef<f64>) -> Vec<f64> {
        let mut logs = self.log_density(inputs, white);
        if !self.tilted.is_empty() {
            logs.iter_mut()
                .for_each(|log| *log *= 1.0 - self.tilted_share);
            vecmath::add_scaled(
                &mut logs,
                self.tilted_share,
                &self.tilted_logs(inputs, white),
            );
        }
        logs
    }

    /// The summaries as the models take them.
    pub fn whiten(&self, summaries: MatRef<f64>) -> Mat<f64> {
        self.whitening.apply(summaries)
    }

    /// The log density of each row of `white`, given that row of `inputs`.
    pub fn log_density(&self, inputs: MatRef<f64>, white: MatRef<f64>) -> Vec<f64> {
        let [networks, gllims] = self.by_family(inputs, white);
        let parts = [(self.weight, networks), (1.0 - self.weight, gllims)];
        log_of_sum(parts.into_iter().filter(|part| part.0 > 0.0).collect())
    }

    /// The log of the networks' mean density, and of the GLLiMs'. It is empty if there are none.
    fn by_family(&self, inputs: MatRef<f64>, white: MatRef<f64>) -> [Vec<f64>; 2] {
        let residuals = subtract_fit(
            white.to_owned(),
            linear_features(inputs).as_ref(),
            self.linear.as_ref(),
        );
        let shares = [self.networks.len(), self.gllims.len()].map(|count| 1.0 / count as f64);
        let networks = self
            .networks
            .iter()
            .map(|network| (shares[0], network.log_density(inputs, residuals.as_ref())));
        let gllims = self
            .gllims
            .iter()
            .map(|gllim| (shares[1], gllim.log_density(inputs, white)));
        [log_of_sum(networks.collect()), log_of_sum(gllims.collect())]
    }

    /// Inputs drawn from a GLLiM's closed-form posterior, for one row of whitened summaries.
    pub fn likely_inputs(
        &self,
        white: MatRef<f64>,
        count: usize,
        rng: &mut Stream,
    ) -> Result<Mat<f64>, Error> {
        let posterior = self.inverter.invert(white.transpose(), None, &Silent);
        let mixture = posterior
            .and_then(|posterior| posterior.mixture(0))
            .map_err(Error::mixture)?;
        Ok(mixture.sample(count, rng).transpose().to_owned())
    }
}

/// ln Σ w exp(log) at each position, for several weights w with their logs.
fn log_of_sum(mut parts: Vec<(f64, Vec<f64>)>) -> Vec<f64> {
    let count = parts.first().map_or(0, |part| part.1.len());
    let (mut largest, mut total) = (vec![f64::MIN; count], vec![0.0; count]);
    for (_, logs) in &parts {
        largest
            .iter_mut()
            .zip(logs)
            .for_each(|(largest, log)| *largest = largest.max(*log));
    }
    for (weight, logs) in &mut parts {
        vecmath::add_scaled(logs, -1.0, &largest);
        vecmath::exp_in_place(logs);
        vecmath::add_scaled(&mut total, *weight, logs);
    }
    vecmath::ln_in_place(&mut total);
    vecmath::add_scaled(&mut total, 1.0, &largest);
    total
}

/// The weight of the first density in the mean of two that is likeliest, by EM.
fn stacking_weight([first, second]: &[Vec<f64>; 2]) -> f64 {
    let ratio = |(a, b): (&f64, &f64)| (b - a).clamp(-50.0, 50.0).exp();
    let ratios: Vec<f64> = first
        .iter()
        .zip(second)
        .map(ratio)
        .filter(|ratio| !ratio.is_nan())
        .collect();
    (0..300).fold(0.5, |weight, _| {
        let shares = ratios
            .iter()
            .map(|ratio| weight / (weight + (1.0 - weight) * ratio));
        shares.sum::<f64>() / ratios.len().max(1) as f64
    })
}

/// The share of `second` in a blend of two log likelihoods that best picks the first of each group
/// of `rivals`. It is 0 unless the gain is beyond chance.
fn best_share(first: &[f64], second: &[f64], rivals: usize) -> f64 {
    let scores = |share: f64| -> Vec<f64> {
        let blend = first
            .iter()
            .zip(second)
            .map(|(first, second)| first + share * (second - first));
        let blend: Vec<f64> = blend.collect();
        blend
            .chunks(rivals)
            .map(|logs| logs[0] - vecmath::log_sum_exp(logs))
            .collect()
    };
    let (alone, mut best) = (scores(0.0), (0.0, 0.0));
    for share in (1..=10).map(|tenths| f64::from(tenths) / 10.0) {
        let mut gains = scores(share);
        vecmath::add_scaled(&mut gains, -1.0, &alone);
        let (gain, error) = (
            mean(&gains),
            vecmath::dot(&gains, &gains).sqrt() / gains.len() as f64,
        );
        if gain > best.1 && gain > 1.5 * error {
            best = (share, gain);
        }
    }
    best.0
}
