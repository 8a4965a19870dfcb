//! The logs and authorities that vouch for signatures.

use std::fmt;
use std::sync::Arc;

use ambitgate_core::{Digest, json};
use serde::Deserialize as _;
use serde_json::Value;
use sigstore_verify::{Verifier, trust_root};

use crate::error::detail;
use crate::{KeyError, MAX_ROOT_BYTES};

/// The library requires these. Protobuf's JSON leaves out an empty string, and so does cosign.
const ADDRESSES: [(&str, &str); 3] =
    [("tlogs", "baseUrl"), ("ctlogs", "baseUrl"), ("certificateAuthorities", "uri")];

/// A Sigstore trusted root: log keys, certificate authorities and timestamp authorities.
#[derive(Clone, derive_more::Debug)]
#[debug("TrustedRoot({fingerprint})")]
pub struct TrustedRoot {
    pub(crate) verifier: Arc<Verifier>,
    fingerprint: Digest,
}

impl TrustedRoot {
    /// Reads a `trusted_root.json`.
    pub fn from_json(file: &[u8]) -> Result<Self, KeyError> {
        if file.len() > MAX_ROOT_BYTES {
            return Err(KeyError::TooLarge { limit: MAX_ROOT_BYTES });
        }
        let mut value = json::parse_saved(file).map_err(invalid)?;
        let media_type = value["mediaType"].as_str().unwrap_or_default();
        if !media_type.starts_with("application/vnd.dev.sigstore.trustedroot") {
            return Err(invalid("its `mediaType` is missing or that of another kind of document"));
        }
        let fingerprint = Digest::of(json::canonical(&value));
        for (list, address) in ADDRESSES {
            let services = value.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
            for service in services.filter_map(Value::as_object_mut) {
                service.entry(address).or_insert("".into());
            }
        }
        let root = trust_root::TrustedRoot::deserialize(&value).map_err(invalid)?;
        let verifier = Arc::new(Verifier::new(&root).map_err(invalid)?);
        Ok(Self { verifier, fingerprint })
    }

    /// The root of Sigstore's public instance, as it stood when this program was built.
    pub fn public_good() -> Result<Self, KeyError> {
        Self::from_json(trust_root::SIGSTORE_PRODUCTION_TRUSTED_ROOT.as_bytes())
    }

    /// The digest of the root's canonical JSON, which does not depend on how the file was saved.
    pub fn fingerprint(&self) -> Digest {
        self.fingerprint
    }
}

fn invalid(cause: impl fmt::Display) -> KeyError {
    KeyError::InvalidRoot(detail(cause))
}
