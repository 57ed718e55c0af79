//! Choosing the instruction set at run time.

use std::sync::LazyLock;

use crate::backend::Backend;

/// An instruction set that this machine can run.
#[derive(Clone, Copy, Debug)]
pub enum Isa {
    /// AVX-512.
    #[cfg(target_arch = "x86_64")]
    Avx512(Backend<pulp::x86::V4>),
    /// AVX2 with fused multiply-add.
    #[cfg(target_arch = "x86_64")]
    Avx2(Backend<pulp::x86::V3>),
    /// Arm's Advanced SIMD.
    #[cfg(target_arch = "aarch64")]
    Neon(Backend<pulp::aarch64::Neon>),
    /// Whatever the compiler makes of plain arrays.
    Portable(Backend<pulp::Scalar>),
}

impl Isa {
    /// Every instruction set that this machine can run, widest first.
    pub fn available() -> Vec<Isa> {
        let mut found = Vec::new();
        #[cfg(target_arch = "x86_64")]
        {
            found.extend(pulp::x86::V4::try_new().map(|simd| Isa::Avx512(Backend(simd))));
            found.extend(pulp::x86::V3::try_new().map(|simd| Isa::Avx2(Backend(simd))));
        }
        #[cfg(target_arch = "aarch64")]
        found.extend(pulp::aarch64::Neon::try_new().map(|simd| Isa::Neon(Backend(simd))));
        found.push(Isa::Portable(Backend(pulp::Scalar::new())));
        found
    }

    /// The one in use: the widest, unless the variable `GLLIM_SIMD` [names](Isa::name) another
    /// that is available.
    #[inline]
    pub fn current() -> Isa {
        static CURRENT: LazyLock<Isa> = LazyLock::new(|| {
            let available = Isa::available();
            let wanted = std::env::var("GLLIM_SIMD").unwrap_or_default();
            let named = available.iter().find(|isa| isa.name() == wanted);
            *named.unwrap_or(&available[0])
        });
        *CURRENT
    }

    /// `avx512`, `avx2`, `neon` or `portable`.
    pub fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Isa::Neon(_) => "neon",
            Isa::Portable(_) => "portable",
        }
    }
}

/// Evaluates an expression with a [`Simd`](crate::Simd) bound and its instruction set enabled.
///
/// `with_simd!(|simd| kernel(simd))` uses [`Isa::current`], and
/// `with_simd!(isa, |simd| kernel(simd))` a given [`Isa`].
#[macro_export]
macro_rules! with_simd {
    (|$simd:ident| $body:expr) => {
        $crate::with_simd!($crate::Isa::current(), |$simd| $body)
    };
    ($isa:expr, |$simd:ident| $body:expr) => {
        match $isa {
            #[cfg(target_arch = "x86_64")]
            $crate::Isa::Avx512($simd) => $simd.enter(
                #[inline(always)]
                || $body,
            ),
            #[cfg(target_arch = "x86_64")]
            $crate::Isa::Avx2($simd) => $simd.enter(
                #[inline(always)]
                || $body,
            ),
            #[cfg(target_arch = "aarch64")]
            $crate::Isa::Neon($simd) => $simd.enter(
                #[inline(always)]
                || $body,
            ),
            $crate::Isa::Portable($simd) => $simd.enter(
                #[inline(always)]
                || $body,
            ),
        }
    };
}
