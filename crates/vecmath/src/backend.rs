//! Fixed-width vectors built from pulp's native registers.

use std::ops::{Add, AddAssign, BitAnd, BitOr, Div, Mul, MulAssign, Neg, Not, Sub, SubAssign};

use pulp::cast;

use crate::elementary::{scale_by_bits, split_by_bits};
use crate::{LANES, LANES_F32, Mask, Simd, Vector};

type Square = [[f64; LANES]; LANES];

/// An instruction set that pulp has found on this machine.
#[derive(Clone, Copy, Debug)]
pub struct Backend<S>(pub(crate) S);

impl<S: Native> Backend<S> {
    /// Runs `kernel` with the instruction set enabled.
    #[inline(always)]
    pub fn enter<T>(self, kernel: impl FnOnce() -> T) -> T {
        struct Call<F>(F);
        impl<T, F: FnOnce() -> T> pulp::WithSimd for Call<F> {
            type Output = T;
            #[inline(always)]
            fn with_simd<S: pulp::Simd>(self, _: S) -> T {
                (self.0)()
            }
        }
        self.0.vectorize(Call(kernel))
    }
}

/// What pulp's generic trait lacks. The defaults suit any instruction set.
pub trait Native: pulp::Simd {
    const NATIVE_REGISTERS: usize;

    #[inline(always)]
    fn bits_f64(self, mask: Self::m64s) -> u32 {
        let ones = self.select_f64s(mask, self.splat_f64s(1.0), self.splat_f64s(0.0));
        non_zero_lanes::<f64>(bytemuck::cast_slice(&[ones]))
    }

    #[inline(always)]
    fn bits_f32(self, mask: Self::m32s) -> u32 {
        let ones = self.select_f32s(mask, self.splat_f32s(1.0), self.splat_f32s(0.0));
        non_zero_lanes::<f32>(bytemuck::cast_slice(&[ones]))
    }

    #[inline(always)]
    fn scale(self, x: Self::f64s, n: Self::f64s) -> Self::f64s {
        scale_by_bits(self, x, n)
    }

    #[inline(always)]
    fn split(self, x: Self::f64s) -> (Self::f64s, Self::f64s) {
        split_by_bits(self, x)
    }

    #[inline(always)]
    fn transpose(self, rows: Square) -> Square {
        let mut columns = rows;
        for (j, column) in columns.iter_mut().enumerate() {
            for (value, row) in column.iter_mut().zip(&rows) {
                *value = row[j];
            }
        }
        columns
    }
}

#[inline(always)]
fn non_zero_lanes<T: Default + PartialEq>(lanes: &[T]) -> u32 {
    let mut bits = 0;
    for (i, lane) in lanes.iter().enumerate() {
        bits |= u32::from(*lane != T::default()) << i;
    }
    bits
}

impl Native for pulp::Scalar {
    // The compiler packs two doubles into each of the sixteen baseline registers.
    const NATIVE_REGISTERS: usize = 32;

    #[inline(always)]
    fn bits_f64(self, mask: bool) -> u32 {
        mask.into()
    }

    #[inline(always)]
    fn bits_f32(self, mask: bool) -> u32 {
        mask.into()
    }
}

#[cfg(target_arch = "aarch64")]
impl Native for pulp::aarch64::Neon {
    const NATIVE_REGISTERS: usize = 32;
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{__m256d, __m512d};

    use pulp::cast;
    use pulp::x86::{V3, V4};

    use super::Square;

    impl super::Native for V3 {
        const NATIVE_REGISTERS: usize = 16;

        #[inline(always)]
        fn bits_f64(self, mask: Self::m64s) -> u32 {
            self.avx._mm256_movemask_pd(cast(mask)) as u32
        }

        #[inline(always)]
        fn bits_f32(self, mask: Self::m32s) -> u32 {
            self.avx._mm256_movemask_ps(cast(mask)) as u32
        }

        /// Quarter by quarter.
        #[inline(always)]
        fn transpose(self, rows: Square) -> Square {
            let (avx, rows): (_, [[__m256d; 2]; 8]) = (self.avx, bytemuck::cast(rows));
            let mut columns = rows;
            for down in 0..2 {
                for across in 0..2 {
                    let (rows, out) = (&rows[4 * down..], &mut columns[4 * across..]);
                    let [a, b] = [rows[0][across], rows[1][across]];
                    let [c, d] = [rows[2][across], rows[3][across]];
                    let even = [avx._mm256_unpacklo_pd(a, b), avx._mm256_unpacklo_pd(c, d)];
                    let odd = [avx._mm256_unpackhi_pd(a, b), avx._mm256_unpackhi_pd(c, d)];
                    out[0][down] = avx._mm256_permute2f128_pd::<0x20>(even[0], even[1]);
                    out[1][down] = avx._mm256_permute2f128_pd::<0x20>(odd[0], odd[1]);
                    out[2][down] = avx._mm256_permute2f128_pd::<0x31>(even[0], even[1]);
                    out[3][down] = avx._mm256_permute2f128_pd::<0x31>(odd[0], odd[1]);
                }
            }
            bytemuck::cast(columns)
        }
    }

    impl super::Native for V4 {
        const NATIVE_REGISTERS: usize = 32;

        #[inline(always)]
        fn bits_f64(self, mask: Self::m64s) -> u32 {
            mask.0.into()
        }

        #[inline(always)]
        fn bits_f32(self, mask: Self::m32s) -> u32 {
            mask.0.into()
        }

        #[inline(always)]
        fn scale(self, x: Self::f64s, n: Self::f64s) -> Self::f64s {
            cast(self.avx512f._mm512_scalef_pd(cast(x), cast(n)))
        }

        #[inline(always)]
        fn split(self, x: Self::f64s) -> (Self::f64s, Self::f64s) {
            let mantissa = self.avx512f._mm512_getmant_pd::<0, 0>(cast(x));
            (cast(mantissa), cast(self.avx512f._mm512_getexp_pd(cast(x))))
        }

        /// Interleaves neighbouring rows, and then twice sorts pairs of lanes into even and odd.
        #[inline(always)]
        fn transpose(self, rows: Square) -> Square {
            let (avx, rows): (_, [__m512d; 8]) = (self.avx512f, bytemuck::cast(rows));
            let (mut pairs, mut fours, mut columns) = (rows, rows, rows);
            for i in [0, 2, 4, 6] {
                pairs[i] = avx._mm512_unpacklo_pd(rows[i], rows[i + 1]);
                pairs[i + 1] = avx._mm512_unpackhi_pd(rows[i], rows[i + 1]);
            }
            for i in [0, 1, 4, 5] {
                fours[i] = avx._mm512_shuffle_f64x2::<0x88>(pairs[i], pairs[i + 2]);
                fours[i + 2] = avx._mm512_shuffle_f64x2::<0xdd>(pairs[i], pairs[i + 2]);
            }
            for i in 0..4 {
                columns[i] = avx._mm512_shuffle_f64x2::<0x88>(fours[i], fours[i + 4]);
                columns[i + 4] = avx._mm512_shuffle_f64x2::<0xdd>(fours[i], fours[i + 4]);
            }
            bytemuck::cast(columns)
        }
    }
}

/// An array with `$value` for each listed register `$i`.
///
/// A loop here would be copied into every operation of every kernel before it is unrolled, which
/// doubles the time that kernels take to compile. For the same reason no operation is generic.
macro_rules! each {
    ([$($index:literal)+], |$i:ident| $value:expr) => {
        [$({
            const $i: usize = $index;
            $value
        }),+]
    };
}

macro_rules! binary {
    ($Out:ident, $registers:tt: $($method:ident = $native:ident),+) => {$(
        #[inline(always)]
        fn $method(self, other: Self) -> $Out {
            $Out(self.0, each!($registers, |I| self.0.$native(self.1[I], other.1[I])))
        }
    )+};
}

macro_rules! unary {
    ($registers:tt: $($method:ident = $native:ident),+) => {$(
        #[inline(always)]
        fn $method(self) -> Self {
            Self(self.0, each!($registers, |I| self.0.$native(self.1[I])))
        }
    )+};
}

macro_rules! reduction {
    ($T:ty, [$first:literal $($rest:literal)*]: $method:ident = $combine:ident then $reduce:ident) => {
        #[inline(always)]
        fn $method(self) -> $T {
            let total = self.1[$first];
            $(let total = self.0.$combine(total, self.1[$rest]);)*
            self.0.$reduce(total)
        }
    };
}

macro_rules! arithmetic {
    (
        $V:ident, $T:ty, $registers:tt, $splat:ident:
        $($Op:ident::$op:ident = $native:ident $(& $Assign:ident::$assign:ident)?),+
    ) => {$(
        impl $Op for $V {
            type Output = Self;
            binary!($V, $registers: $op = $native);
        }

        impl $Op<$T> for $V {
            type Output = Self;
            #[inline(always)]
            fn $op(self, scalar: $T) -> Self {
                let scalar = self.0.$splat(scalar);
                Self(self.0, each!($registers, |I| self.0.$native(self.1[I], scalar)))
            }
        }

        $(impl $Assign for $V {
            #[inline(always)]
            fn $assign(&mut self, other: Self) {
                *self = $Op::$op(*self, other);
            }
        })?
    )+};
}

macro_rules! vector {
    (
        $S:ty, $R:literal, $registers:tt, $V:ident, $M:ident, $T:ty, $N:ident, $register:ident, $mask:ident;
        $splat:ident, $add:ident, $sub:ident, $mul:ident, $div:ident, $neg:ident, $mul_add:ident,
        $min:ident, $max:ident, $abs:ident, $sqrt:ident, $lt:ident, $le:ident, $eq:ident,
        $select:ident, $sum:ident, $smallest:ident, $largest:ident, $store:ident,
        $and:ident, $or:ident, $not:ident, $bits:ident
    ) => {
        #[derive(Clone, Copy)]
        pub struct $V($S, [<$S as pulp::Simd>::$register; $R]);

        #[derive(Clone, Copy)]
        pub struct $M($S, [<$S as pulp::Simd>::$mask; $R]);

        arithmetic!($V, $T, $registers, $splat:
            Add::add = $add & AddAssign::add_assign,
            Sub::sub = $sub & SubAssign::sub_assign,
            Mul::mul = $mul & MulAssign::mul_assign,
            Div::div = $div
        );

        impl Neg for $V {
            type Output = Self;
            unary!($registers: neg = $neg);
        }

        impl Vector<$T, $N> for $V {
            type Mask = $M;

            binary!($V, $registers: min = $min, max = $max);
            binary!($M, $registers: lt = $lt, le = $le, eq = $eq);
            unary!($registers: abs = $abs, sqrt = $sqrt);
            reduction!($T, $registers: sum = $add then $sum);
            reduction!($T, $registers: smallest = $min then $smallest);
            reduction!($T, $registers: largest = $max then $largest);

            #[inline(always)]
            fn mul_add(self, factor: Self, addend: Self) -> Self {
                Self(self.0, each!($registers, |I| self.0.$mul_add(self.1[I], factor.1[I], addend.1[I])))
            }

            #[inline(always)]
            fn keep(self, mask: Self::Mask, otherwise: Self) -> Self {
                Self(self.0, each!($registers, |I| self.0.$select(mask.1[I], self.1[I], otherwise.1[I])))
            }

            #[inline(always)]
            fn to_array(self) -> [$T; $N] {
                cast!(self.1)
            }

            #[inline(always)]
            fn store_partial(self, out: &mut [$T]) {
                if out.len() >= $N {
                    return self.store(out);
                }
                for (chunk, part) in out.chunks_mut($N / $R).zip(self.1) {
                    self.0.$store(chunk, part);
                }
            }
        }

        impl BitAnd for $M {
            type Output = Self;
            binary!($M, $registers: bitand = $and);
        }

        impl BitOr for $M {
            type Output = Self;
            binary!($M, $registers: bitor = $or);
        }

        impl Not for $M {
            type Output = Self;
            unary!($registers: not = $not);
        }

        impl Mask for $M {
            #[inline(always)]
            fn bits(self) -> u32 {
                let mut bits = 0;
                each!($registers, |I| bits |= self.0.$bits(self.1[I]) << (I * $N / $R));
                bits
            }
        }
    };
}

/// The vectors of one instruction set, given the registers of its doubles and of its singles.
macro_rules! backend {
    ($module:ident: $S:ty, $R:literal = $doubles:tt, $Q:literal = $singles:tt) => {
        // For plain arrays, a cast changes nothing.
        #[allow(clippy::useless_transmute)]
        mod $module {
            use pulp::Simd as _;

            use super::*;

            vector! {
                $S, $R, $doubles, Doubles, DoublesMask, f64, LANES, f64s, m64s;
                splat_f64s, add_f64s, sub_f64s, mul_f64s, div_f64s, neg_f64s, mul_add_e_f64s,
                min_f64s, max_f64s, abs_f64s, sqrt_f64s,
                less_than_f64s, less_than_or_equal_f64s, equal_f64s,
                select_f64s, reduce_sum_f64s, reduce_min_f64s, reduce_max_f64s, partial_store_f64s,
                and_m64s, or_m64s, not_m64s, bits_f64
            }

            vector! {
                $S, $Q, $singles, Singles, SinglesMask, f32, LANES_F32, f32s, m32s;
                splat_f32s, add_f32s, sub_f32s, mul_f32s, div_f32s, neg_f32s, mul_add_e_f32s,
                min_f32s, max_f32s, abs_f32s, sqrt_f32s,
                less_than_f32s, less_than_or_equal_f32s, equal_f32s,
                select_f32s, reduce_sum_f32s, reduce_min_f32s, reduce_max_f32s, partial_store_f32s,
                and_m32s, or_m32s, not_m32s, bits_f32
            }

            impl Simd for Backend<$S> {
                type F64 = Doubles;
                type F32 = Singles;
                const REGISTERS: usize = <$S>::NATIVE_REGISTERS / $R;

                #[inline(always)]
                fn vector(self, values: [f64; LANES]) -> Doubles {
                    Doubles(self.0, cast!(values))
                }

                #[inline(always)]
                fn vector_f32(self, values: [f32; LANES_F32]) -> Singles {
                    Singles(self.0, cast!(values))
                }

                #[inline(always)]
                fn splat(self, value: f64) -> Doubles {
                    let part = self.0.splat_f64s(value);
                    Doubles(self.0, each!($doubles, |_I| part))
                }

                #[inline(always)]
                fn splat_f32(self, value: f32) -> Singles {
                    let part = self.0.splat_f32s(value);
                    Singles(self.0, each!($singles, |_I| part))
                }

                #[inline(always)]
                fn load_partial(self, values: &[f64], fill: f64) -> Doubles {
                    if values.len() >= LANES {
                        return self.load(values);
                    }
                    let from = |first: usize| &values[values.len().min(first)..];
                    let parts = each!($doubles, |I| self.0.partial_load_f64s(from(I * LANES / $R)));
                    let lane = self.vector([0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);
                    let present = lane.lt(self.splat(values.len() as f64));
                    Doubles(self.0, parts).keep(present, self.splat(fill))
                }

                #[inline(always)]
                fn scale(self, x: Doubles, n: Doubles) -> Doubles {
                    Doubles(self.0, each!($doubles, |I| self.0.scale(x.1[I], n.1[I])))
                }

                #[inline(always)]
                fn split(self, x: Doubles) -> (Doubles, Doubles) {
                    let parts = each!($doubles, |I| self.0.split(x.1[I]));
                    (
                        Doubles(self.0, each!($doubles, |I| parts[I].0)),
                        Doubles(self.0, each!($doubles, |I| parts[I].1)),
                    )
                }

                #[inline(always)]
                fn transpose(self, rows: Square) -> Square {
                    self.0.transpose(rows)
                }
            }
        }
    };
}

#[cfg(target_arch = "x86_64")]
backend!(avx512: pulp::x86::V4, 1 = [0], 1 = [0]);
#[cfg(target_arch = "x86_64")]
backend!(avx2: pulp::x86::V3, 2 = [0 1], 2 = [0 1]);
#[cfg(target_arch = "aarch64")]
backend!(neon: pulp::aarch64::Neon, 4 = [0 1 2 3], 4 = [0 1 2 3]);
backend!(portable: pulp::Scalar, 8 = [0 1 2 3 4 5 6 7], 16 = [0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15]);
