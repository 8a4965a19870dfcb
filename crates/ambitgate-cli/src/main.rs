use std::process::ExitCode;

// With the unwinder linked in, each start loads one shared library fewer.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "it declares nothing")]
#[link(name = "gcc_eh", kind = "static", modifiers = "+whole-archive")]
unsafe extern "C" {}

fn main() -> ExitCode {
    ambitgate_cli::main(std::env::args_os().collect()).into()
}
