//! Proof that a record is in the log, for someone who has only its public key.

use ambitgate_core::Digest;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::rotation::retired_keys;
use crate::{
    Checkpoint, Entry, Error, Event as _, EvidenceId, Journal, KeyRotated, LogVerifier, Query,
    Result, tree,
};

const VERSION: u32 = 1;

/// A record, with its audit path to a signed checkpoint.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Receipt {
    /// The version of this format.
    pub version: u32,
    pub id: EvidenceId,
    /// The exact leaf. It is a string so that reformatting the receipt leaves it intact.
    pub record: String,
    /// The RFC 6962 audit path, from the leaf's sibling up.
    pub proof: Vec<Digest>,
    /// A signed note.
    pub checkpoint: String,
}

impl Receipt {
    /// The record, if `key` signed a tree that holds it. Otherwise [`Error::Unproven`].
    pub fn check(&self, key: &LogVerifier) -> Result<Entry> {
        if self.version != VERSION {
            let version = self.version;
            return Err(Error::Invalid(format!("receipts of version {version} are unknown")));
        }
        let checkpoint: Checkpoint =
            self.checkpoint.parse().map_err(|error: Error| Error::Unproven(error.to_string()))?;
        if !checkpoint.is_signed_by(key) {
            return Err(Error::Unproven("the checkpoint is not signed by this key".into()));
        }
        if !self.leads_to(&checkpoint) {
            return Err(Error::Unproven("the record is not in the checkpoint's tree".into()));
        }
        let leaf = self.record.as_bytes();
        Entry::from_leaf(self.id.index(), tree::leaf_hash(leaf), leaf.into())
    }

    fn leads_to(&self, checkpoint: &Checkpoint) -> bool {
        let (index, hash) = (self.id.index(), tree::leaf_hash(self.record.as_bytes()));
        let root = tree::root_of_path(index, checkpoint.size(), hash, &self.proof);
        EvidenceId::new(index, hash) == self.id && root == Some(checkpoint.root())
    }
}

impl Journal {
    /// The keys that signed this log before the present one, oldest first.
    pub fn retired_keys(&self) -> Result<Vec<LogVerifier>> {
        if let Some(snapshot) = Some(self.snapshot()?).filter(|s| s.view.keeps_tables()) {
            return retired_keys(&snapshot);
        }
        let terms = vec![("kind".into(), KeyRotated::KIND.into())];
        let rotations = self.search(&Query { terms, ..Query::default() })?;
        rotations.iter().map(|entry| Ok(entry.parse_body::<KeyRotated>()?.previous)).collect()
    }

    /// A receipt for one record, against the current checkpoint.
    pub fn prove(&self, id: EvidenceId) -> Result<Receipt> {
        let snapshot = self.snapshot()?;
        let (Some(entry), Some(head)) = (snapshot.entry(id)?, &snapshot.head) else {
            return Err(Error::NoSuchRecord(id.to_string()));
        };
        let proof = tree::audit_path(&*snapshot.view, id.index(), head.size)?;
        let (record, checkpoint) = (entry.text().into(), head.checkpoint.clone());
        let receipt = Receipt { version: VERSION, id, record, proof, checkpoint };
        if !receipt.leads_to(&head.checkpoint()?) {
            return Err(Error::Damaged(format!("the stored hashes do not prove record {id}")));
        }
        Ok(receipt)
    }
}
