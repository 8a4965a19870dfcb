//! Puts the functions that a hook call and the start of a run use side by side.
//!
//! They are scattered over tens of megabytes, and each 64 KiB with one in it costs a page fault.

use std::process::{Command, Stdio};
use std::{env, fs, io};

/// `scripts/order_functions.py` writes it. A name that is out of date costs only its share.
const LIST: &str = "src/hot-functions.txt";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={LIST}");
    if variable("PROFILE") != "release" || variable("CARGO_CFG_TARGET_OS") != "linux" {
        return Ok(());
    }
    let sections = |name| format!("*(.text.{name} .text.unlikely.{name})\n");
    let sections = String::from_iter(fs::read_to_string(LIST)?.lines().map(sections));
    let script = variable("OUT_DIR") + "/hot.ld";
    fs::write(
        &script,
        format!("SECTIONS {{ .text.hot : {{\n{sections}}} }} INSERT BEFORE .text;"),
    )?;
    let argument = format!("-T{script}");
    if linker_takes(&argument)? {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
    Ok(())
}

/// GNU ld and LLD can add to their default layout. Others, such as gold and mold, cannot.
fn linker_takes(argument: &str) -> io::Result<bool> {
    let folder = variable("OUT_DIR");
    let source = format!("{folder}/probe.rs");
    fs::write(&source, "fn main() {}")?;
    let status = Command::new(variable("RUSTC"))
        .args([&source, "--out-dir", &folder, "--target", &variable("TARGET")])
        .arg(format!("-Clink-arg={argument}"))
        .args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")))
        .args(variable("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f'))
        .stdout(Stdio::null())
        .status()?;
    Ok(status.success())
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}
