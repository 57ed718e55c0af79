//! `cargo xtask install-check`: the last commit, by git URL, as each kind of user gets it.

use std::fs;
use std::path::Path;

use crate::python::Environment;
use crate::shell::{Outcome, cargo, command, root, run};

const PYTHON_JOB: &str = "import gllim
model = gllim.TestModel()
_, y = model.simulate(5, noise=0.01, seed=1)
result = gllim.invert(model, y, noise=0.01)
assert result.mean.shape == (5, 4)
print(result)";

pub fn everything() -> Outcome {
    let folder = std::env::temp_dir().join("gllim-install-check");
    fs::create_dir_all(&folder)?;
    let url = format!("file://{}", root().display());
    command_line(&folder, &url)?;
    libraries(&folder, &url)?;
    python_package(&folder, &url)?;
    Ok(fs::remove_dir_all(folder)?)
}

fn command_line(folder: &Path, url: &str) -> Outcome {
    run(cargo("install --force --locked --root . gllim-cli --git")
        .arg(url)
        .current_dir(folder)
        .env("CARGO_TARGET_DIR", folder.join("target")))?;
    run(command(folder.join("bin/gllim"), "demo").current_dir(folder))
}

/// Runs each library's first doc example in a crate that depends on that library alone.
fn libraries(folder: &Path, url: &str) -> Outcome {
    for entry in fs::read_dir(root().join("crates"))? {
        let source = entry?.path();
        let name = source.file_name().unwrap_or_default().to_string_lossy();
        if matches!(&*name, "gllim-cli" | "gllim-py") {
            continue;
        }
        let documentation = fs::read_to_string(source.join("src/lib.rs"))?;
        let example = first_example(&documentation).ok_or(format!("{name} has no example"))?;
        let user = folder.join(format!("uses-{name}"));
        // A failed check leaves a lock file, which would hold this one to its commit.
        let _ = fs::remove_dir_all(&user);
        fs::create_dir_all(user.join("src"))?;
        let manifest = format!(
            "[package]\nname = \"user\"\nedition = \"2024\"\n\n[workspace]\n\n\
             [dependencies]\n{name} = {{ git = \"{url}\" }}\n"
        );
        fs::write(user.join("Cargo.toml"), manifest)?;
        fs::write(user.join("src/main.rs"), example)?;
        run(cargo("run --quiet")
            .current_dir(user)
            .env("CARGO_TARGET_DIR", folder.join("target")))?;
    }
    Ok(())
}

/// The crate documentation's first code block, as a program.
fn first_example(source: &str) -> Option<String> {
    let mut lines = source
        .lines()
        .filter_map(|line| line.strip_prefix("//!"))
        .map(str::trim);
    lines.find(|line| line.starts_with("```"))?;
    let lines = lines.take_while(|line| *line != "```");
    let body: Vec<_> = lines
        .map(|line| line.strip_prefix("# ").unwrap_or(line))
        .collect();
    let body = body.join("\n");
    Some(match body.ends_with(">(())") {
        true => format!("fn main() {{ (|| {{\n{body}\n}})().unwrap() }}"),
        false => format!("fn main() {{\n{body}\n}}"),
    })
}

/// pip builds a wheel from the URL, and a clean environment then gets that wheel alone.
fn python_package(folder: &Path, url: &str) -> Outcome {
    let environment = Environment::create(&folder.join("venv"))?;
    let python = |words| {
        let mut python = environment.python(words);
        python
            .current_dir(folder)
            .env("CARGO_TARGET_DIR", folder.join("target"));
        python
    };
    let source = format!("git+{url}#subdirectory=crates/gllim-py");
    run(python("-m pip wheel --quiet --wheel-dir wheels").arg(source))?;
    run(&mut python(
        "-m pip install --quiet --no-index --find-links wheels gllim",
    ))?;
    run(std::process::Command::new(folder.join(if cfg!(windows) {
        "venv/Scripts/gllim"
    } else {
        "venv/bin/gllim"
    }))
    .arg("demo"))?;
    run(python("-c").arg(PYTHON_JOB))
}
