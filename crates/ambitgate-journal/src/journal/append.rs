//! Every way of adding to a journal.

use ambitgate_core::Digest;

use super::Journal;
use crate::rotation::retired_keys;
use crate::write::Log;
use crate::{ClockConfirmed, Error, EvidenceId, KeyRotated, LogKey, Result, Tx, clock};

impl Journal {
    /// Runs `f` under the log's write lock, and returns once what it appended is durable.
    ///
    /// `f` sees every earlier write of every process. It may run on another caller's thread, and
    /// holds up all writers while it runs. If it fails or panics, what it appended is undone and
    /// the others who share the commit are unaffected.
    pub fn write<T, E>(
        &self,
        f: impl FnOnce(&mut Tx<'_>) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E>
    where
        T: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        self.writer()?.submit(self.log(), false, |tx| {
            clock::require_believable(tx.clock, tx.now(), tx)?;
            f(tx)
        })
    }

    /// As [`write`](Self::write), for a record that takes authority away. It has a commit of its
    /// own, which an embedded store can make even on a full disk.
    pub fn write_urgently<T, E>(
        &self,
        f: impl FnOnce(&mut Tx<'_>) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E>
    where
        T: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        self.writer()?.submit(self.log(), true, |tx| {
            clock::require_believable(tx.clock, tx.now(), tx)?;
            f(tx)
        })
    }

    /// Stores `bytes` durably, unless they are there already. Call it before the
    /// [`write`](Self::write) that cites them, not inside it.
    pub fn put_blob(&self, bytes: &[u8], digest: Digest) -> Result<()> {
        self.writer()?.refuse_reentry()?;
        if !self.store.read()?.has_blob(digest)? {
            self.store.put_blob(digest, bytes)?;
        }
        Ok(())
    }

    /// Records a [`ClockConfirmed`], so that a log which is ahead of the clock takes records again.
    ///
    /// The journal's time is then never earlier than the true time, so no deadline is missed. But
    /// [no length of time passes](Tx::time_stands_still), so `f` must end, in the same commit,
    /// whatever was granted for one. `None` if the clock is not behind, and then nothing is done.
    pub fn confirm_clock<T, E>(
        &self,
        f: impl FnOnce(&mut Tx<'_>, EvidenceId) -> Result<T, E> + Send + 'static,
    ) -> Result<Option<T>, E>
    where
        T: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        self.writer()?.submit(self.log(), false, |tx| {
            if !tx.time_stands_still() {
                return Ok(None);
            }
            let id = tx.append(&ClockConfirmed { clock: tx.clock })?;
            f(tx, id).map(Some)
        })
    }

    /// Records a [`KeyRotated`], and signs with `next` from that commit on.
    ///
    /// First save `next` where every writer's [key source](Self::with_key_source) finds it. Delete
    /// the old secret once this returns. A crash between the steps then loses nothing, because a
    /// writer always signs with whichever key signed the head.
    pub fn rotate_key(&self, next: LogKey) -> Result<EvidenceId> {
        self.write(move |tx| {
            let event = KeyRotated { previous: tx.key().verifier(), next: next.verifier() };
            if event.previous.origin() != event.next.origin() {
                return Err(Error::Invalid("the new key is for another log".into()));
            }
            if event.next == event.previous || retired_keys(tx)?.contains(&event.next) {
                return Err(Error::Invalid("the new key has signed this log before".into()));
            }
            let id = tx.append(&event)?;
            tx.sign_with(next);
            Ok(id)
        })
    }

    fn log(&self) -> Log<'_> {
        let Self { store, kinds, clock, known_blobs, .. } = self;
        Log { store: &**store, kinds, clock, known_blobs }
    }
}
