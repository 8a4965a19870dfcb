//! The files that a shell would put in the place of a pattern.

use std::fs;
use std::path::{Path, PathBuf};

use ambitgate_core::lease::Globs;

/// Walks only as far as it is asked to. `pattern` has no braces, and a path that is given may
/// not exist if its last names have no wildcard.
pub fn matches(directory: &Path, pattern: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let names: Vec<_> = pattern.split('/').filter(|name| !name.is_empty()).map(Name::new).collect();
    let mut pending =
        vec![(if pattern.starts_with('/') { "/".into() } else { directory.into() }, 0)];
    std::iter::from_fn(move || {
        loop {
            let (mut path, depth): (PathBuf, _) = pending.pop()?;
            match names.get(depth) {
                None => return Some(path),
                Some(Name::Exact(name)) => {
                    path.push(name);
                    pending.push((path, depth + 1));
                }
                Some(Name::Wild { globs, takes_hidden }) => {
                    for entry in fs::read_dir(&path).into_iter().flatten().flatten() {
                        let name = entry.file_name();
                        let is_seen = *takes_hidden || !name.as_encoded_bytes().starts_with(b".");
                        if is_seen && globs.at(name.as_ref()).matched().is_some() {
                            pending.push((entry.path(), depth + 1));
                        }
                    }
                }
            }
        }
    })
}

enum Name {
    Exact(String),
    Wild { globs: Box<Globs>, takes_hidden: bool },
}

impl Name {
    fn new(text: &str) -> Self {
        if !text.contains(['*', '?', '[']) {
            return Self::Exact(text.into());
        }
        // A lease's globs have no classes such as `[[:alpha:]]`, so more is matched in their place.
        let wider = match text.split_once('[') {
            Some((before, rest)) if ["[:", "[=", "[."].iter().any(|it| rest.contains(it)) => {
                format!("{before}*{}", rest.rsplit(']').next().unwrap_or_default())
            }
            _ => text.into(),
        };
        Self::Wild { globs: Globs::allowing([&*wider]).into(), takes_hidden: text.starts_with('.') }
    }
}
