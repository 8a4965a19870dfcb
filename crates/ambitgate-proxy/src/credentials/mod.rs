//! Secrets: where they come from, how they get into a request, and how they stay out of an answer.

mod scrub;
mod secret;
mod source;
pub(crate) mod swap;

use std::collections::HashMap;
use std::sync::Arc;

use ambitgate::Result;
use ambitgate::lease::{Credential, CredentialName, Grant};
use parking_lot::Mutex;

pub(crate) use self::scrub::Scrubber;
pub(crate) use self::secret::Secret;
use self::source::Source;

/// The secrets that have been read. Leases with the same credential share one.
#[derive(Default)]
pub(crate) struct Vault(Mutex<HashMap<Credential, Arc<Source>>>);

/// A credential that a lease holds.
pub(crate) struct Held {
    pub name: CredentialName,
    pub credential: Credential,
    pub stand_in: String,
    pub source: Arc<Source>,
}

impl Vault {
    /// No secret is read until it is asked for.
    pub fn held_by(&self, grant: &Grant) -> Vec<Arc<Held>> {
        let held = |(name, credential): (&CredentialName, &Credential)| Held {
            name: name.clone(),
            credential: credential.clone(),
            stand_in: name.stand_in(),
            source: self.0.lock().entry(credential.clone()).or_default().clone(),
        };
        grant.credentials().map(held).map(Arc::new).collect()
    }
}

impl Held {
    /// It blocks while a file is read or a command runs.
    pub fn secret(&self, grant: &Grant) -> Result<Arc<Secret>> {
        self.source.get(&self.credential, grant).map_err(|error| error.about(self.name.tool()))
    }
}
