//! Where a path really leads.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::{env, fs};

use ambitgate_core::lease::Trace;

use crate::lease::{Access, Action, Place};
use crate::{Error, Result, files};

/// A manifest's file and the links to it are far fewer.
const MAX_FILES: usize = 64;

/// An absolute path with no `..` and no symbolic link. Unlike [`fs::canonicalize`], it takes a
/// file that does not exist yet, and follows a link to one, as a write would.
pub fn resolve(path: &Path) -> io::Result<PathBuf> {
    trace(path).map(|trace| trace.end)
}

/// As [`resolve`], with the links on the way.
pub fn trace(path: &Path) -> io::Result<Trace> {
    Trace::of(&std::path::absolute(path)?, |name| match fs::symlink_metadata(name) {
        Ok(metadata) => metadata.is_symlink().then(|| fs::read_link(name)).transpose(),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        Err(error) => Err(error),
    })
}

/// The names that decide what `path` holds. A pipe has none, and a record holds only text.
pub(crate) fn names_of(path: &Path) -> Vec<PathBuf> {
    let found = trace(path).ok().filter(|trace| trace.end.is_file());
    found.into_iter().flat_map(Trace::into_paths).filter(|name| name.to_str().is_some()).collect()
}

/// Fails unless a caller's `files` can be recorded as the protected files of a lease.
pub(crate) fn check_files(files: &[PathBuf]) -> Result<()> {
    let is_path = |file: &PathBuf| {
        file.to_str().is_some() && matches!(Action::path(Access::Write, file), Action::Write(_))
    };
    if files.len() > MAX_FILES || !files.iter().all(is_path) {
        let reason = format!("`files` has at most {MAX_FILES} absolute paths");
        return Err(Error::invalid("request_invalid", reason));
    }
    Ok(())
}

/// What `path` calls a file, from `directory`: absolute, and resolved only as far as its last `..`.
pub(crate) fn name(directory: &Path, path: &str) -> Option<PathBuf> {
    let whole = match Path::new(path).strip_prefix("~") {
        Ok(rest) => env::home_dir()?.join(rest),
        Err(_) => directory.join(path),
    };
    let named = match whole.ancestors().find(|part| part.ends_with("..")) {
        Some(climb) => resolve(climb).ok()?.join(whole.strip_prefix(climb).ok()?),
        None => whole,
    };
    Some(named.components().collect())
}

/// A program keeps its own file name: `python3` is granted, not the `python3.12` behind it.
pub(crate) fn program_name(directory: &Path, path: &str) -> Option<PathBuf> {
    // A command line is no program's path, and its arguments must stay out of the record.
    let is_path = |named: &PathBuf| !path.contains(char::is_whitespace) || named.exists();
    let named = name(directory, path).filter(is_path)?;
    Some(resolve(named.parent()?).ok()?.join(named.file_name()?))
}

/// The place of a root lease, with this process's directories where none is given.
pub(crate) fn place(
    workspace: Option<&Path>,
    user_home: Option<&Path>,
    issuer_home: Option<&Path>,
) -> Result<Place> {
    let resolved = |path: &Path| {
        let invalid = |why: &dyn std::fmt::Display| {
            Error::invalid("workspace_invalid", why).about(files::shown(path))
        };
        let resolved = match resolve(path) {
            // A service cannot look into its clients' directories, which they resolve themselves.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => std::path::absolute(path),
            resolved => resolved,
        };
        let resolved = resolved.map_err(|error| invalid(&error))?;
        resolved.to_str().map(PathBuf::from).ok_or_else(|| invalid(&"the name is not UTF-8"))
    };
    let user_home = user_home.map(PathBuf::from).or_else(env::home_dir);
    Ok(Place {
        workspace: resolved(workspace.unwrap_or(Path::new(".")))?,
        user_home: user_home.as_deref().map(resolved).transpose()?,
        issuer_home: issuer_home.map(resolved).transpose()?,
        ..Place::default()
    })
}
