//! The `kermes-server` command.

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    kermes_server::main(std::env::args_os().skip(1)).into()
}
