//! A call that its lease has allowed.

use std::sync::Arc;

use ambitgate::check::Permit;
use ambitgate::lease::LeaseId;
use ambitgate::{Digest, Time};

/// What a call asks for, under which lease.
#[derive(Clone, PartialEq)]
pub(super) struct Asked {
    pub lease_id: LeaseId,
    pub expires_at: Time,
    pub name: String,
    pub arguments_sha256: Digest,
}

/// A call with its permit, which also covers its retry and the requests about its task.
#[derive(Clone)]
pub(super) struct Allowed {
    pub asked: Asked,
    pub permit: Arc<Permit>,
}
