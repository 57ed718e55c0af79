//! The pass for diagonal noise: which kernel runs, and on which blocks.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::{Mutex, OnceLock};

use covariance::Covariance;
use faer::{Accum, MatMut, MatRef};
use vecmath::{Aligned, dense, packed_columns};

use super::blocked::{Blocked, Expanded, recentre};
use super::bound::{Bound, STRIP, Shape};
use super::pruned::Pruned;
use super::tables::Tables;
use super::{Samples, Sums};
use crate::model::{map_components, map_in_tasks};
use crate::{Error, Gllim, Rows};

/// The bound is tried on this many samples.
const PROBED_SAMPLES: usize = STRIP;
/// Setting up the bound costs about as much as weighing this many samples in full.
const LEAST_PRUNED_SAMPLES: usize = 200;
/// Matrix products over all pairs cost as much as evaluating this share of them one by one.
const LISTED_SHARE: f64 = 0.3;
/// What a block may keep in the second-level cache.
const CACHED_VALUES: usize = 1 << 16;

thread_local! {
    /// Kept between passes, because fresh memory would cost a large part of a short one.
    static WORKSPACE: RefCell<(Pruned, Blocked)> = RefCell::default();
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
}

#[derive(Clone, Copy)]
enum Kernel<'a> {
    /// With a bound, or on every pair.
    Pruned(Option<&'a Bound>),
    Blocked(&'a Expanded),
}

impl Diagonal {
    /// `None` for Student components that [`Blocked`], their only kernel here, would not serve.
    pub fn new(model: &Gllim, cut: f64) -> Result<Option<Self>, Error> {
        let shapes = map_components(model, |_, component| {
            Ok(Shape {
                weight: component.weight,
                gamma_root: component.gamma_root(),
                a: component.a.clone(),
                noise: component.sigma.variances(),
            })
        })?;
        let tables = Tables::new(model, cut)?;
        let serves = tables.tails.is_empty() || Expanded::is_accurate(&tables, &shapes);
        Ok(serves.then_some(Self {
            tables,
            shapes,
            bound: OnceLock::new(),
            expanded: OnceLock::new(),
        }))
    }

    pub fn gather(&self, samples: Samples<'_>, sums: &mut Sums) -> Result<(), Error> {
        let (tables, kernel) = (&self.tables, self.choose(samples)?);
        let (size, width, features) = (tables.size, tables.width, tables.features());
        // Every component's cross sums, then every one's squares, then those of Student tails.
        let moments_len = size.components * width * (features + 1);
        let task = |range| {
            let (mut raw, mut total) = (zeros(moments_len + 2 * tables.tails.len()), 0.0);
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
        sums.tails.copy_from_slice(&raw[moments_len..]);

        let (cross, squares) = raw[..moments_len].split_at_mut(size.components * width * features);
        let each = cross
            .chunks_exact_mut(width * features)
            .zip(squares.chunks_exact_mut(width));
        let parts: Vec<_> = each.zip(sums.components_mut()).map(Mutex::new).collect();
        map_in_tasks(size.components, width * features, |k| {
            let ((cross, squares), (out, out_squares)) =
                &mut *parts[k].lock().expect("locked once");
            if let Kernel::Blocked(_) = kernel {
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
            WORKSPACE.with_borrow_mut(|(pruned, blocked)| {
                take(match kernel {
                    Kernel::Pruned(bound) => pruned.weigh(tables, bound, &x, &y),
                    Kernel::Blocked(expanded) => blocked.weigh(tables, expanded, &x, &y),
                });
                match (kernel, &mut raw) {
                    (_, None) => {}
                    (Kernel::Pruned(_), Some(raw)) => pruned.accumulate(tables, raw),
                    (Kernel::Blocked(_), Some(raw)) => {
                        let (moments, tails) = raw.split_at_mut(raw.len() - 2 * tables.tails.len());
                        blocked.weigh_tails(tables, x.len() / tables.size.observed, tails);
                        blocked.accumulate(tables, moments);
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

    /// The pruned kernel, unless its bound leaves too many pairs of a few samples from all over.
    /// The choice depends on nothing but the model and the data.
    fn choose(&self, samples: Samples<'_>) -> Result<Kernel<'_>, Error> {
        let (tables, size) = (&self.tables, self.tables.size);
        let blocked = || Kernel::Blocked(get_or_make(&self.expanded, || Expanded::new(tables)));
        if !tables.tails.is_empty() {
            return Ok(blocked());
        }
        let mut pruned = None;
        if size.components > 2 && samples.len() >= LEAST_PRUNED_SAMPLES {
            let bound = get_or_make(&self.bound, || Bound::new(tables, &self.shapes));
            let spaced = (0..PROBED_SAMPLES).map(|i| i * samples.len() / PROBED_SAMPLES);
            let mut probe = Rows::new(size.observed, size.bands);
            probe.pick(samples.x, samples.y, 0, &Vec::from_iter(spaced))?;
            let [x, y] = [probe.x(), probe.y()].map(packed_columns);
            let evaluated = WORKSPACE.with_borrow_mut(|(pruned, _)| {
                pruned.weigh(tables, Some(bound), &x, &y);
                pruned.n_pairs() as f64 / (PROBED_SAMPLES * size.components) as f64
            });
            pruned = Some(bound);
            if evaluated <= LISTED_SHARE {
                return Ok(Kernel::Pruned(pruned));
            }
        }
        Ok(
            match size.components > 2 && Expanded::is_accurate(tables, &self.shapes) {
                true => blocked(),
                false => Kernel::Pruned(pruned),
            },
        )
    }
}

/// Unlike `get_or_init` this holds no lock, on which a thread that steals work could deadlock.
fn get_or_make<T>(cell: &OnceLock<T>, make: impl FnOnce() -> T) -> &T {
    cell.get().unwrap_or_else(|| {
        let made = make();
        cell.get_or_init(|| made)
    })
}
