//! Lists the files of a corpus, on all cores.
//!
//! Only ignore files that travel with the corpus count. A user's global ones and
//! `.git/info/exclude` do not, or two machines would build two releases.

use std::fs::{self, FileType};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use ambitgate_core::context::{files, limits};
use ambitgate_core::text::shorten;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use rayon::prelude::*;

use super::Repository;
use crate::input::read_text;
use crate::patterns::nfc;
use crate::stated::settings;
use crate::{Error, Exclusion, Reason, release_files};

/// In one folder, a later file overrides an earlier one.
const IGNORE_FILES: [&str; 3] = [".gitignore", ".ignore", ".ambitgateignore"];
const NEVER_SOURCES: [&str; 3] = ["CODEOWNERS", "Thumbs.db", "desktop.ini"];
const DEPTH: usize = 100;
/// In a Kubernetes volume, the link to the hidden folder that holds the current files.
const VOLUME_LINK: &str = "..data";

/// Something in the corpus that is not a folder.
#[derive(Debug)]
pub(crate) struct Listed {
    pub source_id: String,
    /// The file to read, or why there is none.
    pub path: Result<PathBuf, Exclusion>,
    pub is_link: bool,
}

/// Every file under `root`, sorted by id, but for the `skipped` files and folders.
pub(crate) fn list(
    root: &Path,
    repository: Option<&Repository>,
    skipped: &[PathBuf],
) -> Result<Vec<Listed>, Error> {
    let mut above = Vec::new();
    if let Some(Repository { top, prefix }) = repository {
        for folder in root.ancestors().skip(1).take_while(|folder| folder.starts_with(top)) {
            let below = root.strip_prefix(folder).unwrap_or(root).to_string_lossy();
            above.push(Ignores::read(folder, prefix.len().saturating_sub(nfc(&below).len() + 1))?);
        }
    }
    let prefix = repository.map_or("", |found| &found.prefix);
    let walk = Walk { root, prefix, skipped, files: AtomicUsize::new(0) };
    let mut listed = walk.folder(root, "", &above.iter().rev().collect::<Vec<_>>())?;
    listed.par_sort_unstable_by(|a, b| a.source_id.cmp(&b.source_id));
    listed.dedup_by(|twin, kept| {
        let same = twin.source_id == kept.source_id;
        if same {
            let detail = "two files have this name, in different Unicode forms";
            (kept.path, kept.is_link) = (Err(Reason::BadName.because(detail)), false);
        }
        same
    });
    let links = (0..listed.len()).filter(|&at| listed[at].is_link);
    let targets: Vec<_> = links.map(|at| (at, follow(root, &listed[at], &listed))).collect();
    for (at, target) in targets {
        listed[at].path = target;
    }
    Ok(listed)
}

/// A link counts as a copy of its target, if the target is itself a listed file.
fn follow(root: &Path, link: &Listed, listed: &[Listed]) -> Result<PathBuf, Exclusion> {
    let refuse = |detail| Reason::Link.because(detail);
    let target = link.path.clone()?.canonicalize().map_err(|_| refuse("leads nowhere"))?;
    let inside = target.strip_prefix(root).map_err(|_| refuse("leads out of the corpus"))?;
    let id = nfc(&inside.to_string_lossy());
    match listed.binary_search_by(|other| other.source_id.cmp(&id)) {
        Ok(at) if listed[at].path.as_ref() == Ok(&target) => Ok(target),
        _ if target.is_dir() => Err(refuse("leads to a folder, which is read under its own name")),
        _ => Err(refuse("leads to a file that is not a source")),
    }
}

struct Walk<'a> {
    root: &'a Path,
    /// The root's path from the top of its repository.
    prefix: &'a str,
    skipped: &'a [PathBuf],
    /// Listed so far, by all threads.
    files: AtomicUsize,
}

impl Walk<'_> {
    /// `id` is the folder's own, with a final `/` unless it is the root.
    fn folder(&self, folder: &Path, id: &str, above: &[&Ignores]) -> Result<Vec<Listed>, Error> {
        if id.matches('/').count() > DEPTH {
            let problem = format!("is more than {DEPTH} folders deep");
            return Err(Error::input(folder, problem, "name it in .ambitgateignore"));
        }
        // A folder that cannot be listed stops the build: nobody could say what is missing.
        let entries = fs::read_dir(folder).and_then(|entries| {
            let typed =
                entries.map(|entry| entry.and_then(|e| Ok((e.file_name(), e.file_type()?))));
            typed.collect::<Result<Vec<_>, _>>()
        });
        let entries = entries.map_err(Error::io("list", folder))?;
        let has = |wanted: &&str| entries.iter().any(|(name, _)| name == wanted);
        let is_release = has(&files::FRESHNESS_REPORT) && release_files::is_ours(folder);
        // It is resolved once, so that an update during the build cannot mix two versions.
        let volume = has(&VOLUME_LINK).then(|| folder.join(VOLUME_LINK).canonicalize().ok());
        let volume = volume.flatten().filter(|volume| volume.parent() == Some(folder));
        let start = self.prefix.len() + id.len();
        let own = IGNORE_FILES.iter().any(has).then(|| Ignores::read(folder, start)).transpose()?;
        let ignores: Vec<_> = above.iter().copied().chain(&own).collect();

        let (mut listed, mut folders) = (Vec::with_capacity(entries.len()), Vec::new());
        for (raw_name, kind) in &entries {
            let (name, path) = (nfc(&raw_name.to_string_lossy()), folder.join(raw_name));
            let mounted = volume.as_deref().and_then(|volume| in_volume(volume, &path));
            let (path, kind) = mounted.unwrap_or((path, *kind));
            let source_id = [id, &name].concat();
            if name.starts_with('.')
                // The lock file of an open Office document.
                || name.starts_with("~$")
                || source_id == settings::FILE_NAME
                || NEVER_SOURCES.contains(&name.as_str())
                || is_release && release_files::FILES.contains(&name.as_str())
                || self.skipped.iter().any(|skipped| skipped.as_os_str() == path.as_os_str())
                || self.ignored(&ignores, &source_id, kind.is_dir())
            {
                continue;
            }
            match unusable(raw_name.to_str(), &source_id, kind) {
                None if kind.is_dir() => folders.push((path, source_id + "/")),
                objection => listed.push(Listed {
                    source_id,
                    path: objection.map_or(Ok(path), Err),
                    is_link: kind.is_symlink(),
                }),
            }
        }
        if self.files.fetch_add(listed.len(), Ordering::Relaxed) + listed.len() > limits::SOURCES {
            let problem = format!("has more than {} files", limits::SOURCES);
            return Err(Error::input(self.root, problem, "split the corpus"));
        }
        let below = folders.par_iter().map(|(path, id)| self.folder(path, id, &ignores));
        listed.extend(below.collect::<Result<Vec<_>, _>>()?.into_iter().flatten());
        Ok(listed)
    }

    /// The nearest ignore file that says anything about the path decides.
    fn ignored(&self, ignores: &[&Ignores], source_id: &str, is_folder: bool) -> bool {
        let path = [self.prefix, source_id].concat();
        let verdicts = ignores.iter().rev().map(|i| i.rules.matched(&path[i.start..], is_folder));
        verdicts.into_iter().find(|verdict| !verdict.is_none()).is_some_and(|v| v.is_ignore())
    }
}

/// The real path and the kind of an entry that is one of a volume's own links.
fn in_volume(volume: &Path, entry: &Path) -> Option<(PathBuf, FileType)> {
    let path = volume.join(entry.read_link().ok()?.strip_prefix(VOLUME_LINK).ok()?);
    let kind = path.symlink_metadata().ok()?.file_type();
    (path == volume.join(entry.file_name()?)).then_some((path, kind))
}

fn unusable(name: Option<&str>, source_id: &str, kind: FileType) -> Option<Exclusion> {
    if name.is_none() {
        Some(Reason::BadName.because("the name is not UTF-8"))
    } else if source_id.len() > limits::VALUE_BYTES {
        Some(Reason::BadName.because(format!("the path is over {} bytes", limits::VALUE_BYTES)))
    } else if name == Some(settings::FILE_NAME) {
        Some(Reason::UnreadableMetadata.because("settings are read only at the corpus root"))
    } else if !(kind.is_file() || kind.is_dir() || kind.is_symlink()) {
        Some(Reason::UnreadableFile.because("it is a pipe, a socket or a device"))
    } else {
        None
    }
}

/// The ignore files of one folder.
struct Ignores {
    /// Where, in a path from the top of the repository, the part below that folder starts.
    start: usize,
    rules: Gitignore,
}

impl Ignores {
    fn read(folder: &Path, start: usize) -> Result<Self, Error> {
        const HELP: &str = "correct the pattern";
        let mut rules = GitignoreBuilder::new(".");
        for path in IGNORE_FILES.map(|name| folder.join(name)).iter().filter(|p| p.is_file()) {
            for (line, text) in (1..).zip(nfc(&read_text(path)?).lines()) {
                let added = match path.ends_with(".gitignore") {
                    true => rules.add_line(None, &with_plain_braces(text)),
                    false => rules.add_line(None, text),
                };
                // The library's message has the whole pattern in it.
                let problem = |error| format!("line {line}: {}", shorten(&format!("{error}"), 300));
                added.map_err(|error| Error::input(path, problem(error), HELP))?;
            }
        }
        Ok(Self { start, rules: rules.build().map_err(|error| Error::input(folder, error, HELP))? })
    }
}

/// To git a brace is a character, as in `{{name}}/secrets/`. The library reads alternatives.
fn with_plain_braces(pattern: &str) -> String {
    let (mut plain, mut escaped) = (String::with_capacity(pattern.len()), false);
    for c in pattern.chars() {
        if !escaped && matches!(c, '{' | '}') {
            plain.push('\\');
        }
        plain.push(c);
        escaped = !escaped && c == '\\';
    }
    plain
}
