//! Where some bytes are in a text, found in one pass: a search for each would cost more.

use vecmath::with_simd;

/// One bit for each byte of a text.
#[derive(Default)]
pub struct Places(Vec<u64>);

impl Places {
    /// The places of any of `bytes`.
    pub fn of<const N: usize>(bytes: [u8; N], text: &[u8]) -> Self {
        const WORDS: usize = 16;
        let mut words = vec![[0; WORDS]; text.len().div_ceil(64 * WORDS)];
        with_simd!(
            |_simd| for (text, words) in text.chunks(64 * WORDS).zip(&mut words) {
                let mut flags = [0; 64 * WORDS];
                for (flag, &byte) in flags.iter_mut().zip(text) {
                    for wanted in bytes {
                        *flag |= u8::from(byte == wanted);
                    }
                }
                let mut bits = [0; 8 * WORDS];
                for (bits, &eight) in bits.iter_mut().zip(flags.as_chunks().0) {
                    // The product gathers the low bit of each byte in its top byte.
                    *bits =
                        (u64::from_le_bytes(eight).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
                }
                for (word, &bits) in words.iter_mut().zip(bits.as_chunks().0) {
                    *word = u64::from_le_bytes(bits);
                }
            }
        );
        Self(words.into_flattened())
    }

    /// The places from `start` on, in order.
    #[inline(always)]
    pub fn starting_at(&self, start: usize) -> impl Iterator<Item = usize> {
        let mut index = start / 64;
        let mut word = self.0.get(index).unwrap_or(&0) & u64::MAX << (start % 64);
        std::iter::from_fn(
            #[inline(always)]
            move || {
                while word == 0 {
                    index += 1;
                    word = *self.0.get(index)?;
                }
                let place = 64 * index + word.trailing_zeros() as usize;
                word &= word - 1;
                Some(place)
            },
        )
    }
}
