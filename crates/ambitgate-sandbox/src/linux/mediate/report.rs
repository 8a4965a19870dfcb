//! What init tells its supervisor, kept within bounds whatever the command does.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::path::Path;

use ambitgate_core::lease::{Action, ActionKind, Denial};
use parking_lot::Mutex;
use rustix::io::Errno;

use crate::linux::Channel;
use crate::{Event, Use};

/// Distinct denials reported for each kind of action, so that one kind cannot drown out another.
const MAX_DENIALS: usize = 500;
/// Above what a large build touches. Learning then stops, and its manifest is too narrow.
const MAX_USES: usize = 2_000_000;

thread_local! {
    /// The denial that this thread last reported, until it is taken.
    static LATEST: Cell<Option<Action>> = const { Cell::new(None) };
}

#[derive(Debug)]
pub struct Reporter<'a> {
    control: &'a Channel,
    denials: Mutex<Denials>,
    /// `None` unless uses are wanted.
    used: Option<Mutex<HashSet<(String, Use)>>>,
}

#[derive(Debug, Default)]
struct Denials {
    reported: HashMap<ActionKind, HashSet<Action>>,
    /// Denials past the limit, and how many of those the supervisor has heard of.
    counted: u64,
    flushed: u64,
}

impl<'a> Reporter<'a> {
    pub fn new(control: &'a Channel, report_use: bool) -> Self {
        Self { control, denials: Mutex::default(), used: report_use.then(Mutex::default) }
    }

    /// Reports a denial, and returns the error that the call ends with.
    pub fn deny(&self, action: Action, denial: Denial) -> Errno {
        let mut denials = self.denials.lock();
        let reported = denials.reported.entry(action.kind()).or_default();
        if reported.contains(&action) {
            return Errno::ACCESS;
        }
        if reported.len() < MAX_DENIALS {
            reported.insert(action.clone());
            LATEST.set(Some(action.clone()));
            self.send(&Event::Denied(action, denial));
        } else {
            denials.counted += 1;
            // At each doubling, so that the journal shows a flood even if the run is killed.
            if denials.counted.is_power_of_two() {
                drop(denials);
                self.flush();
            }
        }
        Errno::ACCESS
    }

    pub fn take_latest(&self) -> Option<Action> {
        LATEST.take()
    }

    pub fn has_denied(&self, kind: ActionKind) -> bool {
        self.denials.lock().reported.contains_key(&kind)
    }

    pub fn wants_use(&self) -> bool {
        self.used.is_some()
    }

    pub fn used(&self, relative: &Path, how: Use) {
        let used = self.used.as_ref().map(Mutex::lock);
        let Some(mut used) = used.filter(|used| used.len() < MAX_USES) else { return };
        let path = relative.to_string_lossy().into_owned();
        if used.insert((path.clone(), how.clone())) {
            self.send(&Event::Used(path, how));
        }
    }

    pub fn flush(&self) {
        let mut denials = self.denials.lock();
        if denials.counted > denials.flushed {
            self.send(&Event::Unreported(denials.counted - denials.flushed));
            denials.flushed = denials.counted;
        }
    }

    /// It fails only when the supervisor is gone, and then the keeper is ending the sandbox.
    pub fn send(&self, event: &Event) {
        let _ = self.control.send(event, &[]);
    }
}
