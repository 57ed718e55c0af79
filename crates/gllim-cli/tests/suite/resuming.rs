//! Long runs: checked first, stopped, and gone on with.

use std::fs;
use std::io::Write;
use std::process::Stdio;
use std::time::Duration;

use crate::{Folder, send};

const INVERT: &str = "invert obs.csv --model test --noise 0.01 --target-ess 100 --threads 1";

/// With `obs.csv`, of this many rows of the test model.
fn with_observations(rows: usize) -> Folder {
    let folder = Folder::new();
    let pairs = folder
        .run(&format!("simulate --model test -n {rows} --noise 0.01"))
        .0;
    let bands = pairs
        .lines()
        .map(|line| line.splitn(5, ',').last().unwrap().to_owned() + "\n");
    folder.write("obs.csv", bands.collect::<String>());
    folder
}

/// Stops a run once it has kept some results.
fn stop(folder: &Folder, signal: &str) {
    let mut command = folder.command(&format!("{INVERT} -n 500 -k 2 --hidden 0 -o out.csv"));
    let mut child = command.stderr(Stdio::null()).spawn().unwrap();
    let kept = || fs::metadata(folder.path("out.csv.unfinished")).map_or(0, |it| it.len());
    while kept() < 40_000 && child.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(1));
    }
    send(signal, &child);
    assert!(!child.wait().unwrap().success() && !folder.path("out.csv").exists());
}

fn files(folder: &Folder) -> Vec<std::ffi::OsString> {
    let entries = fs::read_dir(folder.path("")).unwrap();
    let mut names = Vec::from_iter(entries.map(|entry| entry.unwrap().file_name()));
    names.sort();
    names
}

#[test]
fn a_stopped_run_goes_on_to_the_same_bytes() {
    let folder = with_observations(900);
    let run = |options: &str| {
        folder
            .run(&format!("{INVERT} -n 500 -k 2 --hidden 0 {options}"))
            .1
    };
    run("-o whole.csv");
    for signal in ["INT", "KILL"] {
        stop(&folder, signal);
        // As if the last block had been cut short.
        let journal = fs::File::options()
            .append(true)
            .open(folder.path("out.csv.unfinished"));
        journal.unwrap().write_all(b"\x89GLLIM\r\n\x02").unwrap();
        assert!(run("-o out.csv").contains("Going on after"));
        assert!(folder.read("out.csv") == folder.read("whole.csv"));
        assert_eq!(files(&folder), ["obs.csv", "out.csv", "whole.csv"]);
        fs::remove_file(folder.path("out.csv")).unwrap();
    }
    stop(&folder, "TERM");
    let all = folder.read("obs.csv");
    let first_rows = Vec::from_iter(all.lines().take(9));
    folder.write("obs.csv", first_rows.join("\n"));
    assert!(run("-o out.csv").contains("is of other data or settings"));
    assert_eq!(folder.read("out.csv").lines().count(), 9);
    // That run did not cost the first one its work.
    folder.write("obs.csv", &all);
    assert!(run("-o out.csv").contains("Going on after"));
    assert!(folder.read("out.csv") == folder.read("whole.csv"));
    assert_eq!(files(&folder), ["obs.csv", "out.csv", "whole.csv"]);
}

#[test]
fn a_bad_cell_is_found_before_any_work() {
    let folder = with_observations(3000);
    folder.write("obs.csv", folder.read("obs.csv") + "1,1,1,oops,1,1,1,1,1\n");
    let output = folder.command(INVERT).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("line 3002"));
    assert!(String::from_utf8_lossy(&output.stdout).lines().count() <= 1);
}

#[test]
fn any_input_may_be_a_pipe() {
    let piped = |folder: &Folder, arguments: &str, file: &str| {
        let mut command = folder.command(&arguments.replace(file, "/dev/stdin"));
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let bytes = fs::read(folder.path(file)).unwrap();
        child.stdin.take().unwrap().write_all(&bytes).unwrap();
        let found = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
        assert_eq!(found, folder.run(arguments).0, "{file}");
    };
    let folder = Folder::with_model();
    folder.write("sd.csv", "u,v,w\n0.1,0.2,0.3\n0.3,0.01,0.1\n");
    for file in ["sd.csv", "model.gllim"] {
        piped(
            &folder,
            "invert obs.csv --trained model.gllim --noise sd.csv",
            file,
        );
    }
    piped(&with_observations(3), INVERT, "obs.csv");
}
