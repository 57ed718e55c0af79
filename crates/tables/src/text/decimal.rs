//! The numbers that programs write, converted many at a time.
//!
//! A number's last 24 bytes are three words, and each step is the same arithmetic on every number
//! of a batch. It has no branches, so the compiler gives each number a lane of a vector.

use std::ops::Range;

use vecmath::with_simd;

const BATCH: usize = 64;
const WORDS: usize = 3;
const LONGEST: usize = 8 * WORDS;
/// With a power of ten up to this, either way, no term of a product is subnormal or infinite.
const MOST_POWER: i64 = 250;
const EACH_BYTE: u64 = u64::MAX / 0xff;
const TOP_BITS: u64 = 0x80 * EACH_BYTE;

/// The correctly rounded value of each of the `cells` of `text` that is like `-12.5e-3`.
///
/// `mark` stands for the point. NaN leaves a cell to the general parser: it may still be a number.
pub fn convert(text: &[u8], cells: &[Range<usize>], mark: u8, values: &mut [f64]) {
    let mut batch = Batch {
        words: [[0; BATCH]; WORDS],
        lens: [0; BATCH],
        powers: [0; BATCH],
        signs: [0; BATCH],
    };
    with_simd!(
        |_simd| for (cells, values) in cells.chunks(BATCH).zip(values.chunks_mut(BATCH)) {
            for (lane, cell) in (0..BATCH).zip(cells) {
                if batch.load(lane, text, cell.clone()).is_none() {
                    batch.lens[lane] = 0;
                }
            }
            let converted = match batch.lens.iter().fold(0, |most, &len| len.max(most)) {
                ..=8 => batch.values::<1>(mark),
                9..=16 => batch.values::<2>(mark),
                _ => batch.values::<WORDS>(mark),
            };
            values.copy_from_slice(&converted[..cells.len()]);
        }
    );
}

struct Batch {
    /// The bytes that end where each number's digits do, from the last word to the first.
    words: [[u64; BATCH]; WORDS],
    /// How many of those bytes are the number's digits and mark.
    lens: [i64; BATCH],
    powers: [i64; BATCH],
    signs: [u64; BATCH],
}

impl Batch {
    #[inline(always)]
    fn load(&mut self, lane: usize, text: &[u8], cell: Range<usize>) -> Option<()> {
        let mut before = text.get(..cell.end)?;
        let is_negative = *before.get(cell.start)? == b'-';
        let start = cell.start + usize::from(is_negative);
        // Of the bytes of a number, only an `e` has this bit.
        let letters = u64::from_le_bytes(*before.last_chunk()?) & (0x40 * EACH_BYTE);
        let suffix = 1 + letters.leading_zeros() as usize / 8;
        self.powers[lane] = 0;
        if letters != 0 && start + suffix < cell.end {
            self.powers[lane] = exponent(&before[cell.end - suffix..])?;
            before = &before[..cell.end - suffix];
        }
        let words = before.last_chunk::<LONGEST>()?.as_chunks().0;
        for at in 0..WORDS {
            self.words[at][lane] = u64::from_le_bytes(words[WORDS - 1 - at]);
        }
        self.lens[lane] = (before.len() - start) as i64;
        self.signs[lane] = u64::from(is_negative) << 63;
        Some(())
    }

    /// Looks at each number's last `USED` words.
    #[inline(always)]
    fn values<const USED: usize>(&self, mark: u8) -> [f64; BATCH] {
        let [low, middle, high] = &self.words;
        let mut groups = [[0.0; BATCH]; WORDS];
        let mut places = [0; BATCH];
        for lane in 0..BATCH {
            let words = [low[lane], middle[lane], high[lane]];
            let (digits, decimals, is_plain) = significand::<USED>(words, self.lens[lane], mark);
            for at in 0..USED {
                groups[at][lane] = f64::from(digits[at] as i32);
            }
            let place = (self.powers[lane] - decimals + MOST_POWER) as u64;
            places[lane] = if is_plain {
                place.min(NO_POWER)
            } else {
                NO_POWER
            };
        }
        let mut powers = [[0.0; 2]; BATCH];
        for lane in 0..BATCH {
            powers[lane] = POWERS[places[lane] as usize];
        }
        let ([low, middle, high], mut values) = (&groups, [0.0; BATCH]);
        for lane in 0..BATCH {
            let digits = joined::<USED>(low[lane], middle[lane], high[lane]);
            let size = scaled(digits, powers[lane]);
            values[lane] = f64::from_bits(size.to_bits() | self.signs[lane]);
        }
        values
    }
}

/// The value of `e-07`.
#[inline(always)]
fn exponent(text: &[u8]) -> Option<i64> {
    let (sign, digits) = match text {
        [b'e' | b'E', b'-', digits @ ..] => (-1, digits),
        [b'e' | b'E', b'+', digits @ ..] | [b'e' | b'E', digits @ ..] => (1, digits),
        _ => return None,
    };
    let mut size = 0;
    for digit in digits {
        size = 10 * size + i64::from(char::from(*digit).to_digit(10)?);
    }
    (!digits.is_empty()).then_some(sign * size)
}

/// The digits in the last `len` bytes in groups of eight, the last first; how many of them follow
/// the mark; and whether there is nothing else.
#[inline(always)]
fn significand<const USED: usize>(
    words: [u64; WORDS],
    len: i64,
    mark: u8,
) -> ([u64; WORDS], i64, bool) {
    // With an empty word before the first, each has a neighbour.
    let mut digits = [0; WORDS + 1];
    for at in 0..USED {
        let foreign = (8 * (at as i64 + 1) - len).max(0);
        let own = if foreign < 8 {
            u64::MAX << (8 * foreign)
        } else {
            0
        };
        digits[at] = (words[at] ^ (u64::from(b'0') * EACH_BYTE)) & own;
    }
    let mut groups = [0; WORDS];
    let (mut faults, mut decimals, mut has_mark) = (0, 0, false);
    for at in 0..USED {
        let marks = !at_least(digits[at] ^ (u64::from(mark ^ b'0') * EACH_BYTE), 1) & TOP_BITS;
        // The bytes before the mark move up, into its place.
        let moved = match (has_mark, marks) {
            (true, _) => u64::MAX,
            (false, 0) => 0,
            (false, _) => (marks << 1).wrapping_sub(1),
        };
        let closed = digits[at] & !moved | (digits[at] << 8 | digits[at + 1] >> 56) & moved;
        faults |= at_least(closed, 10) & TOP_BITS | marks & marks.wrapping_sub(1);
        has_mark |= marks != 0;
        decimals += !moved & EACH_BYTE;
        groups[at] = eight_digits(closed);
    }
    let decimals = if has_mark {
        decimals.wrapping_mul(EACH_BYTE) >> 56
    } else {
        0
    };
    // Up to 23 digits, the first two groups make an exact double.
    let count = len - i64::from(has_mark);
    let is_plain = (faults == 0) & (count > 0) & (count < LONGEST as i64);
    (groups, decimals as i64, is_plain)
}

/// The top bit of each byte says whether that byte is at least `least`.
#[inline(always)]
fn at_least(word: u64, least: u64) -> u64 {
    ((word & !TOP_BITS) + (0x80 - least) * EACH_BYTE) | word
}

/// Joins neighbouring digits into pairs, those into fours, and those into one number.
#[inline(always)]
fn eight_digits(word: u64) -> u64 {
    let pairs = word.wrapping_mul(10).wrapping_add(word >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = pairs.wrapping_mul(100).wrapping_add(pairs >> 16) & 0x0000_ffff_0000_ffff;
    (fours & 0xffff) * 10_000 + (fours >> 32)
}

/// The sum of a double and a far smaller one, which holds a number to 100 bits.
type Pair = [f64; 2];

/// The integer with these groups of eight digits, exactly.
#[inline(always)]
fn joined<const USED: usize>(low: f64, middle: f64, high: f64) -> Pair {
    const GROUP: f64 = 1e8;
    let [raised, rest] = match USED {
        WORDS => exact_product(high * GROUP + middle, GROUP),
        _ => [middle * GROUP, 0.0],
    };
    let sum = raised + low;
    [sum, (raised - sum + low) + rest]
}

/// Dekker's product. A fused multiply-add would do, but is very slow where it has no instruction.
#[inline(always)]
fn exact_product(a: f64, b: f64) -> Pair {
    #[inline(always)]
    fn halves(value: f64) -> Pair {
        let spread = value * f64::from(1 << 27 | 1);
        let first = spread - (spread - value);
        [first, value - first]
    }
    let ([a1, a2], [b1, b2], product) = (halves(a), halves(b), a * b);
    [product, a1 * b1 - product + a1 * b2 + a2 * b1 + a2 * b2]
}

/// The double nearest to the product; NaN if that is too near a tie to tell.
#[inline(always)]
fn scaled([digits, digits_rest]: Pair, [power, power_rest]: Pair) -> f64 {
    const DOUBT: f64 = 1.0 / (1u128 << 90) as f64;
    let [product, rest] = exact_product(digits, power);
    let rest = rest + (digits * power_rest + digits_rest * power);
    let doubt = product * DOUBT;
    let (below, above) = (product + (rest - doubt), product + (rest + doubt));
    if below == above { below } else { f64::NAN }
}

/// The last entry of [`POWERS`], which is NaN.
const NO_POWER: u64 = 2 * MOST_POWER as u64 + 1;

/// Each power of ten from the least.
static POWERS: [Pair; NO_POWER as usize + 1] = {
    /// 128 bits that start with a one, and the power of two that scales them.
    const fn leading(bits: u128, exponent: i64) -> (u128, i64) {
        let zeros = bits.leading_zeros();
        (bits << zeros, exponent - zeros as i64)
    }
    const fn as_doubles((bits, exponent): (u128, i64)) -> Pair {
        let scale = f64::from_bits(((1023 + exponent) as u64) << 52);
        let first = bits >> 75 << 75;
        [first as f64 * scale, (bits - first) as f64 * scale]
    }
    const ONE: usize = MOST_POWER as usize;
    let mut powers = [[f64::NAN; 2]; NO_POWER as usize + 1];
    let (mut up, mut down, mut step) = (leading(1, 0), leading(1, 0), 0);
    while step <= ONE {
        (powers[ONE + step], powers[ONE - step]) = (as_doubles(up), as_doubles(down));
        up = leading((up.0 >> 4) * 10, up.1 + 4);
        down = leading(down.0 / 10, down.1);
        step += 1;
    }
    powers
};
