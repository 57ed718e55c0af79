//! NumPy arrays in and out. A C-ordered (N, D) array is the memory of a (D, N) matrix.

use faer::MatRef;
use numpy::{PyArray1, PyArrayDyn, PyArrayMethods, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::failure::{Failure, Outcome};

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

/// A copy of the columns, as rows.
pub fn rows_of<'py>(py: Python<'py>, matrix: MatRef<'_, f64>) -> Outcome<Array<'py>> {
    let values = vecmath::packed_columns(matrix).into_owned();
    array(py, values, &[matrix.ncols(), matrix.nrows()])
}
