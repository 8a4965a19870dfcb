//! Listing leases, one level of the tree and one page at a time.

use std::ops::Deref;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::{Caller, Operation, Role};
use crate::lease::state::search::Search;
use crate::lease::state::{OPEN, TREE, held_by, show, tree_prefix};
use crate::lease::{Budget, LeaseId, LeaseState, Status, Summary};
use crate::{Engine, Error, Result};

/// The statuses that count as a denial. A person's rejection leads to a `deny`.
const DENIED: [&str; 3] = ["deny", "FAIL", "refused"];

/// List the root leases, or the children of one lease, newest first. For a holder, the only root
/// is its own lease.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ListLeases {
    /// List this lease's children instead of the roots.
    pub parent: Option<LeaseId>,
    /// List the leases of any depth whose id starts with this, or in whose agent's name and purpose
    /// each of these words starts a word. Letter case does not count. Not for a holder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub search: Option<String>,
    /// Count each one's denials. Not for a holder.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub denials: bool,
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
    pub leases: Vec<Listed>,
    /// Absent on the last page. An earlier one may be short, or even empty.
    pub next: Option<String>,
}

/// A lease in a listing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ListedLease")]
pub struct Listed {
    /// Its status and what it has spent.
    #[serde(flatten)]
    pub summary: Summary,
    /// Of steps, tokens and cost, the least that it or any ancestor has left.
    pub left: Budget,
    /// Its own records with the status `deny`, `FAIL` or `refused`, if they were asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub denials: Option<u64>,
}

impl Deref for Listed {
    type Target = Summary;

    fn deref(&self) -> &Summary {
        &self.summary
    }
}

impl ListLeases {
    /// The most leases in one answer.
    pub const MAX: usize = 1000;

    /// Up to `most` of the leases that are asked for, each with its key.
    fn rows(
        &self,
        engine: &Engine,
        caller: &Caller,
        most: usize,
    ) -> Result<Vec<(String, LeaseId)>> {
        let (held, after) = (held_by(caller)?, self.after.as_deref());
        if held.is_some() && (self.search.is_some() || self.denials) {
            return Err(Error::forbidden("a holder cannot search the journal"));
        }
        if let Some(text) = &self.search {
            if self.parent.is_some() {
                let reason = "a search covers every lease, so it takes no `parent`";
                return Err(Error::invalid("request_invalid", reason));
            }
            return Search::new(text, after)?.rows(engine, self.live, most);
        }
        engine.journal().read(|state| {
            self.parent.map(|parent| LeaseState::reached(state, caller, parent)).transpose()?;
            let prefix = tree_prefix(self.parent);
            Ok(match held {
                Some(own) if self.parent.is_none() => vec![(String::new(), own)],
                _ if self.live => {
                    let rows = OPEN.scan(state, &prefix, after, most)?;
                    rows.into_iter().map(|(key, (id, _))| (key, id)).collect()
                }
                _ => TREE.scan(state, &prefix, after, most)?,
            })
        })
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
        let rows = self.rows(engine, caller, limit + 1)?;
        let next = (rows.len() > limit).then(|| rows[limit - 1].0.clone());
        let mut leases = engine.journal().read(|state| {
            let mut leases = Vec::new();
            for (_, id) in rows.into_iter().take(limit) {
                let (lease_state, now) = (LeaseState::get(state, id)?, state.now());
                if !self.live || lease_state.status(now) == Status::Live {
                    let (summary, left) =
                        (lease_state.summary(state, now)?, lease_state.left(state)?);
                    leases.push(Listed { summary, left: left.budget(), denials: None });
                }
            }
            Ok::<_, Error>(leases)
        })?;
        if self.denials {
            count_denials(engine, &mut leases)?;
        }
        Ok(Page { leases, next })
    }
}

fn count_denials(engine: &Engine, leases: &mut [Listed]) -> Result<()> {
    let terms = |lease: &Listed| {
        let lease = ("lease".to_owned(), lease.lease_id.to_string());
        DENIED.map(|status| vec![lease.clone(), ("status".into(), status.into())])
    };
    let counts = engine.journal().count_each(&Vec::from_iter(leases.iter().flat_map(terms)))?;
    for (lease, counts) in leases.iter_mut().zip(counts.chunks(DENIED.len())) {
        lease.denials = Some(counts.iter().sum());
    }
    Ok(())
}
