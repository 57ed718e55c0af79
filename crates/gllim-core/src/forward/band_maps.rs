//! The means and standard deviations of predictions, with the bands side by side in a vector.

// Indices into tiles of constant size unroll into registers.
#![allow(clippy::needless_range_loop)]

use std::ops::Range;

use vecmath::panels::{Buffer, Lanes};
use vecmath::{LANES, Simd, Vector, with_simd};

/// The vectors of bands in a tile, where the registers allow it.
const WIDE: usize = 3;

/// For each component, a matrix with a row for each band.
#[derive(Debug)]
pub(super) struct BandMaps {
    bands: usize,
    /// The columns of one matrix, and of them all.
    width: usize,
    columns: usize,
    /// For each vector of bands in turn, every column.
    values: Buffer,
}

/// A panel of points.
pub(super) struct Routed<'a> {
    /// The components that weigh on any of them, with the weights.
    pub active: &'a [(usize, Lanes)],
    /// For each component, a 1 and δ.
    pub inputs: &'a [Lanes],
    /// For each component, the lower triangle of V, if x has noise.
    pub remaining: &'a [Lanes],
    /// For each Student component, what its covariance is multiplied by.
    pub ratios: &'a [Lanes],
}

impl Routed<'_> {
    #[inline(always)]
    pub fn ratio(&self, k: usize) -> &Lanes {
        self.ratios.get(k).unwrap_or(&[1.0; LANES])
    }
}

/// Where a vector of bands starts. The last overlaps the one before it, if there is one.
#[inline(always)]
fn first_band(vector: usize, bands: usize) -> usize {
    (vector * LANES).min(bands.saturating_sub(LANES))
}

impl BandMaps {
    /// `fill(k, j, column)` writes column j of component k.
    pub fn new(
        bands: usize,
        components: usize,
        width: usize,
        mut fill: impl FnMut(usize, usize, &mut [f64]),
    ) -> Self {
        let (columns, mut values) = (components * width, Buffer::default());
        let mut column = vec![0.0; bands.max(LANES)];
        let all = values.take(bands.div_ceil(LANES) * columns);
        for at in 0..columns {
            fill(at / width, at % width, &mut column[..bands]);
            for (vector, place) in all[at..].iter_mut().step_by(columns).enumerate() {
                place.copy_from_slice(&column[first_band(vector, bands)..][..LANES]);
            }
        }
        Self {
            bands,
            width,
            columns,
            values,
        }
    }

    /// Adds component `k`'s matrix times its `inputs`, for `T` points from `lane` on and `V`
    /// vectors of bands from `vector` on.
    #[inline(always)]
    fn add_product<S: Simd, const T: usize, const V: usize>(
        &self,
        simd: S,
        k: usize,
        inputs: &[Lanes],
        [lane, vector]: [usize; 2],
        totals: &mut [[S::F64; V]; T],
    ) {
        let mut columns = [inputs; V];
        for v in 0..V {
            columns[v] =
                &self.values.rows()[(vector + v) * self.columns + k * self.width..][..inputs.len()];
        }
        for j in 0..inputs.len() {
            let inputs = &inputs[j][lane..][..T];
            for t in 0..T {
                for v in 0..V {
                    totals[t][v] = simd
                        .vector(columns[v][j])
                        .mul_add(simd.splat(inputs[t]), totals[t][v]);
                }
            }
        }
    }

    /// Writes each point's Σ w (μ + A δ), end to end.
    pub fn write_means(&self, panel: &Routed<'_>, weighted: &mut Buffer, out: &mut [f64]) {
        let means = self.means(panel, weighted);
        with_simd!(|simd| cover::<_, LANES>(simd, &means, [self.bands; 2], out));
    }

    /// Writes each point's μ + A δ for every component, end to end.
    pub fn write_component_means(&self, panel: &Routed<'_>, out: &mut [f64]) {
        let components = self.columns / self.width;
        let mut means = Means {
            maps: self,
            runs: Vec::new(),
            weighted: panel.inputs,
        };
        with_simd!(|simd| for k in 0..components {
            means.runs.clear();
            means.runs.push(k..k + 1);
            cover::<_, LANES>(
                simd,
                &means,
                [self.bands, components * self.bands],
                &mut out[k * self.bands..],
            );
        });
    }

    fn means<'a>(&'a self, panel: &Routed<'_>, weighted: &'a mut Buffer) -> Means<'a> {
        let weighted = weighted.take(self.columns);
        // Neighbouring components make one long product.
        let mut runs: Vec<Range<usize>> = Vec::new();
        with_simd!(|simd| {
            for &(k, weight) in panel.active {
                for j in k * self.width..(k + 1) * self.width {
                    weighted[j] = (simd.vector(panel.inputs[j]) * simd.vector(weight)).to_array();
                }
                match runs.last_mut() {
                    Some(run) if run.end == k => run.end += 1,
                    _ => runs.push(k..k + 1),
                }
            }
        });
        Means {
            maps: self,
            runs,
            weighted,
        }
    }
}

/// A result for each point and band, found tile by tile.
trait Tiled {
    /// For `T` points and `V` vectors of bands, from this lane and this vector on.
    fn tile<S: Simd, const T: usize, const V: usize>(
        &self,
        simd: S,
        place: [usize; 2],
    ) -> [[S::F64; V]; T];
}

/// Fills `out` with tiles of `T` points, or of four where the registers are few.
///
/// `shape` is the number of bands, and the distance from one point's to the next one's.
#[inline(always)]
fn cover<S: Simd, const T: usize>(
    simd: S,
    result: &impl Tiled,
    shape: [usize; 2],
    out: &mut [f64],
) {
    let (vectors, mut vector) = (shape[0].div_ceil(LANES), 0);
    while vector < vectors {
        vector += if const { S::REGISTERS < 32 } {
            strip::<S, 4, 1>(simd, result, shape, vector, out)
        } else if vectors - vector >= WIDE {
            strip::<S, T, WIDE>(simd, result, shape, vector, out)
        } else {
            strip::<S, LANES, 1>(simd, result, shape, vector, out)
        };
    }
}

#[inline(always)]
fn strip<S: Simd, const T: usize, const V: usize>(
    simd: S,
    result: &impl Tiled,
    [bands, stride]: [usize; 2],
    vector: usize,
    out: &mut [f64],
) -> usize {
    for (group, out) in out.chunks_mut(T * stride).enumerate() {
        let tile = result.tile::<S, T, V>(simd, [group * T, vector]);
        for t in 0..T {
            let Some(row) = out.get_mut(t * stride..t * stride + bands) else {
                break;
            };
            if V == 1 && bands < LANES {
                row.iter_mut()
                    .zip(tile[t][0].to_array())
                    .for_each(|(out, value)| *out = value);
                continue;
            }
            for v in 0..V {
                tile[t][v].store(&mut row[first_band(vector + v, bands)..]);
            }
        }
    }
    V
}

struct Means<'a> {
    maps: &'a BandMaps,
    runs: Vec<Range<usize>>,
    weighted: &'a [Lanes],
}

impl Tiled for Means<'_> {
    #[inline(always)]
    fn tile<S: Simd, const T: usize, const V: usize>(
        &self,
        simd: S,
        place: [usize; 2],
    ) -> [[S::F64; V]; T] {
        let (mut totals, width) = ([[simd.zero(); V]; T], self.maps.width);
        for run in &self.runs {
            let inputs = &self.weighted[run.start * width..run.end * width];
            self.maps
                .add_product(simd, run.start, inputs, place, &mut totals);
        }
        totals
    }
}

/// What gives the variance of each band.
pub(super) struct Spreads<'a> {
    /// Takes (1, δ) to a component's mean.
    pub maps: &'a BandMaps,
    /// The diagonal of Σ + A_w A_wᵀ.
    pub variances: BandMaps,
    /// Takes the lower triangle of V to the diagonal of A V Aᵀ.
    pub blur: Option<BandMaps>,
}

impl Spreads<'_> {
    /// Writes each point's standard deviations, end to end.
    pub fn write_sds(&self, panel: &Routed<'_>, weighted: &mut Buffer, out: &mut [f64]) {
        let means = self.maps.means(panel, weighted);
        with_simd!(|simd| cover::<_, 4>(simd, &(self, panel, &means), [self.maps.bands; 2], out));
    }
}

impl Tiled for (&Spreads<'_>, &Routed<'_>, &Means<'_>) {
    #[inline(always)]
    fn tile<S: Simd, const T: usize, const V: usize>(
        &self,
        simd: S,
        place: [usize; 2],
    ) -> [[S::F64; V]; T] {
        let ((spreads, panel, means), [lane, vector]) = (*self, place);
        let (means, width) = (means.tile::<S, T, V>(simd, place), spreads.maps.width);
        let mut totals = [[simd.zero(); V]; T];
        for &(k, weights) in panel.active {
            let (weights, ratios) = (&weights[lane..][..T], &panel.ratio(k)[lane..][..T]);
            let mut own = [[simd.zero(); V]; T];
            spreads.maps.add_product(
                simd,
                k,
                &panel.inputs[k * width..][..width],
                place,
                &mut own,
            );
            for v in 0..V {
                let variances = &spreads.variances;
                let variance =
                    simd.vector(variances.values.rows()[(vector + v) * variances.columns + k]);
                for t in 0..T {
                    let gap = own[t][v] - means[t][v];
                    let spread = gap.mul_add(gap, variance * ratios[t]);
                    totals[t][v] = spread.mul_add(simd.splat(weights[t]), totals[t][v]);
                }
            }
            let Some(blur) = &spreads.blur else { continue };
            let mut blurs = [[simd.zero(); V]; T];
            blur.add_product(
                simd,
                k,
                &panel.remaining[k * blur.width..][..blur.width],
                place,
                &mut blurs,
            );
            for t in 0..T {
                for v in 0..V {
                    totals[t][v] = blurs[t][v]
                        .max(simd.zero())
                        .mul_add(simd.splat(weights[t] * ratios[t]), totals[t][v]);
                }
            }
        }
        for t in 0..T {
            for v in 0..V {
                totals[t][v] = totals[t][v].sqrt();
            }
        }
        totals
    }
}
