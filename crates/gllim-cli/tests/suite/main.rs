//! End-to-end tests, which run the `gllim` program.

mod failures;
mod inverting;
mod problems;
mod regressing;
#[cfg(unix)]
mod resuming;
mod selecting;
mod training;

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use tempfile::TempDir;

/// Training settings under which a fit takes a moment.
const QUICK: &str = "-k 8 --hidden 0 --max-iter 10";
const GEOMETRIES: &str =
    "sza,vza,phi\n0,10,0\n0,60,0\n30,0,0\n30,40,180\n30,70,90\n60,20,0\n60,50,0\n60,70,180\n";

/// A folder to run the program in.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With `model.gllim`, trained on u = a + b, v = a - b and w = a², and `obs.csv`, its
    /// measurements at (a, b) = (0.5, 0.25) and (0.25, 0.75).
    fn with_model() -> Self {
        let folder = Self::new();
        let rows = (0..400).map(|row| {
            let (a, b, wobble) = (
                f64::from(row % 20) / 19.0,
                f64::from(row / 20) / 19.0,
                1e-3 * f64::from(row * row).sin(),
            );
            format!(
                "{},{a},run {row},{},{b},{}\n",
                a + b + wobble,
                a - b - 1e-3 * f64::from(row * 7).sin(),
                a * a
            )
        });
        folder.write(
            "table.csv",
            format!("u,a,note,v,b,w\n{}", rows.collect::<String>()),
        );
        folder.run("train table.csv --params a,b -k 3 --hidden 0 -o model.gllim");
        folder.write(
            "obs.csv",
            "site,u,v,w\nmoor,0.75,0.25,0.25\nlake,1,-0.5,0.0625\n",
        );
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_gllim"));
        command
            .current_dir(self.0.path())
            .args(arguments.split(' '));
        command
    }

    /// Standard output and standard error of a run that must succeed.
    #[track_caller]
    fn run(&self, arguments: &str) -> (String, String) {
        let Output {
            status,
            stdout,
            stderr,
        } = self.command(arguments).output().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(status.success(), "gllim {arguments}: {stderr}");
        (stdout, stderr)
    }

    #[track_caller]
    fn assert_fails(&self, arguments: &str, cause: &str) {
        assert_failed(self.command(arguments), cause);
    }
}

#[track_caller]
fn assert_failed(mut command: Command, cause: &str) {
    let output = command.output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(
        matches!(output.status.code(), Some(1 | 2)) && message.contains(cause),
        "{command:?}: {message}"
    );
}

#[cfg(unix)]
fn send(signal: &str, child: &std::process::Child) {
    let kill = format!("kill -{signal} {}", child.id());
    assert!(
        Command::new("sh")
            .args(["-c", &kill])
            .status()
            .unwrap()
            .success()
    );
}

fn cells<'a>(table: &'a str, name: &str) -> Vec<&'a str> {
    let mut rows = table.lines().map(|row| row.split(','));
    let at = rows
        .next()
        .unwrap()
        .position(|cell| cell == name)
        .expect(name);
    rows.map(|mut row| row.nth(at).unwrap()).collect()
}

fn numbers(table: &str, name: &str) -> Vec<f64> {
    cells(table, name)
        .iter()
        .map(|cell| cell.parse().unwrap())
        .collect()
}

#[track_caller]
fn assert_near(found: &[f64], expected: &[f64], tolerance: f64) {
    let is_near = found
        .iter()
        .zip(expected)
        .all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(
        is_near && found.len() == expected.len(),
        "{found:?} is not near {expected:?}"
    );
}

#[test]
fn every_command_has_examples_in_its_help() {
    for command in [
        "demo", "invert", "simulate", "train", "predict", "select", "inspect",
    ] {
        let help = Folder::new().run(&format!("{command} --help")).0;
        assert!(
            [format!("  gllim {command}").as_str(), "--seed", "--threads"]
                .iter()
                .all(|part| help.contains(*part)),
            "{help}"
        );
    }
}
