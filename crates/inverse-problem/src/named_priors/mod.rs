//! The priors of all of a model's parameters.

mod maps;
mod moments;

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::checks::{require, require_count};
use crate::normal::scores_to_unit;
use crate::priors::{AnyPrior, Tabulated, Uniform};
use crate::{Coordinate, Error, Prior};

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

    /// Each block's first axis and its prior.
    fn blocks(&self) -> impl Iterator<Item = (usize, &dyn Prior)> {
        let axes = self.0.axes.iter().enumerate();
        axes.filter_map(|(first, axis)| (axis.place == 0).then_some((first, &*axis.prior)))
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
