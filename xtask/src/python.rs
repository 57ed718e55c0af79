//! Virtual environments, and the Python package as the workspace builds it.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::shell::{Outcome, command, root, run, target};

const PACKAGE_PARENT: &str = "crates/gllim-py/python";

pub struct Environment(PathBuf);

impl Environment {
    pub fn create(folder: &Path) -> Outcome<Self> {
        let python = std::env::var_os("PYTHON").unwrap_or("python3".into());
        run(command(python, "-m venv --clear").arg(folder))?;
        Ok(Self(folder.to_owned()))
    }

    /// The environment for tests and lint.
    pub fn for_development() -> Outcome<Self> {
        Self::cached("venv", "xtask/requirements.txt")
    }

    /// An environment under `target/`, made again whenever its requirements change.
    pub fn cached(name: &str, requirements: &str) -> Outcome<Self> {
        let folder = target().join(name);
        let stamp = folder.join("requirements.txt");
        let wanted = fs::read(root().join(requirements))?;
        if fs::read(&stamp).is_ok_and(|installed| installed == wanted) {
            return Ok(Self(folder));
        }
        let environment = Self::create(&folder)?;
        run(environment
            .python("-m pip install --quiet -r")
            .arg(requirements))?;
        fs::write(stamp, wanted)?;
        Ok(environment)
    }

    pub fn python(&self, words: &str) -> Command {
        let scripts = if cfg!(windows) { "Scripts" } else { "bin" };
        command(self.0.join(scripts).join("python"), words)
    }

    /// Python that imports `gllim` from the source tree, with the last release build's extension.
    ///
    /// Going through maturin would compile every crate a second time, with other features.
    pub fn python_with_gllim(&self, words: &str) -> Outcome<Command> {
        let built = target().join(format!("release/{DLL_PREFIX}gllim_native{DLL_SUFFIX}"));
        let suffix = if cfg!(windows) { "pyd" } else { "abi3.so" };
        let parent = root().join(PACKAGE_PARENT);
        let module = parent.join(format!("gllim/_native.{suffix}"));
        // Writing over a library that another process has loaded would crash that process.
        let staged = module.with_extension("new.so");
        fs::copy(built, &staged)?;
        fs::rename(staged, module)?;
        let mut python = self.python(words);
        python.env("PYTHONPATH", parent);
        Ok(python)
    }
}
