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

/// The most bytes of records that one cache stands for: several thousand usual leases.
const MOST_BYTES: usize = 16 << 20;

/// What an engine keeps in memory for leases.
#[derive(Default)]
pub(crate) struct Leases {
    grants: Cache<LeaseId, Terms>,
    policies: Cache<EvidenceId, Policy>,
    /// `policy.toml` as it was last parsed, by the digest of its bytes.
    pub(super) policy_file: Mutex<Option<(Digest, RootPolicy)>>,
    pub(super) session_id: OnceLock<String>,
}

/// A lease's grant, and the records that it was compiled from.
pub(super) struct Terms {
    pub grant: Arc<Grant>,
    pub root: LeaseId,
    pub granted: EvidenceId,
    pub policy: EvidenceId,
}

impl Engine {
    /// A lease's compiled grant, whether or not the lease is still live.
    pub fn grant(&self, lease_id: LeaseId) -> Result<Arc<Grant>> {
        let terms = match self.leases().grants.get(&lease_id) {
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
        if let Some(terms) = self.leases().grants.get(&lease_id) {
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
        if let Some(terms) = self.leases().grants.get(&standing.id)
            && terms.granted == standing.granted
        {
            return Ok(terms);
        }
        let (Granted { lease, place, policy, .. }, bytes) =
            self.cited_with_size(standing.granted)?;
        let grant = Arc::new(Grant::new(lease.manifest, self.recorded_policy(policy)?, place));
        let terms =
            Arc::new(Terms { grant, root: standing.root(), granted: standing.granted, policy });
        self.leases().grants.insert(standing.id, terms.clone(), bytes);
        Ok(terms)
    }

    pub(super) fn recorded_policy(&self, id: EvidenceId) -> Result<Arc<Policy>> {
        if let Some(policy) = self.leases().policies.get(&id) {
            return Ok(policy);
        }
        let (PolicyChanged { policy, .. }, bytes) = self.cited_with_size(id)?;
        self.leases().policies.insert(id, policy.clone(), bytes);
        Ok(policy)
    }

    /// A record that a row or another record points to.
    pub(super) fn cited<E: Event>(&self, id: EvidenceId) -> Result<E> {
        Ok(self.cited_with_size(id)?.0)
    }

    fn cited_with_size<E: Event>(&self, id: EvidenceId) -> journal::Result<(E, usize)> {
        let missing = || journal::Error::Damaged(format!("there is no `{}` {id}", E::KIND));
        let entry = self.journal().read(|snapshot| snapshot.entry(id))?.ok_or_else(missing)?;
        Ok((entry.event()?.ok_or_else(missing)?, entry.bytes().len()))
    }
}

/// It starts afresh when it is full.
struct Cache<K, V>(Mutex<(HashMap<K, Arc<V>>, usize)>);

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V> Cache<K, V> {
    fn get(&self, key: &K) -> Option<Arc<V>> {
        self.0.lock().0.get(key).cloned()
    }

    fn insert(&self, key: K, value: Arc<V>, bytes: usize) {
        let (values, total) = &mut *self.0.lock();
        if *total + bytes > MOST_BYTES {
            (*values, *total) = Default::default();
        }
        values.insert(key, value);
        *total += bytes;
    }
}
