//! Denies on file systems that ignore letter case, where `.ENV` opens `.env`.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ambitgate_core::lease::{Below, Denial, Grant, Place};

use crate::linux::paths::{entries, is_within};

/// The lease's denies with their case folded.
#[derive(Debug)]
pub struct FoldedDenies {
    grant: Grant,
    workspace: PathBuf,
    /// Folding changed no entry, so a path that it does not change needs no second look.
    were_folded: bool,
}

impl FoldedDenies {
    pub fn new(grant: &Grant) -> Self {
        let mut manifest = grant.manifest().clone();
        let denied = &grant.manifest().deny.paths;
        manifest.deny.paths = denied.iter().filter_map(|entry| fold(entry).parse().ok()).collect();
        let Place { workspace, user_home, issuer_home, links, protected } = grant.place();
        let place = Place {
            workspace: fold_path(workspace),
            user_home: user_home.as_deref().map(fold_path),
            issuer_home: issuer_home.as_deref().map(fold_path),
            links: links.iter().map(|(name, to)| (fold_path(name), fold_path(to))).collect(),
            protected: protected.clone(),
        };
        Self {
            were_folded: manifest.deny.paths == *denied && place == *grant.place(),
            grant: Grant::new(manifest, grant.policy().clone(), place),
            workspace: workspace.clone(),
        }
    }

    pub fn outer_denies_below(&self, directory: &Path) -> Below {
        self.grant.outer_denies_below(&fold_path(directory))
    }

    /// Judges a path in the workspace that no deny names as it is spelled.
    pub fn check(&self, path: &Path) -> Result<(), Denial> {
        let is_plain = |byte: &u8| byte.is_ascii() && !byte.is_ascii_uppercase();
        if self.were_folded && path.as_os_str().as_encoded_bytes().iter().all(is_plain) {
            return Ok(());
        }
        self.grant.check_path_not_denied(&fold_path(path)).or_else(|denial| {
            let mut above = path.ancestors().skip(1).filter(|up| is_within(up, &self.workspace));
            if above.any(ignores_case) { Err(denial) } else { Ok(()) }
        })
    }
}

/// Whether a name in the directory leads to the same file in the other case.
fn ignores_case(directory: &Path) -> bool {
    let inode = |path: &Path| path.symlink_metadata().ok().map(|found| found.ino());
    let twins = entries(directory).find_map(|entry| {
        let name = entry.file_name()?;
        let others = [name.to_ascii_uppercase(), name.to_ascii_lowercase()];
        let other = entry.with_file_name(others.into_iter().find(|other| other != name)?);
        Some(inode(&other) == inode(&entry))
    });
    twins.unwrap_or(false)
}

/// By way of upper case, which also joins such pairs as `s` and the long `ſ`.
fn fold(text: &str) -> String {
    text.to_uppercase().to_lowercase()
}

fn fold_path(path: &Path) -> PathBuf {
    fold(&path.to_string_lossy()).into()
}
