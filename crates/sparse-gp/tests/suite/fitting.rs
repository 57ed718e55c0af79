use sparse_gp::faer::{Mat, MatRef};
use sparse_gp::inducing_online::{Oips, OnlineSelector, OnlineState};
use sparse_gp::run_control::Silent;
use sparse_gp::{Blocks, Error, InMemory, Points, Sample, Settings, SparseGp, VisitBlock};

use crate::{largest_gap, uniform, waves};

#[test]
fn raw_columns_give_each_output_its_noise_and_honest_intervals() {
    let unit = uniform(4, 4000, 1);
    let y = waves(&unit, [0.02, 0.3], 1);
    let x = Mat::from_fn(4, 4000, |i, j| {
        [
            1e9 + 1e3 * unit[(0, j)],
            1e-6 * unit[(1, j)],
            1e5 * unit[(2, j)],
            7.0,
        ][i]
    });
    let gp = Settings::new(40)
        .fit(x.subcols(0, 3000), y.subcols(0, 3000))
        .unwrap();
    let (means, sds) = gp.predict_with_sd(x.subcols(3000, 1000)).unwrap();
    for (i, sd) in [0.02, 0.3].into_iter().enumerate() {
        assert!((gp.noise()[i] / sd - 1.0).abs() < 0.1);
        let squares: f64 = (0..1000)
            .map(|j| ((y[(i, 3000 + j)] - means[(i, j)]) / sds[(i, j)]).powi(2))
            .sum();
        assert!((850.0..1150.0).contains(&squares), "{squares}");
    }
    assert!(gp.shared_kernel().lengthscale().along(2) > 10.0 * 1e5);
}

#[test]
fn fast_variation_is_not_taken_for_noise() {
    let x = uniform(1, 1500, 2);
    let y = Mat::from_fn(1, 1500, |_, j| {
        (250.0 * x[(0, j)]).sin() + 0.1 * ((j * j) as f64).sin()
    });
    assert!(
        Settings::new(200)
            .fit(x.as_ref(), y.as_ref())
            .unwrap()
            .noise()[0]
            < 0.08
    );
}

/// The share of further rows within their 90% intervals, and the intervals' mean sd.
fn coverage(gp: &SparseGp, x: MatRef<f64>, y: MatRef<f64>) -> [f64; 2] {
    let (means, sds) = gp.predict_with_sd(x).unwrap();
    let is_in = |&j: &usize| (y[(0, j)] - means[(0, j)]).abs() < 1.645 * sds[(0, j)];
    let covered = (0..x.ncols()).filter(is_in).count();
    [covered as f64, sds.sum()].map(|total| total / x.ncols() as f64)
}

#[test]
fn intervals_hold_on_few_rows_and_narrow_as_they_grow() {
    let cases = [
        (3, 2, 1.2),
        (5, 2, 0.9),
        (12, 6, 0.7),
        (40, 10, 0.3),
        (210, 40, 0.16),
    ];
    for (rows, inputs, widest) in cases {
        let (trials, mut found) = ((300 / rows).max(3), [0.0; 2]);
        for seed in 0..trials as u64 {
            let x = uniform(inputs, rows + 200, seed);
            let y = waves(&x, [0.1; 2], seed);
            let ((x, new_x), (y, new_y)) =
                (x.split_at_col(rows), y.subrows(0, 1).split_at_col(rows));
            let gp = Settings::new(512).fit(x, y).unwrap();
            vecmath::add_scaled(
                &mut found,
                1.0 / trials as f64,
                &coverage(&gp, new_x, new_y),
            );
        }
        assert!(
            (0.85..0.97).contains(&found[0]) && found[1] < widest,
            "{rows}: {found:?}"
        );
    }
}

#[test]
fn intervals_from_few_rows_survive_saving_and_further_rows() {
    let x = uniform(2, 1500, 6);
    let y = waves(&x, [0.1; 2], 6);
    let (new_x, new_y) = (x.subcols(1000, 500), y.subcols(1000, 500));
    let mut gp = Settings::new(50)
        .fit(x.subcols(0, 4), y.subcols(0, 4))
        .unwrap();
    for rows in [4..60, 60..1000] {
        let text = serde_json::to_string(&gp).unwrap();
        let read: SparseGp = serde_json::from_str(&text).unwrap();
        let [own, again] = [&gp, &read].map(|gp| gp.predict_with_sd(new_x).unwrap().1);
        assert!(largest_gap(&own, &again) < 1e-6);
        let damaged = text.replace("\"offsets\":[", "\"offsets\":[1.0,");
        assert!(serde_json::from_str::<SparseGp>(&damaged).is_err());

        gp.update(x.get(.., rows.clone()), y.get(.., rows)).unwrap();
        assert!(coverage(&gp, new_x, new_y)[0] > 0.85);
    }
}

struct InBlocks<'a>(MatRef<'a, f64>, MatRef<'a, f64>, usize);

impl Blocks for InBlocks<'_> {
    fn for_each_block(&mut self, visit: &mut VisitBlock<'_>) -> Result<(), Error> {
        (0..self.0.ncols()).step_by(self.2).try_for_each(|first| {
            let count = self.2.min(self.0.ncols() - first);
            visit(self.0.subcols(first, count), self.1.subcols(first, count))
        })
    }
}

#[test]
fn neither_blocks_nor_threads_change_the_fit() {
    let x = uniform(2, 300_000, 3);
    let y = waves(&x, [0.1; 2], 3);
    let sample = Sample::draw(&mut InMemory(x.as_ref(), y.as_ref()), 5, &Silent).unwrap();
    let rows = Sample::row_numbers(300_000, 4, 5);
    assert!(
        rows.len() < 300_000
            && rows
                .iter()
                .enumerate()
                .all(|(j, &row)| sample.x.col(j) == x.col(row as usize))
    );

    let on_threads = |count| {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(count)
            .build()
            .unwrap();
        pool.install(|| Settings::new(12).fit(x.as_ref(), y.as_ref()).unwrap())
    };
    let predict = |gp: SparseGp| gp.predict(x.subcols(0, 50)).unwrap();
    let alone = predict(on_threads(1));
    assert_eq!(alone, predict(on_threads(3)));
    let cut = Settings::new(12)
        .fit_blocks(&mut InBlocks(x.as_ref(), y.as_ref(), 7001))
        .unwrap();
    assert!(largest_gap(&alone, &predict(cut)) < 1e-6);
}

#[test]
fn an_online_selector_follows_a_stream_into_new_ground() {
    let x = Mat::from_fn(1, 1000, |_, j| j as f64 / 20.0);
    let y = Mat::from_fn(1, 1000, |_, j| {
        x[(0, j)].sin() + 0.05 * ((j * j) as f64).sin()
    });
    let mut gp = Settings::new(50)
        .fit(x.subcols(0, 250), y.subcols(0, 250))
        .unwrap();
    let selector = Oips::new(gp.shared_kernel().clone()).rho(0.95).unwrap();
    let mut state = selector.start(x.subcols(0, 250), 0).unwrap();
    for first in (250..1000).step_by(50) {
        gp.update_online(
            &mut state,
            x.subcols(first, 50),
            y.subcols(first, 50),
            &Silent,
        )
        .unwrap();
    }
    assert_eq!(gp.points(), state.points().unwrap().as_ref());
    let truth = Mat::from_fn(1, 1000, |_, j| x[(0, j)].sin());
    assert!(largest_gap(&gp.predict(x.as_ref()).unwrap(), &truth) < 0.08);
}

#[test]
fn bad_input_is_named_and_changes_nothing() {
    let x = uniform(2, 50, 4);
    let y = waves(&x, [0.1; 2], 4);
    let mut gp = Settings::new(10).fit(x.as_ref(), y.as_ref()).unwrap();
    let mut holed = y.clone();
    holed[(1, 17)] = f64::NAN;
    let fit = |settings: Settings, rows| {
        settings
            .fit(x.subcols(0, rows), y.subcols(0, rows))
            .unwrap_err()
    };
    let failures = [
        (
            gp.update(x.as_ref(), holed.as_ref()).unwrap_err(),
            "y is NaN in row 17, column 1",
        ),
        (
            gp.update(x.subrows(0, 1), y.as_ref()).unwrap_err(),
            "2 columns of x",
        ),
        (
            gp.update(x.subcols(0, 9), y.as_ref()).unwrap_err(),
            "9 rows of y",
        ),
        (fit(Settings::new(0), 50), "inducing points, not 0"),
        (fit(Settings::new(5).noise(-1.0), 50), "noise must be"),
        (
            fit(Settings::new(5).points(Points::Given(x.subrows(0, 1))), 50),
            "columns of the points",
        ),
        (fit(Settings::new(5), 1), "at least 2 rows"),
    ];
    for (error, words) in failures {
        assert!(error.to_string().contains(words), "{error}");
    }
    assert_eq!(gp.n_rows(), 50);
    let damaged = serde_json::to_string(&gp)
        .unwrap()
        .replace("\"origins\":[", "\"origins\":[1.0,");
    assert!(serde_json::from_str::<SparseGp>(&damaged).is_err());
}

#[test]
fn constant_and_noiseless_outputs_are_reproduced() {
    let x = uniform(2, 200, 5);
    let y = Mat::from_fn(2, 200, |i, j| [0.1, x[(0, j)] - 2.0 * x[(1, j)]][i]);
    for y in [y.as_ref(), y.subrows(0, 1)] {
        let gp = Settings::new(50).fit(x.as_ref(), y).unwrap();
        let (means, sds) = gp.predict_with_sd(x.as_ref()).unwrap();
        assert!(largest_gap(&means, &y.to_owned()) < 1e-3 && sds.norm_max() < 1e-3);
        assert!(gp.kernel(0).is_ok() && gp.elbo().unwrap().is_finite());
    }
}
