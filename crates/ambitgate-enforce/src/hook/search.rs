//! Glob and Grep, which reach more than the one path that they name.

use std::path::{Path, PathBuf};

use ambitgate::lease::{Access, ActionKind, Below, Grant, resolve};
use ambitgate_core::text::quote;
use ignore::WalkBuilder;
use ignore::overrides::OverrideBuilder;
use ignore::types::TypesBuilder;

use super::needs::{Need, Unknowable};

/// What Glob needs: the directory that it starts in, and its pattern taken as a path, so that a
/// deny of `**/.env` holds for the pattern `**/.env`.
pub(super) fn listed(directory: &Path, pattern: &Path) -> Result<[Need; 2], Unknowable> {
    let is_wild = |name: &str| name.contains(['*', '?', '[', '{', '\\']);
    let fixed: PathBuf =
        pattern.iter().take_while(|name| !is_wild(&name.to_string_lossy())).collect();
    let wild = pattern.strip_prefix(&fixed).unwrap_or(pattern).to_string_lossy();
    let leaves = wild.split(['/', '{', '}', ',']).any(|name| name.replace('\\', "") == "..");
    if leaves || ["{/", ",/", "{~", ",~"].iter().any(|start| wild.contains(start)) {
        let why = "the pattern may leave its directory; give that directory as `path`";
        return Err(Unknowable::new(ActionKind::Read, why));
    }
    Ok([Need::Read(directory.join(fixed)), Need::Pattern(directory.join(pattern))])
}

/// A search of contents. Grep is ripgrep, so ripgrep's own walker tells which files it opens.
pub(super) struct Search {
    pub root: PathBuf,
    walk: WalkBuilder,
}

impl Search {
    pub fn new(
        root: PathBuf,
        cwd: &Path,
        globs: Option<&str>,
        file_type: Option<&str>,
    ) -> Result<Self, Unknowable> {
        let invalid = |error: ignore::Error| {
            Unknowable::new(ActionKind::Read, format!("its filter: {}", quote(&error.to_string())))
        };
        let mut overrides = OverrideBuilder::new(resolve(cwd).unwrap_or(cwd.into()));
        for word in globs.unwrap_or_default().split_whitespace() {
            let mut depth = 0;
            let outside_braces = |c| {
                depth += i32::from(c == '{') - i32::from(c == '}');
                c == ',' && depth == 0
            };
            for glob in word.split(outside_braces).filter(|glob| !glob.is_empty()) {
                overrides.add(glob).map_err(invalid)?;
            }
        }
        let mut walk = WalkBuilder::new(resolve(&root).unwrap_or(root.clone()));
        walk.hidden(false).add_custom_ignore_filename(".rgignore");
        walk.filter_entry(|entry| entry.file_name() != ".git");
        walk.overrides(overrides.build().map_err(invalid)?);
        if let Some(name) = file_type.filter(|name| !name.is_empty()) {
            walk.types(TypesBuilder::new().add_defaults().select(name).build().map_err(invalid)?);
        }
        Ok(Self { root, walk })
    }

    /// A file that the search would open and that the grant does not let it.
    pub fn first_forbidden(&self, grant: &Grant) -> Option<PathBuf> {
        let root = resolve(&self.root).ok()?;
        // A root that is denied has its own check.
        let settled = grant.check_path(Access::Read, &root).is_err()
            || grant.allowed_below(Access::Read, &root) == Below::Everything;
        let entries = (!settled).then(|| self.walk.build())?.flatten();
        let mut files = entries.filter(|entry| entry.file_type().is_some_and(|it| it.is_file()));
        files
            .find(|file| grant.check_path(Access::Read, file.path()).is_err())
            .map(|it| it.into_path())
    }
}
