//! The priors of all of a model's parameters.

use std::collections::HashMap;
use std::f64::consts::TAU;
use std::fmt;
use std::sync::{Arc, OnceLock};

use faer::{Mat, MatMut, MatRef};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::checks::{require, require_count};
use crate::normal::{scores_to_unit, unit_to_scores};
use crate::priors::{AnyPrior, Tabulated, Uniform};
use crate::{Coordinate, Error, Prior, Sobol};

/// Named parameters in order, each with a prior, a share in a joint prior, or a fixed value.
///
/// The L parameters that are not fixed are the axes of the unit cube. The maps between the cube,
/// normal scores, a sampler's [`Coordinate`]s and physical values work in place on points (L, n).
/// They take any strides, are fastest on contiguous rows, and panic if L is wrong.
#[derive(Clone, Default)]
pub struct Priors(Arc<Contents>);

#[derive(Clone, Default)]
struct Contents {
    entries: Vec<Entry>,
    entry_of_name: HashMap<String, usize>,
    axes: Vec<Axis>,
    /// The means and the standard deviations.
    moments: OnceLock<[Vec<f64>; 2]>,
}

#[derive(Clone, Debug)]
struct Entry {
    names: Vec<String>,
    law: Law,
}

#[derive(Clone, Debug)]
enum Law {
    Fixed(f64),
    Random(Arc<dyn Prior>),
}

#[derive(Clone)]
struct Axis {
    prior: Arc<dyn Prior>,
    /// Its place in that prior's block.
    place: usize,
    /// Its place among all parameters, with the fixed ones.
    column: usize,
}

fn owned(names: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    names.into_iter().map(Into::into).collect()
}

fn naming(names: &[String], error: Error) -> Error {
    Error::InPrior(names.join(", "), Box::new(error))
}

/// Building.
impl Priors {
    /// Uniform priors, with a name and two bounds for each parameter.
    pub fn uniform(
        names: impl IntoIterator<Item = impl Into<String>>,
        bounds: &[[f64; 2]],
    ) -> Result<Self, Error> {
        let names = owned(names);
        require_count("parameter names", bounds.len(), names.len())?;
        let mut parameters = names.into_iter().zip(bounds);
        parameters.try_fold(Self::default(), |priors, (name, &[low, high])| {
            priors.with_stored([name], AnyPrior::Uniform { low, high })
        })
    }

    /// Adds a parameter.
    pub fn with(self, name: impl Into<String>, prior: impl Prior + 'static) -> Result<Self, Error> {
        self.with_block([name], Arc::new(prior))
    }

    /// Adds a parameter that the model gets, and results leave out.
    pub fn with_fixed(self, name: impl Into<String>, value: f64) -> Result<Self, Error> {
        self.with_stored([name], AnyPrior::Fixed(value))
    }

    /// Adds parameters with a joint prior.
    pub fn with_block(
        self,
        names: impl IntoIterator<Item = impl Into<String>>,
        prior: Arc<dyn Prior>,
    ) -> Result<Self, Error> {
        self.push(owned(names), Law::Random(prior))
    }

    /// Adds parameters with a prior, or a fixed value, that was chosen at run time.
    pub fn with_stored(
        self,
        names: impl IntoIterator<Item = impl Into<String>>,
        prior: AnyPrior,
    ) -> Result<Self, Error> {
        let names = owned(names);
        let law = match prior {
            AnyPrior::Fixed(value) => require(value.is_finite(), "a fixed value", "finite", value)
                .map(|()| Law::Fixed(value)),
            prior => prior.build().map(Law::Random),
        };
        let law = law.map_err(|error| naming(&names, error))?;
        self.push(names, law)
    }

    fn push(mut self, names: Vec<String>, law: Law) -> Result<Self, Error> {
        let size = match &law {
            Law::Fixed(_) => 1,
            Law::Random(prior) => prior.n_parameters(),
        };
        require_count("names", size, names.len()).map_err(|error| naming(&names, error))?;
        let contents = Arc::make_mut(&mut self.0);
        for (place, name) in names.iter().enumerate() {
            let column = contents.entry_of_name.len();
            let earlier = (contents.entry_of_name).insert(name.clone(), contents.entries.len());
            if earlier.is_some() {
                let problem = format!("parameter names must be distinct, but {name:?} is repeated");
                return Err(Error::Prior(problem));
            }
            if let Law::Random(prior) = &law {
                contents.axes.push(Axis {
                    prior: prior.clone(),
                    place,
                    column,
                });
            }
        }
        contents.entries.push(Entry { names, law });
        contents.moments = OnceLock::new();
        Ok(self)
    }

    /// These priors, with `changes` in place of those of the same names. A new block stands where
    /// its earliest parameter stood, and an old block must be replaced whole.
    pub fn replaced(&self, changes: &Self) -> Result<Self, Error> {
        let mut changed_names = changes.0.entries.iter().flat_map(|entry| &entry.names);
        if let Some(name) = changed_names.find(|name| !self.0.entry_of_name.contains_key(*name)) {
            let known = self.all_names().join(", ");
            let problem = format!("there is no parameter {name:?}: the model has {known}");
            return Err(Error::Prior(problem));
        }
        let mut result = Self::default();
        for old in &self.0.entries {
            let changed = |name: &String| changes.0.entry_of_name.get(name).copied();
            let new: Vec<usize> = old.names.iter().filter_map(changed).collect();
            if new.is_empty() {
                result = result.push(old.names.clone(), old.law.clone())?;
            } else if new.len() < old.names.len() {
                let problem = Error::prior("it is a joint prior, so change all of them or none");
                return Err(naming(&old.names, problem));
            }
            for Entry { names, law } in new.into_iter().map(|entry| &changes.0.entries[entry]) {
                if !result.0.entry_of_name.contains_key(&names[0]) {
                    result = result.push(names.clone(), law.clone())?;
                }
            }
        }
        Ok(result)
    }

    /// The same priors under other names, with one for each fixed parameter too.
    pub fn renamed(
        &self,
        names: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Self, Error> {
        let mut names = owned(names).into_iter();
        require_count("parameter names", self.n_columns(), names.len())?;
        (self.0.entries.iter()).try_fold(Self::default(), |priors, Entry { names: old, law }| {
            priors.push(names.by_ref().take(old.len()).collect(), law.clone())
        })
    }

    /// From a map of each axis of the cube, `quantiles(parameter, values)`.
    pub(crate) fn from_quantile_functions(
        names: Vec<String>,
        quantiles: &dyn Fn(usize, &mut [f64]),
    ) -> Result<Self, Error> {
        let mut grid = Tabulated::scores();
        scores_to_unit(&mut grid);
        let prior = |parameter: usize| -> Result<Arc<dyn Prior>, Error> {
            let (mut ends, mut values) = ([0.0, 1.0], grid.clone());
            quantiles(parameter, &mut ends);
            quantiles(parameter, &mut values);
            let [start, end] = ends;
            let tolerance = 1e-13 * (start.abs() + end.abs());
            let on_line = |(x, u): (&f64, &f64)| (x - start - u * (end - start)).abs() <= tolerance;
            if tolerance.is_finite() && values.iter().zip(&grid).all(on_line) {
                return Ok(Arc::new(Uniform::linear(start, end)?));
            }
            let support = [start.min(end), start.max(end)];
            Ok(Arc::new(Tabulated::new(support, Coordinate::Unit, values)?))
        };
        (names.into_iter().enumerate()).try_fold(Self::default(), |priors, (parameter, name)| {
            let names = vec![name];
            let prior = prior(parameter).map_err(|error| naming(&names, error))?;
            priors.with_block(names, prior)
        })
    }
}

/// What it holds.
impl Priors {
    /// L: the parameters that are not fixed.
    pub fn n_parameters(&self) -> usize {
        self.0.axes.len()
    }

    /// L, less one for each set of fractions that sum to 1.
    pub fn n_free(&self) -> usize {
        (0..self.n_parameters())
            .filter(|&i| self.is_free(i))
            .count()
    }

    /// All parameters, with the fixed ones.
    pub fn n_columns(&self) -> usize {
        self.0.entry_of_name.len()
    }

    /// The names of the L parameters.
    pub fn names(&self) -> Vec<String> {
        let all = self.all_names();
        (self.0.axes.iter().map(|axis| all[axis.column].clone())).collect()
    }

    /// The names of all parameters, with the fixed ones.
    pub fn all_names(&self) -> Vec<String> {
        (self.0.entries.iter().flat_map(|entry| entry.names.clone())).collect()
    }

    /// The fixed parameters and their values.
    pub fn fixed(&self) -> Vec<(String, f64)> {
        let fixed = |entry: &Entry| match entry.law {
            Law::Fixed(value) => Some((entry.names[0].clone(), value)),
            Law::Random(_) => None,
        };
        self.0.entries.iter().filter_map(fixed).collect()
    }

    /// Each block's names, and its prior or fixed value as a file keeps it.
    pub fn stored(&self) -> Result<Vec<(Vec<String>, AnyPrior)>, Error> {
        let stored = |Entry { names, law }: &Entry| match law {
            Law::Fixed(value) => Ok((names.clone(), AnyPrior::Fixed(*value))),
            Law::Random(prior) => {
                let prior = prior.stored().map_err(|error| naming(names, error))?;
                Ok((names.clone(), prior))
            }
        };
        self.0.entries.iter().map(stored).collect()
    }

    /// Where a parameter stands among all, with the fixed ones.
    pub fn column(&self, parameter: usize) -> usize {
        self.0.axes[parameter].column
    }

    /// How a sampler should treat a parameter's axis.
    pub fn coordinate(&self, parameter: usize) -> Coordinate {
        self.0.axes[parameter].prior.coordinate()
    }

    /// Whether the physical values depend on this axis. They ignore a Dirichlet block's last.
    pub fn is_free(&self, parameter: usize) -> bool {
        let axis = &self.0.axes[parameter];
        axis.place < axis.prior.n_free()
    }

    /// Whether the parameter is in a block, so that its axis cannot be converted alone.
    pub fn is_joint(&self, parameter: usize) -> bool {
        self.0.axes[parameter].prior.n_parameters() > 1
    }

    /// A parameter's least and greatest value, which may be infinite.
    pub fn support(&self, parameter: usize) -> [f64; 2] {
        let axis = &self.0.axes[parameter];
        axis.prior.support(axis.place)
    }

    /// The parameters' means under the prior, by quadrature.
    pub fn means(&self) -> &[f64] {
        &self.moments()[0]
    }

    /// Their standard deviations.
    pub fn sds(&self) -> &[f64] {
        &self.moments()[1]
    }

    fn moments(&self) -> &[Vec<f64>; 2] {
        self.0.moments.get_or_init(|| {
            let moments = self.blocks().flat_map(|(_, prior)| block_moments(prior));
            let (means, sds) = moments.unzip();
            [means, sds]
        })
    }

    /// Each block's first axis and its prior.
    fn blocks(&self) -> impl Iterator<Item = (usize, &dyn Prior)> {
        let axes = self.0.axes.iter().enumerate();
        axes.filter_map(|(first, axis)| (axis.place == 0).then_some((first, &*axis.prior)))
    }
}

/// The trapezoidal rule over the score of one parameter, and Sobol points for a block.
fn block_moments(prior: &dyn Prior) -> Vec<(f64, f64)> {
    const SOBOL_POINTS: usize = 4096;
    let size = prior.n_parameters();
    let (mut values, weights): (Vec<f64>, Vec<f64>) = if size == 1 {
        let scores = (-64..=64).map(|step| f64::from(step) / 8.0);
        scores.map(|z| (z, (-0.5 * z * z).exp())).unzip()
    } else {
        let mut points = vec![0.0; size * SOBOL_POINTS];
        Sobol::new(size, &mut run_control::stream(0, 0)).fill(0, &mut points);
        unit_to_scores(&mut points);
        let axes = MatRef::from_row_major_slice(&points, SOBOL_POINTS, size);
        (
            vecmath::packed_columns(axes).into_owned(),
            vec![1.0; SOBOL_POINTS],
        )
    };
    prior.scores_to_physical(&mut values);
    let total: f64 = weights.iter().sum();
    let moments = |axis: &[f64]| {
        let mean = vecmath::dot(axis, &weights) / total;
        let deviations = axis
            .iter()
            .zip(&weights)
            .map(|(x, w)| (x - mean) * (w / total).sqrt());
        (mean, deviations.fold(0.0, f64::hypot))
    };
    values.chunks_exact(weights.len()).map(moments).collect()
}

/// Maps of points.
impl Priors {
    /// From the unit cube to physical values.
    pub fn to_physical(&self, points: MatMut<f64>) {
        self.map(points, &|prior, values| prior.to_physical(values));
    }

    /// From physical values to the unit cube.
    pub fn to_unit(&self, points: MatMut<f64>) {
        self.map(points, &|prior, values| prior.to_unit(values));
    }

    /// From normal scores on every axis to physical values.
    pub fn scores_to_physical(&self, points: MatMut<f64>) {
        self.map(points, &|prior, values| prior.scores_to_physical(values));
    }

    /// From physical values to normal scores on every axis.
    pub fn to_scores(&self, points: MatMut<f64>) {
        self.map(points, &|prior, values| prior.to_scores(values));
    }

    /// From each axis's own [`Coordinate`] to physical values.
    pub fn coordinates_to_physical(&self, points: MatMut<f64>) {
        self.map(points, &|prior, values| match prior.coordinate() {
            Coordinate::Score => prior.scores_to_physical(values),
            _ => prior.to_physical(values),
        });
    }

    /// From each axis's own [`Coordinate`] to the unit cube.
    pub fn coordinates_to_unit(&self, points: MatMut<f64>) {
        self.map_scores(points, scores_to_unit);
    }

    /// From the unit cube to each axis's own [`Coordinate`].
    pub fn unit_to_coordinates(&self, points: MatMut<f64>) {
        self.map_scores(points, unit_to_scores);
    }

    /// One axis of the cube to physical values; NaN if it [is joint](Self::is_joint).
    pub fn axis_to_physical(&self, parameter: usize, values: &mut [f64]) {
        match self.is_joint(parameter) {
            true => values.fill(f64::NAN),
            false => self.0.axes[parameter].prior.to_physical(values),
        }
    }

    /// The inverse of [`axis_to_physical`](Self::axis_to_physical).
    pub fn axis_to_unit(&self, parameter: usize, values: &mut [f64]) {
        match self.is_joint(parameter) {
            true => values.fill(f64::NAN),
            false => self.0.axes[parameter].prior.to_unit(values),
        }
    }

    /// The physical values of points (L, n) of the cube, with a **row** for each point: (n, L).
    pub fn physical_points(&self, unit: MatRef<f64>) -> Result<Mat<f64>, Error> {
        require_count(
            "parameters in each point",
            self.n_parameters(),
            unit.nrows(),
        )?;
        let mut points = unit.transpose().to_owned();
        self.to_physical(points.as_mut().transpose_mut());
        Ok(points)
    }

    /// Physical points (L, n) end to end, with the fixed values put in their places.
    pub fn complete(&self, physical: MatRef<f64>) -> Vec<f64> {
        let mut blank = Vec::with_capacity(self.n_columns());
        for Entry { names, law } in &self.0.entries {
            match law {
                Law::Fixed(value) => blank.push(*value),
                Law::Random(_) => blank.resize(blank.len() + names.len(), 0.0),
            }
        }
        let mut points = blank.repeat(physical.ncols());
        for (axis, values) in self.0.axes.iter().zip(physical.row_iter()) {
            let places = points.chunks_exact_mut(blank.len());
            (places.zip(values.iter())).for_each(|(point, value)| point[axis.column] = *value);
        }
        points
    }

    /// The derivatives (L, L) of the physical values (rows) in the [`Coordinate`]s (columns), by
    /// central differences.
    pub fn derivatives(&self, coordinates: &[f64]) -> Mat<f64> {
        const STEP: f64 = 1e-6;
        let size = coordinates.len();
        let moved = |i: usize, side: usize| {
            let value = coordinates[i] + [-STEP, STEP][side];
            match self.coordinate(i) {
                Coordinate::Unit => value.clamp(0.0, 1.0),
                _ => value,
            }
        };
        let mut points = Mat::from_fn(2 * size, size, |point, i| match point / 2 == i {
            true => moved(i, point % 2),
            false => coordinates[i],
        });
        self.coordinates_to_physical(points.as_mut().transpose_mut());
        Mat::from_fn(size, size, |i, j| {
            (points[(2 * j + 1, i)] - points[(2 * j, i)]) / (moved(j, 1) - moved(j, 0))
        })
    }

    /// [`derivatives`](Self::derivatives) in the axes of the unit cube.
    pub fn unit_derivatives(&self, unit: &[f64]) -> Mat<f64> {
        let mut coordinates = unit.to_vec();
        self.unit_to_coordinates(MatMut::from_column_major_slice_mut(
            &mut coordinates,
            unit.len(),
            1,
        ));
        let slopes = self.derivatives(&coordinates);
        Mat::from_fn(unit.len(), unit.len(), |i, j| match self.coordinate(j) {
            Coordinate::Score => slopes[(i, j)] * TAU.sqrt() * (0.5 * coordinates[j].powi(2)).exp(),
            _ => slopes[(i, j)],
        })
    }

    fn map_scores(&self, points: MatMut<f64>, change: fn(&mut [f64])) {
        self.map(points, &|prior, values| {
            if prior.coordinate() == Coordinate::Score {
                change(values);
            }
        });
    }

    fn map(&self, mut points: MatMut<f64>, change: &dyn Fn(&dyn Prior, &mut [f64])) {
        const TILE: usize = 512;
        assert_eq!(
            points.nrows(),
            self.n_parameters(),
            "a row for each parameter"
        );
        let mut packed = Vec::new();
        for (first, prior) in self.blocks() {
            let size = prior.n_parameters();
            if size == 1
                && let Some(row) = points.as_mut().row_mut(first).try_as_row_major_mut()
            {
                change(prior, row.as_slice_mut());
                continue;
            }
            for start in (0..points.ncols()).step_by(TILE) {
                let count = TILE.min(points.ncols() - start);
                let mut tile = points.as_mut().submatrix_mut(first, start, size, count);
                packed.resize(size * count, 0.0);
                MatMut::from_row_major_slice_mut(&mut packed, size, count).copy_from(&tile);
                change(prior, &mut packed);
                tile.copy_from(MatRef::from_row_major_slice(&packed, size, count));
            }
        }
    }
}

/// Priors are equal if they would be stored alike.
impl PartialEq for Priors {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
            || matches!((self.stored(), other.stored()), (Ok(ours), Ok(theirs)) if ours == theirs)
    }
}

/// Such as `theta=20 b=0.2:0.6`.
impl fmt::Display for Priors {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let text = |Entry { names, law }: &Entry| {
            let prior = match law {
                Law::Fixed(value) => value.to_string(),
                Law::Random(prior) => prior.stored().map_or("custom".into(), |p| p.to_string()),
            };
            format!("{}={prior}", names.join(","))
        };
        let entries: Vec<String> = self.0.entries.iter().map(text).collect();
        formatter.write_str(&entries.join(" "))
    }
}

impl fmt::Debug for Priors {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "Priors({self})")
    }
}

impl Serialize for Priors {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let stored = self.stored().map_err(serde::ser::Error::custom)?;
        stored.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Priors {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut stored = Vec::<(Vec<String>, AnyPrior)>::deserialize(deserializer)?.into_iter();
        let add = |priors: Self, (names, prior)| priors.with_stored(names, prior);
        (stored.try_fold(Self::default(), add)).map_err(serde::de::Error::custom)
    }
}
