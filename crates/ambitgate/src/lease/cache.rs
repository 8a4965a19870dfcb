//! Grants and policies never change once recorded, so each is read and compiled once.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, OnceLock};

use ambitgate_journal::{self as journal, Event, State};
use parking_lot::Mutex;

use super::issue_records::Granted;
use super::policy::{PolicyChanged, RootPolicy};
use super::{Grant, LeaseId, Policy, Standing};
use crate::api::Caller;
use crate::{Digest, Engine, EvidenceId, Result};

const MOST_REMEMBERED: usize = 4096;

/// What an engine keeps in memory for leases.
#[derive(Default)]
pub struct Leases {
    grants: Mutex<HashMap<LeaseId, Arc<Terms>>>,
    policies: Mutex<HashMap<EvidenceId, Arc<Policy>>>,
    /// `policy.toml` as it was last parsed, by the digest of its bytes.
    pub(super) policy_file: Mutex<Option<(Digest, RootPolicy)>>,
    pub(super) session_id: OnceLock<String>,
}

/// A lease's grant, and the records that it was compiled from.
pub(super) struct Terms {
    pub grant: Arc<Grant>,
    pub granted: EvidenceId,
    pub policy: EvidenceId,
}

impl Engine {
    /// A lease's compiled grant, whether or not the lease is still live.
    pub fn grant(&self, lease_id: LeaseId) -> Result<Arc<Grant>> {
        let terms = match self.cached_terms(lease_id) {
            Some(terms) => terms,
            None => self.terms_of(&self.standing(&Caller::Operator, lease_id)?)?,
        };
        Ok(terms.grant.clone())
    }

    pub(super) fn standing(&self, caller: &Caller, lease_id: LeaseId) -> Result<Standing> {
        self.journal().read(|state| Standing::reached(state, caller, lease_id))
    }

    /// `None` if no such lease was issued.
    pub(super) fn terms(&self, lease_id: LeaseId) -> Result<Option<Arc<Terms>>> {
        if let Some(terms) = self.cached_terms(lease_id) {
            return Ok(Some(terms));
        }
        let standing = self.journal().read(|state| Standing::find(state, lease_id))?;
        standing.map(|standing| self.terms_of(&standing)).transpose()
    }

    /// As [`Self::terms`], by the tables of a replay.
    pub(super) fn terms_in(&self, state: &dyn State, id: LeaseId) -> Result<Option<Arc<Terms>>> {
        Standing::find(state, id)?.map(|standing| self.terms_of(&standing)).transpose()
    }

    pub(super) fn terms_of(&self, standing: &Standing) -> Result<Arc<Terms>> {
        if let Some(terms) = self.cached_terms(standing.id)
            && terms.granted == standing.granted
        {
            return Ok(terms);
        }
        let Granted { lease, place, policy, .. } = self.cited(standing.granted)?;
        let grant = Arc::new(Grant::new(lease.manifest, self.recorded_policy(policy)?, place));
        let terms = Arc::new(Terms { grant, granted: standing.granted, policy });
        remember(&self.leases().grants, standing.id, terms.clone());
        Ok(terms)
    }

    pub(super) fn recorded_policy(&self, id: EvidenceId) -> Result<Arc<Policy>> {
        if let Some(policy) = self.leases().policies.lock().get(&id) {
            return Ok(policy.clone());
        }
        let policy = self.cited::<PolicyChanged>(id)?.policy;
        remember(&self.leases().policies, id, policy.clone());
        Ok(policy)
    }

    /// A record that a row or another record points to.
    pub(super) fn cited<E: Event>(&self, id: EvidenceId) -> Result<E> {
        let entry = self.journal().read(|snapshot| snapshot.entry(id))?;
        let event = entry.map(|entry| entry.event()).transpose()?.flatten();
        let missing = || journal::Error::Damaged(format!("there is no `{}` {id}", E::KIND));
        Ok(event.ok_or_else(missing)?)
    }

    fn cached_terms(&self, lease_id: LeaseId) -> Option<Arc<Terms>> {
        self.leases().grants.lock().get(&lease_id).cloned()
    }
}

fn remember<K: Eq + Hash, V>(cache: &Mutex<HashMap<K, V>>, key: K, value: V) {
    let mut cache = cache.lock();
    if cache.len() >= MOST_REMEMBERED {
        cache.clear();
    }
    cache.insert(key, value);
}
