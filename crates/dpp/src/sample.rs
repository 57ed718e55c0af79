//! The three kinds of draw, and the choice of method for each.

use faer::{Mat, MatRef};
use kernels::Kernel;
use rand::RngExt;
use run_control::{Observer, child_seed, stream};

use crate::dense::Triangle;
use crate::envelope::Envelope;
use crate::factor::Factor;
use crate::ground::Ground;
use crate::sweep::{MANY, last_point, sweep};
use crate::walk::Walk;
use crate::{DppError, Given, fixed_size};

/// By default, draws from up to this many points are exact.
pub const EXACT_LIMIT: usize = 10_000;

const NOTHING_TO_DRAW: DppError = DppError::Rank { rank: 0, wanted: 1 };

/// A drawn subset.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Draw {
    /// The columns drawn, in rising order.
    pub indices: Vec<usize>,
    /// Whether the law is exact. If not, it is within [`TOTAL_VARIATION`](crate::TOTAL_VARIATION).
    pub exact: bool,
}

impl Draw {
    fn new(mut indices: Vec<usize>, exact: bool) -> Self {
        indices.sort_unstable();
        Self { indices, exact }
    }
}

/// A draw with P(S) ∝ det K_S, given that S is not empty.
pub fn sample(
    kernel: &dyn Kernel,
    points: MatRef<'_, f64>,
    seed: u64,
    observer: &dyn Observer,
) -> Result<Draw, DppError> {
    Sampler::new(kernel, observer).sample(points, seed)
}

/// A draw with P(S) ∝ det K_S, given that S has `size` points.
pub fn sample_k(
    kernel: &dyn Kernel,
    points: MatRef<'_, f64>,
    size: usize,
    seed: u64,
    observer: &dyn Observer,
) -> Result<Draw, DppError> {
    Sampler::new(kernel, observer).sample_k(points, size, seed)
}

/// A draw, perhaps empty, with P(S) ∝ det (K_XX − K_XZ K_ZZ⁻¹ K_ZX)_S for the given points Z.
pub fn sample_given(
    kernel: &dyn Kernel,
    given: &Given,
    points: MatRef<'_, f64>,
    seed: u64,
    observer: &dyn Observer,
) -> Result<Draw, DppError> {
    Sampler::new(kernel, observer).sample_given(given, points, seed)
}

/// The three draws, with a choice of where exact sampling ends.
#[derive(Clone, Copy)]
pub struct Sampler<'a> {
    kernel: &'a dyn Kernel,
    observer: &'a dyn Observer,
    exact_limit: usize,
}

impl<'a> Sampler<'a> {
    /// A sampler that is exact up to [`EXACT_LIMIT`] points.
    pub fn new(kernel: &'a dyn Kernel, observer: &'a dyn Observer) -> Self {
        Self {
            kernel,
            observer,
            exact_limit: EXACT_LIMIT,
        }
    }

    /// Draws exactly from up to `count` points. For N points that takes 4 N² bytes.
    pub fn exact_up_to(mut self, count: usize) -> Self {
        self.exact_limit = count;
        self
    }

    /// See [`sample`].
    pub fn sample(&self, points: MatRef<'_, f64>, seed: u64) -> Result<Draw, DppError> {
        let ground = &self.ground(points, 1)?;
        ground.run(|| {
            if ground.len() <= self.exact_limit {
                Ok(Draw::new(swept_not_empty(ground, seed)?, true))
            } else if ground.variances.iter().sum::<f64>() < 1.0 {
                Ok(Draw::new(thinned_poisson(ground, seed)?, true))
            } else {
                Ok(Draw::new(walked_not_empty(ground, seed)?, false))
            }
        })
    }

    /// See [`sample_k`].
    pub fn sample_k(
        &self,
        points: MatRef<'_, f64>,
        size: usize,
        seed: u64,
    ) -> Result<Draw, DppError> {
        let ground = &self.ground(points, size)?;
        ground.run(|| {
            if size == 0 {
                Ok(Draw::new(Vec::new(), true))
            } else if size == 1 || ground.len() > self.exact_limit {
                // The walk's start is an exact draw of one point.
                Ok(Draw::new(
                    Walk::draw_of_size(ground, size, seed)?,
                    size == 1,
                ))
            } else {
                Ok(Draw::new(fixed_size::draw(ground, size, seed)?, true))
            }
        })
    }

    /// See [`sample_given`].
    pub fn sample_given(
        &self,
        given: &Given,
        points: MatRef<'_, f64>,
        seed: u64,
    ) -> Result<Draw, DppError> {
        given.check_dimension(points)?;
        let ground = &self.ground(points, 0)?;
        ground.run(|| {
            if ground.len() == 1 {
                let is_drawn = is_lone_point_drawn(ground, &given.factor, seed)?;
                Ok(Draw::new(Vec::from_iter(is_drawn.then_some(0)), true))
            } else if ground.len() <= self.exact_limit {
                Ok(Draw::new(swept_given(ground, &given.factor, seed)?, true))
            } else {
                Ok(Draw::new(
                    Walk::draw(ground, given.factor.clone(), seed)?,
                    false,
                ))
            }
        })
    }

    fn ground<'b>(
        &'b self,
        points: MatRef<'b, f64>,
        wanted: usize,
    ) -> Result<Ground<'b>, DppError> {
        let available = points.ncols();
        if wanted > available {
            return Err(DppError::TooFewPoints { wanted, available });
        }
        Ground::new(self.kernel, points, self.observer)
    }
}

fn swept_not_empty(ground: &Ground<'_>, seed: u64) -> Result<Vec<usize>, DppError> {
    let triangle = Triangle::new(ground, Mat::zeros(ground.len(), 0).as_ref(), 1.0)?;
    let mut rng = stream(seed, 0);
    let last = last_point(&triangle, ground.len(), &mut rng).ok_or(NOTHING_TO_DRAW)?;
    sweep(ground, &triangle, last, &|_| true, MANY, &mut rng)
}

/// The odds are its residual, and a few of the given points often show that to be too small.
fn is_lone_point_drawn(ground: &Ground<'_>, given: &Factor, seed: u64) -> Result<bool, DppError> {
    let chance = stream(seed, 0).random::<f64>();
    let needed = chance / (1.0 - chance);
    let mut residual = ground.variances[0];
    let shares = [given.len() / 4, given.len() / 2]
        .into_iter()
        .filter(|&size| size >= 32);
    for size in shares.chain([given.len()]) {
        if residual > needed {
            residual =
                ground.residual(0, &given.whiten_one(ground.kernel, ground.point(0), size))?;
        }
    }
    Ok(residual > needed)
}

fn swept_given(ground: &Ground<'_>, given: &Factor, seed: u64) -> Result<Vec<usize>, DppError> {
    let features = ground.features(given)?;
    let residuals = ground.residuals(0..ground.len(), &features)?;
    let triangle = Triangle::new(ground, features.as_ref(), 1.0)?;
    let is_new = |i: usize| residuals[i] > 0.0;
    sweep(
        ground,
        &triangle,
        ground.len(),
        &is_new,
        MANY,
        &mut stream(seed, 0),
    )
}

/// For a kernel matrix whose trace is 1 or more, so that at most half of all draws are empty.
fn walked_not_empty(ground: &Ground<'_>, seed: u64) -> Result<Vec<usize>, DppError> {
    let (mut taken, mut attempt) = (Vec::new(), 0);
    while taken.is_empty() {
        taken = Walk::draw(
            ground,
            Factor::new(ground.dimension),
            child_seed(seed, attempt),
        )?;
        attempt += 1;
    }
    Ok(taken)
}

/// An exact draw that is not empty, for a kernel matrix whose trace is under 1.
///
/// A Poisson process on the variances weighs a set by their product, which bounds its determinant.
fn thinned_poisson(ground: &Ground<'_>, seed: u64) -> Result<Vec<usize>, DppError> {
    let envelope = Envelope::new(ground, &Factor::new(ground.dimension))?;
    let (trace, mut rng) = (envelope.total(), stream(seed, 0));
    if trace == 0.0 {
        return Err(NOTHING_TO_DRAW);
    }
    'attempt: loop {
        let (mut factor, mut taken) = (Factor::new(ground.dimension), Vec::new());
        // The size is m ≥ 1 with probability traceᵐ / m! / (exp(trace) − 1).
        let (mut unspent, mut weight) = (rng.random::<f64>() * trace.exp_m1(), 1.0);
        while unspent >= 0.0 {
            let (index, threshold) = envelope.propose(&mut rng);
            let features = factor.whiten_one(ground.kernel, ground.point(index), factor.len());
            let residual = ground.residual(index, &features)?;
            if residual <= threshold {
                continue 'attempt;
            }
            factor.push(ground.point(index), &features, residual);
            taken.push(index);
            weight *= trace / taken.len() as f64;
            unspent -= weight;
        }
        return Ok(taken);
    }
}
