//! Matrix views with one sample per column, as slices.

use std::borrow::Cow;

use faer::{MatMut, MatRef};

/// The columns end to end. They are copied only if they do not already lie that way in memory.
pub fn packed_columns(matrix: MatRef<'_, f64>) -> Cow<'_, [f64]> {
    let (rows, columns) = matrix.shape();
    if rows == 0 || columns == 0 {
        return Cow::Borrowed(&[]);
    }
    let rows_adjoin = rows == 1 || matrix.row_stride() == 1;
    let columns_adjoin = columns == 1 || matrix.col_stride() == rows as isize;
    if rows_adjoin && columns_adjoin {
        // SAFETY: with these strides the view's elements are exactly this range, which the view
        // guarantees to be initialised and unchanged for its lifetime.
        #[allow(unsafe_code)]
        return Cow::Borrowed(unsafe {
            std::slice::from_raw_parts(matrix.as_ptr(), rows * columns)
        });
    }
    let mut packed = vec![0.0; rows * columns];
    MatMut::from_column_major_slice_mut(&mut packed, rows, columns).copy_from(matrix);
    Cow::Owned(packed)
}

/// The `(row, column)` of the first NaN or infinity, going column by column.
pub fn first_non_finite_entry(matrix: MatRef<'_, f64>) -> Option<(usize, usize)> {
    const BLOCK_VALUES: usize = 1 << 14;
    let (rows, columns) = matrix.shape();
    let step = (BLOCK_VALUES / rows.max(1)).max(1);
    (0..columns).step_by(step).find_map(|start| {
        let block = packed_columns(matrix.subcols(start, step.min(columns - start)));
        crate::first_non_finite(&block).map(|at| (at % rows, start + at / rows))
    })
}
