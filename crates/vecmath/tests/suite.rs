//! Each instruction set against the standard library, and dense algebra against its definitions.

use faer::{Mat, MatRef};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use vecmath::panels::{self, Whitening, triangle};
use vecmath::{Aligned, Isa, LANES, Mask, Simd, Vector, cholesky, dense, order, with_simd};

fn uniform(count: usize, low: f64, high: f64) -> Vec<f64> {
    let mut rng = ChaCha8Rng::seed_from_u64(count as u64);
    (0..count).map(|_| rng.random_range(low..high)).collect()
}

fn assert_within_2_ulp(isa: Isa, inputs: &[f64], got: &[f64], reference: fn(f64) -> f64) {
    for (&x, &got) in inputs.iter().zip(got) {
        let want = reference(x);
        let close = got.to_bits().abs_diff(want.to_bits()) <= 2 && want.is_finite();
        let same = got == want || (got.is_nan() && want.is_nan());
        assert!(
            close || same,
            "{}: at {x:e}, {got:e} for {want:e}",
            isa.name()
        );
    }
}

const SPECIAL: [f64; 11] = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    5e-324,
    f64::MIN_POSITIVE,
    f64::MAX,
    f64::MIN,
    f64::INFINITY,
    f64::NEG_INFINITY,
    f64::NAN,
];

#[test]
fn exp_is_within_2_ulp_on_every_instruction_set() {
    let inputs = [
        uniform(200_000, -750.0, 715.0),
        uniform(200_001, -2.0, 2.0),
        SPECIAL.into(),
    ]
    .concat();
    for isa in Isa::available() {
        let mut values = inputs.clone();
        with_simd!(isa, |simd| for chunk in values.chunks_mut(LANES) {
            vecmath::exp(simd, simd.load_partial(chunk, 0.0)).store_partial(chunk);
        });
        assert_within_2_ulp(isa, &inputs, &values, f64::exp);
    }
}

#[test]
fn ln_is_within_2_ulp_on_every_instruction_set() {
    let wide = uniform(200_000, -745.0, 709.0)
        .into_iter()
        .map(f64::exp)
        .collect();
    let near_one = uniform(1000, 1.0 - 1e-9, 1.0 + 1e-9);
    let inputs = [wide, uniform(400_001, 0.2, 4.0), near_one, SPECIAL.into()].concat();
    for isa in Isa::available() {
        let mut values = inputs.clone();
        with_simd!(isa, |simd| for chunk in values.chunks_mut(LANES) {
            vecmath::ln(simd, simd.load_partial(chunk, 1.0)).store_partial(chunk);
        });
        assert_within_2_ulp(isa, &inputs, &values, f64::ln);
    }
}

#[test]
fn masks_and_reductions_follow_lane_order() {
    for isa in Isa::available() {
        with_simd!(isa, |simd| {
            let x = simd.load_partial(&[3.0, -1.0, 4.0, 1.0, 5.0], 2.0);
            let small = x.lt(simd.splat(2.5));
            assert_eq!((small.bits(), (!small).bits()), (0b1110_1010, 0b0001_0101));
            assert_eq!((x.sum(), x.smallest(), x.largest()), (18.0, -1.0, 5.0));
            assert_eq!(x.keep(small, simd.zero()).to_array()[..3], [0.0, -1.0, 0.0]);

            let x = simd.vector_f32(std::array::from_fn(|i| i as f32));
            assert_eq!(simd.splat_f32(13.0).le(x).bits(), 0b111 << 13);
            assert_eq!((x.sum(), x.smallest(), x.largest()), (120.0, 0.0, 15.0));
        });
    }
}

#[test]
fn slice_functions_match_plain_loops_at_every_length() {
    for len in 1..80 {
        let (a, b) = (uniform(len, -3.0, 3.0), uniform(len, 0.0, 1.0));
        let pairs = || a.iter().zip(&b);
        let close = |got: f64, want: f64| assert!((got - want).abs() < 1e-12, "length {len}");
        close(vecmath::dot(&a, &b), pairs().map(|(a, b)| a * b).sum());
        close(
            vecmath::squared_distance(&a, &b),
            pairs().map(|(a, b)| (a - b).powi(2)).sum(),
        );

        let total = a.iter().map(|a| a.exp()).sum::<f64>();
        let mut weights: Vec<f64> = a.iter().map(|a| a + 900.0).collect();
        close(vecmath::log_sum_exp(&weights), total.ln() + 900.0);
        close(vecmath::softmax_in_place(&mut weights), total.ln() + 900.0);
        close(weights[len - 1], a[len - 1].exp() / total);

        let mut sum = a.clone();
        vecmath::add_scaled(&mut sum, 2.0, &b);
        vecmath::exp_in_place(&mut sum);
        vecmath::ln_in_place(&mut sum);
        close(sum[len - 1], a[len - 1] + 2.0 * b[len - 1]);

        assert_eq!(vecmath::first_non_finite(&sum), None);
        sum[len - 1] = f64::NAN;
        assert_eq!(vecmath::first_non_finite(&sum), Some(len - 1));
    }
}

#[test]
fn log_sum_exp_takes_limits() {
    assert_eq!(vecmath::log_sum_exp(&[]), f64::NEG_INFINITY);
    assert_eq!(
        vecmath::log_sum_exp(&[f64::NEG_INFINITY; 3]),
        f64::NEG_INFINITY
    );
    assert_eq!(vecmath::log_sum_exp(&[0.0, f64::INFINITY]), f64::INFINITY);
    assert!(vecmath::log_sum_exp(&[0.0, f64::NAN]).is_nan());
}

#[test]
fn columns_are_packed_whatever_the_strides() {
    let values = [1.0, 2.0, 3.0, 4.0, f64::INFINITY, 6.0];
    let matrix = MatRef::from_column_major_slice(&values, 2, 3);
    assert_eq!(vecmath::packed_columns(matrix).as_ptr(), values.as_ptr());
    assert_eq!(vecmath::packed_columns(matrix.transpose())[..2], [1.0, 3.0]);
    assert_eq!(
        *vecmath::packed_columns(matrix.subrows(1, 1)),
        [2.0, 4.0, 6.0]
    );
    assert_eq!(vecmath::first_non_finite_entry(matrix), Some((0, 2)));
    assert_eq!(Aligned::<f32>::zeros(3).as_ptr() as usize % 64, 0);
}

#[test]
fn factorisations_rebuild_the_matrix() {
    for size in [0, 1, 5, 70] {
        let values = uniform(size * (size + 3), -1.0, 1.0);
        let root = MatRef::from_column_major_slice(&values, size, size + 3);
        let matrix = dense::product(root, root.transpose());
        let close = |a: &Mat<f64>, b: &Mat<f64>| assert!((a - b).norm_max() < 1e-9);

        let mut lower = matrix.clone();
        dense::cholesky_in_place(lower.as_mut()).unwrap();
        close(&dense::product(lower.as_ref(), lower.transpose()), &matrix);
        let mut solved = matrix.clone();
        dense::solve_cholesky(lower.as_ref(), solved.as_mut());
        close(&solved, &Mat::identity(size, size));

        let (values, vectors) = dense::symmetric_eigen(matrix.as_ref()).unwrap();
        let scaled = Mat::from_fn(size, size, |i, j| vectors[(i, j)] * values[j]);
        close(
            &dense::product(scaled.as_ref(), vectors.transpose()),
            &matrix,
        );
        let log_det: f64 = values.iter().map(|value| value.ln()).sum();
        assert!((dense::cholesky_log_det(lower.as_ref()) - log_det).abs() < 1e-9);
    }
    assert_eq!(dense::cholesky_in_place(Mat::ones(2, 2).as_mut()), Err(1));
}

#[test]
fn large_outputs_are_zero_or_refused() {
    assert_eq!(vecmath::try_zero_vec(1 << 20), Some(vec![0.0; 1 << 20]));
    assert_eq!(
        vecmath::try_zero_matrix(1001, 1000),
        Some(Mat::zeros(1001, 1000))
    );
    assert_eq!(vecmath::try_zero_vec(1 << 58), None);
    assert_eq!(vecmath::try_zero_matrix(1 << 29, 1 << 29), None);
}

#[test]
fn every_instruction_set_transposes() {
    let entry = |i: usize, j: usize| (LANES * i + j) as f64;
    let rows = std::array::from_fn(|i| std::array::from_fn(|j| entry(i, j)));
    let columns: [[f64; LANES]; LANES] =
        std::array::from_fn(|j| std::array::from_fn(|i| entry(i, j)));
    for isa in Isa::available() {
        assert_eq!(with_simd!(isa, |simd| simd.transpose(rows)), columns);
    }
}

#[test]
fn the_tangent_is_that_of_the_library() {
    for step in -157..=157 {
        let x = f64::from(step) / 100.0;
        let (p, q) = with_simd!(|simd| {
            let (p, q) = vecmath::tangent_fraction(simd, simd.splat(x));
            (p.to_array()[0], q.to_array()[0])
        });
        assert!((p.atan2(q) - x).abs() < 1e-15, "{x}");
    }
}

/// A positive definite matrix, and its factor by faer.
fn factored(dim: usize) -> (Mat<f64>, Mat<f64>) {
    let entries = uniform(dim * (dim + 2), -1.0, 1.0);
    let root = MatRef::from_column_major_slice(&entries, dim, dim + 2);
    let matrix = dense::product(root, root.transpose());
    let mut factor = matrix.clone();
    dense::cholesky_in_place(factor.as_mut()).unwrap();
    (matrix, factor)
}

#[test]
fn the_small_and_the_lane_wise_cholesky_routines_agree_with_the_blocked_one() {
    for dim in [1, 2, 3, 4, 7, 9, 16, 21] {
        let ((matrix, factor), r) = (factored(dim), uniform(dim, -1.0, 1.0));
        let mut solved = Mat::from_fn(dim, 1, |i, _| r[i]);
        dense::solve_cholesky(factor.as_ref(), solved.as_mut());
        let log_det = dense::cholesky_log_det(factor.as_ref());

        let mut small = vecmath::packed_columns(matrix.as_ref()).into_owned();
        let mut values = r.clone();
        cholesky::factor(&mut small, dim).unwrap();
        cholesky::solve(&small, dim, &mut values);
        assert!(vecmath::squared_distance(&values, solved.col_as_slice(0)) < 1e-18);
        assert!((cholesky::log_det(&small, dim) - log_det).abs() < 1e-10);

        let distance = vecmath::dot(&r, &values);
        let expected = -0.5 * (distance + log_det + dim as f64 * std::f64::consts::TAU.ln());
        let lower = (0..dim).flat_map(|i| (0..=i).map(move |j| (i, j)));
        let entries = lower.map(|at| matrix[at]).chain(r);
        let rows: Vec<_> = entries.map(|entry| [entry; LANES]).collect();
        assert_eq!(rows.len(), triangle(dim) + dim);
        for isa in Isa::available() {
            let rows = &mut rows.clone();
            let found = with_simd!(isa, |simd| panels::log_normal(simd, rows, dim).to_array());
            assert!((found[3] - expected).abs() < 1e-10, "{dim}, {}", isa.name());
        }
    }
    assert_eq!(cholesky::factor(&mut [1.0, 2.0, 0.0, 1.0], 2), Err(1));
}

#[test]
fn whitening_by_blocks_whitens_each_block() {
    let order: Vec<usize> = (0..23).map(|i| i * 7 % 23).collect();
    let groups = [&order[..1], &order[1..10], &order[10..12], &order[12..]];
    let factors = groups.map(|group| factored(group.len()).1);
    let blocks: Vec<_> = groups
        .into_iter()
        .zip(factors.iter().map(Mat::as_ref))
        .collect();
    let (mean, points) = (uniform(23, -1.0, 1.0), uniform(3 * 23 * LANES, -1.0, 1.0));
    let (whitening, rows) = (
        Whitening::blocks(mean.clone(), &blocks),
        points.as_chunks().0,
    );
    let mut logs = [[0.0; LANES]; 3];
    whitening.log_densities(2.0, rows, 23, &mut Default::default(), &mut logs);
    for (log, panel) in logs.iter().zip(rows.chunks(23)) {
        let squares = blocks.iter().map(|(group, map)| {
            let r = Mat::from_fn(group.len(), 1, |i, _| panel[group[i]][5] - mean[group[i]]);
            dense::product(*map, r.as_ref()).squared_norm_l2()
        });
        assert!((log[5] - (2.0 - 0.5 * squares.sum::<f64>())).abs() < 1e-10);
    }
}

#[test]
fn the_normal_distribution_function_keeps_its_digits_in_the_tail() {
    // From mpmath.
    let known = [
        (-30.0, 4.906713927148187e-198),
        (-5.0, 2.866515718791939e-7),
        (0.0, 0.5),
        (1.0, 0.8413447460685429),
    ];
    let cdf = |z| with_simd!(|simd| vecmath::normal::cdf(simd, simd.splat(z)).to_array()[0]);
    for (z, probability) in known {
        assert!((cdf(z) / probability - 1.0).abs() < 1e-14, "{z}");
    }
    assert_eq!([f64::NEG_INFINITY, f64::INFINITY].map(cdf), [0.0, 1.0]);
    assert!(cdf(f64::NAN).is_nan());
}

#[test]
fn sorting_by_key_agrees_with_a_stable_sort() {
    for count in 0..70 {
        let keys = uniform(count, -5.0, 5.0).into_iter().map(f64::round);
        let mut items: Vec<(usize, f64)> = keys.enumerate().collect();
        let mut expected = items.clone();
        expected.sort_by(|a, b| a.1.total_cmp(&b.1));
        order::sort_by_key(&mut items, |item| item.1);
        assert_eq!(items, expected);
    }
}

#[test]
fn a_quantile_is_the_least_value_that_covers_its_share() {
    let found = [0.0, 0.25, 0.26, 0.5, 1.0].map(|at| order::quantile([4.0, 1.0, 3.0, 2.0], at));
    assert_eq!(found, [1.0, 1.0, 2.0, 2.0, 4.0]);
    assert_eq!(order::quantile([], 0.5), 0.0);
}
