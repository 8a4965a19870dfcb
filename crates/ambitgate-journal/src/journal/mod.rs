//! The journal, and how it is opened.

mod append;

use std::cell::OnceCell;

use ambitgate_core::Time;
use parking_lot::Mutex;

use crate::blobs::KnownBlobs;
use crate::clock::{self, Clock};
use crate::head::Head;
use crate::pruned::Mark;
use crate::tree::Frontier;
use crate::write::Writer;
use crate::{Checkpoint, Elsewhere, Error, Kinds, LogKey, Result, Snapshot, Store, store};

/// How often a check is run while prunes keep getting in its way.
const MAX_TRIES: usize = 3;

/// An append-only log with signed checkpoints, tables derived from it, and blobs that it cites.
///
/// Any number of threads may share one, and any number of processes may open the same store.
pub struct Journal {
    pub(crate) store: Box<dyn Store>,
    pub(crate) kinds: Kinds,
    pub(crate) clock: Clock,
    pub(crate) known_blobs: KnownBlobs,
    /// Held while the search index is brought up to date, so that threads do not repeat the work.
    pub(crate) indexing: Mutex<()>,
    writer: Option<Writer>,
}

impl Journal {
    /// Without a key the journal is read-only, and writes nothing, not even a search index.
    pub fn new(store: impl Store + 'static, key: Option<LogKey>, kinds: Kinds) -> Result<Self> {
        Ok(Self {
            store: Box::new(store),
            kinds,
            clock: Clock::system(),
            known_blobs: KnownBlobs::default(),
            indexing: Mutex::default(),
            writer: key.map(Writer::new),
        })
    }

    /// Reads the time from `clock` instead of the system.
    #[must_use]
    pub fn with_clock(mut self, clock: impl Fn() -> Time + Send + Sync + 'static) -> Self {
        self.clock = Clock(Box::new(clock));
        self
    }

    /// Where to look for keys when the head is not signed by the one in hand, as after another
    /// process has [rotated](Self::rotate_key) it.
    #[must_use]
    pub fn with_key_source(
        mut self,
        source: impl Fn() -> Result<Vec<LogKey>> + Send + Sync + 'static,
    ) -> Self {
        if let Some(writer) = &mut self.writer {
            writer.keys.set_source(Box::new(source));
        }
        self
    }

    /// When a call last found the store's server out of reach.
    pub fn last_outage(&self) -> Option<std::time::Instant> {
        self.store.last_outage()
    }

    pub fn kinds(&self) -> &Kinds {
        &self.kinds
    }

    /// Runs `f` on one consistent view, which holds every commit that returned before this call.
    ///
    /// With a key, a clock far behind the log is an error here as in [`write`](Self::write). An
    /// auditor's clock does not matter.
    pub fn read<T, E: From<Error>>(
        &self,
        f: impl FnOnce(&Snapshot<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let snapshot = self.snapshot()?;
        if self.writer.is_some() {
            clock::require_believable(snapshot.clock, snapshot.last_time(), &snapshot)?;
        }
        f(&snapshot)
    }

    /// The part of the journal that is pruned, if any is.
    pub fn elsewhere(&self) -> Result<Option<Elsewhere>> {
        self.snapshot()?.elsewhere()
    }

    /// Runs `check` again if it fails while a prune goes by, which may have taken what it needed.
    pub fn despite_prunes<T>(&self, check: impl Fn() -> T, holds: impl Fn(&T) -> bool) -> T {
        let store = self.store.without_archive().unwrap_or(&*self.store);
        let border = || Some(Mark::of(&*store.read().ok()?).ok()??.record);
        for _ in 1..MAX_TRIES {
            let (before, found) = (border(), check());
            if holds(&found) || border() == before {
                return found;
            }
        }
        check()
    }

    /// The current checkpoint, as a signed note.
    pub fn checkpoint(&self) -> Result<String> {
        match (self.snapshot()?.head, &self.writer) {
            (Some(head), _) => head.checkpoint().map(|_| head.checkpoint),
            (None, Some(writer)) => {
                Ok(Checkpoint::sign(&writer.keys.current(), 0, Frontier::default().root()))
            }
            (None, None) => Err(Error::Invalid("the journal is empty: nothing is signed".into())),
        }
    }

    /// The key that signs the log now.
    pub fn key(&self) -> Result<LogKey> {
        let keys = &self.writer()?.keys;
        match self.snapshot()?.head {
            Some(head) => keys.signer_of(&head),
            None => Ok(keys.current()),
        }
    }

    pub(crate) fn snapshot(&self) -> Result<Snapshot<'_>> {
        let view = self.store.read()?;
        let head = view.head()?.as_deref().map(Head::decode).transpose()?;
        let snapshot = Snapshot { view, head, clock: (self.clock.0)(), border: OnceCell::new() };
        store::require_no_loss(&*snapshot.view, snapshot.size()).map(|()| snapshot)
    }

    pub(crate) fn writer(&self) -> Result<&Writer> {
        self.writer.as_ref().ok_or(Error::ReadOnly)
    }
}
