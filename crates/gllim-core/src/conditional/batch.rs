//! Inverting one block of observations, on the calling thread.
//!
//! Which kernel an observation takes depends on that observation alone, and a bound only ever
//! spares work whose result would be dropped. So no result depends on the rest of its block.

use faer::MatRef;
use gmm::Components;
use gmm::panels::{Buffer, NEGLIGIBLE_NATS, Scores, gather, panels_per_step};
use vecmath::LANES;

use super::error::{ConditionalError, Result};
use super::factored::{self, Factored};
use super::inverter::Prepared;
use super::own_noise::{self, triangle};
use super::records::{DISTANCE, MEAN, Records};
use super::row::{RowPosterior, Status};
use super::screen::{self, Screen};

/// After a bound that spared too little, this many blocks go without one.
const UNSCREENED_BLOCKS: usize = 15;
/// The observations with a noise of their own that are inverted together.
const OWN_NOISE_BATCH: usize = 4 * LANES;

/// Which components a row lists.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Listing {
    /// Those that carry weight.
    Weighty,
    /// All K, in the model's order.
    All,
}

pub(super) type Visitor<'a> = dyn FnMut(RowPosterior<'_>) -> Result<()> + 'a;

/// Memory that is reused from block to block.
#[derive(Debug, Default)]
pub(super) struct Workspace {
    scores: Scores,
    records: Records,
    panels: [Buffer; 2],
    factored: factored::Stages,
    own_noise: own_noise::Stages,
    screen: screen::Stages,
    everyone: Vec<u32>,
    unscreened_blocks: usize,
    evidence: Vec<f64>,
    /// For each observation, room for K components that carry weight, and their number.
    listed: Vec<u32>,
    counts: Vec<usize>,
    support: Vec<u32>,
}

/// Observations end to end, with an infinite noise variance and a value of 0 at each missing band.
#[derive(Default)]
struct Irregular {
    rows: Vec<usize>,
    values: Vec<f64>,
    variances: Vec<f64>,
}

pub(super) struct Batch<'a> {
    pub prepared: &'a Prepared,
    pub listing: Listing,
    pub work: &'a mut Workspace,
    pub visit: &'a mut Visitor<'a>,
}

impl Batch<'_> {
    /// Visits each column of `y`, in no particular order. The first has the index `first`.
    pub fn invert(
        &mut self,
        y: MatRef<'_, f64>,
        sds: Option<MatRef<'_, f64>>,
        first: usize,
    ) -> Result<()> {
        let (prepared, bands, values) = (self.prepared, y.nrows(), vecmath::packed_columns(y));
        if sds.is_none() && vecmath::first_non_finite(&values).is_none() {
            let rows: Vec<usize> = (first..first + y.ncols()).collect();
            return self.shared_noise(
                prepared.factored(),
                prepared.screen(rows.len()),
                &values,
                &rows,
                bands,
            );
        }
        let sds = sds.map(vecmath::packed_columns);
        let (mut rows, mut complete, mut others) = (Vec::new(), Vec::new(), Irregular::default());
        for (i, values) in values.chunks_exact(bands).enumerate() {
            let sds = sds.as_ref().map(|sds| &sds[i * bands..][..bands]);
            if sds.is_none() && vecmath::first_non_finite(values).is_none() {
                rows.push(first + i);
                complete.extend_from_slice(values);
            } else {
                others.push(first + i, values, sds, &prepared.noise)?;
            }
        }
        if !rows.is_empty() {
            self.shared_noise(
                prepared.factored(),
                prepared.screen(rows.len()),
                &complete,
                &rows,
                bands,
            )?;
        }
        if prepared.model.sigma_structure().is_diagonal() {
            let len = OWN_NOISE_BATCH * bands;
            let inputs = others.values.chunks(len).zip(others.variances.chunks(len));
            return inputs
                .zip(others.rows.chunks(OWN_NOISE_BATCH))
                .try_for_each(|((values, variances), rows)| {
                    self.own_noise(values, variances, rows)
                });
        }
        self.dense_noise(&others)
    }

    fn begin(&mut self, count: usize, fields: usize) {
        let components = self.prepared.locals.len();
        self.work.scores.reshape(components, count);
        self.work.records.reset(components, count, fields);
        self.work.everyone.clear();
        self.work.everyone.extend(0..count as u32);
    }

    fn shared_noise(
        &mut self,
        factored: &[Factored],
        screen: Option<&Screen>,
        values: &[f64],
        rows: &[usize],
        present: usize,
    ) -> Result<()> {
        let (bands, fields) = (
            self.prepared.noise.len(),
            MEAN + self.prepared.model.n_observed(),
        );
        self.begin(rows.len(), fields);
        let Workspace {
            scores,
            records,
            panels,
            everyone,
            factored: stages,
            screen: screen_stages,
            unscreened_blocks,
            ..
        } = &mut *self.work;
        match screen.filter(|_| self.listing == Listing::Weighty && *unscreened_blocks == 0) {
            Some(screen) => {
                screen.bound(factored, values, everyone, screen_stages, scores);
                let step = panels_per_step(bands);
                scores.resolve(&mut |k, chosen, logs| {
                    let outputs = logs
                        .chunks_mut(step)
                        .zip(records.append(k, chosen).chunks_mut(step * fields));
                    for (chosen, (logs, records)) in chosen.chunks(step * LANES).zip(outputs) {
                        let panels = panels[0].take(logs.len() * bands);
                        gather(values, bands, chosen, panels);
                        factored[k].evaluate(panels, stages, logs, records);
                    }
                });
                if 2 * records.lanes() > factored.len() * rows.len().next_multiple_of(LANES) {
                    *unscreened_blocks = UNSCREENED_BLOCKS;
                }
            }
            None => {
                *unscreened_blocks = unscreened_blocks.saturating_sub(1);
                let panels = panels[0].take(rows.len().div_ceil(LANES) * bands);
                gather(values, bands, everyone, panels);
                for (k, component) in factored.iter().enumerate() {
                    component.evaluate(
                        panels,
                        stages,
                        scores.component_mut(k),
                        records.append(k, everyone),
                    );
                }
            }
        }
        self.report(rows, Some(factored), &|_| present)
    }

    fn own_noise(&mut self, values: &[f64], variances: &[f64], rows: &[usize]) -> Result<()> {
        let (bands, observed) = (self.prepared.noise.len(), self.prepared.model.n_observed());
        self.begin(rows.len(), MEAN + observed + triangle(observed));
        let Workspace {
            scores,
            records,
            panels,
            everyone,
            own_noise: stages,
            ..
        } = &mut *self.work;
        let [value_panels, variance_panels] = panels
            .each_mut()
            .map(|panels| panels.take(rows.len().div_ceil(LANES) * bands));
        gather(values, bands, everyone, value_panels);
        gather(variances, bands, everyone, variance_panels);
        for (k, component) in self.prepared.own_noise().iter().enumerate() {
            let (logs, records) = (scores.component_mut(k), records.append(k, everyone));
            component.evaluate(value_panels, variance_panels, stages, logs, records);
        }
        self.report(rows, None, &|point| {
            count_present(&variances[point * bands..][..bands])
        })
    }

    /// A dense Σ is factored anew for each distinct noise and set of missing bands.
    fn dense_noise(&mut self, points: &Irregular) -> Result<()> {
        let bands = self.prepared.noise.len();
        let variances = |point: usize| &points.variances[point * bands..][..bands];
        let mut order: Vec<usize> = (0..points.rows.len()).collect();
        order.sort_by(|&a, &b| {
            variances(a)
                .partial_cmp(variances(b))
                .expect("variances are not NaN")
        });
        for group in order.chunk_by(|&a, &b| variances(a) == variances(b)) {
            let rows: Vec<usize> = group.iter().map(|&point| points.rows[point]).collect();
            let values = group
                .iter()
                .flat_map(|&point| &points.values[point * bands..][..bands]);
            let (values, noise) = (values.copied().collect::<Vec<f64>>(), variances(group[0]));
            self.shared_noise(
                &self.prepared.factor(noise),
                None,
                &values,
                &rows,
                count_present(noise),
            )?;
        }
        Ok(())
    }

    /// Turns scores and records into each row's mixture. Covariances are in `shared`, or the records.
    fn report(
        &mut self,
        rows: &[usize],
        shared: Option<&[Factored]>,
        present: &dyn Fn(usize) -> usize,
    ) -> Result<()> {
        let (model, work) = (&self.prepared.model, &mut *self.work);
        let (total, observed) = (model.n_components(), model.n_observed());
        work.evidence.clear();
        work.evidence.extend(work.scores.normalise(NEGLIGIBLE_NATS));
        work.listed.resize(rows.len() * total, 0);
        work.counts.clear();
        work.counts.resize(rows.len(), 0);
        for k in 0..total {
            work.scores.support(k, &mut work.support);
            let points = if self.listing == Listing::All {
                &work.everyone
            } else {
                &work.support
            };
            for point in points.iter().map(|&point| point as usize) {
                work.listed[point * total + work.counts[point]] = k as u32;
                work.counts[point] += 1;
            }
        }
        let mut components = Components::new(observed);
        for (point, &index) in rows.iter().enumerate() {
            components.clear();
            let mut least_distance = f64::INFINITY;
            for k in work.listed[point * total..][..work.counts[point]]
                .iter()
                .map(|&k| k as usize)
            {
                let (record, lane) = work.records.find(k, point);
                least_distance = least_distance.min(record[DISTANCE][lane]);
                let (mean, matrix) =
                    components.push(work.scores.component(k).as_flattened()[point]);
                for (value, field) in mean.iter_mut().zip(&record[MEAN..]) {
                    *value = field[lane];
                }
                if let Some(shared) = shared {
                    matrix.copy_from_slice(&shared[k].covariance);
                    continue;
                }
                for i in 0..observed {
                    for (j, field) in record[MEAN + observed + triangle(i)..][..=i]
                        .iter()
                        .enumerate()
                    {
                        (matrix[i * observed + j], matrix[j * observed + i]) =
                            (field[lane], field[lane]);
                    }
                }
            }
            let log_evidence = work.evidence[point];
            if !log_evidence.is_finite() {
                // So far out that the distances overflow: all that is left is the prior.
                (components, least_distance) = (self.prepared.prior(), f64::INFINITY);
            }
            let status = Status::judge(least_distance, present(point));
            (self.visit)(RowPosterior {
                index,
                components: &components,
                log_evidence,
                status,
            })?;
        }
        Ok(())
    }
}

fn count_present(variances: &[f64]) -> usize {
    variances
        .iter()
        .filter(|variance| **variance < f64::INFINITY)
        .count()
}

impl Irregular {
    fn push(
        &mut self,
        row: usize,
        values: &[f64],
        sds: Option<&[f64]>,
        shared: &[f64],
    ) -> Result<()> {
        let start = self.values.len();
        self.rows.push(row);
        self.values.extend_from_slice(values);
        self.variances.extend_from_slice(shared);
        let (own_values, variances) = (&mut self.values[start..], &mut self.variances[start..]);
        if let Some(sds) = sds {
            for (variance, sd) in variances.iter_mut().zip(sds) {
                *variance += if *sd >= 0.0 { sd * sd } else { f64::NAN };
            }
        }
        if vecmath::first_non_finite(values)
            .or(vecmath::first_non_finite(variances))
            .is_none()
        {
            return Ok(());
        }
        for (column, (value, variance)) in own_values.iter_mut().zip(variances).enumerate() {
            if value.is_nan() {
                (*value, *variance) = (0.0, f64::INFINITY);
            } else if value.is_infinite() {
                return Err(ConditionalError::NotFinite {
                    array: "y",
                    row,
                    column,
                    value: *value,
                });
            } else if !variance.is_finite() {
                let value = sds.map_or(*variance, |sds| sds[column]);
                return Err(ConditionalError::Noise {
                    row: Some(row),
                    column: Some(column),
                    value,
                });
            }
        }
        Ok(())
    }
}
