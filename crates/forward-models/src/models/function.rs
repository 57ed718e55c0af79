//! A closure as a model.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use faer::{MatMut, MatRef};
use inverse_problem::checks::require_count;
use inverse_problem::{
    Error, ForwardModel, ModelError, Priors, check_call, dimensions, evaluate_under, numbered,
    numbered_names,
};
use vecmath::packed_columns;

type Function = dyn Fn(Vec<f64>, Vec<f64>) -> Result<Vec<f64>, ModelError> + Send + Sync;
type Jacobian = dyn Fn(&[f64], &[f64], &mut [f64]) -> Result<(), ModelError> + Send + Sync;

/// A function of physical parameters, with their priors.
///
/// The function gets every parameter of the prior that it was made with, fixed or not, in order.
#[derive(Clone)]
pub struct FunctionModel {
    prior: Priors,
    /// For each of the function's arguments, its column in the prior.
    columns: Vec<usize>,
    bounds: Vec<[f64; 2]>,
    given_names: Vec<String>,
    n_bands: usize,
    band_names: Option<Vec<String>>,
    function: Arc<Function>,
    jacobian: Option<Arc<Jacobian>>,
    large_batches: bool,
}

impl FunctionModel {
    /// A model from a function of one point: it reads L physical values and writes `n_bands`. The
    /// prior is uniform between the bounds.
    pub fn new(
        bounds: Vec<[f64; 2]>,
        n_bands: usize,
        function: impl Fn(&[f64], &mut [f64]) + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let prior = Priors::uniform(numbered_names(bounds.len()), &bounds)?;
        Self::from_prior(prior, n_bands, function)
    }

    /// A model from a function that may fail, and takes many points and their values end to end.
    pub fn batched(
        bounds: Vec<[f64; 2]>,
        n_bands: usize,
        function: impl Fn(&[f64], &mut [f64]) -> Result<(), ModelError> + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let prior = Priors::uniform(numbered_names(bounds.len()), &bounds)?;
        Self::from_batches(prior, Vec::new(), n_bands, move |x, _| {
            let mut y = vec![f64::NAN; x.len() / bounds.len() * n_bands];
            function(&x, &mut y).map(|()| y)
        })
    }

    /// [`new`](Self::new) with any prior.
    pub fn from_prior(
        prior: Priors,
        n_bands: usize,
        function: impl Fn(&[f64], &mut [f64]) + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        Self::with_given(prior, [""; 0], n_bands, move |x, _, y| function(x, y))
    }

    /// A model from `function(x, given, y)` of one point and the inputs that are known for it.
    pub fn with_given(
        prior: Priors,
        given_names: impl IntoIterator<Item = impl Into<String>>,
        n_bands: usize,
        function: impl Fn(&[f64], &[f64], &mut [f64]) + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let given_names: Vec<String> = given_names.into_iter().map(Into::into).collect();
        let (width, n_given) = (prior.n_columns(), given_names.len());
        Self::from_batches(prior, given_names, n_bands, move |x, given| {
            let mut y = vec![f64::NAN; x.len() / width * n_bands];
            for (i, (x, y)) in x
                .chunks_exact(width)
                .zip(y.chunks_exact_mut(n_bands))
                .enumerate()
            {
                function(x, &given[i * n_given..][..n_given], y);
            }
            Ok(y)
        })
    }

    /// The general form. The function takes many points end to end, and the known inputs of each
    /// end to end. It returns their values end to end.
    pub fn from_batches(
        prior: Priors,
        given_names: Vec<String>,
        n_bands: usize,
        function: impl Fn(Vec<f64>, Vec<f64>) -> Result<Vec<f64>, ModelError> + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let model = Self {
            columns: (0..prior.n_columns()).collect(),
            bounds: Vec::new(),
            prior: Priors::default(),
            given_names,
            n_bands,
            band_names: None,
            function: Arc::new(function),
            jacobian: None,
            large_batches: false,
        };
        model.under(prior)
    }

    fn under(mut self, prior: Priors) -> Result<Self, Error> {
        self.bounds = (0..prior.n_parameters())
            .map(|i| prior.support(i))
            .collect();
        self.prior = prior;
        dimensions(&self)?;
        Ok(self)
    }

    /// The same function, with `changes` in place of the priors or fixed values of the same names.
    pub fn with_prior(mut self, changes: &Priors) -> Result<Self, Error> {
        let prior = self.prior.replaced(changes)?;
        let (old, new) = (self.prior.all_names(), prior.all_names());
        if old != new {
            let moved = |&column: &usize| new.iter().position(|name| *name == old[column]);
            self.columns = self.columns.iter().filter_map(moved).collect();
        }
        self.under(prior)
    }

    /// Names the parameters.
    pub fn with_names(
        mut self,
        names: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Self, Error> {
        self.prior = self.prior.renamed(names)?;
        Ok(self)
    }

    /// Names the bands, so that a table's columns are matched to them.
    pub fn with_band_names(mut self, names: Vec<String>) -> Result<Self, Error> {
        let distinct: HashSet<&String> = names.iter().collect();
        require_count("band names", self.n_bands, names.len())?;
        require_count("different band names", self.n_bands, distinct.len())?;
        self.band_names = Some(names);
        Ok(self)
    }

    /// Gives the derivatives at one physical point: one for each argument, band after band.
    pub fn with_jacobian(
        self,
        jacobian: impl Fn(&[f64], &mut [f64]) -> Result<(), ModelError> + Send + Sync + 'static,
    ) -> Self {
        self.with_given_jacobian(move |x, _, slopes| jacobian(x, slopes))
    }

    /// [`with_jacobian`](Self::with_jacobian) as `jacobian(x, given, slopes)`.
    pub fn with_given_jacobian(
        mut self,
        jacobian: impl Fn(&[f64], &[f64], &mut [f64]) -> Result<(), ModelError> + Send + Sync + 'static,
    ) -> Self {
        self.jacobian = Some(Arc::new(jacobian));
        self
    }

    /// Says that each call of the function has a high fixed cost, so that it gets fewer and larger.
    pub fn with_large_batches(mut self) -> Self {
        self.large_batches = true;
        self
    }

    /// The lower and upper bound of each parameter, which may be infinite.
    pub fn bounds(&self) -> &[[f64; 2]] {
        &self.bounds
    }

    /// The function's arguments at physical points (L, n), end to end.
    fn arguments(&self, x: MatRef<f64>) -> Vec<f64> {
        let points = self.prior.complete(x);
        if self.columns.is_sorted() {
            return points;
        }
        let points = points.chunks_exact(self.columns.len());
        (points.flat_map(|point| self.columns.iter().map(|&column| point[column]))).collect()
    }
}

impl fmt::Debug for FunctionModel {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        (formatter.debug_struct("FunctionModel"))
            .field("prior", &self.prior)
            .field("given_names", &self.given_names)
            .field("n_bands", &self.n_bands)
            .finish_non_exhaustive()
    }
}

impl ForwardModel for FunctionModel {
    fn n_parameters(&self) -> usize {
        self.prior.n_parameters()
    }

    fn n_bands(&self) -> usize {
        self.n_bands
    }

    fn band_names(&self) -> Vec<String> {
        (self.band_names.clone()).unwrap_or_else(|| numbered('y', self.n_bands))
    }

    fn prior(&self) -> Option<&Priors> {
        Some(&self.prior)
    }

    fn given_names(&self) -> &[String] {
        &self.given_names
    }

    fn prefers_large_batches(&self) -> bool {
        self.large_batches
    }

    fn evaluate_into(&self, x: MatRef<f64>, y: MatMut<f64>) -> Result<(), ModelError> {
        evaluate_under(&self.prior, self, x, y)
    }

    fn evaluate_physical_into(
        &self,
        x: MatRef<f64>,
        given: MatRef<f64>,
        y: MatMut<f64>,
    ) -> Result<(), ModelError> {
        check_call(self, x, given, y.as_ref())?;
        if x.ncols() == 0 {
            return Ok(());
        }
        let given = match given.nrows() {
            0 => Vec::new(),
            _ => packed_columns(given).into_owned(),
        };
        let values = (self.function)(self.arguments(x), given)?;
        require_count(
            "values from the function",
            y.nrows() * y.ncols(),
            values.len(),
        )?;
        inverse_problem::lanes::unpack_points(&values, y);
        Ok(())
    }

    fn physical_jacobian_into(
        &self,
        x: &[f64],
        given: &[f64],
        mut out: MatMut<f64>,
    ) -> Option<Result<(), ModelError>> {
        let jacobian = self.jacobian.as_ref()?;
        let point = self.arguments(MatRef::from_column_major_slice(x, x.len(), 1));
        let mut slopes = vec![f64::NAN; self.n_bands * point.len()];
        let outcome = jacobian(&point, given, &mut slopes);
        let slopes = MatRef::from_row_major_slice(&slopes, self.n_bands, point.len());
        for (slopes, &column) in slopes.col_iter().zip(&self.columns) {
            if let Some(parameter) = (0..x.len()).find(|&i| self.prior.column(i) == column) {
                out.as_mut().col_mut(parameter).copy_from(slopes);
            }
        }
        Some(outcome)
    }
}
