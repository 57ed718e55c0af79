//! The forward-model and simulator traits.

use faer::{Accum, Mat, MatMut, MatRef};
use run_control::Stream;
use vecmath::dense;

use crate::checks::{allocate, require, require_count};
use crate::{Error, ModelError, Priors};

/// Points in one call of a model, when a large batch is shared among threads.
pub const BLOCK_POINTS: usize = 1024;

/// A map from the unit cube [0, 1]ᴸ to D values. The prior is uniform on the cube.
///
/// Only the first three methods are required. A model with a [`prior`](Self::prior) or with known
/// inputs also implements [`evaluate_physical_into`](Self::evaluate_physical_into).
pub trait ForwardModel: Send + Sync {
    /// L. Fixed parameters do not count.
    fn n_parameters(&self) -> usize;

    /// D.
    fn n_bands(&self) -> usize;

    /// Fills each column of `y` (D, n) with the value at that column of `x` (L, n).
    ///
    /// The views may have any strides. A NaN in `y` gives its point no weight; an error ends the
    /// whole call. [`evaluate`] checks the input first, and uses all threads.
    fn evaluate_into(&self, x: MatRef<f64>, y: MatMut<f64>) -> Result<(), ModelError>;

    /// Fills `jacobian` (D, L) with ∂y/∂x at the point `x` of the cube.
    ///
    /// `None` leaves it to finite differences. That is the default, unless the model has a
    /// [`prior`](Self::prior) and a [`physical_jacobian_into`](Self::physical_jacobian_into).
    fn jacobian_into(&self, x: &[f64], jacobian: MatMut<f64>) -> Option<Result<(), ModelError>> {
        let prior = self.prior().filter(|_| self.n_given() == 0)?;
        let mut point = x.to_vec();
        prior.to_physical(MatMut::from_column_major_slice_mut(&mut point, x.len(), 1));
        let mut physical = Mat::zeros(self.n_bands(), x.len());
        let outcome = self.physical_jacobian_into(&point, &[], physical.as_mut())?;
        let slopes = prior.unit_derivatives(x);
        dense::multiply(
            jacobian,
            Accum::Replace,
            physical.as_ref(),
            slopes.as_ref(),
            1.0,
        );
        Some(outcome)
    }

    /// One distinct name for each parameter; the prior's, or `x1`, `x2` and so on, by default.
    fn parameter_names(&self) -> Vec<String> {
        (self.prior()).map_or_else(|| numbered_names(self.n_parameters()), Priors::names)
    }

    /// One distinct name for each band, by which a table's columns are found. The default, `y1`,
    /// `y2` and so on, takes the columns in order.
    fn band_names(&self) -> Vec<String> {
        numbered('y', self.n_bands())
    }

    /// A coordinate of the cube in physical units. It must be strictly monotone on [0, 1].
    ///
    /// It is NaN for a parameter in a block of the [`prior`](Self::prior), which needs whole points.
    fn to_physical(&self, parameter: usize, unit: f64) -> f64 {
        let mut value = [unit];
        if let Some(prior) = self.prior() {
            prior.axis_to_physical(parameter, &mut value);
        }
        value[0]
    }

    /// The inverse of [`to_physical`](Self::to_physical).
    fn to_unit(&self, parameter: usize, physical: f64) -> f64 {
        let mut value = [physical];
        if let Some(prior) = self.prior() {
            prior.axis_to_unit(parameter, &mut value);
        }
        value[0]
    }

    /// [`to_physical`](Self::to_physical) on many values of one parameter.
    fn to_physical_in_place(&self, parameter: usize, values: &mut [f64]) {
        if let Some(prior) = self.prior() {
            return prior.axis_to_physical(parameter, values);
        }
        for value in values {
            *value = self.to_physical(parameter, *value);
        }
    }

    /// The prior, if the model states it. [`priors_of`] gives one for any model.
    fn prior(&self) -> Option<&Priors> {
        None
    }

    /// The names of the inputs that are known for each observation.
    fn given_names(&self) -> &[String] {
        &[]
    }

    /// G.
    fn n_given(&self) -> usize {
        self.given_names().len()
    }

    /// Refuses the known inputs (G) of one observation, which are finite, if they are out of range.
    fn check_given(&self, given: &[f64]) -> Result<(), Error> {
        let _ = given;
        Ok(())
    }

    /// [`evaluate_into`](Self::evaluate_into) at physical parameters `x` (L, n), with the known
    /// inputs (G, n) of each point. Their column stride is 0 if all points share them.
    fn evaluate_physical_into(
        &self,
        x: MatRef<f64>,
        given: MatRef<f64>,
        y: MatMut<f64>,
    ) -> Result<(), ModelError> {
        let _ = given;
        let unit = Mat::from_fn(x.nrows(), x.ncols(), |i, j| self.to_unit(i, x[(i, j)]));
        self.evaluate_into(unit.as_ref(), y)
    }

    /// [`evaluate_into`](Self::evaluate_into) at points of the cube, with known inputs (G, n).
    fn evaluate_given_into(
        &self,
        x: MatRef<f64>,
        given: MatRef<f64>,
        y: MatMut<f64>,
    ) -> Result<(), ModelError> {
        match self.prior() {
            Some(prior) if self.n_given() > 0 => {
                self.evaluate_physical_into(prior.physical_points(x)?.transpose(), given, y)
            }
            _ => self.evaluate_into(x, y),
        }
    }

    /// Fills `jacobian` (D, L) with the derivatives in the physical parameters `x`, if the model
    /// has them. [`Priors::derivatives`] carries them to a sampler's coordinates.
    fn physical_jacobian_into(
        &self,
        x: &[f64],
        given: &[f64],
        jacobian: MatMut<f64>,
    ) -> Option<Result<(), ModelError>> {
        let _ = (x, given, jacobian);
        None
    }

    /// Coordinates of each band, one in each column, such that bands near each other tend to share
    /// their errors. `None`, the default, takes the bands' order for that.
    fn band_positions(&self) -> Option<Mat<f64>> {
        None
    }

    /// Whether each call has a high fixed cost, as a Python function's has.
    fn prefers_large_batches(&self) -> bool {
        false
    }
}

/// A random map from L physical parameters to D values, whose likelihood is not known.
pub trait Simulator: Send + Sync {
    /// L.
    fn n_parameters(&self) -> usize;

    /// D.
    fn n_bands(&self) -> usize;

    /// Fills each column of `y` (D, n) with one noisy outcome at that column of `x` (L, n). A NaN
    /// marks a failed run; an error ends the whole call.
    fn simulate_into(
        &self,
        x: MatRef<f64>,
        y: MatMut<f64>,
        rng: &mut Stream,
    ) -> Result<(), ModelError>;
}

/// The model's prior: its own, or one made from its [`to_physical`](ForwardModel::to_physical),
/// which is exact where that is linear, and a table of quantiles elsewhere.
pub fn priors_of(model: &dyn ForwardModel) -> Result<Priors, Error> {
    match model.prior() {
        Some(prior) => Ok(prior.clone()),
        None => Priors::from_quantile_functions(model.parameter_names(), &|parameter, values| {
            model.to_physical_in_place(parameter, values);
        }),
    }
}

/// [`ForwardModel::evaluate_into`] for a model that works in the physical units of this prior.
pub fn evaluate_under(
    prior: &Priors,
    model: &dyn ForwardModel,
    x: MatRef<f64>,
    y: MatMut<f64>,
) -> Result<(), ModelError> {
    model.evaluate_physical_into(
        prior.physical_points(x)?.transpose(),
        no_given(x.ncols()),
        y,
    )
}

/// No known inputs for `points` points: (0, points).
pub fn no_given(points: usize) -> MatRef<'static, f64> {
    MatRef::from_column_major_slice(&[], 0, points)
}

/// The model's values at the columns of `x` (L, n): D values for each point, end to end.
pub fn evaluate(model: &dyn ForwardModel, x: MatRef<f64>) -> Result<Vec<f64>, Error> {
    evaluate_given(model, x, no_given(x.ncols()))
}

/// [`evaluate`] with the known inputs (G, n) of each point.
pub fn evaluate_given(
    model: &dyn ForwardModel,
    x: MatRef<f64>,
    given: MatRef<f64>,
) -> Result<Vec<f64>, Error> {
    evaluate_blocks(model, x, given, &|x, given, y| {
        model.evaluate_given_into(x, given, y)
    })
}

/// [`evaluate_given`] at physical parameters.
pub fn evaluate_physical(
    model: &dyn ForwardModel,
    x: MatRef<f64>,
    given: MatRef<f64>,
) -> Result<Vec<f64>, Error> {
    evaluate_blocks(model, x, given, &|x, given, y| {
        model.evaluate_physical_into(x, given, y)
    })
}

type Evaluation<'a> =
    dyn Fn(MatRef<f64>, MatRef<f64>, MatMut<f64>) -> Result<(), ModelError> + Sync + 'a;

fn evaluate_blocks(
    model: &dyn ForwardModel,
    x: MatRef<f64>,
    given: MatRef<f64>,
    evaluation: &Evaluation,
) -> Result<Vec<f64>, Error> {
    let (parameters, bands) = dimensions(model)?;
    require_count("parameters in each point", parameters, x.nrows())?;
    check_given(model, Some(given), 0)?;
    require_count("rows of given inputs", x.ncols(), given.ncols())?;
    if let Some((parameter, point)) = vecmath::first_non_finite_entry(x) {
        return Err(Error::Point { point, parameter });
    }
    let mut y = allocate(x.ncols(), bands)?;
    if !y.is_empty() {
        run_control::for_each_chunk(&mut y, BLOCK_POINTS * bands, |block, y| {
            let (first, count) = (block * BLOCK_POINTS, y.len() / bands);
            let y = MatMut::from_column_major_slice_mut(y, bands, count);
            evaluation(x.subcols(first, count), given.subcols(first, count), y)
        })
        .map_err(Error::Model)?;
    }
    Ok(y)
}

/// Checks that the known inputs (G, n) are those that the model takes. Columns that are not
/// finite are missing, and pass. Messages count rows from `first_row`.
pub fn check_given(
    model: &dyn ForwardModel,
    given: Option<MatRef<f64>>,
    first_row: u64,
) -> Result<(), Error> {
    let given = given.unwrap_or(no_given(0));
    require_given(model, given.nrows())?;
    if given.nrows() == 0 {
        return Ok(());
    }
    let mut column = Vec::new();
    for (row, inputs) in (first_row..).zip(given.col_iter()) {
        column.clear();
        column.extend(inputs.iter());
        if vecmath::first_non_finite(&column).is_none() {
            let in_row = |source| Error::InRow(row, Box::new(source));
            model.check_given(&column).map_err(in_row)?;
        }
    }
    Ok(())
}

fn require_given(model: &dyn ForwardModel, found: usize) -> Result<(), Error> {
    const SHOWN: usize = 4;
    let names = model.given_names();
    if names.len() == found {
        return Ok(());
    }
    let expected = match names.len() {
        0 => "no given inputs".to_owned(),
        1 => format!("1 given input ({})", names[0]),
        count @ ..=SHOWN => format!("{count} given inputs ({})", names.join(", ")),
        count => format!("{count} given inputs ({}, …)", names[..SHOWN].join(", ")),
    };
    Err(Error::Given { expected, found })
}

/// Checks the shapes in a call of a model: `x` (L, n), `given` (G, n) and `y` (D, n).
pub fn check_call(
    model: &dyn ForwardModel,
    x: MatRef<f64>,
    given: MatRef<f64>,
    y: MatRef<f64>,
) -> Result<(), Error> {
    require_count("parameters in each point", model.n_parameters(), x.nrows())?;
    require_given(model, given.nrows())?;
    require_count("rows of given inputs", x.ncols(), given.ncols())?;
    require_count("bands in each value", model.n_bands(), y.nrows())?;
    require_count("values", x.ncols(), y.ncols())
}

/// (L, D), neither of them zero.
pub fn dimensions(model: &dyn ForwardModel) -> Result<(usize, usize), Error> {
    let (parameters, bands) = (model.n_parameters(), model.n_bands());
    require(parameters > 0, "the number of parameters", "at least 1", 0)?;
    require(bands > 0, "the number of bands", "at least 1", 0)?;
    Ok((parameters, bands))
}

/// `x1`, `x2` and so on.
pub fn numbered_names(count: usize) -> Vec<String> {
    numbered('x', count)
}

/// The names of columns that have none: the letter, and a number from 1.
pub fn numbered(letter: char, count: usize) -> Vec<String> {
    (1..=count).map(|i| format!("{letter}{i}")).collect()
}
