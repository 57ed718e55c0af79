//! `cargo xtask regress`: the criterion suite at two revisions, measured in turn.

use std::fs;
use std::path::{Path, PathBuf};

use crate::shell::{Outcome, cargo, command, output, run, target};

/// A benchmark fails when its best time grows by more than this factor.
const TOLERATED_RATIO: f64 = 1.15;
/// Noise only ever adds time, so a suspect is cleared by one good round, and fails after this many.
const MOST_ROUNDS: usize = 8;
const LEAST_ROUNDS: usize = 2;
const CRITERION_SETTINGS: &str = "--bench --noplot --discard-baseline --output-format bencher \
     --warm-up-time 0.05 --measurement-time 0.15 --sample-size 10 --nresamples 1001 --exact";

pub fn check(base: &str, revision: Option<&str>) -> Outcome {
    let revision = match revision {
        Some(revision) => revision.to_owned(),
        None => working_tree()?,
    };
    let before = Suite::build(base, "before")?;
    let after = Suite::build(&revision, "after")?;
    let known = before.names()?;

    let mut slower = Vec::new();
    println!(
        "{:<60} {:>12} {:>12} ratio",
        "benchmark", "before, ns", "after, ns"
    );
    for name in after
        .names()?
        .into_iter()
        .filter(|name| known.contains(name))
    {
        let (mut old, mut new) = (f64::INFINITY, f64::INFINITY);
        for round in 1..=MOST_ROUNDS {
            old = old.min(before.nanoseconds(&name)?);
            new = new.min(after.nanoseconds(&name)?);
            if round >= LEAST_ROUNDS && new <= old * TOLERATED_RATIO {
                break;
            }
        }
        println!("{name:<60} {old:>12} {new:>12} {:.2}", new / old);
        if new > old * TOLERATED_RATIO {
            slower.push(name);
        }
    }
    if slower.is_empty() {
        return Ok(());
    }
    Err(format!("slower than {base}: {}", slower.join(", ")).into())
}

/// A git tree of the checkout as it stands, uncommitted files included.
fn working_tree() -> Outcome<String> {
    let index = folder()?.join("working.index");
    output(command("git", "add --all").env("GIT_INDEX_FILE", &index))?;
    output(command("git", "write-tree").env("GIT_INDEX_FILE", &index))
}

fn folder() -> Outcome<PathBuf> {
    let folder = target().join("regress");
    fs::create_dir_all(folder.join("tree"))?;
    Ok(folder)
}

/// The benchmark program of one revision.
struct Suite(PathBuf);

impl Suite {
    /// Both revisions are built in one folder, so that only what differs is compiled twice.
    fn build(revision: &str, name: &str) -> Outcome<Self> {
        let folder = folder()?;
        let tree = folder.join("tree");
        run(command("git", "read-tree --reset -u")
            .arg(revision)
            .env("GIT_WORK_TREE", &tree)
            .env("GIT_INDEX_FILE", folder.join("tree.index")))?;
        let messages = output(
            cargo(
                "build --release -p benches --bench suite --message-format json-render-diagnostics",
            )
            .current_dir(&tree)
            .env("CARGO_TARGET_DIR", folder.join("target")),
        )?;
        let built =
            between(&messages, "\"executable\":\"", "\"").ok_or("no benchmark was built")?;
        let program = folder
            .join(name)
            .with_extension(std::env::consts::EXE_EXTENSION);
        fs::copy(Path::new(built), &program)?;
        Ok(Self(program))
    }

    fn names(&self) -> Outcome<Vec<String>> {
        let listing = output(&mut command(&self.0, "--bench --list --format terse"))?;
        let names = listing
            .lines()
            .filter_map(|line| line.strip_suffix(": benchmark"));
        Ok(names.map(str::to_owned).collect())
    }

    fn nanoseconds(&self, name: &str) -> Outcome<f64> {
        let mut program = command(&self.0, CRITERION_SETTINGS);
        let finished = program.arg(name).env("RAYON_NUM_THREADS", "1").output()?;
        let report = String::from_utf8_lossy(&finished.stdout);
        let time = between(&report, "bench:", "ns/iter")
            .ok_or_else(|| format!("{name}: {}", String::from_utf8_lossy(&finished.stderr)))?;
        Ok(time.trim().replace(',', "").parse()?)
    }
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(text.rsplit_once(start)?.1.split_once(end)?.0)
}
