//! A closure as a model.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use faer::{MatMut, MatRef};

use crate::error::{Error, ModelError, require, require_count};
use crate::model::{ForwardModel, dimensions, numbered_names};

type Function = dyn Fn(&[f64], &mut [f64]) -> Result<(), ModelError> + Send + Sync;

/// A function of physical parameters, each with a uniform prior between two bounds.
#[derive(Clone)]
pub struct FunctionModel {
    bounds: Vec<[f64; 2]>,
    names: Vec<String>,
    n_bands: usize,
    function: Arc<Function>,
    jacobian: Option<Arc<Function>>,
}

impl FunctionModel {
    /// A model from a function of one point: it reads L physical values and writes `n_bands`.
    pub fn new(
        bounds: Vec<[f64; 2]>,
        n_bands: usize,
        function: impl Fn(&[f64], &mut [f64]) + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let parameters = bounds.len();
        Self::batched(bounds, n_bands, move |x, y| {
            for (x, y) in x.chunks_exact(parameters).zip(y.chunks_exact_mut(n_bands)) {
                function(x, y);
            }
            Ok(())
        })
    }

    /// A model from a function that may fail, and takes many points and their values end to end.
    pub fn batched(
        bounds: Vec<[f64; 2]>,
        n_bands: usize,
        function: impl Fn(&[f64], &mut [f64]) -> Result<(), ModelError> + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        for pair @ [low, high] in &bounds {
            let valid = low < high && (high - low).is_finite();
            require(valid, "each pair of bounds", "finite and rising", pair)?;
        }
        let model = Self {
            names: numbered_names(bounds.len()),
            bounds,
            n_bands,
            function: Arc::new(function),
            jacobian: None,
        };
        dimensions(&model)?;
        Ok(model)
    }

    /// Names the parameters.
    pub fn with_names(
        mut self,
        names: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Self, Error> {
        let names: Vec<String> = names.into_iter().map(Into::into).collect();
        require_count("parameter names", self.bounds.len(), names.len())?;
        let distinct = names.iter().collect::<HashSet<_>>().len() == names.len();
        require(distinct, "parameter names", "distinct", &names)?;
        self.names = names;
        Ok(self)
    }

    /// Gives the derivatives at one physical point: L for each band, band after band.
    pub fn with_jacobian(
        mut self,
        jacobian: impl Fn(&[f64], &mut [f64]) -> Result<(), ModelError> + Send + Sync + 'static,
    ) -> Self {
        self.jacobian = Some(Arc::new(jacobian));
        self
    }

    /// The lower and upper bound of each parameter.
    pub fn bounds(&self) -> &[[f64; 2]] {
        &self.bounds
    }

    fn physical_points(&self, x: MatRef<f64>) -> Vec<f64> {
        let mut points = vecmath::packed_columns(x).into_owned();
        for point in points.chunks_exact_mut(self.bounds.len()) {
            for (parameter, value) in point.iter_mut().enumerate() {
                *value = self.to_physical(parameter, *value);
            }
        }
        points
    }
}

impl fmt::Debug for FunctionModel {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        (formatter.debug_struct("FunctionModel"))
            .field("names", &self.names)
            .field("bounds", &self.bounds)
            .field("n_bands", &self.n_bands)
            .finish_non_exhaustive()
    }
}

impl ForwardModel for FunctionModel {
    fn n_parameters(&self) -> usize {
        self.bounds.len()
    }

    fn n_bands(&self) -> usize {
        self.n_bands
    }

    fn evaluate_into(&self, x: MatRef<f64>, mut y: MatMut<f64>) -> Result<(), ModelError> {
        require_count("parameters in each point", self.bounds.len(), x.nrows())?;
        require_count("bands in each value", self.n_bands, y.nrows())?;
        require_count("values", x.ncols(), y.ncols())?;
        let mut values = vec![f64::NAN; self.n_bands * x.ncols()];
        (self.function)(&self.physical_points(x), &mut values)?;
        y.copy_from(MatRef::from_column_major_slice(
            &values,
            self.n_bands,
            x.ncols(),
        ));
        Ok(())
    }

    fn jacobian_into(&self, x: &[f64], mut out: MatMut<f64>) -> Option<Result<(), ModelError>> {
        let jacobian = self.jacobian.as_ref()?;
        let point = self.physical_points(MatRef::from_column_major_slice(x, x.len(), 1));
        let mut slopes = vec![f64::NAN; self.n_bands * x.len()];
        Some(jacobian(&point, &mut slopes).map(|()| {
            for (band, slopes) in slopes.chunks_exact(x.len()).enumerate() {
                for (parameter, [low, high]) in self.bounds.iter().enumerate() {
                    out[(band, parameter)] = slopes[parameter] * (high - low);
                }
            }
        }))
    }

    fn parameter_names(&self) -> Vec<String> {
        self.names.clone()
    }

    fn to_physical(&self, parameter: usize, unit: f64) -> f64 {
        let [low, high] = self.bounds[parameter];
        // This form reaches both bounds exactly.
        (1.0 - unit) * low + unit * high
    }

    fn to_unit(&self, parameter: usize, physical: f64) -> f64 {
        let [low, high] = self.bounds[parameter];
        (physical - low) / (high - low)
    }
}
