//! Stepwise EM, for samples that are seen once.

use covariance::{AnyCovariance, Covariance};
use faer::{Accum, Mat, MatRef};
use run_control::{Observer, Stage};
use serde::{Deserialize, Serialize};
use vecmath::dense;

use super::average::average;
use super::maximise::moments_of;
use super::moments::{Moments, add_outer};
use super::settings::check_floor;
use crate::error::require;
use crate::expectation::factor_precision_root;
use crate::{
    Component, Error, Expectation, FitSettings, Gllim, RepairKind, Summary, VarianceFloor,
};

/// The model is a mean of the iterates, each weighed by this power of the samples seen by then.
const RECENCY: i32 = 4;
/// An iterate remembers this share of the samples seen, and so many more for each regressor.
const REMEMBERED_SHARE: f64 = 0.02;
const SAMPLES_PER_REGRESSOR: f64 = 2.5;
/// A batch is taken in steps of this share of the memory.
const STEP_SHARE: f64 = 0.5;

/// A model that goes on learning from batches that are seen once.
///
/// Each step blends a batch's moments with those that the last iterate implies, then makes an M
/// step. The iterates have a short memory, so they move quickly but are noisy. The model is their
/// running mean.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(
    try_from = "Stored<G, S>",
    into = "Stored<G, S>",
    bound(
        serialize = "G: Clone + Serialize, S: Clone + Serialize",
        deserialize = "G: Covariance + Deserialize<'de>, S: Covariance + Deserialize<'de>"
    )
)]
pub struct OnlineFit<G = AnyCovariance, S = AnyCovariance> {
    model: Gllim<G, S>,
    iterate: Gllim<G, S>,
    summary: Summary,
    floor: VarianceFloor,
}

/// The layout of a stored [`OnlineFit`].
#[derive(Serialize, Deserialize)]
#[serde(bound(deserialize = "Gllim<G, S>: Deserialize<'de>"))]
struct Stored<G, S> {
    model: Gllim<G, S>,
    summary: Summary,
    #[serde(rename = "floor")]
    rest: Rest<G, S>,
}

/// The first three variants are those of [`VarianceFloor`], which ends a state that has no iterate.
#[derive(Serialize, Deserialize)]
#[serde(bound(deserialize = "Gllim<G, S>: Deserialize<'de>"))]
enum Rest<G, S> {
    Relative(f64),
    Absolute(f64),
    Added(f64),
    WithIterate(VarianceFloor, Gllim<G, S>),
}

impl<G, S> From<OnlineFit<G, S>> for Stored<G, S> {
    fn from(fit: OnlineFit<G, S>) -> Self {
        Self {
            model: fit.model,
            summary: fit.summary,
            rest: Rest::WithIterate(fit.floor, fit.iterate),
        }
    }
}

impl<G: Covariance, S: Covariance> TryFrom<Stored<G, S>> for OnlineFit<G, S> {
    type Error = Error;

    fn try_from(
        Stored {
            model,
            summary,
            rest,
        }: Stored<G, S>,
    ) -> Result<Self, Error> {
        let (floor, iterate) = match rest {
            Rest::Relative(value) => (VarianceFloor::Relative(value), model.clone()),
            Rest::Absolute(value) => (VarianceFloor::Absolute(value), model.clone()),
            Rest::Added(value) => (VarianceFloor::Added(value), model.clone()),
            Rest::WithIterate(floor, iterate) => (floor, iterate),
        };
        check_floor(floor)?;
        let shape =
            |of: &Gllim<G, S>| (of.dimensions(), of.gamma_structure(), of.sigma_structure());
        if shape(&iterate) != shape(&model) {
            return Err(Error::Mismatch(
                "the online fit's two models differ in shape",
            ));
        }
        Ok(Self {
            model,
            iterate,
            summary,
            floor,
        })
    }
}

impl<G: Covariance, S: Covariance> OnlineFit<G, S> {
    /// Fits the first batch as [`FitSettings::fit`] does. It should be a fair sample.
    pub fn start(
        settings: &FitSettings<G, S>,
        x: MatRef<'_, f64>,
        y: MatRef<'_, f64>,
        observer: &dyn Observer,
    ) -> Result<Self, Error> {
        let model = settings.fit(x, y, observer)?.model;
        Ok(Self {
            iterate: model.clone(),
            model,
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
            iterate: model.clone(),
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
        let (mut model, mut iterate, mut done) = (self.model.clone(), self.iterate.clone(), 0);
        while done < x.ncols() {
            let seen = self.summary.n_samples() as f64 + done as f64;
            let memory = memory(&iterate, seen, dense_noise);
            let left = x.ncols() - done;
            let len = left.div_ceil(left.div_ceil(1 + (STEP_SHARE * memory) as usize));
            let (x, y) = (x.subcols(done, len), y.subcols(done, len));
            let (sums, total) = (
                Expectation::new(&iterate)?.sums(x, y, observer)?,
                seen + len as f64,
            );
            let blend = |k: usize| {
                let (component, batch) = (&iterate.components()[k], moments_of(&iterate, &sums, k));
                // A light component remembers as many samples as a typical one, and counts all that
                // it has had. It would otherwise grow noisy or be held still, and never recover.
                let share = component.weight.max(1.0 / iterate.n_components() as f64);
                let mut moments = implied_moments(component, memory * share, dense_noise)?;
                moments.absorb(&batch);
                let weight = (memory * component.weight + batch.count) / (memory + len as f64);
                moments.count = weight * total;
                Ok(moments)
            };
            let (next, repairs) = maximiser.step_with(&iterate, &blend)?;
            // A reseeded component has nothing to do with its earlier self.
            let reseeded = repairs
                .iter()
                .any(|(_, kind)| *kind == RepairKind::Reseeded);
            model = match reseeded {
                true => next.clone(),
                false => average(&model, &next, 1.0 - (seen / total).powi(RECENCY + 1))?,
            };
            iterate = next;
            done += len;
            stage.advance(len)?;
        }
        (self.model, self.iterate, self.summary) = (model, iterate, summary);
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

/// How many samples an iterate counts for, after it has `seen` so many.
///
/// Each doubling of the stream is then worth some thirty iterations of EM.
fn memory<G: Covariance, S: Covariance>(model: &Gllim<G, S>, seen: f64, dense_noise: bool) -> f64 {
    let size = model.dimensions();
    let regressors = 1 + size.latent() + if dense_noise { size.bands } else { 0 };
    let least = SAMPLES_PER_REGRESSOR * (regressors * size.components) as f64;
    (least + REMEMBERED_SHARE * seen).min(seen)
}
