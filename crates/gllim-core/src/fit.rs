//! A whole fit: outliers, choices, EM and calibration.

use covariance::{Covariance, CovarianceKind};
use faer::MatRef;
use run_control::Observer;

use crate::calibration::{are_few, calibrate};
use crate::choice::choose;
use crate::data::{Erased, Source};
use crate::em::{Offer, Run};
use crate::maximisation::Family;
use crate::recipe::{Open, Recipe};
use crate::{
    Checkpoint, EmSettings, Error, Fit, FitReport, FitSettings, Gllim, InMemory, RepairKind, Rows,
    SourceError, Start, TrainingData, VarianceFloor,
};

/// Stores a checkpoint, if it cares to.
type Save<'a, G, S> = dyn FnMut(&Checkpoint<G, S>) -> Result<(), SourceError> + 'a;

impl<G: Covariance, S: Covariance> FitSettings<G, S> {
    /// Fits x (L_t, N) and y (D, N).
    pub fn fit(
        &self,
        x: MatRef<'_, f64>,
        y: MatRef<'_, f64>,
        observer: &dyn Observer,
    ) -> Result<Fit<G, S>, Error> {
        self.fit_data(&mut InMemory::new(x, y)?, observer)
    }

    /// Fits data that may be on disk or on other machines.
    pub fn fit_data(
        &self,
        data: &mut dyn TrainingData<G, S>,
        observer: &dyn Observer,
    ) -> Result<Fit<G, S>, Error> {
        self.fit_erased(data, None, None, observer)
    }

    /// As [`fit_data`](Self::fit_data), but offers `save` a checkpoint after each iteration, and
    /// goes on `from` one that the same data and settings gave.
    pub fn fit_with_checkpoints(
        &self,
        data: &mut dyn TrainingData<G, S>,
        from: Option<Checkpoint<G, S>>,
        save: &mut Save<'_, G, S>,
        observer: &dyn Observer,
    ) -> Result<Fit<G, S>, Error> {
        let structures = self.structures();
        let from = from.map(|from| from.map(&|fit| Ok(fit.erased())));
        let mut offer = |checkpoint: Checkpoint| {
            save(&checkpoint.map(&|fit| fit.typed(&structures))?).map_err(Error::Source)
        };
        self.fit_erased(data, from.transpose()?, Some(&mut offer), observer)
    }

    fn fit_erased(
        &self,
        data: &mut dyn TrainingData<G, S>,
        from: Option<Checkpoint>,
        offer: Option<&mut Offer<'_>>,
        observer: &dyn Observer,
    ) -> Result<Fit<G, S>, Error> {
        self.check()?;
        let (recipe, structures) = (Recipe::of(self), self.structures());
        let components = self.given_components().is_none();
        let may_narrow = recipe.sigma.kind == CovarianceKind::Diag && recipe.sigma.is_built_in();
        let open = Open {
            components,
            sigma: self.choose_sigma && components && recipe.free_factors && may_narrow,
            models: self.choose_models && components && self.n_models == 1 && !self.em.is_plain(),
        };
        let data = &mut Erased { data, structures };
        fit(
            &recipe,
            open,
            self.keep_outliers,
            data,
            from,
            offer,
            observer,
        )?
        .typed(&data.structures)
    }

    fn structures(&self) -> (G::Structure, S::Structure) {
        (self.gamma.clone(), self.sigma.clone())
    }
}

fn fit(
    recipe: &Recipe,
    open: Open,
    keep_outliers: bool,
    data: &mut dyn TrainingData,
    from: Option<Checkpoint>,
    offer: Option<&mut Offer<'_>>,
    observer: &dyn Observer,
) -> Result<Fit, Error> {
    let source = &mut Source::new(data, observer)?;
    let names_samples = matches!(recipe.start, Start::Responsibilities(_));
    if !(keep_outliers || recipe.em.is_plain() || names_samples) {
        source.leave_out_outliers(recipe.tails, observer)?;
    }
    source.summary.variances()?;
    // A given single map still has its factors cross-validated, where samples are few.
    let (observed, bands) = (source.summary.n_observed(), source.summary.n_bands());
    let is_small_map = recipe.components == 1 && are_few(source.len(), 1, 1 + observed, bands);
    let recipe = match &from {
        Some(from) => from.recipe(recipe, open, &source.whole)?,
        None if open.components || is_small_map && !recipe.em.is_plain() => {
            choose(recipe, open, source, observer)?
        }
        None => recipe.clone(),
    };
    let calibrates = !recipe.em.is_plain() || open.components && recipe.em.max_iter > 0;
    fit_as_chosen(recipe, calibrates, source, from, offer, observer)
}

fn fit_as_chosen(
    mut recipe: Recipe,
    calibrates: bool,
    source: &mut Source<'_>,
    from: Option<Checkpoint>,
    offer: Option<&mut Offer<'_>>,
    observer: &dyn Observer,
) -> Result<Fit, Error> {
    let members = recipe.fit_members(source, from, offer, observer)?;
    recipe.hidden = Some(members[0].model.n_hidden());
    let (models, mut report) = split(members, source);
    let model = recipe.join(models, &source.summary)?;
    report.joint_start = matches!(recipe.start, Start::Joint { .. });
    let (model, corrected) = match calibrates {
        true => calibrate(model, &recipe, source, observer)?,
        false => (model, false),
    };
    let changed = corrected || recipe.smooths();
    if changed || model.n_models() > 1 {
        let sums = source.sums(&model, observer)?;
        report.history.push(sums.mean_log_likelihood()?);
    }
    if changed {
        report.fitted_hidden = recipe.hidden;
        for k in 0..model.n_components() {
            report.record(report.iterations(), k, RepairKind::Calibrated);
        }
    }
    Ok(Fit { model, report })
}

impl Fit {
    /// The model that other samples give, with the `settings` of this fit and the choices that it
    /// made. Cross-validation needs that.
    pub fn refit(
        &self,
        settings: &FitSettings,
        rows: &Rows,
        observer: &dyn Observer,
    ) -> Result<Gllim, Error> {
        settings.check()?;
        let (model, report) = (&self.model, &self.report);
        let calibrated = report.count(RepairKind::Calibrated) > 0;
        let mut recipe = Recipe::of(settings).with_choices(&model.attributes().choices);
        recipe.free_factors |= calibrated;
        recipe.hidden = report.fitted_hidden.or(Some(model.n_hidden()));
        recipe.sigma = model.sigma_structure().into();
        if report.joint_start {
            recipe.start = Start::joint();
        }
        if !recipe.has_unlike_members() {
            recipe.components = model.member_sizes()[0];
        }
        let recipe = recipe.for_a_fold(recipe.components.min(rows.len().max(1)));
        let calibrates = calibrated || !settings.em.is_plain();
        let fit = Source::of(rows, observer, |source| {
            fit_as_chosen(recipe, calibrates, source, None, None, observer)
        })?;
        Ok(fit.model.in_unit_cube(model.is_in_unit_cube()))
    }
}

/// The members' models, and one report for them all, with the first one's history.
fn split(members: Vec<Fit>, source: &Source<'_>) -> (Vec<Gllim>, FitReport) {
    let mut members = members.into_iter();
    let Fit { model, mut report } = members.next().expect("there is a member");
    report.outliers.clone_from(&source.left_out);
    let mut models = vec![model];
    for member in members {
        report.add_member(member.report, models.iter().map(Gllim::n_components).sum());
        models.push(member.model);
    }
    (models, report)
}

impl<G: Covariance, S: Covariance> Gllim<G, S> {
    /// Runs EM from these parameters. The report covers the new iterations alone.
    ///
    /// Outliers are left out as in a fit, and the model is calibrated, unless
    /// `settings.tol` is 0.
    pub fn resume(
        &self,
        x: MatRef<'_, f64>,
        y: MatRef<'_, f64>,
        settings: &EmSettings,
        observer: &dyn Observer,
    ) -> Result<Fit<G, S>, Error> {
        self.resume_data(&mut InMemory::new(x, y)?, settings, observer)
    }

    /// As [`resume`](Self::resume), for data that may be on disk or on other machines.
    pub fn resume_data(
        &self,
        data: &mut dyn TrainingData<G, S>,
        settings: &EmSettings,
        observer: &dyn Observer,
    ) -> Result<Fit<G, S>, Error> {
        self.resume_keeping(data, settings, settings.is_plain(), observer)
    }

    /// As [`resume_data`](Self::resume_data), but told whether to `keep_outliers`.
    pub fn resume_keeping(
        &self,
        data: &mut dyn TrainingData<G, S>,
        settings: &EmSettings,
        keep_outliers: bool,
        observer: &dyn Observer,
    ) -> Result<Fit<G, S>, Error> {
        let structures = (self.gamma_structure(), self.sigma_structure());
        let families = (
            Family::of::<G>(&structures.0),
            Family::of::<S>(&structures.1),
        );
        let data = &mut Erased { data, structures };
        resume(
            &self.erased(),
            families,
            settings,
            keep_outliers,
            data,
            observer,
        )?
        .typed(&data.structures)
    }
}

fn resume(
    model: &Gllim,
    families: (Family, Family),
    settings: &EmSettings,
    keep_outliers: bool,
    data: &mut dyn TrainingData,
    observer: &dyn Observer,
) -> Result<Fit, Error> {
    settings.check()?;
    let source = &mut Source::new(data, observer)?;
    (source.summary).check_widths(model.n_observed(), model.n_bands())?;
    if !keep_outliers {
        source.leave_out_outliers(model.tails(), observer)?;
    }
    let recipe = Recipe::like(model, families, settings);
    let maximiser = recipe.maximiser(&source.summary)?;
    let mut members = Vec::new();
    for member in model.members() {
        let mut run = Run::begin((member, Vec::new()), settings.floor, source, observer)?;
        run.iterate(&maximiser, settings, source, &mut |_| Ok(()), observer)?;
        run.fit.report.starts = vec![run.fit.report.log_likelihood()];
        members.push(run.fit);
    }
    let (models, mut report) = split(members, source);
    let was_calibrated = model.attributes().distance_allowance.is_some();
    let mut model = model.with_members(&models)?;
    // An added floor on given parameters asks for xllim's EM, which has no such step.
    let is_as_in_xllim = !was_calibrated && matches!(settings.floor, VarianceFloor::Added(_));
    if !(settings.is_plain() || is_as_in_xllim) {
        (model, _) = calibrate(model, &recipe, source, observer)?;
    }
    if model.n_models() > 1 {
        let sums = source.sums(&model, observer)?;
        report.history.push(sums.mean_log_likelihood()?);
    }
    Ok(Fit { model, report })
}

/// Runs the manual's examples.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/fitting.md")]
struct Manual;
