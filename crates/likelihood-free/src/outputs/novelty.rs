//! Whether outputs look like the simulations' at all, whatever the parameters.

use faer::MatRef;
use inverse_problem::Error;

use crate::algebra::Standardiser;

/// Outputs are whitened in groups of this many.
const GROUP: usize = 200;
/// How many times the held-back simulations' largest distance is still ordinary.
const ALLOWANCE: f64 = 1.5;

#[derive(Debug)]
pub(super) struct Novelty {
    /// Each group's whitening, and its limits on the [`distances`].
    groups: Vec<(Standardiser, [f64; 2])>,
}

impl Novelty {
    /// The first `held_back` rows set the limits.
    pub fn fit(mapped: MatRef<f64>, held_back: usize) -> Result<Self, Error> {
        let fit = |group: MatRef<f64>| {
            let (held, rest) = group.split_at_row(held_back);
            let width = group.ncols() as f64;
            let whitening = Standardiser::whitening(
                rest,
                (width / rest.nrows() as f64).powi(3).min(1.0) + 1e-9,
            )?;
            let white = whitening.apply(held);
            let [largest, typical] = (0..held_back)
                .map(|row| distances(white.subrows(row, 1)))
                .fold([0.0_f64; 2], |most, found| {
                    [most[0].max(found[0]), most[1].max(found[1])]
                });
            Ok((
                whitening,
                [
                    ALLOWANCE * largest + 2.0,
                    ALLOWANCE * typical + 2.0 / width.sqrt(),
                ],
            ))
        };
        Ok(Self {
            groups: groups(mapped).map(fit).collect::<Result<_, Error>>()?,
        })
    }

    pub fn is_novel(&self, mapped: MatRef<f64>) -> bool {
        groups(mapped)
            .zip(&self.groups)
            .any(|(group, (whitening, limits))| {
                let found = distances(whitening.apply(group).as_ref());
                found[0] > limits[0] || found[1] > limits[1]
            })
    }
}

fn groups(mapped: MatRef<'_, f64>) -> impl Iterator<Item = MatRef<'_, f64>> {
    let starts = (0..mapped.ncols()).step_by(GROUP);
    starts.map(move |first| mapped.subcols(first, GROUP.min(mapped.ncols() - first)))
}

/// The largest value of a whitened row, and its root mean square.
fn distances(white: MatRef<f64>) -> [f64; 2] {
    [
        white.norm_max(),
        white.norm_l2() / (white.ncols() as f64).sqrt(),
    ]
}
