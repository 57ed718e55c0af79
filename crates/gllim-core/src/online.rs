//! Stepwise EM, for samples that are seen once.

use covariance::{AnyCovariance, Covariance, Pattern};
use faer::MatRef;
use run_control::{Observer, Stage};
use serde::{Deserialize, Serialize};

use crate::calibration::RecentCases;
use crate::data::Source;
use crate::em::{Pace, Stepwise, implied_moments};
use crate::error::require;
use crate::maximisation::{Family, Maximiser};
use crate::settings::check_floor;
use crate::{Error, Expectation, Fit, FitSettings, Gllim, InMemory, Summary, VarianceFloor};

/// A model that goes on learning from batches that are seen once.
///
/// Each step blends a batch's moments with those that the last iterate implies, then makes an M
/// step. The iterates have a short memory, so they move quickly but are noisy. The model is their
/// running mean. It is tested on the latest samples before it learns from them, and calibrated by
/// what that shows.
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
    keep_outliers: bool,
    outliers: Vec<usize>,
    held_out: RecentCases,
}

/// The layout of a stored [`OnlineFit`].
#[derive(Serialize, Deserialize)]
#[serde(bound(deserialize = "Gllim<G, S>: Deserialize<'de>"))]
struct Stored<G, S> {
    model: Gllim<G, S>,
    summary: Summary,
    #[serde(rename = "floor")]
    rest: Rest<G, S>,
    #[serde(default)]
    keep_outliers: bool,
    #[serde(default)]
    outliers: Vec<usize>,
    #[serde(default)]
    held_out: RecentCases,
}

/// The first three variants are those of [`VarianceFloor`], which ends a state that has no iterate.
#[derive(Serialize, Deserialize)]
#[serde(bound(deserialize = "Gllim<G, S>: Deserialize<'de>"))]
enum Rest<G, S> {
    Relative(f64),
    Absolute(f64),
    Added(f64),
    WithIterate(VarianceFloor, Box<Gllim<G, S>>),
}

impl<G, S> From<OnlineFit<G, S>> for Stored<G, S> {
    fn from(fit: OnlineFit<G, S>) -> Self {
        Self {
            model: fit.model,
            summary: fit.summary,
            rest: Rest::WithIterate(fit.floor, Box::new(fit.iterate)),
            keep_outliers: fit.keep_outliers,
            outliers: fit.outliers,
            held_out: fit.held_out,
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
            keep_outliers,
            outliers,
            held_out,
        }: Stored<G, S>,
    ) -> Result<Self, Error> {
        let (floor, iterate) = match rest {
            Rest::Relative(value) => (VarianceFloor::Relative(value), model.clone()),
            Rest::Absolute(value) => (VarianceFloor::Absolute(value), model.clone()),
            Rest::Added(value) => (VarianceFloor::Added(value), model.clone()),
            Rest::WithIterate(floor, iterate) => (floor, *iterate),
        };
        check_floor(floor)?;
        held_out.check(model.n_observed())?;
        let shape = |of: &Gllim<G, S>| {
            let patterns = Vec::from_iter(of.components().iter().map(|it| Pattern::of(&it.sigma)));
            let kinds = (of.gamma_structure(), of.sigma_structure(), of.tails());
            (of.dimensions(), of.member_ranges(), kinds, patterns)
        };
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
            keep_outliers,
            outliers,
            held_out,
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
        let Fit { model, report } = settings.fit(x, y, observer)?;
        let mut online = Self::from_model(model, report.n_samples, settings.em.floor)?;
        online.keep_outliers = settings.keep_outliers || settings.em.is_plain();
        online.outliers = report.outliers;
        Ok(online)
    }

    /// Goes on from a model that has learnt from `n_samples` so far.
    pub fn from_model(
        model: Gllim<G, S>,
        n_samples: usize,
        floor: VarianceFloor,
    ) -> Result<Self, Error> {
        require(n_samples > 0, "n_samples", "at least 1", 0.0)?;
        check_floor(floor)?;
        Ok(Self {
            summary: implied_summary(&model.erased(), n_samples)?,
            iterate: model.clone(),
            model,
            floor,
            keep_outliers: false,
            held_out: RecentCases::default(),
            outliers: Vec::new(),
        })
    }

    /// Whether later batches are taken whole. By default each is searched for outliers, as the data
    /// of a fit are.
    pub fn keep_outliers(self, keep_outliers: bool) -> Self {
        Self {
            keep_outliers,
            ..self
        }
    }

    /// Learns from one more batch, of any size. After an error nothing has changed.
    pub fn partial_fit(
        &mut self,
        x: MatRef<'_, f64>,
        y: MatRef<'_, f64>,
        observer: &dyn Observer,
    ) -> Result<(), Error> {
        let structures = (self.model.gamma_structure(), self.model.sigma_structure());
        let families = (
            Family::of::<G>(&structures.0),
            Family::of::<S>(&structures.1),
        );
        let erased = OnlineFit {
            model: self.model.erased().into_owned(),
            iterate: self.iterate.erased().into_owned(),
            summary: self.summary.clone(),
            floor: self.floor,
            keep_outliers: self.keep_outliers,
            held_out: self.held_out.clone(),
            outliers: Vec::new(),
        };
        let next = erased.after(families, x, y, observer)?;
        let model = next.model.typed(&structures)?.into_owned();
        self.iterate = next.iterate.typed(&structures)?.into_owned();
        (self.model, self.summary, self.outliers) = (model, next.summary, next.outliers);
        self.held_out = next.held_out;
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

    /// The samples of the last batch that were left out.
    pub fn outliers(&self) -> &[usize] {
        &self.outliers
    }
}

impl OnlineFit {
    fn after(
        mut self,
        families: (Family, Family),
        x: MatRef<'_, f64>,
        y: MatRef<'_, f64>,
        observer: &dyn Observer,
    ) -> Result<Self, Error> {
        let (data, seen) = (&mut InMemory::new(x, y)?, self.n_samples());
        let mut source = Source::new(data, observer)?;
        (source.summary).check_widths(self.model.n_observed(), self.model.n_bands())?;
        if !self.keep_outliers {
            source.leave_out_outliers(self.model.tails(), observer)?;
        }
        self.summary.add(&source.summary)?;
        let (len, is_whole) = (source.len(), source.left_out.is_empty());
        let kept = (!is_whole)
            .then(|| source.subsample(len, len, 0, observer))
            .transpose()?;
        let (x, y) = kept.as_ref().map_or((x, y), |kept| (kept.x(), kept.y()));

        let maximiser = Maximiser::new(families, Stepwise::floor(self.floor), &self.summary)?;
        let stage = Stage::begin(observer, "training", len * self.model.n_models())?;
        let (earlier, total) = (self.model.clone(), seen + len);
        let untested = len - self.held_out.wanted(len, total);
        let [(first_x, last_x), (first_y, last_y)] = [x, y].map(|all| all.split_at_col(untested));
        self.learn([first_x, first_y], seen, &maximiser, &stage, observer)?;
        if untested < len {
            let last = [last_x, last_y];
            self.held_out.test(self.model.clone(), last, observer)?;
            self.learn(last, seen + untested, &maximiser, &stage, observer)?;
        }
        self.model = self.held_out.calibrate(self.model, &earlier, total)?;
        self.outliers = source.left_out;
        Ok(self)
    }

    /// Steps through these pairs, which follow so many that were `seen`.
    fn learn(
        &mut self,
        pairs: [MatRef<'_, f64>; 2],
        seen: usize,
        maximiser: &Maximiser,
        stage: &Stage<'_>,
        observer: &dyn Observer,
    ) -> Result<(), Error> {
        let (len, mut models, mut iterates) = (pairs[0].ncols(), Vec::new(), Vec::new());
        if len == 0 {
            return Ok(());
        }
        for (model, iterate) in self.model.members().into_iter().zip(self.iterate.members()) {
            let mut stepwise = Stepwise {
                model,
                iterate,
                seen,
                pace: Pace::ONLINE,
            };
            let mut done = 0;
            while done < len {
                let step = stepwise.step_len(len - done, 1);
                let [x, y] = pairs.map(|values| values.subcols(done, step));
                let sums = Expectation::new(&stepwise.iterate)?.sums(x, y, observer)?;
                stepwise.step(maximiser, &sums)?;
                done += step;
                stage.advance(step)?;
            }
            models.push(stepwise.model);
            iterates.push(stepwise.iterate);
        }
        // Tempering makes up for the size of the components, which more samples do not change.
        let weight_power = self.model.attributes().weight_power;
        self.model = self.model.with_members(&models)?;
        self.model.attributes_mut().weight_power = weight_power;
        self.iterate = Gllim::ensemble(&iterates)?;
        Ok(())
    }
}

/// The summary of so many samples of the model itself.
fn implied_summary(model: &Gllim, n_samples: usize) -> Result<Summary, Error> {
    let (size, mut total) = (model.dimensions(), None);
    for (k, component) in model.components().iter().enumerate() {
        let mut own = implied_moments(model, k, component.weight)?;
        // Components may differ in their blocks.
        own.squares = own.squares.diagonal();
        match &mut total {
            None => total = Some(own),
            Some(total) => total.absorb(&own),
        }
    }
    let total = total.expect("a model has components");
    let of_x = (0..size.observed).map(|j| (total.mean[j], total.cross[(j, j)]));
    let of_y = (0..size.bands).map(|j| (total.mean[size.latent() + j], total.squares.entry(j, j)));
    Ok(Summary::from_moments(n_samples, of_x, of_y))
}
