//! Standard error: progress bars and messages. Also Ctrl-C.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use gllim::run_control::{Cancelled, Observer, Progress};
use indicatif::{HumanDuration, ProgressBar, ProgressDrawTarget, ProgressStyle};
use signal_hook::consts::signal;

const BAR: &str = "{msg:<12} {bar:30.cyan/dim} {percent:>3}%  {elapsed}, {eta} left";
const SPINNER: &str = "{msg:<12} {spinner} {elapsed}";

#[cfg(unix)]
const STOPPING_SIGNALS: [i32; 3] = [signal::SIGINT, signal::SIGTERM, signal::SIGHUP];
#[cfg(not(unix))]
const STOPPING_SIGNALS: [i32; 2] = [signal::SIGINT, signal::SIGTERM];
/// In a log, the time left is told after this long, and then after twice as long each time.
const FIRST_FORECAST: Duration = Duration::from_secs(5);

/// When a stage was first seen, and how far it had come.
struct Pace {
    stage: &'static str,
    since: Instant,
    from: f64,
    next_forecast: Duration,
}

pub struct Console {
    quiet: bool,
    /// Hidden unless standard error is a terminal.
    bar: ProgressBar,
    stage: Mutex<&'static str>,
    pace: Mutex<Option<Pace>>,
    /// The number of the signal that asked the run to stop, or 0.
    signal: Arc<AtomicUsize>,
}

impl Console {
    pub fn new(quiet: bool) -> Self {
        let target = if quiet {
            ProgressDrawTarget::hidden()
        } else {
            ProgressDrawTarget::stderr()
        };
        Self {
            quiet,
            bar: ProgressBar::with_draw_target(None, target),
            stage: Mutex::default(),
            pace: Mutex::default(),
            signal: Arc::default(),
        }
    }

    /// Makes Ctrl-C cancel the work, so that drafts of output files are removed. Work that is stuck,
    /// as on an idle pipe, is ended soon after.
    pub fn catch_signals(&self) -> io::Result<()> {
        for number in STOPPING_SIGNALS
            .into_iter()
            .filter(|&number| !is_ignored(number))
        {
            signal_hook::flag::register_usize(number, Arc::clone(&self.signal), number as usize)?;
        }
        let signal = Arc::clone(&self.signal);
        std::thread::Builder::new()
            .stack_size(1 << 16)
            .spawn(move || {
                while signal.load(Ordering::Relaxed) == 0 {
                    std::thread::sleep(Duration::from_millis(200));
                }
                std::thread::sleep(Duration::from_secs(2));
                end_by(&signal);
            })?;
        Ok(())
    }

    /// Ends the process as the signal would have, if there was one.
    pub fn end_if_signalled(&self) {
        end_by(&self.signal);
    }

    /// Shows a stage whose length is not known.
    pub fn busy(&self, stage: &'static str) {
        self.show(Progress {
            stage,
            done: 0,
            total: 0,
        });
    }

    /// Shows how much of a stage is done, from 0 to 1, if that is known.
    pub fn show_fraction(
        &self,
        stage: &'static str,
        fraction: Option<f64>,
    ) -> Result<(), Cancelled> {
        const STEPS: f64 = 1000.0;
        let (done, total) = fraction.map_or((0, 0), |fraction| {
            ((fraction * STEPS) as usize, STEPS as usize)
        });
        self.observe(Progress { stage, done, total })
    }

    /// An observer for a call that takes `stage` from one fraction to another.
    pub fn part(&self, stage: &'static str, span: Option<(f64, f64)>) -> Part<'_> {
        Part {
            console: self,
            stage,
            span,
        }
    }

    fn show(&self, Progress { stage, done, total }: Progress) {
        if self.bar.is_hidden() {
            return self.forecast(stage, done as f64 / total as f64);
        }
        // Whoever holds the lock is about to draw much the same.
        let Ok(mut shown) = self.stage.try_lock() else {
            return;
        };
        if *shown != stage || self.bar.length() != Some(total as u64) {
            self.bar.set_message(stage);
            let style = ProgressStyle::with_template(if total == 0 { SPINNER } else { BAR });
            self.bar.set_style(
                style
                    .expect("the templates are valid")
                    .progress_chars("━╸─"),
            );
            self.bar.set_length(total as u64);
            self.bar.reset();
            self.bar.set_position(done as u64);
            self.bar.reset_eta();
            self.bar.enable_steady_tick(Duration::from_millis(120));
            *shown = stage;
        }
        self.bar.set_position(done as u64);
    }

    /// With no terminal to draw on, says now and then how long a stage has left.
    fn forecast(&self, stage: &'static str, fraction: f64) {
        let Some(mut pace) = self.pace.try_lock().ok().filter(|_| !self.quiet) else {
            return;
        };
        pace.take_if(|pace| pace.stage != stage);
        let pace = pace.get_or_insert_with(|| Pace {
            stage,
            since: Instant::now(),
            from: fraction,
            next_forecast: FIRST_FORECAST,
        });
        let elapsed = pace.since.elapsed();
        if elapsed >= pace.next_forecast && fraction > pace.from && fraction < 1.0 {
            pace.next_forecast = elapsed * 2;
            let left = HumanDuration(elapsed.mul_f64((1.0 - fraction) / (fraction - pace.from)));
            self.say(format_args!(
                "{stage}: {:.0}% done, about {left} left",
                100.0 * fraction
            ));
        }
    }

    /// Takes the bar off the screen, until the next stage.
    pub fn clear(&self) {
        self.bar.disable_steady_tick();
        self.bar.finish_and_clear();
        self.bar.unset_length();
    }

    pub fn is_quiet(&self) -> bool {
        self.quiet
    }

    pub fn say(&self, message: impl Display) {
        if !self.quiet {
            self.warn(message);
        }
    }

    /// Shown even when quiet.
    pub fn warn(&self, message: impl Display) {
        self.clear();
        // With standard error closed there is nobody left to tell.
        let _ = writeln!(io::stderr(), "{}", printable(&message.to_string()));
    }
}

/// `text` without the control characters by which a file's names could drive the terminal.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}")
}

/// Whether the process was told to outlive a signal, as `nohup` does for a hangup.
fn is_ignored(number: i32) -> bool {
    #[cfg(target_os = "linux")]
    {
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
        let mask = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
        number == signal::SIGHUP && mask.is_none_or(|mask| mask >> (number - 1) & 1 == 1)
    }
    // Elsewhere a hangup is caught only on a terminal, which `nohup` takes away.
    #[cfg(not(target_os = "linux"))]
    {
        ![signal::SIGINT, signal::SIGTERM].contains(&number)
            && !io::IsTerminal::is_terminal(&io::stderr())
    }
}

fn end_by(signal: &AtomicUsize) {
    if let number @ 1.. = signal.load(Ordering::Relaxed) {
        let _ = signal_hook::low_level::emulate_default_handler(number as i32);
    }
}

impl Observer for Console {
    fn observe(&self, progress: Progress) -> Result<(), Cancelled> {
        self.show(progress);
        self.check()
    }

    fn check(&self) -> Result<(), Cancelled> {
        match self.signal.load(Ordering::Relaxed) {
            0 => Ok(()),
            _ => Err(Cancelled),
        }
    }
}

pub struct Part<'a> {
    console: &'a Console,
    stage: &'static str,
    span: Option<(f64, f64)>,
}

impl Observer for Part<'_> {
    fn observe(&self, Progress { done, total, .. }: Progress) -> Result<(), Cancelled> {
        let within = done as f64 / total.max(1) as f64;
        self.console.show_fraction(
            self.stage,
            self.span.map(|(from, to)| from + within * (to - from)),
        )
    }

    fn check(&self) -> Result<(), Cancelled> {
        self.console.check()
    }
}
