//! Whole kernel matrices: checked, and made on every thread.

use faer::{Mat, MatMut, MatRef};
use run_control::{Observer, Silent, Stage, for_each_chunk};
use vecmath::{LANES, Simd, with_simd};

use crate::{Kernel, KernelError, check_points};

/// The side of a symmetric matrix's tiles, which stay in cache until they are mirrored.
const SIDE: usize = 128;
/// The most coordinates along the long side of a narrow tile, so that its points stay in cache.
const TILE_COORDINATES: usize = 1 << 13;
/// The entries in a tile of any other matrix.
const TILE_VALUES: usize = 1 << 16;

/// The matrix of k(aᵢ, bⱼ).
pub fn matrix(
    kernel: &dyn Kernel,
    a: MatRef<'_, f64>,
    b: MatRef<'_, f64>,
) -> Result<Mat<f64>, KernelError> {
    let mut out = zero_matrix(a.ncols(), b.ncols())?;
    fill_matrix(kernel, a, b, out.as_mut(), &Silent)?;
    Ok(out)
}

/// Writes `out[(i, j)]` = k(aᵢ, bⱼ). Panics if `out` has another shape.
pub fn fill_matrix(
    kernel: &dyn Kernel,
    a: MatRef<'_, f64>,
    b: MatRef<'_, f64>,
    out: MatMut<'_, f64>,
    observer: &dyn Observer,
) -> Result<(), KernelError> {
    assert_eq!(out.shape(), (a.ncols(), b.ncols()));
    let layout = |points: MatRef<'_, f64>| {
        (
            points.as_ptr(),
            points.shape(),
            points.row_stride(),
            points.col_stride(),
        )
    };
    let symmetric = layout(a) == layout(b);
    check_points(a)?;
    if !symmetric {
        check_points(b)?;
    }
    if a.nrows() != b.nrows() {
        return Err(KernelError::Dimension {
            expected: a.nrows(),
            found: b.nrows(),
        });
    }
    kernel.check_dimension(a.nrows())?;

    let (a, b, out) = if out.row_stride() == 1 {
        (a, b, out)
    } else {
        (b, a, out.transpose_mut())
    };
    let (rows, columns) = out.shape();
    let longest = vecmath::padded(TILE_COORDINATES / a.nrows()).max(SIDE);
    let [height, width] = if symmetric {
        [SIDE; 2]
    } else {
        let width = (TILE_VALUES / rows.max(1)).clamp(SIDE, longest);
        let height = TILE_VALUES / columns.clamp(1, width);
        [
            if columns < SIDE {
                height.min(longest)
            } else {
                height
            },
            width,
        ]
    };
    // With few columns, preparing is much of the work, so each tile does its own share.
    let prepared = (columns > SIDE && rows >= SIDE).then(|| kernel.prepare(a));

    let mut tiles = cut(out, height, width, symmetric);
    let stage = Stage::begin(observer, "kernel matrix", tiles.len())?;
    Ok(for_each_chunk(&mut tiles, 1, |_, tile| {
        let Tile {
            top,
            left,
            out,
            mirror,
        } = &mut tile[0];
        let others = b.subcols(*left, out.ncols());
        match &prepared {
            Some(prepared) => prepared.block(*top, others, out.as_mut()),
            None => kernel.block(a.subcols(*top, out.nrows()), others, out.as_mut()),
        }
        if let Some(mirror) = mirror {
            copy_transposed(out.as_ref(), mirror.as_mut());
        }
        stage.advance(1)
    })?)
}

/// One piece of parallel work.
struct Tile<'a> {
    top: usize,
    left: usize,
    out: MatMut<'a, f64>,
    /// Where its transpose belongs, in a symmetric matrix.
    mirror: Option<MatMut<'a, f64>>,
}

/// The tiles of a matrix; of a symmetric one, only those on and under the diagonal.
fn cut(mut rest: MatMut<'_, f64>, height: usize, width: usize, symmetric: bool) -> Vec<Tile<'_>> {
    let (mut tiles, mut left) = (Vec::new(), 0);
    while rest.ncols() > 0 {
        let columns = width.min(rest.ncols());
        let (band, later) = rest.split_at_col_mut(columns);
        let (beside, later) = later.split_at_row_mut(if symmetric { columns } else { 0 });
        let mut mirrors = bands(beside.transpose_mut(), height)
            .into_iter()
            .filter(|_| symmetric);
        for (i, out) in bands(band, height).into_iter().enumerate() {
            let top = i * height + if symmetric { left } else { 0 };
            let mirror = if i > 0 {
                mirrors.next().map(MatMut::transpose_mut)
            } else {
                None
            };
            tiles.push(Tile {
                top,
                left,
                out,
                mirror,
            });
        }
        (rest, left) = (later, left + columns);
    }
    tiles
}

fn bands(mut rest: MatMut<'_, f64>, height: usize) -> Vec<MatMut<'_, f64>> {
    let mut bands = Vec::new();
    while rest.nrows() > 0 {
        let rows = height.min(rest.nrows());
        let (band, below) = rest.split_at_row_mut(rows);
        bands.push(band);
        rest = below;
    }
    bands
}

/// Goes by squares, so that each read and each write is a whole vector.
fn copy_transposed(from: MatRef<'_, f64>, mut to: MatMut<'_, f64>) {
    let (Some(source), Some(target), 0, 0) = (
        from.try_as_col_major(),
        to.as_mut().try_as_col_major_mut(),
        from.nrows() % LANES,
        from.ncols() % LANES,
    ) else {
        return to.copy_from(from.transpose());
    };
    let sources = Vec::from_iter(
        source
            .col_iter()
            .map(|column| column.as_slice().as_chunks().0),
    );
    let targets = target.col_iter_mut();
    let mut targets = Vec::from_iter(targets.map(|column| column.as_slice_mut().as_chunks_mut().0));
    with_simd!(
        |simd| for (i, targets) in targets.chunks_mut(LANES).enumerate() {
            for (j, sources) in sources.chunks_exact(LANES).enumerate() {
                let mut square = [[0.0; LANES]; LANES];
                for (line, source) in square.iter_mut().zip(sources) {
                    *line = source[i];
                }
                for (target, line) in targets.iter_mut().zip(simd.transpose(square)) {
                    target[j] = line;
                }
            }
        }
    );
}

/// A matrix of zeros, or an error when there is no memory for it.
pub fn zero_matrix(rows: usize, columns: usize) -> Result<Mat<f64>, KernelError> {
    vecmath::try_zero_matrix(rows, columns).ok_or(KernelError::TooLarge { rows, columns })
}
