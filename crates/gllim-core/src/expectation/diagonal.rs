//! The pass for diagonal noise: which kernel runs, and on which blocks.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::{Mutex, OnceLock};

use covariance::Covariance;
use faer::{Accum, MatMut, MatRef};
use vecmath::{Aligned, dense, packed_columns};

use super::blocked::{Blocked, Expanded, recentre};
use super::bound::{Bound, STRIP, Shape};
use super::monomials::{Monomials, Polynomials};
use super::pruned::Pruned;
use super::tables::Tables;
use super::{Samples, Sums};
use crate::model::{map_components, map_in_tasks};
use crate::{Error, Gllim, Rows};

/// Kernels are compared on this many samples.
const PROBED_SAMPLES: usize = STRIP;
/// Setting up the bound costs about as much as weighing this many samples in full.
const LEAST_PRUNED_SAMPLES: usize = 200;
/// The bound is tried with multiples of this many directions.
const RANK_STEP: usize = 4;
/// With more products of a row's values, moving them through the cache costs more than they save.
const MOST_TERMS: f64 = 150.0;
/// What a block may keep in the second-level cache.
const CACHED_VALUES: usize = 1 << 16;

thread_local! {
    /// Kept between passes, because fresh memory would cost a large part of a short one.
    static WORKSPACE: RefCell<(Pruned, Blocked, Monomials)> = RefCell::default();
    /// The sums of finished tasks, kept for the same reason.
    static SPARE_SUMS: RefCell<Vec<Aligned>> = RefCell::default();
}

fn zeros(len: usize) -> Aligned {
    match SPARE_SUMS.with_borrow_mut(Vec::pop) {
        Some(mut spare) if spare.len() == len => {
            spare.fill(0.0);
            spare
        }
        _ => Aligned::zeros(len),
    }
}

fn recycle(sums: Aligned) {
    const MOST_VALUES: usize = 1 << 21;
    SPARE_SUMS.with_borrow_mut(|spare| {
        if spare.iter().map(|sums| sums.len()).sum::<usize>() + sums.len() <= MOST_VALUES
            && spare.len() < 8
        {
            spare.push(sums);
        }
    });
}

pub(super) struct Diagonal {
    tables: Tables,
    shapes: Vec<Shape>,
    bound: OnceLock<Bound>,
    expanded: OnceLock<Expanded>,
    polynomials: OnceLock<Polynomials>,
}

#[derive(Clone, Copy)]
enum Kernel<'a> {
    /// With a bound and the number of its directions to use, or on every pair.
    Pruned(Option<(&'a Bound, usize)>),
    Blocked(&'a Expanded),
    Monomials(&'a Polynomials),
}

impl Diagonal {
    pub fn new<G: Covariance, S: Covariance>(model: &Gllim<G, S>) -> Result<Self, Error> {
        let shapes = map_components(model, |_, component| {
            Ok(Shape {
                weight: component.weight,
                gamma_root: component.gamma_root(),
                a: component.a.clone(),
                noise: component.sigma.variances(),
            })
        })?;
        Ok(Self {
            tables: Tables::new(model)?,
            shapes,
            bound: OnceLock::new(),
            expanded: OnceLock::new(),
            polynomials: OnceLock::new(),
        })
    }

    pub fn gather(&self, samples: Samples<'_>, sums: &mut Sums) -> Result<(), Error> {
        let (tables, kernel) = (&self.tables, self.choose(samples)?);
        let (size, width, features) = (tables.size, tables.width, tables.features());
        let task = |range| {
            let (mut raw, mut total) = (zeros(size.components * width * (features + 1)), 0.0);
            let mut add = |each: &[f64]| total += each.iter().sum::<f64>();
            self.run(kernel, samples, range, &mut add, Some(&mut raw))?;
            Ok::<_, Error>((raw, total))
        };
        let merge = |(mut raw, total): (Aligned, f64), (more, further): (Aligned, f64)| {
            vecmath::add_scaled(&mut raw, 1.0, &more);
            recycle(more);
            (raw, total + further)
        };
        let (mut raw, total) =
            run_control::reduce_blocks(samples.len(), self.task_len(kernel, samples), task, merge)?;
        sums.log_likelihood = total;

        let (cross, squares) = raw.split_at_mut(size.components * width * features);
        let each = cross
            .chunks_exact_mut(width * features)
            .zip(squares.chunks_exact_mut(width));
        let parts: Vec<_> = each.zip(sums.components_mut()).map(Mutex::new).collect();
        map_in_tasks(size.components, width * features, |k| {
            let ((cross, squares), (out, out_squares)) =
                &mut *parts[k].lock().expect("locked once");
            if let Kernel::Blocked(_) | Kernel::Monomials(_) = kernel {
                recentre(
                    &tables.components[k].centre,
                    size.bands,
                    size.observed,
                    cross,
                    squares,
                );
            }
            out_squares.copy_from(MatRef::from_column_major_slice(
                &squares[..size.bands],
                size.bands,
                1,
            ));
            self.reorder(
                k,
                MatRef::from_column_major_slice(cross, width, features),
                out.as_mut(),
            );
        });
        drop(parts);
        recycle(raw);
        Ok(())
    }

    /// Turns sums of the rows (y, 1, x) into those of (1, x, v, y).
    fn reorder(&self, k: usize, cross: MatRef<'_, f64>, mut out: MatMut<'_, f64>) {
        let (size, features) = (self.tables.size, self.tables.features());
        let (gain, known) = (
            self.tables.components[k].factor_columns(),
            1 + size.observed,
        );
        out.as_mut()
            .subrows_mut(0, known)
            .copy_from(cross.subrows(size.bands, known));
        out.as_mut()
            .subrows_mut(features, size.bands)
            .copy_from(cross.subrows(0, size.bands));
        // v is linear in (y − A c − b, x − c), so its sums follow from theirs.
        let mut of_factors = out.subrows_mut(known, size.hidden);
        for (first, len) in [(0, size.bands), (size.bands + 1, size.observed)] {
            let (gain, cross) = (gain.subrows(first, len), cross.subrows(first, len));
            dense::multiply(
                of_factors.as_mut(),
                Accum::Add,
                gain.transpose(),
                cross,
                1.0,
            );
        }
    }

    pub fn log_likelihood(&self, samples: Samples<'_>) -> Result<Vec<f64>, Error> {
        let kernel = self.choose(samples)?;
        let tasks =
            run_control::map_blocks(samples.len(), self.task_len(kernel, samples), |range| {
                let mut out = Vec::with_capacity(range.len());
                self.run(
                    kernel,
                    samples,
                    range,
                    &mut |each| out.extend_from_slice(each),
                    None,
                )?;
                Ok::<_, Error>(out)
            })?;
        Ok(tasks.concat())
    }

    /// Weighs `range` block by block, and adds it to `raw` if there is one.
    fn run(
        &self,
        kernel: Kernel<'_>,
        samples: Samples<'_>,
        range: Range<usize>,
        take: &mut dyn FnMut(&[f64]),
        mut raw: Option<&mut [f64]>,
    ) -> Result<(), Error> {
        let (tables, blocks) = (&self.tables, range.len().div_ceil(self.block_len(kernel)));
        let step = range.len().div_ceil(blocks).next_multiple_of(STRIP);
        for first in range.clone().step_by(step) {
            let [x, y] = samples
                .part(first..range.end.min(first + step))?
                .map(packed_columns);
            WORKSPACE.with_borrow_mut(|(pruned, blocked, monomials)| {
                take(match kernel {
                    Kernel::Pruned(screen) => pruned.weigh(tables, screen, &x, &y),
                    Kernel::Blocked(expanded) => blocked.weigh(tables, expanded, &x, &y),
                    Kernel::Monomials(polynomials) => monomials.weigh(tables, polynomials, &x, &y),
                });
                match (kernel, &mut raw) {
                    (_, None) => {}
                    (Kernel::Pruned(_), Some(raw)) => pruned.accumulate(tables, raw),
                    (Kernel::Blocked(_), Some(raw)) => blocked.accumulate(tables, raw),
                    (Kernel::Monomials(polynomials), Some(raw)) => {
                        monomials.accumulate(tables, polynomials, raw)
                    }
                }
            });
        }
        Ok(())
    }

    /// A block should stay in the second-level cache, yet be long enough to repay reading every
    /// component's tables and sums.
    fn block_len(&self, kernel: Kernel<'_>) -> usize {
        let (components, width) = (self.tables.size.components, self.tables.width);
        let len = match kernel {
            Kernel::Pruned(None) => (CACHED_VALUES / 2 / (width + 2 * components)).max(STRIP),
            Kernel::Pruned(Some(_)) => {
                let repaying = (10 * components).min(16 * CACHED_VALUES / (width + components / 2));
                (CACHED_VALUES / (width + components)).max(repaying)
            }
            Kernel::Blocked(_) => (CACHED_VALUES
                / (4 * width + components * (self.tables.features() + 2)))
                .clamp(128, 512),
            Kernel::Monomials(_) => (CACHED_VALUES
                / (Polynomials::n_terms(self.tables.size) + components))
                .clamp(128, 512),
        };
        len.max(1).next_multiple_of(STRIP)
    }

    /// Short tasks keep the threads even, and long ones save adding up their sums.
    fn task_len(&self, kernel: Kernel<'_>, samples: Samples<'_>) -> usize {
        let blocks = (samples.len() / self.block_len(kernel) / 4)
            .isqrt()
            .clamp(1, 8);
        samples.task_len(blocks * self.block_len(kernel))
    }

    /// The cheapest kernel, by a count of vector operations on a few samples from all over. The
    /// choice depends on nothing but the model and the data.
    fn choose(&self, samples: Samples<'_>) -> Result<Kernel<'_>, Error> {
        let (tables, size) = (&self.tables, self.tables.size);
        let (vectors, features) = (tables.width as f64 / 8.0, tables.features() as f64);
        let evaluation = vectors * (features + 2.0) + 30.0 + 6.0 * size.hidden as f64;
        let summation = vectors * (features + 2.0) + 20.0;
        let accurate = Expanded::is_accurate(tables, &self.shapes);
        let blocked = 2.0 * (tables.origin.len() as f64 / 8.0 + 0.5) * (features + 1.0) + 6.0;
        let terms = Polynomials::n_terms(size) as f64;
        let expanded = terms / 8.0 * (2.0 + 8.0 / size.components as f64) + 4.0;
        let by_monomials = size.hidden == 0 && terms <= MOST_TERMS;
        let per_pair = match accurate {
            true if by_monomials => expanded,
            true => blocked,
            false => evaluation + summation,
        };
        let (mut least, mut chosen) = (size.components as f64 * per_pair, None);

        if size.components > 2 && samples.len() >= LEAST_PRUNED_SAMPLES {
            let most = size
                .bands
                .min((2 * RANK_STEP + size.hidden * 2 / 3).next_multiple_of(RANK_STEP));
            let bound = get_or_make(&self.bound, || Bound::new(tables, &self.shapes, most));
            let most = bound.directions.len() / tables.width;
            let numbers: Vec<usize> = (0..PROBED_SAMPLES)
                .map(|i| i * samples.len() / PROBED_SAMPLES)
                .collect();
            let mut probe = Rows::new(size.observed, size.bands);
            probe.pick(samples.x, samples.y, 0, &numbers)?;
            let [x, y] = [probe.x(), probe.y()].map(packed_columns);
            // The hidden factors take up some directions before any can tell components apart.
            let steps = most.div_ceil(RANK_STEP).max(1);
            for step in (1 + size.hidden / 6).min(steps)..=steps {
                let rank = most.min(step * RANK_STEP);
                let inputs = (size.observed + rank) as f64;
                let screening = size.components as f64 * (inputs * (inputs + 5.0) / 32.0 + 1.0)
                    + rank as f64 * (vectors + 6.0);
                if screening + evaluation + summation >= least {
                    break;
                }
                let [evaluated, summed] = WORKSPACE.with_borrow_mut(|(pruned, ..)| {
                    pruned.weigh(tables, Some((bound, rank)), &x, &y);
                    pruned
                        .n_pairs()
                        .map(|pairs| pairs as f64 / PROBED_SAMPLES as f64)
                });
                let cost = screening + evaluated * evaluation + summed * summation;
                if cost < least {
                    (least, chosen) = (cost, Some((bound, rank)));
                }
                // More directions cannot skip the pairs that carry weight.
                if screening + summed * (evaluation + summation) >= 0.9 * least {
                    break;
                }
            }
        }
        Ok(match chosen {
            None if accurate && size.components > 2 && by_monomials => {
                Kernel::Monomials(get_or_make(&self.polynomials, || Polynomials::new(tables)))
            }
            None if accurate && size.components > 2 => {
                Kernel::Blocked(get_or_make(&self.expanded, || Expanded::new(tables)))
            }
            screen => Kernel::Pruned(screen),
        })
    }
}

/// Unlike `get_or_init` this holds no lock, on which a thread that steals work could deadlock.
fn get_or_make<T>(cell: &OnceLock<T>, make: impl FnOnce() -> T) -> &T {
    cell.get().unwrap_or_else(|| {
        let made = make();
        cell.get_or_init(|| made)
    })
}
