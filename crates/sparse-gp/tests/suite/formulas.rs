use sparse_gp::faer::{Mat, MatRef};
use sparse_gp::inducing_offline::{Problem, Quality};
use sparse_gp::kernels::{AnyKernel, Kernel, Matern32, matrix};
use sparse_gp::run_control::Silent;
use sparse_gp::{Points, Settings, SparseGp};
use vecmath::dense::{cholesky_in_place, cholesky_log_det, product, solve_cholesky};

use crate::{largest_gap, uniform, waves};

/// `square`⁻¹ `rhs`, and ln |`square`|.
fn solve(mut square: Mat<f64>, mut rhs: Mat<f64>) -> (Mat<f64>, f64) {
    cholesky_in_place(square.as_mut()).unwrap();
    solve_cholesky(square.as_ref(), rhs.as_mut());
    (rhs, cholesky_log_det(square.as_ref()))
}

/// Holds the model to the N × N formulas, with `between` as the covariance that involves the data.
fn check_dense(gp: &SparseGp, x: &Mat<f64>, y: &Mat<f64>, is_exact: bool) {
    let (new, count) = (uniform(x.nrows(), 20, 9), x.ncols());
    let means = gp.predict(new.as_ref()).unwrap();
    let mut elbo = 0.0;
    for output in 0..y.nrows() {
        let (kernel, noise) = (gp.kernel(output).unwrap(), gp.noise()[output].powi(2));
        let k = |a: MatRef<f64>, b: MatRef<f64>| matrix(&kernel, a, b).unwrap();
        let z = gp.points();
        // The formulas take the kernel and the noise as known.
        let held = Settings::new(1)
            .points(Points::Given(z))
            .kernel(kernel.clone());
        let held = held.fit_kernel(false).noise(noise.sqrt());
        let held = held.fit(x.as_ref(), y.subrows(output, 1)).unwrap();
        let (_, sds) = held.predict_with_sd(new.as_ref()).unwrap();
        let with_data = |a: &Mat<f64>| match is_exact {
            true => k(x.as_ref(), a.as_ref()),
            false => product(
                k(x.as_ref(), z).as_ref(),
                solve(k(z, z), k(z, a.as_ref())).0.as_ref(),
            ),
        };
        let (own, cross) = (with_data(x), with_data(&new));
        let noisy = Mat::from_fn(count, count, |i, j| own[(i, j)] + noise * f64::from(i == j));
        let mean = y.row(output).iter().sum::<f64>() / count as f64;
        let centred = Mat::from_fn(count, 1, |j, _| y[(output, j)] - mean);
        let (weights, log_det) = solve(noisy.clone(), centred.clone());
        let explained = product(cross.transpose(), solve(noisy, cross.clone()).0.as_ref());
        let (expected, variance) = (
            product(cross.transpose(), weights.as_ref()),
            k(z, z)[(0, 0)],
        );
        for j in 0..new.ncols() {
            assert!((means[(output, j)] - mean - expected[(j, 0)]).abs() < 1e-7);
            assert!((sds[(0, j)] - (variance - explained[(j, j)] + noise).sqrt()).abs() < 1e-7);
        }
        let trace: f64 = (0..count).map(|j| variance - own[(j, j)]).sum();
        let misfit = product(centred.transpose(), weights.as_ref())[(0, 0)];
        elbo -=
            0.5 * (count as f64 * std::f64::consts::TAU.ln() + log_det + misfit + trace / noise);
    }
    assert!((gp.elbo().unwrap() - elbo).abs() < 1e-5, "{elbo}");
}

#[test]
fn with_every_row_as_a_point_it_is_the_exact_process() {
    let x = uniform(3, 80, 1);
    let y = waves(&x, [0.05, 0.2], 1);
    for kernel in [AnyKernel::SqExponential, AnyKernel::Matern52] {
        for points in [Points::Given(x.as_ref()), Points::Optimised(80)] {
            let settings = Settings::new(1).points(points).kernel(kernel.clone());
            check_dense(&settings.fit(x.as_ref(), y.as_ref()).unwrap(), &x, &y, true);
        }
    }
}

#[test]
fn with_few_points_it_is_titsias_regression_and_quality_has_the_same_bound() {
    let x = uniform(3, 150, 2);
    let y = waves(&x, [0.05, 0.2], 2);
    let settings = Settings::new(12).kernel(AnyKernel::Matern52);
    check_dense(
        &settings.fit(x.as_ref(), y.as_ref()).unwrap(),
        &x,
        &y,
        false,
    );

    let gp = settings.fit(x.as_ref(), y.subrows(0, 1)).unwrap();
    let centred = Vec::from_iter(y.row(0).iter().map(|y| y - gp.prior_means()[0]));
    let kernel = gp.kernel(0).unwrap();
    let bound = |factor: f64, noise: f64| {
        let kernel = kernel.clone().with_variance(factor).unwrap();
        let problem = Problem::new(x.as_ref())
            .kernel(&kernel)
            .targets(&centred, noise * gp.noise()[0].powi(2));
        Quality::measure(&problem, gp.points())
            .unwrap()
            .elbo
            .unwrap()
    };
    let best = gp.elbo().unwrap();
    assert!((bound(1.0, 1.0) - best).abs() < 1e-7);
    assert!(
        [0.9, 1.1]
            .iter()
            .all(|&step| bound(step, 1.0) < best && bound(1.0, step) < best)
    );
}

fn held(z: &Mat<f64>) -> Settings<'_> {
    let kernel = AnyKernel::from(Matern32.with_lengthscale(0.7).unwrap());
    Settings::new(1)
        .points(Points::Given(z.as_ref()))
        .kernel(kernel)
        .fit_kernel(false)
        .noise(0.1)
}

#[test]
fn batches_in_turn_equal_one_batch_even_across_a_save() {
    let (x, z, new) = (uniform(2, 5000, 3), uniform(2, 30, 4), uniform(2, 10, 5));
    let y = waves(&x, [0.1; 2], 3);
    let whole = held(&z).fit(x.as_ref(), y.as_ref()).unwrap();
    let mut gp = held(&z).fit(x.subcols(0, 7), y.subcols(0, 7)).unwrap();
    for (first, count) in [(7, 1), (8, 0), (8, 4500), (4508, 492)] {
        gp = serde_json::from_str(&serde_json::to_string(&gp).unwrap()).unwrap();
        gp.update(x.subcols(first, count), y.subcols(first, count))
            .unwrap();
    }
    let [a, b] = [&gp, &whole].map(|gp| gp.predict_with_sd(new.as_ref()).unwrap());
    assert!(largest_gap(&a.0, &b.0) < 1e-9 && largest_gap(&a.1, &b.1) < 1e-9);
    assert!((gp.elbo().unwrap() - whole.elbo().unwrap()).abs() < 1e-6);
}

#[test]
fn dropping_points_is_exact_and_adding_points_forgets_nothing() {
    let (x, z, new) = (uniform(2, 400, 6), uniform(2, 30, 7), uniform(2, 10, 8));
    let (y, fewer) = (waves(&x, [0.1; 2], 6), z.subcols(5, 20).to_owned());
    let direct = held(&fewer).fit(x.as_ref(), y.as_ref()).unwrap();
    let mut moved = held(&z).fit(x.as_ref(), y.as_ref()).unwrap();
    for points in [&fewer, &z] {
        moved.move_to(points.as_ref(), &Silent).unwrap();
        let [a, b] = [&moved, &direct].map(|gp| gp.predict_with_sd(new.as_ref()).unwrap());
        assert!(largest_gap(&a.0, &b.0) < 1e-8 && largest_gap(&a.1, &b.1) < 1e-8);
        assert!((moved.elbo().unwrap() - direct.elbo().unwrap()).abs() < 1e-6);
    }
}
