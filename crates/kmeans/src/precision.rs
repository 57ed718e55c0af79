//! Code that runs in either single or double precision.

use vecmath::{LANES, LANES_F32, Simd, Vector};

/// A type of number, of which `N` make a vector.
pub(crate) trait Precision<const N: usize>: Copy + Into<f64> + Send + Sync {
    type Lanes<S: Simd>: Vector<Self, N>;

    fn rounded(value: f64) -> Self;
    fn splat<S: Simd>(self, simd: S) -> Self::Lanes<S>;
    fn vector<S: Simd>(simd: S, values: [Self; N]) -> Self::Lanes<S>;
}

macro_rules! precision {
    ($number:ty, $count:ident, $lanes:ident, $splat:ident, $vector:ident) => {
        impl Precision<$count> for $number {
            type Lanes<S: Simd> = S::$lanes;

            #[inline(always)]
            fn rounded(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn splat<S: Simd>(self, simd: S) -> S::$lanes {
                simd.$splat(self)
            }

            #[inline(always)]
            fn vector<S: Simd>(simd: S, values: [Self; $count]) -> S::$lanes {
                simd.$vector(values)
            }
        }
    };
}
precision!(f32, LANES_F32, F32, splat_f32, vector_f32);
precision!(f64, LANES, F64, splat, vector);
