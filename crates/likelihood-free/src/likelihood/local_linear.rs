//! p(y | x) of a GLLiM with full covariances, which is a Gaussian mixture of x and y together.

use faer::MatRef;
use gmm::covariance::{Covariance, Full};
use gmm::{Density, Em, Mixture, VarianceFloor};
use inverse_problem::Error;
use run_control::{Observer, Quiet, child_seed};

use super::network::Examples;
use crate::algebra::{beside, mean, select_rows};

const MOST_COMPONENTS: usize = 64;
/// Beyond this many examples, each fit takes its own evenly spaced share of them.
const MOST_EXAMPLES: usize = 25_000;
/// Curved noise may show no gain until there are this many components.
const FAIR_TRIAL: usize = 16;
/// A further doubling of K must gain this much for each held-back sample.
const LEAST_GAIN: f64 = 0.01;

pub(super) struct LocalLinear {
    pub joint: Mixture,
    /// Of x and y, and of x alone.
    densities: [Density; 2],
}

impl LocalLinear {
    pub fn fit(
        examples: Examples,
        [components, iterations]: [usize; 2],
        seed: u64,
        observer: &dyn Observer,
    ) -> Result<Self, Error> {
        let Examples {
            inputs,
            targets,
            held_back,
        } = examples;
        let step = (inputs.nrows() - held_back).div_ceil(MOST_EXAMPLES);
        let rows = Vec::from_iter((held_back + seed as usize % step..inputs.nrows()).step_by(step));
        let pairs = beside(
            select_rows(inputs, &rows).as_ref(),
            select_rows(targets, &rows).as_ref(),
        );
        let em = Em::<Full>::new(components, ())
            .seed(seed)
            .floor(VarianceFloor::Added(1e-6))
            .kmeans_iterations(5)
            .max_iterations(iterations)
            .tolerance(5e-4);
        let fitted = em.fit(pairs.transpose().to_owned().as_ref(), &Quiet(observer));
        observer.check()?;
        let (joint, dim) = (fitted.map_err(Error::mixture)?.mixture, inputs.ncols());
        let of_x = |whole: &Full| Full::from_lower(dim, |i, j| whole.entry(i, j));
        let covariances: Result<_, _> = joint.covariances().iter().map(of_x).collect();
        let (weights, means) = (joint.weights().to_vec(), joint.means().subrows(0, dim));
        let marginal = Mixture::new(weights, means, covariances.map_err(Error::mixture)?);
        Ok(Self {
            densities: [joint.density(), marginal.map_err(Error::mixture)?.density()],
            joint,
        })
    }

    /// Doubles K while the held-back examples gain by it, and returns the best model. It gives up
    /// when two more such gains would not reach the mean log density of a `rival`.
    pub fn search(
        examples: Examples,
        rival: f64,
        seed: u64,
        observer: &dyn Observer,
    ) -> Result<Self, Error> {
        let Examples {
            inputs,
            targets,
            held_back,
        } = examples;
        let score = |model: &Self| {
            mean(&model.log_density(inputs.subrows(0, held_back), targets.subrows(0, held_back)))
        };
        let most = (inputs.nrows() - held_back) / (10 * (inputs.ncols() + targets.ncols()));
        let mut best = Self::fit(examples, [1, 1], seed, observer)?;
        let (mut best_score, mut components) = (score(&best), 2);
        while components <= most.min(MOST_COMPONENTS) {
            let on_trial = components <= FAIR_TRIAL && best_score < rival - 0.3;
            if components > 4 * best.joint.n_components() && !on_trial {
                break;
            }
            let model = Self::fit(
                examples,
                [components, 25],
                child_seed(seed, components as u64),
                observer,
            )?;
            let found = score(&model);
            let gain = found - best_score;
            if gain > LEAST_GAIN {
                (best, best_score) = (model, found);
            }
            if components >= FAIR_TRIAL && best_score + 2.0 * gain.max(0.0) < rival {
                break;
            }
            components *= 2;
        }
        Ok(best)
    }

    pub fn log_density(&self, inputs: MatRef<f64>, targets: MatRef<f64>) -> Vec<f64> {
        let [joint, marginal] = &self.densities;
        let parts = [inputs.transpose(), targets.transpose()];
        let mut logs = joint.log_density(&parts).expect("the sizes of the fit");
        let of_x = marginal
            .log_density(&parts[..1])
            .expect("the sizes of the fit");
        vecmath::add_scaled(&mut logs, -1.0, &of_x);
        logs
    }
}
