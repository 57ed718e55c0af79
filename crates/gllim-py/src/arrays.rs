//! NumPy arrays in and out. A C-ordered (N, D) array is the memory of a (D, N) matrix.

use std::borrow::Cow;

use faer::MatRef;
use gllim::gllim_core::Noise;
use numpy::{
    PyArray1, PyArrayDyn, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArray,
    PyUntypedArrayMethods,
};
use pyo3::prelude::*;
use run_control::Observer;

use crate::failure::{Failure, Outcome};
use crate::run;

/// An argument with one sample per row, as `gllim._arrays.as_rows` makes it.
pub type Rows<'py> = PyReadonlyArray2<'py, f64>;

/// A result of any shape.
pub type Array<'py> = Bound<'py, PyArrayDyn<f64>>;

/// The same memory, with one sample per column.
pub fn columns<'a>(rows: &'a Rows<'_>) -> Outcome<MatRef<'a, f64>> {
    if !rows.is_c_contiguous() {
        return Err(Failure::value("the array must be in C order"));
    }
    let (count, width) = (rows.shape()[0], rows.shape()[1]);
    Ok(MatRef::from_column_major_slice(
        rows.as_slice()?,
        width,
        count,
    ))
}

/// Hands row-major values to NumPy, without a copy.
pub fn array<'py>(py: Python<'py>, values: Vec<f64>, shape: &[usize]) -> Outcome<Array<'py>> {
    Ok(PyArray1::from_vec(py, values).reshape(shape)?)
}

/// A copy of row-major values, in memory of NumPy's, which has huge pages when it is large.
pub fn copy_of<'py>(py: Python<'py>, values: &[f64], shape: &[usize]) -> Outcome<Array<'py>> {
    Ok(PyArray1::from_slice(py, values).reshape(shape)?)
}

/// A copy of the columns, as rows.
pub fn rows_of<'py>(py: Python<'py>, matrix: MatRef<'_, f64>) -> Outcome<Array<'py>> {
    let shape = [matrix.ncols(), matrix.nrows()];
    match vecmath::packed_columns(matrix) {
        Cow::Borrowed(values) => copy_of(py, values, &shape),
        Cow::Owned(values) => array(py, values, &shape),
    }
}

/// Room for an array, or an error where the allocation would abort.
pub fn zeros(shape: &[usize]) -> Outcome<Vec<f64>> {
    let len = shape.iter().fold(1, |len, n| n.saturating_mul(len));
    vecmath::try_zero_vec(len).ok_or_else(|| {
        Failure::value(format!(
            "an array of shape {shape:?} does not fit in memory"
        ))
    })
}

/// An array whose first axis is filled in parallel: `fill(row, out)` writes one row.
pub fn by_rows<'py>(
    py: Python<'py>,
    shape: &[usize],
    row_cost: usize,
    fill: impl Fn(usize, &mut [f64]) -> Outcome<()> + Sync,
) -> Outcome<Array<'py>> {
    let mut values = zeros(shape)?;
    let width = values.len() / shape[0].max(1);
    let block_rows = (1 << 16) / row_cost.max(1) + 1;
    run::sized(py, row_cost.saturating_mul(shape[0]), |caller| {
        run_control::for_each_chunk(&mut values, block_rows * width, |block, out| {
            caller.check()?;
            let mut rows = out.chunks_exact_mut(width.max(1)).zip(block * block_rows..);
            rows.try_for_each(|(out, row)| fill(row, out))
        })
    })?;
    array(py, values, shape)
}

/// The distinct strings among many, and the place of each of the many among them.
pub type Labels<'py> = (Vec<&'static str>, Bound<'py, PyArray1<u8>>);

pub fn labels<'py>(py: Python<'py>, labels: impl Iterator<Item = &'static str>) -> Labels<'py> {
    let mut distinct = Vec::new();
    let code = |label| {
        let known = distinct.iter().position(|known| *known == label);
        known.unwrap_or_else(|| {
            distinct.push(label);
            distinct.len() - 1
        }) as u8
    };
    let codes = PyArray1::from_iter(py, labels.map(code));
    (distinct, codes)
}

/// Standard deviations, as `gllim._arrays.as_noise` makes them.
pub enum Sds<'py> {
    None,
    Uniform(f64),
    PerBand(PyReadonlyArray1<'py, f64>),
    PerRow(Rows<'py>),
}

impl<'py> FromPyObject<'_, 'py> for Sds<'py> {
    type Error = PyErr;

    fn extract(noise: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Ok(match noise.cast::<PyUntypedArray>() {
            Ok(array) if array.ndim() == 1 => Self::PerBand(noise.extract()?),
            Ok(_) => Self::PerRow(noise.extract()?),
            Err(_) => (noise.extract::<Option<f64>>()?).map_or(Self::None, Self::Uniform),
        })
    }
}

impl Sds<'_> {
    pub fn noise(&self) -> Outcome<Noise<'_>> {
        Ok(match self {
            Self::None => Noise::None,
            Self::Uniform(sd) => Noise::Uniform(*sd),
            Self::PerBand(sds) => Noise::PerBand(sds.as_slice()?),
            Self::PerRow(sds) => Noise::PerObservation(columns(sds)?),
        })
    }
}
