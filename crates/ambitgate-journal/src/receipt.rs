//! Proof that a record is in the log, for someone who has only its public key.

use ambitgate_core::Digest;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::id::decimal;
use crate::rotation::retired_keys;
use crate::{
    Checkpoint, Entry, Error, Event as _, EvidenceId, Journal, KeyRotated, LogVerifier, Query,
    Result, tree,
};

const VERSION: u32 = 1;
const TLOG_PROOF: &str = "c2sp.org/tlog-proof@v1";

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

    /// This receipt in C2SP's tlog-proof format. The record is its extra data.
    pub fn to_tlog_proof(&self) -> String {
        let (extra, index) = (BASE64_STANDARD.encode(&self.record), self.id.index());
        let path = self.proof.iter().map(|hash| BASE64_STANDARD.encode(hash.0) + "\n");
        let path = path.collect::<String>();
        format!("{TLOG_PROOF}\nextra {extra}\nindex {index}\n{path}\n{}", self.checkpoint)
    }

    /// Reads what [`to_tlog_proof`](Self::to_tlog_proof) wrote, whatever has become of its line
    /// ends. `None` if the text does not claim to be a tlog-proof.
    pub fn from_tlog_proof(text: &str) -> Option<Result<Self>> {
        let text = text.trim_start_matches('\u{feff}').trim_start();
        text.starts_with("c2sp.org/tlog-proof").then(|| {
            let text = text.replace("\r\n", "\n").replace('\r', "\n");
            Self::parse_tlog_proof(text.lines().map(str::trim_end))
                .map_err(|why| Error::Invalid(format!("not a tlog-proof of a record: {why}")))
        })
    }

    fn parse_tlog_proof<'a>(
        mut lines: impl Iterator<Item = &'a str>,
    ) -> Result<Self, &'static str> {
        if lines.next() != Some(TLOG_PROOF) {
            return Err("its version is not v1");
        }
        let mut field = |name: &str| lines.next()?.strip_prefix(name);
        let record = BASE64_STANDARD.decode(field("extra ").ok_or("line 2 is not `extra RECORD`")?);
        let record = record.ok().and_then(|bytes| String::from_utf8(bytes).ok());
        let record = record.ok_or("its extra data is not text in base64")?;
        let index = field("index ").and_then(decimal).ok_or("line 3 is not `index NUMBER`")?;
        let hash = |line| Some(Digest(BASE64_STANDARD.decode(line).ok()?.try_into().ok()?));
        let proof =
            lines.by_ref().take_while(|line| !line.is_empty()).map(hash).collect::<Option<_>>();
        let proof = proof.ok_or("a line of its path is not a hash in base64")?;
        let id = EvidenceId::new(index, tree::leaf_hash(record.as_bytes()));
        let checkpoint = lines.flat_map(|line| [line, "\n"]).collect();
        Ok(Self { version: VERSION, id, record, proof, checkpoint })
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
