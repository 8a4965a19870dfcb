//! The model calls that are not settled yet.

use std::collections::HashSet;
use std::time::Duration;

use ambitgate_journal::{self as journal, State, Table, Tables};
use serde::{Deserialize, Serialize};

use crate::lease::{Amount, LeaseId, LeaseState};
use crate::{Digest, EvidenceId, Time};

/// By the root of the lease's tree, newest first.
const HOLDS: Table<OpenCall> = Table::new("lease_holds");
/// A call that is older than this was most likely lost in a crash.
const MAX_AGE: Duration = Duration::from_secs(600);
const MAX_SCANNED: usize = 256;

#[derive(Serialize, Deserialize)]
pub(super) struct OpenCall {
    pub lease_id: LeaseId,
    pub model: String,
    pub request_sha256: Digest,
    pub held: Amount,
    pub at: Time,
}

impl OpenCall {
    pub fn find(
        state: &dyn State,
        lease_id: LeaseId,
        request: EvidenceId,
    ) -> journal::Result<Option<Self>> {
        let found = HOLDS.get(state, &key(state, lease_id, request)?)?;
        Ok(found.filter(|call| call.lease_id == lease_id))
    }

    pub fn open(&self, tables: &mut dyn Tables, request: EvidenceId) -> journal::Result<()> {
        LeaseState::charge(tables, self.lease_id, self.held)?;
        let key = key(tables, self.lease_id, request)?;
        HOLDS.put(tables, &key, self)
    }

    pub fn close(
        &self,
        tables: &mut dyn Tables,
        request: EvidenceId,
        charged: Amount,
    ) -> journal::Result<()> {
        LeaseState::recharge(tables, self.lease_id, self.held, charged)?;
        let key = key(tables, self.lease_id, request)?;
        HOLDS.delete(tables, &key)
    }

    /// What the running calls of a tree of leases hold together.
    pub fn held_under(state: &dyn State, root: LeaseId, now: Time) -> journal::Result<Amount> {
        let calls = HOLDS.scan(state, &format!("{root}/"), None, MAX_SCANNED)?;
        let running = calls.iter().filter(|(_, call)| now.saturating_since(call.at) < MAX_AGE);
        let held = running.map(|(_, call)| call.held.units());
        Ok(held.fold(Amount::default().units(), |sum, held| sum.plus(held)).amount())
    }
}

pub(crate) fn leases_with_open_calls(state: &dyn State) -> journal::Result<HashSet<LeaseId>> {
    Ok(HOLDS.scan(state, "", None, usize::MAX)?.into_iter().map(|(_, it)| it.lease_id).collect())
}

fn key(state: &dyn State, lease_id: LeaseId, request: EvidenceId) -> journal::Result<String> {
    let root = LeaseState::get(state, lease_id)?.root();
    Ok(format!("{root}/{:016x}", u64::MAX - request.index()))
}
