//! Inverting one block of observations, on the calling thread.
//!
//! Which kernel an observation takes depends on that observation alone, and a bound only ever
//! spares work whose result would be dropped. So no result depends on the rest of its block.

use std::ops::Range;

use faer::MatRef;
use run_control::Observer;
use vecmath::panels::{Buffer, Lanes, NEGLIGIBLE_NATS, Scores, gather, panels_per_step};
use vecmath::{LANES, padded};

use super::assembler::{self, Listing, Output, PosteriorAssembler};
use super::lower_bound::{self, Backoff};
use super::noise_ceiling::NoiseCeilingBound;
use super::own_noise_rows::OwnNoiseRows;
use super::prepared::Prepared;
use super::records::{DISTANCE, MEAN, Records};
use super::shared_noise::{self, SharedNoise};
use super::{dense_noise, diagonal_noise};
use crate::conditional_error::Result;
use crate::conditioning::weights::{
    normalise_members, resolve_members, student_log_density, temper,
};
use crate::student::Student;
use vecmath::panels::triangle;

/// A weight this far below the best is too small for a double to hold.
const UNDERFLOW_NATS: f64 = 700.0;
/// A ceiling on the noise is set when this many observations have gone without one, enough to repay it.
const CEILING_AFTER: usize = 256;
/// The observations with a noise of their own and a diagonal Σ that go together without a bound.
const DIAGONAL_NOISE_BATCH: usize = 4 * LANES;

/// Memory that is reused from block to block.
#[derive(Debug, Default)]
pub(super) struct Workspace {
    scores: Scores,
    records: Records,
    panels: [Buffer; 2],
    factored: shared_noise::Scratch,
    own_noise_rows: OwnNoiseRows,
    own_noise: OwnNoiseScratch,
    lower_bound: lower_bound::Scratch,
    everyone: Vec<u32>,
    /// For the bound under shared noise, and for that under a ceiling.
    backoffs: [Backoff; 2],
    ceiling_bound: Option<NoiseCeilingBound>,
    rows_without_ceiling: usize,
    evidence: Vec<f64>,
    assembler: assembler::Scratch,
}

#[derive(Debug, Default)]
struct OwnNoiseScratch {
    diagonal: diagonal_noise::Scratch,
    dense: dense_noise::Scratch,
}

pub(super) struct Batch<'a, 'b> {
    pub prepared: &'a Prepared,
    pub work: &'a mut Workspace,
    pub output: Output<'a, 'b>,
    pub observer: &'a dyn Observer,
}

impl Batch<'_, '_> {
    /// Visits each column of `y`, in no particular order. The first has the index `first`.
    pub fn invert(
        &mut self,
        y: MatRef<'_, f64>,
        sds: Option<MatRef<'_, f64>>,
        first: usize,
    ) -> Result<()> {
        let (prepared, bands, values) = (self.prepared, y.nrows(), vecmath::packed_columns(y));
        let own_noise = sds.is_some() || prepared.drops_bands();
        let has_gaps = vecmath::first_non_finite(&values).is_some();
        if !own_noise && !has_gaps {
            let rows: Vec<usize> = (first..first + y.ncols()).collect();
            return self.shared_noise(&values, &rows);
        }
        let sds = sds.map(vecmath::packed_columns);
        let mut others = std::mem::take(&mut self.work.own_noise_rows);
        others.clear();
        let (mut rows, mut complete) = (Vec::new(), Vec::new());
        for (i, values) in values.chunks_exact(bands).enumerate() {
            let sds = sds.as_ref().map(|sds| &sds[i * bands..][..bands]);
            if !own_noise && vecmath::first_non_finite(values).is_none() {
                rows.push(first + i);
                complete.extend_from_slice(values);
            } else {
                others.push(first + i, has_gaps.then_some(values), sds, &prepared.noise)?;
            }
        }
        if !rows.is_empty() {
            self.shared_noise(&complete, &rows)?;
        }
        if !others.rows.is_empty() {
            self.own_noise_rows(if has_gaps { &others.values } else { &values }, &others)?;
        }
        self.work.own_noise_rows = others;
        Ok(())
    }

    fn own_noise_rows(&mut self, values: &[f64], points: &OwnNoiseRows) -> Result<()> {
        let (bounded, count) = (self.find_ceiling_bound(points), points.rows.len());
        // A bound gains by long batches, and so does a dense Σ, for which one noise may recur.
        let short = !bounded && self.prepared.model.sigma_structure().is_diagonal();
        let len = if short { DIAGONAL_NOISE_BATCH } else { count };
        (0..count).step_by(len).try_for_each(|first| {
            self.own_noise(values, points, first..count.min(first + len), bounded)
        })
    }

    fn begin(&mut self, count: usize, fields: usize) {
        let components = self.prepared.standardised.len();
        self.work.scores.reshape(components, count);
        self.work.records.reset(components, count, fields);
        self.work.everyone.clear();
        self.work.everyone.extend(0..count as u32);
    }

    fn shared_noise(&mut self, values: &[f64], rows: &[usize]) -> Result<()> {
        let (prepared, factored) = (self.prepared, self.prepared.factored());
        let (bands, fields) = (prepared.noise.len(), MEAN + prepared.model.n_observed());
        self.begin(rows.len(), fields);
        let work = &mut *self.work;
        let may_skip = prepared.is_bounded()
            && self.output.listing() == Listing::Weighty
            && work.backoffs[0].is_due();
        if let Some(lower_bound) = may_skip.then(|| prepared.lower_bound(rows.len())).flatten() {
            lower_bound.bound(
                &|k| factored[k].log_peak,
                values,
                &work.everyone,
                &mut work.lower_bound,
                &mut work.scores,
            );
            let step = panels_per_step(bands);
            resolve_members(
                &mut work.scores,
                &prepared.members,
                rows.len(),
                &mut |k, chosen, logs| {
                    let records = work.records.append(k, chosen).chunks_mut(step * fields);
                    for (chosen, (logs, records)) in chosen
                        .chunks(step * LANES)
                        .zip(logs.chunks_mut(step).zip(records))
                    {
                        let panels = work.panels[0].take(logs.len() * bands);
                        gather(values, bands, chosen, panels);
                        factored[k].evaluate(panels, &mut work.factored, logs, records);
                    }
                },
            );
            let repaid = 2 * work.records.lanes() <= factored.len() * padded(rows.len());
            work.backoffs[0].record(repaid, rows.len());
        } else {
            let panels = work.panels[0].take(rows.len().div_ceil(LANES) * bands);
            gather(values, bands, &work.everyone, panels);
            for (k, component) in factored.iter().enumerate() {
                component.evaluate(
                    panels,
                    &mut work.factored,
                    work.scores.component_mut(k),
                    work.records.append_all(),
                );
            }
        }
        let may_widen = prepared.widens(&prepared.noise);
        self.report(rows, Some(factored), &|_| bands, &|_| may_widen)
    }

    /// Whether the workspace has, or now makes, a ceiling that serves these observations.
    fn find_ceiling_bound(&mut self, points: &OwnNoiseRows) -> bool {
        let work = &mut *self.work;
        if !self.prepared.is_bounded()
            || self.output.listing() == Listing::All
            || !work.backoffs[1].is_due()
        {
            return false;
        }
        if work
            .ceiling_bound
            .as_ref()
            .is_some_and(|ceiling_bound| ceiling_bound.serves(&points.variances))
        {
            return true;
        }
        work.rows_without_ceiling += points.rows.len();
        if work.rows_without_ceiling < CEILING_AFTER || points.rows.len() < 2 * LANES {
            return false;
        }
        (work.ceiling_bound, work.rows_without_ceiling) =
            (NoiseCeilingBound::new(self.prepared, &points.variances), 0);
        work.ceiling_bound.is_some()
    }

    fn own_noise(
        &mut self,
        values: &[f64],
        points: &OwnNoiseRows,
        batch: Range<usize>,
        bounded: bool,
    ) -> Result<()> {
        let (prepared, observer) = (self.prepared, self.observer);
        let (bands, observed) = (prepared.noise.len(), prepared.model.n_observed());
        let [values, variances] =
            [values, &points.variances].map(|all| &all[batch.start * bands..]);
        let (rows, present) = (&points.rows[batch.clone()], &points.present[batch]);
        let diagonal = prepared.model.sigma_structure().is_diagonal();
        self.begin(rows.len(), MEAN + observed + triangle(observed));
        let work = &mut *self.work;
        let [value_panels, noise_panels] = work
            .panels
            .each_mut()
            .map(|panels| panels.take(rows.len().div_ceil(LANES) * bands));
        gather(variances, bands, &work.everyone, noise_panels);
        let mut outcome = Ok(());
        let mut evaluate =
            |k: usize, inputs: [&[Lanes]; 2], logs: &mut [Lanes], records: &mut [Lanes]| {
                let scratch = &mut work.own_noise;
                if diagonal {
                    return prepared.diagonal_noise()[k].evaluate(
                        inputs,
                        &mut scratch.diagonal,
                        logs,
                        records,
                    );
                }
                // Dense factors can take seconds for one block.
                outcome = outcome.and_then(|()| observer.check());
                if outcome.is_ok() {
                    dense_noise::evaluate(
                        &prepared.model.components()[k],
                        &prepared.standardised[k],
                        inputs,
                        &mut scratch.dense,
                        logs,
                        records,
                    );
                }
            };
        if let Some(ceiling_bound) = work.ceiling_bound.as_ref().filter(|_| bounded) {
            ceiling_bound.bound(
                values,
                noise_panels,
                &work.everyone,
                &mut work.lower_bound,
                &mut work.scores,
            );
            resolve_members(
                &mut work.scores,
                &prepared.members,
                rows.len(),
                &mut |k, chosen, logs| {
                    let len = logs.len() * bands;
                    gather(values, bands, chosen, value_panels);
                    gather(variances, bands, chosen, noise_panels);
                    evaluate(
                        k,
                        [&value_panels[..len], &noise_panels[..len]],
                        logs,
                        work.records.append(k, chosen),
                    );
                },
            );
            let repaid =
                4 * work.records.lanes() <= 3 * prepared.standardised.len() * padded(rows.len());
            work.backoffs[1].record(repaid, rows.len());
            work.ceiling_bound.take_if(|_| !repaid);
        } else {
            gather(values, bands, &work.everyone, value_panels);
            for k in 0..prepared.standardised.len() {
                let (logs, records) = (work.scores.component_mut(k), work.records.append_all());
                evaluate(k, [value_panels, noise_panels], logs, records);
            }
        }
        outcome?;
        let may_widen = |point: usize| prepared.widens(&variances[point * bands..][..bands]);
        self.report(rows, None, &|point| present[point], &may_widen)
    }

    /// Weighs the components and delivers the results. Covariances are in `shared`, or the records.
    fn report(
        &mut self,
        rows: &[usize],
        shared: Option<&[SharedNoise]>,
        present: &dyn Fn(usize) -> usize,
        may_widen: &dyn Fn(usize) -> bool,
    ) -> Result<()> {
        let work = &mut *self.work;
        let cut = match self.output.listing() {
            Listing::Weighty => NEGLIGIBLE_NATS,
            Listing::All => UNDERFLOW_NATS,
        };
        for (k, &degrees) in self
            .prepared
            .model
            .attributes()
            .degrees_of_freedom
            .iter()
            .enumerate()
        {
            let (logs, mut last) = (
                work.scores.component_mut(k).as_flattened_mut(),
                (usize::MAX, 0.0),
            );
            for (point, log) in logs[..rows.len()].iter_mut().enumerate() {
                let (bands, (first, lane)) = (present(point), work.records.find(k, point));
                let student = Student::new(degrees, bands);
                if last.0 != bands {
                    last = (bands, student.log_peak_ratio());
                }
                let distance = work.records.rows()[first + DISTANCE][lane];
                *log = student_log_density(*log, distance, student, last.1);
            }
        }
        let members = &self.prepared.members;
        normalise_members(
            &mut work.scores,
            members,
            (rows.len(), cut),
            &mut work.evidence,
        );
        if let Some(power) = self.prepared.model.attributes().weight_power {
            for point in 0..rows.len() {
                (members.iter()).for_each(|it| temper(&mut work.scores, it.clone(), point, power));
            }
        }
        let assembler = PosteriorAssembler {
            prepared: self.prepared,
            rows,
            weights: &work.scores,
            log_evidence: &work.evidence,
            records: &work.records,
            shared,
            present,
            may_widen,
        };
        assembler.deliver(&mut work.assembler, &mut self.output)
    }
}
