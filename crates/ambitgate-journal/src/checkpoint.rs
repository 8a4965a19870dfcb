//! Signed statements of the tree's size and root (c2sp.org/tlog-checkpoint).

use std::str::FromStr;

use ambitgate_core::Digest;
use base64::prelude::{BASE64_STANDARD, Engine as _};

use crate::id::decimal;
use crate::{Error, LogKey, LogVerifier, Result};

/// Signed notes must be read with 16 signatures, and may be refused with many more.
const MAX_SIGNATURES: usize = 100;

/// What a checkpoint claims. Nothing is known of it until [`is_signed_by`](Self::is_signed_by).
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Checkpoint {
    origin: String,
    size: u64,
    root: Digest,
    signed_text: String,
    /// Signatures under the origin's name. Those of witnesses are passed over.
    signatures: Vec<Vec<u8>>,
}

impl Checkpoint {
    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// The number of records.
    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn root(&self) -> Digest {
        self.root
    }

    /// As signed notes ask, one bad signature in the key's name and id spoils the note.
    pub fn is_signed_by(&self, key: &LogVerifier) -> bool {
        let mut verdicts = self.signatures.iter().filter_map(|it| key.judge(&self.signed_text, it));
        key.origin() == self.origin && verdicts.next() == Some(true) && verdicts.all(|good| good)
    }

    pub(crate) fn sign(key: &LogKey, size: u64, root: Digest) -> String {
        let origin = key.origin();
        let text = format!("{origin}\n{size}\n{}\n", BASE64_STANDARD.encode(root.0));
        format!("{text}\n— {origin} {}\n", BASE64_STANDARD.encode(key.sign(&text)))
    }

    fn parse(note: &str) -> Result<Self, &'static str> {
        if note.is_empty() {
            return Err("it is empty");
        }
        let lines: Vec<&str> = note.lines().map(str::trim_end).collect();
        let blank = lines.iter().rposition(|line| line.is_empty());
        let (text, signature_lines) = lines.split_at(blank.ok_or("it has no signature")?);
        let [origin, size, root, ..] = text else {
            return Err("it does not start with an origin, a size and a root");
        };
        let size = decimal(size).ok_or("line 2 is not a size")?;
        let root = BASE64_STANDARD.decode(root).ok().and_then(|root| root.try_into().ok());
        let root = Digest(root.ok_or("line 3 is not a root hash")?);
        if signature_lines.len() > MAX_SIGNATURES {
            return Err("it has too many signatures");
        }
        let mut signatures = Vec::new();
        for line in &signature_lines[1..] {
            let parts = line.strip_prefix("— ").and_then(|line| line.split_once(' '));
            let (name, signature) = parts.ok_or("a signature line is not `— NAME SIGNATURE`")?;
            let signature =
                BASE64_STANDARD.decode(signature).map_err(|_| "a signature is not base64")?;
            signatures.extend((name == *origin).then_some(signature));
        }
        let signed_text = text.join("\n") + "\n";
        Ok(Self { origin: (*origin).into(), size, root, signed_text, signatures })
    }
}

impl FromStr for Checkpoint {
    type Err = Error;

    /// Line ends and surrounding space may have changed in an editor or a mail. The signature is
    /// checked over the lines as the log wrote them.
    fn from_str(note: &str) -> Result<Self> {
        let note = note.replace("\r\n", "\n").replace('\r', "\n");
        Self::parse(note.trim_start_matches('\u{feff}').trim())
            .map_err(|why| Error::Invalid(format!("not a checkpoint: {why}")))
    }
}
