//! What comes with a command's grant: the rest of its package, and its subcommands.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::IgnoredAny;

/// Commands that run `NAME-WORD` from the `PATH` for `NAME WORD`.
const EXTENSIBLE: [&str; 3] = ["cargo", "git", "kubectl"];

/// The programs behind subcommands that are named in another way.
const COMPANIONS: [(&str, &[&str]); 2] =
    [("cargo", &["clippy-driver", "rustfmt"]), ("go", &["gofmt"])];

/// Commands that are also installed under each minor version, all of which uv and tox try.
const VERSIONED: [&str; 2] = ["pip3", "python3"];

/// What build tools keep in `node_modules` of a project's own sources and settings.
const BUILD_CACHES: [&str; 3] = [".cache", ".vite", ".vite-temp"];

const MAX_DESCRIPTION_BYTES: u64 = 1 << 20;

pub fn has_subcommands(command: &str) -> bool {
    EXTENSIBLE.contains(&command)
        || VERSIONED.contains(&command)
        || COMPANIONS.iter().any(|(name, _)| *name == command)
}

pub fn is_subcommand(command: &str, program: &str) -> bool {
    let rest = program.strip_prefix(command).unwrap_or_default();
    let is_version = rest.strip_prefix('.').is_some_and(|minor| minor.parse::<u8>().is_ok());
    (rest.starts_with('-') && EXTENSIBLE.contains(&command))
        || (is_version && VERSIONED.contains(&command))
        || COMPANIONS.iter().any(|(name, others)| *name == command && others.contains(&program))
}

/// The directories of the package that the command `name`, at the resolved path `real`, is from.
pub fn directories(name: &str, real: &Path) -> Vec<PathBuf> {
    if let Some(package) = node_package(real) {
        return dependencies(package).into_iter().chain([package.into()]).collect();
    }
    let Some(parent) = real.parent() else { return Vec::new() };
    if parent.ends_with("bin") || parent.ends_with("sbin") {
        // Debian's `/usr/bin/chromium` is a script that starts `/usr/lib/chromium/chromium`.
        let private = ["lib", "lib64", "share"].map(|part| parent.with_file_name(part).join(name));
        return private.into_iter().filter(|path| path.is_dir()).collect();
    }
    // As `/opt/google/chrome/google-chrome`. Elsewhere such a folder could be somebody's work.
    let is_installed = ["/opt", "/usr"].iter().any(|top| parent.starts_with(top));
    let is_named_for_it = name.split('-').chain([name]).any(|word| parent.ends_with(word));
    (is_installed && is_named_for_it).then(|| parent.into()).into_iter().collect()
}

/// What a file of an npm package can load: all of `node_modules`, to which its dependencies are
/// hoisted. A package that is installed globally holds its own.
pub fn modules(real: &Path) -> Option<&Path> {
    let package = real.ancestors().filter(|path| is_in_modules(path)).last()?;
    let modules = package.parent()?;
    Some(if modules.ends_with("lib/node_modules") { package } else { modules })
}

/// Where Node.js finds the dependencies of a workspace that is one package of a larger project.
pub fn hoisted_above(workspace: &Path) -> impl Iterator<Item = PathBuf> {
    let projects = workspace.ancestors().skip(1).filter(|top| top.join("package.json").is_file());
    let is_directory = |path: &PathBuf| path.symlink_metadata().is_ok_and(|found| found.is_dir());
    projects.map(|top| top.join("node_modules")).filter(is_directory)
}

/// What stays hidden in a visible `tree`.
pub fn build_caches(tree: &Path) -> impl Iterator<Item = PathBuf> {
    BUILD_CACHES.iter().filter(|_| tree.ends_with("node_modules")).map(|name| tree.join(name))
}

/// The innermost npm package that holds `real`.
fn node_package(real: &Path) -> Option<&Path> {
    let is_scope = |path: &Path| {
        is_in_modules(path)
            && path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"@"))
    };
    real.ancestors().find(|path| is_in_modules(path) || path.parent().is_some_and(is_scope))
}

fn is_in_modules(path: &Path) -> bool {
    path.parent().is_some_and(|parent| parent.ends_with("node_modules"))
}

/// The optional dependencies of a package, which is how npm ships a binary for each platform.
fn dependencies(package: &Path) -> Vec<PathBuf> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Description {
        optional_dependencies: BTreeMap<String, IgnoredAny>,
    }
    let file = package.join("package.json");
    let is_small = file.metadata().is_ok_and(|it| it.is_file() && it.len() < MAX_DESCRIPTION_BYTES);
    let text = is_small.then(|| std::fs::read(file).ok()).flatten().unwrap_or_default();
    let Ok(description) = serde_json::from_slice::<Description>(&text) else { return Vec::new() };
    let find = |name: String| {
        let mut places = package.ancestors().map(|top| top.join("node_modules").join(&name));
        let found = places.find_map(|path| path.canonicalize().ok())?;
        let is_beside = modules(package).is_some_and(|modules| found.starts_with(modules));
        (is_beside && node_package(&found) == Some(&found)).then_some(found)
    };
    description.optional_dependencies.into_keys().filter_map(find).collect()
}
