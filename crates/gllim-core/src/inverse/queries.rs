//! What a posterior computes on request.

use std::cell::RefCell;

use faer::MatRef;
use gmm::{Components, Mixture};
use run_control::{Observer, Silent, Stage, for_each_chunk, stream};
use vecmath::panels::{Buffer, Lanes, scatter};

use super::assembler::{Listing, Output};
use super::panel::Panel;
use super::point_density::PointDensity;
use super::posterior::Posterior;
use super::row::RowPosterior;
use crate::conditional_error::{ConditionalError, Result, expect_len, expect_row, zeros};

/// Writes one row's result.
type FillRow<'a> = dyn Fn(RowPosterior<'_>, &mut [f64]) -> Result<()> + Sync + 'a;
/// Finds the results of a whole panel, and returns them side by side in the buffer.
type FindPanel<'a> = dyn for<'b> Fn(&Panel<'_>, &'b mut Buffer) -> &'b [Lanes] + Sync + 'a;

/// The components that a query needs.
#[derive(Clone, Copy)]
enum Needs<'a> {
    Rows(Listing),
    /// All of them, taken a panel at a time wherever that can be done.
    Panels(&'a FindPanel<'a>),
}

/// Arrays are row-major, with the observation first.
impl Posterior {
    /// One observation's posterior, with the components that carry weight.
    pub fn mixture(&self, row: usize) -> Result<Mixture> {
        expect_row(row, self.len())?;
        let mut mixture = None;
        self.visit(row..row + 1, Listing::Weighty, &Silent, &mut |row| {
            mixture = Some(row.components.to_mixture()?);
            Ok(())
        })?;
        Ok(mixture.expect("every row is visited"))
    }

    /// The mixtures of a range of rows, at less cost than one by one.
    pub fn mixtures(&self, rows: std::ops::Range<usize>) -> Result<Vec<Mixture>> {
        rows.clone()
            .next_back()
            .map_or(Ok(()), |last| expect_row(last, self.len()))?;
        let mut found = vec![None; rows.len()];
        for_each_chunk(&mut found, self.block_len(), |block, found| {
            let first = rows.start + block * self.block_len();
            self.visit(
                first..first + found.len(),
                Listing::Weighty,
                &Silent,
                &mut |row| {
                    found[row.index - first] = Some(row.components.to_mixture()?);
                    Ok(())
                },
            )
        })?;
        Ok(found.into_iter().flatten().collect())
    }

    /// The marginal quantiles at each of the `levels`: (N, levels, L_t).
    pub fn quantiles(&self, levels: &[f64], observer: &dyn Observer) -> Result<Vec<f64>> {
        if let Some(level) = levels.iter().find(|level| !(0.0..=1.0).contains(*level)) {
            return Err(ConditionalError::Level(*level));
        }
        self.fill(
            [levels.len(), self.dim()],
            Needs::Rows(Listing::Weighty),
            observer,
            &|row, out| {
                for (coordinate, marginal) in row.marginals().iter().enumerate() {
                    for (out, level) in out.chunks_exact_mut(self.dim()).zip(levels) {
                        out[coordinate] = marginal.quantile(*level);
                    }
                }
                Ok(())
            },
        )
    }

    /// ln p(x | y), for one column of `x` (L_t × N) with each observation.
    pub fn log_density(&self, x: MatRef<'_, f64>, observer: &dyn Observer) -> Result<Vec<f64>> {
        expect_len("values in each x", self.dim(), x.nrows())?;
        expect_len("rows of x", self.len(), x.ncols())?;
        crate::conditional_error::expect_finite("x", x)?;
        // Far from the mode a component with next to no weight can dominate, so none is left out.
        let x = &vecmath::packed_columns(x);
        let density = PointDensity::new(self);
        let by_panel = Needs::Panels(&|panel, room| density.evaluate(panel, x, room));
        let needs = match (self.is_student(), self.is_in_unit_cube()) {
            (true, _) => Needs::Rows(Listing::Weighty),
            (false, true) => Needs::Rows(Listing::All),
            (false, false) => by_panel,
        };
        self.fill([1, 1], needs, observer, &|row, out| {
            // A value on a face may have been rounded on its way through a file.
            const SLACK: f64 = 1e-6;
            let x = &x[row.index * self.dim()..][..self.dim()];
            let is_inside = x.iter().all(|x| (-SLACK..=1.0 + SLACK).contains(x));
            out[0] = match row.cut() {
                Some(_) if !is_inside => f64::NEG_INFINITY,
                cut => row.components.log_density(x) - cut.map_or(0.0, |cut| cut.log_mass()),
            };
            Ok(())
        })
    }

    /// `draws` draws from each posterior: (N, draws, L_t).
    ///
    /// Row i uses stream `first_row + i` of `seed`. Give each block of a larger set the number of
    /// its first row, and the draws do not depend on how that set was split.
    pub fn sample(
        &self,
        draws: usize,
        seed: u64,
        first_row: u64,
        observer: &dyn Observer,
    ) -> Result<Vec<f64>> {
        self.fill(
            [draws, self.dim()],
            Needs::Rows(Listing::Weighty),
            observer,
            &|row, out| {
                observer.check()?;
                let mut rng = stream(seed, first_row.wrapping_add(row.index as u64));
                Ok(match row.cut() {
                    Some(cut) => cut.sample_into(out, &mut rng),
                    None => row.components.sample_into(out, &mut rng),
                }?)
            },
        )
    }

    /// Every component's weight: (N, K). After merging, a row's spare components have none.
    pub fn component_weights(&self, observer: &dyn Observer) -> Result<Vec<f64>> {
        let by_panel = Needs::Panels(&|panel, room| {
            let weights = room.take(self.n_components());
            weights
                .iter_mut()
                .enumerate()
                .for_each(|(k, out)| *out = panel.weights(k));
            weights
        });
        self.list(1, Components::weights, by_panel, observer)
    }

    /// Every component's mean: (N, K, L_t).
    pub fn component_means(&self, observer: &dyn Observer) -> Result<Vec<f64>> {
        let by_panel = Needs::Panels(&|panel, room| {
            let means = room.take(self.n_components() * self.dim());
            for (k, out) in means.chunks_exact_mut(self.dim()).enumerate() {
                out.copy_from_slice(panel.mean(k, self.dim()));
            }
            means
        });
        self.list(self.dim(), Components::means, by_panel, observer)
    }

    /// Every component's covariance: (N, K, L_t, L_t). That is large: see
    /// [`shared_covariances`](Self::shared_covariances).
    pub fn component_covariances(&self, observer: &dyn Observer) -> Result<Vec<f64>> {
        self.list(
            self.dim() * self.dim(),
            Components::covariances,
            Needs::Rows(Listing::All),
            observer,
        )
    }

    fn list(
        &self,
        width: usize,
        part: fn(&Components) -> &[f64],
        needs: Needs<'_>,
        observer: &dyn Observer,
    ) -> Result<Vec<f64>> {
        self.fill(
            [self.n_components(), width],
            needs,
            observer,
            &|row, out| {
                out.copy_from_slice(part(row.components));
                Ok(())
            },
        )
    }

    /// An array with a slice of this `shape` for each row, filled in parallel.
    fn fill(
        &self,
        shape: [usize; 2],
        needs: Needs<'_>,
        observer: &dyn Observer,
        fill_row: &FillRow<'_>,
    ) -> Result<Vec<f64>> {
        let mut values = zeros(&[self.len(), shape[0], shape[1]])?;
        let (width, block_len) = (shape[0].saturating_mul(shape[1]), self.block_len());
        let stage = Stage::begin(observer, "summarising", self.len())?;
        for_each_chunk(
            &mut values,
            width.saturating_mul(block_len),
            |block, out| {
                let (first, count) = (block * block_len, out.len() / width);
                let (out, mut room) = (RefCell::new(out), Buffer::default());
                let visit = &mut |row: RowPosterior<'_>| {
                    fill_row(
                        row,
                        &mut out.borrow_mut()[(row.index - first) * width..][..width],
                    )
                };
                match needs {
                    Needs::Rows(listing) => {
                        self.visit(first..first + count, listing, observer, visit)
                    }
                    Needs::Panels(find) => {
                        let take = &mut |panel: &Panel<'_>| {
                            let places = &panel.places(first)[..panel.rows.len()];
                            scatter(find(panel, &mut room), places, &mut out.borrow_mut());
                        };
                        self.deliver(first..first + count, Output::Panels(take, visit), observer)
                    }
                }?;
                stage.advance(count).map_err(ConditionalError::from)
            },
        )?;
        Ok(values)
    }
}
