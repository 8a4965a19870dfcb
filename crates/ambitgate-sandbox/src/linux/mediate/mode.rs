//! Which opens can be left to the kernel: those that it decides exactly as the lease would.
//!
//! The kernel reports no denial, so it gets only a kind of open that the lease never denies.

use std::path::Path;

use ambitgate_core::lease::{Access, Below};
use ambitgate_core::text::quote;

use super::inherited::Inherited;
use super::rules::Rules;
use crate::ReadMode;
use crate::linux::view::{Commands, mounts};

impl Rules<'_> {
    pub fn read_mode(&self, commands: &Commands, inherited: &Inherited) -> ReadMode {
        if let Some(reason) = self.reason_to_trap_directories() {
            return ReadMode::Trapped { reason };
        }
        match self.reason_to_trap_files(commands, inherited) {
            Some(reason) => ReadMode::Directories { reason },
            None => ReadMode::Direct,
        }
    }

    fn reason_to_trap_directories(&self) -> Option<String> {
        if self.reporter.wants_use() {
            return Some("`learn` notes each use".into());
        }
        if self.grant.allowed(Access::Read).root().below() != Below::Everything {
            return Some("the lease does not read `**`".into());
        }
        let is_dotenv = |entry: &str| {
            let name = entry.rsplit('/').next().unwrap_or(entry);
            name.starts_with(".env") && !entry.contains(['{', '}'])
        };
        if let Some(entry) = self.grant.workspace_denies().find(|entry| !is_dotenv(entry)) {
            return Some(format!("{} in deny.paths may name a directory", quote(entry)));
        }
        if let Some(entry) = self.secrets().find(|entry| !is_dotenv(entry)) {
            return Some(format!("{} in deny.secrets may name a directory", quote(entry)));
        }
        let hides = |tree: &&Path| {
            self.view.has_secret_directory_in(tree)
                || self.grant.outer_denies_below(tree) != Below::Nothing
                || self.folded.outer_denies_below(tree) != Below::Nothing
        };
        self.view.shown().find(hides).map(holds_denied)
    }

    fn reason_to_trap_files(&self, commands: &Commands, inherited: &Inherited) -> Option<String> {
        if let Some(entry) = self.grant.workspace_denies().next() {
            return Some(format!("deny.paths has {}", quote(entry)));
        }
        if let Some(entry) = self.secrets().next() {
            return Some(format!("deny.secrets has {}", quote(entry)));
        }
        if let Some(tree) = self.view.shown().find(|tree| self.view.has_secret_in(tree)) {
            return Some(holds_denied(tree));
        }
        let program = commands.denied().next().filter(|_| self.view.runs_workspace_programs());
        if let Some((_, name)) = program {
            return Some(format!("deny.commands has {}, and a copy could run", quote(name)));
        }
        if let Some(path) = self.protected.lock().files.denied_with_twin() {
            return Some(format!("{} has a second hard link", quote(&path.to_string_lossy())));
        }
        if !inherited.can_be_shielded() {
            return Some("a standard stream is a socket, or an output is a named pipe".into());
        }
        mounts::has_other_proc().then(|| "another /proc is mounted in sight".into())
    }

    fn secrets(&self) -> impl Iterator<Item = &str> {
        self.grant.policy().deny.secrets.iter().flatten().map(|entry| &**entry)
    }
}

fn holds_denied(tree: &Path) -> String {
    format!("{} is visible, and something in it is denied", quote(&tree.to_string_lossy()))
}
