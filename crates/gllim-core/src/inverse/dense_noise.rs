//! Components' posteriors when Σ is dense, or has dense blocks, and each observation has a noise of
//! its own. Every sum over the bands is the sum of the blocks' own.

use covariance::{Covariance, Form, Full};
use faer::Mat;
use vecmath::panels::{Buffer, Lanes, triangle};
use vecmath::{LANES, Simd, with_simd};

use super::latent::{BandSums, Latent};
use super::standardised::StandardisedComponent;
use crate::Component;
use crate::conditioning::lanewise_cholesky::{LanewiseCholesky, Source};

/// Memory for [`evaluate`].
#[derive(Debug, Default)]
pub(super) struct Scratch {
    choleskys: Vec<LanewiseCholesky>,
    inputs: [Vec<Lanes>; 2],
    sums: Buffer,
    spare: Buffer,
}

/// Writes each panel's log joint density, and its record of distance, mean and covariance.
///
/// Σ + diag s² is factored again only when a panel's noise differs from the last one's.
pub(super) fn evaluate(
    component: &Component,
    standardised: &StandardisedComponent,
    [values, variances]: [&[Lanes]; 2],
    scratch: &mut Scratch,
    logs: &mut [Lanes],
    records: &mut [Lanes],
) {
    let (bands, size) = standardised.loadings.shape();
    let all = Vec::from_iter(0..bands);
    let blocks: Vec<_> = match component.sigma.form() {
        Form::Dense { matrix, .. } => vec![(&all[..], matrix)],
        Form::Blocks(blocks) => blocks
            .blocks()
            .map(|(own, block)| (own, Full::matrix(block)))
            .collect(),
        _ => unreachable!("a diagonal Σ has a kernel of its own"),
    };
    let border = |own: &[usize]| {
        let loadings = Mat::from_fn(own.len(), size, |i, j| standardised.loadings[(own[i], j)]);
        (
            loadings,
            Vec::from_iter(own.iter().map(|&i| standardised.centre[i])),
        )
    };
    let borders = Vec::from_iter(blocks.iter().map(|(own, _)| border(own)));

    let latent = Latent::new(component, standardised);
    let (sums, spare) = (
        scratch.sums.take(triangle(size) + size + 2),
        scratch.spare.take(triangle(size)),
    );
    (scratch.choleskys).resize_with(scratch.choleskys.len().max(blocks.len()), Default::default);
    let choleskys = &mut scratch.choleskys[..blocks.len()];
    choleskys.iter_mut().for_each(LanewiseCholesky::forget);
    let inputs = values.chunks(bands).zip(variances.chunks(bands));
    let outputs = logs.iter_mut().zip(records.chunks_mut(latent.fields()));
    for ((values, variances), (log, record)) in inputs.zip(outputs) {
        sums.fill([0.0; LANES]);
        let (precision, rest) = sums.split_at_mut(triangle(size));
        let (information_vector, totals) = rest.split_at_mut(size);
        for ((&(own, matrix), (border, centre)), cholesky) in
            blocks.iter().zip(&borders).zip(&mut *choleskys)
        {
            for (picked, all) in scratch.inputs.iter_mut().zip([values, variances]) {
                picked.clear();
                picked.extend(own.iter().map(|&i| all[i]));
            }
            let border = border.as_ref();
            cholesky.whiten(
                Source {
                    matrix,
                    border,
                    centre,
                },
                [&scratch.inputs[0], &scratch.inputs[1]],
            );
            let (gram, products, whole) = cholesky.products();
            let parts = [gram, products, &[whole, cholesky.log_volume()]];
            for (total, part) in [&mut *precision, information_vector, totals]
                .into_iter()
                .zip(parts)
            {
                vecmath::add_scaled(total.as_flattened_mut(), 1.0, part.as_flattened());
            }
        }
        let sums = BandSums {
            precision,
            information_vector,
            whole: totals[0],
            log_volume: totals[1],
        };
        *log = with_simd!(|simd| latent.update(
            simd,
            sums,
            spare,
            record,
            #[inline(always)]
            |xi, _| {
                let mut misfit = simd.zero();
                for cholesky in &*choleskys {
                    misfit += cholesky.misfit(simd, xi);
                }
                misfit
            },
        ));
    }
}
