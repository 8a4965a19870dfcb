//! From the files that one run touched to entries that will also cover the next.
//!
//! The next run picks other temporary names and builds other objects, so a list of files would
//! not do. Everything else is named exactly.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;

use ambitgate::lease::{Access, AllowPath, Grant, Manifest};
use ambitgate_core::lease::{Below, Globs, escape_glob, narrow};
use ambitgate_sandbox::Use;

use super::Outputs;

/// Directories in which a tool picks the names.
const TOOL_DIRECTORIES: [&str; 5] = [".git", ".venv", "__pycache__", "node_modules", "target"];
/// A directory with more entries than this under it is named as a whole.
const MAX_PER_DIRECTORY: usize = 20;
/// With more entries than this, nobody would read the list, and it becomes `**`.
const MAX_ENTRIES: usize = 500;

/// What one run did in its workspace.
pub struct Usage<'a> {
    read: Vec<&'a str>,
    listed: Vec<&'a str>,
    written: Vec<&'a str>,
    moves: HashMap<&'a str, &'a str>,
    /// Made by this run or an earlier one.
    new_directories: HashSet<&'a str>,
    /// The sources of cached bytecode, which Python reads only where the cache is absent.
    compiled: Vec<String>,
    reads_all: bool,
    /// Made under a new name, and gone again at the end.
    temporary: HashSet<&'a str>,
}

impl<'a> Usage<'a> {
    pub fn new(used: &'a [(String, Use)], workspace: &Path, outputs: &'a Outputs) -> Self {
        let paths = |wanted: fn(&Use) -> bool| {
            used.iter().filter(move |(_, how)| wanted(how)).map(|(path, _)| path.as_str())
        };
        let moves = used.iter().filter_map(|(from, how)| match how {
            Use::RenamedTo(to) => Some((from.as_str(), to.as_str())),
            _ => None,
        });
        let made = paths(|how| matches!(how, Use::MadeFile | Use::MadeDirectory));
        let has_number = |path: &&str| name_of(path).contains(|c: char| c.is_ascii_digit());
        let short_lived = made.chain(moves.clone().map(|(from, _)| from).filter(has_number));
        let moved_directories =
            moves.clone().map(|(_, to)| to).filter(|to| workspace.join(to).is_dir());
        let written = paths(|how| !matches!(how, Use::Read | Use::Listed));
        let cached = paths(|how| *how == Use::Read).filter(|path| source_of(path).is_some());
        let written = written.chain(cached.clone());
        Self {
            compiled: cached.filter_map(source_of).collect(),
            reads_all: false,
            read: paths(|how| *how == Use::Read).collect(),
            listed: paths(|how| *how == Use::Listed).collect(),
            written: written.chain(moves.clone().map(|(_, to)| to)).collect(),
            new_directories: paths(|how| *how == Use::MadeDirectory)
                .chain(moved_directories)
                .chain(outputs.directories.iter().map(String::as_str))
                .collect(),
            temporary: short_lived
                .filter(|path| workspace.join(path).symlink_metadata().is_err())
                .collect(),
            moves: moves.collect(),
        }
    }

    /// Adds what a build does where `outputs` are absent: it reads any source, and writes them.
    pub fn add_clean_build(&mut self, outputs: &'a Outputs, widest: &Grant) {
        let workspace = &widest.place().workspace;
        let is_open = |path: &&String| widest.check_path_not_denied(&workspace.join(path)).is_ok();
        let all = outputs.files.iter().chain(&outputs.directories).filter(is_open);
        self.written.extend(all.map(String::as_str));
        self.reads_all = true;
    }

    /// The entries for `access`, each of which `widest` contains.
    pub fn entries(&self, access: Access, widest: &Grant) -> Vec<AllowPath> {
        let mut paths = match access {
            Access::Read if self.reads_all => return widest.manifest().allow.read_paths.clone(),
            Access::Read => {
                self.compiled.iter().map(String::as_str).chain(self.read.clone()).collect()
            }
            Access::Write => self.written.clone(),
        };
        let mut entries: BTreeSet<String> = paths.iter().map(|path| self.entry(path)).collect();
        if access == Access::Read {
            // A file can be moved to where it may be read only from where it may be read.
            let readable = globs(&entries);
            let sources = self.moves.iter().filter(|(_, to)| reaches(&readable, to));
            paths.extend(sources.map(|(from, _)| from));
            paths.extend(self.listed.iter().filter(|directory| !reaches(&readable, directory)));
            entries = paths.iter().map(|path| self.entry(path)).collect();
        }

        // A policy of `src/*.ts` contains no entry but that one, which then stands in.
        let mut entries = contained(shorten(entries), access, widest.manifest());
        let held = globs(&entries);
        let uncovered =
            paths.iter().map(Path::new).filter(|path| held.at(path).matched().is_none());
        entries.extend(
            uncovered
                .filter_map(|path| widest.allowed(access).at(path).matched())
                .map(String::from),
        );
        entries.iter().filter_map(|entry| entry.parse().ok()).collect()
    }

    fn entry(&self, path: &str) -> String {
        let is_whole = |directory: &&str| {
            self.new_directories.contains(directory)
                || TOOL_DIRECTORIES.contains(&name_of(directory))
        };
        match ancestors(path).chain([path]).find(is_whole) {
            Some(directory) => format!("{}/**", self.spelled(directory)),
            None if path.is_empty() => ".".into(),
            None => self.spelled(path),
        }
    }

    /// The path itself or, for a temporary name, a wildcard after the part of it that is not random.
    fn spelled(&self, path: &str) -> String {
        let name = name_of(path);
        let has_digit = name.contains(|c: char| c.is_ascii_digit());
        let looks_chosen = !has_digit && (name.len() < 6 || name.ends_with(".lock"));
        if !self.temporary.contains(path) || looks_chosen {
            return escape_glob(path);
        }
        let target = self.moves.get(path).map(|to| name_of(to));
        let word = name.get(..3).filter(|start| {
            let is_word = start.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'.');
            name.len() >= 9 && is_word && !start.bytes().all(|byte| byte.is_ascii_hexdigit())
        });
        let stable = target.filter(|target| name.starts_with(target)).or(word).unwrap_or_default();
        format!("{}*", escape_glob(&path[..path.len() - name.len() + stable.len()]))
    }
}

/// `a/b.py` for `a/__pycache__/b.cpython-312.pyc`.
fn source_of(path: &str) -> Option<String> {
    let (directory, name) = path.strip_suffix(".pyc")?.rsplit_once("__pycache__/")?;
    Some(format!("{directory}{}.py", name.split_once('.')?.0))
}

/// Names each crowded directory as a whole, innermost first.
fn shorten(mut entries: BTreeSet<String>) -> BTreeSet<String> {
    let depth = |path: &str| path.matches('/').count();
    for level in (0..entries.iter().map(|entry| depth(entry)).max().unwrap_or(0)).rev() {
        let mut groups: BTreeMap<Option<&str>, Vec<&String>> = BTreeMap::new();
        for entry in &entries {
            groups.entry(ancestors(entry).nth(level)).or_default().push(entry);
        }
        let shortened = groups.into_iter().flat_map(|(directory, members)| match directory {
            Some(directory) if members.len() > MAX_PER_DIRECTORY => vec![format!("{directory}/**")],
            _ => members.into_iter().cloned().collect(),
        });
        entries = shortened.collect();
    }
    if entries.len() > MAX_ENTRIES { ["**".into()].into() } else { entries }
}

/// The entries that a lease would keep under `parent`.
fn contained(entries: BTreeSet<String>, access: Access, parent: &Manifest) -> BTreeSet<String> {
    let held =
        if access == Access::Read { &parent.allow.read_paths } else { &parent.allow.write_paths };
    let mut parent = Manifest { budget: Default::default(), ..parent.clone() };
    parent.allow.read_paths.clone_from(held);
    let mut declared = parent.clone();
    declared.allow.read_paths = entries.iter().filter_map(|entry| entry.parse().ok()).collect();
    let granted =
        narrow(&declared, &parent).into_iter().flat_map(|granted| granted.allow.read_paths);
    granted.map(|entry| entry.to_string()).collect()
}

fn globs(entries: &BTreeSet<String>) -> Globs {
    Globs::allowing(entries.iter().map(String::as_str))
}

/// Whether `globs` match `path` or could match something under it.
fn reaches(globs: &Globs, path: &str) -> bool {
    let position = globs.at(path.as_ref());
    position.matched().is_some() || position.below() != Below::Nothing
}

/// Outermost first, without the root or the path itself.
fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(end, _)| &path[..end])
}

fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use ambitgate::lease::{Place, Policy};

    use super::*;

    /// The read and write entries for `used`, under a policy with these paths.
    fn learned(policy: &str, used: &[(&str, Use)]) -> [Vec<String>; 2] {
        let workspace = tempfile::tempdir().unwrap();
        std::fs::create_dir(workspace.path().join("out")).unwrap();
        let policy = format!("[allow]\nread_paths = {policy}\nwrite_paths = {policy}");
        let policy = Policy::parse(policy.as_bytes()).unwrap();
        let place = Place { workspace: workspace.path().into(), ..Place::default() };
        let grant = Grant::new(policy.as_parent(), policy.into(), place);
        let used: Vec<_> = used.iter().map(|(path, how)| (path.to_string(), how.clone())).collect();
        let outputs = Outputs::default();
        let usage = Usage::new(&used, workspace.path(), &outputs);
        [Access::Read, Access::Write]
            .map(|access| usage.entries(access, &grant).iter().map(ToString::to_string).collect())
    }

    #[test]
    fn files_are_named_exactly_and_what_a_tool_owns_as_a_whole() {
        let used = [
            ("src/[id].ts", Use::Read),
            ("src", Use::Listed),
            ("docs", Use::Listed),
            (".git/objects/ab/cd", Use::Read),
            ("out", Use::MadeDirectory),
            ("out/a/b.js", Use::Written),
        ];
        let [read, written] = learned("['**']", &used);
        assert_eq!(read, [".git/**", "docs", &escape_glob("src/[id].ts")]);
        assert_eq!(written, ["out/**"]);
    }

    #[test]
    fn a_temporary_name_becomes_a_wildcard_after_its_stable_part() {
        let used = [
            ("src/a.txt", Use::Read),
            ("src/sedQx7Tm2", Use::MadeFile),
            ("src/sedQx7Tm2", Use::RenamedTo("src/a.txt".into())),
            ("outAbcDef", Use::MadeDirectory),
            ("outAbcDef", Use::RenamedTo("out".into())),
            ("state.lock", Use::MadeFile),
        ];
        let [read, written] = learned("['**']", &used);
        assert_eq!(read, ["src/a.txt", "src/sed*"]);
        assert_eq!(written, ["out*/**", "out/**", "src/a.txt", "src/sed*", "state.lock"]);
    }

    #[test]
    fn a_crowded_directory_is_one_entry_and_the_policy_bounds_every_entry() {
        let names: Vec<_> = (0..30).map(|number| format!("a/b/{number}.ts")).collect();
        let mut used: Vec<_> = names.iter().map(|name| (name.as_str(), Use::Read)).collect();
        used.push(("a/c.ts", Use::Read));
        assert_eq!(learned("['**']", &used)[0], ["a/b/**", "a/c.ts"]);
        assert_eq!(learned("['**/*.ts', 'x/**']", &used)[0], ["**/*.ts"]);
    }
}
