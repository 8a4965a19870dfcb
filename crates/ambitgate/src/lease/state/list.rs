//! Listing leases, one level of the tree and one page at a time.

use ambitgate_journal::{self as journal, Snapshot};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::{Caller, Operation, Role};
use crate::lease::state::{OPEN, TREE, held_by, show, tree_prefix};
use crate::lease::{LeaseId, LeaseState, Status, Summary};
use crate::{Engine, Result};

/// List the root leases, or the children of one lease, newest first. For a holder, the only root
/// is its own lease.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ListLeases {
    /// List this lease's children instead of the roots.
    pub parent: Option<LeaseId>,
    /// Leave out those that have ended.
    pub live: bool,
    /// The `next` of the page before.
    pub after: Option<String>,
    /// At most 1,000; by default 100.
    pub limit: Option<usize>,
}

/// One page of leases.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "LeasePage")]
pub struct Page {
    /// Newest first.
    pub leases: Vec<Summary>,
    /// Absent on the last page. An earlier one may be short, or even empty.
    pub next: Option<String>,
}

impl ListLeases {
    /// The most leases in one answer.
    pub const MAX: usize = 1000;

    /// One more than `limit`, if there are more, each with its key.
    fn rows(&self, state: &Snapshot<'_>, limit: usize) -> journal::Result<Vec<(String, LeaseId)>> {
        let (prefix, after) = (tree_prefix(self.parent), self.after.as_deref());
        if !self.live {
            return TREE.scan(state, &prefix, after, limit + 1);
        }
        let rows = OPEN.scan(state, &prefix, after, limit + 1)?;
        Ok(rows.into_iter().map(|(key, (id, _))| (key, id)).collect())
    }
}

impl Operation for ListLeases {
    const NAME: &'static str = "lease/list";
    const ROLES: &'static [Role] = &[Role::Auditor, Role::Holder];
    type Output = Page;

    fn run(self, engine: &Engine, caller: &Caller) -> Result<Page> {
        if self.parent.is_none() {
            show::expire_leases_for(engine, caller);
        }
        let limit = self.limit.unwrap_or(100).clamp(1, Self::MAX);
        engine.journal().read(|state| {
            self.parent.map(|parent| LeaseState::reached(state, caller, parent)).transpose()?;
            let rows = match held_by(caller)? {
                Some(own) if self.parent.is_none() => vec![(String::new(), own)],
                _ => self.rows(state, limit)?,
            };
            let next = (rows.len() > limit).then(|| rows[limit - 1].0.clone());
            let mut leases = Vec::new();
            for (_, id) in rows.into_iter().take(limit) {
                let lease_state = LeaseState::get(state, id)?;
                if !self.live || lease_state.status(state.now()) == Status::Live {
                    leases.push(lease_state.summary(state, state.now())?);
                }
            }
            Ok(Page { leases, next })
        })
    }
}
