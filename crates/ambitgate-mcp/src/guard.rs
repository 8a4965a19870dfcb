//! The gateway's lease, and the questions that it asks of the engine.

use std::sync::Arc;
use std::{panic, thread};

use ambitgate::api::Backend;
use ambitgate::check::Check;
use ambitgate::check::watch::Watch;
use ambitgate::lease::{
    Action, ActionKind, Authority, GetStatus, Grant, LeaseId, Manifest, Origin, Reason, Show,
    Status, Verdict,
};
use ambitgate::{Digest, Error, Result, Time};
use parking_lot::Mutex;

use super::ServerName;
use super::need::Use;

pub(super) struct Guard {
    pub backend: Backend,
    pub name: ServerName,
    authority: Authority,
    lease: Mutex<Arc<Terms>>,
}

/// A lease, as far as it never changes.
pub(super) struct Terms {
    pub id: LeaseId,
    pub grant: Grant,
    declared: Manifest,
    pub expires_at: Time,
}

impl Guard {
    pub fn new(backend: Backend, authority: Authority, name: ServerName) -> Result<Self> {
        let lease = Mutex::new(Arc::new(Terms::fetch(&backend, &authority)?));
        Ok(Self { backend, name, authority, lease })
    }

    /// A client may stay open for days, so a lease of the gateway's own is replaced when the
    /// policy's lifetime is over. One that was ended, or that has a budget of time, is not.
    pub fn lease(&self) -> Result<Arc<Terms>> {
        let mut lease = self.lease.lock();
        if matches!(self.authority, Authority::Manifest { .. })
            && ambitgate::now() >= lease.expires_at
            && lease.grant.manifest().budget.wall_clock_ms.is_none()
            && self.denial_reason(lease.id)? == Some(Reason::LeaseExpired)
        {
            *lease = Arc::new(Terms::fetch(&self.backend, &self.authority)?);
        }
        Ok(lease.clone())
    }

    /// Why the lease now allows nothing, if that is so.
    pub fn denial_reason(&self, lease_id: LeaseId) -> Result<Option<Reason>> {
        let liveness = self.backend.persist(|| self.backend.call(GetStatus { lease_id }))?;
        Ok(liveness.status.denial_reason())
    }

    pub fn grants(&self, name: &str) -> bool {
        self.lease.lock().grant.grants_tool(&self.name.entry(name))
    }

    /// Why the client will see fewer tools than the operator may expect.
    pub fn shortfall(&self) -> Option<String> {
        let (lease, prefix) = (self.lease.lock(), self.name.entry(""));
        let asked = || lease.declared.allow.tools.iter().filter(|entry| entry.starts_with(&prefix));
        let mut withheld = asked().filter(|entry| !lease.grant.grants_tool(entry));
        match (asked().next(), withheld.next()) {
            (None, _) => {
                Some(format!("the manifest names no tool `{prefix}...`; see `ambitgate mcp tools`"))
            }
            (_, Some(first)) => Some(format!(
                "the root policy or the parent lease withholds {} of this server's tools that the \
                 manifest asks for, such as `{first}`; see `ambitgate policy allow`",
                1 + withheld.count()
            )),
            (_, None) => None,
        }
    }

    pub fn warnings(&self) -> Vec<String> {
        let lease = self.lease.lock();
        lease.declared.warnings(&lease.grant)
    }

    /// Whether the tool has a pin, and `digest` is not it.
    pub fn breaks_pin(&self, entry: &str, digest: Digest) -> bool {
        self.lease.lock().grant.policy().pins.get(entry).is_some_and(|pin| *pin != digest)
    }

    /// The check, and whether it will wait for a person. The arguments themselves leave the gateway
    /// only if that person or a rule is to see them.
    pub fn check(&self, lease: &Terms, wanted: Use, digest: Digest) -> (Check, bool) {
        let (action, grant) = (Action::tool(&self.name.entry(&wanted.name)), &lease.grant);
        let has_rules = grant.policy().has_rules(&action);
        let verdict = match has_rules {
            true => grant.decide_call(&action, &wanted.arguments.to_value()),
            false => grant.decide(&action),
        };
        let waits = verdict == Verdict::ApprovalRequired;
        let mut check = Check::of(lease.id, action);
        check.origin = Origin::Gateway;
        check.arguments_sha256 = Some(digest);
        check.arguments = (waits || has_rules).then_some(wanted.arguments);
        (check, waits)
    }

    /// For a name that stands for two things, and so for no one tool. It is denied and recorded.
    pub fn check_ambiguous(lease: &Terms) -> Check {
        Check::of(lease.id, Action::Malformed(ActionKind::Tool)).seen_by(Origin::Gateway)
    }

    /// Ends a lease of the gateway's own, as [`Watch::complete`] does.
    pub fn finish(
        &self,
        tell: impl FnOnce(String),
        keep_trying: impl FnMut() -> bool,
    ) -> Result<()> {
        if let Authority::Lease(_) = self.authority {
            return Ok(());
        }
        let Terms { id: lease_id, expires_at, .. } = **self.lease.lock();
        let backend = self.backend.clone();
        Watch { backend, lease_id, expires_at, token: None }.complete(tell, keep_trying)
    }
}

/// An HTTP server's messages arrive on an async runtime, where the client of an ambitgate server
/// must not block.
pub(super) fn off_the_runtime<T: Send>(ask: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(ask).join()).unwrap_or_else(|it| panic::resume_unwind(it))
}

impl Terms {
    fn fetch(backend: &Backend, authority: &Authority) -> Result<Self> {
        let id = authority.current(backend)?;
        let shown = backend.call(Show { lease_id: id })?;
        if shown.summary.status != Status::Live {
            return Err(Error::refused(
                "lease_ended",
                format!("lease {id} is {}", shown.summary.status),
            )
            .help("issue another; with --manifest the gateway does that at each start"));
        }
        Ok(Self {
            id,
            grant: shown.grant(),
            declared: shown.declared,
            expires_at: shown.summary.expires_at,
        })
    }
}
