//! The inverse and forward densities.

mod dense_formulas;
mod hard_inputs;
mod oracle;
mod queries;
mod reference;
mod unit_cube;

use gllim_core::faer::MatRef;

fn columns(values: &[f64], rows: usize) -> MatRef<'_, f64> {
    MatRef::from_column_major_slice(values, rows, values.len() / rows)
}

fn flat(matrix: MatRef<'_, f64>) -> Vec<f64> {
    vecmath::packed_columns(matrix).into_owned()
}

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    for (i, (found, expected)) in found.iter().zip(expected).enumerate() {
        let close = (found - expected).abs() <= tolerance * (1.0 + expected.abs());
        assert!(close, "value {i} is {found}, not {expected}");
    }
}
