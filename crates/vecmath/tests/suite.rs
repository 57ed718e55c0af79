//! Each instruction set against the standard library, and dense algebra against its definitions.

use faer::{Mat, MatRef};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use vecmath::{Aligned, Isa, LANES, Mask, Simd, Unwritten, Vector, dense, with_simd};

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
fn pieces_make_up_the_whole() {
    let mut room = Unwritten::try_new(5).unwrap();
    let mut pieces: Vec<_> = room.pieces(3).collect();
    pieces[1].write_copy(&[4.0, 5.0]);
    pieces[0].write_zeros()[1] = 2.0;
    assert_eq!(room.into_vec(), [0.0, 2.0, 0.0, 4.0, 5.0]);
    assert!(Unwritten::try_new(1 << 58).is_none());
}

#[test]
#[should_panic(expected = "a piece is unwritten")]
fn writing_one_piece_twice_does_not_stand_in_for_another() {
    let mut room = Unwritten::try_new(4).unwrap();
    for _ in 0..2 {
        let mut first = room.pieces(2).next().unwrap();
        first.write_zeros();
        first.write_zeros();
    }
    room.into_vec();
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
