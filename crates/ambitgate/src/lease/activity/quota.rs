//! Each tree of leases has a quota of journal space, so that no agent can fill the disk.

use ambitgate_journal::{self as journal, Tables, Tx, account};

use crate::engine::Caller;
use crate::lease::activity::end;
use crate::lease::state::{cache, held_by};
use crate::lease::{LeaseId, LeaseState};
use crate::{Engine, Error, Result};

/// The quota that a write counts against, if it has one.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Quota(Option<Tree>);

#[derive(Debug, Clone, Copy)]
struct Tree {
    root: LeaseId,
    mib: u64,
}

/// Writes for `caller`. A holder's records count against its own tree's quota, and anyone
/// else's against that of the `lease` that they are about.
pub(crate) fn write_for<T: Send + 'static>(
    engine: &Engine,
    caller: &Caller,
    lease: Option<LeaseId>,
    work: impl FnOnce(&mut Tx<'_>) -> Result<T> + Send + 'static,
) -> Result<T> {
    let quota = quota(engine, caller, lease)?;
    engine.journal().write(move |tx| quota.charge(tx, work))
}

pub(crate) fn quota(engine: &Engine, caller: &Caller, lease: Option<LeaseId>) -> Result<Quota> {
    let terms =
        held_by(caller)?.or(lease).map(|id| cache::terms(engine, id)).transpose()?.flatten();
    Ok(Quota(terms.map(|it| Tree { root: it.root, mib: it.grant.policy().journal_quota_mib })))
}

impl Quota {
    /// Charges what `work` appends. The write that uses the quota up also stops the tree, so that
    /// the journal says why it ends there.
    pub fn charge<T>(
        self,
        tx: &mut Tx<'_>,
        work: impl FnOnce(&mut Tx<'_>) -> Result<T>,
    ) -> Result<T> {
        let Some(Tree { root, mib }) = self.0 else { return work(tx) };
        // A tree that a prune has forgotten must not get a row again.
        if account::used(tx, &root.to_string())? == 0 && LeaseState::find(tx, root)?.is_none() {
            return work(tx);
        }
        self.require_room(tx)?;
        let done = tx.on_account(&root.to_string(), work)?;
        if self.require_room(tx).is_err() {
            end::stop(tx, root, &format!("its journal quota of {mib} MiB is used up"))?;
        }
        Ok(done)
    }

    /// For one of several writes in a commit. A lack of room is its own answer, and fails no other.
    pub fn charge_if_room<T>(
        self,
        tx: &mut Tx<'_>,
        work: impl FnOnce(&mut Tx<'_>) -> Result<T>,
    ) -> Result<Result<T>> {
        match self.require_room(tx) {
            Ok(()) => self.charge(tx, work).map(Ok),
            Err(refusal) => Ok(Err(refusal)),
        }
    }

    pub fn require_room(self, tx: &Tx<'_>) -> Result<()> {
        let Some(Tree { root, mib }) = self.0 else { return Ok(()) };
        if account::used(tx, &root.to_string())? < mib.saturating_mul(1 << 20) {
            return Ok(());
        }
        let reason = format!("lease {root} and its descendants have used {mib} MiB of the journal");
        Err(Error::refused("journal_quota_exceeded", reason)
            .help("issue a new root lease; the root policy's `journal_quota_mib` sets the limit"))
    }
}

/// Counts what a record keeps outside the log against the quota of `lease`.
pub(crate) fn charge_held(
    tables: &mut dyn Tables,
    lease: LeaseId,
    bytes: u64,
) -> journal::Result<()> {
    let root = LeaseState::get(tables, lease)?.root();
    account::charge(tables, &root.to_string(), bytes)
}
