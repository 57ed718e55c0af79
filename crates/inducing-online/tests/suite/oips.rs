use inducing_online::faer::{Mat, mat};
use inducing_online::kernels::{
    AnyKernel, Kernel, Matern12, Matern52, RationalQuadratic, SqExponential,
};
use inducing_online::{Oips, OnlineSelector, OnlineState};

use crate::{Opaque, gaussian, in_batches, uniform};

/// The definition, one point and one correlation at a time. Returns the points and the last ρ.
fn plainly(kernel: &dyn Kernel, points: &Mat<f64>, kmin: usize, kmax: usize) -> (Mat<f64>, f64) {
    let value = |i: usize, j: usize| kernel.value(points.col_as_slice(i), points.col_as_slice(j));
    let correlation = |i, j| value(i, j) / (value(i, i) * value(j, j)).sqrt();
    let (mut chosen, mut rho, eta) = (Vec::new(), 0.8, 0.95);
    for i in 0..points.ncols() {
        if chosen.iter().all(|&z| correlation(i, z) < rho) {
            chosen.push(i);
        }
        if chosen.len() <= kmax {
            continue;
        }
        let pairs = chosen
            .iter()
            .flat_map(|&a| chosen.iter().filter(move |&&b| b < a).map(move |&b| (a, b)));
        let removal = eta * pairs.map(|(a, b)| correlation(a, b)).fold(0.0, f64::max);
        while chosen.len() > kmin {
            let crowd = |a: usize| {
                chosen
                    .iter()
                    .filter(|&&b| b != a && correlation(a, b) > removal)
                    .count()
            };
            match chosen.iter().map(|&a| (crowd(a), a)).max().unwrap() {
                (0, _) => break,
                (_, worst) => chosen.retain(|&z| z != worst),
            }
        }
        rho = f64::min(rho, eta * removal);
    }
    (
        Mat::from_fn(points.nrows(), chosen.len(), |i, j| points[(i, chosen[j])]),
        rho,
    )
}

#[test]
fn it_follows_its_definition_however_the_stream_is_cut() {
    let kernels: [AnyKernel; 4] = [
        gaussian(0.25),
        Matern12
            .with_lengthscales(vec![0.5, 1.0, 3.0])
            .unwrap()
            .with_variance(4.0)
            .unwrap()
            .into(),
        RationalQuadratic::default()
            .with_lengthscale(0.3)
            .unwrap()
            .into(),
        gaussian(0.2).plus(Matern52).into(),
    ];
    let points = uniform(3, 1300, 1);
    for kernel in kernels {
        for (kmin, kmax) in [(10, usize::MAX), (10, 40), (29, 30)] {
            let (expected, rho) = plainly(&kernel, &points, kmin, kmax);
            let fast = Oips::new(kernel.clone())
                .kmin(kmin)
                .unwrap()
                .kmax(kmax)
                .unwrap();
            for size in [1, 77, 1300] {
                let state = in_batches(&fast, points.as_ref(), size);
                assert_eq!(state.points().unwrap(), expected, "{kernel:?}, kmax {kmax}");
                assert!((state.rho() - rho).abs() < 1e-12);
            }
            let opaque = Oips::new(Opaque(kernel.clone()))
                .kmin(kmin)
                .unwrap()
                .kmax(kmax)
                .unwrap();
            assert_eq!(opaque.select(points.as_ref(), 0).unwrap(), expected);
        }
    }
}

#[test]
fn ten_zeros_give_one_point_at_once() {
    let zeros = Mat::zeros(1, 10);
    for rho in [0.8, 1.0] {
        let fast = Oips::new(SqExponential).rho(rho).unwrap();
        let opaque = Oips::new(Opaque(SqExponential.with_variance(3.0).unwrap().into()))
            .rho(rho)
            .unwrap();
        assert_eq!(fast.select(zeros.as_ref(), 0).unwrap(), mat![[0.0]]);
        assert_eq!(opaque.select(zeros.as_ref(), 0).unwrap(), mat![[0.0]]);
    }
}

#[test]
fn uncorrelated_points_still_end_at_kmax_whatever_the_variance() {
    let points = Mat::from_fn(1, 11, |_, j| 100.0 * (j + 1) as f64);
    let chosen = [1.0, 0.5, 4.0].map(|variance| {
        let kernel = SqExponential.with_variance(variance).unwrap();
        let opaque = Oips::new(Opaque(kernel.clone().into())).kmax(10).unwrap();
        assert_eq!(opaque.select(points.as_ref(), 0).unwrap().ncols(), 10);
        let state = Oips::new(kernel)
            .kmax(10)
            .unwrap()
            .start(points.as_ref(), 0)
            .unwrap();
        // A point further out than any pair is still welcome.
        let later = state
            .updated(mat![[5000.0]].as_ref())
            .unwrap()
            .points()
            .unwrap();
        assert_eq!((later.ncols(), later[(0, 9)]), (10, 5000.0));
        state.points().unwrap()
    });
    assert_eq!(chosen[0].ncols(), 10);
    assert!(chosen[0] == chosen[1] && chosen[0] == chosen[2]);
}

#[test]
fn given_points_stay_unless_there_are_too_many() {
    let given = mat![[0.0, 0.01, 0.01, 5.0]];
    let mut state = Oips::new(SqExponential)
        .start_from(given.as_ref(), 0)
        .unwrap();
    state.update(mat![[5.1, 9.0]].as_ref()).unwrap();
    assert_eq!(state.points().unwrap(), mat![[0.0, 0.01, 5.0, 9.0]]);
    let state = Oips::new(SqExponential)
        .kmax(2)
        .unwrap()
        .start_from(given.as_ref(), 0)
        .unwrap();
    assert_eq!(
        (state.points().unwrap(), state.seen()),
        (mat![[0.0, 5.0]], 0)
    );
}

#[test]
fn settings_out_of_range_are_refused() {
    let oips = || Oips::new(SqExponential);
    for value in [0.0, 1.5, f64::NAN] {
        assert!(oips().rho(value).is_err() && oips().eta(value).is_err());
    }
    assert!(oips().kmin(0).is_err() && oips().kmax(0).is_err());
    assert!(oips().kmin(5).unwrap().kmax(4).is_err() && oips().kmax(4).unwrap().kmin(5).is_err());
    let two = Oips::new(SqExponential.with_lengthscales(vec![1.0, 2.0]).unwrap());
    assert!(two.start(uniform(3, 4, 0).as_ref(), 0).is_err());
}
