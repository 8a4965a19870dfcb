//! What init tells its supervisor, kept within bounds whatever the command does.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use ambitgate_core::lease::{Action, ActionKind, Denial};
use rustix::io::Errno;

use crate::linux::Channel;
use crate::{Event, Use};

/// Distinct denials reported for each kind of action, so that one kind cannot drown out another.
const MAX_DENIALS: usize = 500;
/// Above what a large build touches. Learning then stops, and its manifest is too narrow.
const MAX_USES: usize = 2_000_000;

#[derive(Debug)]
pub struct Reporter<'a> {
    control: &'a Channel,
    denied: HashMap<ActionKind, HashSet<Action>>,
    /// Denials past the limit, and how many of those the supervisor has heard of.
    counted: u64,
    flushed: u64,
    /// The denial that was last reported, until it is taken.
    latest: Option<Action>,
    /// `None` unless uses are wanted.
    used: Option<HashSet<(String, Use)>>,
}

impl<'a> Reporter<'a> {
    pub fn new(control: &'a Channel, report_use: bool) -> Self {
        let used = report_use.then(HashSet::new);
        Self { control, denied: HashMap::new(), counted: 0, flushed: 0, latest: None, used }
    }

    /// Reports a denial, and returns the error that the call ends with.
    pub fn deny(&mut self, action: Action, denial: Denial) -> Errno {
        let kind = action.kind();
        let denied = self.denied.entry(kind).or_default();
        if denied.contains(&action) {
            return Errno::ACCESS;
        }
        if denied.len() < MAX_DENIALS {
            denied.insert(action.clone());
            self.latest = Some(action.clone());
            self.send(&Event::Denied(action, denial));
        } else {
            self.counted += 1;
            // At each doubling, so that the journal shows a flood even if the run is killed.
            if self.counted.is_power_of_two() {
                self.flush();
            }
        }
        Errno::ACCESS
    }

    pub fn take_latest(&mut self) -> Option<Action> {
        self.latest.take()
    }

    pub fn has_denied(&self, kind: ActionKind) -> bool {
        self.denied.contains_key(&kind)
    }

    pub fn wants_use(&self) -> bool {
        self.used.is_some()
    }

    pub fn used(&mut self, relative: &Path, how: Use) {
        let Some(used) = self.used.as_mut().filter(|used| used.len() < MAX_USES) else { return };
        let path = relative.to_string_lossy().into_owned();
        if used.insert((path.clone(), how.clone())) {
            self.send(&Event::Used(path, how));
        }
    }

    pub fn flush(&mut self) {
        if self.counted > self.flushed {
            self.send(&Event::Unreported(self.counted - self.flushed));
            self.flushed = self.counted;
        }
    }

    /// It fails only when the supervisor is gone, and then the keeper is ending the sandbox.
    pub fn send(&self, event: &Event) {
        let _ = self.control.send(event, &[]);
    }
}
