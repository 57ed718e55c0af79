//! Cross-validation.

use covariance::Covariance;
use faer::MatRef;
use rand::seq::SliceRandom;
use run_control::{Observer, Quiet, stream};

use super::Plan;
use crate::{Error, FitSettings, InMemory, Noise, Posterior, Rows, Summary};

const FOLDS: usize = 5;
/// Further folds are left untried once this many samples have been held out.
const ENOUGH_HELD_OUT: usize = 500;

/// Pairs of training and held-out samples.
pub(super) struct Folds(Vec<[Rows; 2]>);

impl Folds {
    pub fn new(rows: &Rows, seed: u64) -> Result<Self, Error> {
        let (x, y, samples) = (rows.x(), rows.y(), rows.len());
        if samples < 2 {
            return Err(Error::Empty("samples to hold out"));
        }
        let sets = rows.replicates();
        let mut of_sets: Vec<usize> = (0..sets.len()).map(|set| set % FOLDS).collect();
        of_sets.shuffle(&mut stream(seed, 1));
        let mut folds = vec![0; samples];
        for (set, fold) in sets.iter().zip(of_sets) {
            set.iter().for_each(|&sample| folds[sample] = fold);
        }
        let part = |fold: usize, held_out: bool| {
            let numbers: Vec<usize> = (0..samples)
                .filter(|&n| (folds[n] == fold) == held_out)
                .collect();
            let mut rows = Rows::new(x.nrows(), y.nrows());
            rows.pick(x, y, 0, &numbers).map(|()| rows)
        };
        let tried = (FOLDS * ENOUGH_HELD_OUT)
            .div_ceil(sets.len())
            .min(FOLDS)
            .min(sets.len());
        let pairs = (0..tried).map(|fold| Ok([part(fold, false)?, part(fold, true)?]));
        pairs.collect::<Result<_, _>>().map(Self)
    }

    /// The x of every held-out sample, end to end.
    pub fn held_out_x(&self) -> Vec<f64> {
        let of = |[_, held_out]: &[Rows; 2]| vecmath::packed_columns(held_out.x()).into_owned();
        self.0.iter().flat_map(of).collect()
    }

    /// ln p(x | y) of each held-out sample.
    pub fn log_densities<G: Covariance, S: Covariance>(
        &self,
        settings: &FitSettings<G, S>,
        plan: &Plan,
        observer: &dyn Observer,
    ) -> Result<Vec<f64>, Error> {
        self.predict(settings, plan, observer, &|posterior, x| {
            Ok(posterior.log_density(x, &Quiet(observer))?)
        })
    }

    /// The posterior mean of each held-out sample, end to end.
    pub fn means<G: Covariance, S: Covariance>(
        &self,
        settings: &FitSettings<G, S>,
        plan: &Plan,
        observer: &dyn Observer,
    ) -> Result<Vec<f64>, Error> {
        self.predict(settings, plan, observer, &|posterior, _| {
            Ok(vecmath::packed_columns(posterior.mean()).into_owned())
        })
    }

    fn predict<G: Covariance, S: Covariance>(
        &self,
        settings: &FitSettings<G, S>,
        plan: &Plan,
        observer: &dyn Observer,
        read: &Read<'_>,
    ) -> Result<Vec<f64>, Error> {
        let quiet = &Quiet(observer);
        let folds = run_control::map_blocks(self.0.len(), 1, |fold| {
            let [training, held_out] = &self.0[fold.start];
            let summary = Summary::of(training.x(), training.y(), 0)?;
            let data = &mut InMemory::new(training.x(), training.y())?;
            let model = settings
                .run_starts(plan, &summary, data, None, None, quiet)?
                .model;
            read(
                &model.invert(held_out.y(), Noise::None, quiet)?,
                held_out.x(),
            )
        })?;
        Ok(folds.concat())
    }
}

/// Takes numbers from a fold's posterior, given the true x.
type Read<'a> = dyn Fn(&Posterior, MatRef<'_, f64>) -> Result<Vec<f64>, Error> + Sync + 'a;
