use std::process::ExitCode;

fn main() -> ExitCode {
    ambitgate_cli::main(std::env::args_os().collect()).into()
}
