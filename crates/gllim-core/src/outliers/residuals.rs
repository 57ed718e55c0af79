//! Samples that a rough model explains far worse than it explains their neighbours.
//!
//! The rough model is a linear map in each cell of x, with one law for all the residuals. There are
//! two, from two halves of the samples, and each half is judged by the other's, so that no error
//! can explain itself. Comparing with neighbours spares regions that are merely hard or noisy.

use covariance::{Covariance, CovarianceKind, Pattern, ScatterSum};
use faer::{Mat, MatRef};
use kmeans::{KMeans, NearestCentres};
use run_control::{Observer, Quiet};
use serde::{Deserialize, Serialize};
use vecmath::order::quantile;

use crate::error::expect_len;
use crate::expectation::{PlainComponent, Room};
use crate::local_fit::{LocalFit, Spectrum};
use crate::maximisation::Maximiser;
use crate::{Component, Error, Rows, Summary, Tails, VarianceFloor};

const MOST_CELLS: usize = 24;
const MOST_FACTORS: usize = 8;
/// No column counts as better known than this share of its variance.
const FLOOR: f64 = 1e-4;
/// A gross error's squared distance is this many times the median one, and this much more.
const GROSS: [f64; 2] = [12.0, 60.0];
/// Unless all such errors add this share to the total of the distances, each must do so alone.
const MATERIAL: f64 = 0.1;
/// Student components can take distances up to this many times the median one.
const BEYOND_STUDENT: f64 = 1e4;
/// It is also this many times the upper tercile of its nearest neighbours in x.
const LOCALLY_GROSS: f64 = 12.0;
/// Real tables have rare but true values. So that ratio also lies beyond a power law through its
/// median and this quantile, continued for so many more such steps, which leaves one sample in 800.
const TAIL: (f64, i32) = (0.85, 4);
/// The samples that show that tail.
const PROBES: usize = 256;
const NEIGHBOURS: usize = 12;
/// Errors spoil the rough models and may hide others, so those are fitted again without them.
const MOST_ROUNDS: usize = 4;
/// x is held within this many interquartile ranges of its median, when cells are made.
const FARTHEST_PLACE: f64 = 6.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct ResidualTest {
    /// The median and the reciprocal spread of each column of x.
    units: Vec<[f64; 2]>,
    /// The bands that count: those that are not mostly constant.
    bands: Vec<usize>,
    /// The cells' centres, end to end.
    centres: Vec<f64>,
    /// For each cell, the map from each half.
    maps: Vec<Component>,
    /// The places of the samples that it learnt from, end to end, and their squared distances.
    places: Vec<f64>,
    distances: Vec<f64>,
    /// No smaller distance is gross.
    bar: f64,
    /// Nor is one that is under this many times its neighbours'.
    local_bar: f64,
}

/// A test, ready to use.
pub(super) struct Judge<'a> {
    test: &'a ResidualTest,
    cells: NearestCentres,
    maps: Vec<PlainComponent>,
}

impl ResidualTest {
    /// `None` if the samples are too few, or no band counts.
    pub fn learn(
        rows: &Rows,
        tails: Tails,
        observer: &dyn Observer,
    ) -> Result<Option<Self>, Error> {
        let observed = rows.x().nrows();
        if rows.len() < 60.max(12 * (observed + 2)) || observed == 0 {
            return Ok(None);
        }
        let spread = |values: MatRef<'_, f64>, j: usize, tail: f64| {
            let [low, high] =
                [tail, 1.0 - tail].map(|at| quantile(values.row(j).iter().copied(), at));
            high - low
        };
        let unit = |l: usize| {
            let spreads = [0.25, 0.0].map(|tail| spread(rows.x(), l, tail));
            let spread = spreads.into_iter().find(|spread| spread.is_normal());
            let median = quantile(rows.x().row(l).iter().copied(), 0.5);
            [median, spread.map_or(0.0, f64::recip)]
        };
        let few = rows.thinned(256);
        let counts = |&j: &usize| spread(few.y(), j, 0.25) > 1e-6 * spread(few.y(), j, 0.02);
        let mut test = Self {
            units: (0..observed).map(unit).collect(),
            bands: (0..rows.y().nrows()).filter(counts).collect(),
            centres: Vec::new(),
            maps: Vec::new(),
            places: Vec::new(),
            distances: Vec::new(),
            bar: 0.0,
            local_bar: LOCALLY_GROSS,
        };
        if test.bands.is_empty() {
            return Ok(None);
        }
        let (x, y, everyone) = (rows.x(), rows.y(), Vec::from_iter(0..rows.len()));
        let places = test.places_of(x, &everyone);
        let cells = (rows.len() / (16 * (observed + 2))).clamp(1, MOST_CELLS);
        let cells =
            (KMeans::new(cells).max_iterations(3)).fit(places.as_ref(), &Quiet(observer))?;
        test.centres = vecmath::packed_columns(cells.centres.as_ref()).into_owned();
        test.places = vecmath::packed_columns(places.as_ref()).into_owned();
        let counted = Rows::copy_of(x, test.counted_bands(y, &everyone).as_ref())?;

        let (mut failures, mut median) = (Vec::new(), 0.0);
        for _ in 0..MOST_ROUNDS {
            observer.check()?;
            let of_half = |half: usize| {
                let is_kept =
                    |n: &usize| half_of(x, y, *n) == half && failures.binary_search(n).is_err();
                let kept = Vec::from_iter((0..rows.len()).filter(is_kept));
                let labels = Vec::from_iter(kept.iter().map(|&n| cells.labels[n]));
                rough_maps(&counted.select(kept), &labels, cells.centres.ncols())
            };
            // What cannot be fitted is for the fit itself to refuse, in the caller's own terms.
            let (Some(first), Some(second)) = (of_half(0), of_half(1)) else {
                return Ok(None);
            };
            let pairs = first.into_iter().zip(second);
            test.maps = pairs.flat_map(<[_; 2]>::from).collect();
            test.distances = vec![0.0; rows.len()];
            test.distances = test.judge()?.distances(x, y, &everyone, &places);
            median = quantile(test.distances.iter().copied(), 0.5);
            test.bar = match tails {
                Tails::Gaussian => GROSS[0] * median + GROSS[1],
                Tails::Student => BEYOND_STUDENT * median.max(1.0),
            };
            if test.distances.iter().any(|distance| *distance > test.bar) {
                test.local_bar = LOCALLY_GROSS.max(test.end_of_tail());
            }
            let found = test
                .judge()?
                .gross(x, y, &everyone, &places, &test.distances);
            if std::mem::replace(&mut failures, found) == failures {
                break;
            }
        }
        let material = MATERIAL * median * rows.len() as f64;
        if failures.iter().map(|&n| test.distances[n]).sum::<f64>() < material {
            test.bar = test.bar.max(material);
        }
        Ok(Some(test))
    }

    pub fn judge(&self) -> Result<Judge<'_>, Error> {
        let (observed, cells) = (self.units.len(), self.maps.len() / 2);
        let places = self.distances.len().max(NEIGHBOURS) * observed;
        expect_len("places in the test", places, self.places.len())?;
        expect_len(
            "centres in the test",
            cells.max(1) * observed,
            self.centres.len(),
        )?;
        let centres = MatRef::from_column_major_slice(&self.centres, observed, cells);
        let maps = self.maps.iter().map(PlainComponent::new);
        Ok(Judge {
            test: self,
            cells: NearestCentres::from_centres(centres),
            maps: maps.collect::<Result<_, _>>()?,
        })
    }

    fn places_of(&self, x: MatRef<'_, f64>, numbers: &[usize]) -> Mat<f64> {
        Mat::from_fn(x.nrows(), numbers.len(), |l, i| {
            let [median, scale] = self.units[l];
            ((x[(l, numbers[i])] - median) * scale).clamp(-FARTHEST_PLACE, FARTHEST_PLACE)
        })
    }

    fn counted_bands(&self, y: MatRef<'_, f64>, numbers: &[usize]) -> Mat<f64> {
        let mut out = Mat::zeros(self.bands.len(), numbers.len());
        for (i, &n) in numbers.iter().enumerate() {
            let pairs = out.col_as_slice_mut(i).iter_mut().zip(&self.bands);
            pairs.for_each(|(out, &j)| *out = y[(j, n)]);
        }
        out
    }

    /// The largest ratio of a distance to its neighbours' that the known samples' own tail explains.
    fn end_of_tail(&self) -> f64 {
        let known = self
            .places
            .chunks_exact(self.units.len())
            .zip(&self.distances);
        let probes = known.step_by(self.distances.len().div_ceil(PROBES));
        let ratios = Vec::from_iter(probes.map(|(place, own)| own / self.usual_near(place)));
        let [median, high] = [0.5, TAIL.0].map(|at| quantile(ratios.iter().copied(), at));
        high * (high / median).powi(TAIL.1)
    }

    /// The distance that two thirds of the nearest known samples do not exceed.
    fn usual_near(&self, place: &[f64]) -> f64 {
        let gap = |known: &[f64]| {
            known
                .iter()
                .zip(place)
                .map(|(a, b)| (a - b) * (a - b))
                .sum()
        };
        let gaps: Vec<f64> = self.places.chunks_exact(place.len()).map(gap).collect();
        let radius = quantile(gaps.iter().copied(), NEIGHBOURS as f64 / gaps.len() as f64);
        let near = (gaps.iter().zip(&self.distances)).filter(|(gap, _)| **gap <= radius);
        quantile(near.map(|(_, distance)| *distance), 2.0 / 3.0)
    }
}

impl Judge<'_> {
    /// Those of the samples with these `numbers` that fail.
    pub fn failures(
        &self,
        x: MatRef<'_, f64>,
        y: MatRef<'_, f64>,
        numbers: &[usize],
    ) -> Result<Vec<usize>, Error> {
        expect_len(
            "values in each sample of x",
            self.test.units.len(),
            x.nrows(),
        )?;
        let places = self.test.places_of(x, numbers);
        Ok(self.gross(
            x,
            y,
            numbers,
            &places,
            &self.distances(x, y, numbers, &places),
        ))
    }

    /// Each sample's whitened residual from its cell's map, as a unit vector.
    pub fn directions(&self, x: MatRef<'_, f64>, y: MatRef<'_, f64>) -> Mat<f64> {
        let everyone = Vec::from_iter(0..x.ncols());
        let places = self.test.places_of(x, &everyone);
        let mut residuals = self.test.counted_bands(y, &everyone);
        for (n, cell) in self.cells.nearest_each(places.as_ref()).iter().enumerate() {
            let map = &self.test.maps[2 * cell.index + 1 - half_of(x, y, n)];
            let own = residuals.col_as_slice_mut(n);
            vecmath::add_scaled(own, -1.0, &map.b);
            for (slope, value) in map.a.chunks_exact(own.len()).zip(x.col(n).iter()) {
                vecmath::add_scaled(own, -value, slope);
            }
            self.test.maps[0].sigma.whiten(residuals.subcols_mut(n, 1));
            let own = residuals.col_as_slice_mut(n);
            let scale = vecmath::dot(own, own).sqrt().recip();
            own.iter_mut().for_each(|value| *value *= scale);
        }
        residuals
    }

    /// Those of the samples with these `numbers`, `places` and `distances` that are gross errors.
    fn gross(
        &self,
        x: MatRef<'_, f64>,
        y: MatRef<'_, f64>,
        numbers: &[usize],
        places: &Mat<f64>,
        distances: &[f64],
    ) -> Vec<usize> {
        let is_gross = |&i: &usize| {
            if distances[i] <= self.test.bar {
                return false;
            }
            let (n, usual) = (numbers[i], self.test.usual_near(places.col_as_slice(i)));
            let (bar, own_y) = (
                self.test.bar.max(self.test.local_bar * usual),
                self.test.counted_bands(y, &[n]),
            );
            // Near the edge of a regime, the map of another cell may be the right one.
            let mut maps = self.maps.iter().skip(1 - half_of(x, y, n)).step_by(2);
            let (own_x, room) = (
                vecmath::packed_columns(x.subcols(n, 1)),
                &mut Room::default(),
            );
            let sample = [&own_x, own_y.col_as_slice(0)];
            !maps.any(|map| map.explain(sample, &[0], room).distances[0] <= bar)
        };
        (0..numbers.len())
            .filter(is_gross)
            .map(|i| numbers[i])
            .collect()
    }

    /// Each sample's squared distance from its cell's map, as the other half fitted it.
    fn distances(
        &self,
        x: MatRef<'_, f64>,
        y: MatRef<'_, f64>,
        numbers: &[usize],
        places: &Mat<f64>,
    ) -> Vec<f64> {
        let mut members = vec![Vec::new(); self.maps.len()];
        for (i, cell) in self.cells.nearest_each(places.as_ref()).iter().enumerate() {
            members[2 * cell.index + 1 - half_of(x, y, numbers[i])].push(i);
        }
        let mut distances = vec![0.0; numbers.len()];
        let counted = (self.test.bands.len() < y.nrows())
            .then(|| self.test.counted_bands(y, &Vec::from_iter(0..y.ncols())));
        let [x, y] = [x, counted.as_ref().map_or(y, Mat::as_ref)].map(vecmath::packed_columns);
        let room = &mut Room::default();
        for (map, members) in self.maps.iter().zip(&members) {
            let own = Vec::from_iter(members.iter().map(|&i| numbers[i] as u32));
            let found = map.explain([&x, &y], &own, room);
            (members.iter().zip(found.distances)).for_each(|(&i, found)| distances[i] = found);
        }
        distances
    }
}

/// 0 or 1, from the sample's own bits, so that its copies are in one half wherever they are.
fn half_of(x: MatRef<'_, f64>, y: MatRef<'_, f64>, n: usize) -> usize {
    let values = [
        x[(0, n)],
        y[(0, n)],
        y[(y.nrows() / 2, n)],
        y[(y.nrows() - 1, n)],
    ];
    // Every row is hashed, so a random stream for each would take a third of the test's time.
    let mix = |hash: u64, value: &f64| {
        let bits = hash.rotate_left(23) ^ value.to_bits();
        (bits ^ bits >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    };
    (values.iter().fold(0, mix) >> 63) as usize
}

/// A linear map for each cell, all with the same law for their residuals.
fn rough_maps(rows: &Rows, labels: &[usize], cells: usize) -> Option<Vec<Component>> {
    let (observed, bands) = (rows.x().nrows(), rows.y().nrows());
    if rows.len() < 3 * (observed + 2) {
        return None;
    }
    let families = (CovarianceKind::Diag.into(), CovarianceKind::Diag.into());
    let summary = Summary::of(rows.x(), rows.y(), 0).ok()?;
    let maximiser = Maximiser::new(families, VarianceFloor::Relative(FLOOR), &summary).ok()?;
    let fit = |cell: Option<usize>| {
        let members = (0..rows.len()).filter(|&n| cell.is_none_or(|cell| labels[n] == cell));
        let members = Vec::from_iter(members.map(|n| (n, 1.0)));
        (members.len() >= 3 * (observed + 2)).then(|| trimmed_fit(rows, members, &maximiser))
    };
    let fits = (0..cells).map(|cell| fit(Some(cell)).or_else(|| fit(None)));
    let fits: Vec<LocalFit> = fits.collect::<Option<_>>()?;

    let mut residuals = rows.y().to_owned();
    for (n, &cell) in labels.iter().enumerate() {
        subtract_map(residuals.col_as_slice_mut(n), &fits[cell], rows.sample(n).0);
    }
    let floors = maximiser.sigma_floors.values();
    shorten_outlying(&mut residuals, floors);
    let mut noise = ScatterSum::zeros(Pattern::Diagonal(bands));
    noise.add_outer(1.0, residuals.as_ref());
    let hidden = MOST_FACTORS.min(bands / 3).min(rows.len() / 20);
    let mut loadings = Mat::zeros(bands, 0);
    if hidden > 0 {
        let variances = Vec::from_iter(noise.values().iter().zip(floors).map(|(v, f)| v.max(*f)));
        loadings = Spectrum::new(&residuals, &variances, floors, hidden, 0).loadings(hidden);
        noise.add_outer(-1.0, loadings.as_ref());
    }
    let (sigma, loadings) = (
        maximiser.sigma(0, &noise).ok()?,
        vecmath::packed_columns(loadings.as_ref()),
    );
    let component = |fit: LocalFit| {
        Some(Component {
            weight: 1.0,
            c: fit.moments.mean[..observed].to_vec(),
            gamma: maximiser.gamma(0, &fit.moments.of_x(observed)).ok()?,
            a: [
                &*vecmath::packed_columns(fit.regression.a.as_ref()),
                &*loadings,
            ]
            .concat(),
            b: fit.regression.b,
            sigma: sigma.clone(),
        })
    };
    fits.into_iter().map(component).collect()
}

fn subtract_map(y: &mut [f64], fit: &LocalFit, x: &[f64]) {
    vecmath::add_scaled(y, -1.0, &fit.regression.b);
    for (l, value) in x.iter().enumerate() {
        vecmath::add_scaled(y, -value, fit.regression.a.col_as_slice(l));
    }
}

/// The regression over the `members`, less any that it leaves far behind. One such would spoil the
/// map for all its neighbours, and could then hide among them.
fn trimmed_fit(rows: &Rows, mut members: Vec<(usize, f64)>, maximiser: &Maximiser) -> LocalFit {
    let (floors, mut rounds) = (maximiser.sigma_floors.values(), 0..MOST_ROUNDS);
    loop {
        let pattern = Pattern::Diagonal(floors.len());
        let fit = LocalFit::new(rows, &members, pattern, &maximiser.negligible);
        let square = |&(n, _): &(usize, f64)| -> f64 {
            let mut residual = rows.sample(n).1.to_vec();
            subtract_map(&mut residual, &fit, rows.sample(n).0);
            residual
                .iter()
                .zip(floors)
                .map(|(value, floor)| 1.0 + value * value / floor)
                .sum()
        };
        let squares = Vec::from_iter(members.iter().map(square));
        // With few bands, clean residuals differ more in length.
        let most =
            (GROSS[0] + GROSS[1] / floors.len() as f64) * quantile(squares.iter().copied(), 0.5);
        let mut is_kept = squares.iter().map(|square| *square <= most);
        members.retain(|_| is_kept.next() == Some(true));
        if members.len() == squares.len() || members.is_empty() || rounds.next().is_none() {
            return fit;
        }
    }
}

/// Shortens each residual to at most twice the median length, and divides all by √n.
fn shorten_outlying(residuals: &mut Mat<f64>, floors: &[f64]) {
    let (bands, count) = residuals.shape();
    let surveyed = (0..count).step_by(count.div_ceil(128));
    let precision = |j: usize| {
        let squares = surveyed.clone().map(|n| residuals[(j, n)].powi(2));
        quantile(squares, 0.7).max(floors[j]).recip()
    };
    let precisions: Vec<f64> = (0..bands).map(precision).collect();
    let square = |n: usize| -> f64 {
        let pairs = residuals.col_as_slice(n).iter().zip(&precisions);
        pairs
            .map(|(value, precision)| value * value * precision)
            .sum()
    };
    let squares: Vec<f64> = (0..count).map(square).collect();
    // With few bands, clean residuals differ more in length.
    let most = 4.0 * quantile(squares.iter().copied(), 0.5) + 9.0;
    for (n, square) in squares.iter().enumerate() {
        let scale = ((most / square).min(1.0) / count as f64).sqrt();
        (residuals.col_as_slice_mut(n).iter_mut()).for_each(|value| *value *= scale);
    }
}
