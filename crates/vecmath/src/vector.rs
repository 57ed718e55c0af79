//! The vector types that kernels are written against.

use std::ops::{Add, AddAssign, BitAnd, BitOr, Div, Mul, MulAssign, Neg, Not, Sub, SubAssign};

/// The number of values in a [`Simd::F64`], on every instruction set.
pub const LANES: usize = 8;
/// The number of values in a [`Simd::F32`], on every instruction set.
pub const LANES_F32: usize = 16;

/// `len` rounded up to a whole number of `f64` vectors.
#[inline]
pub const fn padded(len: usize) -> usize {
    len.next_multiple_of(LANES)
}

/// Proof that an instruction set is present, and the maker of its vectors.
pub trait Simd: Copy + Send + Sync + 'static {
    /// [`LANES`] doubles.
    type F64: Vector<f64, LANES>;
    /// [`LANES_F32`] singles.
    type F32: Vector<f32, LANES_F32>;
    /// How many vectors fit in the registers: size a kernel's tile by it.
    const REGISTERS: usize;

    /// A vector of these values.
    fn vector(self, values: [f64; LANES]) -> Self::F64;
    /// A single-precision vector of these values.
    fn vector_f32(self, values: [f32; LANES_F32]) -> Self::F32;
    /// `value` in every lane.
    fn splat(self, value: f64) -> Self::F64;
    /// `value` in every single-precision lane.
    fn splat_f32(self, value: f32) -> Self::F32;
    /// Up to [`LANES`] leading values, and `fill` in the lanes past the slice's end.
    fn load_partial(self, values: &[f64], fill: f64) -> Self::F64;
    /// `x · 2^n`, for `x` near 1 and whole `n` of magnitude under 2,000.
    fn scale(self, x: Self::F64, n: Self::F64) -> Self::F64;
    /// `(m, e)` with `x = m · 2^e` and `m` in [1, 2), for finite `x > 0`.
    fn split(self, x: Self::F64) -> (Self::F64, Self::F64);
    /// The columns of a square of values, from its rows.
    fn transpose(self, rows: [[f64; LANES]; LANES]) -> [[f64; LANES]; LANES];

    /// Zero in every lane.
    #[inline(always)]
    fn zero(self) -> Self::F64 {
        self.splat(0.0)
    }

    /// The first [`LANES`] values. Panics if there are fewer.
    #[inline(always)]
    fn load(self, values: &[f64]) -> Self::F64 {
        self.vector(*values.first_chunk().expect("a whole vector"))
    }

    /// The first [`LANES_F32`] values. Panics if there are fewer.
    #[inline(always)]
    fn load_f32(self, values: &[f32]) -> Self::F32 {
        self.vector_f32(*values.first_chunk().expect("a whole vector"))
    }
}

/// `N` values of type `T`, operated on lane by lane. A scalar on the right applies to every lane.
pub trait Vector<T: Copy, const N: usize>:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Add<T, Output = Self>
    + Sub<T, Output = Self>
    + Mul<T, Output = Self>
    + Div<T, Output = Self>
    + Neg<Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
{
    /// The result of a comparison.
    type Mask: Mask;

    /// `self * factor + addend`, fused where the instruction set can.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// The smaller value; either one if a lane holds NaN.
    fn min(self, other: Self) -> Self;
    /// The larger value; either one if a lane holds NaN.
    fn max(self, other: Self) -> Self;
    /// The absolute value.
    fn abs(self) -> Self;
    /// The square root.
    fn sqrt(self) -> Self;
    /// Lanes where `self < other`.
    fn lt(self, other: Self) -> Self::Mask;
    /// Lanes where `self <= other`.
    fn le(self, other: Self) -> Self::Mask;
    /// Lanes where `self == other`.
    fn eq(self, other: Self) -> Self::Mask;
    /// `self` in the lanes of `mask`, and `otherwise` in the rest.
    fn keep(self, mask: Self::Mask, otherwise: Self) -> Self;
    /// The sum of the lanes.
    fn sum(self) -> T;
    /// The smallest lane.
    fn smallest(self) -> T;
    /// The largest lane.
    fn largest(self) -> T;
    /// The lanes, in order.
    fn to_array(self) -> [T; N];
    /// Writes as many leading lanes as `out` has room for.
    fn store_partial(self, out: &mut [T]);

    /// `minuend - self * factor`, fused where the instruction set can.
    #[inline(always)]
    fn neg_mul_add(self, factor: Self, minuend: Self) -> Self {
        (-self).mul_add(factor, minuend)
    }

    /// Writes the lanes to the start of `out`. Panics if it is too short.
    #[inline(always)]
    fn store(self, out: &mut [T]) {
        *out.first_chunk_mut().expect("a whole vector") = self.to_array();
    }
}

/// One truth value per lane.
pub trait Mask: Copy + BitAnd<Output = Self> + BitOr<Output = Self> + Not<Output = Self> {
    /// Bit `i` is lane `i`.
    fn bits(self) -> u32;

    /// Whether any lane is true.
    #[inline(always)]
    fn any(self) -> bool {
        self.bits() != 0
    }
}
