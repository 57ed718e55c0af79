//! Stored numbers, and their conversion to `f64`.

use std::borrow::Cow;

use half::f16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scalar {
    U8,
    U16,
    U32,
    U64,
    I8,
    I16,
    I32,
    I64,
    F16,
    F32,
    F64,
    /// NumPy's `longdouble` on x86-64: 80 bits in 16 bytes.
    Extended,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Element {
    pub scalar: Scalar,
    pub big_endian: bool,
}

impl Element {
    pub const NATIVE: Self = Self {
        scalar: Scalar::F64,
        big_endian: cfg!(target_endian = "big"),
    };

    pub fn size(self) -> usize {
        match self.scalar {
            Scalar::U8 | Scalar::I8 => 1,
            Scalar::U16 | Scalar::I16 | Scalar::F16 => 2,
            Scalar::U32 | Scalar::I32 | Scalar::F32 => 4,
            Scalar::U64 | Scalar::I64 | Scalar::F64 => 8,
            Scalar::Extended => 16,
        }
    }

    pub fn decode(self, bytes: &[u8], out: &mut [f64]) {
        match self.scalar {
            Scalar::U8 => self.map(bytes, out, |b| u8::from_le_bytes(b).into()),
            Scalar::U16 => self.map(bytes, out, |b| u16::from_le_bytes(b).into()),
            Scalar::U32 => self.map(bytes, out, |b| u32::from_le_bytes(b).into()),
            Scalar::U64 => self.map(bytes, out, |b| u64::from_le_bytes(b) as f64),
            Scalar::I8 => self.map(bytes, out, |b| i8::from_le_bytes(b).into()),
            Scalar::I16 => self.map(bytes, out, |b| i16::from_le_bytes(b).into()),
            Scalar::I32 => self.map(bytes, out, |b| i32::from_le_bytes(b).into()),
            Scalar::I64 => self.map(bytes, out, |b| i64::from_le_bytes(b) as f64),
            Scalar::F16 => self.map(bytes, out, |b| f16::from_le_bytes(b).into()),
            Scalar::F32 => self.map(bytes, out, |b| f32::from_le_bytes(b).into()),
            Scalar::F64 => self.map(bytes, out, f64::from_le_bytes),
            Scalar::Extended => self.map(bytes, out, |b| extended(u128::from_le_bytes(b))),
        }
    }

    fn map<const N: usize>(self, bytes: &[u8], out: &mut [f64], convert: impl Fn([u8; N]) -> f64) {
        let pairs = out.iter_mut().zip(bytes.as_chunks::<N>().0.iter().copied());
        if self.big_endian {
            pairs.for_each(|(out, mut item)| {
                item.reverse();
                *out = convert(item);
            });
        } else {
            pairs.for_each(|(out, item)| *out = convert(item));
        }
    }
}

/// The bytes that are written for `values`.
pub(crate) fn little_endian(values: &[f64]) -> Cow<'_, [u8]> {
    match Element::NATIVE.big_endian {
        true => values
            .iter()
            .flat_map(|value| value.to_le_bytes())
            .collect(),
        false => bytemuck::cast_slice(values).into(),
    }
}

fn extended(bits: u128) -> f64 {
    let (significand, exponent) = (bits as u64, (bits >> 64) as i32 & 0x7fff);
    let sign = if bits >> 79 & 1 == 1 { -1.0 } else { 1.0 };
    match exponent {
        0x7fff if significand << 1 != 0 => f64::NAN,
        _ => sign * significand as f64 * 2f64.powi(-63) * f64::from(exponent - 16383).exp2(),
    }
}
