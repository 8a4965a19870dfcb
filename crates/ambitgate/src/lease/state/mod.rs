//! What the log says of each lease so far, and the tables that find leases.

pub mod amount;
pub mod cache;
pub mod list;
pub mod search;
pub mod show;

use ambitgate_journal::{self as journal, State, Table, Tables, account};
use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::Caller;
use crate::lease::state::amount::{Limits, Units};
use crate::lease::{Amount, Budget, Containment, Denial, Lease, LeaseId, Reason};
use crate::{Error, EvidenceId, Result, Time};

const LEASES: Table<LeaseState> = Table::new("leases");
/// What never changes and only a listing needs, so that a spend rewrites a short row.
pub(crate) const LABELS: Table<Label> = Table::new("lease_labels");
/// By [`LeaseState::tree_key`]: the children of a lease, or the roots, newest first.
pub(crate) const TREE: Table<LeaseId> = Table::new("lease_tree");
/// As [`TREE`], for the leases with no record of their end.
pub(crate) const OPEN: Table<(LeaseId, Time)> = Table::new("lease_open");
/// The same leases, in the order in which they expire.
const EXPIRIES: Table<(LeaseId, Time)> = Table::new("lease_expiries");

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct LeaseState {
    pub id: LeaseId,
    /// Oldest first.
    pub ancestors: Vec<LeaseId>,
    pub granted: EvidenceId,
    pub expires_at: Time,
    pub limits: Limits,
    /// By this lease and its descendants.
    pub spent: Units,
    /// All that were ever issued.
    pub children: u64,
    pub heartbeat_at: Option<Time>,
    pub containment: Option<Containment>,
    pub ending: Option<Ending>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Label {
    pub name: String,
    pub purpose: String,
    pub issued_at: Time,
}

/// Whether a lease is live, or else how it ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "LeaseStatus")]
#[display("{}", ambitgate_core::json::name_of(self))]
pub enum Status {
    /// It can allow things.
    Live,
    /// Its agent has finished.
    Completed,
    /// The operator has ended it.
    Stopped,
    /// The issuer or an ancestor has ended it.
    Revoked,
    /// Its time has run out.
    Expired,
}

/// How a lease ended.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Ending {
    /// Any but `live`.
    pub status: Status,
    /// When that was recorded.
    pub at: Time,
    /// The ancestor that revoked it; absent if the issuer did.
    pub by: Option<LeaseId>,
    /// As it was given.
    pub reason: Option<String>,
}

impl Status {
    /// Why a lease in this status allows nothing.
    pub fn denial_reason(self) -> Option<Reason> {
        match self {
            Self::Live => None,
            Self::Completed => Some(Reason::LeaseCompleted),
            Self::Stopped => Some(Reason::LeaseStopped),
            Self::Revoked => Some(Reason::LeaseRevoked),
            Self::Expired => Some(Reason::LeaseExpired),
        }
    }
}

impl LeaseState {
    pub fn find(state: &dyn State, id: LeaseId) -> journal::Result<Option<Self>> {
        LEASES.get(state, &id.to_string())
    }

    /// For a lease that a record or another row names.
    pub fn get(state: &dyn State, id: LeaseId) -> journal::Result<Self> {
        let missing = || journal::Error::Damaged(format!("lease {id} was never granted"));
        Self::find(state, id)?.ok_or_else(missing)
    }

    /// A holder gets one answer for a lease that does not exist and for one that is not its own.
    pub fn find_for(state: &dyn State, caller: &Caller, id: LeaseId) -> Result<Option<Self>> {
        let found = Self::find(state, id)?;
        let is_reached = |held| found.as_ref().is_some_and(|it| it.id == held || it.is_under(held));
        match held_by(caller)? {
            Some(held) if !is_reached(held) => {
                Err(Error::forbidden("a holder reaches only its own lease and its descendants"))
            }
            _ => Ok(found),
        }
    }

    pub fn reached(state: &dyn State, caller: &Caller, id: LeaseId) -> Result<Self> {
        Self::find_for(state, caller, id)?.ok_or_else(|| {
            Error::not_found("lease_unknown", format!("there is no lease {id}"))
                .help("`lease list` shows the leases; is this the same home, or did it end before a prune?")
        })
    }

    /// Visits every lease that the tables have, live or not.
    pub fn each(
        state: &dyn State,
        mut visit: impl FnMut(Self) -> journal::Result<()>,
    ) -> journal::Result<()> {
        LEASES.each(state, |_, lease_state| visit(lease_state))
    }

    pub fn parent(&self) -> Option<LeaseId> {
        self.ancestors.last().copied()
    }

    pub fn root(&self) -> LeaseId {
        self.ancestors.first().copied().unwrap_or(self.id)
    }

    pub fn is_under(&self, ancestor: LeaseId) -> bool {
        self.ancestors.contains(&ancestor)
    }

    /// Ending a lease ends its descendants in the same commit, so one row has the answer.
    pub fn status(&self, now: Time) -> Status {
        match &self.ending {
            Some(ending) => ending.status,
            None if now >= self.expires_at => Status::Expired,
            None => Status::Live,
        }
    }

    pub fn require_live(&self, now: Time) -> Result<()> {
        let Some(reason) = self.status(now).denial_reason() else { return Ok(()) };
        let error = Error::refused("", reason.explanation()).about(self.id);
        Err(Error { code: reason.to_string().into(), ..error })
    }

    /// What can still be spent: the least that this lease or any ancestor has left.
    pub fn left(&self, state: &dyn State) -> journal::Result<Limits> {
        self.ancestors.iter().try_fold(self.limits.less(self.spent), |left, &id| {
            let ancestor = Self::get(state, id)?;
            Ok(left.least(ancestor.limits.less(ancestor.spent)))
        })
    }

    /// What remains of `granted`, this lease's budget, for a child to be narrowed against.
    pub fn remaining(&self, state: &dyn State, granted: &Budget, now: Time) -> Result<Budget> {
        let children = open_under(state, Some(self.id))?;
        let live = children.iter().filter(|(_, expires_at)| now < *expires_at).count() as u64;
        let time_left = self.expires_at.saturating_since(now).as_millis() as u64;
        Ok(Budget {
            wall_clock_ms: granted.wall_clock_ms.map(|_| time_left),
            depth: granted.depth,
            fan_out: granted.fan_out.map(|most| most.saturating_sub(live)),
            ..self.left(state)?.budget()
        })
    }

    /// Up to `most` leases that have expired with no record of it.
    pub fn overdue(state: &dyn State, now: Time, most: usize) -> journal::Result<Vec<LeaseId>> {
        // Usually none is, which the first row shows.
        let due = |most| -> journal::Result<Vec<_>> {
            let rows = EXPIRIES.scan(state, "", None, most)?.into_iter();
            Ok(rows.map_while(|(_, (id, expires_at))| (now >= expires_at).then_some(id)).collect())
        };
        if due(1)?.is_empty() { Ok(Vec::new()) } else { due(most) }
    }

    pub fn open(
        tables: &mut dyn Tables,
        lease: &Lease,
        granted: EvidenceId,
    ) -> journal::Result<()> {
        let Lease { lease_id: id, manifest, issued_at, expires_at, .. } = lease;
        if Self::find(tables, *id)?.is_some() {
            return Err(journal::Error::Invalid(format!("lease {id} is granted twice")));
        }
        let mut ancestors = Vec::new();
        if let Some(parent) = lease.parent_lease_id {
            let parent = Self::update(tables, parent, |parent| parent.children += 1)?;
            ancestors = [parent.ancestors, vec![parent.id]].concat();
        }
        let lease_state = Self {
            id: *id,
            ancestors,
            granted,
            expires_at: *expires_at,
            limits: Limits::of(&manifest.budget),
            spent: Units::default(),
            children: 0,
            heartbeat_at: None,
            containment: None,
            ending: None,
        };
        let (name, purpose) =
            (manifest.agent.name.to_string(), manifest.intent.purpose.to_string());
        LABELS.put(tables, &id.to_string(), &Label { name, purpose, issued_at: *issued_at })?;
        TREE.put(tables, &lease_state.tree_key(), id)?;
        OPEN.put(tables, &lease_state.tree_key(), &(*id, *expires_at))?;
        EXPIRIES.put(tables, &lease_state.expiry_key(), &(*id, *expires_at))?;
        LEASES.put(tables, &id.to_string(), &lease_state)
    }

    pub fn close(tables: &mut dyn Tables, id: LeaseId, ending: Ending) -> journal::Result<()> {
        let lease_state =
            Self::update(tables, id, |lease_state| lease_state.ending = Some(ending))?;
        OPEN.delete(tables, &lease_state.tree_key())?;
        EXPIRIES.delete(tables, &lease_state.expiry_key())
    }

    /// Removes every row of a lease that has ended, if it has any.
    pub fn forget(tables: &mut dyn Tables, id: LeaseId) -> journal::Result<()> {
        let Some(lease_state) = Self::find(tables, id)? else { return Ok(()) };
        if lease_state.ending.is_none() {
            return Err(journal::Error::Invalid(format!("lease {id} is forgotten before its end")));
        }
        TREE.delete(tables, &lease_state.tree_key())?;
        LABELS.delete(tables, &id.to_string())?;
        account::close(tables, &id.to_string())?;
        LEASES.delete(tables, &id.to_string())
    }

    /// Counts `amount` against a lease and every ancestor.
    pub fn charge(tables: &mut dyn Tables, id: LeaseId, amount: Amount) -> journal::Result<()> {
        Self::recharge(tables, id, Amount::default(), amount)
    }

    /// As [`charge`](Self::charge), in place of what was charged `before`.
    pub fn recharge(
        tables: &mut dyn Tables,
        id: LeaseId,
        before: Amount,
        amount: Amount,
    ) -> journal::Result<()> {
        let charge = |it: &mut Self| it.spent = it.spent.minus(before.units()).plus(amount.units());
        let ancestors = Self::update(tables, id, charge)?.ancestors;
        ancestors.into_iter().try_for_each(|id| Self::update(tables, id, charge).map(drop))
    }

    pub fn update(
        tables: &mut dyn Tables,
        id: LeaseId,
        change: impl FnOnce(&mut Self),
    ) -> journal::Result<Self> {
        let mut lease_state = Self::get(tables, id)?;
        change(&mut lease_state);
        LEASES.put(tables, &id.to_string(), &lease_state).map(|()| lease_state)
    }

    fn tree_key(&self) -> String {
        format!("{}{:016x}", tree_prefix(self.parent()), u64::MAX - self.granted.index())
    }

    fn expiry_key(&self) -> String {
        format!("{:.3}/{}", self.expires_at, self.id)
    }
}

/// Why a lease allows nothing at `now`, or cannot pay `cost`.
pub(crate) fn state_denial(
    state: &dyn State,
    lease_state: Option<&LeaseState>,
    cost: Option<Amount>,
    now: Time,
) -> Result<Option<Denial>> {
    let Some(lease_state) = lease_state else { return Ok(Some(Reason::LeaseUnknown.into())) };
    let reason = match (lease_state.status(now).denial_reason(), cost) {
        (None, Some(cost)) => lease_state.left(state)?.exceeded_by(cost.units()),
        (ended, _) => ended,
    };
    Ok(reason.map(Denial::from))
}

/// A lease's children, or the roots, whose end is not recorded, each with its expiry.
pub(crate) fn open_under(
    state: &dyn State,
    parent: Option<LeaseId>,
) -> Result<Vec<(LeaseId, Time)>> {
    let rows = OPEN.scan(state, &tree_prefix(parent), None, usize::MAX)?;
    Ok(rows.into_iter().map(|(_, child)| child).collect())
}

/// What the keys of a lease's children start with, or those of the roots.
pub(crate) fn tree_prefix(parent: Option<LeaseId>) -> String {
    parent.map_or_else(|| "root/".into(), |parent| format!("{parent}/"))
}

/// The lease that bounds the caller's reach, if it is a holder.
pub(crate) fn held_by(caller: &Caller) -> Result<Option<LeaseId>> {
    match caller {
        Caller::Holder { lease_id } => lease_id.parse().map(Some).map_err(Error::forbidden),
        Caller::Operator | Caller::Token { .. } => Ok(None),
    }
}
