//! Stepwise EM, for samples that are seen once.

use covariance::{AnyCovariance, Covariance};
use faer::{Accum, Mat, MatRef};
use run_control::{Observer, Stage};
use serde::{Deserialize, Serialize};
use vecmath::dense;

use super::maximise::moments_of;
use super::moments::{Moments, add_outer};
use super::settings::check_floor;
use crate::error::require;
use crate::expectation::factor_precision_root;
use crate::{Component, Error, Expectation, FitSettings, Gllim, Summary, VarianceFloor};

/// After this many samples for each component, the memory begins to grow in step with them.
const SETTLING_SAMPLES: f64 = 12_000.0;
/// A batch is taken in steps of this share of the memory.
const STEP_SHARE: f64 = 0.25;

/// A model that goes on learning from batches that are seen once.
///
/// Each step blends a batch's moments with those that the model implies, then makes an M step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(bound(deserialize = "Gllim<G, S>: Deserialize<'de>"))]
pub struct OnlineFit<G = AnyCovariance, S = AnyCovariance> {
    model: Gllim<G, S>,
    summary: Summary,
    floor: VarianceFloor,
}

impl<G: Covariance, S: Covariance> OnlineFit<G, S> {
    /// Fits the first batch as [`FitSettings::fit`] does. It should be a fair sample.
    pub fn start(
        settings: &FitSettings<G, S>,
        x: MatRef<'_, f64>,
        y: MatRef<'_, f64>,
        observer: &dyn Observer,
    ) -> Result<Self, Error> {
        Ok(Self {
            model: settings.fit(x, y, observer)?.model,
            summary: Summary::of(x, y, 0)?,
            floor: settings.em.floor,
        })
    }

    /// Goes on from a model that has learnt from `n_samples` so far.
    pub fn from_model(
        model: Gllim<G, S>,
        n_samples: usize,
        floor: VarianceFloor,
    ) -> Result<Self, Error> {
        require(n_samples > 0, "n_samples", "at least 1", 0.0)?;
        check_floor(floor)?;
        let mut total = implied_moments(&model.components()[0], 0.0, false)?;
        for component in model.components() {
            total.absorb(&implied_moments(component, component.weight, false)?);
        }
        let (observed, latent) = (model.n_observed(), model.dimensions().latent());
        let of_x = (0..observed).map(|j| (total.mean[j], total.cross[(j, j)]));
        let of_y = (0..model.n_bands()).map(|j| (total.mean[latent + j], total.squares[(j, 0)]));
        Ok(Self {
            summary: Summary::from_moments(n_samples, of_x, of_y),
            model,
            floor,
        })
    }

    /// Learns from one more batch, of any size. After an error nothing has changed.
    pub fn partial_fit(
        &mut self,
        x: MatRef<'_, f64>,
        y: MatRef<'_, f64>,
        observer: &dyn Observer,
    ) -> Result<(), Error> {
        check_floor(self.floor)?;
        let mut summary = self.summary.clone();
        summary.add(&Summary::of(x, y, 0)?)?;
        // The model already holds its floor, which would otherwise be added again at every step.
        let floor = match self.floor {
            VarianceFloor::Added(variance) => VarianceFloor::Absolute(variance),
            other => other,
        };
        let maximiser = self.model.maximiser(floor, &summary)?;
        let dense_noise = !S::kind(&self.model.sigma_structure()).is_diagonal();
        let stage = Stage::begin(observer, "training", x.ncols())?;
        let (mut model, mut done) = (self.model.clone(), 0);
        while done < x.ncols() {
            let seen = self.summary.n_samples() as f64 + done as f64;
            let memory = memory(&model, seen, dense_noise);
            let left = x.ncols() - done;
            let len = left.div_ceil(left.div_ceil(1 + (STEP_SHARE * memory) as usize));
            let sums = Expectation::new(&model)?.sums(
                x.subcols(done, len),
                y.subcols(done, len),
                observer,
            )?;
            let blend = |k: usize| {
                let component = &model.components()[k];
                let mut moments =
                    implied_moments(component, memory * component.weight, dense_noise)?;
                moments.absorb(&moments_of(&model, &sums, k));
                Ok(moments)
            };
            model = maximiser.step_with(&model, &blend)?.0;
            done += len;
            stage.advance(len)?;
        }
        (self.model, self.summary) = (model, summary);
        Ok(())
    }

    /// The model so far.
    pub fn model(&self) -> &Gllim<G, S> {
        &self.model
    }

    /// The number of samples that it has learnt from.
    pub fn n_samples(&self) -> usize {
        self.summary.n_samples()
    }
}

/// The moments of `count` samples of the component itself.
fn implied_moments<G: Covariance, S: Covariance>(
    component: &Component<G, S>,
    count: f64,
    dense_noise: bool,
) -> Result<Moments, Error> {
    let (observed, (bands, latent)) = (component.c.len(), component.a().shape());
    let mut white = component.loadings().to_owned();
    component.sigma.whiten(white.as_mut());
    // (x, Rᵀ w, y) less the noise is this matrix times standard normals; the sums speak of Rᵀ w.
    let mut spread = Mat::zeros(latent + bands, latent);
    let root = component.gamma_root();
    spread.get_mut(..observed, ..observed).copy_from(&root);
    (spread.get_mut(observed..latent, observed..))
        .copy_from(factor_precision_root(white.as_ref())?.transpose());
    spread
        .get_mut(latent.., observed..)
        .copy_from(component.loadings());
    let of_slopes = spread.get_mut(latent.., ..observed);
    dense::multiply(
        of_slopes,
        Accum::Replace,
        component.slopes(),
        root.as_ref(),
        1.0,
    );

    let (of_u, of_y) = spread.split_at_row(latent);
    let mut squares = match dense_noise {
        true => component.sigma.to_dense(),
        false => Mat::from_fn(bands, 1, |j, _| component.sigma.entry(j, j)),
    };
    add_outer(&mut squares, of_y, 1.0);
    Ok(Moments {
        count,
        mean: [
            &component.c[..],
            &vec![0.0; latent - observed],
            &component.mean_y(),
        ]
        .concat(),
        cross: dense::product(spread.as_ref(), of_u.transpose()),
        squares,
    })
}

/// How many samples the model counts for, after it has `seen` so many.
///
/// At first the memory is short, so that EM makes the equal of over a hundred iterations, though
/// never too short for a component's regression. Then it grows, and the noise averages out.
fn memory<G: Covariance, S: Covariance>(model: &Gllim<G, S>, seen: f64, dense_noise: bool) -> f64 {
    let size = model.dimensions();
    let regressors = (1 + size.latent() + if dense_noise { size.bands / 2 } else { 0 }) as f64;
    let each = seen / size.components as f64;
    let moving = ((regressors / 4.5).max(1.5) * each.sqrt()).max(8.0 * regressors);
    let settling = (each - SETTLING_SAMPLES).max(0.0) / 2.0;
    (moving + settling).min(each) * size.components as f64
}
