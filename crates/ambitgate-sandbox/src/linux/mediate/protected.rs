//! The protected files as one command meets them. A repository that it makes is its own, and is
//! reported.

use std::path::Path;

use ambitgate_core::lease::protected::{Change, Effect, FileKind};
use ambitgate_core::lease::{Denial, Grant};
use rustix::fs::FileType;

use super::report::Reporter;
use crate::linux::view::{Area, View};
use crate::protected::Worktrees;
use crate::{Event, OutsideTargets, ProtectedFiles};

const MAX_NEW_REPOSITORIES: usize = 10_000;

#[derive(Debug)]
pub struct Protected {
    pub(super) files: ProtectedFiles,
    pub(super) worktrees: Worktrees,
    reported: usize,
}

impl Protected {
    /// Looks at the host's file system, so it comes before the new root is entered.
    pub fn new(grant: &Grant, view: &View, outside: OutsideTargets) -> Self {
        let mut files = ProtectedFiles::knowing(grant.place(), outside);
        files.find_links_outside(grant);
        let workspace = &grant.place().workspace;
        let linked = view.areas().find(|(_, area)| *area == Area::Repository);
        let git = linked.map_or_else(|| workspace.join(".git"), |(path, _)| path.into());
        Self { files, worktrees: Worktrees::new(workspace, &git), reported: 0 }
    }

    pub fn check(
        &mut self,
        change: Change,
        grant: &Grant,
        reporter: &Reporter,
    ) -> Result<(), Denial> {
        match self.files.effect(change) {
            Effect::Harmless => Ok(()),
            // One that cannot be named to the user is not made.
            Effect::Begins(git)
                if self.reported < MAX_NEW_REPOSITORIES && git.to_str().is_some() =>
            {
                reporter.send(&Event::NewRepository(git.to_string_lossy().into_owned()));
                self.reported += 1;
                self.files.note_new(git);
                // The same name may be protected for another reason.
                self.check(change, grant, reporter)
            }
            Effect::Begins(_) | Effect::Protected => grant.check_protected(change.path),
        }
    }
}

/// Making or changing an entry of this kind.
pub fn writing(path: &Path, kind: FileType) -> Change<'_> {
    let kind = match kind {
        FileType::Directory => FileKind::Directory,
        FileType::Symlink => FileKind::Link,
        _ => FileKind::File,
    };
    Change { path, kind, removes: false }
}

pub fn removing(path: &Path, kind: FileType) -> Change<'_> {
    Change { removes: true, ..writing(path, kind) }
}
