//! The `PATH` on which granted names are resolved.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::io::Errno;

use super::toolchain;
use crate::linux::paths::{is_program, is_within, read_link, resolve};
use crate::linux::spawn::LIBRARY_PATH;

/// Searched after the user's own directories, as scripts name programs there outright.
const STANDARD: [&str; 6] =
    ["/usr/local/bin", "/usr/bin", "/bin", "/usr/local/sbin", "/usr/sbin", "/sbin"];

/// The directories of a `PATH` that an agent in this workspace cannot write.
#[derive(Debug)]
pub struct SearchPath {
    /// In order, with symbolic links resolved.
    trusted: Vec<PathBuf>,
    /// The same with the workspace's own, such as an activated `.venv/bin`, left in their places.
    all: Vec<PathBuf>,
    workspace: PathBuf,
}

impl SearchPath {
    pub fn new(path: &OsStr, workspace: &Path) -> Self {
        let mut search = Self { trusted: Vec::new(), all: Vec::new(), workspace: workspace.into() };
        let listed = env::split_paths(path).filter(|directory| directory.is_absolute());
        for directory in listed.chain(STANDARD.map(PathBuf::from)) {
            if is_within(&directory, workspace) {
                search.all.push(directory);
                continue;
            }
            for directory in toolchain::behind_shims(directory, workspace) {
                if let Some(real) = follow(&directory, workspace, &mut Vec::new())
                    && !search.trusted.contains(&real)
                {
                    search.all.push(real.clone());
                    search.trusted.push(real);
                }
            }
        }
        search
    }

    /// The program that `name` stands for, safe to run outside a sandbox.
    pub fn find(&self, name: &str) -> Option<PathBuf> {
        self.programs(name).find(|path| follow(path, &self.workspace, &mut Vec::new()).is_some())
    }

    /// Prepares to run a program outside a sandbox, with no program or library from the workspace.
    pub(super) fn command(&self, program: &Path) -> Command {
        let libraries = env::var_os(LIBRARY_PATH).unwrap_or_default();
        let libraries = env::split_paths(&libraries)
            .filter(|directory| directory.is_absolute())
            .filter_map(|directory| follow(&directory, &self.workspace, &mut Vec::new()));
        let mut command = Command::new(program);
        command
            .env("PATH", env::join_paths(&self.trusted).unwrap_or_else(|_| "/usr/bin:/bin".into()))
            .env(LIBRARY_PATH, env::join_paths(libraries).unwrap_or_default())
            .env_remove("LD_AUDIT")
            .env_remove("LD_PRELOAD");
        command
    }

    /// Every executable file of this name, in order.
    pub(super) fn programs(&self, name: &str) -> impl Iterator<Item = PathBuf> {
        let paths = self.trusted.iter().map(move |directory| directory.join(name));
        paths.filter(|path| is_program(path))
    }

    /// The name of everything in the directories.
    pub(super) fn names(&self) -> impl Iterator<Item = String> {
        let listed = self.trusted.iter().filter_map(|directory| directory.read_dir().ok());
        listed.flatten().filter_map(|entry| entry.ok()?.file_name().into_string().ok())
    }

    pub(super) fn has(&self, directory: &Path) -> bool {
        let mut known = self.trusted.iter().map(PathBuf::as_path).chain(STANDARD.map(Path::new));
        known.any(|known| known == directory)
    }

    pub(super) fn directories(&self) -> impl Iterator<Item = &Path> {
        self.all.iter().map(PathBuf::as_path)
    }
}

/// Resolves `path` and notes the links on the way. `None` if the way leads through the workspace,
/// where an agent could have laid it.
pub(super) fn follow(
    path: &Path,
    workspace: &Path,
    links: &mut Vec<(PathBuf, PathBuf)>,
) -> Option<PathBuf> {
    let mut met = Vec::new();
    let real = resolve(path, |path, _| {
        if is_within(path, workspace) {
            return Err(Errno::ACCESS);
        }
        let target = read_link(path)?;
        met.extend(target.clone().map(|target| (path.to_owned(), target)));
        Ok(target)
    });
    let real = real.ok()?;
    links.append(&mut met);
    Some(real)
}
