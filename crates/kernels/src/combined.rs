//! Sums and products of kernels.

use faer::{Mat, MatMut, MatRef, unzip, zip};

use crate::{Kernel, KernelError, Prepared, Product, Sum};

/// The methods that sums and products share, with `$operation` joining the two kernels' values.
macro_rules! joined_by {
    ($operation:expr) => {
        fn value(&self, a: &[f64], b: &[f64]) -> f64 {
            $operation.apply(self.0.value(a, b), self.1.value(a, b))
        }

        fn diagonal(&self, points: MatRef<'_, f64>, out: &mut [f64]) {
            let mut second = vec![0.0; out.len()];
            self.0.diagonal(points, out);
            self.1.diagonal(points, &mut second);
            for (first, second) in out.iter_mut().zip(second) {
                *first = $operation.apply(*first, second);
            }
        }

        fn prepare(&self, points: MatRef<'_, f64>) -> Box<dyn Prepared + '_> {
            Box::new(Joined {
                parts: [self.0.prepare(points), self.1.prepare(points)],
                operation: $operation,
            })
        }

        fn check_dimension(&self, dimension: usize) -> Result<(), KernelError> {
            self.0.check_dimension(dimension)?;
            self.1.check_dimension(dimension)
        }
    };
}

impl<A: Kernel, B: Kernel> Kernel for Sum<A, B> {
    joined_by!(Operation::Add);
}

impl<A: Kernel, B: Kernel> Kernel for Product<A, B> {
    joined_by!(Operation::Multiply);

    fn is_separable(&self) -> bool {
        self.0.is_separable() && self.1.is_separable()
    }
}

#[derive(Clone, Copy)]
enum Operation {
    Add,
    Multiply,
}

impl Operation {
    #[inline(always)]
    fn apply(self, first: f64, second: f64) -> f64 {
        match self {
            Self::Add => first + second,
            Self::Multiply => first * second,
        }
    }
}

struct Joined<'a> {
    parts: [Box<dyn Prepared + 'a>; 2],
    operation: Operation,
}

impl Prepared for Joined<'_> {
    fn block(&self, first: usize, others: MatRef<'_, f64>, mut out: MatMut<'_, f64>) {
        const TILE_ROWS: usize = 512;
        const TILE_COLUMNS: usize = 32;
        let (rows, columns) = out.shape();
        let operation = self.operation;
        let mut scratch = Mat::zeros(rows.min(TILE_ROWS), columns.min(TILE_COLUMNS));
        for top in (0..rows).step_by(TILE_ROWS) {
            for left in (0..columns).step_by(TILE_COLUMNS) {
                let (height, width) = (TILE_ROWS.min(rows - top), TILE_COLUMNS.min(columns - left));
                let others = others.subcols(left, width);
                let mut tile = out.as_mut().submatrix_mut(top, left, height, width);
                let mut second = scratch.as_mut().submatrix_mut(0, 0, height, width);
                self.parts[0].block(first + top, others, tile.as_mut());
                self.parts[1].block(first + top, others, second.as_mut());
                zip!(tile, second).for_each(|unzip!(a, b)| *a = operation.apply(*a, *b));
            }
        }
    }
}
