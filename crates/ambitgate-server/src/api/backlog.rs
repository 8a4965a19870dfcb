//! Large answers that their clients have not taken yet.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use ambitgate::Result;
use ambitgate::api::Role;
use bytes::Bytes;

use crate::limits::SMALL_BODY;
use crate::{Limits, wire};

/// An answer may be recorded already, so it is never withheld. Instead, a role that leaves too
/// much unread gets no new ones.
pub(super) struct Backlog {
    /// Bytes, for each role.
    unread: [Arc<AtomicUsize>; 5],
    most: usize,
}

impl Backlog {
    pub fn new(limits: &Limits) -> Self {
        Self { unread: Default::default(), most: limits.body_memory }
    }

    pub fn has_room(&self, role: Role) -> Result<()> {
        if self.of(role).load(Ordering::Relaxed) > self.most {
            return Err(wire::overloaded("unread answers"));
        }
        Ok(())
    }

    /// The same bytes, which count until they are sent or their connection ends.
    pub fn count(&self, role: Role, answer: Bytes) -> Bytes {
        if answer.len() <= SMALL_BODY {
            return answer;
        }
        self.of(role).fetch_add(answer.len(), Ordering::Relaxed);
        Bytes::from_owner(Counted { answer, unread: self.of(role).clone() })
    }

    fn of(&self, role: Role) -> &Arc<AtomicUsize> {
        let [retrievers, approvers, auditors, admins, holders] = &self.unread;
        match role {
            Role::Retriever => retrievers,
            Role::Approver => approvers,
            Role::Auditor => auditors,
            Role::Admin => admins,
            Role::Holder => holders,
        }
    }
}

#[derive(derive_more::AsRef)]
struct Counted {
    #[as_ref([u8])]
    answer: Bytes,
    unread: Arc<AtomicUsize>,
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.unread.fetch_sub(self.answer.len(), Ordering::Relaxed);
    }
}
