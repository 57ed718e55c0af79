//! `cargo xtask regress`: the benchmark suite at two revisions, measured in turn.
//!
//! A shared machine changes speed within a second, and from one core to the next. So the two
//! programs run on one core, and take turns of a few milliseconds.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Stdio};

use crate::shell::{Outcome, cargo, command, output, run, target};

/// A benchmark fails when the median of its ratios, new time over old, is above this.
const TOLERATED_RATIO: f64 = 1.15;
/// After the least rounds, only benchmarks whose median is above this go on.
const SUSPECT_RATIO: f64 = 1.07;
/// Each round starts both programs afresh: how memory happens to be laid out lasts for a process.
const LEAST_ROUNDS: usize = 3;
const MOST_ROUNDS: usize = 9;
/// The turns that each program takes at a benchmark in one round, after one to warm up.
const TURNS: usize = 5;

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
        let (mut old, mut new) = (before.start()?, after.start()?);
        for name in &names {
            old.skip_to(name)?;
            new.skip_to(name)?;
            let found = ratios.entry(name.clone()).or_default();
            for turn in 0..=TURNS {
                // Strictly in turn: a program that went twice running would find the cache warm.
                let (old, new) = (old.time()?, new.time()?);
                found.extend((turn > 0).then_some(new / old));
            }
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
        if !tree.join("benches/benches/suite/timer.rs").exists() {
            return Err(format!(
                "the benchmarks at {revision} cannot take turns: choose a later revision"
            )
            .into());
        }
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
        // With nothing to read, it names each benchmark and times none.
        let listing = output(command(&self.0, "--in-turns").stdin(Stdio::null()))?;
        Ok(listing.lines().map(str::to_owned).collect())
    }

    fn start(&self) -> Outcome<Round> {
        let mut program = command(&self.0, "--in-turns");
        if let Some(core) = first_core() {
            program = command("taskset", &format!("--cpu-list {core}"));
            program.arg(&self.0).arg("--in-turns");
        }
        let mut child = program
            .env("RAYON_NUM_THREADS", "1")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .map_err(|error| format!("cannot run {program:?}: {error}"))?;
        Ok(Round {
            requests: child.stdin.take().ok_or("no input")?,
            answers: BufReader::new(child.stdout.take().ok_or("no output")?),
            waiting: false,
            child,
        })
    }
}

/// A core that this process may use, where Linux tells.
fn first_core() -> Option<usize> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let cores = between(&status, "Cpus_allowed_list:", "\n")?;
    cores.trim().split([',', '-']).next()?.parse().ok()
}

/// A benchmark program that waits except while it is asked for something.
struct Round {
    child: Child,
    requests: ChildStdin,
    answers: BufReader<ChildStdout>,
    /// Whether it has named a benchmark yet.
    waiting: bool,
}

impl Round {
    fn skip_to(&mut self, name: &str) -> Outcome {
        loop {
            if std::mem::replace(&mut self.waiting, true) {
                writeln!(self.requests, "next")?;
            }
            if self.answer()? == name {
                return Ok(());
            }
        }
    }

    fn time(&mut self) -> Outcome<f64> {
        writeln!(self.requests, "time")?;
        Ok(self.answer()?.parse()?)
    }

    fn answer(&mut self) -> Outcome<String> {
        let line = (&mut self.answers).lines().next();
        Ok(line.ok_or("a benchmark failed, or two have changed places")??)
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
