//! A mixture's density and responsibilities, block by block.

use std::convert::Infallible;
use std::f64::consts::TAU;

use covariance::Covariance;
use faer::{Mat, MatMut, MatRef};
use vecmath::LANES;

use crate::error::expect_len;
use crate::{GmmError, Mixture};
use vecmath::panels::{self, Buffer, NEGLIGIBLE_NATS, Scores, Whitening};

/// The density of this many leading coordinates bounds that of them all.
const HEAD: usize = 12;

/// A mixture prepared for many evaluations.
///
/// Points come as a list of matrices to be read one above the other, so that a joint density of
/// x and y needs no stacked copy: `&[x, y]`, or just `&[points]`.
#[derive(Clone, Debug)]
pub struct Density {
    dim: usize,
    diagonal: bool,
    components: Vec<Component>,
}

#[derive(Clone, Debug)]
struct Component {
    /// ln w − ½ ln |2π C|.
    log_peak: f64,
    whitening: Whitening,
    /// That of the first coordinates alone, when they are a small part of the whole.
    head: Option<Whitening>,
}

/// A block of points with their responsibilities, and the memory that computing those takes.
#[derive(Default)]
pub(crate) struct Block {
    /// The points, end to end.
    pub(crate) points: Vec<f64>,
    pub(crate) scores: Scores,
    panels: Buffer,
    stages: [Buffer; 2],
}

impl Block {
    pub(crate) fn load(&mut self, parts: &[MatRef<'_, f64>], first: usize, count: usize) {
        let dim: usize = parts.iter().map(|part| part.nrows()).sum();
        self.points.resize(dim * count, 0.0);
        let mut stacked = MatMut::from_column_major_slice_mut(&mut self.points, dim, count);
        let mut row = 0;
        for part in parts {
            stacked
                .as_mut()
                .subrows_mut(row, part.nrows())
                .copy_from(part.subcols(first, count));
            row += part.nrows();
        }
    }
}

impl<C: Covariance> Mixture<C> {
    /// The density, prepared for many evaluations.
    pub fn density(&self) -> Density {
        Density::new(self)
    }

    /// The log density at each column: NaN where a column holds NaN.
    pub fn log_density(&self, points: MatRef<'_, f64>) -> Result<Vec<f64>, GmmError> {
        self.density().log_density(&[points])
    }
}

impl Density {
    fn new<C: Covariance>(mixture: &Mixture<C>) -> Self {
        let dim = mixture.dim();
        let prepare = |k: usize| {
            let covariance = &mixture.covariances()[k];
            let mean = mixture.component_mean(k);
            let (whitening, head) = if covariance.is_diagonal() || dim <= 2 * HEAD {
                (covariance.whitening(mean.to_vec()), None)
            } else {
                let matrix = covariance.whitener();
                let head = Whitening::dense(mean[..HEAD].to_vec(), matrix.get(..HEAD, ..HEAD));
                (Whitening::dense(mean.to_vec(), matrix.as_ref()), Some(head))
            };
            let log_volume = covariance.log_det() + dim as f64 * TAU.ln();
            Component {
                log_peak: mixture.weights()[k].ln() - 0.5 * log_volume,
                whitening,
                head,
            }
        };
        let components = map_components(mixture.n_components(), dim, prepare);
        let diagonal = mixture.covariances().iter().all(C::is_diagonal);
        Self {
            dim,
            diagonal,
            components,
        }
    }

    /// The log density at each point: NaN where a point holds NaN.
    pub fn log_density(&self, parts: &[MatRef<'_, f64>]) -> Result<Vec<f64>, GmmError> {
        let mut logs = vec![0.0; self.count_points(parts)?];
        self.fill_by_point(parts, 1, &mut logs, |block, out| {
            out.copy_from_slice(self.weigh(block));
            for (log, point) in out.iter_mut().zip(block.points.chunks_exact(self.dim)) {
                if !log.is_finite() && point.iter().any(|value| value.is_nan()) {
                    *log = f64::NAN;
                }
            }
        });
        Ok(logs)
    }

    /// Each component's posterior probability (in rows) for each point (in columns).
    pub fn responsibilities(&self, parts: &[MatRef<'_, f64>]) -> Result<Mat<f64>, GmmError> {
        let (components, count) = (self.components.len(), self.count_points(parts)?);
        for part in parts {
            crate::error::expect_finite("point", *part)?;
        }
        let mut weights = vec![0.0; components * count];
        self.fill_by_point(parts, components, &mut weights, |block, out| {
            self.weigh(block);
            for k in 0..components {
                let found = block.scores.component(k).as_flattened();
                for (column, weight) in out.chunks_exact_mut(components).zip(found) {
                    column[k] = *weight;
                }
            }
        });
        Ok(MatRef::from_column_major_slice(&weights, components, count).to_owned())
    }

    /// Fills `width` values for each point, in parallel.
    fn fill_by_point(
        &self,
        parts: &[MatRef<'_, f64>],
        width: usize,
        out: &mut [f64],
        fill: impl Fn(&mut Block, &mut [f64]) + Sync,
    ) {
        let block_len = self.block_len();
        let task_len = 8 * block_len;
        let Ok(()) = run_control::for_each_chunk(out, task_len * width, |task, out| {
            let mut block = Block::default();
            for (i, out) in out.chunks_mut(block_len * width).enumerate() {
                block.load(parts, task * task_len + i * block_len, out.len() / width);
                fill(&mut block, out);
            }
            Ok::<(), Infallible>(())
        });
    }

    pub(crate) fn count_points(&self, parts: &[MatRef<'_, f64>]) -> Result<usize, GmmError> {
        let dim = parts.iter().map(|part| part.nrows()).sum();
        expect_len("coordinates in a point", self.dim, dim)?;
        for part in parts {
            expect_len("points", parts[0].ncols(), part.ncols())?;
        }
        Ok(parts[0].ncols())
    }

    /// Enough points for each component to have a few panels, yet few enough to stay in cache.
    pub(crate) fn block_len(&self) -> usize {
        ((1 << 16) / (self.dim + self.components.len()))
            .clamp(if self.diagonal { 16 } else { 64 }, 1024)
            .next_multiple_of(2 * LANES)
    }

    pub(crate) fn means(&self) -> Vec<&[f64]> {
        self.components
            .iter()
            .map(|component| component.whitening.mean())
            .collect()
    }

    pub(crate) fn is_diagonal(&self) -> bool {
        self.diagonal
    }

    /// Leaves the loaded block's responsibilities in its scores, and returns its log densities.
    pub(crate) fn weigh<'a>(&self, block: &'a mut Block) -> &'a [f64] {
        let Block {
            points,
            scores,
            panels,
            stages,
        } = block;
        let (dim, count) = (self.dim, points.len() / self.dim);
        let everyone: Vec<u32> = (0..count as u32).collect();
        let screened =
            self.components.len() > 2 && self.components.iter().all(|c| c.head.is_some());
        let panels = panels.take(count.div_ceil(LANES) * dim);
        panels::gather(points, dim, &everyone, panels);
        scores.reshape(self.components.len(), count);
        for (k, component) in self.components.iter().enumerate() {
            let head = component.head.as_ref().filter(|_| screened);
            let whitening = head.unwrap_or(&component.whitening);
            whitening.log_densities(
                component.log_peak,
                panels,
                dim,
                stages,
                scores.component_mut(k),
            );
        }
        if screened {
            scores.resolve(&mut |k, chosen, out| {
                let panels = &mut panels[..out.len() * dim];
                panels::gather(points, dim, chosen, panels);
                let Component {
                    log_peak,
                    whitening,
                    ..
                } = &self.components[k];
                whitening.log_densities(*log_peak, panels, dim, stages, out);
            });
        }
        scores.normalise(NEGLIGIBLE_NATS)
    }
}

/// `make` of each component, on several threads if factoring in `dim` dimensions is worth that.
pub(crate) fn map_components<T: Send>(
    count: usize,
    dim: usize,
    make: impl Fn(usize) -> T + Sync,
) -> Vec<T> {
    run_control::map_items(count, (1 << 21) / dim.saturating_pow(3), make)
}
