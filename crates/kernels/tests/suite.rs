//! The kernels against their formulas, and every fast path against single values.

use std::sync::Arc;

use kernels::faer::{Mat, mat};
use kernels::run_control::{Cancelled, Progress, Silent, stream};
use kernels::{
    AnyKernel, Kernel, KernelError, Matern12, Matern32, Matern52, Profile, RationalQuadratic,
    SqExponential, WithVariance, conformance, fill_matrix, matrix, median_distance,
};
use rand::RngExt;

fn uniform(dimension: usize, count: usize, seed: u64) -> Mat<f64> {
    let mut rng = stream(seed, 0);
    Mat::from_fn(dimension, count, |_, _| rng.random())
}

fn bases() -> [AnyKernel; 5] {
    [
        SqExponential.into(),
        Matern12.into(),
        Matern32.into(),
        Matern52.into(),
        RationalQuadratic::new(1.5).unwrap().into(),
    ]
}

/// Each base kernel, bare and wrapped, and combinations of them.
fn assortment(dimension: usize) -> Result<Vec<AnyKernel>, KernelError> {
    let scales = Vec::from_iter((0..dimension).map(|axis| 0.7 + axis as f64));
    let mut all = bases().to_vec();
    for base in bases() {
        all.push(
            base.clone()
                .with_lengthscale(3.0)?
                .with_variance(2.5)?
                .into(),
        );
        all.push(
            base.with_lengthscales(scales.clone())?
                .with_lengthscale(0.5)?
                .into(),
        );
    }
    all.push(
        SqExponential
            .times(SqExponential.with_lengthscales(scales.clone())?)
            .into(),
    );
    let mixed = Matern12.plus(Matern52.with_variance(0.1)?.times(SqExponential));
    all.push(mixed.with_lengthscales(scales)?.with_variance(4.0)?.into());
    Ok(all)
}

#[test]
fn values_follow_the_formulas() {
    // At distance 2: e⁻², e⁻², (1 + √12) e^−√12, (1 + √20 + 20/3) e^−√20 and (7/3)^−1.5.
    let expected = [
        0.1353352832366127,
        0.1353352832366127,
        0.13973135019231467,
        0.13866021913850426,
        0.2805658588748474,
    ];
    for (base, expected) in bases().into_iter().zip(expected) {
        let kernel = base
            .with_lengthscales(vec![2.5, 5.0])
            .unwrap()
            .with_variance(3.0)
            .unwrap();
        assert!((kernel.value(&[1.0, 1.0], &[4.0, 9.0]) - 3.0 * expected).abs() < 1e-14);
    }
    let (a, b) = ([0.0], [2.0]);
    assert_eq!(Matern12.plus(Matern12).value(&a, &b), 2.0 * (-2f64).exp());
    assert_eq!(
        Matern12.times(Matern12).value(&a, &b),
        (-2f64).exp().powi(2)
    );
}

#[test]
fn vectorised_profiles_keep_their_digits_until_they_vanish() {
    let squares = Vec::from_iter((0..1003).map(|step| 1e-9 * 1.04f64.powi(step)));
    let whole = [1.0, 2.0, 4.0].map(|alpha| RationalQuadratic::new(alpha).unwrap().into());
    for base in bases().into_iter().chain(whole) {
        let profile = base.radial().unwrap().profile;
        let mut values = squares.clone();
        profile.apply(3.0, &mut values);
        for (&square, value) in squares.iter().zip(values) {
            // Rounding the exponent moves the value in proportion to that exponent.
            let expected = 3.0 * profile.at(square);
            let ulps = 4.0 + 2.0 * expected.max(1e-300).ln().abs();
            assert!((value - expected).abs() <= ulps * f64::EPSILON * expected + 1e-310);
        }
    }
}

#[test]
fn built_in_kernels_conform() {
    for dimension in [1, 2, 7, 40] {
        for kernel in assortment(dimension).unwrap() {
            conformance::check(&kernel, dimension);
        }
    }
    conformance::check(&RationalQuadratic::new(1e12).unwrap(), 3);
    conformance::check(&Arc::new(Box::new(Matern32) as Box<dyn Kernel>), 3);
}

struct Linear;

impl Kernel for Linear {
    fn value(&self, a: &[f64], b: &[f64]) -> f64 {
        a.iter().zip(b).map(|(a, b)| a * b).sum()
    }
}

struct Cauchy;

impl Profile for Cauchy {
    fn at(&self, squared_distance: f64) -> f64 {
        2.0 / (1.0 + squared_distance)
    }
}

#[test]
fn one_method_makes_a_kernel() {
    conformance::check(
        &Linear
            .with_lengthscale(2.0)
            .unwrap()
            .with_variance(3.0)
            .unwrap(),
        4,
    );
    conformance::check(&Cauchy.with_lengthscale(2.0).unwrap().times(Linear), 4);
    assert_eq!(Cauchy.radial().unwrap().squared_radius(0.5), None);
}

#[test]
#[should_panic(expected = "not positive semi-definite")]
fn the_suite_catches_a_false_kernel() {
    struct Window;
    impl Profile for Window {
        fn at(&self, squared_distance: f64) -> f64 {
            f64::from(squared_distance < 0.5)
        }
    }
    conformance::check(&Window, 2);
}

#[test]
fn matrices_of_any_shape_match_single_values() {
    for (rows, columns) in [
        (0, 3),
        (3, 0),
        (1, 1),
        (1, 700),
        (2100, 5),
        (531, 70),
        (37, 601),
    ] {
        let (a, b) = (uniform(3, rows, 1), uniform(3, columns, 2));
        for kernel in assortment(3).unwrap().iter().rev().take(3) {
            let k = matrix(kernel, a.as_ref(), b.as_ref()).unwrap();
            for (i, j) in (0..rows).flat_map(|i| (0..columns).map(move |j| (i, j))) {
                let value = kernel.value(a.col_as_slice(i), b.col_as_slice(j));
                assert!((k[(i, j)] - value).abs() < 1e-14, "{kernel:?} at {i}, {j}");
            }
        }
    }
}

#[test]
fn a_symmetric_matrix_equals_the_one_made_in_full() {
    for count in [5, 128, 129, 391] {
        let (points, kernel) = (uniform(3, count, 1), Matern32);
        let (points, copy) = (points.as_ref(), points.clone());
        let expected = matrix(&kernel, points, copy.as_ref()).unwrap();
        let (mut by_rows, mut reversed) = (Mat::zeros(count, count), Mat::zeros(count, count));
        let mut by_columns = Mat::zeros(count, count);
        for mut out in [
            by_columns.as_mut(),
            by_rows.as_mut().transpose_mut(),
            reversed.as_mut().reverse_rows_mut(),
        ] {
            fill_matrix(&kernel, points, points, out.as_mut(), &Silent).unwrap();
            assert_eq!(out.as_ref(), out.as_ref().transpose());
            assert!((out.as_ref() - &expected).norm_max() < 1e-15);
        }
    }
}

#[test]
fn close_points_far_from_the_origin_keep_their_digits() {
    for dimension in [2, 100] {
        let mut points = uniform(dimension, 20, 3);
        points
            .as_mut()
            .row_mut(0)
            .iter_mut()
            .for_each(|x| *x += 1e9);
        let neighbour = points.col(5).to_owned();
        points.col_mut(6).copy_from(neighbour);
        points[(1, 6)] += 1e-9;
        points[(0, 0)] = -1e15;
        let kernel = Matern12.with_lengthscale(0.3).unwrap();
        let k = matrix(&kernel, points.as_ref(), points.as_ref()).unwrap();
        assert!((k[(5, 6)] - (-1e-9f64 / 0.3).exp()).abs() < 2e-15);
        assert!((0..20).all(|i| k[(i, i)] == 1.0));
        conformance::check_on(&kernel, points.as_ref());
    }
}

#[test]
fn distances_that_overflow_give_zero() {
    let points = mat![[-1e150, 1e150]];
    for base in bases() {
        let kernel = base.with_lengthscale(1e-150).unwrap();
        assert_eq!(
            matrix(&kernel, points.as_ref(), points.as_ref()).unwrap(),
            Mat::<f64>::identity(2, 2)
        );
        assert_eq!(kernel.value(&[-1e150], &[1e150]), 0.0);
    }
}

#[test]
fn a_correlation_gives_a_radius() {
    for base in bases() {
        let kernel = base.with_variance(4.0).unwrap();
        let radial = kernel.radial().unwrap();
        assert!((radial.at(radial.squared_radius(0.8).unwrap()) - 3.2).abs() < 1e-14);
        assert_eq!(radial.squared_radius(0.0), Some(f64::INFINITY));
    }
}

#[test]
fn the_median_distance_ignores_repeats() {
    assert_eq!(median_distance(mat![[0.0, 1.0, 3.0]].as_ref()), Ok(2.0));
    assert_eq!(
        median_distance(mat![[0.0, 1.0, 3.0, 7.0]].as_ref()),
        Ok(3.5)
    );
    let mut points = Mat::zeros(1, 50_000);
    assert_eq!(
        median_distance(points.as_ref()),
        Err(KernelError::NoDistances)
    );
    assert_eq!(
        median_distance(points.subcols(0, 0)),
        Err(KernelError::NoDistances)
    );
    points[(0, 7)] = 5.0;
    assert_eq!(median_distance(points.as_ref()), Ok(5.0));
    let sorted = Mat::from_fn(1, 100_000, |_, j| j as f64 * 1e-5);
    assert!((median_distance(sorted.as_ref()).unwrap() - (1.0 - 0.5f64.sqrt())).abs() < 1e-3);
}

#[test]
fn bad_input_names_its_cause() {
    for value in [0.0, -1.0, f64::NAN, f64::INFINITY] {
        assert!(SqExponential.with_lengthscale(value).is_err());
        assert!(SqExponential.with_lengthscales(vec![1.0, value]).is_err());
        assert!(SqExponential.with_variance(value).is_err());
        assert!(RationalQuadratic::new(value).is_err());
    }
    assert_eq!(
        Matern12.with_lengthscales(vec![]),
        Err(KernelError::NoLengthscales)
    );
    let (good, bad) = (uniform(2, 3, 0), mat![[0.0, 0.0], [1.0, f64::NAN]]);
    let message = |kernel: &dyn Kernel, b: &Mat<f64>| {
        matrix(kernel, good.as_ref(), b.as_ref())
            .unwrap_err()
            .to_string()
    };
    assert!(message(&Matern12, &bad).contains("coordinate 1 of point 1 is NaN"));
    assert!(message(&Matern12, &uniform(3, 1, 0)).contains("dimension 3, but 2"));
    let three = Matern12
        .with_lengthscales(vec![1.0; 3])
        .unwrap()
        .plus(Matern32);
    assert!(message(&three, &good).contains("3 lengthscales"));
    let endless = kernels::faer::MatRef::from_repeated_ref(&0.0, 1, 1 << 30);
    assert!(matches!(
        matrix(&Matern12, endless, endless),
        Err(KernelError::TooLarge { .. })
    ));

    let (stop, mut out) = (|_: Progress| Err(Cancelled), Mat::zeros(3, 3));
    let outcome = fill_matrix(&Matern12, good.as_ref(), good.as_ref(), out.as_mut(), &stop);
    assert_eq!(outcome, Err(Cancelled.into()));
}

#[test]
fn kernels_are_saved_and_checked_when_loaded() {
    let config = bincode::config::standard();
    for kernel in assortment(2).unwrap() {
        let bytes = bincode::serde::encode_to_vec(&kernel, config).unwrap();
        let (loaded, _): (AnyKernel, _) =
            bincode::serde::decode_from_slice(&bytes, config).unwrap();
        assert_eq!(loaded, kernel);
    }
    let load = |text: &str| serde_json::from_str::<AnyKernel>(text);
    let expected = Matern12.plus(Matern32.with_variance(2.0).unwrap());
    assert_eq!(
        load(r#"["Matern12","Matern32",{"Variance":2.0},"Sum"]"#).unwrap(),
        expected.into()
    );
    let deep = format!(r#"["Matern12"{}]"#, r#",{"Variance":1.0}"#.repeat(100_000));
    for bad in [
        "[]",
        r#"["Sum"]"#,
        r#"["Matern12","Matern12"]"#,
        r#"["Matern12",{"Variance":-1.0}]"#,
        r#"[{"RationalQuadratic":0.0}]"#,
        &deep,
    ] {
        assert!(load(bad).is_err());
    }
    assert!(
        serde_json::from_str::<WithVariance<Matern12>>(r#"{"kernel":null,"variance":0.0}"#)
            .is_err()
    );
}

#[test]
fn threads_change_no_bit() {
    let points = uniform(5, 900, 4);
    let kernel = Matern52.with_lengthscale(0.3).unwrap();
    let with = |threads| {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap();
        pool.install(|| matrix(&kernel, points.as_ref(), points.as_ref()).unwrap())
    };
    assert_eq!(with(1), with(2));
}
