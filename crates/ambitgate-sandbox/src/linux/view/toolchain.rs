//! What a program needs beside its own file, by the way that common tools are installed.

use std::fs;
use std::path::{Path, PathBuf};

use ambitgate_core::text;

use super::package;
use crate::linux::paths::{entries, is_within};

/// What is shown of an installation such as `/opt/node` or a conda environment.
const PARTS: [&str; 17] = [
    "bin",
    "boot",
    "conf",
    "include",
    "jmods",
    "lib",
    "lib64",
    "libexec",
    "pkg",
    "pyvenv.cfg",
    "release",
    "share",
    "src",
    "ssl",
    "VERSION",
    "go.env",
    "x86_64-conda-linux-gnu",
];

/// Where a command keeps the programs that are part of it, under its installation.
const HELPERS: [(&[&str], &[&str]); 5] = [
    (&["git"], &["libexec/git-core", "lib/git-core"]),
    (&["cc", "c++", "cpp", "gcc", "g++", "gfortran"], &["libexec/gcc", "lib/gcc"]),
    (&["rustc"], &["lib/rustlib"]),
    (&["go"], &["pkg/tool"]),
    (&["java"], &["lib/jspawnhelper"]),
];

/// Version managers whose shims are shell scripts, and the word in their settings' names.
const MANAGERS: [(&str, &str); 3] = [("pyenv", "python"), ("rbenv", "ruby"), ("nodenv", "node")];

/// What must be visible for the program at `real`, a resolved path outside the system's own.
pub fn trees(real: &Path, user_home: Option<&Path>, workspace: &Path) -> Vec<PathBuf> {
    if let Some(modules) = package::modules(real) {
        return vec![modules.into()];
    }
    let parts: &[&str] = match installation(real) {
        // A home, or a directory above the project, holds much that is no part of any program.
        Some(top) if is_within(workspace, top) => &[],
        Some(top) if user_home.is_some_and(|home| is_within(home, top)) => &[],
        Some(top) if top.ends_with(".local") => &["lib"],
        Some(top) if top.join("lib").is_dir() || top.join("libexec").is_dir() => &PARTS,
        _ => &[],
    };
    let top = installation(real).unwrap_or(real);
    let is_real = |path: &PathBuf| path.symlink_metadata().is_ok_and(|found| !found.is_symlink());
    parts.iter().map(|part| top.join(part)).filter(is_real).chain([real.into()]).collect()
}

/// The directories of programs that count as part of the command `name`, such as git's own.
pub fn helpers(name: &str, real: &Path) -> Vec<PathBuf> {
    let Some(top) = installation(real) else { return Vec::new() };
    // `gcc-12` and `aarch64-linux-gnu-gcc` are gcc.
    let family = name.split('-').find(|word| ["gcc", "g++"].contains(word)).unwrap_or(name);
    let listed = HELPERS.iter().filter(|(names, _)| names.contains(&family));
    let listed = listed.flat_map(|(_, directories)| directories.iter().map(|path| top.join(path)));
    listed.chain([top.join("libexec").join(name)]).filter(|path| path.exists()).collect()
}

fn installation(real: &Path) -> Option<&Path> {
    real.parent().filter(|parent| parent.ends_with("bin") || parent.ends_with("sbin"))?.parent()
}

/// The directories that a version manager's shims would run from, or else `directory` itself.
///
/// A shim would need a shell and a dozen more commands granted before it reached the program.
pub fn behind_shims(directory: PathBuf, workspace: &Path) -> Vec<PathBuf> {
    let root = directory.parent().filter(|_| directory.ends_with("shims"));
    let manager = |root: &Path| {
        let name = root.file_name()?.to_str()?.trim_start_matches('.');
        MANAGERS.into_iter().find(|(manager, _)| *manager == name)
    };
    let Some((root, (manager, language))) = root.zip(root.and_then(manager)) else {
        return vec![directory];
    };
    let files = workspace.ancestors().map(|folder| folder.join(format!(".{language}-version")));
    let is_small = |file: &PathBuf| file.metadata().is_ok_and(|it| it.is_file() && it.len() < 4096);
    let chosen = std::env::var(format!("{}_VERSION", manager.to_uppercase())).ok().or_else(|| {
        let saved = fs::read(files.chain([root.join("version")]).find(is_small)?).ok()?;
        Some(text::decode(&saved).ok()?.into_owned())
    });
    let installed: Vec<PathBuf> = entries(&root.join("versions")).collect();
    let versions = chosen.iter().flat_map(|text| text.split([':', ' ', '\t', '\r', '\n']));
    versions.filter_map(|version| Some(newest(&installed, version)?.join("bin"))).collect()
}

/// `3.11` names the newest `3.11.x`. Only an installed version's name can match, never a path.
fn newest<'a>(installed: &'a [PathBuf], wanted: &str) -> Option<&'a PathBuf> {
    let rank = |path: &'a PathBuf| {
        let rest = path.file_name()?.to_str()?.strip_prefix(wanted)?;
        let numbers = rest.split('.').skip(1).map(|number| number.parse::<u32>().ok());
        let numbers: Vec<u32> = numbers.collect::<Option<_>>()?;
        (rest.is_empty() || rest.starts_with('.')).then_some(((rest.is_empty(), numbers), path))
    };
    installed.iter().filter_map(rank).max().map(|(_, path)| path)
}

/// Rustup's directory, if `program` is one of its proxies.
pub fn rustup_home(program: &Path, user_home: Option<&Path>) -> Option<PathBuf> {
    use std::os::unix::fs::MetadataExt;
    let inode = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
    if inode(&program.with_file_name("rustup"))? != inode(program)? {
        return None;
    }
    let home = std::env::var_os("RUSTUP_HOME").map(PathBuf::from);
    home.or_else(|| Some(user_home?.join(".rustup"))).filter(|home| home.is_absolute())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_an_installed_name_or_the_newest_that_it_begins() {
        let installed = ["3.1.4", "3.11.7", "3.11.10", "3.12", "3.12.1"].map(PathBuf::from);
        let newest = |wanted| newest(&installed, wanted).map(|path| path.to_str().unwrap());
        assert_eq!(newest("3.11"), Some("3.11.10"));
        assert_eq!(newest("3.1"), Some("3.1.4"));
        assert_eq!(newest("3.12"), Some("3.12"));
        assert_eq!([newest("system"), newest(""), newest("../../work")], [None; 3]);
    }
}
