//! The plain pass against the fast ones, and what the family's members ask of a fit's data.
//! The Python tests hold each member to dense formulas.

use gllim_core::covariance::{BlockDiagonal, Partition};
use gllim_core::run_control::Observer;
use gllim_core::{
    Checkpoint, Error, Expectation, Full, InMemory, Rows, Summary, Sums, Tails, Tied, TrainingData,
};

use super::*;

/// Data that answer only the three required questions, and those by the plain pass.
struct Plainly<'a>(&'a Data);

impl TrainingData for Plainly<'_> {
    fn summary(&mut self, _: &dyn Observer) -> Result<Summary, Error> {
        Summary::of(self.0.x.as_ref(), self.0.y.as_ref(), 0)
    }

    fn rows(&mut self, numbers: &[usize], _: &dyn Observer) -> Result<Rows, Error> {
        let (x, y) = self.0.views();
        let mut rows = Rows::new(x.nrows(), y.nrows());
        rows.pick(x, y, 0, numbers).map(|()| rows)
    }

    fn sums(&mut self, model: &Gllim, observer: &dyn Observer) -> Result<Sums, Error> {
        Expectation::plain(model)?.sums(self.0.x.as_ref(), self.0.y.as_ref(), observer)
    }
}

#[test]
fn the_plain_pass_and_the_fast_ones_fit_the_same_model() {
    for (noise, sigma) in [
        (2e-3, CovarianceKind::Diag),
        (1.0, CovarianceKind::Iso),
        (0.1, CovarianceKind::Full),
    ] {
        let data = Data::curves(1203, 2, 11, noise, 1);
        for tails in [Tails::Gaussian, Tails::Student] {
            let settings = FitSettings {
                sigma,
                tails,
                ..settings(9, 2, 3)
            };
            let (plain, fast) = (
                settings.fit_data(&mut Plainly(&data), &Silent).unwrap(),
                data.fit(&settings),
            );
            assert_same_model(&fast.model, &plain.model, 1e-7);
            assert_close("history", &fast.report.history, &plain.report.history, 1e-9);
        }
    }
}

#[test]
fn any_source_can_leave_out_outliers() {
    let mut data = Data::curves(3000, 2, 9, 0.02, 2);
    (data.x[(1, 17)], data.y[(4, 1500)], data.y[(0, 2999)]) = (-9999.0, 1e200, 3.0);
    let settings = FitSettings {
        em: EmSettings::default(),
        ..settings(8, 1, 0)
    };
    let (found, in_memory) = (
        settings.fit_data(&mut Plainly(&data), &Silent).unwrap(),
        data.fit(&settings),
    );
    assert_eq!(found.report.outliers, [17, 1500, 2999]);
    assert_eq!(found, in_memory);
    assert!(found.report.to_string().contains("17, 1500, 2999"));
}

#[test]
fn every_checkpoint_of_an_ensemble_resumes_to_the_same_fit() {
    let mut data = Data::curves(400, 2, 6, 0.02, 4);
    data.y[(2, 5)] = -9999.0;
    let settings = FitSettings {
        n_components: Some(3),
        sigma: CovarianceKind::Blocks,
        tails: Tails::Student,
        tied: Tied::Gamma,
        n_models: 3,
        n_init: 2,
        em: EmSettings {
            max_iter: 2,
            ..EmSettings::default()
        },
        ..FitSettings::default()
    };
    let run = |from, stored: &mut Vec<String>| {
        let mut save = |checkpoint: &Checkpoint| {
            stored.push(serde_json::to_string(checkpoint)?);
            Ok(())
        };
        let source = &mut InMemory::new(data.x.as_ref(), data.y.as_ref()).unwrap();
        settings
            .fit_with_checkpoints(source, from, &mut save, &Silent)
            .unwrap()
    };
    let mut stored = Vec::new();
    let whole = run(None, &mut stored);
    assert_eq!(
        (whole.model.n_models(), &whole.report.outliers[..]),
        (3, &[5][..])
    );
    assert!(stored.len() >= 6);
    for text in &stored {
        assert_eq!(
            run(serde_json::from_str(text).unwrap(), &mut Vec::new()),
            whole
        );
    }
}

#[test]
fn a_warm_up_reaches_what_many_passes_do() {
    let [data, fresh] =
        [(20_000, 6), (4000, 7)].map(|(n, seed)| Data::curves(n, 3, 12, 0.01, seed));
    let quick = data.fit(&FitSettings {
        em: EmSettings::default(),
        ..settings(12, 2, 0)
    });
    let [start, slow] =
        [0, 50].map(|count| fresh.mean_log_likelihood(&data.fit(&settings(12, 2, count)).model));
    let found = fresh.mean_log_likelihood(&quick.model);
    assert!(quick.report.iterations() <= 6, "{}", quick.report);
    assert!(
        found - start > 0.95 * (slow - start),
        "{start} {found} {slow}"
    );
}

#[test]
fn given_blocks_stay_as_they_are_given() {
    let (data, partition) = (
        Data::curves(900, 1, 6, 0.05, 8),
        Partition::from_labels([0, 1, 0, 2, 1, 0]),
    );
    let settings = FitSettings::<Full, BlockDiagonal> {
        n_components: Some(4),
        em: iterations(8),
        ..FitSettings::with_structures((), partition.clone())
    };
    let fit = settings
        .fit(data.x.as_ref(), data.y.as_ref(), &Silent)
        .unwrap();
    assert_never_falls(&fit.report);
    assert!(
        (fit.model.components().iter()).all(|component| *component.sigma.partition() == partition)
    );
}

#[test]
fn a_large_full_sigma_of_few_samples_keeps_their_scatter_and_gets_the_floor_elsewhere() {
    use gllim_core::Covariance;
    let data = Data::curves(12, 1, 300, 0.1, 9);
    let [full, diagonal] = [CovarianceKind::Full, CovarianceKind::Diag].map(|sigma| {
        let em = EmSettings {
            floor: gllim_core::VarianceFloor::Absolute(1e-6),
            ..iterations(0)
        };
        let model = data
            .fit(&FitSettings {
                sigma,
                em,
                ..settings(1, 0, 0)
            })
            .model;
        model.components()[0].sigma.clone()
    });
    assert_close("variances", &full.variances(), &diagonal.variances(), 1e-4);
    let (values, _) = vecmath::dense::symmetric_eigen(full.to_dense().as_ref()).unwrap();
    assert_close("the floor", &values[..290], &[1e-6; 290], 1e-6);
    assert!(values[290] > 1e-3);
}
