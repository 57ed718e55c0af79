//! Sobol's sequence with nested scrambling.
//!
//! Binary fractions are held with their first digit in the lowest bit. Sums and products then let
//! each digit depend on the earlier ones alone, which is what Owen's scrambling needs.

use std::sync::LazyLock;

use rand::Rng;
use run_control::Stream;
use sobol::params::JoeKuoD6;

const DIGITS: usize = 32;

type Directions = Vec<[u32; DIGITS]>;

/// Joe and Kuo's (2008) direction numbers. Longer tables take longer to unpack.
static TABLES: [(usize, LazyLock<Directions>); 3] = [
    (100, LazyLock::new(|| directions(&JoeKuoD6::minimal()))),
    (1000, LazyLock::new(|| directions(&JoeKuoD6::standard()))),
    (
        usize::MAX,
        LazyLock::new(|| directions(&JoeKuoD6::extended())),
    ),
];

fn directions(table: &JoeKuoD6) -> Directions {
    let axes = sobol::Sobol::<u32>::init_direction_vals::<u32>(table.max_dims, DIGITS, table);
    let reversed = |axis: &Vec<u32>| std::array::from_fn(|digit| axis[digit].reverse_bits());
    axes.iter().map(reversed).collect()
}

/// A scrambled Sobol sequence.
pub struct Sobol {
    axes: Vec<Axis>,
}

struct Axis {
    directions: [u32; DIGITS],
    keys: [u64; 3],
}

impl Sobol {
    /// The sequence, scrambled by `rng`. Past 21,200 axes they repeat, with other scramblings.
    pub fn new(dimension: usize, rng: &mut Stream) -> Self {
        let table = &TABLES[TABLES.partition_point(|(most, _)| *most < dimension)].1;
        let axes = table
            .iter()
            .cycle()
            .take(dimension)
            .map(|&directions| Axis {
                directions,
                keys: [rng.next_u64(), rng.next_u64() | 1, rng.next_u64()],
            });
        Self {
            axes: axes.collect(),
        }
    }

    /// Fills `points`, end to end, with the sequence from position `first`, in Gray-code order.
    pub fn fill(&self, first: usize, points: &mut [f64]) {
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
