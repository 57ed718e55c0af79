use std::io::Read;

use tables::{ReadOptions, Side, Table, Wanted};

use crate::{Scratch, assert_refused, counting, data, from_xllim, open, read};

fn npy(dictionary: &str, values: &[u8]) -> Vec<u8> {
    let len = (dictionary.len() as u16).to_le_bytes();
    [
        b"\x93NUMPY\x01\x00",
        &len[..],
        dictionary.as_bytes(),
        values,
    ]
    .concat()
}

#[test]
fn every_real_dtype_is_read() {
    let mut archive =
        zip::ZipArchive::new(std::fs::File::open(data("dtypes.npz")).unwrap()).unwrap();
    assert_eq!(archive.len(), 14);
    for index in 0..archive.len() {
        let mut bytes = Vec::new();
        archive
            .by_index(index)
            .unwrap()
            .read_to_end(&mut bytes)
            .unwrap();
        let file = Scratch::new("y.NPY", bytes);
        assert_eq!(
            read(open(&file.path).unwrap()).unwrap().values,
            counting(12),
            "{index}"
        );
    }
}

#[test]
fn either_order_and_either_way_round() {
    assert_eq!(
        read(open(&data("fortran.npy")).unwrap()).unwrap().values,
        counting(12)
    );
    let wanted = Wanted {
        width: Some(4),
        ..Wanted::default()
    };
    let transposed = Table::open(&data("fortran.npy"), &wanted, &ReadOptions::default()).unwrap();
    assert_eq!(
        read(transposed).unwrap().values[..5],
        [0.0, 3.0, 6.0, 9.0, 1.0]
    );
}

#[test]
fn a_compressed_archive_gives_values_and_labels() {
    let rows = read(open(&data("compressed.npz")).unwrap()).unwrap();
    assert_eq!(rows.values, counting(12));
    assert_eq!(
        rows.labels,
        ["a", "0.4", "b", "0.5", "c", "0.6", "dé", "0.7"]
    );
}

#[test]
fn xllim_files_have_one_sample_per_column() {
    let side = |side| {
        let wanted = Wanted {
            side,
            ..Wanted::default()
        };
        read(
            Table::open(
                &from_xllim("testmodel_train_data.npz"),
                &wanted,
                &ReadOptions::default(),
            )
            .unwrap(),
        )
        .unwrap()
    };
    let (x, y) = (side(Side::X), side(Side::Y));
    assert_eq!((x.len, x.values.len(), y.values.len()), (500, 2000, 4500));
    // The test model's fourth band is 1.5 exp(x₄), here with a little noise.
    for (x, y) in x.values.chunks(4).zip(y.values.chunks(9)) {
        assert!((y[3] / (1.5 * x[3].exp()) - 1.0).abs() < 0.05);
    }
    let observations = read(open(&from_xllim("testmodel_obs.npz")).unwrap()).unwrap();
    assert_eq!((observations.len, observations.sd.unwrap().len()), (3, 27));
}

#[test]
fn headers_are_not_taken_at_their_word() {
    let cases = [
        ("'<f8'", "(4611686018427387904, 4)", "damaged"),
        ("'<f8'", "(1099511627776, 4)", "cut short or damaged"),
        ("'<f8'", &"(".repeat(20_000), "not real numbers"),
        ("'<f8'", "(2, 2)", "takes 32 bytes, but 16 are there"),
        ("'<f8'", "(-1, 2)", "damaged"),
        ("'<f8'", "(1, 1, 2)", "two dimensions"),
        ("'<c16'", "(1,)", "not real numbers"),
        ("'|O'", "(1,)", "not real numbers"),
        ("[('a', '<f8')]", "(2,)", "structured"),
    ];
    for (descr, shape, cause) in cases {
        let dictionary =
            format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}\n");
        assert_refused(
            open(&Scratch::new("y.npy", npy(&dictionary, &[0; 16])).path),
            &["y.npy", cause],
        );
    }
    let huge = Scratch::new("y.npy", b"\x93NUMPY\x02\x00\xff\xff\xff\xff{");
    assert_refused(open(&huge.path), &["over the limit"]);
}
