//! Programs that are named by their path, and whether a lease runs programs of its own.

use std::path::Path;

use super::Grant;
use crate::lease::{Access, Denial, Reason, Verdict};

/// Where a program named by its path is the command of that name. Only root writes there.
const SYSTEM_DIRECTORIES: [&str; 6] =
    ["/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/usr/local/sbin"];

/// Where tools put what they build or fetch. The last holds a sandbox's home and caches.
const SCRATCH: [&str; 5] = ["/tmp", "/var/tmp", "/dev/shm", "~/.cache", "/run/ambitgate"];

/// Where the system's dynamic loader is, which installers run to learn the C library's version.
const LIBRARIES: [&str; 4] = ["/lib", "/lib64", "/usr/lib", "/usr/lib64"];

impl Grant {
    /// Whether the lease holds an interpreter or a compiler, and so can run any code.
    ///
    /// One that waits for an approval does not count, since a person judges each use of it.
    pub fn runs_any_code(&self) -> bool {
        *self.compiled.runs_any_code.get_or_init(|| {
            self.commands().any(|name| self.is_interpreter(name) && !self.needs_approval(name))
        })
    }

    /// Whether the policy's `sandbox.interpreters` has this name, or has it without its version.
    pub fn is_interpreter(&self, name: &str) -> bool {
        let bare = name.trim_end_matches(|it| matches!(it, '0'..='9' | '.' | '-'));
        let mut listed = self.policy.sandbox.interpreters.iter().flatten();
        listed.any(|entry| [name, bare].contains(&entry.as_str()))
    }

    /// `/tmp/git` gets nothing from a grant of `git`, but a deny of `git` holds anywhere.
    pub(super) fn decide_program(&self, path: &Path) -> Verdict {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let granted = if in_system_directory(path) {
            self.check_command(&name)
        } else {
            self.check_not_denied(&name).and_then(|()| self.check_place(path))
        };
        self.unless_approval(&name, granted)
    }

    fn check_place(&self, program: &Path) -> Result<(), Denial> {
        if !self.runs_any_code() {
            self.check_executable(program)
        } else if program.starts_with(&self.place.workspace) {
            self.check_path(Access::Read, program)
        } else if is_loader(program) || self.is_in_own_directory(program) {
            self.check_path_not_denied(program)
        } else {
            Err(Reason::ProgramNotTrusted.into())
        }
    }

    fn is_in_own_directory(&self, program: &Path) -> bool {
        let in_home = self.place.user_home.as_ref().and_then(|it| program.strip_prefix(it).ok());
        let shown = self.policy.sandbox.read_only.iter().map(String::as_str);
        SCRATCH.into_iter().chain(shown).any(|top| match Path::new(top).strip_prefix("~") {
            Ok(top) => in_home.is_some_and(|program| program.starts_with(top)),
            Err(_) => program.starts_with(top),
        })
    }
}

pub(in crate::lease) fn in_system_directory(program: &Path) -> bool {
    SYSTEM_DIRECTORIES.iter().any(|directory| program.parent() == Some(directory.as_ref()))
}

fn is_loader(program: &Path) -> bool {
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with("ld-")
        && name.contains(".so")
        && LIBRARIES.iter().any(|top| program.starts_with(top))
}
