//! Data and programs from outside the repository, and what happens when they are absent.

use std::env;
use std::fs::File;
use std::io::Write as _;
use std::path::{Path, PathBuf};

/// The root of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

/// Outside data, read in place: `shared("conformance/cosign")`. `None` is a reported skip.
pub fn shared(path: &str) -> Option<PathBuf> {
    find("AMBITGATE_TEST_SHARED", "../shared", path)
}

/// A program that `scripts/install` put in place: `tool("cosign3/bin/cosign")`. `None` is a
/// reported skip.
pub fn tool(path: &str) -> Option<PathBuf> {
    find("AMBITGATE_TEST_TOOLS", ".tools", path)
}

fn find(variable: &str, default: &str, path: &str) -> Option<PathBuf> {
    let root = env::var_os(variable).map_or_else(|| repository().join(default), PathBuf::from);
    let found = root.join(path);
    if !found.exists() {
        skip(&format!("{default}/{path} is absent"));
        return None;
    }
    Some(found)
}

/// Reports that the running test cannot do its work. `scripts/test` lists these, and judges them.
pub fn skip(reason: &str) {
    let line = format!("{}: {reason}\n", std::thread::current().name().unwrap_or("a test"));
    eprint!("skipped {line}");
    if let Some(list) = env::var_os("AMBITGATE_TEST_SKIPS") {
        File::options().append(true).open(list).unwrap().write_all(line.as_bytes()).unwrap();
    }
}
