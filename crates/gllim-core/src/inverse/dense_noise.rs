//! Components' posteriors when Σ is dense and each observation has a noise of its own.

use covariance::{Covariance, Form};
use vecmath::panels::{Buffer, Lanes};
use vecmath::with_simd;

use super::latent::{BandSums, Latent};
use super::standardised::StandardisedComponent;
use crate::Component;
use crate::conditioning::lanewise_cholesky::{LanewiseCholesky, Source};
use vecmath::panels::triangle;

/// Memory for [`evaluate`].
#[derive(Debug, Default)]
pub(super) struct Scratch {
    cholesky: LanewiseCholesky,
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
    let Form::Dense { matrix, .. } = component.sigma.form() else {
        unreachable!("a diagonal Σ has a kernel of its own");
    };
    let source = Source {
        matrix,
        border: standardised.loadings.as_ref(),
        centre: &standardised.centre,
    };
    let (latent, (bands, size)) = (Latent::new(component, standardised), source.border.shape());
    let (precision, information_vector) = scratch
        .sums
        .take(triangle(size) + size)
        .split_at_mut(triangle(size));
    let (cholesky, spare) = (&mut scratch.cholesky, scratch.spare.take(triangle(size)));
    let inputs = values.chunks(bands).zip(variances.chunks(bands));
    let outputs = logs.iter_mut().zip(records.chunks_mut(latent.fields()));
    cholesky.forget();
    for ((values, variances), (log, record)) in inputs.zip(outputs) {
        cholesky.whiten(source, [values, variances]);
        let (gram, products, whole) = cholesky.products();
        precision.copy_from_slice(gram);
        information_vector.copy_from_slice(products);
        let sums = BandSums {
            precision,
            information_vector,
            whole,
            log_volume: cholesky.log_volume(),
        };
        *log = with_simd!(|simd| latent.update(
            simd,
            sums,
            spare,
            record,
            #[inline(always)]
            |xi, _| cholesky.misfit(simd, xi),
        ));
    }
}
