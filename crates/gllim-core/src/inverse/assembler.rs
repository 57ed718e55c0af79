//! From the kernels' scores and records to each observation's mixture, or straight to its moments.

use std::ops::Range;

use gmm::Components;
use vecmath::panels::{Buffer, Lanes, Scores, scatter};
use vecmath::{LANES, Mask, Simd, Vector, with_simd};

use super::panel::Panel;
use super::prepared::Prepared;
use super::records::{DISTANCE, MEAN, Records};
use super::row::{RowPosterior, Visitor, status_at};
use super::shared_noise::SharedNoise;
use super::summaries::Summaries;
use crate::conditional_error::Result;
use crate::student::Student;
use vecmath::panels::triangle;

/// The components whose shares of a covariance are added in one sweep over it.
const GROUP: usize = 4;
/// A lighter Student component is listed as one Gaussian.
const LEAST_SPLIT_WEIGHT: f64 = 1e-6;

/// Which components a row lists.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Listing {
    /// Those that carry weight.
    Weighty,
    /// All K, in the model's order.
    All,
}

/// Where results go.
pub(super) enum Output<'a, 'b> {
    Mixtures(Listing, &'a mut Visitor<'b>),
    Moments(&'a mut Summaries<'b>),
    /// Every component, panel by panel. The few rows that a panel cannot hold are then visited.
    Panels(&'a mut (dyn FnMut(&Panel<'_>) + 'b), &'a mut Visitor<'b>),
}

/// Some observations, with every component weighed.
pub(super) struct PosteriorAssembler<'a> {
    pub prepared: &'a Prepared,
    /// Each point's index among all the observations.
    pub rows: &'a [usize],
    pub weights: &'a Scores,
    pub log_evidence: &'a [f64],
    pub records: &'a Records,
    /// Where the covariances are, unless the records hold them.
    pub shared: Option<&'a [SharedNoise]>,
    /// How many bands a point has.
    pub present: &'a dyn Fn(usize) -> usize,
    /// Whether [`Prepared::widens`] a point's posterior.
    pub may_widen: &'a dyn Fn(usize) -> bool,
}

/// Memory for [`PosteriorAssembler::deliver`].
#[derive(Debug, Default)]
pub(super) struct Scratch {
    active: Vec<Active>,
    collected: Buffer,
    spreads: Buffer,
    totals: Buffer,
    square: Buffer,
}

/// A component that weighs on some point of a panel.
#[derive(Clone, Copy, Debug, Default)]
struct Active {
    weights: Lanes,
    component: usize,
    /// The points that list it, as bits.
    lanes: u32,
    /// The first row of its record, laid out as the panel is.
    record: usize,
}

impl PosteriorAssembler<'_> {
    pub fn deliver(&self, scratch: &mut Scratch, output: &mut Output<'_, '_>) -> Result<()> {
        let mut components = Components::new(self.prepared.model.n_observed());
        for panel in 0..self.rows.len().div_ceil(LANES) {
            let points = panel * LANES..self.rows.len().min((panel + 1) * LANES);
            let overflowed = points
                .clone()
                .filter(|point| !self.log_evidence[*point].is_finite());
            match output {
                Output::Mixtures(listing, visit) => {
                    self.find_active(panel, *listing, &mut scratch.active);
                    for point in points {
                        visit(self.mixture(point, *listing, &scratch.active, &mut components))?;
                    }
                }
                Output::Moments(summaries) => {
                    self.find_active(panel, Listing::Weighty, &mut scratch.active);
                    self.moments(panel, scratch);
                    self.summarise(points, scratch, summaries);
                    for point in overflowed {
                        summaries.record(self.mixture(point, Listing::All, &[], &mut components));
                    }
                }
                Output::Panels(take, visit) => {
                    let mut widening = [1.0; LANES];
                    if points.clone().any(self.may_widen) {
                        self.find_active(panel, Listing::Weighty, &mut scratch.active);
                        let rows = self.line_up(panel, &mut scratch.active, &mut scratch.collected);
                        widening = self.widenings(panel, &scratch.active, rows);
                    }
                    take(&Panel {
                        widening,
                        weights: self.weights,
                        records: self.records,
                        shared: self.shared.unwrap_or_default(),
                        index: panel,
                        rows: &self.rows[points],
                    });
                    for point in overflowed {
                        visit(self.mixture(point, Listing::All, &[], &mut components))?;
                    }
                }
            }
        }
        Ok(())
    }

    fn find_active(&self, panel: usize, listing: Listing, active: &mut Vec<Active>) {
        let used = u32::from(u8::MAX) >> ((panel + 1) * LANES).saturating_sub(self.rows.len());
        active.resize(self.prepared.standardised.len(), Active::default());
        let mut count = 0;
        with_simd!(|simd| for k in 0..active.len() {
            let weights = self.weights.component(k)[panel];
            let weighted = simd.zero().lt(simd.vector(weights));
            let lanes = if listing == Listing::All {
                used
            } else {
                used & weighted.bits()
            };
            active[count] = Active {
                weights,
                component: k,
                lanes,
                record: 0,
            };
            count += usize::from(lanes != 0);
        });
        active.truncate(count);
    }

    fn mixture<'c>(
        &self,
        point: usize,
        listing: Listing,
        active: &[Active],
        components: &'c mut Components,
    ) -> RowPosterior<'c> {
        let (observed, mut least_distance) = (components.dim(), f64::INFINITY);
        components.clear();
        let (model, bands, own_lane) = (&self.prepared.model, (self.present)(point), point % LANES);
        let mut mean_distance = self.mean_distance(point, active);
        let widening = self.widening(point, mean_distance);
        for member in active
            .iter()
            .filter(|member| member.lanes >> own_lane & 1 == 1)
        {
            let (k, weight) = (member.component, member.weights[own_lane]);
            let (first, lane) = self.records.find(k, point);
            let record = &self.records.rows()[first..];
            least_distance = least_distance.min(record[DISTANCE][lane]);
            let mean = record[MEAN..][..observed].iter().map(|field| field[lane]);
            let fill = |own_mean: &mut [f64], matrix: &mut [f64]| {
                (own_mean.iter_mut().zip(mean.clone())).for_each(|(out, value)| *out = value);
                match self.shared {
                    Some(shared) => matrix.copy_from_slice(&shared[k].covariance),
                    None => mirror(&record[MEAN + observed..], observed, matrix, |entry| {
                        entry[lane]
                    }),
                }
            };
            if let Some(degrees) = model.degrees_of_freedom() {
                let (student, distance) = (Student::new(degrees[k], bands), record[DISTANCE][lane]);
                let splits = listing == Listing::Weighty && weight > LEAST_SPLIT_WEIGHT;
                // A Student component has already widened itself, in part or in full.
                let further = (widening / student.variance_ratio(distance).max(1.0)).max(1.0);
                for (share, ratio) in student.gaussians(distance, splits) {
                    let (own_mean, matrix) = components.push(weight * share);
                    fill(own_mean, matrix);
                    matrix
                        .iter_mut()
                        .for_each(|entry| *entry *= ratio * further);
                }
                continue;
            }
            if let Some(shared) = self.shared.filter(|_| widening == 1.0) {
                components.push_from(weight, mean, &shared[k].covariance);
                continue;
            }
            let (own_mean, matrix) = components.push(weight);
            fill(own_mean, matrix);
            if widening != 1.0 {
                matrix.iter_mut().for_each(|entry| *entry *= widening);
            }
        }
        let log_evidence = self.log_evidence[point];
        if !log_evidence.is_finite() {
            // So far out that the distances overflow: all that is left is the prior.
            *components = self.prepared.prior();
            [least_distance, mean_distance] = [f64::INFINITY; 2];
        }
        let status = status_at(least_distance, bands, model.attributes());
        RowPosterior {
            index: self.rows[point],
            components,
            log_evidence,
            status,
            in_unit_cube: model.is_in_unit_cube(),
            least_distance,
            mean_distance,
        }
    }

    /// The posterior mean of a point's squared distances.
    fn mean_distance(&self, point: usize, active: &[Active]) -> f64 {
        let weighed = |member: &Active| {
            let weight = member.weights[point % LANES];
            (weight > 0.0).then(|| {
                let (first, lane) = self.records.find(member.component, point);
                weight * self.records.rows()[first + DISTANCE][lane]
            })
        };
        active.iter().filter_map(weighed).sum()
    }

    /// What multiplies the covariances of a point at this mean `distance`.
    fn widening(&self, point: usize, distance: f64) -> f64 {
        let model = &self.prepared.model;
        let usual = model.attributes().usual_distances;
        usual
            .filter(|_| (self.may_widen)(point))
            .map_or(1.0, |usual| {
                usual.widening(
                    distance,
                    (self.present)(point),
                    model.components()[0].c.len(),
                )
            })
    }

    /// The same for a whole panel, whose records are lined up in these `rows`.
    fn widenings(&self, panel: usize, active: &[Active], rows: &[Lanes]) -> Lanes {
        let (mut distances, mut all) = ([0.0; LANES], [1.0; LANES]);
        if self.prepared.model.attributes().usual_distances.is_none() {
            return all;
        }
        with_simd!(|simd| for member in active {
            let (weight, own) = (simd.vector(member.weights), &rows[member.record + DISTANCE]);
            add_where(simd, &mut distances, weight, own, simd.zero().lt(weight));
        });
        for (lane, point) in (panel * LANES..self.rows.len()).take(LANES).enumerate() {
            all[lane] = self.widening(point, distances[lane]);
        }
        all
    }

    /// [`Components::moments_into`] for a whole panel: `totals` becomes a record of its least distance,
    /// mean and covariance. A component with no weight adds exactly 0, so neighbours change no bits.
    fn moments(&self, panel: usize, scratch: &mut Scratch) {
        let Scratch {
            active,
            collected,
            spreads,
            totals,
            ..
        } = scratch;
        let (observed, fields) = (self.prepared.model.n_observed(), self.records.fields());
        let rows = self.line_up(panel, active, collected);
        let widening = self.widenings(panel, active, rows);
        let totals = totals.take(MEAN + observed + triangle(observed));
        totals.fill([0.0; LANES]);
        let (mean, covariance) = totals[MEAN..].split_at_mut(observed);
        let spreads = spreads.take(GROUP * observed).as_chunks_mut::<GROUP>().0;
        totals[DISTANCE] = with_simd!(|simd| {
            let mut least = simd.splat(f64::INFINITY);
            for member in &*active {
                let (weight, record) = (
                    simd.vector(member.weights),
                    &rows[member.record..][..fields],
                );
                let counts = simd.zero().lt(weight);
                least = least.min(simd.vector(record[DISTANCE])).keep(counts, least);
                for (total, field) in mean.iter_mut().zip(&record[MEAN..]) {
                    add_where(simd, total, weight, field, counts);
                }
                for (total, field) in covariance.iter_mut().zip(&record[MEAN + observed..]) {
                    add_where(simd, total, weight, field, counts);
                }
            }
            // Only the components' own covariances are widened, so their spreads are narrowed first.
            let (widening, is_widened) = (simd.vector(widening), widening != [1.0; LANES]);
            let narrowing = simd.splat(1.0) / widening.sqrt();
            for group in active.chunks(GROUP) {
                let (mut weights, mut within) = ([simd.zero(); GROUP], [&[][..]; GROUP]);
                for member in 0..GROUP {
                    let Active {
                        component: k,
                        record,
                        ..
                    } = group[member.min(group.len() - 1)];
                    if member < group.len() {
                        weights[member] = simd.vector(group[member].weights);
                    }
                    within[member] = self.shared.map_or(&[][..], |shared| &shared[k].covariance);
                    let counts = simd.zero().lt(weights[member]);
                    for ((spread, field), mean) in
                        spreads.iter_mut().zip(&rows[record + MEAN..]).zip(&*mean)
                    {
                        spread[member] = ((simd.vector(*field) - simd.vector(*mean)) * narrowing)
                            .keep(counts, simd.zero())
                            .to_array();
                    }
                }
                add_group(simd, covariance, weights, spreads, within);
            }
            for entry in covariance.iter_mut().filter(|_| is_widened) {
                *entry = (simd.vector(*entry) * widening).to_array();
            }
            least.to_array()
        });
    }

    /// The rows that hold the active components' records, copied together if they were scattered.
    fn line_up<'s>(
        &'s self,
        panel: usize,
        active: &mut [Active],
        collected: &'s mut Buffer,
    ) -> &'s [Lanes] {
        let (rows, fields) = (self.records.rows(), self.records.fields());
        if self.records.is_complete() {
            for member in active {
                member.record = self.records.find(member.component, panel * LANES).0;
            }
            return rows;
        }
        let collected = collected.take(active.len() * fields);
        for (slot, (member, out)) in active
            .iter_mut()
            .zip(collected.chunks_exact_mut(fields))
            .enumerate()
        {
            member.record = slot * fields;
            let mut lanes = member.lanes;
            while lanes != 0 {
                let lane = lanes.trailing_zeros() as usize % LANES;
                let (first, from) = self.records.find(member.component, panel * LANES + lane);
                for (out, field) in out.iter_mut().zip(&rows[first..]) {
                    out[lane] = field[from];
                }
                lanes &= lanes - 1;
            }
        }
        collected
    }

    /// Hands over the panel's `totals`.
    fn summarise(
        &self,
        points: Range<usize>,
        scratch: &mut Scratch,
        summaries: &mut Summaries<'_>,
    ) {
        let (totals, dim) = (scratch.totals.rows(), self.prepared.model.n_observed());
        let places = &mut [0; LANES][..points.len()];
        for (lane, point) in points.enumerate() {
            let place = self.rows[point] - summaries.first;
            places[lane] = place as u32;
            summaries.log_evidence[place] = self.log_evidence[point];
            summaries.status[place] = status_at(
                totals[DISTANCE][lane],
                (self.present)(point),
                self.prepared.model.attributes(),
            );
        }
        let (mean, lower) = totals[MEAN..].split_at(dim);
        let square = scratch.square.take(dim * dim);
        // With the instruction set enabled, each entry is one move.
        with_simd!(|_simd| mirror(lower, dim, square, |entry| *entry));
        scatter(mean, places, summaries.means);
        scatter(square, places, summaries.covariances);
    }
}

impl Output<'_, '_> {
    pub fn listing(&self) -> Listing {
        match self {
            Self::Mixtures(listing, _) => *listing,
            Self::Moments(_) => Listing::Weighty,
            Self::Panels(..) => Listing::All,
        }
    }
}

#[inline(always)]
fn add_where<S: Simd>(
    simd: S,
    total: &mut Lanes,
    weight: S::F64,
    values: &Lanes,
    lanes: <S::F64 as Vector<f64, LANES>>::Mask,
) {
    let before = simd.vector(*total);
    *total = weight
        .mul_add(simd.vector(*values), before)
        .keep(lanes, before)
        .to_array();
}

/// Adds w (s sᵀ + V) for each member's weight w, spread s and matrix V, which may be empty.
#[inline(always)]
fn add_group<S: Simd>(
    simd: S,
    lower: &mut [Lanes],
    weights: [S::F64; GROUP],
    spreads: &[[Lanes; GROUP]],
    within: [&[f64]; GROUP],
) {
    let dim = spreads.len();
    for (i, own) in spreads.iter().enumerate() {
        let (totals, others) = (&mut lower[triangle(i)..][..=i], &spreads[..=i]);
        let (mut own_spreads, mut rows) = (weights, within);
        for member in 0..GROUP {
            own_spreads[member] = simd.vector(own[member]);
        }
        if within[0].is_empty() {
            for (total, other) in totals.iter_mut().zip(others) {
                let mut sum = simd.vector(*total);
                for member in 0..GROUP {
                    sum = (own_spreads[member] * weights[member])
                        .mul_add(simd.vector(other[member]), sum);
                }
                *total = sum.to_array();
            }
            continue;
        }
        for row in &mut rows {
            *row = &row[i * dim..][..=i];
        }
        for j in 0..=i {
            let mut sum = simd.vector(totals[j]);
            for member in 0..GROUP {
                let entry = own_spreads[member]
                    .mul_add(simd.vector(others[j][member]), simd.splat(rows[member][j]));
                sum = entry.mul_add(weights[member], sum);
            }
            totals[j] = sum.to_array();
        }
    }
}

/// Fills a whole symmetric matrix with what is `taken` from each entry of a lower triangle.
#[inline(always)]
fn mirror<T: Copy>(lower: &[Lanes], dim: usize, matrix: &mut [T], taken: impl Fn(&Lanes) -> T) {
    for i in 0..dim {
        for (j, entry) in lower[triangle(i)..][..=i].iter().enumerate() {
            let value = taken(entry);
            (matrix[i * dim + j], matrix[j * dim + i]) = (value, value);
        }
    }
}
