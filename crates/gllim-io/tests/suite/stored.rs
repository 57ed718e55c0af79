use std::fs;

use gllim::faer::Mat;
use gllim::forward_models::{Geometry, Hapke, HapkeSettings};
use gllim::gllim_core::{
    Checkpoint, CovarianceKind, Dimensions, EmSettings, FitReport, InMemory, Parameters, Repair,
    RepairKind, Stop, Streamed, VarianceFloor,
};
use gllim::inducing_online::OnlineState;
use gllim::run_control::Silent;
use gllim::select::{Algorithm, AnySelector, AnyState, Settings};
use gllim::{Calibration, FitSettings, Gllim, ParameterCalibration, Trained};
use gllim_io::{
    CheckpointFile, Field, PairsOnDisk, Rows, TableLayout, TableWriter, from_bytes, load_model,
    load_state, model_from_bytes, model_to_bytes, save_model, save_state, state_from_bytes,
    to_bytes,
};
use proptest::prelude::*;

use crate::damage::damage;
use crate::{Scratch, assert_refused, counting, data, names, seeded};

/// The model in `version-1/model.gllim`.
fn sample_model() -> Trained {
    let parameters = Parameters {
        dimensions: Dimensions {
            components: 2,
            observed: 3,
            hidden: 1,
            bands: 2,
        },
        gamma_kind: CovarianceKind::Diag,
        sigma_kind: CovarianceKind::Full,
        pi: vec![0.25, 0.75],
        a: counting(16),
        b: counting(4),
        c: vec![0.1, 0.2, 0.3, 0.0, 0.7, 0.8, 0.9, 0.0],
        gamma: vec![0.5, 0.25, 0.125, 1.0, 2.0, 3.0, 4.0, 1.0],
        sigma: vec![2.0, 1.0, 1.0, 3.0, 4.0, -1.0, -1.0, 5.0],
    };
    let geometries = vec![
        Geometry::new(0.0, 10.0, 0.0),
        Geometry::new(20.0, 30.0, 180.0),
    ];
    let settings = HapkeSettings {
        parameters: 3,
        h_function: "1993".parse().unwrap(),
        max_roughness: 25.0,
        b0: 0.5,
        h: 0.2,
    };
    let report = FitReport {
        outliers: Vec::new(),
        fitted_hidden: None,
        joint_start: false,
        n_samples: 100,
        floor: VarianceFloor::Absolute(1e-6),
        initial_log_likelihood: -3.0,
        history: vec![-2.0, -1.5],
        stop: Stop::Converged,
        repairs: vec![Repair {
            iteration: 2,
            component: 1,
            kind: RepairKind::Reseeded,
        }],
        starts: vec![-1.5],
    };
    let figures = ParameterCalibration {
        rmse: 0.1,
        spread: 0.3,
        coverage: Calibration::LEVELS,
    };
    let calibration = Calibration {
        n_pairs: 20,
        mean_log_posterior: 1.5,
        outside: 0.05,
        parameters: vec![figures; 3],
    };
    Trained::new(Gllim::from_parameters(&parameters).unwrap())
        .with_forward(Hapke::new(geometries, settings).unwrap().into())
        .and_then(|trained| {
            trained.with_names(names(&["w", "theta", "b"]), names(&["near", "fär"]))
        })
        .and_then(|trained| {
            trained
                .with_report(Some(report))
                .with_calibration(Some(calibration))
        })
        .unwrap()
}

/// Pairs on a curve: x (1, n) and y (3, n).
fn curve(len: usize) -> (Mat<f64>, Mat<f64>) {
    let x = Mat::from_fn(1, len, |_, n| n as f64 / len as f64);
    let y = Mat::from_fn(3, len, |band, n| {
        (x[(0, n)] * (3 + band) as f64).sin() + 0.01 * ((n * n * (band + 7)) % 101) as f64 / 101.0
    });
    (x, y)
}

fn online_algorithms() -> impl Iterator<Item = Algorithm> {
    Algorithm::ALL
        .into_iter()
        .filter(|algorithm| algorithm.is_online())
}

fn sample_state(algorithm: Algorithm) -> AnyState {
    let settings = Settings {
        m: algorithm.settings().contains(&"m").then_some(3),
        ..Settings::default()
    };
    AnySelector::new(algorithm, settings)
        .unwrap()
        .start(curve(30).1.as_ref(), None, 0, &Silent)
        .unwrap()
}

fn six_iterations() -> FitSettings {
    FitSettings {
        n_components: Some(3),
        n_hidden: Some(0),
        em: EmSettings {
            max_iter: 6,
            tol: 0.0,
            ..EmSettings::default()
        },
        ..FitSettings::default()
    }
}

/// Runs a fit that stops after saving its third iteration.
fn interrupted_fit(file: &mut CheckpointFile) {
    let (x, y) = curve(200);
    let mut stop = |checkpoint: &Checkpoint| match checkpoint.current().report.iterations() {
        3 => file
            .offer(checkpoint)
            .map_err(Into::into)
            .and(Err("stopped".into())),
        _ => Ok(()),
    };
    let mut pairs = InMemory::new(x.as_ref(), y.as_ref()).unwrap();
    assert_refused(
        six_iterations().fit_with_checkpoints(&mut pairs, None, &mut stop, &Silent),
        &["stopped"],
    );
}

#[test]
#[ignore = "writes the sample files of a new format version; released ones never change"]
fn write_sample_files() {
    let folder = data(&format!("version-{}", gllim_io::FORMAT_VERSION));
    fs::create_dir(&folder).unwrap();
    save_model(&folder.join("model.gllim"), &sample_model()).unwrap();
    for algorithm in online_algorithms() {
        save_state(
            &folder.join(format!("{algorithm}.state")),
            &sample_state(algorithm),
        )
        .unwrap();
    }
    interrupted_fit(
        &mut CheckpointFile::open(&folder.join("fit.checkpoint"))
            .unwrap()
            .0,
    );
}

#[test]
fn version_1_files_always_open() {
    // Their posteriors stay the uncut mixtures that they were.
    assert_samples_open("version-1", &sample_model().with_uncut_posteriors());
}

#[test]
fn version_2_files_always_open() {
    assert_samples_open("version-2", &sample_model());
}

fn assert_samples_open(folder: &str, model: &Trained) {
    let data = |name: &str| data(&format!("{folder}/{name}"));
    assert_eq!(&load_model(&data("model.gllim")).unwrap(), model);
    for algorithm in online_algorithms() {
        let mut state = load_state(&data(&format!("{algorithm}.state"))).unwrap();
        state.update(curve(7).1.as_ref()).unwrap();
        assert_eq!(
            (state.algorithm(), state.dimension(), state.seen()),
            (algorithm, 3, 37)
        );
    }
    let copy = Scratch::new("fit.checkpoint", fs::read(data("fit.checkpoint")).unwrap());
    assert_eq!(
        CheckpointFile::open(&copy.path)
            .unwrap()
            .1
            .unwrap()
            .current()
            .report
            .iterations(),
        3
    );
}

#[test]
fn the_compiled_parts_of_version_1_pickles_always_open() {
    use gllim::forward_models::Refined;
    use gllim::gllim_core::{OnlineFit, Posterior, Prediction, Summary, Sums};
    fn open<T: serde::de::DeserializeOwned>(kind: &str) -> T {
        let name = format!("version-1/{}.pickled", kind.replace(' ', "-"));
        from_bytes(kind, &fs::read(data(&name)).unwrap()).unwrap()
    }
    let posterior: Posterior = open("posterior");
    let statuses = format!("{:?}", posterior.status());
    assert_eq!(statuses, "[Ok, Ok, Outside, NoData]");
    let (rows, dim): (Vec<Refined>, usize) = open("refined");
    let statuses = Vec::from_iter(rows.iter().map(|row| row.status.as_str()));
    assert_eq!(statuses, ["ok", "ok", "misfit", "no_data"]);
    assert_eq!(rows[0].cube.draws().len(), 8 * dim);
    assert_eq!(open::<(Prediction, bool)>("prediction").0.len(), 2);
    assert_eq!(open::<OnlineFit>("online fit").model().n_components(), 2);
    let (mut summary, mut sums): (Summary, Sums) = (open("summary"), open("sums"));
    summary.add(&open("summary")).unwrap();
    sums.add(&open("sums")).unwrap();
}

#[test]
fn a_model_comes_back_bit_for_bit() {
    let bytes = model_to_bytes(&sample_model()).unwrap();
    let read = model_from_bytes(&bytes).unwrap();
    assert_eq!(read, sample_model());
    assert_eq!(model_to_bytes(&read).unwrap(), bytes);
}

#[test]
fn a_stored_type_may_gain_fields() {
    #[derive(serde::Serialize)]
    struct Earlier {
        values: Vec<f64>,
    }
    #[derive(serde::Deserialize)]
    struct Later {
        #[serde(default)]
        added: u32,
        values: Vec<f64>,
    }
    let values = vec![-0.0, f64::NAN, f64::MIN_POSITIVE / 3.0, 0.1];
    let bits = |values: &[f64]| Vec::from_iter(values.iter().map(|value| value.to_bits()));
    let expected = bits(&values);
    let later: Later = from_bytes("it", &to_bytes("it", &Earlier { values }).unwrap()).unwrap();
    assert_eq!((later.added, bits(&later.values)), (0, expected));
}

#[test]
fn every_cut_and_every_flipped_bit_is_refused() {
    let bytes = model_to_bytes(&sample_model()).unwrap();
    for at in 0..bytes.len() {
        assert!(model_from_bytes(&bytes[..at]).is_err());
        for bit in 0..8 {
            let mut flipped = bytes.clone();
            flipped[at] ^= 1 << bit;
            assert!(model_from_bytes(&flipped).is_err());
        }
    }
}

#[test]
fn refusals_say_why() {
    let mut bytes = model_to_bytes(&sample_model()).unwrap();
    assert_refused(state_from_bytes(&bytes), &["holds a model, not a state"]);
    assert_refused(
        load_model(&data("../../../tables/tests/data/fortran.npy")),
        &["fortran.npy", "not a file that gllim saved"],
    );
    // One name, which claims 64 TiB in version 1 and 4 GiB in version 2; and endless nesting.
    let old = fs::read(data("version-1/model.gllim")).unwrap();
    for (file, payload) in [
        (&old, [1_u64, 1 << 46].map(u64::to_le_bytes).concat()),
        (&bytes, b"\x81\xdb\xff\xff\xff\xff".to_vec()),
        (&bytes, b"\x81\xa1a".repeat(100_000)),
    ] {
        let file = resealed(file.clone(), |_| payload);
        assert_refused(model_from_bytes(&file), &["not valid"]);
    }

    let size = gllim_io::limits::STORED_BYTES + 1;
    bytes[16..24].copy_from_slice(&(size - 33).to_le_bytes());
    let huge = Scratch::new("huge.gllim", &bytes);
    fs::File::options()
        .write(true)
        .open(&huge.path)
        .unwrap()
        .set_len(size)
        .unwrap();
    assert_refused(load_model(&huge.path), &["over the limit"]);
    bytes[8] = 3;
    assert_refused(model_from_bytes(&bytes), &["format version 3"]);
}

#[test]
fn any_value_can_be_stored() {
    let bytes = to_bytes("pair", &(7, "seven")).unwrap();
    assert_eq!(
        from_bytes::<(i32, String)>("pair", &bytes).unwrap(),
        (7, "seven".to_owned())
    );
}

#[test]
fn a_checkpoint_resumes_to_the_same_model() {
    let file = Scratch::absent("fit.checkpoint");
    interrupted_fit(&mut CheckpointFile::open(&file.path).unwrap().0);
    let (checkpoints, from) = CheckpointFile::open(&file.path).unwrap();
    assert!(from.is_some());
    let (x, y) = curve(200);
    let mut pairs = InMemory::new(x.as_ref(), y.as_ref()).unwrap();
    let resumed = six_iterations()
        .fit_with_checkpoints(&mut pairs, from, &mut |_| Ok(()), &Silent)
        .unwrap();
    assert_eq!(
        resumed,
        six_iterations().fit_data(&mut pairs, &Silent).unwrap()
    );
    checkpoints.remove().unwrap();
    assert!(!file.path.exists());
}

fn npy_of(matrix: &Mat<f64>) -> Scratch {
    let file = Scratch::absent("array.npy");
    let layout = TableLayout {
        values: vec![Field::new(""); matrix.nrows()],
        ..TableLayout::default()
    };
    let mut writer = TableWriter::create(&file.path, layout).unwrap();
    let values = gllim::vecmath::packed_columns(matrix.as_ref()).into_owned();
    writer
        .write(&Rows {
            len: matrix.ncols(),
            values,
            ..Rows::default()
        })
        .unwrap();
    writer.finish().unwrap();
    file
}

#[test]
fn a_fit_from_disk_equals_one_in_memory() {
    // More rows than one block holds.
    let (x, y) = curve(600_000);
    let (x_file, y_file) = (npy_of(&x), npy_of(&y));
    let mut pairs = Streamed(PairsOnDisk::open(&x_file.path, &y_file.path).unwrap());
    let from_disk = six_iterations()
        .fit_data(&mut pairs, &Silent)
        .unwrap()
        .model
        .parameters();
    let in_memory = six_iterations()
        .fit(x.as_ref(), y.as_ref(), &Silent)
        .unwrap()
        .model
        .parameters();
    for (found, expected) in from_disk.a.iter().zip(&in_memory.a) {
        assert!((found - expected).abs() < 1e-8);
    }
    assert_refused(
        PairsOnDisk::open(
            &data("../../../tables/tests/data/fortran.npy"),
            &y_file.path,
        ),
        &["600000 rows and x has 4"],
    );
}

/// Damages the payload alone, and then makes its length and checksum right.
fn resealed(mut bytes: Vec<u8>, damage: impl FnOnce(Vec<u8>) -> Vec<u8>) -> Vec<u8> {
    bytes.truncate(bytes.len() - 4);
    let payload = damage(bytes.split_off(24 + usize::from(bytes[12])));
    bytes[16..24].copy_from_slice(&(payload.len() as u64).to_le_bytes());
    bytes.extend(payload);
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn a_model_that_loads_is_sound(damage in damage(), old in any::<bool>()) {
        let bytes = if old { fs::read(data("version-1/model.gllim")).unwrap() } else { model_to_bytes(&sample_model()).unwrap() };
        if let Ok(trained) = model_from_bytes(&resealed(bytes, |payload| damage.apply(payload))) {
            prop_assert!(trained.to_string().starts_with("GLLiM"));
            prop_assert!(trained.model().parameters().a.iter().all(|value| value.is_finite()));
        }
    }

    #[test]
    fn a_state_that_loads_is_sound(damage in damage(), algorithm in prop::sample::select(online_algorithms().collect::<Vec<_>>())) {
        let bytes = fs::read(data(&format!("version-1/{algorithm}.state"))).unwrap();
        if let Ok(state) = state_from_bytes(&resealed(bytes, |payload| damage.apply(payload))) {
            prop_assert!(state.dimension() > 0);
        }
    }
}
