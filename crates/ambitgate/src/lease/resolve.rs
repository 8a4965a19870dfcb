//! Where a path really leads.

use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};
use std::{env, fs};

use super::Place;
use crate::{Error, Result, files};

/// As many as Linux follows.
const MOST_LINKS: usize = 40;

/// An absolute path with no `..` and no symbolic link. Unlike [`fs::canonicalize`], it takes a
/// file that does not exist yet, and follows a link to one, as a write would.
pub fn resolve(path: &Path) -> io::Result<PathBuf> {
    let (mut resolved, mut links_left) = (PathBuf::new(), MOST_LINKS);
    follow(&mut resolved, &std::path::absolute(path)?, &mut links_left)?;
    Ok(resolved)
}

fn follow(resolved: &mut PathBuf, path: &Path, links_left: &mut usize) -> io::Result<()> {
    for component in path.components() {
        match component {
            Component::CurDir => continue,
            Component::ParentDir => drop(resolved.pop()),
            _ => resolved.push(component),
        }
        let is_link = match fs::symlink_metadata(&resolved) {
            Ok(metadata) => metadata.is_symlink(),
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                false
            }
            Err(error) => return Err(error),
        };
        if is_link {
            let too_many = || io::Error::other("too many levels of symbolic links");
            *links_left = links_left.checked_sub(1).ok_or_else(too_many)?;
            let target = fs::read_link(&resolved)?;
            resolved.pop();
            follow(resolved, &target, links_left)?;
        }
    }
    Ok(())
}

/// What `path` calls a file, from `directory`: absolute, and resolved only as far as its last `..`.
pub(super) fn name(directory: &Path, path: &str) -> Option<PathBuf> {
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
pub(super) fn program_name(directory: &Path, path: &str) -> Option<PathBuf> {
    // A command line is no program's path, and its arguments must stay out of the record.
    let is_path = |named: &PathBuf| !path.contains(char::is_whitespace) || named.exists();
    let named = name(directory, path).filter(is_path)?;
    Some(resolve(named.parent()?).ok()?.join(named.file_name()?))
}

/// The place of a root lease, with this process's directories where none is given.
pub(super) fn place(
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
