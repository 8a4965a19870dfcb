//! Glob, Grep and `grep -r`, which reach more than the one path that they name.

use std::path::{Path, PathBuf};

use ambitgate::lease::{Access, ActionKind, Grant, resolve};
use ambitgate_core::lease::Below;
use ambitgate_core::text::quote;
use ignore::WalkBuilder;
use ignore::overrides::{Override, OverrideBuilder};
use ignore::types::{Types, TypesBuilder};

use crate::need::{Need, Operand, Uncheckable};

/// What Glob needs: the directory that it starts in, and its pattern taken as a path, so that a
/// deny of `**/.env` holds for the pattern `**/.env`.
pub(super) fn listed(directory: &Path, pattern: &Path) -> Result<[Need; 2], Uncheckable> {
    let is_wild = |name: &str| name.contains(['*', '?', '[', '{', '\\']);
    let fixed: PathBuf =
        pattern.iter().take_while(|name| !is_wild(&name.to_string_lossy())).collect();
    let wild = pattern.strip_prefix(&fixed).unwrap_or(pattern).to_string_lossy();
    let leaves = wild.split(['/', '{', '}', ',']).any(|name| name.replace('\\', "") == "..");
    if leaves || ["{/", ",/", "{~", ",~"].iter().any(|start| wild.contains(start)) {
        let why = "the pattern may leave its directory; give that directory as `path`";
        return Err(Uncheckable::new(ActionKind::Read, why));
    }
    Ok([Need::Read(directory.join(fixed)), Need::Pattern(directory.join(pattern))])
}

/// A search of contents. Grep is ripgrep, so ripgrep's own walker tells which files it opens.
pub(super) struct Search {
    root: Operand,
    filter: Filter,
    overrides: Override,
    types: Types,
    /// A tool needs leave to read each file. A program's arguments are held only to the denies.
    is_tool: bool,
}

/// Which files under its root a search opens.
#[derive(Clone, Default)]
pub(super) struct Filter {
    /// As ripgrep's `--glob` takes them.
    pub globs: Vec<String>,
    pub types: Vec<String>,
    pub skips_hidden: bool,
    pub skips_ignored: bool,
    pub follows_links: bool,
}

impl Search {
    pub fn of_tool(
        root: PathBuf,
        cwd: &Path,
        globs: Option<&str>,
        file_type: Option<&str>,
    ) -> Result<Self, Uncheckable> {
        let mut filter = Filter { skips_ignored: true, ..Filter::default() };
        for word in globs.unwrap_or_default().split_whitespace() {
            let mut depth = 0;
            let outside_braces = |c| {
                depth += i32::from(c == '{') - i32::from(c == '}');
                c == ',' && depth == 0
            };
            let globs = word.split(outside_braces).filter(|glob| !glob.is_empty());
            filter.globs.extend(globs.map(String::from));
        }
        filter.globs.push("!.git".into());
        filter.types.extend(file_type.filter(|name| !name.is_empty()).map(String::from));
        Ok(Self { is_tool: true, ..Self::of_program(Operand::Exact(root), cwd, filter)? })
    }

    pub fn of_program(root: Operand, cwd: &Path, filter: Filter) -> Result<Self, Uncheckable> {
        let invalid = |error: ignore::Error| {
            Uncheckable::new(ActionKind::Read, format!("its filter: {}", quote(&error.to_string())))
        };
        let mut overrides = OverrideBuilder::new(resolve(cwd).unwrap_or(cwd.into()));
        for glob in &filter.globs {
            overrides.add(glob).map_err(invalid)?;
        }
        let mut types = TypesBuilder::new();
        if !filter.types.is_empty() {
            filter.types.iter().fold(types.add_defaults(), |types, name| types.select(name));
        }
        let (overrides, types) =
            (overrides.build().map_err(invalid)?, types.build().map_err(invalid)?);
        Ok(Self { root, filter, overrides, types, is_tool: false })
    }

    /// A file that the search would open and that the grant does not let it.
    pub fn first_forbidden(&self, grant: &Grant) -> Option<PathBuf> {
        let is_forbidden = |path: &PathBuf| match self.is_tool {
            true => grant.check_path(Access::Read, path).is_err(),
            false => grant.check_path_not_denied(path).is_err(),
        };
        let is_open = |root: &PathBuf| match self.is_tool {
            true => grant.allowed_below(Access::Read, root) == Below::Everything,
            false => grant.denied_below(root) == Below::Nothing,
        };
        // A root that is forbidden has its own check.
        let roots = self.root.paths().filter_map(|root| resolve(&root).ok());
        let roots = roots.filter(|root| !is_forbidden(root) && !is_open(root));
        roots.flat_map(|root| self.files(&root)).find(is_forbidden)
    }

    fn files(&self, root: &Path) -> impl Iterator<Item = PathBuf> + use<> {
        let Filter { skips_hidden, skips_ignored, follows_links, .. } = self.filter;
        let mut walk = WalkBuilder::new(root);
        walk.standard_filters(skips_ignored).hidden(skips_hidden).follow_links(follows_links);
        if skips_ignored {
            walk.add_custom_ignore_filename(".rgignore");
        }
        let entries = walk.overrides(self.overrides.clone()).types(self.types.clone()).build();
        let files = entries.flatten().filter(|it| it.file_type().is_some_and(|it| it.is_file()));
        files.filter_map(move |file| match follows_links {
            true => resolve(file.path()).ok(),
            false => Some(file.into_path()),
        })
    }
}
