//! Who times a benchmark: criterion or, with `--in-turns`, `cargo xtask regress`.
//!
//! In turns, the program prints each benchmark's name once it is set up, and waits. It answers each
//! line `time` with the seconds that a call takes, and goes on to the next benchmark at any other.

use std::fmt::Display;
use std::hint::black_box;
use std::time::{Duration, Instant};

use criterion::Criterion;

/// A turn repeats the call for at least this long.
const TURN: Duration = Duration::from_millis(4);

pub struct Timer {
    criterion: Option<Criterion>,
    group: &'static str,
}

impl Timer {
    pub fn from_arguments() -> Self {
        let in_turns = std::env::args().any(|argument| argument == "--in-turns");
        Self {
            criterion: (!in_turns).then(|| Criterion::default().configure_from_args()),
            group: "",
        }
    }

    /// The benchmarks that follow belong to this group.
    pub fn group(&mut self, name: &'static str) -> &mut Self {
        self.group = name;
        self
    }

    pub fn time<T>(&mut self, name: impl Display, mut call: impl FnMut() -> T) {
        self.run(&format!("{}/{name}", self.group), &mut || {
            drop(black_box(call()))
        });
    }

    fn run(&mut self, name: &str, call: &mut dyn FnMut()) {
        if let Some(criterion) = &mut self.criterion {
            criterion.bench_function(name, |bencher| bencher.iter(&mut *call));
            return;
        }
        println!("{name}");
        let asks_for_time =
            |line: &std::io::Result<String>| line.as_ref().is_ok_and(|line| line == "time");
        for _ in std::io::stdin().lines().take_while(asks_for_time) {
            let (start, mut calls) = (Instant::now(), 0);
            while start.elapsed() < TURN || calls == 0 {
                call();
                calls += 1;
            }
            println!("{}", start.elapsed().as_secs_f64() / f64::from(calls));
        }
    }
}
