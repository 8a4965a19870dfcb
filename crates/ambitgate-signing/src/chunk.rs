//! The check of a chunk's own text, against its stamp and the release's ingestion key.

use std::collections::HashSet;

use ambitgate_core::context::{ChunkText, Manifest, TextFault};
use ambitgate_core::{Digest, Hasher};
use parking_lot::RwLock;

use crate::message::Message;
use crate::{KeyError, PublicKey};

/// How many good signatures are remembered, at 32 bytes each.
const MAX_REMEMBERED: usize = 400_000;

/// What one release asks of each chunk's text.
#[derive(Debug)]
pub struct TextCheck {
    key: Option<PublicKey>,
    /// Digests of signed bytes with their signature. The key is fixed, so these stay good.
    verified: RwLock<HashSet<Digest>>,
}

impl TextCheck {
    pub fn of(manifest: &Manifest) -> Result<Self, KeyError> {
        let key = manifest.ingestion_key().map(PublicKey::from_spki).transpose()?;
        Ok(Self { key, verified: RwLock::default() })
    }

    pub fn has_key(&self) -> bool {
        self.key.is_some()
    }

    /// What stands against a chunk's text. With no ingestion key, one with no digest is good.
    pub fn fault(
        &self,
        source_id: &str,
        source_content_sha256: &str,
        text: Option<&ChunkText>,
    ) -> Option<TextFault> {
        if text.is_some_and(ChunkText::is_altered) {
            return Some(TextFault::Altered);
        }
        let key = self.key.as_ref()?;
        let Some(text @ ChunkText { chunk_signature: Some(signature), .. }) = text else {
            return Some(TextFault::Unsigned);
        };
        let signed = text.signed_bytes(source_id, source_content_sha256);
        let both = Hasher::default().update(Digest::of(&signed).0).update(signature).finish();
        if self.verified.read().contains(&both) {
            return None;
        }
        let made = |bytes: Vec<u8>| key.made(&bytes.into(), &Message::new(&signed));
        if !const_hex::decode(signature).is_ok_and(made) {
            return Some(TextFault::SignatureInvalid);
        }
        let mut verified = self.verified.write();
        if verified.len() == MAX_REMEMBERED {
            verified.clear();
        }
        verified.insert(both);
        None
    }
}
