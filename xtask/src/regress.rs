//! `cargo xtask regress`: the criterion suite at two revisions, measured in turn.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::shell::{Outcome, cargo, command, output, run, target};

/// A benchmark fails when its best time grows by more than this factor.
const TOLERATED_RATIO: f64 = 1.15;
/// Noise only ever adds time, so the best of many short rounds counts.
const LEAST_ROUNDS: usize = 4;
const MOST_ROUNDS: usize = 16;
/// A best time is believed once another round comes within this factor of it.
const AGREEMENT: f64 = 1.03;
const CRITERION_SETTINGS: &str = "--bench --noplot --discard-baseline --output-format bencher \
     --warm-up-time 0.01 --measurement-time 0.04 --sample-size 10 --nresamples 1001";

/// Each round's nanoseconds, best first, by benchmark.
type Times = BTreeMap<String, Vec<f64>>;

pub fn check(base: &str, revision: Option<&str>) -> Outcome {
    let revision = match revision {
        Some(revision) => revision.to_owned(),
        None => working_tree()?,
    };
    let before = Suite::build(base, "before")?;
    let after = Suite::build(&revision, "after")?;

    let (mut old, mut new, mut undecided) = (Times::new(), Times::new(), Vec::new());
    for round in 1..=MOST_ROUNDS {
        before.measure(&undecided, &mut old)?;
        after.measure(&undecided, &mut new)?;
        if round >= LEAST_ROUNDS {
            // Noise in the old revision's time would hide a slowdown.
            let doubtful = in_both(&old, &new).filter(|(_, old, new)| {
                new[0] > old[0] * TOLERATED_RATIO || old[1] > old[0] * AGREEMENT
            });
            undecided = doubtful.map(|(name, ..)| name.to_owned()).collect();
            if undecided.is_empty() {
                break;
            }
        }
    }

    let mut slower = Vec::new();
    println!(
        "{:<60} {:>12} {:>12} ratio",
        "benchmark", "before, ns", "after, ns"
    );
    for (name, old, new) in in_both(&old, &new) {
        let (old, new) = (old[0], new[0]);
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

fn in_both<'a>(
    old: &'a Times,
    new: &'a Times,
) -> impl Iterator<Item = (&'a str, &'a [f64], &'a [f64])> {
    new.iter()
        .filter_map(|(name, new)| Some((&name[..], &old.get(name)?[..], &new[..])))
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

    /// Adds a round to the `times` of the named benchmarks, or of all if none is named.
    fn measure(&self, names: &[String], times: &mut Times) -> Outcome {
        let mut program = command(&self.0, CRITERION_SETTINGS);
        if !names.is_empty() {
            program.arg(format!("^({})$", names.join("|")));
        }
        let finished = program.env("RAYON_NUM_THREADS", "1").output()?;
        if !finished.status.success() {
            return Err(String::from_utf8_lossy(&finished.stderr).into());
        }
        for line in String::from_utf8(finished.stdout)?.lines() {
            let found = between(line, "test ", " ...").zip(between(line, "bench:", "ns/iter"));
            if let Some((name, time)) = found {
                let time: f64 = time.trim().replace(',', "").parse()?;
                let rounds = times.entry(name.to_owned()).or_default();
                rounds.push(time);
                rounds.sort_by(f64::total_cmp);
            }
        }
        if times.is_empty() {
            return Err("criterion reported no times".into());
        }
        Ok(())
    }
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(text.rsplit_once(start)?.1.split_once(end)?.0)
}
