use tables::{ReadOptions, Table, Wanted, read_geometries};

use crate::{Scratch, assert_refused, assert_same, from_xllim, open, read};

pub const TWO_SAMPLES: &str = r#"{"reference": "NaN \" et al.", "dust": {
    "geometries": [[0, 10, 0], [20, 30, 180]], "wavelengths": [[400], [420.5]],
    "reflectance_fine": [[[0.1, 0.2], [0.01, 0.02]], [[0.3, null], [0.03, NaN]]],
    "reflectance_coarse": [[[0.5, 0.6], [0.05, 0.06]], [[0.7, 0.8], [0.07, 0.08]]]}}"#;

#[test]
fn every_sample_is_read() {
    let file = Scratch::new("lab.json", TWO_SAMPLES);
    let rows = read(open(&file.path).unwrap()).unwrap();
    assert_eq!(
        rows.labels,
        [
            "fine", "400", "fine", "420.5", "coarse", "400", "coarse", "420.5"
        ]
    );
    assert_same(&rows.values, &[0.1, 0.2, 0.3, f64::NAN, 0.5, 0.6, 0.7, 0.8]);
    assert_same(&rows.sd.unwrap()[..4], &[0.01, 0.02, 0.03, f64::NAN]);

    let only = |name: &str| {
        let options = ReadOptions {
            sample: Some(name.to_owned()),
            ..ReadOptions::default()
        };
        Table::open(&file.path, &Wanted::default(), &options).and_then(read)
    };
    assert_eq!(only("Coarse").unwrap().values, [0.5, 0.6, 0.7, 0.8]);
    assert_refused(only("sand"), &["\"fine\", \"coarse\""]);
}

#[test]
fn geometries_are_matched_in_any_order() {
    let table = open(&Scratch::new("lab.json", TWO_SAMPLES).path).unwrap();
    assert_eq!(
        table
            .match_geometries(&[[20.0, 30.0, 180.0], [0.0, 10.0, 0.0]])
            .unwrap(),
        Some(vec![3, 2])
    );
    assert_refused(
        table.match_geometries(&[[20.0, 31.0, 180.0], [0.0, 10.0, 0.0]]),
        &["differ", "31"],
    );
}

#[test]
fn faults_are_named() {
    for (old, new, cause) in [
        ("0.7, 0.8", "0.7", "differ in length, in item 2"),
        (", [420.5]", "", "has shape"),
        ("0.6]", "0.6", "line 4"),
    ] {
        assert_refused(
            open(&Scratch::new("lab.json", TWO_SAMPLES.replace(old, new)).path),
            &["lab.json", cause],
        );
    }
}

#[test]
fn geometry_files() {
    let angles = read_geometries(&from_xllim("hapke_geometries.npz")).unwrap();
    assert_eq!(
        angles,
        read_geometries(&from_xllim("hapke_geometries_in.json")).unwrap()
    );
    assert_eq!((angles.len(), angles[8]), (10, [20.0, 70.0, 30.0]));
    let files = [
        ("g.csv", "0,10,0\n20,30,180\n"),
        ("g.csv", "PHI;sza;vza\n0;0;10\n180;20;30\n"),
        (
            "g.txt",
            "id,Incidence (deg),Emergence (deg),Azimuth (deg)\n1,0,10,0\n2,20,30,180\n",
        ),
        ("g.json", TWO_SAMPLES),
    ];
    for (name, text) in files {
        assert_eq!(
            read_geometries(&Scratch::new(name, text).path).unwrap(),
            [[0.0, 10.0, 0.0], [20.0, 30.0, 180.0]]
        );
    }
    assert_refused(
        read_geometries(&Scratch::new("g.csv", "sza,vza\n1,2\n").path),
        &["phi or azimuth"],
    );
}

#[test]
#[ignore = "needs JSC1_BRDF.json in GLLIM_DATA_DIR"]
fn the_jsc1_measurements() {
    let folder = std::env::var_os("GLLIM_DATA_DIR").expect("GLLIM_DATA_DIR is set");
    let rows = read(open(&std::path::Path::new(&folder).join("JSC1_BRDF.json")).unwrap()).unwrap();
    assert_eq!(
        (rows.len, rows.values.len(), rows.labels.len()),
        (181, 181 * 71, 181)
    );
}
