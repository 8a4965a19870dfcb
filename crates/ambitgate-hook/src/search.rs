//! Searches, which reach more than the one path that they name.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ambitgate::lease::{Access, ActionKind, resolve};
use ambitgate_core::lease::Below;
use ambitgate_core::text::quote;
use ignore::overrides::{Override, OverrideBuilder};
use ignore::types::{Types, TypesBuilder};
use ignore::{DirEntry, WalkBuilder};

use crate::find::Expression;
use crate::git;
use crate::lease::Lease;
use crate::need::{Need, Operand, Uncheckable, shell_quoted};

/// The most names that a hint leaves out, and the most forbidden files that it looks at for them.
const MAX_NAMES: usize = 12;
const MAX_FILES: usize = 1000;

/// What Glob needs: the directory that it starts in, and its pattern taken as a path, so that a
/// deny of `**/.env` holds for the pattern `**/.env`.
pub(super) fn listed(directory: &Path, pattern: &Path) -> Result<[Need; 2], Uncheckable> {
    let (fixed, wild) = split_pattern(pattern);
    let leaves = wild.split(['/', '{', '}', ',']).any(|name| name.replace('\\', "") == "..");
    if leaves || ["{/", ",/", "{~", ",~"].iter().any(|start| wild.contains(start)) {
        let why = "the pattern may leave its directory; give that directory as `path`";
        return Err(Uncheckable::new(ActionKind::Read, why));
    }
    Ok([Need::Read(directory.join(fixed)), Need::Pattern(directory.join(pattern))])
}

/// The names before the first that has a wildcard, and the rest.
pub(super) fn split_pattern(pattern: &Path) -> (PathBuf, String) {
    let is_wild = |name: &str| name.contains(['*', '?', '[', '{', '\\']);
    let fixed: PathBuf =
        pattern.iter().take_while(|name| !is_wild(&name.to_string_lossy())).collect();
    let wild = pattern.strip_prefix(&fixed).unwrap_or(pattern).to_string_lossy().into();
    (fixed, wild)
}

/// A search of contents. Grep is ripgrep, so ripgrep's own walker tells which files it opens.
pub(super) struct Search {
    root: Operand,
    filter: Filter,
    overrides: Override,
    types: Types,
}

/// Which files under its root a search opens.
#[derive(Clone, Default)]
pub(super) struct Filter {
    pub searcher: Searcher,
    /// As ripgrep's `--glob` takes them.
    pub globs: Vec<String>,
    pub types: Vec<String>,
    pub skips_hidden: bool,
    pub skips_ignored: bool,
    pub follows_links: bool,
}

#[derive(Clone, Default)]
pub(super) enum Searcher {
    /// A tool needs a grant to read each file. A program's arguments are held only to the denies.
    #[default]
    Tool,
    Grep,
    Ripgrep,
    /// With the root as the command spells it, which is what `-path` sees.
    Find(Arc<Expression>, PathBuf),
    /// With the arguments of the `git ls-files` that names the same files.
    Git(Vec<String>),
}

impl Filter {
    /// That of an agent's own tool, whose globs are between spaces or commas.
    pub fn of_grep(globs: Option<&str>, file_type: Option<&str>) -> Self {
        let mut filter = Self { skips_ignored: true, ..Self::default() };
        for word in globs.unwrap_or_default().split_whitespace() {
            let mut depth = 0;
            let outside_braces = |c| {
                depth += i32::from(c == '{') - i32::from(c == '}');
                c == ',' && depth == 0
            };
            let globs = word.split(outside_braces).filter(|glob| !glob.is_empty());
            filter.globs.extend(globs.map(String::from));
        }
        filter.types.extend(file_type.filter(|name| !name.is_empty()).map(String::from));
        filter
    }
}

impl Search {
    pub fn of_tool(root: PathBuf, cwd: &Path, mut filter: Filter) -> Result<Self, Uncheckable> {
        filter.globs.push("!.git".into());
        Self::new(Operand::Exact(root), cwd, filter)
    }

    pub fn new(root: Operand, cwd: &Path, filter: Filter) -> Result<Self, Uncheckable> {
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
        Ok(Self { root, filter, overrides, types })
    }

    /// A file that the search would open and may not, and how to leave all such files out.
    pub fn first_forbidden(
        &self,
        lease: &Lease,
        is_own: impl Fn(&Path) -> bool,
    ) -> Option<(PathBuf, String)> {
        let (grant, is_tool) = (&lease.grant, matches!(self.filter.searcher, Searcher::Tool));
        let judged = |path: &Path| lease.decisive(Access::Read, path);
        let is_denied = |path: &Path| grant.check_path_not_denied(&judged(path)).is_err();
        let is_forbidden = |path: &Path| match is_tool {
            true => grant.check_path(Access::Read, &judged(path)).is_err() && !is_own(path),
            false => is_denied(path),
        };
        let is_open = |root: &Path| match is_tool {
            true => grant.allowed_below(Access::Read, root) == Below::Everything,
            false => grant.denied_below(root) == Below::Nothing,
        };
        // A root that is forbidden has its own check.
        let roots = self.root.paths().filter_map(|root| resolve(&root).ok());
        let is_settled = |root: &Path| is_open(root) && lease.worktrees().is_empty();
        let mut roots = roots.filter(|root| !is_forbidden(root) && !is_settled(root));
        roots.find_map(|root| {
            let files = self.files(&root).filter(|(_, real)| is_forbidden(real));
            let files: Vec<_> = files.take(MAX_FILES).collect();
            let parts = files.iter().filter_map(|(file, _)| {
                let above = file.ancestors().skip(1).take_while(|it| *it != root);
                let part = above.filter(|it| is_denied(it)).last().unwrap_or(file);
                Some(self.exclusion(part.strip_prefix(&root).ok()?, part != file))
            });
            let parts = Vec::from_iter(BTreeSet::from_iter(parts).into_iter().take(MAX_NAMES));
            Some((files.first()?.1.clone(), self.hint(&parts.join(" "))))
        })
    }

    /// What keeps the search from one file or directory under its root.
    fn exclusion(&self, part: &Path, is_directory: bool) -> String {
        let name = part.file_name().unwrap_or_default().to_string_lossy();
        match self.filter.searcher {
            Searcher::Tool => format!("!{name}"),
            Searcher::Grep if is_directory => format!("--exclude-dir={}", shell_quoted(&name)),
            Searcher::Grep => format!("--exclude={}", shell_quoted(&name)),
            Searcher::Ripgrep => format!("-g {}", shell_quoted(&format!("!{name}"))),
            Searcher::Find(..) if is_directory => {
                format!("-not -path {}", shell_quoted(&format!("*/{name}/*")))
            }
            Searcher::Find(..) => format!("-not -name {}", shell_quoted(&name)),
            Searcher::Git(_) => shell_quoted(&format!(":!{}", part.display())),
        }
    }

    fn hint(&self, exclusions: &str) -> String {
        let place = match self.filter.searcher {
            Searcher::Tool => "to its globs",
            Searcher::Grep | Searcher::Ripgrep => "after its other options",
            Searcher::Find(..) => "before its action",
            Searcher::Git(_) => "to its paths, after `--`",
        };
        format!(
            "the search would open that file; search a narrower path, or add {place}: {exclusions}"
        )
    }

    /// Each file that is opened, with where it leads.
    fn files(&self, root: &Path) -> Box<dyn Iterator<Item = (PathBuf, PathBuf)>> {
        let Filter { skips_hidden, skips_ignored, follows_links, .. } = self.filter;
        let mut walk = WalkBuilder::new(root);
        walk.standard_filters(skips_ignored).hidden(skips_hidden).follow_links(follows_links);
        if skips_ignored {
            walk.add_custom_ignore_filename(".rgignore");
        }
        match &self.filter.searcher {
            Searcher::Git(arguments) => {
                return Box::new(
                    git::listed(root, arguments).into_iter().map(|it| (it.clone(), it)),
                );
            }
            Searcher::Find(expression, spelled) => {
                let (found, root, spelled) = (expression.clone(), root.to_owned(), spelled.clone());
                walk.max_depth(expression.max_depth).filter_entry(move |entry| {
                    let path = spelled.join(entry.path().strip_prefix(&root).unwrap_or(&root));
                    let outcome = found.apply(&path, kind_of(entry));
                    if kind_of(entry) == 'd' { !outcome.is_pruned } else { outcome.may_open }
                });
            }
            _ => {}
        }
        // What `find` hands a link to follows it.
        let opens_links = matches!(self.filter.searcher, Searcher::Find(..));
        let entries = walk.overrides(self.overrides.clone()).types(self.types.clone()).build();
        Box::new(entries.flatten().filter_map(move |entry| {
            let real = match kind_of(&entry) {
                'f' if !follows_links => entry.path().into(),
                'f' => resolve(entry.path()).ok()?,
                'l' if opens_links => resolve(entry.path()).ok().filter(|it| it.is_file())?,
                _ => return None,
            };
            Some((entry.into_path(), real))
        }))
    }
}

/// As `find -type` spells it.
fn kind_of(entry: &DirEntry) -> char {
    match entry.file_type() {
        Some(kind) if kind.is_dir() => 'd',
        Some(kind) if kind.is_file() => 'f',
        Some(kind) if kind.is_symlink() => 'l',
        _ => '?',
    }
}
