//! The lease that one call is held to.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ambitgate::Result;
use ambitgate::api::Backend;
use ambitgate::check::Check;
use ambitgate::lease::{Access, ActionKind, Grant, LeaseId, Show};

use crate::worktrees;

pub(crate) struct Lease<'a> {
    pub id: LeaseId,
    pub grant: Arc<Grant>,
    /// Whether a sandbox holds this process, and so the agent, to this very lease.
    pub is_enforced: bool,
    cwd: &'a Path,
    worktrees: OnceCell<Vec<PathBuf>>,
}

impl<'a> Lease<'a> {
    pub fn open(backend: &Backend, id: LeaseId, is_enforced: bool, cwd: &'a Path) -> Result<Self> {
        let grant = match backend {
            Backend::Embedded(engine) => ambitgate::lease::grant(engine, id)?,
            remote => remote.call(Show { lease_id: id })?.grant().into(),
        };
        Ok(Self { id, grant, is_enforced, cwd, worktrees: OnceCell::new() })
    }

    pub fn check(&self, kind: ActionKind, text: impl Into<String>) -> Check {
        Check::new(self.id, kind, text)
    }

    /// The workspace's counterpart in each worktree that counts as the workspace.
    pub fn worktrees(&self) -> &[PathBuf] {
        self.worktrees.get_or_init(|| worktrees::copies_of(&self.grant.place().workspace, self.cwd))
    }

    /// The file of the workspace that `path` is a copy of, if it is in a worktree.
    pub fn original(&self, path: &Path) -> Option<PathBuf> {
        let workspace = &self.grant.place().workspace;
        let inside = self.worktrees().iter().filter_map(|copy| path.strip_prefix(copy).ok());
        Some(workspace.join(inside.min_by_key(|rest| rest.as_os_str().len())?))
    }

    /// The path that decides `access` to `path`: itself, or its original. A deny holds for either,
    /// and so does a grant.
    pub fn decisive(&self, access: Access, path: &Path) -> PathBuf {
        let is_denied = |path: &Path| self.grant.check_path_not_denied(path).is_err();
        let decides = |original: &PathBuf| {
            !is_denied(path)
                && (is_denied(original) || self.grant.check_path(access, path).is_err())
        };
        self.original(path).filter(decides).unwrap_or_else(|| path.into())
    }
}
