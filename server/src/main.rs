//! The `kermes-server` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    kermes_server::main(std::env::args_os().skip(1)).into()
}
