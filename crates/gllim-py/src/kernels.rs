//! Kernels and their matrices.

use faer::{MatMut, MatRef};
use gllim::kernels::{self, AnyKernel, Kernel as _, KernelError, Lengthscale};
use gllim::select::{KernelFamily, KernelSettings};
use pyo3::prelude::*;

use crate::arrays::{Array, Rows, array, columns};
use crate::failure::Outcome;
use crate::run::{self, Caller};

/// Roughly the operations in one kernel value, apart from its distance.
const PROFILE_COST: usize = 8;

/// Any combination of the built-in kernels.
#[pyclass(frozen, eq, module = "gllim._native")]
#[derive(PartialEq)]
pub struct Kernel(pub AnyKernel);

impl Kernel {
    fn checked(kernel: impl Into<AnyKernel>) -> Outcome<Self> {
        let kernel = kernel.into();
        if kernel.parts() > AnyKernel::MAX_PARTS {
            return Err(KernelError::TooManyParts.into());
        }
        Ok(Self(kernel))
    }
}

#[pymethods]
impl Kernel {
    #[new]
    fn new(
        family: &str,
        lengthscale: Vec<f64>,
        variance: f64,
        alpha: Option<f64>,
    ) -> Outcome<Self> {
        let settings = KernelSettings {
            family: family.parse()?,
            lengthscale,
            variance: Some(variance),
            alpha,
        };
        Self::checked(settings.build(MatRef::from_column_major_slice(&[], 1, 0))?)
    }

    fn scaled(&self, lengthscale: Vec<f64>, variance: f64) -> Outcome<Self> {
        let kernel = match lengthscale[..] {
            [1.0] => self.0.clone(),
            [shared] => self.0.clone().with_lengthscale(shared)?.into(),
            _ => self.0.clone().with_lengthscales(lengthscale)?.into(),
        };
        match variance {
            1.0 => Self::checked(kernel),
            _ => Self::checked(kernel.with_variance(variance)?),
        }
    }

    fn plus(&self, other: &Self) -> Outcome<Self> {
        Self::checked(self.0.clone().plus(other.0.clone()))
    }

    fn times(&self, other: &Self) -> Outcome<Self> {
        Self::checked(self.0.clone().times(other.0.clone()))
    }

    /// Its outermost part: a name, that part's numbers, and the kernels inside it.
    fn outermost(&self) -> (&'static str, Vec<f64>, Vec<Self>) {
        let base = |family: KernelFamily, numbers| (family.name(), numbers, Vec::new());
        let inside = |parts: &[&AnyKernel]| parts.iter().map(|&part| Self(part.clone())).collect();
        match &self.0 {
            AnyKernel::SqExponential => base(KernelFamily::SqExponential, vec![]),
            AnyKernel::Matern12 => base(KernelFamily::Matern12, vec![]),
            AnyKernel::Matern32 => base(KernelFamily::Matern32, vec![]),
            AnyKernel::Matern52 => base(KernelFamily::Matern52, vec![]),
            AnyKernel::RationalQuadratic(kernel) => {
                base(KernelFamily::RationalQuadratic, vec![kernel.alpha()])
            }
            AnyKernel::WithLengthscale(wrapped) => {
                let values = Lengthscale::values(wrapped.lengthscale()).to_vec();
                ("lengthscale", values, inside(&[wrapped.kernel()]))
            }
            AnyKernel::WithVariance(wrapped) => (
                "variance",
                vec![wrapped.variance()],
                inside(&[wrapped.kernel()]),
            ),
            AnyKernel::Sum(sum) => ("sum", vec![], inside(&[&sum.0, &sum.1])),
            AnyKernel::Product(product) => ("product", vec![], inside(&[&product.0, &product.1])),
        }
    }

    fn is_separable(&self) -> bool {
        self.0.is_separable()
    }

    fn matrix<'py>(&self, py: Python<'py>, a: Rows<'py>, b: Rows<'py>) -> Outcome<Array<'py>> {
        let (a, b) = (columns(&a)?, columns(&b)?);
        filled_matrix(py, [a.ncols(), b.ncols()], a.nrows(), |out, caller| {
            Ok(kernels::fill_matrix(&self.0, a, b, out, caller)?)
        })
    }

    fn diagonal<'py>(&self, py: Python<'py>, x: Rows<'py>) -> Outcome<Array<'py>> {
        let points = columns(&x)?;
        kernels::check_points(points)?;
        self.0.check_dimension(points.nrows())?;
        let mut values = vec![0.0; points.ncols()];
        self.0.diagonal(points, &mut values);
        array(py, values, &[points.ncols()])
    }
}

/// A new array of kernel values in this dimension, which `fill` writes with the GIL released.
pub fn filled_matrix<'py>(
    py: Python<'py>,
    [rows, columns]: [usize; 2],
    dimension: usize,
    fill: impl FnOnce(MatMut<'_, f64>, &Caller) -> Outcome<()> + Send,
) -> Outcome<Array<'py>> {
    let values = rows.checked_mul(columns).and_then(vecmath::try_zero_vec);
    let mut values = values.ok_or(KernelError::TooLarge { rows, columns })?;
    let cost = values.len().saturating_mul(dimension + PROFILE_COST);
    let out = MatMut::from_column_major_slice_mut(&mut values, columns, rows).transpose_mut();
    run::sized(py, cost, |caller| fill(out, caller))?;
    array(py, values, &[rows, columns])
}

#[pyfunction]
fn median_distance(py: Python<'_>, x: Rows<'_>) -> Outcome<f64> {
    let points = columns(&x)?;
    Ok(py.detach(|| kernels::median_distance(points))?)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Kernel>()?;
    module.add_function(wrap_pyfunction!(median_distance, module)?)
}
