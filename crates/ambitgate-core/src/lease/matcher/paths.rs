//! Paths: allowed inside the workspace, denied inside it or under the user's home.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Below, Globs, Grant, Position, glob};
use crate::lease::{Access, AllowPath, Denial, List, Reason, Rule};

/// What a lease's globs are relative to. It is fixed when the root of a tree is issued, and each
/// path is absolute, with symbolic links resolved.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Place {
    pub workspace: PathBuf,
    /// What `~` stands for.
    pub user_home: Option<PathBuf>,
    /// The issuer's keys and journal, which no lease reaches even inside its workspace.
    pub issuer_home: Option<PathBuf>,
    /// Names under `~` that are denied and lead into the workspace, each with where it leads. A
    /// child adds those of its own denies.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub links: BTreeMap<PathBuf, PathBuf>,
    /// The manifests that this lease and its ancestors were issued from, and each link on the way
    /// to one. They are protected files.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub protected: BTreeSet<PathBuf>,
}

impl Place {
    /// Whether a child of a lease at `parent` can be here.
    pub fn inherits(&self, parent: &Self) -> bool {
        let keeps = |(name, target)| self.links.get(name) == Some(target);
        let (links, protected) = (parent.links.clone(), parent.protected.clone());
        parent.links.iter().all(keeps)
            && self.protected.is_superset(&protected)
            && *parent == Self { links, protected, ..self.clone() }
    }
}

impl Grant {
    /// Judges an absolute path whose symbolic links are resolved.
    pub fn check_path(&self, access: Access, path: &Path) -> Result<(), Denial> {
        let relative = self.in_workspace(path);
        self.check_denies(path, relative)?;
        let relative = relative.ok_or(Reason::PathOutsideWorkspace)?;
        if self.allowed(access).at(relative).matched().is_some() {
            return Ok(());
        }
        let list = if access == Access::Read { List::ReadPaths } else { List::WritePaths };
        Err(lacking(Reason::PathNotGranted, list, relative))
    }

    /// The deny half of [`check_path`](Self::check_path), which also holds outside the workspace.
    pub fn check_path_not_denied(&self, path: &Path) -> Result<(), Denial> {
        self.check_denies(path, self.in_workspace(path))
    }

    fn check_denies(&self, path: &Path, relative: Option<&Path>) -> Result<(), Denial> {
        if !path.is_absolute() || path.components().any(|part| part == Component::ParentDir) {
            return Err(Reason::MalformedRequest.into());
        }
        let mut protected = self.place.issuer_home.iter().chain(self.credential_files());
        if protected.any(|protected| path.starts_with(protected)) {
            return Err(Reason::PathProtected.into());
        }
        let denied = |entry| Err(Denial::by(Reason::PathDenied, List::DenyPaths, entry));
        if let Some(relative) = relative
            && let Some(entry) = self.denied_in_workspace().at(relative).matched()
        {
            return denied(entry.to_owned());
        }
        if let Some(entry) = self.names_in_home(path).find_map(|position| position.matched()) {
            return denied(format!("~{entry}"));
        }
        let secret = relative.and_then(|relative| {
            let entry = self.secrets().at(relative).matched()?;
            self.templates().at(relative).matched().is_none().then_some(entry)
        });
        secret.map_or(Ok(()), |it| Err(Denial::by(Reason::PathDenied, List::DenySecrets, it)))
    }

    /// Judges a change to a protected file, which only `sandbox.unprotected` allows.
    pub fn check_protected(&self, path: &Path) -> Result<(), Denial> {
        let lifted = || Globs::allowing(globs(Some(&self.policy.sandbox.unprotected)));
        let relative = self.in_workspace(path).ok_or(Reason::PathProtected)?;
        let entry = self.compiled.unprotected.get_or_init(lifted).at(relative).matched();
        entry.map(drop).ok_or(Reason::PathProtected.into())
    }

    /// How much under an absolute directory is allowed and not denied, whatever files exist.
    pub fn allowed_below(&self, access: Access, directory: &Path) -> Below {
        let allowed = below(self.allowed(access), &self.place.workspace, directory);
        match self.denied_below(directory) {
            Below::Nothing => allowed,
            Below::Some => allowed.min(Below::Some),
            Below::Everything => Below::Nothing,
        }
    }

    /// How much under an absolute directory is denied, whatever files exist.
    pub fn denied_below(&self, directory: &Path) -> Below {
        let workspace = &self.place.workspace;
        let in_workspace = below(self.denied_in_workspace(), workspace, directory);
        let secrets = below(self.secrets(), workspace, directory).min(Below::Some);
        self.outer_denies_below(directory).max(in_workspace).max(secrets)
    }

    /// As [`denied_below`](Self::denied_below), less what the workspace's own globs add.
    pub fn outer_denies_below(&self, directory: &Path) -> Below {
        if self.check_path_not_denied(directory).is_err() {
            return Below::Everything;
        }
        let Place { user_home, issuer_home, links, .. } = &self.place;
        let in_home = user_home.iter().map(|home| below(self.denied_in_home(), home, directory));
        let in_home = in_home.chain(self.names_in_home(directory).map(|name| name.below()));
        let protected = issuer_home.iter().chain(links.values()).chain(self.credential_files());
        let protected = protected.filter(|path| path.starts_with(directory));
        in_home.chain(protected.map(|_| Below::Some)).fold(Below::Nothing, Below::max)
    }

    /// `allow.read_paths` or `allow.write_paths`, relative to the workspace.
    pub fn allowed(&self, access: Access) -> &Globs {
        let (compiled, entries) = match access {
            Access::Read => (&self.compiled.readable, &self.manifest.allow.read_paths),
            Access::Write => (&self.compiled.writable, &self.manifest.allow.write_paths),
        };
        compiled.get_or_init(|| Globs::allowing(entries.iter().map(|glob| glob.as_str())))
    }

    /// The root policy's `sandbox.executable`, relative to the workspace.
    pub fn executable(&self) -> &Globs {
        let entries = self.policy.sandbox.executable.iter().map(|glob| glob.as_str());
        self.compiled.executable.get_or_init(|| Globs::allowing(entries))
    }

    /// The entries of `deny.paths` that are relative to the workspace.
    pub fn workspace_denies(&self) -> impl Iterator<Item = &str> {
        let entries = self.manifest.deny.paths.iter().map(|glob| glob.as_str());
        entries.filter(|glob| under_home(glob).is_none())
    }

    fn denied_in_workspace(&self) -> &Globs {
        self.compiled.denied_in_workspace.get_or_init(|| Globs::denying(self.workspace_denies()))
    }

    /// The entries of `deny.paths` under `~`, relative to [`Place::user_home`].
    pub fn denied_in_home(&self) -> &Globs {
        let entries = self.manifest.deny.paths.iter().filter_map(|glob| under_home(glob));
        self.compiled.denied_in_home.get_or_init(|| Globs::denying(entries))
    }

    /// A program in the workspace runs if the lease can read it and the policy marks it.
    pub(super) fn check_executable(&self, path: &Path) -> Result<(), Denial> {
        let relative = self.in_workspace(path).ok_or(Reason::ProgramNotTrusted)?;
        self.check_path(Access::Read, path)?;
        match self.executable().at(relative).matched() {
            Some(_) => Ok(()),
            None => Err(lacking(Reason::ProgramNotTrusted, List::Executable, relative)),
        }
    }

    /// The files of all the policy's credentials: a lease that lacks one must not read it either.
    pub fn credential_files(&self) -> &[PathBuf] {
        let all = self.policy.credentials.values();
        self.compiled
            .credential_files
            .get_or_init(|| all.filter_map(|it| it.path(&self.place)).collect())
    }

    fn secrets(&self) -> &Globs {
        self.compiled
            .secrets
            .get_or_init(|| Globs::denying(globs(self.policy.deny.secrets.as_deref())))
    }

    fn templates(&self) -> &Globs {
        let entries = globs(self.policy.deny.templates.as_deref());
        self.compiled.templates.get_or_init(|| Globs::allowing(entries))
    }

    fn in_workspace<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.strip_prefix(&self.place.workspace).ok()
    }

    /// Where the denies under `~` stand at each name that `path` has there.
    fn names_in_home<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = Position<'a>> {
        let home = self.place.user_home.iter().map(|home| (Path::new(""), home));
        let links = self.place.links.iter().map(|(name, target)| (name.as_path(), target));
        home.chain(links).filter_map(move |(name, target)| {
            let rest = path.strip_prefix(target).ok()?;
            Some(self.denied_in_home().after(name.iter().chain(rest)))
        })
    }
}

fn globs(list: Option<&[AllowPath]>) -> impl Iterator<Item = &str> {
    list.into_iter().flatten().map(|glob| glob.as_str())
}

/// What follows `~`. `~name` is a file in the workspace, not another user's home.
fn under_home(glob: &str) -> Option<&str> {
    glob.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn below(globs: &Globs, base: &Path, directory: &Path) -> Below {
    match directory.strip_prefix(base) {
        Ok(relative) => globs.at(relative).below(),
        Err(_) if base.starts_with(directory) => globs.root().below().min(Below::Some),
        Err(_) => Below::Nothing,
    }
}

fn lacking(reason: Reason, list: List, relative: &Path) -> Denial {
    let names: Vec<_> = relative.iter().map(|name| name.to_string_lossy()).collect();
    let entry = if names.is_empty() { ".".into() } else { glob::escape(&names.join("/")) };
    match Rule::AllowPath.accepts(&entry) {
        true => Denial::lacking(reason, list, entry),
        false => reason.into(),
    }
}
