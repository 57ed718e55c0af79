//! The forward-model trait.

use faer::{MatMut, MatRef};

use crate::error::{Error, ModelError, allocate, require, require_count};

/// Points in one call of a model, when a large batch is shared among threads.
pub(crate) const BLOCK_POINTS: usize = 1024;

/// A map from the unit cube [0, 1]ᴸ to D values. The prior is uniform on the cube.
pub trait ForwardModel: Send + Sync {
    /// L.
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
    /// `None`, the default, leaves it to finite differences.
    fn jacobian_into(&self, x: &[f64], jacobian: MatMut<f64>) -> Option<Result<(), ModelError>> {
        let _ = (x, jacobian);
        None
    }

    /// One distinct name for each parameter; `x1`, `x2` and so on by default.
    fn parameter_names(&self) -> Vec<String> {
        numbered_names(self.n_parameters())
    }

    /// A coordinate of the cube in physical units. It must be strictly monotone on [0, 1].
    fn to_physical(&self, parameter: usize, unit: f64) -> f64 {
        let _ = parameter;
        unit
    }

    /// The inverse of [`to_physical`](Self::to_physical).
    fn to_unit(&self, parameter: usize, physical: f64) -> f64 {
        let _ = parameter;
        physical
    }

    /// [`to_physical`](Self::to_physical) on many values of one parameter.
    fn to_physical_in_place(&self, parameter: usize, values: &mut [f64]) {
        for value in values {
            *value = self.to_physical(parameter, *value);
        }
    }
}

/// The model's values at the columns of `x` (L, n): D values for each point, end to end.
pub fn evaluate(model: &dyn ForwardModel, x: MatRef<f64>) -> Result<Vec<f64>, Error> {
    let (parameters, bands) = dimensions(model)?;
    require_count("parameters in each point", parameters, x.nrows())?;
    if let Some((parameter, point)) = vecmath::first_non_finite_entry(x) {
        return Err(Error::Point { point, parameter });
    }
    let mut y = allocate(x.ncols(), bands)?;
    if !y.is_empty() {
        run_control::for_each_chunk(&mut y, BLOCK_POINTS * bands, |block, y| {
            let count = y.len() / bands;
            let y = MatMut::from_column_major_slice_mut(y, bands, count);
            model.evaluate_into(x.subcols(block * BLOCK_POINTS, count), y)
        })
        .map_err(Error::Model)?;
    }
    Ok(y)
}

/// (L, D), neither of them zero.
pub(crate) fn dimensions(model: &dyn ForwardModel) -> Result<(usize, usize), Error> {
    let (parameters, bands) = (model.n_parameters(), model.n_bands());
    require(parameters > 0, "the number of parameters", "at least 1", 0)?;
    require(bands > 0, "the number of bands", "at least 1", 0)?;
    Ok((parameters, bands))
}

pub(crate) fn numbered_names(count: usize) -> Vec<String> {
    (1..=count).map(|i| format!("x{i}")).collect()
}
