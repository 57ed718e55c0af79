//! The `gllim` program. The Python package installs the same command.

use std::process::ExitCode;

use gllim_cli::{Invocation, conclude};

fn main() -> ExitCode {
    let invocation = match Invocation::parse(std::env::args_os()) {
        Ok(invocation) => invocation,
        Err(code) => return code.into(),
    };
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(invocation.threads().unwrap_or(0))
        .use_current_thread()
        .build();
    conclude(match pool {
        Ok(pool) => pool.install(|| invocation.run(None, None, None)),
        Err(error) => Err(error.into()),
    })
    .into()
}
