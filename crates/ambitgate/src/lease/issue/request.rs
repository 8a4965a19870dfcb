//! One request for a lease, from its parsing to its records.

use std::sync::Arc;

use ambitgate_core::json;
use ambitgate_core::lease::{
    MAX_DOCUMENT_BYTES, MAX_REASON_LEN, SCHEMA_VERSION, differences, hash,
};
use ambitgate_core::text::shorten;
use ambitgate_journal::Tx;
use serde_json::Value;

use crate::engine::Caller;
use crate::lease::activity::end;
use crate::lease::issue::links::with_links;
use crate::lease::issue::records::{Granted, NarrowedRecord, Refused};
use crate::lease::issue::ruling::{self, Allowance, Parent, Refusals, rule};
use crate::lease::issue::{keyed, scoped};
use crate::lease::paths::{check_files, place};
use crate::lease::policy::{self, RootPolicy};
use crate::lease::state::cache::{self, Leases, Terms};
use crate::lease::state::held_by;
use crate::lease::{
    Attachment, Issue, Issued, Lease, LeaseId, LeaseKey, LeaseState, Manifest, Origin, Place,
    Refusal, Shape, Status,
};
use crate::{Digest, Engine, Error, EvidenceId, Result, home};

/// A record nests the manifest further, and must itself stay within what JSON readers take.
const MAX_MANIFEST_NESTING: usize = 64;
/// Each issue records some of the expiries that are due, so that they cannot pile up.
const EXPIRIES_PER_ISSUE: usize = 8;

/// A request with everything read and parsed, so that the write lock is held briefly.
pub(crate) struct IssueRequest {
    caller: Caller,
    lease_id: LeaseId,
    declared: Result<Manifest, Refusals>,
    declared_hash: Digest,
    under: Under,
    key: Option<Digest>,
    renew: bool,
    attach: Option<Attachment>,
    signer: LeaseKey,
    session_id: String,
}

enum Under {
    Policy(RootPolicy, Place),
    Lease(LeaseId, Option<(Arc<Terms>, Place)>),
}

pub(crate) enum Answer {
    New(Issued),
    /// The record of the lease that the key already has.
    Earlier(EvidenceId),
    /// Another policy was recorded since this one was read.
    Outdated,
}

impl IssueRequest {
    pub fn new(issue: &Issue, engine: &Engine, caller: &Caller) -> Result<Self> {
        if depth(&issue.manifest) > MAX_MANIFEST_NESTING {
            let reason = format!("a manifest nests at most {MAX_MANIFEST_NESTING} levels");
            return Err(Error::invalid("too_large", reason));
        }
        let canonical = json::canonical(&issue.manifest);
        if canonical.len() > MAX_DOCUMENT_BYTES {
            let reason = format!("a manifest has at most {} MiB", MAX_DOCUMENT_BYTES >> 20);
            return Err(Error::invalid("too_large", reason));
        }
        let named = issue.manifest["parent_lease_id"].as_str().and_then(|id| id.parse().ok());
        let parent = issue.parent.or(named).or(held_by(caller)?);
        let declared = ruling::declared(&issue.manifest)
            .and_then(|declared| require_known_members(&issue.manifest).map(|()| declared));
        check_files(&issue.files)?;
        let with_own_links = |mut place: Place, policy: &_| {
            place.protected.extend(issue.files.iter().cloned());
            match &declared {
                Ok(declared) => with_links(place, declared, policy),
                Err(_) => place,
            }
        };
        let under = match parent {
            Some(id) => {
                let placed = |terms: Arc<Terms>| {
                    let place = with_own_links(terms.grant.place().clone(), terms.grant.policy());
                    (terms, place)
                };
                Under::Lease(id, cache::terms(engine, id)?.map(placed))
            }
            None => {
                let (workspace, user_home) =
                    (issue.workspace.as_deref(), issue.user_home.as_deref());
                let place = place(workspace, user_home, Some(engine.home().path()))?;
                let root = policy::root_policy(engine)?;
                let place = with_links(place, &root.policy.as_parent(), &root.policy);
                let place = with_own_links(place, &root.policy);
                Under::Policy(root, place)
            }
        };
        let random_id = || home::random().map(LeaseId::from_random);
        let session_id = random_id()?.to_string();
        Ok(Self {
            caller: caller.clone(),
            lease_id: random_id()?,
            declared,
            declared_hash: Digest::of(canonical),
            under,
            key: issue.key.as_deref().map(|key| scoped(parent, key)),
            renew: issue.renew,
            attach: issue.attach.clone().map(|it| it.checked(caller)).transpose()?,
            signer: LeaseKey::current(engine.home())?,
            session_id: engine.cache::<Leases>().session_id.get_or_init(|| session_id).clone(),
        })
    }

    pub fn decide(self, tx: &mut Tx<'_>) -> Result<Answer> {
        if let Under::Lease(id, _) = &self.under {
            LeaseState::find_for(tx, &self.caller, *id)?;
        }
        if let Some(earlier) = self.key.map(|key| keyed(tx, key)).transpose()?.flatten()
            && !(self.renew && earlier.status(tx.now()) == Status::Expired)
        {
            return Ok(Answer::Earlier(earlier.granted));
        }
        if tx.time_stands_still() {
            let reason = format!("no lease is issued until the clock reaches {:.0}", tx.now());
            return Err(Error::unavailable("journal_ahead", reason)
                .help("records were made while the clock was ahead; wait, or use a new home"));
        }
        end::expire_overdue(tx, EXPIRIES_PER_ISSUE)?;
        let (parent, inherited) = match &self.under {
            Under::Policy(root, place) => {
                let Some(policy) = root.record(tx, &self.caller)? else {
                    return Ok(Answer::Outdated);
                };
                (Parent::Policy(root.policy.clone()), Some((place.clone(), policy)))
            }
            Under::Lease(id, found) => {
                let inherited = found.as_ref().map(|(terms, place)| (place.clone(), terms.policy));
                (Parent::Lease(*id, found.as_ref().map(|(terms, _)| terms.clone())), inherited)
            }
        };
        let declared = match &self.declared {
            Ok(declared) => declared,
            Err(refusals) => return self.refuse(tx, refusals.clone()),
        };
        let (allowance, (place, policy)) = match (rule(tx, declared, &parent, tx.now())?, inherited)
        {
            (Ok(allowance), Some(inherited)) => (allowance, inherited),
            (ruling, _) => return self.refuse(tx, ruling.err().unwrap_or_default()),
        };
        let changes = differences(declared, &allowance.manifest);
        let (lease_id, caller) = (self.lease_id, self.caller.to_string());
        let granted = Granted {
            lease_id,
            granted_hash: hash(&allowance.manifest.to_json()),
            lease: self.signed(allowance),
            declared: declared.clone(),
            place,
            policy,
            key: self.key,
            caller: caller.clone(),
        };
        tx.append(&granted)?;
        if !changes.is_empty() {
            let reason = shorten(&changes.join("; "), MAX_REASON_LEN - 1).into();
            tx.append(&NarrowedRecord { lease_id, reason, caller })?;
        }
        if let Some(attachment) = self.attach {
            attachment.record(tx, &self.caller, Origin::Asked, lease_id)?;
        }
        Ok(Answer::New(Issued::Granted(granted.lease.into())))
    }

    pub fn parent_id(&self) -> Option<LeaseId> {
        if let Under::Lease(id, _) = self.under { Some(id) } else { None }
    }

    fn signed(&self, Allowance { manifest, issued_at, expires_at }: Allowance) -> Lease {
        let mut lease = Lease {
            schema_version: SCHEMA_VERSION.into(),
            lease_id: self.lease_id,
            parent_lease_id: self.parent_id(),
            manifest,
            declared_hash: self.declared_hash,
            issued_at,
            expires_at,
            issuer_session_id: self.session_id.clone(),
            key_fingerprint: self.signer.fingerprint(),
            signature: Digest([0; 32]),
            other: serde_json::Map::new(),
        };
        lease.signature = self.signer.sign(&lease.to_json());
        lease
    }

    fn refuse(&self, tx: &mut Tx<'_>, refusals: Refusals) -> Result<Answer> {
        let refused = Refused {
            lease_id: self.lease_id,
            parent_lease_id: self.parent_id(),
            reasons: refusals.codes(),
            reason: shorten(&refusals.explanation(), MAX_REASON_LEN - 1).into(),
            declared_hash: self.declared_hash,
            declared: self.declared.as_ref().ok().cloned(),
            caller: self.caller.to_string(),
        };
        let evidence = tx.append(&refused)?;
        let answer = refused.answer(tx.now(), evidence, refusals.findings);
        Ok(Answer::New(Issued::Refused(answer.into())))
    }
}

/// A restriction that is misspelt would otherwise be dropped from the grant.
fn require_known_members(manifest: &Value) -> Result<(), Refusals> {
    let refused = Shape::Manifest.unknown_members(manifest).into_iter().filter(|it| it.is_refused);
    match Vec::from_iter(refused.map(|member| member.finding)) {
        findings if findings.is_empty() => Ok(()),
        findings => Err(Refusals { refusals: vec![Refusal::UnknownMember], findings }),
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
