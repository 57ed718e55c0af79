use std::fs;
use std::io::{Read, Write};
use std::process::{Child, Stdio};

use crate::Folder;

#[test]
fn a_failure_names_its_cause_and_leaves_the_old_output() {
    let folder = Folder::with_model();
    folder.write(
        "late.csv",
        format!("u,v,w\n{}1,oops,0\n", "1,0,0.25\n".repeat(20_000)),
    );
    folder.write("other.csv", "u,v,z\n1,2,3\n");
    folder.write("out.csv", "old");
    let files = || fs::read_dir(folder.path("")).unwrap().count();
    let before = files();
    let cases = [
        (
            "invert late.csv --trained model.gllim",
            "late.csv, line 20002, column 2",
        ),
        (
            "invert other.csv --trained model.gllim",
            "no column is named \"w\"",
        ),
        ("invert absent.csv --trained model.gllim", "absent.csv"),
        (
            "invert obs.csv --trained table.csv",
            "not a file that gllim saved",
        ),
        (
            "invert obs.csv --trained model.gllim --noise -1",
            "not negative",
        ),
        (
            "invert obs.csv --trained model.gllim --report nowhere/page.html",
            "nowhere",
        ),
        (
            "invert obs.csv --trained model.gllim -k 5",
            "cannot be used with",
        ),
        ("invert out.csv --trained model.gllim", "would replace"),
        ("invert obs.csv --model hapke", "--geometries"),
        ("invert obs.csv", "--trained"),
        (
            "invert obs.csv --trained model.gllim --noise 0,002",
            "neither a number",
        ),
        (
            "invert obs.csv --trained model.gllim --prior a=1",
            "keeps the prior",
        ),
        (
            "invert obs.csv --trained model.gllim --model-error 0.1",
            "needs a forward model",
        ),
        ("simulate --model test --b0 1", "--b0 is only for Hapke"),
        ("train table.csv", "--params, from u, a, note"),
        ("train table.csv --params a,note", "line 2, column 3"),
        ("train table.csv --params a,b -k 0", "at least 1"),
        ("select table.csv -a kmeans -m 401", "400"),
    ];
    for (arguments, cause) in cases {
        folder.assert_fails(&format!("{arguments} -o out.csv"), cause);
        assert_eq!((folder.read("out.csv").as_str(), files()), ("old", before));
    }
}

/// An inversion of standard input that has written a block, and waits for more.
fn under_way(folder: &Folder) -> Child {
    folder.write("out.csv", "old");
    let mut command = folder.command("invert - --trained model.gllim -o out.csv");
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    let rows = format!(
        "u,v,w\n{}",
        "0.7500000000000000,0.2500000000000000,0.25\n".repeat(60_000)
    );
    child
        .stdin
        .as_mut()
        .unwrap()
        .write_all(rows.as_bytes())
        .unwrap();
    child
}

#[test]
fn a_killed_run_leaves_the_old_output() {
    let folder = Folder::with_model();
    let mut child = under_way(&folder);
    child.kill().unwrap();
    assert!(!child.wait().unwrap().success());
    assert_eq!(folder.read("out.csv"), "old");
}

#[cfg(unix)]
#[test]
fn an_interrupted_run_also_removes_its_draft() {
    for signal in ["INT", "HUP"] {
        let folder = Folder::with_model();
        let mut child = under_way(&folder);
        crate::send(signal, &child);
        assert!(!child.wait().unwrap().success());
        let files = fs::read_dir(folder.path("")).unwrap().count();
        assert_eq!((folder.read("out.csv").as_str(), files), ("old", 4));
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    let folder = Folder::new();
    let mut child = folder
        .command("simulate --model test")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child
        .stdout
        .take()
        .unwrap()
        .read_exact(&mut [0; 10])
        .unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty());
}

#[cfg(target_os = "linux")]
#[test]
fn oversized_headers_are_refused_under_a_memory_cap() {
    let folder = Folder::with_model();
    let mut model = fs::read(folder.path("model.gllim")).unwrap();
    model[21] = 0x40;
    folder.write("huge.gllim", model);
    folder.write(
        "claim.gllim",
        gllim_io::to_bytes("model", &[1_u64, 900 << 20]).unwrap(),
    );
    let text = "{'descr': '<f8', 'fortran_order': False, 'shape': (1000000000000, 3), }";
    folder.write(
        "huge.npy",
        [
            b"\x93NUMPY\x01\x00",
            &[text.len() as u8, 0][..],
            text.as_bytes(),
        ]
        .concat(),
    );
    folder.write("long.npy", b"\x93NUMPY\x02\x00\xff\xff\xff\x7f");
    folder.write("huge.hdr", "ENVI\nsamples = 2000000\nlines = 2000000\nbands = 3\ndata type = 5\ninterleave = bsq\nbyte order = 0\n");
    folder.write("huge.img", [0; 24]);
    for name in [
        "huge.gllim",
        "claim.gllim",
        "huge.npy",
        "long.npy",
        "huge.hdr",
    ] {
        let mut capped = std::process::Command::new("sh");
        capped
            .args([
                "-c",
                "ulimit -v 200000; exec \"$0\" inspect \"$1\" --threads 1",
                env!("CARGO_BIN_EXE_gllim"),
            ])
            .arg(folder.path(name));
        crate::assert_failed(capped, name);
    }
}
