//! A walk over a tree, for the few questions that one path cannot answer.

use std::fs::{self, DirEntry};
use std::path::Path;

/// Package managers and git share files here by the thousand, as hard links, and none is the
/// user's own.
const STORES: [&str; 3] = [".git/objects", "node_modules", "site-packages"];

/// Every entry under `top`, outside the stores. No link is followed.
pub fn walk(top: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    let mut pending: Vec<_> = entries(top).collect();
    std::iter::from_fn(move || {
        let entry = pending.pop()?;
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            let path = entry.path();
            pending.extend((!is_store(&path)).then(|| entries(&path)).into_iter().flatten());
        }
        Some(entry)
    })
}

pub fn is_in_store(path: &Path) -> bool {
    path.ancestors().any(is_store)
}

fn is_store(directory: &Path) -> bool {
    STORES.iter().any(|store| directory.ends_with(store))
}

/// None, if the directory cannot be read.
pub fn entries(directory: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten()
}
