//! Grants and policies never change once recorded, so each is read and compiled once.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, OnceLock};

use ambitgate_journal::{self as journal, Event, State};
use parking_lot::Mutex;

use crate::engine::Caller;
use crate::lease::issue::records::Granted;
use crate::lease::policy::{PolicyChanged, RootPolicy};
use crate::lease::{Grant, LeaseId, LeaseState, Policy};
use crate::{Digest, Engine, EvidenceId, Result};

/// The most bytes of records that one cache stands for: several thousand usual leases.
const MAX_BYTES: usize = 16 << 20;

/// What an engine keeps in memory for leases.
#[derive(Default)]
pub(crate) struct Leases {
    grants: Cache<LeaseId, Terms>,
    policies: Cache<EvidenceId, Policy>,
    /// `policy.toml` as it was last parsed, by the digest of its bytes.
    pub(crate) policy_file: Mutex<Option<(Digest, RootPolicy)>>,
    pub(crate) session_id: OnceLock<String>,
}

/// A lease's grant, and the records that it was compiled from.
pub(crate) struct Terms {
    pub grant: Arc<Grant>,
    pub root: LeaseId,
    pub granted: EvidenceId,
    pub policy: EvidenceId,
}

/// A lease's compiled grant, whether or not the lease is still live.
pub fn grant(engine: &Engine, lease_id: LeaseId) -> Result<Arc<Grant>> {
    let terms = match engine.cache::<Leases>().grants.get(&lease_id) {
        Some(terms) => terms,
        None => terms_of(engine, &lease_state(engine, &Caller::Operator, lease_id)?)?,
    };
    Ok(terms.grant.clone())
}

pub(crate) fn lease_state(
    engine: &Engine,
    caller: &Caller,
    lease_id: LeaseId,
) -> Result<LeaseState> {
    engine.journal().read(|state| LeaseState::reached(state, caller, lease_id))
}

/// `None` if no such lease was issued.
pub(crate) fn terms(engine: &Engine, lease_id: LeaseId) -> Result<Option<Arc<Terms>>> {
    if let Some(terms) = engine.cache::<Leases>().grants.get(&lease_id) {
        return Ok(Some(terms));
    }
    let lease_state = engine.journal().read(|state| LeaseState::find(state, lease_id))?;
    lease_state.map(|lease_state| terms_of(engine, &lease_state)).transpose()
}

/// As [`terms`], by the tables of a replay.
pub(crate) fn terms_in(
    engine: &Engine,
    state: &dyn State,
    id: LeaseId,
) -> Result<Option<Arc<Terms>>> {
    LeaseState::find(state, id)?.map(|lease_state| terms_of(engine, &lease_state)).transpose()
}

pub(crate) fn terms_of(engine: &Engine, lease_state: &LeaseState) -> Result<Arc<Terms>> {
    if let Some(terms) = engine.cache::<Leases>().grants.get(&lease_state.id)
        && terms.granted == lease_state.granted
    {
        return Ok(terms);
    }
    let (Granted { lease, place, policy, .. }, bytes) =
        cited_with_size(engine, lease_state.granted)?;
    let grant = Arc::new(Grant::new(lease.manifest, recorded_policy(engine, policy)?, place));
    let terms =
        Arc::new(Terms { grant, root: lease_state.root(), granted: lease_state.granted, policy });
    engine.cache::<Leases>().grants.insert(lease_state.id, terms.clone(), bytes);
    Ok(terms)
}

pub(crate) fn recorded_policy(engine: &Engine, id: EvidenceId) -> Result<Arc<Policy>> {
    if let Some(policy) = engine.cache::<Leases>().policies.get(&id) {
        return Ok(policy);
    }
    let (PolicyChanged { policy, .. }, bytes) = cited_with_size(engine, id)?;
    engine.cache::<Leases>().policies.insert(id, policy.clone(), bytes);
    Ok(policy)
}

/// A record that a row or another record points to.
pub(crate) fn cited<E: Event>(engine: &Engine, id: EvidenceId) -> Result<E> {
    Ok(cited_with_size(engine, id)?.0)
}

fn cited_with_size<E: Event>(engine: &Engine, id: EvidenceId) -> journal::Result<(E, usize)> {
    let missing = || journal::Error::Damaged(format!("there is no `{}` {id}", E::KIND));
    let entry = engine.journal().read(|snapshot| snapshot.entry(id))?.ok_or_else(missing)?;
    Ok((entry.event()?.ok_or_else(missing)?, entry.bytes().len()))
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
        if *total + bytes > MAX_BYTES {
            (*values, *total) = Default::default();
        }
        values.insert(key, value);
        *total += bytes;
    }
}
