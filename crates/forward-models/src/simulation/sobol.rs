//! Sobol's sequence with nested scrambling.
//!
//! Binary fractions are held with their first digit in the lowest bit. Sums and products then let
//! each digit depend on the earlier ones alone, which is what Owen's scrambling needs.

use rand::Rng;
use run_control::{Stream, stream};

const DIGITS: usize = 32;

/// The free leading direction numbers of the second and following axes, each the best of random
/// trials by Σ 4ᵗ over its projections with all earlier axes, at 2⁵ to 2¹⁶ points. Further axes
/// take fixed pseudo-random ones.
const LEADING: [&[u32]; 24] = [
    &[1],
    &[1, 1],
    &[1, 1, 7],
    &[1, 1, 5],
    &[1, 3, 7, 1],
    &[1, 1, 3, 5],
    &[1, 1, 1, 15, 23],
    &[1, 3, 5, 15, 21],
    &[1, 3, 7, 5, 23],
    &[1, 3, 1, 9, 5],
    &[1, 3, 1, 13, 7],
    &[1, 3, 5, 15, 15],
    &[1, 3, 1, 5, 7, 61],
    &[1, 1, 7, 11, 1, 15],
    &[1, 3, 5, 3, 31, 55],
    &[1, 1, 1, 3, 21, 27],
    &[1, 3, 7, 15, 17, 43],
    &[1, 3, 7, 1, 13, 57],
    &[1, 1, 1, 13, 31, 5, 37],
    &[1, 3, 7, 13, 5, 9, 75],
    &[1, 3, 5, 3, 15, 15, 57],
    &[1, 3, 3, 11, 23, 63, 3],
    &[1, 1, 3, 13, 13, 49, 41],
    &[1, 1, 3, 13, 31, 33, 21],
];

pub(crate) struct Sobol {
    axes: Vec<Axis>,
}

struct Axis {
    directions: [u32; DIGITS],
    keys: [u64; 3],
}

impl Sobol {
    pub(crate) fn new(dimension: usize, rng: &mut Stream) -> Self {
        let van_der_corput = std::array::from_fn(|digit| 1 << digit);
        let polynomials = (3..).step_by(2).filter(|&bits| is_primitive(bits));
        let others = polynomials.enumerate().map(directions);
        let axes = std::iter::once(van_der_corput).chain(others);
        let axes = axes.take(dimension).map(|directions| Axis {
            directions,
            keys: [rng.next_u64(), rng.next_u64() | 1, rng.next_u64()],
        });
        Self {
            axes: axes.collect(),
        }
    }

    /// Fills `points` with the sequence from position `first`, in Gray-code order.
    pub(crate) fn fill(&self, first: usize, points: &mut [f64]) {
        let gray = first ^ (first >> 1);
        for (offset, axis) in self.axes.iter().enumerate() {
            let set = (0..DIGITS).filter(|digit| gray >> digit & 1 == 1);
            let mut digits = set.fold(0, |sum, digit| sum ^ axis.directions[digit]);
            let values = points.iter_mut().skip(offset).step_by(self.axes.len());
            for (index, value) in (first..).zip(values) {
                *value = axis.scramble(digits);
                digits ^= axis.directions[index.trailing_ones() as usize % DIGITS];
            }
        }
    }
}

impl Axis {
    fn scramble(&self, digits: u32) -> f64 {
        let mut bits = u64::from(digits);
        bits ^= bits.wrapping_mul(0x9e37_79b9_7f4a_7c16);
        bits = bits.wrapping_add(self.keys[0]).wrapping_mul(self.keys[1]);
        bits ^= bits.wrapping_mul(0xb504_f333_f9de_6486);
        bits = bits.wrapping_add(self.keys[2]);
        bits ^= bits.wrapping_mul(0xddb3_d742_c265_539e);
        ((bits.reverse_bits() >> 12) as f64 + 0.5) / (1u64 << 52) as f64
    }
}

/// Sobol's recurrence for the primitive polynomial at this position in their list.
fn directions((position, polynomial): (usize, u32)) -> [u32; DIGITS] {
    let degree = polynomial.ilog2() as usize;
    let mut free = stream(0, position as u64);
    let mut numbers = [0; DIGITS];
    for k in 0..DIGITS {
        numbers[k] = match LEADING.get(position) {
            Some(leading) if k < degree => leading[k],
            None if k < degree => free.next_u32() >> (DIGITS - 1 - k) | 1,
            _ => (1..=degree)
                .filter(|lag| polynomial >> (degree - lag) & 1 == 1)
                .fold(numbers[k - degree], |sum, lag| {
                    sum ^ numbers[k - lag] << lag
                }),
        };
    }
    std::array::from_fn(|k| (numbers[k] << (DIGITS - 1 - k)).reverse_bits())
}

/// Whether the powers of x run through every non-zero remainder modulo this polynomial.
fn is_primitive(polynomial: u32) -> bool {
    let degree = polynomial.ilog2();
    let reduce = |bits: u32| bits ^ ((bits >> degree) * polynomial);
    let multiply = |a: u32, b: u32| {
        let digits = (0..degree).rev();
        digits.fold(0, |sum, digit| reduce(sum << 1) ^ ((b >> digit & 1) * a))
    };
    let power_is_one = |exponent: u32| {
        let digits = (0..=exponent.ilog2()).rev();
        let step = |power, digit: u32| reduce(multiply(power, power) << (exponent >> digit & 1));
        digits.fold(1, step) == 1
    };
    let period = (1u32 << degree) - 1;
    power_is_one(period)
        && (2..=period.isqrt())
            .filter(|&factor| period.is_multiple_of(factor))
            .all(|factor| !power_is_one(factor) && !power_is_one(period / factor))
}
