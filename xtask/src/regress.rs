//! `cargo xtask regress`: the criterion suite at two revisions, measured in turn.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Stdio};

use crate::shell::{Outcome, cargo, command, output, run, target};

/// A benchmark fails when the median of its ratios, new time over old, is above this.
const TOLERATED_RATIO: f64 = 1.15;
/// After the least rounds, only benchmarks whose median is above this go on.
const SUSPECT_RATIO: f64 = 1.07;
const LEAST_ROUNDS: usize = 3;
const MOST_ROUNDS: usize = 11;
const CRITERION_SETTINGS: &str = "--bench --noplot --discard-baseline --output-format bencher \
     --warm-up-time 0.02 --measurement-time 0.04 --sample-size 10 --nresamples 1001";

pub fn check(base: &str, revision: Option<&str>) -> Outcome {
    let revision = match revision {
        Some(revision) => revision.to_owned(),
        None => working_tree()?,
    };
    let before = Suite::build(base, "before")?;
    let after = Suite::build(&revision, "after")?;

    let (mut names, known) = (after.names()?, before.names()?);
    names.retain(|name| known.contains(name));

    let mut ratios = BTreeMap::<String, Vec<f64>>::new();
    for round in 1..=MOST_ROUNDS {
        if names.is_empty() {
            break;
        }
        // A shared machine changes speed within a second, so only back-to-back times compare.
        let (mut old, mut new) = (before.start(&names)?, after.start(&names)?);
        for _ in &names {
            let ((name, old), (same_name, new)) = (old.next_time()?, new.next_time()?);
            if name != same_name {
                return Err(format!("{name} and {same_name} have changed places").into());
            }
            ratios.entry(name).or_default().push(new / old);
        }
        if round >= LEAST_ROUNDS {
            names.retain(|name| median(&ratios[name]) > SUSPECT_RATIO);
        }
    }

    for (name, ratios) in &ratios {
        println!("{name:<60} {:.2}", median(ratios));
    }
    names.retain(|name| median(&ratios[name]) > TOLERATED_RATIO);
    if names.is_empty() {
        return Ok(());
    }
    Err(format!("slower than {base}: {}", names.join(", ")).into())
}

fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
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

    fn start(&self, names: &[String]) -> Outcome<Round> {
        let mut child = command(&self.0, CRITERION_SETTINGS)
            .arg(format!("^({})$", names.join("|")))
            .env("RAYON_NUM_THREADS", "1")
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let results = BufReader::new(child.stdout.take().ok_or("no output")?);
        let round = Round { child, results };
        round.signal("-STOP")?;
        Ok(round)
    }
}

/// A benchmark program that is paused except while it is asked for its next time.
struct Round {
    child: Child,
    results: BufReader<ChildStdout>,
}

impl Round {
    fn next_time(&mut self) -> Outcome<(String, f64)> {
        self.signal("-CONT")?;
        for line in (&mut self.results).lines() {
            let line = line?;
            let name = line
                .strip_prefix("test ")
                .and_then(|rest| rest.split(" ...").next());
            let found = name.zip(between(&line, "bench:", "ns/iter"));
            if let Some((name, time)) = found {
                self.signal("-STOP")?;
                return Ok((name.to_owned(), time.trim().replace(',', "").parse()?));
            }
        }
        Err("a benchmark failed: run `cargo bench` to see why".into())
    }

    fn signal(&self, signal: &str) -> Outcome {
        output(command("kill", signal).arg(self.child.id().to_string())).map(drop)
    }
}

impl Drop for Round {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(text.rsplit_once(start)?.1.split_once(end)?.0)
}
