//! Denied names under `~` that are links into the workspace, as with a repository of dotfiles.
//!
//! The matcher sees only resolved paths, so these are looked for once, when a lease is issued.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ambitgate_core::lease::{Below, Prefix};

use crate::lease::paths::resolve;
use crate::lease::{Grant, Manifest, Place, Policy};

/// How many entries of denied directories are looked at for one manifest.
const MAX_ENTRIES: usize = 4096;

/// `place`, with the links that the denies of `manifest` need.
pub(crate) fn with_links(mut place: Place, manifest: &Manifest, policy: &Arc<Policy>) -> Place {
    let Some(home) = place.user_home.clone() else { return place };
    let grant = Grant::new(manifest.clone(), policy.clone(), place.clone());
    let (denied, workspace) = (grant.denied_in_home(), &grant.place().workspace);
    let mut entries_left = MAX_ENTRIES;
    for Prefix::Exact(name) | Prefix::Tree(name) | Prefix::Partial(name) in denied.prefixes() {
        let named = home.join(&name);
        let Ok(real) = resolve(&named) else { continue };
        let entries = fs::read_dir(&real).into_iter().flatten().take(entries_left);
        for entry in entries.inspect(|_| entries_left -= 1).flatten() {
            let name = name.join(entry.file_name());
            // A shortcut to the whole project, in a denied folder, does not make it a secret.
            if entry.file_type().is_ok_and(|kind| kind.is_symlink())
                && denied.at(&name).below() != Below::Nothing
                && let Ok(target) = resolve(&entry.path())
                && target.parent().is_some_and(|parent| parent.starts_with(workspace))
            {
                add(&mut place, name, &target);
            }
        }
        if real != named && (real.starts_with(workspace) || workspace.starts_with(&real)) {
            add(&mut place, name, &real);
        }
    }
    place
}

/// A record holds only text, and what a parent found stands.
fn add(place: &mut Place, name: PathBuf, target: &Path) {
    if name.to_str().and(target.to_str()).is_some() {
        place.links.entry(name).or_insert_with(|| target.into());
    }
}
