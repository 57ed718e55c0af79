//! Ways to spread points over the unit cube.

use std::str::FromStr;

use rand::RngExt;
use rand::seq::SliceRandom;
use run_control::{child_seed, for_each_chunk, map_blocks, stream};
use serde::{Deserialize, Serialize};

use crate::checks::{allocate, require};
use crate::{BLOCK_POINTS, Error, Sobol};

const MAX_DIMENSION: usize = 10_000;

/// How points are spread over the unit cube.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Design {
    /// A Sobol sequence, Owen-scrambled by the seed. It is the most even.
    #[default]
    Sobol,
    /// One point in each of n equal slices of every axis.
    LatinHypercube,
    /// Independent uniform points.
    Random,
}

impl Design {
    /// `sobol`, `latin_hypercube` or `random`, which [`FromStr`] reads back.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sobol => "sobol",
            Self::LatinHypercube => "latin_hypercube",
            Self::Random => "random",
        }
    }

    /// `count` points (under 2³²) of `dimension` values (1 to 10,000), end to end.
    pub fn points(self, count: usize, dimension: usize, seed: u64) -> Result<Vec<f64>, Error> {
        let valid = (1..=MAX_DIMENSION).contains(&dimension);
        require(valid, "the dimension", "from 1 to 10,000", dimension)?;
        let valid = u32::try_from(count).is_ok();
        require(valid, "the number of points", "under 2^32", count)?;
        let mut points = allocate(count, dimension)?;
        if count == 0 {
            return Ok(points);
        }
        let sobol = (self == Self::Sobol).then(|| Sobol::new(dimension, &mut stream(seed, 0)));
        let slices = match self {
            Self::LatinHypercube => shuffled_slices(count, dimension, child_seed(seed, 0))?,
            _ => Vec::new(),
        };
        for_each_chunk(&mut points, BLOCK_POINTS * dimension, |block, points| {
            let first = block * BLOCK_POINTS;
            if let Some(sobol) = &sobol {
                sobol.fill(first, points);
                return Ok::<(), Error>(());
            }
            let mut rng = stream(seed, block as u64);
            for (i, point) in points.chunks_exact_mut(dimension).enumerate() {
                point.fill_with(|| rng.random());
                for (value, slices) in point.iter_mut().zip(&slices) {
                    *value = (f64::from(slices[first + i]) + *value) / count as f64;
                }
            }
            Ok(())
        })?;
        Ok(points)
    }
}

impl FromStr for Design {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match name.to_lowercase().replace('-', "_").as_str() {
            "sobol" => Ok(Self::Sobol),
            "latin_hypercube" | "latin_cube" | "latin" | "lhs" => Ok(Self::LatinHypercube),
            "random" => Ok(Self::Random),
            _ => Err(Error::setting(
                "design",
                "sobol, latin_hypercube or random",
                name,
            )),
        }
    }
}

/// For each axis, the slice that each point falls in.
fn shuffled_slices(count: usize, dimension: usize, seed: u64) -> Result<Vec<Vec<u32>>, Error> {
    map_blocks(dimension, 1, |axis| {
        let mut slices: Vec<u32> = (0..count as u32).collect();
        slices.shuffle(&mut stream(seed, axis.start as u64));
        Ok(slices)
    })
}
