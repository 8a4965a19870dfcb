//! What earlier builds left in the workspace.
//!
//! A build tool skips what is up to date, so a run beside such output does not show all that the
//! same command needs on a clean tree.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::Path;

use ambitgate::lease::CommandName;
use ignore::{DirEntry, WalkBuilder};

const C_TOOLS: [&str; 14] = [
    "ar", "as", "c++", "cc", "clang", "cp", "g++", "gcc", "ld", "ln", "mkdir", "ranlib", "rm", "sh",
];

/// Each tool that skips work, with the commands that it may start when it has work to do.
const BUILD_TOOLS: [(&str, &[&str]); 7] = [
    ("cargo", &["ar", "as", "cc", "ld", "rustc"]),
    ("cmake", &C_TOOLS),
    ("gradle", &[]),
    ("make", &C_TOOLS),
    ("mvn", &[]),
    ("ninja", &C_TOOLS),
    ("tsc", &[]),
];

/// These are installed, and no build makes them.
const DEPENDENCIES: [&str; 3] = ["node_modules", "vendor", "venv"];

/// The outermost paths that git ignores, and each `target`. Hidden ones are mostly settings.
#[derive(Debug, Default)]
pub struct Outputs {
    pub(super) files: BTreeSet<String>,
    pub(super) directories: BTreeSet<String>,
}

impl Outputs {
    /// Call it before the run.
    pub fn find(workspace: &Path) -> Self {
        let mut walk = WalkBuilder::new(workspace);
        walk.require_git(false).ignore(false).filter_entry(|entry| {
            let name = entry.file_name();
            name != "target" && DEPENDENCIES.iter().all(|it| name != *it)
        });
        let walked = Vec::from_iter(walk.build().flatten());
        let sources: HashSet<_> = walked.iter().map(|it| it.path().as_os_str()).collect();
        let is_directory =
            |it: &&DirEntry| it.depth() == 0 || it.file_type().is_some_and(|kind| kind.is_dir());
        let directories = walked.iter().filter(is_directory).map(DirEntry::path);
        let mut outputs = Self::default();
        for entry in directories.flat_map(fs::read_dir).flatten().flatten() {
            let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
            if sources.contains(path.as_os_str())
                || name.starts_with('.')
                || DEPENDENCIES.contains(&&*name)
            {
                continue;
            }
            let relative = path.strip_prefix(workspace).ok().and_then(Path::to_str);
            let list = if path.is_dir() { &mut outputs.directories } else { &mut outputs.files };
            list.extend(relative.map(String::from));
        }
        outputs
    }

    /// What the build tools among `used` may have left unstarted. `None` if none can have skipped.
    pub(super) fn skipped(&self, used: &[CommandName]) -> Option<Vec<&'static str>> {
        let tools =
            BUILD_TOOLS.iter().filter(|(tool, _)| used.iter().any(|it| it.as_str() == *tool));
        let tools = Vec::from_iter(tools.map(|(_, commands)| *commands));
        let is_clean = self.files.is_empty() && self.directories.is_empty();
        (!is_clean && !tools.is_empty()).then(|| tools.concat())
    }
}
