//! The engine's state, and the vocabulary that every layer above it shares.

mod backend;
mod caller;
mod operation;
mod outage;
mod record;

use std::any::Any;
use std::sync::{Arc, OnceLock};

use ambitgate_journal::Journal;
use parking_lot::{Mutex, MutexGuard};

pub use self::backend::{Backend, Transport};
pub use self::caller::{Caller, Role};
pub use self::operation::{Catalogue, EvidenceRef, Operation, Outcome, Wire};
pub use self::record::Finding;
pub(crate) use self::record::{Evidence, Members, Registry, Replayed, variants};
use crate::source::ReleaseSettings;
use crate::{Home, Result};

/// Decides, records, then answers. Clones are cheap and share everything.
///
/// Any number of threads may use one, and any number of processes may open the same home. Calls
/// block until their record is durable; concurrent ones share a commit.
#[derive(Clone)]
pub struct Engine {
    shared: Arc<Shared>,
    release: Arc<ReleaseSettings>,
}

struct Shared {
    home: Home,
    journal: Journal,
    access: Access,
    after_lease_end: fn(&Engine),
    caches: [OnceLock<Box<dyn Any + Send + Sync>>; 8],
    scanning: Mutex<()>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    ReadOnly,
    /// Writes to the home's own journal.
    Embedded,
    /// Writes to a journal that other homes may write to as well.
    Replica,
}

impl Engine {
    /// Runs an operation as the operator, who owns the home.
    pub fn call<O: Operation>(&self, operation: O) -> Result<O::Output> {
        self.call_as(&Caller::Operator, operation)
    }

    /// Runs an operation as `caller`, if its role may call it.
    pub fn call_as<O: Operation>(&self, caller: &Caller, operation: O) -> Result<O::Output> {
        caller.may_call::<O>()?;
        operation.run(self, caller)
    }

    /// The same engine, with a gate that enforces `release`.
    #[must_use]
    pub fn with_release(&self, release: ReleaseSettings) -> Self {
        Self { shared: self.shared.clone(), release: Arc::new(release.anchored()) }
    }

    /// The folder of its keys and policy.
    pub fn home(&self) -> &Home {
        &self.shared.home
    }

    /// The journal itself, for tests that forge records.
    #[cfg(feature = "raw-journal")]
    #[doc(hidden)]
    pub fn raw_journal(&self) -> &Journal {
        self.journal()
    }

    pub(crate) fn new(
        home: Home,
        journal: Journal,
        access: Access,
        after_lease_end: fn(&Self),
    ) -> Self {
        let (caches, scanning) = Default::default();
        let shared = Shared { home, journal, access, after_lease_end, caches, scanning };
        Self { shared: Arc::new(shared), release: Arc::default() }
    }

    pub(crate) fn journal(&self) -> &Journal {
        &self.shared.journal
    }

    pub(crate) fn is_writable(&self) -> bool {
        self.shared.access != Access::ReadOnly
    }

    pub(crate) fn is_replica(&self) -> bool {
        self.shared.access == Access::Replica
    }

    pub(crate) fn release_settings(&self) -> &ReleaseSettings {
        &self.release
    }

    /// What a layer keeps in memory: the engine's one value of its type, made on first use.
    pub(crate) fn cache<T: Default + Send + Sync + 'static>(&self) -> &T {
        let mut slots = self.shared.caches.iter();
        let own = slots.find_map(|slot| slot.get_or_init(|| Box::<T>::default()).downcast_ref());
        own.expect("there are more slots than types of cache")
    }

    /// Lets the layers above leases clean up after one that has ended.
    pub(crate) fn after_lease_end(&self) {
        (self.shared.after_lease_end)(self);
    }

    /// Scans of the whole journal take turns. Each uses every core, and keeps one connection while
    /// it asks for others, so several could leave none for each other or for the gate.
    pub(crate) fn turn_to_scan(&self) -> MutexGuard<'_, ()> {
        self.shared.scanning.lock()
    }
}
