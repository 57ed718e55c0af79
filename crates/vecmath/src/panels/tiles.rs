//! The register tiles under a [`Table`](super::Table)'s products.

// Indices into tiles of constant size unroll into registers.
#![allow(clippy::needless_range_loop)]

use std::ops::Range;

use crate::{Simd, Vector};

use super::Lanes;

/// The most rows that are multiplied at once.
pub(super) const GROUP: usize = 6;
/// The same where the registers allow it, unless a triangle's zeros would waste the gain.
pub(super) const TALL_GROUP: usize = 12;
/// The registers that a tall group needs, with two panels at a time.
const ROOMY: usize = 32;

#[inline(always)]
pub(super) fn is_roomy<S: Simd>(_: S) -> bool {
    S::REGISTERS >= ROOMY
}

/// Rows that are multiplied at once.
#[derive(Clone, Copy, Debug)]
pub(super) struct Group {
    pub first: usize,
    pub height: usize,
    /// The leading columns that hold only zeros, and are left out.
    pub skipped: usize,
    /// Its other columns. In a triangle they end at its last diagonal entry.
    pub depth: usize,
}

/// What becomes of the products of a table and some panels.
pub(super) trait Pass {
    /// Whether it is ever given groups of more than [`GROUP`] rows.
    const TALL: bool;

    /// Takes a group of `H` rows, and `P` panels, from `panel` on.
    fn tile<S: Simd, const H: usize, const P: usize>(
        &mut self,
        simd: S,
        columns: &[[f64; H]],
        group: Group,
        panel: usize,
    );

    #[inline(always)]
    fn group<S: Simd>(&mut self, simd: S, group: Group, entries: &[f64], panels: Range<usize>) {
        macro_rules! heights {
            ($($height:literal)+) => {
                match group.height {
                    $($height => self.tiles::<S, $height>(simd, entries, group, panels),)+
                    _ => unreachable!("the table was laid out for this instruction set"),
                }
            };
        }
        if group.height > GROUP && const { Self::TALL && S::REGISTERS >= ROOMY } {
            heights!(7 8 9 10 11 12)
        } else {
            heights!(1 2 3 4 5 6)
        }
    }

    #[inline(always)]
    fn tiles<S: Simd, const H: usize>(
        &mut self,
        simd: S,
        entries: &[f64],
        group: Group,
        mut panels: Range<usize>,
    ) {
        let columns = entries.as_chunks::<H>().0;
        if const { S::REGISTERS >= ROOMY } {
            while panels.len() >= 2 {
                self.tile::<S, H, 2>(simd, columns, group, panels.start);
                panels.start += 2;
            }
        }
        for panel in panels {
            self.tile::<S, H, 1>(simd, columns, group, panel);
        }
    }
}

/// Panels of `dim` rows, and what a centred pass takes from each point.
pub(super) struct Input<'a> {
    panels: &'a [Lanes],
    dim: usize,
    mean: &'a [f64],
}

impl<'a> Input<'a> {
    pub fn new(panels: &'a [Lanes], dim: usize, mean: &'a [f64]) -> Self {
        Self { panels, dim, mean }
    }

    /// The tile's products, summed in registers. `see(j, values)` is shown each row of the panels.
    #[inline(always)]
    fn products<S: Simd, const H: usize, const P: usize, const CENTRED: bool>(
        &self,
        simd: S,
        columns: &[[f64; H]],
        [panel, skipped]: [usize; 2],
        mut see: impl FnMut(usize, [S::F64; P]),
    ) -> [[S::F64; P]; H] {
        let depth = columns.len();
        let mean = if CENTRED {
            &self.mean[skipped..][..depth]
        } else {
            &[]
        };
        let mut rows = [&self.panels[..depth]; P];
        for p in 0..P {
            rows[p] = &self.panels[(panel + p) * self.dim + skipped..][..depth];
        }
        let mut totals = [[simd.zero(); P]; H];
        for j in 0..depth {
            let mut values = [simd.zero(); P];
            for p in 0..P {
                values[p] = simd.vector(rows[p][j]);
                if CENTRED {
                    values[p] = values[p] - mean[j];
                }
            }
            see(j, values);
            for i in 0..H {
                let entry = simd.splat(columns[j][i]);
                for p in 0..P {
                    totals[i][p] = entry.mul_add(values[p], totals[i][p]);
                }
            }
        }
        totals
    }
}

/// Keeps the products, in panels of `rows` rows.
pub(super) struct Products<'a> {
    input: Input<'a>,
    rows: usize,
    out: &'a mut [Lanes],
}

impl<'a> Products<'a> {
    pub fn new(input: Input<'a>, rows: usize, out: &'a mut [Lanes]) -> Self {
        Self { input, rows, out }
    }

    #[inline(always)]
    fn keep<S: Simd, const H: usize, const P: usize>(
        &mut self,
        totals: [[S::F64; P]; H],
        first: usize,
        panel: usize,
    ) {
        for p in 0..P {
            let out = &mut self.out[(panel + p) * self.rows + first..][..H];
            for i in 0..H {
                out[i] = totals[i][p].to_array();
            }
        }
    }
}

impl Pass for Products<'_> {
    const TALL: bool = true;

    #[inline(always)]
    fn tile<S: Simd, const H: usize, const P: usize>(
        &mut self,
        simd: S,
        columns: &[[f64; H]],
        Group { first, skipped, .. }: Group,
        panel: usize,
    ) {
        let totals =
            self.input
                .products::<S, H, P, false>(simd, columns, [panel, skipped], |_, _| ());
        self.keep::<S, H, P>(totals, first, panel);
    }
}

/// Keeps the products of centred points. The first group also finds their weighted squared lengths.
pub(super) struct CentredProducts<'a> {
    pub products: Products<'a>,
    pub weights: &'a [f64],
    pub norms: &'a mut [Lanes],
}

impl Pass for CentredProducts<'_> {
    const TALL: bool = true;

    #[inline(always)]
    fn tile<S: Simd, const H: usize, const P: usize>(
        &mut self,
        simd: S,
        columns: &[[f64; H]],
        Group { first, skipped, .. }: Group,
        panel: usize,
    ) {
        let input = &self.products.input;
        if first > 0 {
            let totals =
                input.products::<S, H, P, true>(simd, columns, [panel, skipped], |_, _| ());
            return self.products.keep::<S, H, P>(totals, first, panel);
        }
        let (weights, mut norms) = (&self.weights[..columns.len()], [simd.zero(); P]);
        let totals = input.products::<S, H, P, true>(
            simd,
            columns,
            [panel, skipped],
            #[inline(always)]
            |j, values| {
                for p in 0..P {
                    norms[p] = (values[p] * weights[j]).mul_add(values[p], norms[p]);
                }
            },
        );
        self.products.keep::<S, H, P>(totals, first, panel);
        for p in 0..P {
            self.norms[panel + p] = norms[p].to_array();
        }
    }
}

/// Keeps `peak` less half the squared length of each centred point's products.
pub(super) struct LogDensities<'a> {
    pub input: Input<'a>,
    pub peak: f64,
    pub out: &'a mut [Lanes],
}

impl Pass for LogDensities<'_> {
    const TALL: bool = false;

    #[inline(always)]
    fn tile<S: Simd, const H: usize, const P: usize>(
        &mut self,
        simd: S,
        columns: &[[f64; H]],
        Group { first, skipped, .. }: Group,
        panel: usize,
    ) {
        let totals =
            self.input
                .products::<S, H, P, true>(simd, columns, [panel, skipped], |_, _| ());
        for p in 0..P {
            let mut squares = totals[0][p] * totals[0][p];
            for i in 1..H {
                squares = totals[i][p].mul_add(totals[i][p], squares);
            }
            let out = &mut self.out[panel + p];
            let before = match first {
                0 => simd.splat(self.peak),
                _ => simd.vector(*out),
            };
            *out = squares.mul_add(simd.splat(-0.5), before).to_array();
        }
    }
}
