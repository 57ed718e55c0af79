//! Running other programs from the workspace's root.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

pub fn root() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().expect("xtask lies in the workspace")
}

pub fn target() -> PathBuf {
    root().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// `program` with the space-separated `words` as its first arguments.
pub fn command(program: impl AsRef<OsStr>, words: &str) -> Command {
    let mut command = Command::new(program);
    command.args(words.split_whitespace()).current_dir(root());
    command
}

pub fn cargo(words: &str) -> Command {
    let mut cargo = command(env!("CARGO"), words);
    // The extension module takes Python's symbols from the interpreter that loads it.
    cargo.env("PYO3_BUILD_EXTENSION_MODULE", "1");
    cargo
}

pub fn run(command: &mut Command) -> Outcome {
    eprintln!("$ {}", describe(command));
    output(command.stdout(Stdio::inherit())).map(drop)
}

/// What the command prints on its standard output.
pub fn output(command: &mut Command) -> Outcome<String> {
    let finished = command.stderr(Stdio::inherit()).output();
    let finished =
        finished.map_err(|error| format!("cannot run {}: {error}", describe(command)))?;
    if !finished.status.success() {
        return Err(format!("{} failed: {}", describe(command), finished.status).into());
    }
    Ok(String::from_utf8(finished.stdout)?.trim_end().to_owned())
}

fn describe(command: &Command) -> String {
    let program = Path::new(command.get_program()).file_name();
    let words = program.into_iter().chain(command.get_args());
    words
        .map(OsStr::to_string_lossy)
        .collect::<Vec<_>>()
        .join(" ")
}
