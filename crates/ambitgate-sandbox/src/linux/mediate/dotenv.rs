//! A denied `.env`, as a build meets it.
//!
//! Loaders see that the file exists and then take any error for a fatal one, so they read it as
//! empty. A program that copies, shows or commits files gets the error: emptiness would be a lie.

use std::collections::HashSet;
use std::path::Path;

use parking_lot::Mutex;

use super::Mediator;
use super::caller::{Process, Tracee};
use crate::linux::view::Area;

/// These load the file too, beside interpreters and a lease's own programs.
const LOADERS: [&str; 7] = ["bash", "dash", "just", "make", "sh", "uv", "zsh"];

/// Past this, the processes that have ended are forgotten.
const MAX_REMEMBERED: usize = 4096;

/// The processes that have opened git's index or settings, each with its start. Whatever commits
/// files does that first, in whichever language it is written.
#[derive(Debug, Default)]
pub struct Committers(Mutex<HashSet<(u32, u64)>>);

impl Committers {
    pub fn note(&self, caller: Tracee, opened: &Path) {
        let name = opened.as_os_str().as_encoded_bytes().rsplit(|byte| *byte == b'/').next();
        let is_gits = matches!(name, Some(b"config" | b"index" | b"index.lock"));
        if is_gits && opened.iter().any(|name| name == ".git") {
            let mut known = self.0.lock();
            if known.len() >= MAX_REMEMBERED {
                known.retain(|(id, start)| Process::of(*id).is_ok_and(|it| it.started == *start));
            }
            known.extend(process(caller));
        }
    }
}

impl Mediator<'_> {
    /// Whether the caller reads a denied file of this name as empty.
    pub(super) fn reads_as_empty(&self, caller: Tracee, path: &Path) -> bool {
        let (grant, view) = (&self.rules.grant, &self.rules.view);
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        let is_dotenv = matches!(name.strip_prefix(b".env"), Some([] | [b'.' | b'-' | b'_', ..]));
        let is_loader = |program: &Path| {
            let name = program.file_name().unwrap_or_default().to_string_lossy();
            matches!(view.area(program), Area::Workspace | Area::Private)
                || grant.is_interpreter(&name)
                || LOADERS.contains(&&*name)
        };
        is_dotenv
            && grant.runs_any_code()
            && view.area(path) == Area::Workspace
            && caller.program().is_some_and(|program| is_loader(&program))
            && process(caller).is_some_and(|it| !self.committers.0.lock().contains(&it))
    }
}

fn process(caller: Tracee) -> Option<(u32, u64)> {
    let id = caller.process_id().ok()?;
    Some((id, Process::of(id).ok()?.started))
}
